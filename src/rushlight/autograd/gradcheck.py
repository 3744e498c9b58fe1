"""Check the derivatives that autograd gives against finite differences.

Every tensor is read as a flat vector of real coordinates, two for each complex element. A backward
pass gives one row of a Jacobian, and a central difference gives one column.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._nests import tensors_within
from rushlight._ops.history import grad
from rushlight._tensor import host, tape
from rushlight._tensor.tensor import Tensor
from rushlight.autograd.grad_mode import enable_grad

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]


class GradcheckError(RuntimeError):
    """A derivative failed its check."""


@enable_grad()
def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """Return whether ``func``'s derivatives are right for each input that requires grad.

    The defaults suit double precision. Two backward passes may differ by ``nondet_tol``.
    ``fast_mode`` accepts a function that passes along random directions, without a full Jacobian.
    """
    if check_forward_ad or check_batched_forward_grad:
        raise NotImplementedError("gradcheck: forward-mode differentiation is not supported")
    if not check_backward_ad:
        raise AssertionError("gradcheck: with check_backward_ad=False there is nothing to check")
    check = _Check(func, _as_tuple(inputs), eps, atol, rtol, nondet_tol)
    try:
        if not (fast_mode and check.passes_in_random_directions()):
            check.compare_jacobians()
        check.zeros_give_zeros()
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


@enable_grad()
def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    gen_non_contig_grad_outputs: bool = False,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    fast_mode: bool = False,
    masked: bool = False,
) -> bool:
    """Apply ``gradcheck`` to ``func``'s backward pass. ``grad_outputs`` default to random ones."""
    args = _as_tuple(inputs)

    def tracked_outputs(*given: Any) -> list[Tensor]:
        return [each for each in tensors_within(func(*given)) if each.requires_grad]

    def backward_pass(*given: Any) -> tuple[Tensor, ...]:
        own, vector = given[: len(args)], given[len(args) :]
        wanted = [each for each in tensors_within(own) if each.requires_grad]
        found = grad(tracked_outputs(*own), wanted, vector, create_graph=True, allow_unused=True)
        return tuple(each for each in found if each is not None)

    if grad_outputs is None:
        rng = np.random.default_rng(0)
        grad_outputs = [
            _random_like(each, rng, gen_non_contig_grad_outputs) for each in tracked_outputs(*args)
        ]
    return gradcheck(
        backward_pass,
        args + _as_tuple(grad_outputs),
        eps=eps,
        atol=atol,
        rtol=rtol,
        raise_exception=raise_exception,
        nondet_tol=nondet_tol,
        check_forward_ad=check_fwd_over_rev,
        check_backward_ad=check_rev_over_rev,
        fast_mode=fast_mode,
    )


