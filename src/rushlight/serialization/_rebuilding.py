"""Our versions of the functions that a checkpoint's pickle calls to rebuild tensors.

Their arguments come from the file, so none is trusted.
"""

from __future__ import annotations

import pickle
from typing import Any

from rushlight._core import devices, dtypes, formats
from rushlight._core.layout import strided
from rushlight._core.shapes import Size
from rushlight._ops import results
from rushlight._ops.pickling import checked_layout, meta_storage, set_state
from rushlight._ops.storages import CLASS_NAMES, TypedStorage, handle
from rushlight._tensor.naming import set_names
from rushlight._tensor.tensor import Tensor, detached, on_storage
from rushlight.nn.parameter import Parameter
from rushlight.torch_version import TorchVersion


def _expect(value: Any, expected: type) -> Any:
    if not isinstance(value, expected):
        raise pickle.UnpicklingError(
            f"load: the file has a {type(value).__name__} where a {expected.__name__} belongs"
        )
    return value


def _tensor_v3(
    saved: Any,
    offset: Any,
    shape: Any,
    strides: Any,
    requires_grad: bool,
    hooks: Any,
    dtype: Any,
    metadata: Any = None,
) -> Tensor:
    storage = _expect(saved, TypedStorage)._storage
    dtype = _expect(dtype or saved.dtype, dtypes.dtype)
    tensor = on_storage(storage, checked_layout(storage, dtype, shape, strides, offset))
    # PyTorch saves a conjugated or negated view as a flag on the unchanged bytes.
    for flag in (name for name, is_set in (metadata or {}).items() if is_set):
        if flag not in ("conj", "neg") or hasattr(saved, "_unread"):
            raise NotImplementedError(f"load: a tensor with the flag {flag!r} is not supported")
        tensor = getattr(tensor, flag)()
    return tensor.requires_grad_(requires_grad)


def _tensor_v2(
    saved: Any,
    offset: Any,
    shape: Any,
    strides: Any,
    requires_grad: bool = False,
    hooks: Any = None,
    metadata: Any = None,
) -> Tensor:
    return _tensor_v3(saved, offset, shape, strides, requires_grad, hooks, None, metadata)


def _meta_tensor(dtype: Any, shape: Any, strides: Any, requires_grad: bool) -> Tensor:
    span = strided(devices.META, _expect(dtype, dtypes.dtype), tuple(shape), tuple(strides)).span
    return _tensor_v2(handle(meta_storage(dtype, span), dtype), 0, shape, strides, requires_grad)


def _parameter(data: Any, requires_grad: bool, hooks: Any, state: Any = None) -> Tensor:
    parameter = set_names(detached(_expect(data, Tensor), Parameter), data._names)
    return set_state(parameter.requires_grad_(requires_grad), state)


def _from_type(rebuild: Any, cls: Any, arguments: Any, state: Any) -> Tensor:
    if not issubclass(_expect(cls, type), Tensor):
        raise pickle.UnpicklingError(f"load: {cls.__name__} is not a subclass of Tensor")
    plain = _expect(rebuild(*arguments), Tensor)
    tensor = set_names(detached(plain, cls), plain._names)
    return set_state(tensor.requires_grad_(plain.requires_grad), state)


def _layout(name: str) -> formats.layout:
    if name != repr(formats.strided):
        raise NotImplementedError(f"load: the layout {name} is not supported")
    return formats.strided


# Each tensor in a file starts as one call of one of these.
PLAIN_TENSORS: dict[str, Any] = {
    "torch._utils._rebuild_tensor": _tensor_v2,
    "torch._utils._rebuild_tensor_v2": _tensor_v2,
    "torch._utils._rebuild_tensor_v3": _tensor_v3,
    "torch._utils._rebuild_meta_tensor_no_storage": _meta_tensor,
}
# A storage class serves only to name a dtype.
BY_NAME: dict[str, Any] = {
    **PLAIN_TENSORS,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._tensor._rebuild_from_type_v2": _from_type,
    "torch.serialization._get_layout": _layout,
    "torch.nn.parameter.Parameter": Parameter,
    "torch.Tensor": Tensor,
    "torch.Size": Size,
    "torch.torch_version.TorchVersion": TorchVersion,
    "torch.device": devices.device,
    "torch.storage.UntypedStorage": dtypes.uint8,
    **{f"torch.return_types.{name}": cls for name, cls in results.TYPES.items()},
    **{f"torch.{name}": dtype for name, dtype in (dtypes.BY_NAME | dtypes.UNSUPPORTED).items()},
    **{f"torch.{name}": dtype for dtype, name in CLASS_NAMES.items()},
    **{f"torch.cuda.{name}": dtype for dtype, name in CLASS_NAMES.items()},
}
