"""Where the tests and scripts import ``ops_in_cpp`` from."""

from rushlight._cpp.headers import ops_in_cpp

__all__ = ["ops_in_cpp"]
