"""Run code that was written for PyTorch."""

from rushlight import _surface
from rushlight.compat._alias import install

__all__ = ["install"]
_surface.claim(__name__, globals(), __all__)
