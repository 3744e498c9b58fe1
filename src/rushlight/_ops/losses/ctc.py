"""Connectionist temporal classification: the likelihood of a transcript over all its alignments.

A transcript of ``n`` labels has ``2n + 1`` states, with a blank round each label. A path starts in
one of the first two states and ends in one of the last two. At each step it stays, moves on, or
skips the blank between two different labels. Probabilities are kept as logarithms, in tensors of
sizes ``(time, batch, states)``.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from rushlight._core import dtypes, prims
from rushlight._core.layout import Layout
from rushlight._core.prims import Array
from rushlight._core.shapes import Shape, integers
from rushlight._names import layer_rules
from rushlight._ops import checks
from rushlight._ops.comparison import where
from rushlight._ops.copies import stack
from rushlight._ops.elementwise import UnsupportedDtypeError
from rushlight._ops.factories import arange, tensor
from rushlight._ops.gathering import put_at, take_at
from rushlight._ops.losses.reducing import reduced
from rushlight._ops.table import FLOAT32, op
from rushlight._runtime import barrier, observers
from rushlight._tensor import tape
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor

Lengths = Tensor | Sequence[int]
_BLOCK = 32  # Steps in one plan. Every block is alike, so a new length compiles nothing.


@dataclass
class _Lattice:
    """The states and steps of a batch. Sizes beyond an example's own are padding."""

    classes: Tensor  # (batch, states): the class that each state emits.
    last_state: Tensor  # (batch, 1)
    last_step: Tensor  # (batch, 1)
    steps: int  # A multiple of _BLOCK.

    def places(self, *, backwards: bool) -> tuple[Tensor, Tensor]:
        """Return each example's steps and states, in order or from its own last to its first."""
        times = arange(self.steps, device=self.classes.device).view(-1, 1, 1)
        states = arange(self.classes.shape[1], device=self.classes.device)
        if backwards:
            return (self.last_step - times).clamp_min(0), (self.last_state - states).clamp_min(0)
        return times.minimum(self.last_step).clamp_min(0), states.minimum(self.last_state)

    def pick(self, values: Tensor, times: Tensor, columns: Tensor) -> Tensor:
        shape = (self.steps, *self.classes.shape)
        return take_at(values, [times, columns], (None, 1, None), shape)


def _step_rule(paths: Layout, emitted: Layout, skips: Layout) -> Signature:
    return Signature(paths.shape, paths.dtype, [paths.dtype, paths.dtype, dtypes.bool_])


@formula(_step_rule, takes_shape=True)
def _ctc_step(paths: Array, emitted: Array, skips: Array, *, shape: Shape) -> Array:
    state = prims.iota(paths, shape, 1)
    moved, skipped = (
        prims.gather(paths, (0, None), shape, prims.maximum(state - back, 0)) for back in (1, 2)
    )
    moved = prims.where(state > 0, moved, -math.inf)
    skipped = prims.where(skips & (state > 1), skipped, -math.inf)
    top = prims.maximum(paths, prims.maximum(moved, skipped))
    top = prims.where(top == -math.inf, 0, top)
    total = prims.exp(paths - top) + prims.exp(moved - top) + prims.exp(skipped - top)
    return prims.log(total) + top + emitted


def _walk(log_probs: Tensor, lattice: _Lattice, *, backwards: bool) -> Tensor:
    """Return the log-probability of all paths from one end to each state at each step."""
    times, states = lattice.places(backwards=backwards)
    classes = lattice.classes.gather(1, states)
    emitted, skips = lattice.pick(log_probs, times, classes), classes != classes.roll(2, 1)
    history = emitted.new_zeros(emitted.shape)
    paths = emitted.new_full(classes.shape, -math.inf)
    paths[:, 0] = 0  # One step from here reaches just the first two states.
    for start in range(0, lattice.steps, _BLOCK):
        barrier.flush(observers.BUDGET)
        block = [paths := _ctc_step(paths, each, skips) for each in emitted[start : start + _BLOCK]]
        history[start : start + _BLOCK] = stack(block)
        del block  # So that the steps are not kept twice.
    barrier.flush(observers.BUDGET)
    return history if not backwards else lattice.pick(history, times, states)


def _no_second_derivative(grad: Tensor) -> Tensor:
    raise NotImplementedError("ctc_loss: the second derivative is not implemented")


@op(grads={"log_probs": _no_second_derivative, "losses": _no_second_derivative})
def _ctc_slopes(log_probs: Tensor, ahead: Tensor, losses: Tensor, lattice: _Lattice) -> Tensor:
    """Return each loss's gradient by the logits, which log_softmax's derivative leaves as it is."""
    steps, batch, _ = log_probs.shape
    times, states = lattice.places(backwards=False)
    losses = losses.view(batch, 1)
    both = ahead + _walk(log_probs, lattice, backwards=True)  # Each includes the step's emission.
    shares = (both + losses - lattice.pick(log_probs, times, lattice.classes)).exp()
    all_states = arange(states.shape[1], device=states.device)
    all_times = arange(max(steps, lattice.steps), device=states.device).view(-1, 1, 1)
    used = (all_times[: lattice.steps] == times) & (all_states == states)
    by_class = log_probs.new_zeros(log_probs.shape)
    by_class = put_at(
        by_class, [times, lattice.classes], (None, 1, None), where(used, shares, 0), True
    )
    slopes = where((losses - log_probs).isinf(), math.nan, log_probs.exp() - by_class)
    return where(all_times[:steps] <= lattice.last_step, slopes, 0)


