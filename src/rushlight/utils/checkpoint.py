"""Trade time for memory: keep a function's inputs, and run it again in the backward pass.

Both runs may land in one plan. The saving rests on the compiler keeping them apart: it neither
merges equal work nor starts the second run early.
"""

from __future__ import annotations

import contextlib
import functools
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from rushlight._backends.cuda import driver
from rushlight._core import dtypes
from rushlight._core.layout import Layout
from rushlight._nests import tensors_within
from rushlight._ops import casting
from rushlight._ops.generators import defaults_in_use, gpu_generator
from rushlight._tensor import backward as engine
from rushlight._tensor import naming, tape
from rushlight._tensor.tape import GradFn, Saved
from rushlight._tensor.tensor import Tensor, detached, on_value
from rushlight.autograd import Function, backward, enable_grad
from rushlight.autograd.graph import saved_tensors_hooks
from rushlight.random import fork_rng

__all__ = [
    "CheckpointError",
    "CheckpointFunction",
    "check_backward_validity",
    "checkpoint",
    "checkpoint_sequential",
    "detach_variable",
    "get_device_states",
    "noop_context_fn",
    "set_checkpoint_early_stop",
    "set_device_states",
]

_Context = AbstractContextManager[Any]
_Autocast = dict[str, tuple[bool, dtypes.dtype]]  # By device type: whether it is on, and its dtype.


class CheckpointError(RuntimeError):
    """A checkpointed function did not do the same thing when it ran again."""


def noop_context_fn() -> tuple[_Context, _Context]:
    """Return contexts for the first run and the second that do nothing."""
    return contextlib.nullcontext(), contextlib.nullcontext()


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], tuple[_Context, _Context]] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> Any:
    """Return ``function(*args, **kwargs)``, keeping none of what it saves for the backward pass.

    The second run has the first one's autocast state and, unless ``preserve_rng_state=False``,
    its random numbers.

    With ``use_reentrant=False`` the tape is recorded as usual, so all of autograd works. With True
    the function is one node, which takes no keywords and works only in a plain ``backward()``.
    """
    same_draws = kwargs.pop("preserve_rng_state", True)
    if _chosen_form(use_reentrant):
        if kwargs or debug or context_fn is not noop_context_fn:
            given = ", ".join(kwargs) or "context_fn or debug"
            raise ValueError(f"checkpoint: pass use_reentrant=False to use {given}")
        return CheckpointFunction.apply(function, same_draws, *args)
    if determinism_check not in ("default", "none"):
        raise ValueError(
            f"determinism_check must be 'default' or 'none', not {determinism_check!r}"
        )
    first, second = context_fn()
    if not tape.mode.enabled:
        return function(*args, **kwargs)
    region = _Region(functools.partial(function, **kwargs), args, _Setting(same_draws), second)
    region.compares = determinism_check == "default"
    region.stops_early = early_stop if _forced.early_stop is None else _forced.early_stop
    with saved_tensors_hooks(region.pack, region.unpack), first:
        result = function(*args, **kwargs)
    region.finished = True
    return result


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Apply ``functions`` in turn, in ``segments`` parts. All but the last are checkpointed."""
    steps, reentrant = list(functions), _chosen_form(use_reentrant)
    if not 1 <= segments <= len(steps):
        raise ValueError(f"segments must be from 1 to {len(steps)}, not {segments}")
    size = len(steps) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        part = functools.partial(_in_turn, steps[start : start + size])
        input = checkpoint(
            part, input, use_reentrant=reentrant, preserve_rng_state=preserve_rng_state
        )
    return _in_turn(steps[last:], input)


def _in_turn(steps: Sequence[Callable[[Any], Any]], value: Any) -> Any:
    for step in steps:
        value = step(value)
    return value


def _chosen_form(use_reentrant: bool | None) -> bool:
    if use_reentrant is None:
        message = "use_reentrant was not given, and is taken as True; False supports more"
        warnings.warn(message, stacklevel=3)
    return use_reentrant is None or use_reentrant


class _Forced(threading.local):
    early_stop: bool | None = None


_forced = _Forced()


@contextlib.contextmanager
def set_checkpoint_early_stop(enable: bool) -> Iterator[None]:
    """Override ``early_stop`` for the checkpoints made within this."""
    before, _forced.early_stop = _forced.early_stop, enable
    try:
        yield
    finally:
        _forced.early_stop = before


class _Setting:
    """What a function's result depends on besides its arguments, as it was for the first run."""

    def __init__(self, same_draws: bool) -> None:
        self.rng_states = {x: x.get_state() for x in defaults_in_use() if same_draws}
        self.autocast = _autocast_now()
        self.ignores_names = naming.state.ignored

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        autocast = _autocast_now()
        try:
            _set_autocast(self.autocast)
            with fork_rng(enabled=bool(self.rng_states)), enable_grad():
                for generator, state in self.rng_states.items():
                    generator.set_state(state)
                with naming.ignored(self.ignores_names):
                    yield
        finally:
            _set_autocast(autocast)


def _autocast_now() -> _Autocast:
    return {kind: (casting.is_enabled(kind), casting.get_dtype(kind)) for kind in ("cpu", "cuda")}


def _set_autocast(settings: _Autocast) -> None:
    for kind, (enabled, dtype) in settings.items():
        casting.set_enabled(kind, enabled)
        casting.set_dtype(kind, dtype)


class _Slot:
    """What the tape holds in place of one tensor. It is filled just before it is needed."""

    __slots__ = ("layout", "tensor", "__weakref__")

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.tensor: Tensor | None = None


class _Enough(BaseException):
    """Ends a second run at its last saved tensor. A user's ``except Exception`` lets it pass."""


