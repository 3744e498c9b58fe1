"""Pack tensors into the one vector that ranks exchange, and unpack what comes back."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._ops.copies import cat
from rushlight._tensor import naming
from rushlight._tensor.tensor import Tensor


def flat(tensor: Tensor) -> Tensor:
    """Return a tensor's elements as they are now, without history or names."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"expected a tensor, not {type(tensor).__name__}")
    with naming.ignored(True):
        return tensor.detach().rename(None).reshape(-1)


def end_to_end(tensors: Sequence[Tensor]) -> Tensor:
    return cat([*map(flat, tensors)])


def write(targets: Sequence[Tensor], elements: Tensor) -> None:
    """Share elements out among tensors. As in PyTorch, autograd does not see this."""
    for target, part in zip(targets, elements.split([each.numel() for each in targets])):
        target.data.copy_(part.view(target.shape))
