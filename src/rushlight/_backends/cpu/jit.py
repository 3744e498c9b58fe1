"""From IR text to callable machine code, by way of the cache on disk."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import sys
import weakref
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm

from rushlight._backends import disk_cache
from rushlight._backends.cpu.host import Target, host

_library_numbers = itertools.count()
# An engine keeps about 9 KB for each library that it ever had, so engines are replaced in turn.
_LIBRARIES_PER_ENGINE = 512


class Library:
    """Machine code, which stays loaded for as long as this object lives."""

    def __init__(self, source: str, names: Sequence[str]) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(_object_code(source))
        for name in names:
            builder.export_symbol(name)
        builder.add_current_process()  # For the C math library.
        number = next(_library_numbers)
        engine = _engine(number // _LIBRARIES_PER_ENGINE)
        tracker = builder.link(engine, f"library{number}")
        self.addresses: list[int] = [tracker[name] for name in names]
        weakref.finalize(self, _unload, tracker, engine).atexit = False


def _unload(tracker: Any, engine: Any) -> None:
    """The engine is an argument so that it outlives the library, whatever collects that."""
    tracker.close()


@functools.cache
def _machine(target: Target) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    family = llvm.Target.from_triple(target.triple)
    addressing = ("static", "large") if target.triple.endswith("-elf") else ("pic", "small")
    return family.create_target_machine(target.cpu, target.features, 2, *addressing)


@functools.lru_cache(1)
def _engine(generation: int) -> Any:
    _machine(host())
    # The older linker maps an object's sections one by one, and aborts if they land 2 GB apart.
    return llvm.create_lljit_compiler(use_jit_link=sys.platform != "win32")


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
    target = host()
    if sys.platform == "win32":
        # Windows has only the older linker. That is safe with ELF and whole 64-bit addresses.
        target = dataclasses.replace(target, triple=f"{target.triple}-elf")
    key = f"{llvm.llvm_version_info}\n{target}\n{source}"
    return disk_cache.cached(key, lambda: compile_object(source, target))
