"""Ops whose derivative the user writes."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from rushlight._core import interception
from rushlight._core.names import Names
from rushlight._tensor import naming, tape, writes
from rushlight._tensor.tape import Edge, GradFn, Grads, Saved
from rushlight._tensor.tensor import Tensor, detached, requires_grad

__all__ = ["Function", "FunctionCtx", "InplaceFunction", "once_differentiable"]

_OF_THE_NODE = ("metadata", "name", "next_functions", "register_hook", "register_prehook")


class FunctionCtx:
    """Carries whatever ``forward`` wants ``backward`` to have."""

    needs_input_grad: tuple[bool, ...] = ()
    _to_save: Sequence[Tensor | None] = ()
    _saved: list[Saved | None] | None = None
    _saved_names: Sequence[Any] = ()
    _dirty: Sequence[Tensor] = ()
    _constant: Sequence[Tensor] = ()
    _materialize = True
    _read_once = False
    _node: Callable[[], Any]

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for ``saved_tensors``, which checks that nothing has changed them."""
        if not all(each is None or isinstance(each, Tensor) for each in tensors):
            raise TypeError("save_for_backward takes tensors and None; set anything else on ctx")
        self._to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Name tensors for ``jvp``. Nothing calls that, since there is no forward mode."""

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Name the inputs that ``forward`` changes in place. It must return them."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Name the outputs that have no gradient."""
        self._constant = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Say whether ``backward`` gets zeros, rather than None, for unused outputs."""
        self._materialize = value

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        if not hasattr(self, "_node"):
            raise RuntimeError("saved_tensors can be read only once forward has been recorded")
        node = self._node()
        if self._saved is None:
            raise tape.already_released(node)
        pairs = zip(self._saved, self._saved_names)
        tensors = tuple(each and each.unpack_as(node, names) for each, names in pairs)
        if self._read_once:
            self._saved = None
        return tensors

    saved_variables = saved_tensors

    def __getattr__(self, name: str) -> Any:
        """In PyTorch, ``ctx`` is the node too."""
        if name in _OF_THE_NODE and hasattr(self, "_node"):
            return getattr(self._node(), name)
        raise AttributeError(f"this Function's ctx has no attribute {name!r}")

    if TYPE_CHECKING:  # Users set attributes of their own.

        def __setattr__(self, name: str, value: Any) -> None: ...


class Function:
    """Subclass this with static ``forward`` and ``backward`` methods, and call ``apply``."""

    generate_vmap_rule = False
    clear_saved_tensors_on_access = False  # Whether reading ``saved_tensors`` releases them.
    boxed_grads_call = False  # Whether ``backward`` takes its gradients as one list.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"a Function is not called; use {type(self).__name__}.apply(...)")

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a Function must define forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        """Define this to have ``forward`` called without ``ctx``."""
        raise NotImplementedError

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        raise NotImplementedError("a Function must define backward to be differentiated")

    vjp = backward  # A subclass may define it under either name.

    @classmethod
    def _backward(cls, ctx: FunctionCtx, grads: list[Tensor | None]) -> Any:
        defined = [each for each in (cls.backward, cls.vjp) if each is not Function.backward]
        if len(defined) > 1:
            raise RuntimeError(f"{cls.__name__} defines both backward and vjp; keep one")
        backward = defined[0] if defined else cls.backward
        return backward(ctx, grads) if cls.boxed_grads_call else backward(ctx, *grads)

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run ``forward`` outside autograd, and put ``backward`` on the tape."""
        return interception.functions.call(cls, cls._run_and_record, *args, **kwargs)

    @classmethod
    def _run_and_record(cls, /, *args: Any, **kwargs: Any) -> Any:
        ctx = FunctionCtx()
        if kwargs or cls.setup_context is not Function.setup_context:
            args, kwargs = cls._by_position(args, kwargs)
        ctx.needs_input_grad = tuple(isinstance(x, Tensor) and requires_grad(x) for x in args)
        recorded = tape.mode.enabled and any(ctx.needs_input_grad)
        edges = [
            tape.edge_of(x) if recorded and needed else None
            for x, needed in zip(args, ctx.needs_input_grad)
        ]
        result = tape.without_grad(cls._forward, ctx, args, kwargs)
        for each in ctx._dirty:
            writes.bump_version(each)  # It may have been changed through NumPy or ``data``.
        outputs = list(result) if isinstance(result, tuple) else [result]
        names = _names_of(outputs)
        if recorded:
            outputs = _FunctionBackward(cls, ctx, edges, args, names).adopt(outputs, args)
        else:
            outputs = [detached(x) if _passed_through(x, args, ctx) else x for x in outputs]
        for each, kept in zip(outputs, names):
            if kept:
                naming.set_names(each, kept)
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]

    @classmethod
    def _by_position(cls, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        """Put arguments in ``forward``'s order, which is the order of their gradients."""
        signature = inspect.signature(cls.forward)
        if cls.setup_context is Function.setup_context:
            bound = signature.bind(None, *args, **kwargs)
            args, kwargs = bound.args[1:], bound.kwargs
        else:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        for name, value in kwargs.items():
            if tape.mode.enabled and isinstance(value, Tensor) and requires_grad(value):
                raise TypeError(f"{cls.__name__}: pass {name} by position for it to get a gradient")
        return args, kwargs

    @classmethod
    def _forward(cls, ctx: FunctionCtx, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if cls.setup_context is Function.setup_context:
            return cls.forward(ctx, *args, **kwargs)
        result = cls.forward(*args, **kwargs)
        cls.setup_context(ctx, (*args, *kwargs.values()), result)
        return result


class InplaceFunction(Function):
    """An older base class, which only stores a flag."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace


def _names_of(values: Sequence[Any]) -> list[Names | None]:
    return [each._names if isinstance(each, Tensor) else None for each in values]


def _among(tensor: object, others: Sequence[object]) -> bool:
    return any(tensor is other for other in others)


def _passed_through(output: object, args: Sequence[Any], ctx: FunctionCtx) -> bool:
    """Whether ``forward`` returned one of its input tensors unchanged."""
    return isinstance(output, Tensor) and _among(output, args) and not _among(output, ctx._dirty)


class _FunctionBackward(GradFn):
    runs_user_code = True

    def __init__(
        self,
        function: type[Function],
        ctx: FunctionCtx,
        edges: list[Edge | None],
        args: Any,
        names: list[Names | None],
    ) -> None:
        super().__init__(f"{function.__name__}Backward", edges, ())
        self.function, self.ctx = function, ctx
        self.is_tensor = [isinstance(arg, Tensor) for arg in args]
        # ``backward`` works with the names that ``forward`` saw, whatever is renamed since.
        self._input_names, self._output_names = _names_of(args), names
        ctx._node, ctx._read_once = weakref.ref(self), function.clear_saved_tensors_on_access

    def __getattr__(self, name: str) -> Any:
        """Users read what they set on ``ctx`` from ``grad_fn``, since PyTorch has one object."""
        if name == "ctx":
            raise AttributeError(name)
        return getattr(self.ctx, name)

    def adopt(self, outputs: list[Any], args: Sequence[Any]) -> list[Any]:
        """Return the outputs with this node as their history."""
        ctx = self.ctx
        if not all(_among(each, outputs) for each in ctx._dirty):
            raise RuntimeError(f"{self.function.__name__}: forward must return what it marks dirty")
        self.outputs = [getattr(each, "_layout", None) for each in outputs]  # type: ignore[misc]
        adopted = [self._adopt_one(each, at, args) for at, each in enumerate(outputs)]
        ours = {
            id(given): at
            for at, (given, output) in enumerate(zip(outputs, adopted))
            if getattr(output, "_grad_fn", None) is self and not _passed_through(given, args, ctx)
        }
        ctx._saved = [None if x is None else Saved(x, ours.get(id(x))) for x in ctx._to_save]
        ctx._saved_names = _names_of(ctx._to_save)
        ctx._to_save = ctx._dirty = ctx._constant = ()
        return adopted

    def _adopt_one(self, output: Any, at: int, args: Sequence[Any]) -> Any:
        if not isinstance(output, Tensor):
            return output
        if _among(output, self.ctx._constant) or not tape.differentiable(output._layout):
            return detached(output) if requires_grad(output) else output
        if _among(output, self.ctx._dirty):
            writes.check_writable(output)
            writes.redirect(output, (self, at))
            return output
        sources = [x for x in args if isinstance(x, Tensor) and x._storage is output._storage]
        if sources:
            output = tape.view_of(sources[0], output._layout)
            output._restriction = "is an input that a custom Function returned"
        elif output._tracked or output._base is not None:
            output = detached(output)
        tape.attach(output, self, at)
        return output

    def apply(self, grads: Grads) -> Grads:
        like = next(grad for grad in grads if grad is not None)
        given = [
            like.new_zeros(layout.shape, dtype=layout.dtype)
            if grad is None and layout is not None and self.ctx._materialize
            else grad
            for grad, layout in zip(grads, self.outputs)
        ]
        given = [
            None if grad is None else naming.with_names(grad, names)
            for grad, names in zip(given, self._output_names)
        ]
        with naming.ignored(False):
            found = self.function._backward(self.ctx, given)
        found = found if isinstance(found, tuple) else (found,)
        count = len(self.edges)
        if len(found) < count or any(each is not None for each in found[count:]):
            raise RuntimeError(f"{self.name()} returned {len(found)} gradients, not {count}")
        for at, (grad, is_tensor) in enumerate(zip(found, self.is_tensor)):
            if grad is not None and not is_tensor:
                raise RuntimeError(f"{self.name()} gave a gradient for input {at}, not a tensor")
            if grad is not None and not isinstance(grad, Tensor):
                raise TypeError(f"{self.name()} returned a {type(grad).__name__} as a gradient")
            if grad is not None and grad._names and (edge := self.edges[at]):
                shape = edge[0].outputs[edge[1]].shape
                naming.check_gradient(self.name(), grad, self._input_names[at], shape)
        return found

    def saved_now(self) -> list[tuple[str, Tensor]]:
        return tape.unpacked_now("saved", self.ctx._saved or ())

    def release(self) -> None:
        self.ctx._saved = None


class _NotTwice(Function):
    @staticmethod
    def forward(ctx: Any, grad: Tensor) -> Tensor:
        return grad.clone()

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        raise RuntimeError("a function marked once_differentiable was differentiated twice")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a ``backward`` that autograd cannot follow, so that a second derivative raises."""

    def guarded(grad: Any) -> Any:
        if not (tape.mode.enabled and isinstance(grad, Tensor)):
            return grad
        return _NotTwice.apply(grad.detach().requires_grad_())

    @functools.wraps(backward)
    def wrapper(ctx: Any, *grads: Any) -> Any:
        found = tape.without_grad(backward, ctx, *grads)
        return tuple(map(guarded, found)) if isinstance(found, tuple) else guarded(found)

    return wrapper
