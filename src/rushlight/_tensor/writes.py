"""Every change to a tensor's contents: the checks, the new value, the version and the history."""

from __future__ import annotations

from typing import Any

from rushlight._backends import reference
from rushlight._core import devices
from rushlight._core.graph import Call, Formula, Operand
from rushlight._core.layout import Layout
from rushlight._core.memo import Memo
from rushlight._runtime import barrier, observers
from rushlight._tensor import formulas, host, strided_grads, tape
from rushlight._tensor.tape import Edge, GradFn, Grads
from rushlight._tensor.tensor import Number, Tensor, requires_grad

_COPY = Formula("copy_", lambda source: source, widens=False)
_calls = Memo()


def assign(target: Tensor, source: Tensor | Number, *, is_result: bool = False) -> None:
    """Copy ``source`` into ``target``.

    ``is_result`` says that the source is an op's new result, whose history the target takes over.
    """
    recorded = tape.mode.enabled and (
        requires_grad(target) or (isinstance(source, Tensor) and requires_grad(source))
    )
    if not recorded or not tape.differentiable(target._layout):
        store(target, source)
        return
    check_writable(target)
    edge = tape.edge_of(source) if isinstance(source, Tensor) else None
    store(target, source)
    if is_result and edge is not None and edge[0].outputs[edge[1]].dtype is target.dtype:
        redirect(target, edge)
    else:
        _record_write(target, edge)


def redirect(target: Tensor, edge: Edge) -> None:
    """Make ``edge`` the history of ``target``, and of its part of its base."""
    if target._base is None:
        tape.reattach(target, *edge)
    else:
        _record_write(target, edge)


def _record_write(target: Tensor, source: Edge | None) -> None:
    base = target if target._base is None else target._base
    tape.reattach(base, WriteBackward(target, base, source))


def check_writable(target: Tensor) -> None:
    """Refuse a write that autograd would have to follow and cannot."""
    base = target if target._base is None else target._base
    if target._restriction:
        raise RuntimeError(
            f"this view {target._restriction}, so autograd cannot follow an in-place operation "
            "on it; clone() it first"
        )
    if requires_grad(target) and base._grad_fn is None:
        what = "a leaf" if target._tracked and target._grad_fn is None else "a view of a leaf"
        raise RuntimeError(
            f"{what} Variable that requires grad is being used in an in-place operation. "
            "Do this under no_grad(), or on a clone."
        )


def check_no_overlap(target: Tensor, source: object) -> None:
    """Refuse, as PyTorch does, a dense source that shares only some of a dense target's memory."""
    if not isinstance(source, Tensor) or source._storage is not target._storage:
        return
    ours, theirs = target._layout, source._layout
    if not (ours.numel and theirs.numel and ours.dense and theirs.dense):
        return
    (start, end), (other_start, other_end) = _byte_range(ours), _byte_range(theirs)
    identical = (start, end, ours.strides) == (other_start, other_end, theirs.strides)
    if start < other_end and other_start < end and not identical:
        raise RuntimeError(
            "unsupported operation: an input and the tensor being written share some of their "
            "memory; clone() the input first"
        )


def _byte_range(layout: Layout) -> tuple[int, int]:
    start = layout.offset * layout.dtype.itemsize
    return start, start + layout.nbytes


def store(target: Tensor, source: Tensor | Number) -> None:
    """Change the contents and the version, with no regard to autograd."""
    storage, layout = target._storage, target._layout
    if not isinstance(source, Tensor):
        if source is None:
            raise TypeError("only a tensor or a number can be written into a tensor, not None")
        source = formulas.number(source, "fill_")
        _write(target, type(source), source)
    elif source._storage is not storage or not source._layout.same_elements(layout):
        if source._layout.device is not layout.device and _are_apart(layout, source._layout):
            source = host.moved(source, layout.device)
        source = formulas.snapshot(source) if source._storage.sharing else source
        _write(target, source._layout, source._storage)
        if source._storage.sharing and layout.device is not devices.META:
            barrier.realize(storage.value, observers.SHARED)
    (target._counter or storage).version += 1


def _are_apart(first: Layout, second: Layout) -> bool:
    return devices.META not in (first.device, second.device)


def bump_version(tensor: Tensor) -> None:
    """Note a change that did not go through ``store``, so that saved copies are seen as stale."""
    (tensor._counter or tensor._storage).version += 1


def _write(target: Tensor, operand: Operand, source: Any) -> None:
    storage = target._storage
    with barrier.lock:  # Else, of two threads that write different parts, one could be lost.
        key = (target._layout, operand, storage.value.layout)
        call, covers, takes_whole = _calls.get(key) or _calls.keep(key, _infer(*key))
        if covers and not storage.sharing and not call.hollow:
            if takes_whole and _is_known_and_whole(source, call):
                storage.value = source.value  # Values are immutable, so storages can share one.
                return
            if storage.value.error is not None:  # New contents revive the result of a failed op.
                storage.value = reference.blank(call.result)
        storage.write(call, source)


def _is_known_and_whole(source: Any, call: Call) -> bool:
    value = source.value
    alike = value.layout.nbytes == call.result.nbytes and value.layout.dtype is call.result.dtype
    return alike and not value.is_pending and value.error is None and not source.sharing


def _infer(target: Layout, source: Operand, whole: Layout) -> tuple[Call, bool, bool]:
    """Return the write, whether it covers the storage, and whether it is a plain copy of bytes."""
    if isinstance(source, Layout):
        if target.repeats and target.numel:
            raise RuntimeError(
                "unsupported operation: several elements of the tensor being written share one "
                "memory location; clone() it first"
            )
        if source.device is devices.META and target.device is not devices.META:
            raise NotImplementedError("a tensor on the meta device has no data to copy")
        source = source.expand(target.shape)
    else:
        once = [
            min(size, 1) if not step else size for size, step in zip(target.shape, target.strides)
        ]
        target = target.restride(once, target.strides)
    call = Call(_COPY, (source,), (target.dtype,), {}, whole, whole, target)
    call.hollow = call.hollow or not target.numel
    call.lowered = call.lowered and not target.may_overlap  # A kernel would read its own writes.
    call.falls_back, call.is_usual = not call.lowered, call.lowered and not call.hollow
    return call, call.covers, isinstance(source, Layout) and source.same_elements(target)


class WriteBackward(GradFn):
    """Sends the gradient of the written elements to the source, and the rest to the old base."""

    def __init__(self, target: Tensor, base: Tensor, source: Edge | None) -> None:
        self.view = None if target is base else target._layout
        name = "CopyBackwards" if self.view is None else "CopySlices"
        super().__init__(name, (tape.edge_of(base), source), (base._layout,))

    released = False

    def release(self) -> None:
        self.released = self.view is not None  # As in PyTorch, although nothing was saved.

    def apply(self, grads: Grads) -> Grads:
        if self.released:
            raise tape.already_released(self)
        (grad,) = grads
        assert grad is not None
        if self.view is None:
            return grad.new_zeros(grad.shape) if self.edges[0] else None, grad
        return strided_grads.of_write(grad, self.view, self.outputs[0])
