"""Batches of sequences that differ in length: padded, packed for recurrent layers, or listed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from rushlight._core import dtypes
from rushlight._core.names import matched
from rushlight._ops.copies import cat, stack
from rushlight._ops.factories import tensor
from rushlight._ops.named import explaining
from rushlight._tensor.tensor import Tensor

__all__ = [
    "PackedSequence",
    "invert_permutation",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Fields):
    """The elements of several sequences, by time step, with the longer sequences first.

    ``batch_sizes`` counts each step's elements. The indices lead to that order and back from it.
    """

    __slots__ = ()

    def __new__(
        cls,
        data: Any,
        batch_sizes: Any = None,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if batch_sizes is None:  # Code that maps over nests rebuilds a tuple from one argument.
            return cls(data[0], data[1], sorted_indices, unsorted_indices)
        if not batch_sizes.is_cpu:
            raise ValueError(f"batch_sizes must be on the CPU, not on {batch_sizes.device}")
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def _mapped(self, data: Tensor, convert: Callable[[Tensor], Tensor]) -> Self:
        indices = [None if each is None else convert(each) for each in self[2:]]
        return type(self)(data, self.batch_sizes, *indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Convert ``data`` as ``Tensor.to`` does. The indices follow it to its device."""
        data = self.data.to(*args, **kwargs)
        return self if data is self.data else self._mapped(data, lambda x: x.to(data.device))

    def pin_memory(self) -> Self:
        return self._mapped(self.data.pin_memory(), lambda each: each.pin_memory())

    def is_pinned(self) -> bool:
        return self.data.is_pinned()

    @property
    def is_cuda(self) -> bool:
        return self.data.is_cuda

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self, device: Any = None, **options: Any) -> Self:
        return self.to("cuda" if device is None else device, **options)

    def double(self) -> Self:
        return self.to(dtypes.float64)

    def float(self) -> Self:
        return self.to(dtypes.float32)

    def half(self) -> Self:
        return self.to(dtypes.float16)

    def long(self) -> Self:
        return self.to(dtypes.int64)

    def int(self) -> Self:
        return self.to(dtypes.int32)

    def short(self) -> Self:
        return self.to(dtypes.int16)

    def char(self) -> Self:
        return self.to(dtypes.int8)

    def byte(self) -> Self:
        return self.to(dtypes.uint8)


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """Return the permutation that undoes the given one."""
    if permutation is None:
        return None
    places = tensor(np.arange(len(permutation)), dtype=permutation.dtype, device=permutation.device)
    return places.scatter(0, permutation, places)


def _checked_lengths(lengths: Any, steps: int, batch: int) -> Tensor:
    if not isinstance(lengths, Tensor):
        lengths = tensor(lengths)
    if lengths.shape != (batch,):
        raise RuntimeError(f"expected {batch} lengths, but they have sizes {list(lengths.shape)}")
    values = lengths.long().tolist()
    if not 0 < min(values) <= max(values) <= steps:
        raise RuntimeError(
            f"each length must be greater than 0 and at most the padded length {steps}, "
            f"but they range from {min(values)} to {max(values)}"
        )
    return tensor(values)


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Drop the padding of a ``(steps, batch, ...)`` tensor.

    With ``enforce_sorted`` the longer sequences must come first already.
    """
    by_time = input.transpose(0, 1) if batch_first else input
    if not input.numel():
        raise RuntimeError("an empty tensor cannot be packed")
    counts, order = _checked_lengths(lengths, by_time.size(0), by_time.size(1)), None
    if input._names and isinstance(lengths, Tensor):
        with explaining("pack_padded_sequence", input, lengths):
            matched(by_time.names[1], *lengths.names)
    if not enforce_sorted:
        counts, order = counts.sort(descending=True)
    sizes = np.array(counts.tolist())
    if (sizes[:-1] < sizes[1:]).any():
        raise RuntimeError("lengths must be sorted in decreasing order, or enforce_sorted=False")
    present = np.arange(sizes[0])[:, None] < sizes
    times, rows = present.nonzero()
    if order is not None:
        rows, order = np.array(order.tolist())[rows], order.to(input.device)
    data = by_time[tensor(times, device=input.device), tensor(rows, device=input.device)]
    return PackedSequence(data, tensor(present.sum(1)), order)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undo ``pack_padded_sequence``: return the padded tensor and the lengths."""
    data, sizes = sequence.data, np.array(sequence.batch_sizes.tolist())
    steps = len(sizes) if total_length is None else total_length
    if steps < len(sizes):
        raise ValueError(f"total_length is {steps}, but the longest sequence has {len(sizes)}")
    present = np.arange(sizes[0]) < sizes[:, None]
    times, rows = (tensor(each, device=data.device) for each in present.nonzero())
    lengths = tensor(present.sum(0))
    if sequence.sorted_indices is not None and sequence.unsorted_indices is not None:
        rows, lengths = sequence.sorted_indices[rows], lengths[sequence.unsorted_indices.cpu()]
    padded = data.new_full((steps, len(lengths), *data.shape[1:]), padding_value)
    if data._names:
        padded.names = (None, None, *data._names[1:])
    if batch_first and sequence.sorted_indices is not None:  # PyTorch's result is contiguous here.
        return padded.transpose(0, 1).contiguous().index_put((rows, times), data), lengths
    padded = padded.index_put((times, rows), data)
    return padded.transpose(0, 1) if batch_first else padded, lengths


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack tensors that differ in their first size, filling up the shorter ones."""
    if not isinstance(sequences, (Iterable, Tensor)):
        raise RuntimeError(f"sequences must be an iterable, not {type(sequences).__name__}")
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"padding_side is 'left' or 'right', not {padding_side!r}")
    parts = list(sequences)
    if not parts:
        raise RuntimeError("pad_sequence: there are no sequences")
    first, longest = parts[0], max(each.size(0) for each in parts)
    filler = first.new_full((longest, *first.shape[1:]), padding_value)
    order = 1 if padding_side == "right" else -1
    filled = [cat([each.to(first.dtype), filler[len(each) :]][::order]) for each in parts]
    return stack(filled, 0 if batch_first else 1)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False
) -> list[Tensor]:
    """Undo ``pad_sequence``."""
    rows = padded_sequences.unbind(0 if batch_first else 1)
    return [row[: int(length)].clone() for row, length in zip(rows, lengths)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack tensors that differ in their first size."""
    lengths = [each.size(0) for each in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undo ``pack_sequence``."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
