"""Export a model as a C++ class that needs neither Python nor LLVM."""

from rushlight import _surface
from rushlight._cpp.dims import Dim
from rushlight.export._models import to_cpp

__all__ = ["Dim", "to_cpp"]
_surface.claim(__name__, globals(), __all__)
