"""A softmax over many classes that spends little on the rare ones."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight._ops import checks
from rushlight._ops.copies import cat
from rushlight._tensor.tensor import Tensor
from rushlight.nn.modules.container import ModuleList, Sequential
from rushlight.nn.modules.linear import Linear
from rushlight.nn.modules.module import Module

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """Splits classes, numbered from the most frequent, at ``cutoffs``.

    The head scores the first group's classes and each later group as a whole. A later group scores
    its own classes through a projection that is ``div_value`` times narrower than the last.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        bounds = [0, *cutoffs, n_classes]
        rising = all(low < high and int(low) == low for low, high in itertools.pairwise(bounds))
        if len(bounds) < 3 or not rising:
            raise ValueError(
                f"cutoffs must be rising integers from 1 to {n_classes - 1}, not {list(cutoffs)}"
            )
        self.in_features, self.n_classes, self.cutoffs = in_features, n_classes, bounds[1:]
        self.div_value, self.head_bias = div_value, head_bias
        self.shortlist_size, self.n_clusters = bounds[1], len(bounds) - 2
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for depth, (low, high) in enumerate(itertools.pairwise(self.cutoffs), 1):
            width = int(in_features // div_value**depth)
            narrow = Linear(in_features, width, False, device, dtype)
            self.tail.append(Sequential(narrow, Linear(width, high - low, False, device, dtype)))

    def reset_parameters(self) -> None:
        for layer in (self.head, *itertools.chain.from_iterable(self.tail)):
            layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        """Return each target's log-probability, and minus their mean. This reads the targets."""
        if target_.ndim > 1 or not input_.ndim or input_.shape[:-1] != target_.shape:
            raise RuntimeError(
                f"an input of sizes {list(input_.shape)} must be ([batch,] features), "
                f"and a target of sizes {list(target_.shape)} must have one label for each row"
            )
        input, name = input_ if target_.ndim else input_.unsqueeze(0), self._get_name()
        target = checks.in_range(name, target_.reshape(-1), self.n_classes, error=RuntimeError)
        in_head, output = target, input.new_zeros(len(target))
        for number, (low, high) in enumerate(itertools.pairwise(self.cutoffs)):
            inside = (target >= low) & (target < high)
            rows = inside.nonzero().view(-1)
            if len(rows):
                logs = self.tail[number](input[rows]).log_softmax(1)
                output = output.index_put((rows,), _picked(logs, target[rows] - low))
                in_head = in_head.masked_fill(inside, self.shortlist_size + number)
        output = output + _picked(self.head(input).log_softmax(1), in_head)
        return _ASMoutput(output.view(target_.shape), -output.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """Return the log-probability of every class."""
        head, common = self.head(input).log_softmax(1), self.shortlist_size
        groups = [
            group(input).log_softmax(1) + head[:, column, None]
            for column, group in enumerate(self.tail, common)
        ]
        return cat([head[:, :common], *groups], 1)

    def predict(self, input: Tensor) -> Tensor:
        """Return the likeliest class. The tail is scored only for rows where a group leads."""
        best = self.head(input).argmax(1)
        rows = (best >= self.shortlist_size).nonzero().view(-1)
        return best.index_put((rows,), self.log_prob(input[rows]).argmax(1)) if len(rows) else best


def _picked(logs: Tensor, columns: Tensor) -> Tensor:
    return logs.gather(1, columns.unsqueeze(1)).squeeze(1)
