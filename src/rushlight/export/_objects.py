"""Where the tests import ``DTYPES`` from."""

from rushlight._cpp.objects import DTYPES

__all__ = ["DTYPES"]
