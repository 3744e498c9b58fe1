"""Test elements for membership of a set."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.graph import Operand
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._ops import elementwise, factories
from rushlight._ops.table import FUNCTION, op
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor

# Up to either of these, comparing every pair beats sorting, and it can be fused.
_FEW_MEMBERS, _FEW_PAIRS = 32, 2**20


def _isin_rule(elements: Layout, members: Operand) -> Signature:
    return Signature(elements.shape, dtypes.bool_, [elements.dtype] * 2)


@formula(_isin_rule, lowered=False)
def _isin(elements: Array, members: Array) -> Array:
    return np.isin(elements, members)


@op(forms=FUNCTION, names=lambda use: use.of("elements") or use.of("element"))
def isin(
    elements: Any = None,
    test_elements: Any = None,
    *,
    assume_unique: bool = False,
    invert: bool = False,
    element: Any = None,
    test_element: Any = None,
) -> Tensor:
    """Return whether each of ``elements`` is among ``test_elements``.

    One of the two may be a number, whose keyword is then in the singular.
    """
    pair = (
        element if elements is None else elements,
        test_element if test_elements is None else test_elements,
    )
    tensors = [each for each in pair if isinstance(each, Tensor)]
    if not tensors:
        raise TypeError("isin: elements or test_elements must be a Tensor")
    operands = [
        x._layout if isinstance(x, Tensor) else type(elementwise.as_number("isin", x)) for x in pair
    ]
    for each in operands:
        dtype = elementwise.result_type([each])
        elementwise.check_kind("isin", dtype, elementwise.REALS.accepts, RuntimeError)
    dtype, device = elementwise.result_type(operands), tensors[0].device
    items, members = (
        x.detach().to(dtype) if isinstance(x, Tensor) else _as_tensor(x, device).to(dtype)
        for x in pair
    )
    if members.numel() <= _FEW_MEMBERS or items.numel() * members.numel() <= _FEW_PAIRS:
        found = (items.unsqueeze(-1) == members.flatten()).any(-1).contiguous()
    else:
        found = _isin(items, members)
    return ~found if invert else found


def _as_tensor(number: Any, device: Any) -> Tensor:
    dtype = dtypes.int64 if isinstance(number, (int, np.integer)) else dtypes.float64
    return factories.full((), number, dtype=dtype, device=device)
