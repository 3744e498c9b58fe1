"""Make ``import torch`` mean rushlight, here and in multiprocessing's workers.

Each ``torch.X`` is the very module object that ``rushlight.X`` is, so there is one of every class.
"""

from __future__ import annotations

import importlib
import importlib.util
import multiprocessing.spawn
import multiprocessing.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import rushlight
from rushlight.torch_version import TorchVersion

_TORCH_VERSION = "2.13.0"
_RENAMED = {"_lazy": "lazy"}


def install() -> None:
    """Make ``torch`` and its submodules mean rushlight for the rest of this process.

    Call it before anything imports ``torch``. Calling it again does nothing.
    """
    if sys.modules.get("torch") not in (None, rushlight):
        raise RuntimeError(
            "PyTorch is already imported, so `torch` cannot mean rushlight. Restart Python or the "
            "notebook's kernel, and call rushlight.compat.install() before anything imports torch."
        )
    if _finder in sys.meta_path:
        return
    sys.meta_path.insert(0, _finder)
    sys.modules["torch"] = rushlight
    rushlight.__version__ = TorchVersion(_TORCH_VERSION)
    _extend_to_spawned_workers()
    _extend_to_fork_server()


def _our_name(name: str) -> str:
    parts = name.split(".")[1:]
    return ".".join(["rushlight", *(_RENAMED.get(part, part) for part in parts[:1]), *parts[1:]])


class _Finder:
    """Finds and loads every module under ``torch``."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != "torch":
            return None
        if ours := importlib.util.find_spec(_our_name(name)):
            spec = ModuleSpec(name, self, origin=ours.origin)  # type: ignore[arg-type]
            spec.submodule_search_locations = ours.submodule_search_locations
            return spec
        # An editable install of PyTorch brings a finder that ignores the parent's path.
        if any(each.find_spec(name, path) for each in sys.meta_path if each is not self):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """Ask for a placeholder: returning our module would get its ``__spec__`` overwritten."""

    def exec_module(self, placeholder: ModuleType) -> None:
        name = placeholder.__name__
        sys.modules[name] = importlib.import_module(_our_name(name))


_finder = _Finder()


class _CallOnArrival:
    """Calls a function in the process that unpickles it."""

    def __init__(self, function: Callable[..., None], *args: Any) -> None:
        self.call = (function, args)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.call


def _extend_to_spawned_workers() -> None:
    """Add to what a worker unpickles before it imports ``__main__``.

    An environment variable would be simpler, but would reach every other subprocess too.
    """
    original = multiprocessing.spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, Any]:
        data = original(name)
        data["rushlight"] = [
            _CallOnArrival(multiprocessing.spawn.prepare, {"sys_path": data["sys_path"]}),
            _CallOnArrival(install),
        ]
        return data

    multiprocessing.spawn.get_preparation_data = get_preparation_data


def _extend_to_fork_server() -> None:
    """The server preloads modules, which may import torch, before it hears of any worker."""
    original = multiprocessing.util.spawnv_passfds

    def spawnv_passfds(path: Any, args: Sequence[Any], passfds: Sequence[int]) -> int:
        args = list(args)
        for position, arg in enumerate(args):
            if isinstance(arg, str) and "from multiprocessing.forkserver import main" in arg:
                args[position] = (
                    f"import sys; sys.path[:] = {list(map(str, sys.path))!a}; "
                    f"import rushlight.compat; rushlight.compat.install(); {arg}"
                )
        return original(path, args, passfds)

    multiprocessing.util.spawnv_passfds = spawnv_passfds
