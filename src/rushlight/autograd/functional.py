"""Jacobians, Hessians and their products with vectors, for functions of tensors.

``inputs`` is a tensor or a tuple of them, as is what ``func`` returns, and results are nested to
match. With ``create_graph`` they can be differentiated again. With ``strict`` it is an error for
an output not to depend on an input; without, that derivative is zero. Everything is done by
backward passes, one after another, whatever ``vectorize`` and the strategy are.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._ops.copies import stack
from rushlight._ops.history import grad
from rushlight._tensor import naming
from rushlight._tensor.tensor import Tensor
from rushlight.autograd.grad_mode import enable_grad

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

_Func = Callable[..., Any]
_Tensors = tuple[Tensor, ...]


@enable_grad()
def vjp(
    func: _Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """Return ``func(*inputs)``, and ``v`` times its Jacobian."""
    call = _Call(func, inputs, create_graph, strict)
    product = call.pull_back(call.outputs, _vector(v, call.outputs))
    return call.like_outputs(call.outputs), call.like_inputs(product)


@enable_grad()
def jvp(
    func: _Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """Return ``func(*inputs)``, and its Jacobian times ``v``."""
    call = _Call(func, inputs, create_graph, strict)
    product = call.push_forward(call.outputs, _vector(v, call.inputs))
    return call.like_outputs(call.outputs), call.like_outputs(product)


@enable_grad()
def vhp(
    func: _Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """Return the scalar ``func(*inputs)``, and ``v`` times its Hessian."""
    call = _Call(func, inputs, create_graph, strict)
    product = call.pull_back(call.gradient(), _vector(v, call.inputs))
    return call.like_outputs(call.outputs), call.like_inputs(product)


@enable_grad()
def hvp(
    func: _Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """Return the scalar ``func(*inputs)``, and its Hessian times ``v``. ``vhp`` costs less."""
    call = _Call(func, inputs, create_graph, strict)
    product = call.push_forward(call.gradient(), _vector(v, call.inputs))
    return call.like_outputs(call.outputs), call.like_inputs(product)


@enable_grad()
def jacobian(
    func: _Func,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """Return ``result[output][input]``, with the output's dims and then the input's."""
    _check_strategy(strategy, vectorize, strict)
    call = _Call(func, inputs, create_graph, strict)
    rows = tuple(call.like_inputs(call.jacobians(output)) for output in call.outputs)
    return rows if call.many_outputs else rows[0]


@enable_grad()
def hessian(
    func: _Func,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """Return the second derivatives of a scalar, as ``result[input][input]``."""
    _check_strategy(outer_jacobian_strategy, vectorize, strict)
    call = _Call(func, inputs, create_graph, strict)
    rows = tuple(call.like_inputs(call.jacobians(slope)) for slope in call.gradient())
    return rows if call.many_inputs else rows[0]


class _Call:
    """One call of the user's function, on inputs that require grad."""

    def __init__(self, func: _Func, inputs: Any, create_graph: bool, strict: bool) -> None:
        self.create_graph, self.strict = create_graph, strict
        self.many_inputs = isinstance(inputs, tuple)
        # Each gets a node of its own, so that one tensor given twice counts as two inputs.
        self.inputs = tuple(
            x.view_as(x) if create_graph and x.requires_grad else x.detach().requires_grad_()
            for x in _tensors("inputs", inputs)
        )
        result = func(*self.inputs)
        self.many_outputs = isinstance(result, tuple)
        self.outputs = _tensors("the function's result", result)

    def like_inputs(self, results: _Tensors) -> Any:
        return self._finished(results, self.many_inputs)

    def like_outputs(self, results: _Tensors) -> Any:
        return self._finished(results, self.many_outputs)

    def _finished(self, results: _Tensors, many: bool) -> Any:
        results = results if self.create_graph else tuple(each.detach() for each in results)
        return results if many else results[0]

    def gradient(self) -> _Tensors:
        """Return the differentiable gradient of the one scalar output."""
        if self.many_outputs or self.outputs[0].numel() != 1:
            raise RuntimeError("a Hessian needs a function that returns one tensor of one element")
        return self._grads(self.outputs, self.inputs, [None], True)

    def pull_back(self, outputs: _Tensors, vector: Sequence[Tensor | None]) -> _Tensors:
        return self._final(self._grads(outputs, self.inputs, vector, self.create_graph))

    def push_forward(self, outputs: _Tensors, vector: Sequence[Tensor | None]) -> _Tensors:
        """A backward pass is linear in its gradients, so its own derivative is the transpose."""
        seeds = tuple(_zeros(x, x.requires_grad) for x in outputs)
        pulled = self._grads(outputs, self.inputs, seeds, True)
        return self._final(self._grads(pulled, seeds, vector, self.create_graph))

    def jacobians(self, output: Tensor) -> _Tensors:
        """Return the Jacobian of ``output`` with respect to each input."""
        with naming.ignored():
            blocks = self._unnamed_jacobians(output)
        return tuple(_named_jacobian(each, output, x) for each, x in zip(blocks, self.inputs))

    def _unnamed_jacobians(self, output: Tensor) -> _Tensors:
        if not output.numel():
            return tuple(x.new_zeros((*output.shape, *x.shape)) for x in self.inputs)
        flat, one = output.reshape(-1), [output.new_ones(())]
        rows = [self.pull_back((flat[at],), one) for at in range(len(flat))]
        blocks = [stack(column) for column in zip(*rows)]
        return tuple(x.view((*output.shape, *x.shape[1:])) for x in blocks)

    def _grads(
        self,
        outputs: _Tensors,
        inputs: _Tensors,
        vector: Sequence[Tensor | None],
        create_graph: bool,
    ) -> _Tensors:
        """Like ``grad``, but with zeros where there is no dependence, or an error if strict."""
        live = [(output, part) for output, part in zip(outputs, vector) if output.requires_grad]
        wanted = [each for each in inputs if each.requires_grad]
        if len(live) < len(outputs):
            self._refuse_if_strict("an output, or a derivative of one, depends on no input")
        found = {}
        if live and wanted:
            roots, parts = zip(*live)
            grads = grad(roots, wanted, parts, True, create_graph, allow_unused=True)
            found = {x: each for x, each in zip(wanted, grads) if each is not None}
        if len(found) < len(inputs):
            self._refuse_if_strict("an input has no effect on an output, or on its derivative")
        tracked = self.create_graph
        return tuple(
            found[x] if x in found else _zeros(x, tracked and x.requires_grad) for x in inputs
        )

    def _final(self, results: _Tensors) -> _Tensors:
        if self.create_graph and not all(each.requires_grad for each in results):
            self._refuse_if_strict("a derivative is constant, although create_graph is set")
        return results

    def _refuse_if_strict(self, problem: str) -> None:
        if self.strict:
            raise RuntimeError(f"{problem}, which strict=True does not allow")


