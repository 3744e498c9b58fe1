"""Splits whose parts are ordinary slices, each of which may be changed in place."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.shapes import integers, wrap_dim
from rushlight._names import rules
from rushlight._ops import slicing
from rushlight._ops.table import op
from rushlight._tensor.tensor import Tensor

Parts = tuple[Tensor, ...]


def _between(input: Tensor, dim: int, bounds: Iterable[int | None]) -> Parts:
    lead = (slice(None),) * wrap_dim(dim, input.ndim)
    return tuple(input[(*lead, slice(*pair))] for pair in itertools.pairwise(bounds))


def _of_lengths(input: Tensor, dim: int, lengths: Iterable[int]) -> Parts:
    return _between(input, dim, itertools.accumulate(lengths, initial=0))


def _one_given(name: str, *spellings: Any) -> Any:
    """PyTorch names the parameter after the kind of value that it has."""
    given = [each for each in spellings if each is not None]
    if len(given) != 1:
        raise TypeError(f"{name}: expected either a number of sections or the indices to cut at")
    if not isinstance(given[0], Tensor):
        return given[0]
    if given[0].dtype is not dtypes.int64 or given[0].ndim > 1:
        raise RuntimeError(f"{name}: a tensor of sections or indices must be int64, and 0-d or 1-d")
    return given[0].tolist()


@op(names=rules.keep)
def tensor_split(
    input: Tensor,
    tensor_indices_or_sections: Any = None,
    dim: int = 0,
    *,
    sections: int | None = None,
    indices: Sequence[int] | None = None,
) -> Parts:
    """Cut along ``dim`` at the given indices, or into exactly so many parts of similar length."""
    cuts = _one_given("tensor_split", tensor_indices_or_sections, sections, indices)
    if not input.ndim:
        raise RuntimeError("tensor_split cannot be applied to a 0-d tensor")
    if isinstance(cuts, (list, tuple)):
        return _between(input, dim, (0, *integers(cuts), None))
    count = operator.index(cuts)
    if count <= 0:
        raise RuntimeError(f"tensor_split: the number of sections must be above 0, got {count}")
    length, longer = divmod(input.size(dim), count)
    return _of_lengths(input, dim, [length + 1] * longer + [length] * (count - longer))


def _add_even_split(name: str, dim: int, least_rank: int, doc: str) -> None:
    def split(
        input: Tensor, indices_or_sections: Any = None, *, sections: Any = None, indices: Any = None
    ) -> Parts:
        cuts = _one_given(name, indices_or_sections, sections, indices)
        if input.ndim < least_rank:
            raise RuntimeError(f"{name}: needs at least {least_rank} dims, got {input.ndim}")
        along = min(dim, input.ndim - 1)
        size = input.shape[along]
        if not isinstance(cuts, (list, tuple)) and (not operator.index(cuts) or size % cuts):
            raise RuntimeError(f"{name}: a dim of size {size} has no {cuts} equal parts")
        return tensor_split(input, cuts, along)

    split.__name__, split.__doc__ = name, doc
    op(names=rules.keep)(split)


_add_even_split("vsplit", 0, 2, "Cut the first dim at the given indices, or into equal parts.")
_add_even_split("hsplit", 1, 1, "Like ``vsplit``, for the second dim, or a vector's only one.")
_add_even_split("dsplit", 2, 3, "Like ``vsplit``, for the third dim.")


def _unrestricted(input: Tensor, parts: Parts, dim: int) -> Parts:
    return _of_lengths(input, dim, [part.size(dim) for part in parts])


@op(names=rules.keep)
def unsafe_split(input: Tensor, split_size: int, dim: int = 0) -> Parts:
    """Like ``split``, but autograd can follow a write to a part."""
    return _unrestricted(input, slicing.split(input.detach(), split_size, dim), dim)


@op(names=rules.keep)
def unsafe_split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> Parts:
    """Like ``split_with_sizes``, but autograd can follow a write to a part."""
    return _unrestricted(input, slicing.split_with_sizes(input.detach(), split_sizes, dim), dim)


@op(names=rules.keep)
def unsafe_chunk(input: Tensor, chunks: int, dim: int = 0) -> Parts:
    """Like ``chunk``, but autograd can follow a write to a part."""
    return _unrestricted(input, slicing.chunk(input.detach(), chunks, dim), dim)
