"""Find the tensors in a user's nested arguments or results."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from rushlight._tensor.tensor import Tensor


def tensors_within(nest: object) -> Iterator[Tensor]:
    """Yield the tensors in lists, tuples and mappings of any depth, and pass over all else."""
    if isinstance(nest, Tensor):
        yield nest
    elif isinstance(nest, (Mapping, list, tuple)):
        for each in nest.values() if isinstance(nest, Mapping) else nest:
            yield from tensors_within(each)
