"""Refuse compiled modules that link libtorch, which would load a second tensor library."""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from types import ModuleType

# As it stands among the libraries that a module needs, on Linux, macOS and Windows.
_NAMES = (b"\0libtorch_cpu.", b"/libtorch_cpu.dylib\0", b"torch_cpu.dll\0")
# Linux and macOS list those near the start of the file, or at its end once a wheel is repaired.
# Windows may list them further in, but cannot find libtorch unless PyTorch has been imported.
_SEARCHED_BYTES = 8 * 2**20  # At each end.


def links_libtorch(path: str) -> bool:
    with open(path, "rb") as file:
        is_large = os.path.getsize(path) > 2 * _SEARCHED_BYTES
        parts = [file.read(_SEARCHED_BYTES if is_large else -1)]
        if is_large:
            file.seek(-_SEARCHED_BYTES, os.SEEK_END)
            parts.append(file.read())
    # One pass, for what the names share, settles nearly every module.
    return any(b"torch_cpu." in part and any(name in part for name in _NAMES) for part in parts)


class _CheckingLoader(ExtensionFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        if links_libtorch(self.path):
            package = self.name.partition(".")[0]
            message = f"{package} needs libtorch for {self.name}, and rushlight never loads that"
            raise ImportError(message, name=self.name, path=self.path)
        return super().create_module(spec)


class Finder:
    """Goes just before ``PathFinder``, and finds what that would."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec is not None and type(spec.loader) is ExtensionFileLoader:
            spec.loader = _CheckingLoader(spec.loader.name, spec.loader.path)
        return spec
