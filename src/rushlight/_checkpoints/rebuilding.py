"""Our versions of the functions that a checkpoint's pickle calls to rebuild tensors.

Their arguments come from the file, so none is trusted.
"""

from __future__ import annotations

import pickle
from types import FunctionType
from typing import Any

from rushlight._core import devices, dtypes, formats
from rushlight._core.layout import strided
from rushlight._core.shapes import Size
from rushlight._ops import results
from rushlight._ops.pickling import checked_layout, meta_storage, set_state
from rushlight._ops.storages import CLASS_NAMES, TypedStorage, flat, handle
from rushlight._tensor.naming import set_names
from rushlight._tensor.storage import Storage
from rushlight._tensor.tensor import Tensor, detached, on_storage
from rushlight.nn.parameter import Parameter
from rushlight.torch_version import TorchVersion


def expect(value: Any, *expected: type) -> Any:
    if not isinstance(value, expected):
        raise pickle.UnpicklingError(
            f"load: the file has a {type(value).__name__} where a {expected[0].__name__} belongs"
        )
    return value


def attributes(state: Any) -> dict[str, Any]:
    """Return a plain copy of a dict of attributes, whatever methods the file has given it."""
    return {expect(name, str): value for name, value in dict.items(expect(state, dict))}


def _integers(values: Any) -> tuple[int, ...]:
    return tuple(expect(each, int) for each in expect(values, tuple, list))


def _flagged(saved: TypedStorage, dtype: dtypes.dtype, flags: Any) -> Storage:
    """PyTorch saves a conjugated or negated view as a flag on the unchanged bytes.

    The whole storage is converted, once: a view may be expanded to any size, or be one of many.
    """
    chosen = tuple(
        sorted(name for name, is_set in attributes(flags).items() if expect(is_set, int))
    )
    converted = vars(saved).setdefault("_converted", {})
    if (dtype, chosen) not in converted:
        tensor = flat(saved._storage, dtype)
        for flag in chosen:
            if flag not in ("conj", "neg") or hasattr(saved, "_unread"):
                raise NotImplementedError(f"load: the tensor flag {flag!r:.40} is not supported")
            tensor = getattr(tensor, flag)()
        converted[dtype, chosen] = tensor._storage
    return converted[dtype, chosen]


def _tensor_v3(
    saved: Any,
    offset: Any,
    shape: Any,
    strides: Any,
    requires_grad: Any,
    hooks: Any,
    dtype: Any,
    flags: Any = None,
) -> Tensor:
    storage = expect(saved, TypedStorage)._storage
    dtype = saved.dtype if dtype is None else expect(dtype, dtypes.dtype)
    geometry = _integers(shape), _integers(strides), expect(offset, int)
    layout = checked_layout(storage, dtype, *geometry)
    tensor = on_storage(storage if flags is None else _flagged(saved, dtype, flags), layout)
    return tensor.requires_grad_(expect(requires_grad, bool))


def _tensor_v2(
    saved: Any,
    offset: Any,
    shape: Any,
    strides: Any,
    requires_grad: bool = False,
    hooks: Any = None,
    flags: Any = None,
) -> Tensor:
    return _tensor_v3(saved, offset, shape, strides, requires_grad, hooks, None, flags)


def _meta_tensor(dtype: Any, shape: Any, strides: Any, requires_grad: Any) -> Tensor:
    dtype, shape, strides = expect(dtype, dtypes.dtype), _integers(shape), _integers(strides)
    span = strided(devices.META, dtype, shape, strides).span
    return _tensor_v2(handle(meta_storage(dtype, span), dtype), 0, shape, strides, requires_grad)


def _parameter(data: Any, requires_grad: Any, hooks: Any, state: Any = None) -> Tensor:
    parameter = set_names(detached(expect(data, Tensor), Parameter), data._names)
    return set_state(parameter.requires_grad_(expect(requires_grad, bool)), state)


def _from_type(rebuild: Any, cls: Any, arguments: Any, state: Any) -> Tensor:
    if not issubclass(expect(cls, type), Tensor):
        raise pickle.UnpicklingError(f"load: {cls.__name__} is not a subclass of Tensor")
    # Not a class, since a safe load checks the arguments of those only where it sees the call.
    plain = expect(expect(rebuild, FunctionType)(*expect(arguments, tuple)), Tensor)
    tensor = set_names(detached(plain, cls), plain._names)
    return set_state(tensor.requires_grad_(plain.requires_grad), state)


def _layout(name: Any) -> formats.layout:
    if expect(name, str) != repr(formats.strided):
        raise NotImplementedError(f"load: the layout {name:.40} is not supported")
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