class _Check:
    def __init__(
        self,
        func: Callable[..., Any],
        args: tuple[Any, ...],
        eps: float,
        atol: float,
        rtol: float,
        nondet_tol: float,
    ) -> None:
        self.func, self.args = func, args
        self.eps, self.atol, self.rtol, self.nondet_tol = eps, atol, rtol, nondet_tol
        self.inputs = [each for each in tensors_within(args) if each.requires_grad]
        _check_inputs(self.inputs)
        results = self._call()
        # An output without history counts as declared constant, unless they all are without.
        tracked = [at for at, each in enumerate(results) if each.requires_grad]
        floats = [at for at, each in enumerate(results) if tape.differentiable(each._layout)]
        self.outputs = {at: results[at] for at in tracked or floats}

    def compare_jacobians(self) -> None:
        columns = [
            [self._differences(input, unit) for unit in _units(input)] for input in self.inputs
        ]
        for at, output in self.outputs.items():
            rows = [self._repeatable_backward(output, unit) for unit in _units(output)]
            for place, input in enumerate(self.inputs):
                shape = _count(input), _count(output)
                numerical = np.reshape([column[at] for column in columns[place]], shape)
                analytical = np.reshape([row[place] for row in rows], shape[::-1]).T
                if not np.allclose(analytical, numerical, self.rtol, self.atol):
                    raise GradcheckError(
                        f"Jacobian mismatch for output {at} with respect to input {place}, with a "
                        f"row for each input element.\nFinite differences:\n{numerical}\n"
                        f"Autograd:\n{analytical}"
                    )

    def passes_in_random_directions(self) -> bool:
        rng = np.random.default_rng(0)
        steps = [_direction(input, rng) for input in self.inputs]
        changes = [self._differences(input, step) for input, step in zip(self.inputs, steps)]
        for at, output in self.outputs.items():
            weights = _direction(output, rng)
            grads = self._repeatable_backward(output, weights)
            analytical = [each @ step for each, step in zip(grads, steps)]
            numerical = [weights @ change[at] for change in changes]
            if not np.allclose(analytical, numerical, self.rtol, self.atol):
                return False
        return True

    def zeros_give_zeros(self) -> None:
        for at, output in self.outputs.items():
            if any(each.any() for each in self._backward(output, np.zeros(_count(output)))):
                raise GradcheckError(f"backward ignores the gradient that it gets for output {at}")

    def _call(self) -> list[Tensor]:
        return list(tensors_within(self.func(*self.args)))

    def _differences(self, input: Tensor, step: np.ndarray) -> dict[int, np.ndarray]:
        """Move ``input`` itself, since ``func`` may reach it other than through its arguments."""
        origin, center, sides = input.detach().clone(), _coordinates(input), []
        try:
            for sign in (1, -1):
                input.data.copy_(_from_coordinates(center + sign * self.eps * step, input))
                results = self._call()
                sides.append({at: _coordinates(results[at]) for at in self.outputs})
        finally:
            input.data.copy_(origin)
        with np.errstate(all="ignore"):  # What is not finite fails the comparison.
            return {at: (sides[0][at] - sides[1][at]) / (2 * self.eps) for at in self.outputs}

    def _backward(self, output: Tensor, weights: np.ndarray) -> list[np.ndarray]:
        found = [None] * len(self.inputs)
        if output.requires_grad:
            vector = _from_coordinates(weights, output)
            found = grad(output, self.inputs, vector, retain_graph=True, allow_unused=True)
        return [
            np.zeros(_count(input)) if each is None else _coordinates(each)
            for input, each in zip(self.inputs, found)
        ]

    def _repeatable_backward(self, output: Tensor, weights: np.ndarray) -> list[np.ndarray]:
        first, second = self._backward(output, weights), self._backward(output, weights)
        for one, other in zip(first, second):
            if not np.allclose(one, other, 0, self.nondet_tol, equal_nan=True):
                raise GradcheckError(
                    "backward is not reentrant: two passes from the same gradient differ by more "
                    f"than nondet_tol={self.nondet_tol}"
                )
        return first


def _check_inputs(inputs: Sequence[Tensor]) -> None:
    if not inputs:
        raise ValueError("gradcheck needs at least one input that requires grad")
    for at, each in enumerate(inputs):
        if each._layout.repeats and each.numel():
            raise RuntimeError(
                f"elements of input {at} share memory, and cannot be moved one at a time; "
                "call contiguous() on it"
            )
        if each.dtype.to_real() is not dtypes.float64:
            message = f"input {at} is {each.dtype}; gradcheck may fail without double precision"
            warnings.warn(message, stacklevel=5)


def _as_tuple(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, (tuple, list)) else (given,)


def _count(tensor: Tensor) -> int:
    return tensor.numel() * (1 + tensor.dtype.is_complex)


def _units(tensor: Tensor) -> Iterator[np.ndarray]:
    count = _count(tensor)
    return (np.eye(1, count, at)[0] for at in range(count))


def _direction(tensor: Tensor, rng: np.random.Generator) -> np.ndarray:
    """Signs, not a unit vector, so that one wrong entry keeps its size in the projection."""
    return rng.choice([-1, 1], _count(tensor)) * rng.uniform(0.5, 1, _count(tensor))


def _coordinates(tensor: Tensor) -> np.ndarray:
    wide = np.complex128 if tensor.dtype.is_complex else np.float64
    return tensor._storage.read(tensor._layout).astype(wide).ravel().view(np.float64)


def _from_coordinates(coordinates: np.ndarray, like: Tensor) -> Tensor:
    values = coordinates.view(np.complex128) if like.dtype.is_complex else coordinates
    return host.adopt(values.reshape(like.shape).astype(like.dtype._numpy), like.device)


def _random_like(tensor: Tensor, rng: np.random.Generator, spaced: bool) -> Tensor:
    values = _from_coordinates(rng.uniform(-1, 1, _count(tensor)), tensor)
    if spaced:
        values = tensor.new_zeros((*tensor.shape, 2))[..., 0].copy_(values).detach()
    return values.requires_grad_()
