"""Replace a file whole or not at all."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from typing import IO

PARTIAL = "." + "[0-9a-f]" * 16 + ".partial"  # The pattern of what a killed writer leaves.


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], durable: bool = True) -> Iterator[IO[bytes]]:
    """Yield a new file that takes the place of ``path`` if the block succeeds.

    A ``durable`` one reaches the disk first, so that a power cut leaves one version or the other.
    """
    if os.path.exists(path) and not (os.path.isfile(path) and os.access(path, os.W_OK)):
        # A pipe or a device cannot be replaced. For anything else, open() says what is wrong.
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    if not os.path.isdir(folder):
        raise NoSuchFolder(f"cannot write {path}: parent directory {folder} does not exist")
    partial = os.path.join(folder, f".{os.urandom(8).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            if os.path.exists(target):
                shutil.copymode(target, partial)
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(partial)


class NoSuchFolder(FileNotFoundError, RuntimeError):
    """PyTorch's ``save`` raises the second of these, and anything else that writes the first."""
