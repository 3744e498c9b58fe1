"""Names and modules that programs import, and that raise if they are used."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn


def _refuse(path: str) -> NoReturn:
    raise NotImplementedError(f"{path} is not supported by rushlight")


class _Unsupported(type):
    """Such a class can be a base, an annotation or an argument of ``isinstance``."""

    _path: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        _refuse(cls._path)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") and "__" in name:
            raise AttributeError(name)
        return unsupported(f"{cls._path}.{name}")


@functools.cache  # No bound: a name must give the same class each time.
def unsupported(path: str) -> Any:
    """Return what stands for a class, a function or an object."""
    module, _, name = path.rpartition(".")
    return _Unsupported(name, (), {"_path": path, "__module__": module})


def any_name(module: str) -> Callable[[str], Any]:
    """Return a ``__getattr__`` for a module of which nothing is supported."""

    def lookup(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return unsupported(f"{module}.{name}")

    return lookup


def unchanged(subject: Any, *args: Any, **kwargs: Any) -> Any:
    """Stands for a mark that only PyTorch's tracers and compilers read."""
    return subject


def marking(*args: Any, **kwargs: Any) -> Callable[..., Any]:
    """Stands for such a mark that takes arguments."""
    return unchanged


def nothing(*args: Any, **kwargs: Any) -> None:
    """Stands for a hint."""


def custom_op(name: str, fn: Any = None, /, **options: Any) -> Any:
    """An operator can be declared. Calling its function would lose its registered gradient."""
    if fn is None:
        return functools.partial(custom_op, name)
    operator = unsupported(f"torch.library.custom_op.{name.replace('::', '.')}")
    operator.register_fake = operator.register_autograd = unchanged
    operator.register_kernel = marking
    return operator


def load_library(path: str) -> NoReturn:
    raise OSError(f"{path} needs libtorch, which rushlight never loads")
