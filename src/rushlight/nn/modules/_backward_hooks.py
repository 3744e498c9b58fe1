"""Show a module's hooks the gradients that enter and leave one call of it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._tensor import tape
from rushlight._tensor.tensor import Tensor, requires_grad
from rushlight.autograd.function import Function

Hook = Callable[..., Any]
Grads = tuple[Tensor | None, ...]
_NO_GRAD_INPUT = (
    "for a module of several ops or with parameters, register_backward_hook has no grad_input; "
    "use register_full_backward_hook"
)


class BackwardHookFunction(Function):
    """Passes tensors on, and lets ``visit`` replace their gradients."""

    @staticmethod
    def forward(ctx: Any, visit: Callable[[Grads], Grads], zeros: bool, *tensors: Tensor) -> Any:
        ctx.visit = visit
        ctx.set_materialize_grads(zeros)
        ctx.mark_non_differentiable(*(each for each in tensors if not requires_grad(each)))
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return None, None, *ctx.visit(grads)


def _tapped(
    values: tuple[Any, ...], visit: Callable[[Grads], Grads], zeros: bool
) -> tuple[Any, ...] | None:
    """Return the values such that ``visit`` will see their gradients, or None if they have none.

    With ``zeros``, a tensor that gets no gradient is shown with zeros rather than None.
    """
    places = [at for at, each in enumerate(values) if isinstance(each, Tensor)]
    if not (tape.mode.enabled and any(requires_grad(values[at]) for at in places)):
        return None
    count = len(values)

    def visit_tensors(grads: Grads) -> Grads:
        changed = visit(tuple(map(dict(zip(places, grads)).get, range(count))))
        return tuple(changed[at] for at in places)

    tensors = BackwardHookFunction.apply(visit_tensors, zeros, *(values[at] for at in places))
    passed = dict(zip(places, tensors))
    return tuple(passed.get(at, each) for at, each in enumerate(values))


def _through(hooks: Sequence[Hook], module: Any, grads: Grads, *more: Grads) -> Grads:
    for hook in hooks:
        if (changed := hook(module, grads, *more)) is not None:
            if len(changed) != len(grads):
                raise RuntimeError(
                    f"a backward hook returned {len(changed)} gradients, not {len(grads)}"
                )
            grads = tuple(changed)
    return grads


class FullHooks:
    """Taps the positional arguments of one call, and then its result."""

    def __init__(self, module: Any, pre_hooks: Sequence[Hook], hooks: Sequence[Hook]) -> None:
        self.module, self.pre_hooks, self.hooks = module, pre_hooks, hooks
        self.grad_output: Grads | None = None

    def on_arguments(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        tapped = _tapped(args, self._at_inputs, zeros=True)
        self.input_count, self.reaches_inputs = len(args), tapped is not None
        return tapped or args

    def on_result(self, result: Any) -> Any:
        if not isinstance(result, (Tensor, tuple)):
            warnings.warn(
                "backward hooks are called only if a module returns a Tensor or a tuple, "
                f"not a {type(result).__name__}",
                stacklevel=4,
            )
            return result
        results = result if isinstance(result, tuple) else (result,)
        tapped = _tapped(results, self._at_outputs, zeros=False)
        if tapped is None:
            return result
        if isinstance(result, Tensor):
            return tapped[0]
        return getattr(result, "_make", type(result))(tapped)

    def _at_outputs(self, grads: Grads) -> Grads:
        grads = _through(self.pre_hooks, self.module, grads)
        if self.reaches_inputs:
            self.grad_output = grads
            return grads
        changed = _through(self.hooks, self.module, (None,) * self.input_count, grads)
        if any(each is not None for each in changed):
            raise RuntimeError("a backward hook returned a gradient, but no input needs one")
        return grads

    def _at_inputs(self, grads: Grads) -> Grads:
        grad_output, self.grad_output = self.grad_output, None
        if grad_output is None:  # This pass did not come through the module's result.
            return grads
        return _through(self.hooks, self.module, grads, grad_output)


class _UnknownGrads:
    def __getitem__(self, index: Any) -> Any:
        raise NotImplementedError(_NO_GRAD_INPUT)

    def __repr__(self) -> str:
        return f"<{_NO_GRAD_INPUT}>"


class LastOpHooks:
    """The older kind of hook, which sees the gradients of the op that made a call's result.

    PyTorch splits layers into other ops than we do. So ``grad_input`` is given only if that op's
    inputs are the module's own.
    """

    def __init__(self, module: Any, hooks: Sequence[Hook], args: tuple[Any, ...]) -> None:
        self.module, self.hooks = module, hooks
        self.first = args[0] if args else None
        self.edges = [tape.edge_of(each) for each in args if isinstance(each, Tensor)]

    def on_result(self, result: Any) -> None:
        while not isinstance(result, Tensor):
            result = next(iter(result.values())) if isinstance(result, dict) else result[0]
        first, self.first = self.first, None  # The node will hold us, and must not hold its result.
        if (node := result.grad_fn) is not None:
            edges = list(node.edges)
            if result is first and edges[0]:  # An op in place works on a copy of its input.
                edges[:1] = edges[0][0].edges
            node.register_hook(self._with_inputs if edges == self.edges else self._without_inputs)

    def _with_inputs(self, grad_input: Grads, grad_output: Grads) -> Grads:
        return _through(self.hooks, self.module, grad_input, grad_output)

    def _without_inputs(self, grad_input: Grads, grad_output: Grads) -> None:
        unknown = _UnknownGrads()
        for hook in self.hooks:
            changed = hook(self.module, unknown, grad_output)
            if changed is not None and changed is not unknown:
                raise NotImplementedError(_NO_GRAD_INPUT)
