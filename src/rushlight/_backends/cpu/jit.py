"""From IR text to callable machine code, by way of a cache of object files on disk.

A cache file is a SHA-256 digest of its key and its contents, then an object file. One that cannot
be read or written, or whose digest is wrong, costs a compilation and nothing else.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from rushlight._backends.cpu.host import Target, cache_folder, host
from rushlight._core.counters import counts

_DIGEST_BYTES = 32
_CACHE_BYTES = 256 * 2**20
_library_numbers = itertools.count()


class Library:
    """Machine code, which stays loaded for as long as this object lives."""

    def __init__(self, source: str, names: Sequence[str]) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(_object_code(source))
        for name in names:
            builder.export_symbol(name)
        builder.add_current_process()  # For the C math library.
        self._tracker = builder.link(_engine(), f"library{next(_library_numbers)}")
        self.addresses: list[int] = [self._tracker[name] for name in names]


@functools.cache
def _machine(target: Target) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    family = llvm.Target.from_triple(target.triple)
    return family.create_target_machine(target.cpu, target.features, 2, "pic", "small")


@functools.cache
def _engine() -> Any:
    _machine(host())
    engine = llvm.create_lljit_compiler()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))  # It must outlive every library.
    return engine


def compile_object(source: str, target: Target) -> bytes:
    machine = _machine(target)
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        tuning = llvm.create_pipeline_tuning_options(speed_level=1)
        tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
        passes = llvm.create_pass_builder(machine, tuning)
        passes.getModulePassManager().run(module, passes)
        return machine.emit_object(module)


def _object_code(source: str) -> bytes:
    key = hashlib.sha256(f"{llvm.llvm_version_info}\n{host()}\n{source}".encode()).hexdigest()
    path = cache_folder() / f"{key}.kernel"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:_DIGEST_BYTES] == _digest(key, stored[_DIGEST_BYTES:]):
            counts["KernelFromDisk"] += 1
            return stored[_DIGEST_BYTES:]
    code = compile_object(source, host())
    with contextlib.suppress(OSError):
        _write(path, _digest(key, code) + code)
    return code


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _write(path: Path, contents: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    temporary = path.with_suffix(f".{os.getpid()}.partial")
    try:
        temporary.write_bytes(contents)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    if path.name.startswith("00"):  # About one write in 256.
        _trim(path.parent)


def _trim(folder: Path) -> None:
    """Delete the oldest kernels until the rest fit the limit."""
    files = [(each.stat(), each) for each in folder.glob("[0-9a-f]" * 64 + ".kernel")]
    total = 0
    for status, each in sorted(files, key=lambda pair: -pair[0].st_mtime):
        total += status.st_size
        if total > _CACHE_BYTES:
            each.unlink()
