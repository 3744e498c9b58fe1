"""A switch for PyTorch's second implementation of attention layers. There is only one here."""

__all__ = ["get_fastpath_enabled", "set_fastpath_enabled"]

_enabled = True


def set_fastpath_enabled(value: bool) -> None:
    """Note a preference."""
    global _enabled
    _enabled = value


def get_fastpath_enabled() -> bool:
    """Return what ``set_fastpath_enabled`` last set."""
    return _enabled
