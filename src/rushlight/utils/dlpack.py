"""Share memory with other array libraries."""

from rushlight import _surface
from rushlight._ops.dlpack import DLDeviceType, from_dlpack, to_dlpack

__all__ = ["DLDeviceType", "from_dlpack", "to_dlpack"]
_surface.claim(__name__, globals(), __all__)
