"""A model's parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

from rushlight._ops.copies import cat
from rushlight._tensor import naming
from rushlight._tensor.tensor import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """Return the elements of all the tensors, one after another."""
    listed = list(parameters)
    with naming.ignored():
        return cat([each.reshape(-1) for each in listed])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Undo ``parameters_to_vector``. The parameters then share the vector's memory."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vec must be a Tensor, not {type(vec).__name__}")
    listed, start = list(parameters), 0
    if (needed := sum(each.numel() for each in listed)) > len(vec):
        raise RuntimeError(f"the parameters have {needed} elements, but the vector {len(vec)}")
    elements = vec.detach().rename_(None)  # The parameters keep their own names.
    for each in listed:
        each.data = elements.narrow(0, start, each.numel()).view(each.shape, names=each._names)
        start += each.numel()
