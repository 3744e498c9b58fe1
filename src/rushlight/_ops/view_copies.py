"""Counterparts of views that share no memory: ``NAME_copy`` reads, and ``NAME_scatter`` writes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core.formats import contiguous_format
from rushlight._core.shapes import wrap_dim
from rushlight._names import index_rules, rules, shape_rules
from rushlight._ops import complex_numbers, slicing, striding, views
from rushlight._ops.table import FUNCTION, METHOD, op
from rushlight._tensor.tensor import Tensor


@op(names=rules.keep)
def _sliced(
    input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    if not input.ndim:
        raise IndexError("a 0-d tensor cannot be sliced")
    if step <= 0:
        raise RuntimeError(f"a slice's step must be greater than zero, got {step}")
    return input[(slice(None),) * wrap_dim(dim, input.ndim) + (slice(start, end, step),)]


@op(names=rules.keep)
def _same(input: Tensor) -> Tensor:
    return input


def _add_copy(name: str, view: Callable[..., Any]) -> None:
    def copy(input: Tensor, *args: Any, **kwargs: Any) -> Any:
        seen = view(input, *args, **kwargs)
        if isinstance(seen, tuple):
            return tuple(each.clone(memory_format=contiguous_format) for each in seen)
        return seen.clone(memory_format=contiguous_format)

    copy.__name__ = f"{name}_copy"
    copy.__doc__ = f"Like ``{name}``, but return contiguous copies in place of views."
    op(forms=FUNCTION | METHOD if name == "narrow" else FUNCTION, names=rules.same_as(view))(copy)


for _view in (
    *(views.view, views.expand, views.permute, views.transpose, views.t, views.detach),
    *(views.squeeze, views.unsqueeze, striding.as_strided, striding.unfold),
    *(slicing.select, slicing.narrow, slicing.diagonal, slicing.unbind),
    *(slicing.split, slicing.split_with_sizes),
    *(complex_numbers.view_as_real, complex_numbers.view_as_complex),
):
    _add_copy(_view.__name__, _view)
_add_copy("slice", _sliced)
_add_copy("alias", _same)


def _replaced(name: str, input: Tensor, src: Tensor, part_of: Callable[[Tensor], Tensor]) -> Tensor:
    result = input.clone()
    part = part_of(result)
    if part.shape != src.shape:
        raise RuntimeError(f"{name}: src must have sizes {list(part.shape)}, not {list(src.shape)}")
    part.copy_(src)
    return result


@op(names=index_rules.scatter_into(rules.remove))
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """Return a copy with ``src`` in the part that ``select`` would view."""
    return _replaced("select_scatter", input, src, lambda x: x.select(dim, index))


@op(names=index_rules.scatter_into(rules.keep))
def slice_scatter(
    input: Tensor,
    src: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    """Return a copy with ``src`` at ``start:end:step`` along ``dim``."""
    return _replaced("slice_scatter", input, src, lambda x: _sliced(x, dim, start, end, step))


@op(names=index_rules.scatter_into(shape_rules.diagonal))
def diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    """Return a copy with ``src`` in the part that ``diagonal`` would view."""
    return _replaced("diagonal_scatter", input, src, lambda x: x.diagonal(offset, dim1, dim2))
