"""Assertions for tests of code that uses tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.names import unified
from rushlight._ops import factories
from rushlight._ops.named import explaining
from rushlight._tensor import naming
from rushlight._tensor.tensor import Tensor

__all__ = ["assert_close"]

_TOLERANCES = {  # Relative and absolute. Other dtypes must match exactly.
    dtypes.float16: (1e-3, 1e-5),
    dtypes.bfloat16: (1.6e-2, 1e-5),
    dtypes.float32: (1.3e-6, 1e-5),
    dtypes.float64: (1e-7, 1e-7),
}
_NUMBERS = {
    bool: dtypes.bool_,
    int: dtypes.int64,
    float: dtypes.float64,
    complex: dtypes.complex128,
}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise ``AssertionError`` unless ``|actual - expected| <= atol + rtol * |expected|``.

    Takes tensors, arrays or numbers, or sequences or mappings of them. The default tolerances
    depend on the dtype. ``msg`` replaces the message or, if it is a function, rewrites it.
    Dim names that do not unify raise ``RuntimeError``, as in any comparison.
    """
    __tracebackhide__ = True
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close: give both rtol and atol, or neither")
    checked = {"shape": True, "device": check_device, "dtype": check_dtype, "strides": check_stride}
    comparison = _Comparison(
        allow_subclasses,
        None if rtol is None or atol is None else (rtol, atol),
        equal_nan,
        [name for name, wanted in checked.items() if wanted],
    )
    for place, difference in comparison.differences(actual, expected, ""):
        text = f"{difference}, in item {place}" if place else difference
        raise AssertionError(msg(text) if callable(msg) else msg or text)


@dataclass
class _Comparison:
    allow_subclasses: bool
    tolerances: tuple[float, float] | None
    equal_nan: bool
    attributes: list[str]  # Of the tensors' layouts.

    def differences(self, actual: Any, expected: Any, place: str) -> Iterator[tuple[str, str]]:
        """Yield where in the containers each difference is, and what it is."""
        both = (actual, expected)
        if all(isinstance(each, Sequence) and not isinstance(each, str) for each in both):
            if len(actual) != len(expected):
                yield place, f"the lengths differ: {len(actual)} and {len(expected)}"
            for at, (ours, theirs) in enumerate(zip(*both)):
                yield from self.differences(ours, theirs, f"{place}[{at}]")
        elif all(isinstance(each, Mapping) for each in both):
            if unmatched := set(actual) ^ set(expected):
                yield place, f"the keys {unmatched} are on one side only"
            for key in actual:
                yield from self.differences(actual[key], expected[key], f"{place}[{key!r}]")
        elif actual is None or expected is None:
            if actual is not expected:
                yield place, "only one side is None"
        elif difference := self._difference(*self._tensors(actual, expected)):
            yield place, difference

    def _tensors(self, *both: Any) -> list[Tensor]:
        if all(isinstance(each, (*_NUMBERS, np.number, np.bool_)) for each in both):
            numbers = [x.item() if isinstance(x, np.generic) else x for x in both]
            return [factories.tensor(x, dtype=_NUMBERS[type(x)]) for x in numbers]
        first, second = map(type, both)
        related = issubclass(first, second) or issubclass(second, first)
        if first is second or (related and self.allow_subclasses):
            if isinstance(both[0], Tensor):
                return list(both)
            if isinstance(both[0], np.ndarray):
                return [factories.tensor(each) for each in both]
        raise TypeError(f"assert_close: cannot compare {first.__name__} with {second.__name__}")

    def _difference(self, actual: Tensor, expected: Tensor) -> str:
        if actual._names and expected._names:
            with explaining("assert_close", actual, expected):
                unified(actual._names, expected._names)
        with naming.ignored():
            return self._difference_by_position(actual, expected)

    def _difference_by_position(self, actual: Tensor, expected: Tensor) -> str:
        for name in self.attributes:
            ours, theirs = getattr(actual._layout, name), getattr(expected._layout, name)
            if ours != theirs:
                return f"the tensors differ in {name}: {ours} and {theirs}"
        if actual.is_meta or expected.is_meta:
            return ""
        defaults = (_TOLERANCES.get(each.dtype.to_real(), (0, 0)) for each in (actual, expected))
        rtol, atol = self.tolerances or map(max, *defaults)
        common = dtypes.promote_types(actual.dtype, expected.dtype)
        actual, expected = actual.detach().to(common), expected.detach().to(common)
        close = (
            actual.isclose(expected, rtol, atol, self.equal_nan)
            if rtol or atol
            else actual == expected
        )
        if self.equal_nan:
            close |= actual.isnan() & expected.isnan()
        if close.all():
            return ""
        wide = dtypes.promote_types(common, dtypes.float64)
        # Equal infinities are left out first: their difference would set off the trap for NaNs.
        gaps = (actual.to(wide).masked_fill(close, 0) - expected.to(wide)).abs()
        gaps = gaps.masked_fill(close, -1)
        worst = tuple(map(int, np.unravel_index(int(gaps.argmax()), gaps.shape)))
        return (
            f"{int((~close).sum())} of {close.numel()} elements are not close with rtol={rtol} and "
            f"atol={atol}; the furthest is {actual[worst].item()} at {worst}, "
            f"where {expected[worst].item()} was expected"
        )
