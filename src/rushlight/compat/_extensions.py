"""Refuse compiled modules that link libtorch, which would load a second tensor library."""

from __future__ import annotations

import mmap
from collections.abc import Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from types import ModuleType

_NEEDS = b"\0libtorch_cpu."  # As it stands among the names of the libraries that a module needs.


class _CheckingLoader(ExtensionFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        with (
            open(self.path, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as code,
        ):
            if code.find(_NEEDS) >= 0:
                package = self.name.partition(".")[0]
                message = (
                    f"{package} needs libtorch for {self.name}, and rushlight never loads that"
                )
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