class _Region:
    """One checkpointed call. Both runs save the same tensors in the same order."""

    compares = stops_early = True
    finished = False  # A backward pass inside the function needs a second run before that.

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        setting: _Setting,
        context: _Context,
    ) -> None:
        self.function, self.setting, self.context = function, setting, context
        # Saved as an op's would be, so that an enclosing checkpoint drops them in its turn.
        self.args = [Saved(each) if isinstance(each, Tensor) else each for each in args]
        self.names = [each._names if isinstance(each, Tensor) else None for each in args]
        self.slots: list[weakref.ref[_Slot]] = []

    def pack(self, tensor: Tensor) -> _Slot:
        slot = _Slot(tensor._layout)
        self.slots.append(weakref.ref(slot))
        return slot

    def unpack(self, slot: _Slot) -> Tensor:
        if slot.tensor is None:
            self._fill(self._run_again())
            if (running := engine.current()) is not None:
                running.at_end.append(self._empty)  # The pass may not need them all.
        tensor, slot.tensor = slot.tensor, None
        assert tensor is not None
        return tensor

    def _run_again(self) -> list[Tensor]:
        owner = GradFn("checkpoint", (), ())
        args = [
            each.unpack_as(owner, names) if type(each) is Saved else each
            for each, names in zip(self.args, self.names)
        ]
        found: list[Tensor] = []
        needed, stops_early = len(self.slots), self.stops_early or not self.finished

        def keep(tensor: Tensor) -> Tensor:
            found.append(_as_it_is_now(tensor))
            if stops_early and len(found) >= needed:
                raise _Enough
            return found[-1]

        hooks = saved_tensors_hooks(keep, lambda tensor: tensor)
        with contextlib.suppress(_Enough), self.setting.restored(), hooks, self.context:
            self.function(*args)
        return found

    def _fill(self, tensors: list[Tensor]) -> None:
        if len(tensors) != len(self.slots):
            raise CheckpointError(
                f"a checkpointed function saved {len(self.slots)} tensors for the backward pass, "
                f"but {len(tensors)} when it ran again"
            )
        for at, (reference, tensor) in enumerate(zip(self.slots, tensors)):
            if (slot := reference()) is None:
                continue
            if self.compares and slot.layout is not tensor._layout:
                _check_alike(at, slot.layout, tensor._layout)
            slot.tensor = tensor

    def _empty(self) -> None:
        for reference in self.slots:
            if (slot := reference()) is not None:
                slot.tensor = None


def _check_alike(at: int, *layouts: Layout) -> None:
    first, second = (f"{each.dtype} {list(each.shape)} on {each.device}" for each in layouts)
    if first != second:
        raise CheckpointError(
            f"saved tensor {at} of a checkpointed function was {first}, "
            f"but {second} when it ran again"
        )


def _as_it_is_now(tensor: Tensor) -> Tensor:
    """Return an alias that later writes do not reach. Nothing is copied."""
    if tensor._storage.sharing:
        return detached(tensor)
    return on_value(tensor._storage.value, tensor._layout)


class CheckpointFunction(Function):
    """The reentrant form, whose ``backward`` runs the function and a backward pass of its own."""

    @staticmethod
    def forward(
        ctx: Any, run_function: Callable[..., Any], preserve_rng_state: bool, *args: Any
    ) -> Any:
        check_backward_validity(args)
        ctx.run_function, ctx.setting = run_function, _Setting(preserve_rng_state)
        ctx.others = {at: each for at, each in enumerate(args) if not isinstance(each, Tensor)}
        ctx.save_for_backward(*(each if isinstance(each, Tensor) else None for each in args))
        return run_function(*args)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        running = engine.current()
        if running is not None and running.useful is not None:
            raise RuntimeError(
                "a checkpoint with use_reentrant=True fills the grad of every leaf, so it cannot "
                "serve autograd.grad() or backward(inputs=...); pass use_reentrant=False"
            )
        saved = detach_variable(ctx.saved_tensors)
        args = [ctx.others.get(at, each) for at, each in enumerate(saved)]
        with ctx.setting.restored():
            result = ctx.run_function(*args)
        outputs = result if isinstance(result, tuple) else (result,)
        live = [(x, grad) for x, grad in zip(outputs, grads) if _requires_grad(x)]
        if not live:
            raise RuntimeError("no output of this checkpointed function requires grad")
        roots, vector = zip(*live)
        backward(roots, vector)
        return None, None, *(each.grad if isinstance(each, Tensor) else None for each in args)


def _requires_grad(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def detach_variable(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return ``inputs`` with each tensor replaced by a leaf, which requires grad if it did."""
    if not isinstance(inputs, tuple):
        raise RuntimeError(f"detach_variable takes a tuple, not {type(inputs).__name__}")
    return tuple(
        x.detach().requires_grad_(x.requires_grad) if isinstance(x, Tensor) else x for x in inputs
    )


def check_backward_validity(inputs: Iterable[Any]) -> None:
    """Warn if a reentrant checkpoint of ``inputs`` would be left off the tape."""
    if not any(map(_requires_grad, inputs)):
        message = "no input of this checkpoint requires grad, so nothing in it will get a gradient"
        warnings.warn(message, stacklevel=2)


def get_device_states(*args: Any) -> tuple[list[int], list[Tensor]]:
    """Return the accelerators that hold any of ``args``, and their generators' states."""
    found = sorted({x.get_device() for x in tensors_within(args) if x.is_cuda})
    return found, [gpu_generator.get_state() for _ in found]


def set_device_states(
    devices: Sequence[int], states: Sequence[Tensor], *, device_type: str | None = None
) -> None:
    """Restore what ``get_device_states`` returned."""
    for index, state in zip(devices, states):
        driver.check_present(index)
        gpu_generator.set_state(state)
