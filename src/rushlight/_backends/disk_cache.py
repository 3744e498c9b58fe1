"""The cache of compiled kernels on disk.

A file is a SHA-256 digest of its key and its contents, and then the contents. One that cannot be
read or written, or whose digest is wrong, costs a compilation and nothing else.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from rushlight._core import files
from rushlight._core.counters import counts

_DIGEST_BYTES = 32
_CACHE_BYTES = 256 * 2**20


def cache_folder() -> Path:
    if given := os.environ.get("RUSHLIGHT_CACHE_DIR"):
        return Path(given)
    import platformdirs

    return platformdirs.user_cache_path("rushlight")


def cached(description: str, compile: Callable[[], bytes]) -> bytes:
    """``description`` says all that the compiled code depends on."""
    key = hashlib.sha256(description.encode()).hexdigest()
    path = cache_folder() / f"{key}.kernel"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:_DIGEST_BYTES] == _digest(key, stored[_DIGEST_BYTES:]):
            counts["KernelFromDisk"] += 1
            return stored[_DIGEST_BYTES:]
    code = compile()
    with contextlib.suppress(OSError):
        _write(path, _digest(key, code) + code)
    return code


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _write(path: Path, contents: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with files.replacing(path, durable=False) as file:
        file.write(contents)
    if path.name.startswith("00"):  # About one write in 256.
        _trim(path.parent)


def _trim(folder: Path) -> None:
    """Delete the oldest files until the rest fit the limit. Other processes may be at it too."""
    found = []
    for path in (*folder.glob("[0-9a-f]" * 64 + ".kernel"), *folder.glob(files.PARTIAL)):
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            found.append((status.st_mtime, status.st_size, path))
    total = 0
    for _, size, path in sorted(found, reverse=True):
        total += size
        if total > _CACHE_BYTES:
            path.unlink(missing_ok=True)