def _zeros(like: Tensor, requires_grad: bool) -> Tensor:
    return like.new_zeros(like.shape, requires_grad=requires_grad, names=like._names)


def _named_jacobian(jacobian: Tensor, output: Tensor, input: Tensor) -> Tensor:
    """It is a stack of the input's gradients, so a name that both have goes to the input's dim."""
    rows = [None if name in input.names else name for name in output.names]
    return naming.set_names(jacobian, (*rows, *input.names))


def _tensors(what: str, given: Any) -> _Tensors:
    tensors = given if isinstance(given, tuple) else (given,)
    for each in tensors:
        if not isinstance(each, Tensor):
            raise TypeError(
                f"{what} must be a Tensor or a tuple of them; got {type(each).__name__}"
            )
    return tensors


def _vector(v: Any, like: _Tensors) -> _Tensors:
    """Check ``v`` against the tensors that it goes with. For one element it defaults to 1."""
    if v is None:
        if len(like) != 1 or like[0].numel() != 1:
            raise RuntimeError("v can be left out only if it would be one tensor of one element")
        return (like[0].new_ones(like[0].shape),)
    parts = _tensors("v", v)
    given, needed = ([list(each.shape) for each in tensors] for tensors in (parts, like))
    if given != needed:
        raise RuntimeError(f"v must hold tensors of sizes {needed}, not {given}")
    return parts


def _check_strategy(strategy: str, vectorize: bool, strict: bool) -> None:
    if strategy not in ("forward-mode", "reverse-mode"):
        raise AssertionError(f"strategy must be 'forward-mode' or 'reverse-mode', not {strategy!r}")
    if strategy == "forward-mode" and not vectorize:
        raise NotImplementedError("the forward-mode strategy needs vectorize=True")
    if strict and vectorize:
        raise RuntimeError("strict=True cannot be combined with vectorize=True")
