"""Functions of devices that are not there: scripts import and name them, behind a check."""

from collections.abc import Callable
from typing import Any, NoReturn


def refusing(module: str, names: str, error: type[Exception]) -> dict[str, Callable[..., Any]]:
    """Return, for each of the names, a function of ``module`` that raises ``error``."""
    return {name: _refuser(module, name, error) for name in names.split()}


def _refuser(module: str, name: str, error: type[Exception]) -> Callable[..., Any]:
    kind = module.removeprefix("rushlight.")

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise error(f"{kind}.{name}: there is no such device; check {kind}.is_available() first")

    refuse.__module__, refuse.__name__, refuse.__qualname__ = module, name, name
    refuse.__doc__ = f"Raise ``{error.__name__}``: this needs a device that is not there."
    return refuse
