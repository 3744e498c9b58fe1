"""Decide, for each call of a traced function, whether to replay, to record or just to call.

A kind of call is replayed once two recordings of it agree, so a function that keeps count or rolls
dice in Python is never frozen. Whatever cannot be replayed is called as if it had not been traced.
"""

from __future__ import annotations

import functools
import operator
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rushlight._backends.threads import get_num_threads
from rushlight._core import devices, dtypes, interception
from rushlight._core.layout import Layout
from rushlight._core.memo import memoized
from rushlight._ops import generators
from rushlight._runtime import barrier, observers
from rushlight._runtime.pending import local
from rushlight._tensor import tape
from rushlight._tensor.tensor import Tensor, requires_grad
from rushlight.jit import _trees
from rushlight.jit._state import Snapshot, Wrapper
from rushlight.nn.modules.module import ALL_MODULES

if TYPE_CHECKING:
    from rushlight.jit._recording import Recording

_MAX_KINDS, _MAX_PAUSE = 64, 1024
_WORTHWHILE = 8  # Replays that repay their recording.
_WATCHERS = (interception.ops.active, interception.modules.active, observers.listeners)


class _Thread(threading.local):
    is_recording = False


_thread = _Thread()


@dataclass
class _Kind:
    """Calls with the same sizes, dtypes, plain arguments and modes."""

    recording: Recording | None = None
    is_confirmed: bool = False
    replays: int = 0
    pause: int = 0  # Plain calls to make before trying again,
    next_pause: int = 0  # which grows with each try that was wasted.

    def add(self, made: Recording, state: Snapshot) -> None:
        earlier, known = self.recording, {each._storage.value for each in state.tensors}
        if earlier is None or made.agrees_with(earlier, known):
            self.recording, self.is_confirmed = made, earlier is not None
        else:
            self.start_again()

    def start_again(self) -> None:
        if self.replays >= _WORTHWHILE:
            self.next_pause = 0
        self.recording, self.is_confirmed, self.replays = None, False, 0
        self.pause, self.next_pause = self.next_pause, min(2 * self.next_pause + 1, _MAX_PAUSE)


class Replayer(Wrapper):
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._kinds: dict[object, _Kind] = {}
        self._state: Snapshot | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._state is not None and not self._state.is_current():
            self._forget()
        tensors: list[Tensor] = []
        key = _key(args, kwargs, tensors)
        if key is None:
            return self.__wrapped__(*args, **kwargs)
        kind = self._kinds.get(key) or self._add_kind(key)
        if kind.pause > 0:
            kind.pause -= 1
        elif (recording := kind.recording) is None or not kind.is_confirmed:
            return self._record(kind, args, kwargs, tensors)
        elif (replayed := recording.replay(tensors)) is not None:
            kind.replays += 1
            return replayed[0]
        return self.__wrapped__(*args, **kwargs)

    def _add_kind(self, key: object) -> _Kind:
        if len(self._kinds) < _MAX_KINDS:
            return self._kinds.setdefault(key, _Kind())
        # Kinds that came once make room. If none did, the new one is simply called.
        self._kinds = {key: x for key, x in list(self._kinds.items()) if x.is_confirmed}
        return _Kind(pause=1)

    def _forget(self) -> None:
        self._state = None
        for kind in list(self._kinds.values()):
            if kind.recording is not None:
                kind.start_again()

    def _record(self, kind: _Kind, args: Any, kwargs: Any, tensors: list[Tensor]) -> Any:
        from rushlight.jit._recording import record  # Brings in the compiler and LLVM.

        barrier.flush(observers.ASKED)
        before = self._state or Snapshot(self.__wrapped__)
        if not _is_fit(before, tensors):
            kind.start_again()
            del before  # It would make each write copy its tensor.
            return self.__wrapped__(*args, **kwargs)
        outside = _outside_state(args, kwargs)
        try:
            _thread.is_recording = True
            result, made = record(lambda: self.__wrapped__(*args, **kwargs), tensors)
        finally:
            _thread.is_recording = False
        after = before if before.is_current() else Snapshot(self.__wrapped__)
        is_pure = after.is_complete and after.has_tensors_of(before)
        if made is not None and is_pure and outside == _outside_state(args, kwargs):
            kind.add(made, after)
            self._state = after
        else:
            kind.start_again()
        return result

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        bind = getattr(type(self.__wrapped__), "__get__", None)
        if bind is None or (bound := bind(self.__wrapped__, instance, owner)) is self.__wrapped__:
            return self
        return bound

    def __reduce__(self) -> tuple[Any, ...]:
        """What is stored is the function itself, which any library can load."""
        return operator.getitem, ((self.__wrapped__,), 0)


def _key(args: Any, kwargs: dict[str, Any], tensors: list[Tensor]) -> object:
    """Return what a call shares with others of its kind, or None if it must simply be made."""
    if any(_WATCHERS) or _thread.is_recording or local.queue.mode == "eager":
        return None
    if _has_hooks(ALL_MODULES):
        return None
    try:
        form = _trees.split((args, kwargs) if kwargs else [*args], tensors)
    except _trees.UnknownLeaf:
        return None
    if tape.mode.enabled and any(map(requires_grad, tensors)):
        return None
    if len(tensors) > 1 and len({each._storage for each in tensors}) < len(tensors):
        return None
    modes = tape.mode.enabled, dtypes.get_default_dtype(), devices.chosen_default()
    return form, modes, get_num_threads(), *[_anywhere(each._layout) for each in tensors]


@memoized
def _anywhere(layout: Layout) -> Layout:
    return layout.restride(layout.shape, layout.strides, -layout.offset)


def _has_hooks(module: Any) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def _is_fit(state: Snapshot, arguments: list[Tensor]) -> bool:
    storages = {each._storage for each in state.tensors}
    return (
        state.is_complete
        and bool(arguments)
        and all(x._layout.numel and x.is_cpu and x._storage not in storages for x in arguments)
        and all(each._storage.value.error is None for each in arguments)
        and not any(each.is_shared() for each in storages)
        and not any(map(_has_hooks, state.modules))
        and not (tape.mode.enabled and any(map(requires_grad, state.tensors)))
    )


def _outside_state(args: Any, kwargs: Any) -> object:
    """Return what else a call may change: the random streams, and its arguments' containers."""
    tensors: list[Tensor] = []
    try:
        form = _trees.split((args, kwargs), tensors)
    except _trees.UnknownLeaf:
        return None
    return generators.draws, form, list(map(id, tensors))
