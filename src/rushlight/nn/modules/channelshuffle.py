"""A layer that mixes groups of channels."""

from __future__ import annotations

from rushlight._ops.channel_order import channel_shuffle
from rushlight._tensor.tensor import Tensor
from rushlight.nn.modules.module import Module

__all__ = ["ChannelShuffle"]


class ChannelShuffle(Module):
    """Splits the channels into ``groups`` runs, and takes one from each in turn."""

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, input: Tensor) -> Tensor:
        return channel_shuffle(input, self.groups)

    def extra_repr(self) -> str:
        return self._format_settings("groups")
