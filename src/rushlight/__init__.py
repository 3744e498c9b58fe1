"""rushlight: PyTorch's API on a lazy, fusing compiler."""

import importlib as _importlib
import pkgutil as _pkgutil
import types as _types
import typing as _typing
from math import e, inf, nan, pi

from rushlight import _surface, autograd, lazy, return_types
from rushlight._backends.threads import get_num_threads, set_num_threads
from rushlight._core import dtypes as _dtypes
from rushlight._core.devices import device, get_default_device, set_default_device
from rushlight._core.dtypes import (
    bfloat16,
    can_cast,
    complex64,
    complex128,
    dtype,
    finfo,
    float16,
    float32,
    float64,
    get_default_dtype,
    iinfo,
    int8,
    int16,
    int32,
    int64,
    promote_types,
    set_default_dtype,
    uint8,
)
from rushlight._core.errors import OutOfMemoryError
from rushlight._core.formats import (
    channels_last,
    channels_last_3d,
    contiguous_format,
    layout,
    memory_format,
    preserve_format,
    strided,
)
from rushlight._core.shapes import Size
from rushlight._ops import foreach as _foreach
from rushlight._ops import legacy as _legacy
from rushlight._ops import storages as _storages
from rushlight._ops import table as _table
from rushlight._ops.dlpack import from_dlpack, to_dlpack
from rushlight._ops.generators import Generator, default_generator
from rushlight._ops.legacy import set_default_tensor_type, typename
from rushlight._ops.named import by_name
from rushlight._ops.pickling import (
    _rebuild_named_tensor_v1,
    _rebuild_on_device_v1,
    _rebuild_tensor_v1,
)
from rushlight._ops.storages import TypedStorage, UntypedStorage, from_file
from rushlight._ops.variates import _sample_dirichlet, _standard_gamma
from rushlight._tensor.tensor import Tensor
from rushlight._version import VERSION as _VERSION
from rushlight.autograd.anomaly_mode import (
    is_anomaly_check_nan_enabled,
    is_anomaly_enabled,
    set_anomaly_enabled,
)
from rushlight.autograd.grad_mode import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    is_inference_mode_enabled,
    no_grad,
    set_grad_enabled,
)
from rushlight.random import get_rng_state, initial_seed, manual_seed, seed, set_rng_state

__version__ = _VERSION
newaxis = None
_lazy = lazy  # PyTorch's name for it.

# These take the names of Python's built-ins, so nothing below may use those.
globals().update(
    _table.functions,
    **_legacy.TYPES,
    **_foreach.FUNCTIONS,
    **_storages.TYPES,
    **_dtypes.UNSUPPORTED,
    Storage=_storages.TYPES["FloatStorage"],
    chalf=_dtypes.UNSUPPORTED["complex32"],
    bool=_dtypes.bool_,
    short=int16,
    int=int32,
    long=int64,
    half=float16,
    float=float32,
    double=float64,
    cfloat=complex64,
    cdouble=complex128,
)

# Imported on first use, so that a program pays only for what it needs.
_SUBMODULES = [each.name for each in _pkgutil.iter_modules(__path__) if each.name[0] != "_"]
_DEFERRED = {
    "save": "serialization",
    "load": "serialization",
    "compile": "compiler",
    "set_float32_matmul_precision": "backends._switches",
    "get_float32_matmul_precision": "backends._switches",
    "use_deterministic_algorithms": "backends._switches",
    "are_deterministic_algorithms_enabled": "backends._switches",
    "is_deterministic_algorithms_warn_only_enabled": "backends._switches",
    "set_deterministic_debug_mode": "backends._switches",
    "get_deterministic_debug_mode": "backends._switches",
    "set_warn_always": "backends._switches",
    "is_warn_always_enabled": "backends._switches",
    "set_flush_denormal": "backends._switches",
    "set_num_interop_threads": "backends._switches",
    "get_num_interop_threads": "backends._switches",
    "get_device_module": "backends._switches",
    "GradScaler": "amp",
    "autocast": "amp",
    "is_autocast_enabled": "amp._settings",
    "set_autocast_enabled": "amp._settings",
    "get_autocast_dtype": "amp._settings",
    "set_autocast_dtype": "amp._settings",
    "is_autocast_cpu_enabled": "amp._settings",
    "set_autocast_cpu_enabled": "amp._settings",
    "set_autocast_cpu_dtype": "amp._settings",
    "set_autocast_gpu_dtype": "amp._settings",
    "get_autocast_cpu_dtype": "amp._settings",
    "get_autocast_gpu_dtype": "amp._settings",
    "is_autocast_cache_enabled": "amp._settings",
    "set_autocast_cache_enabled": "amp._settings",
    "clear_autocast_cache": "amp._settings",
}

# As in PyTorch, a star import brings no modules: ``random`` would hide the standard library's.
__all__ = [
    name
    for name, value in globals().items()
    if name[0] != "_"
    and name not in _surface.NOT_FUNCTIONS
    and not isinstance(value, _types.ModuleType)
]
_surface.claim_ops(globals(), __all__)
_surface.claim(autograd.__name__, vars(autograd), autograd.__all__)
__all__ += list(_DEFERRED)


def __getattr__(name: str) -> _typing.Any:
    if name in _SUBMODULES or name in ("_dynamo", "_inductor", "_utils"):
        return _importlib.import_module(f"{__name__}.{name}")
    if name in _DEFERRED:
        source = vars(_importlib.import_module(f"{__name__}.{_DEFERRED[name]}"))
        _surface.claim(__name__, source, [name])
        return source[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_SUBMODULES, *_DEFERRED} - _surface.NOT_FUNCTIONS)
