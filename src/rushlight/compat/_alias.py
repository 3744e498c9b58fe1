"""Make ``import torch`` mean rushlight, here and in multiprocessing's workers.

Each ``torch.X`` is the very module object that ``rushlight.X`` is, so there is one of every class.
"""

from __future__ import annotations

import importlib
import importlib.util
import multiprocessing.spawn
import multiprocessing.util
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import rushlight
from rushlight.compat import _extensions, _stand_ins, _tables
from rushlight.torch_version import TorchVersion

_TORCH_VERSION = "2.13.0"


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
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _extensions.Finder)
    sys.modules["torch"] = rushlight
    for path in _tables.PARENTS:
        if loaded := sys.modules.get(f"rushlight.{path}".rstrip(".")):
            _tables.complete(loaded, path)
    rushlight.__version__ = TorchVersion(_TORCH_VERSION)
    _extend_to_spawned_workers()
    _extend_to_fork_server()


def _our_name(name: str) -> str:
    path = name.partition(".")[2]
    for theirs, ours in _tables.MOVED.items():
        if f"{path}.".startswith(f"{theirs}."):
            path = ours + path.removeprefix(theirs)
    return f"rushlight.{path}".rstrip(".")


def _is_stand_in(name: str) -> bool:
    path = name.partition(".")[2]
    return path in _tables.EMPTY or _tables.is_absent(path)


def _completing(spec: Any, path: str) -> ModuleSpec:
    """Have one of our modules get its names from the tables as soon as it has run."""
    run = spec.loader.exec_module

    def exec_module(module: ModuleType) -> None:
        run(module)
        _tables.complete(module, path)

    spec.loader.exec_module = exec_module
    return spec


class _Finder:
    """Finds and loads every module under ``torch``, and answers for its distribution."""

    def find_distributions(self, context: Any) -> Iterator[Any]:
        from importlib.metadata import Distribution

        class Torch(Distribution):
            def read_text(self, filename: str) -> str | None:
                metadata = f"Metadata-Version: 2.1\nName: torch\nVersion: {_TORCH_VERSION}\n"
                return {"METADATA": metadata, "top_level.txt": "torch\n"}.get(filename)

            def locate_file(self, path: Any) -> Any:
                return Path(rushlight.__file__).parents[1] / path

        if (context.name or "torch").lower() == "torch":
            yield Torch()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        top, _, rest = name.partition(".")
        if top == "rushlight" and rest in _tables.PARENTS:
            spec = PathFinder.find_spec(name, path, target)
            return spec and _completing(spec, rest)
        if top != "torch":
            return None
        if _is_stand_in(name):
            return ModuleSpec(name, self, is_package=_tables.is_absent(rest))  # type: ignore[arg-type]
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
        if not _is_stand_in(name):
            sys.modules[name] = importlib.import_module(_our_name(name))
            return
        if _tables.is_absent(path := name.removeprefix("torch.")):
            vars(placeholder)["__getattr__"] = _stand_ins.any_name(name)
        _tables.complete(placeholder, path)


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
