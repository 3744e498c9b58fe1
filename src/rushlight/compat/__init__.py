"""Run code that was written for PyTorch."""

from rushlight.compat._alias import install

__all__ = ["install"]