def _ctc_grad(
    grad: Tensor,
    log_probs: Tensor,
    ahead: Tensor,
    result: Tensor,
    lattice: _Lattice,
    zero_infinity: bool,
) -> Tensor:
    found = _ctc_slopes(log_probs, ahead, result, lattice) * grad.unsqueeze(1)
    return where(result.unsqueeze(1) == math.inf, 0, found) if zero_infinity else found


@op(grads={"log_probs": _ctc_grad}, history="CtcLoss")
def _ctc_losses(log_probs: Tensor, ahead: Tensor, lattice: _Lattice, zero_infinity: bool) -> Tensor:
    last = lattice.last_state
    ends = last - arange(2, device=last.device)
    places = [lattice.last_step.clamp_min(0), ends.clamp_min(0)]
    ended = take_at(ahead, places, (None, 0, None), ends.shape)
    # With no steps at all, only the empty transcript is possible.
    ended = where(lattice.last_step < 0, where(last == 0, 0, -math.inf), ended)
    return -where(ends < 0, -math.inf, ended).logsumexp(1)


def _lengths(name: str, given: Lengths, batch: int, longest: int) -> Shape:
    """Read lengths, which set the sizes of the lattice."""
    if isinstance(given, Tensor):
        if given.dtype._kind != dtypes.INTEGER:
            raise RuntimeError(f"ctc_loss: {name} must be integers, not {given.dtype}")
        given = given.flatten().tolist()
    lengths = integers(given)
    if len(lengths) != batch or min(lengths) < 0 or max(lengths) > longest:
        raise RuntimeError(
            f"ctc_loss: {name} must be {batch} numbers from 0 to {longest}, not {list(lengths)}"
        )
    return lengths


def _padded_labels(targets: Tensor, lengths: Shape) -> Tensor:
    """Return the labels as ``(batch, longest)``, from that form or laid end to end."""
    rows = (len(lengths),) if targets.ndim == 2 else (sum(lengths),)
    if targets.shape[:1] != rows:
        raise RuntimeError(
            f"ctc_loss: targets of sizes {list(targets.shape)} do not hold {len(lengths)} "
            f"transcripts of {sum(lengths)} labels in all"
        )
    if targets.ndim == 2:
        return targets[:, : max(lengths)]
    starts = tensor([0, *itertools.accumulate(lengths[:-1])], device=targets.device)
    places = starts.unsqueeze(1) + arange(max(lengths), device=targets.device)
    return targets[places.clamp_max(sum(lengths) - 1)]


def _lattice(
    log_probs: Tensor, labels: Tensor, steps: Shape, lengths: Shape, blank: int
) -> _Lattice:
    device = log_probs.device
    counts = tensor(lengths, device=device).unsqueeze(1)
    labels = where(arange(labels.shape[1], device=device) < counts, labels.to(device).long(), blank)
    classes = labels.new_full((len(lengths), 2 * labels.shape[1] + 1), blank)
    classes[:, 1::2] = checks.in_range("ctc_loss", labels, log_probs.shape[2], error=RuntimeError)
    last_step = tensor(steps, device=device).unsqueeze(1) - 1
    return _Lattice(classes, 2 * counts, last_step, math.ceil(max(1, *steps) / _BLOCK) * _BLOCK)


def _check_arguments(log_probs: Tensor, targets: Tensor, blank: int) -> None:
    if log_probs.dtype not in (dtypes.float32, dtypes.float64):
        raise UnsupportedDtypeError(f"ctc_loss is not implemented for {log_probs.dtype}")
    if log_probs.ndim not in (2, 3) or not log_probs.numel() or targets.ndim not in (1, 2):
        raise RuntimeError(
            "ctc_loss: needs log_probs of sizes (time, [batch,] classes), none of them 0, and "
            f"targets of 1 or 2 dims, not {list(log_probs.shape)} and {list(targets.shape)}"
        )
    if not 0 <= blank < log_probs.shape[-1]:
        raise RuntimeError(f"ctc_loss: blank {blank} is not one of {log_probs.shape[-1]} classes")


@op(namespace="nn.functional", autocast=FLOAT32, names=layer_rules.ctc_loss)
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Return minus the log-probability of each transcript, summed over its alignments.

    The gradient is right only if ``log_probs`` comes from ``log_softmax``, as in PyTorch.
    ``"mean"`` divides each loss by its transcript's length first.
    """
    _check_arguments(log_probs, targets, blank)
    batched = log_probs if log_probs.ndim == 3 else log_probs.unsqueeze(1)
    steps = _lengths("input_lengths", input_lengths, batched.shape[1], batched.shape[0])
    lengths = _lengths("target_lengths", target_lengths, batched.shape[1], targets.shape[-1])
    lattice = _lattice(batched, _padded_labels(targets, lengths), steps, lengths, blank)
    ahead = tape.without_grad(_walk, batched, lattice, backwards=False)
    losses = _ctc_losses(batched, ahead, lattice, zero_infinity)
    if zero_infinity:
        losses = where(losses == math.inf, 0, losses)
    if reduction == "mean":
        losses = losses / (lattice.last_state.view(-1) // 2).clamp_min(1)
    return reduced(losses if log_probs.ndim == 3 else losses.squeeze(0), reduction)
