"""``_foreach_NAME``: an op applied to each tensor of a list, as optimizers and averages do.

They are plain loops, since recorded ops are fused whichever way they were called.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core.names import Names, unified
from rushlight._names import rules
from rushlight._names.use import Use, names_of
from rushlight._ops import reductions
from rushlight._ops.table import BY_PARTS, Function, op
from rushlight._tensor.tensor import Tensor

# PyTorch offers these at its top level, but as their names are private a star import leaves them.
FUNCTIONS: dict[str, Function] = {}

_WITH_IN_PLACE_FORM = """abs acos asin atan ceil cos cosh erf erfc exp expm1 floor frac lgamma log
    log10 log1p log2 neg reciprocal round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc add sub
    mul div pow lerp clamp_min clamp_max"""
# Unlike the ops of these names, they take numbers too.
_AS_CLAMPS = {"maximum": "clamp_min", "minimum": "clamp_max"}
# The keywords by which PyTorch takes operands, in the order of their positions.
_OPERAND_NAMES = "self tensors1 other scalar scalars exponent weight weights src mat2"


def _rows(name: str, operands: Sequence[Any]) -> list[tuple[Any, ...]]:
    """Return the operands of each call. One that is not a list goes to every call."""
    lists = [each for each in operands if isinstance(each, (list, tuple))]
    if not lists or not all(isinstance(each, Tensor) for each in lists[0]):
        raise TypeError(f"{name}: expected a list or tuple of tensors")
    lengths = [len(each) for each in lists]
    if not lengths[0] or len(set(lengths)) > 1:
        raise RuntimeError(f"{name}: the lists must have one length, above 0, but have {lengths}")
    if any(isinstance(each, Tensor) and each.ndim for each in operands):
        raise RuntimeError(f"{name}: a tensor that applies to the whole list must be 0-d")
    columns = [x if isinstance(x, (list, tuple)) else [x] * lengths[0] for x in operands]
    return list(zip(*columns))


def _names(use: Use, name: str) -> list[Names]:
    """Every call is judged before the first is made, so that a clash changes nothing."""
    keywords = [
        use[key] for key in f"{_OPERAND_NAMES} tensor1 tensor2".split() if key in use.kwargs
    ]
    lists = [each for each in (*use.args, *keywords) if isinstance(each, (list, tuple))]
    rows = [tuple(map(names_of, row)) for row in _rows(f"_foreach_{name}", lists)]
    if name in ("max", "norm", "powsum"):
        return [()] * len(rows)
    return [(rules.contracted if name == "mm" else unified)(*row) for row in rows]


def _declare(name: str, body: Function) -> None:
    body.__name__ = f"foreach_{name}"
    body.__doc__ = f"Apply ``{name}`` to each tensor of a list, with the matching other operands."
    declare = op(forms=0, trap=BY_PARTS, names=lambda use: _names(use, name))
    function = FUNCTIONS[f"_foreach_{name}"] = declare(body)
    function.__name__ = function.__qualname__ = f"_foreach_{name}"
    function.__module__ = "rushlight"


def _each(name: str, apply: Function, operands: Sequence[Any], **options: Any) -> Any:
    results = tuple(apply(*row, **options) for row in _rows(f"_foreach_{name}", operands))
    return operands[0] if name.endswith("_") else results


def _method(name: str) -> Function:
    def apply(tensor: Any, *operands: Any, **options: Any) -> Tensor:
        if name == "pow" and not isinstance(tensor, Tensor):
            return operands[0].__rpow__(tensor)
        if not isinstance(tensor, Tensor):
            raise TypeError(f"_foreach_{name}: the first operand must be a list of tensors")
        return getattr(tensor, name)(*operands, **options)

    return apply


def _add(name: str, apply: Function) -> None:
    def for_each(*operands: Any, **options: Any) -> Any:
        named = [options.pop(key) for key in _OPERAND_NAMES.split() if key in options]
        return _each(name, apply, (*operands, *named), **options)

    _declare(name, for_each)


def _add_scaled(name: str) -> None:
    """``addcmul`` and ``addcdiv`` take their factor by position, and several in one tensor."""
    method = _method(name)

    def apply(tensor: Tensor, first: Tensor, second: Tensor, value: Any) -> Tensor:
        return method(tensor, first, second, value=value)

    def for_each(self: Any, tensor1: Any, tensor2: Any, value: Any = 1, scalars: Any = None) -> Any:
        value = value if scalars is None else scalars
        factors = list(value.detach()) if isinstance(value, Tensor) and value.ndim else value
        return _each(name, apply, (self, tensor1, tensor2, factors))

    _declare(name, for_each)


def _add_reduction(name: str, reduce: Callable[[Tensor, float, Any], Tensor]) -> None:
    def for_each(self: Any, ord: float = 2, dtype: Any = None) -> Any:
        return _each(name, lambda tensor: reduce(tensor, ord, dtype), (self,))

    _declare(name, for_each)


def _norm(tensor: Tensor, order: float, dtype: Any) -> Tensor:
    return reductions.norm(tensor, order, dtype=dtype)


def _powsum(tensor: Tensor, order: float, dtype: Any) -> Tensor:
    return (
        tensor.to(reductions.inexact_dtype("_foreach_powsum", tensor, dtype)).abs().pow(order).sum()
    )


for _end in ("", "_"):
    for _name in _WITH_IN_PLACE_FORM.split():
        _add(_name + _end, _method(_name + _end))
    for _name, _clamp in _AS_CLAMPS.items():
        _add(_name + _end, _method(_clamp + _end))
    _add_scaled("addcmul" + _end)
    _add_scaled("addcdiv" + _end)
for _name in ("zero_", "copy_", "clone", "max", "mm"):
    _add(_name, _method(_name))
_add_reduction("norm", _norm)
_add_reduction("powsum", _powsum)
