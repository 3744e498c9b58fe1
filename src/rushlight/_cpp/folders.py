"""The files of the C++ library, and writing them."""

from __future__ import annotations

import hashlib
import io
import zipfile
from pathlib import Path

import llvmlite.binding as llvm

from rushlight._backends import disk_cache
from rushlight._backends.cpu.host import Target, cache_bytes
from rushlight._core import errors
from rushlight._cpp import headers, library

Files = dict[str, bytes]


def library_files(target: Target) -> Files:
    """Building it takes half a minute, so it is cached until the package's source changes."""
    digest = hashlib.sha256()
    for path in sorted(Path(errors.PACKAGE).rglob("*.py")):
        digest.update(path.read_bytes())
    key = f"C++ {digest.hexdigest()} {llvm.llvm_version_info} {target} {cache_bytes()}"
    contents = disk_cache.cached(key, lambda: _archive(target))
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    texts = headers.with_methods(files[headers.FUNCTIONS].decode())
    return files | {name: text.encode() for name, text in texts.items()}


def _archive(target: Target) -> bytes:
    kernels, code = library.build(target)
    with zipfile.ZipFile(contents := io.BytesIO(), "w") as archive:
        archive.writestr("rushlight.o", code)
        for name, text in headers.from_table(kernels).items():
            archive.writestr(name, text)
    return contents.getvalue()


def write(folder: Path, files: Files) -> None:
    """No file replaces an old one until all are written, so a full disk spoils nothing."""
    partial = {name: folder / f"{name}.partial" for name in files}
    (folder / "rushlight").mkdir(parents=True, exist_ok=True)
    try:
        for name, contents in files.items():
            partial[name].write_bytes(contents)
        for name, path in partial.items():
            path.replace(folder / name)
    finally:
        for path in partial.values():
            path.unlink(missing_ok=True)
