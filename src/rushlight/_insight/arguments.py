"""Describe an op's decoded inputs as PyTorch's profiler does, and count the op's arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rushlight._insight.inputs import TensorInput

_C_NAMES = {
    "float16": "c10::Half",
    "bfloat16": "c10::BFloat16",
    "float32": "float",
    "float64": "double",
    "complex64": "c10::complex<float>",
    "complex128": "c10::complex<double>",
    "uint8": "unsigned char",
    "int8": "signed char",
    "int16": "short int",
    "int32": "int",
    "int64": "long int",
}


def _is_tensor_list(value: Any) -> bool:
    return type(value) is list and any(type(each) is TensorInput for each in value)


def sizes(value: Any) -> list[Any]:
    if _is_tensor_list(value):
        return [sizes(each) for each in value]
    return list(value.sizes) if type(value) is TensorInput else []


def strides(value: Any) -> list[Any]:
    if _is_tensor_list(value):
        return [strides(each) for each in value]
    return list(value.strides) if type(value) is TensorInput else []


def type_name(value: Any) -> str:
    if type(value) is TensorInput:
        name = value.fields["dtype"]._name
        return _C_NAMES.get(name, name)
    if _is_tensor_list(value):
        return "TensorList"
    if concrete(value) is None:
        return ""
    return "ScalarList" if type(value) is list else "Scalar"


def concrete(value: Any) -> Any:
    """Return a number or a list of numbers as it is, and None for anything else."""
    parts = value if type(value) is list else [value]
    return value if all(isinstance(each, (int, float)) for each in parts) else None


def _product(left: TensorInput, right: TensorInput, *_: Any) -> int:
    batch = np.broadcast_shapes(left.sizes[:-2], right.sizes[:-2])
    columns = right.sizes[-1] if len(right.sizes) > 1 else 1
    return 2 * math.prod((*batch, *left.sizes[-2:], columns))


def _linear(input: TensorInput, weight: TensorInput, *_: Any) -> int:
    return 2 * math.prod((*input.sizes[:-1], *weight.sizes))


def _convolution(
    input: TensorInput,
    weight: TensorInput,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    *_: Any,
) -> int:
    if concrete(padding) is None:
        return 0  # It was a word, which is not recorded.
    window = np.array(weight.sizes[2:])
    padded = np.array(input.sizes[-len(window) :]) + 2 * np.array(padding)
    places = (padded - np.array(dilation) * (window - 1) - 1) // stride + 1
    return 2 * math.prod((*input.sizes[: -len(window) - 1], *weight.sizes, *places.tolist()))


def _elementwise(*inputs: Any) -> int:
    return math.prod(np.broadcast_shapes(*[x.sizes for x in inputs if type(x) is TensorInput]))


_FORMULAS: dict[str, Callable[..., int]] = {
    **dict.fromkeys(("mm", "bmm", "matmul", "mv", "dot"), _product),
    **dict.fromkeys(("addmm", "baddbmm", "addmv"), lambda _, *rest: _product(*rest)),
    **dict.fromkeys(("conv1d", "conv2d", "conv3d"), _convolution),
    **dict.fromkeys(("add", "mul"), _elementwise),
    "linear": _linear,
}


def flops(op: str, inputs: Sequence[Any]) -> int:
    """Count from sizes, so that all modes agree. As in PyTorch, most ops have no count."""
    try:
        return _FORMULAS[op](*inputs) if op in _FORMULAS else 0
    except (ValueError, TypeError, AttributeError):  # The op refused these inputs too.
        return 0
