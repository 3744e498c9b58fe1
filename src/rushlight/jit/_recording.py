"""Make one real call, and keep what it queued if that is all that the call did.

The arguments are made to look pending. So every op on them is queued, and a read of anything that
comes from them runs a barrier, which is seen afterwards.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rushlight._backends import reference
from rushlight._core.graph import Call, Formula, Value
from rushlight._core.layout import Layout
from rushlight._runtime import barrier, observers, pending, recording
from rushlight._runtime.batches import Batch
from rushlight._runtime.pending import Queue
from rushlight._runtime.plans import address_of
from rushlight._runtime.replays import Replay
from rushlight._tensor.storage import PRIVATE, Storage
from rushlight._tensor.tensor import Tensor, on_storage, requires_grad
from rushlight.jit import _trees

_ARGUMENT = Formula("argument", lambda whole: whole, widens=False)


class Recording:
    """One call's ops, without its arguments' data."""

    def __init__(
        self,
        batch: Batch,
        stand_ins: list[Value],
        layouts: list[Layout],
        form: _trees.Form,
        results: list[Tensor],
    ) -> None:
        self._replay = Replay(batch, stand_ins)
        self._form, self._starts = form, [each.offset for each in layouts]
        places = {batch.values[at]: place for place, at in enumerate(batch.kept)}
        self._results = [(places[each._storage.value], each._layout) for each in results]
        slots = [stand_ins.index(x) if x in stand_ins else None for x in batch.inputs]
        self._constants = [each for each in batch.inputs if each not in stand_ins]
        # Sizes and strides are the arguments' own, but offsets may differ from call to call.
        ops = [(x.formula, x.casts, x.options, x.result.shape) for x in batch.calls]
        reads = [_read_as(each, stand_ins, self._starts) for each in batch.values]
        scalars = list(map(repr, batch.scalars))
        self._outline = ops, reads, batch.wiring, scalars, slots, form, self._results

    def agrees_with(self, other: Recording, known: set[Value]) -> bool:
        """``known`` has the values that are watched. The calls must have made any others."""
        return self._outline == other._outline and all(
            ours in known if ours is theirs else _bytes(ours) == _bytes(theirs)
            for ours, theirs in zip(self._constants, other._constants)
        )

    def replay(self, arguments: Sequence[Tensor]) -> tuple[Any] | None:
        """Return the call's result in a tuple, or None if a check failed."""
        addresses, held = [], []
        for each, start in zip(arguments, self._starts):
            value, layout = each._storage.value, each._layout
            if value.data is None:
                barrier.realize(value, observers.ASKED)
            held.append(value)
            addresses.append(address_of(value) + (layout.offset - start) * layout.dtype.itemsize)
        if (values := self._replay.run(addresses)) is None:
            return None
        storages = list(map(Storage, values))
        tensors = [on_storage(storages[at], layout) for at, layout in self._results]
        return (_trees.join(self._form, iter(tensors)),)


def _bytes(value: Value) -> bytes:
    return reference.view(value, value.layout).tobytes()


def _reads(value: Value) -> Iterator[tuple[Value, Layout]]:
    """Yield what a pending value reads, and through which layout. A write reads all of its base."""
    for each, layout in zip(value.inputs, (*value.call.operands, value.layout)):
        if type(each) is Value and isinstance(layout, Layout):
            yield each, layout


def _read_as(value: Value, stand_ins: list[Value], starts: list[int]) -> list[Any]:
    shifts = dict(zip(stand_ins, starts))
    found = [(x.dtype, x.shape, x.strides, x.offset - shifts.get(y, 0)) for y, x in _reads(value)]
    return [*found, repr(value.call.target)]


def record(call: Callable[[], Any], arguments: list[Tensor]) -> tuple[Any, Recording | None]:
    """Return the call's result, and its recording if it can be replayed.

    Nothing may be pending. There must be arguments, with elements and storages of their own.
    """
    layouts, queue = [each._layout for each in arguments], pending.local.queue
    with _looking_pending([each._storage for each in arguments]) as stand_ins:
        result = call()
        is_unchanged = [(x._storage.value, x._layout) for x in arguments] == list(
            zip(stand_ins, layouts)
        )
    with barrier.lock:
        is_whole = queue.values[: len(layouts)] == stand_ins  # Else there was a barrier.
        del stand_ins
        made = _recording_of(result, layouts, queue) if is_whole and is_unchanged else None
        barrier.flush(observers.ASKED)  # Before outsiders can change a shared argument.
    return result, made


@contextlib.contextmanager
def _looking_pending(storages: list[Storage]) -> Iterator[list[Value]]:
    originals = [(each.value, each.sharing if each.is_shared() else PRIVATE) for each in storages]
    stand_ins = [_copy_of(value) for value, _ in originals]
    try:
        for each, value, (_, sharing) in zip(storages, stand_ins, originals):
            each.value, each.sharing = value, PRIVATE if sharing else each.sharing
        yield stand_ins
    finally:
        for each, stand_in, (value, sharing) in zip(storages, stand_ins, originals):
            _restore(each, stand_in, value, sharing)


def _copy_of(value: Value) -> Value:
    whole = value.layout
    return recording.enqueue(Call(_ARGUMENT, (whole,), (whole.dtype,), {}, whole, whole), [value])


def _restore(storage: Storage, stand_in: Value, original: Value, sharing: int) -> None:
    if storage.value is not stand_in:
        if not sharing:
            return
        if (written := storage.read(original.layout)).tobytes() != _bytes(original):
            reference.view(original, original.layout)[...] = written
    storage.value, storage.sharing = original, sharing or storage.sharing


def _recording_of(result: Any, layouts: list[Layout], queue: Queue) -> Recording | None:
    count, results = len(layouts), list[Tensor]()
    try:
        form = _trees.split(result, results)
    except _trees.UnknownLeaf:
        return None
    if not results or any(map(requires_grad, results)):
        return None
    whole = Batch(list(queue.values))
    kept = {whole.values[at] for at in whole.kept}
    if kept != {each._storage.value for each in results} or whole.kept[0] < count:
        return None
    stand_ins, inputs = whole.values[:count], whole.inputs  # Held, so that none is overwritten.
    del whole, kept
    if any(each.data is None for each in inputs):
        return None
    batch = Batch(queue.values[count:])
    if not _stays_within(batch, dict(zip(stand_ins, layouts))):
        return None
    for each in stand_ins:  # The call can now run on the arguments themselves, as a replay does.
        original = each.inputs[0]
        each.lease, each.data = original.lease, original.data
    del queue.values[:count]
    return Recording(batch, stand_ins, layouts, form, results)


def _stays_within(batch: Batch, arguments: dict[Value, Layout]) -> bool:
    """Whether the ops read no more of an argument's storage than the argument spans."""
    for value in batch.values:
        for each, layout in _reads(value):
            if (given := arguments.get(each)) is not None and not (
                layout.dtype is given.dtype
                and given.offset <= layout.offset <= given.offset + given.span - layout.span
            ):
                return False
    return True
