"""Triangular systems, and the Cholesky factorization."""

from __future__ import annotations

import bisect

import numpy as np

from rushlight._names import linalg_rules
from rushlight._ops.linalg import matrices, routines
from rushlight._ops.linalg.routines import INFO, Part
from rushlight._ops.results import result_type
from rushlight._ops.table import FLOAT32, op
from rushlight._tensor.tape import standalone
from rushlight._tensor.tensor import Tensor

_CholeskyEx = result_type("linalg_cholesky_ex", "L info")
_TriangularSolve = result_type("triangular_solve", "solution cloned_coefficient")
_INDEFINITE = "the matrix is not positive-definite, as its leading minor of order {} shows"


def _substitute(A: np.ndarray, X: np.ndarray, upper: bool, unit: bool) -> None:
    """Solve in place, by halves, so that the work is matrix products over the whole batch."""
    half = A.shape[-1] // 2
    if not half:
        if not unit:
            X /= A
        return
    first, second = slice(half), slice(half, None)
    if upper:
        first, second = second, first
    _substitute(A[..., first, first], X[..., first, :], upper, unit)
    X[..., second, :] -= A[..., second, first] @ X[..., first, :]
    _substitute(A[..., second, second], X[..., second, :], upper, unit)


def _substituted_grads(
    grad: Tensor, A: Tensor, result: Tensor, upper: bool, unit: bool
) -> tuple[Tensor, Tensor]:
    by_b = _substituted(A.mT, grad, not upper, unit)
    by_a = -(by_b @ result.mT)
    return (by_a.triu(int(unit)) if upper else by_a.tril(-int(unit))), by_b


@op(grads={("A", "B"): _substituted_grads}, history="LinalgSolveTriangular")
def _substituted(A: Tensor, B: Tensor, upper: bool, unit: bool) -> Tensor:
    def kernel(a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
        x = np.array(b, order="C")
        _substitute(a, x, upper, unit)
        return [x]

    return routines.run("linalg_solve_triangular", kernel, (A, B), Part(B.shape[-2:], B.dtype))[0]


@op(namespace="linalg", names=linalg_rules.solve_factored("input", "B"))
def solve_triangular(
    input: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """Solve ``input @ X = B``, or ``X @ input = B``, reading one triangle of ``input``."""
    A, B = matrices.system("linalg.solve_triangular", input, B, left)
    if left:
        return _substituted(A, B, upper, unitriangular)
    return standalone(_substituted(A.mT, B.mT, not upper, unitriangular).mT)


@op(autocast=FLOAT32, names=linalg_rules.triangular_solve)
def triangular_solve(
    input: Tensor,
    A: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> tuple[Tensor, ...]:
    """Solve ``A @ X = input`` for a triangular ``A``. Return ``X`` and a copy of ``A``."""
    A, B = matrices.system("triangular_solve", A, input)
    solution = _substituted(A.mT if transpose else A, B, upper != transpose, unitriangular)
    return _TriangularSolve((solution, A.clone()))


def _lower_factor(a: np.ndarray) -> np.ndarray | None:
    try:
        factor = np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        return None
    return None if np.isnan(factor.diagonal(0, -2, -1)).any() else factor


def _factor_what_is_definite(a: np.ndarray) -> tuple[np.ndarray, int]:
    """Factor the largest leading block that allows it. The rest is left as it is."""
    if (factor := _lower_factor(a)) is not None:
        return factor, 0
    info = bisect.bisect(range(len(a)), False, key=lambda n: _lower_factor(a[:n, :n]) is None)
    factor, good = np.tril(a), slice(info - 1)
    factor[good, good] = _lower_factor(a[good, good])
    return factor, info


def _cholesky_grad(grad: list[Tensor], result: Tensor, upper: bool) -> Tensor:
    lower, by_lower = (result.mH, grad[0].mT) if upper else (result, grad[0].conj())
    inner = (lower.mH @ by_lower).tril()
    inner = (inner + inner.tril(-1).mH) / 2
    inner = solve_triangular(lower.mH, inner, upper=True)
    return solve_triangular(lower, inner, upper=False, left=False).conj()


@op(grads={"A": _cholesky_grad}, history="LinalgCholeskyEx")
def _cholesky(name: str, A: Tensor, upper: bool, raises: bool) -> tuple[Tensor, ...]:
    def kernel(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a = a.mT if upper else a
        factor, info = _lower_factor(a), np.array(0)
        if factor is None:
            factor, info = routines.one_by_one(_factor_what_is_definite)(a)
        if raises:
            routines.raise_failure(name, info, _INDEFINITE)
        return (factor.mT if upper else factor), info

    sizes = matrices.check(name, A, square=True)
    return routines.run("linalg_cholesky_ex", kernel, (A,), Part(sizes, A.dtype), INFO)


@op(namespace="linalg", autocast=FLOAT32, names=linalg_rules.cholesky)
def cholesky(input: Tensor, *, upper: bool = False) -> Tensor:
    """Return the lower triangular ``L`` for which ``L @ L.mH`` is ``input``, or its adjoint."""
    return _cholesky("linalg.cholesky", input, upper, True)[0]


@op(namespace="linalg", autocast=FLOAT32, names=linalg_rules.cholesky)
def cholesky_ex(
    input: Tensor, *, upper: bool = False, check_errors: bool = False
) -> tuple[Tensor, ...]:
    """Return ``cholesky``, and the order of the first minor that is not positive-definite, or 0."""
    return _CholeskyEx(_cholesky("linalg.cholesky_ex", input, upper, check_errors))


def _by_factor(by_matrix: Tensor, factor: Tensor, upper: bool) -> Tensor:
    """Pass a gradient from a Hermitian matrix to its factor, both triangles as in PyTorch."""
    by_matrix, factor = by_matrix + by_matrix.mH, factor.conj()
    return factor @ by_matrix if upper else by_matrix @ factor


def _cholesky_solve_grads(
    grad: Tensor, factor: Tensor, result: Tensor, upper: bool
) -> tuple[Tensor, Tensor]:
    by_b = _cholesky_solve(grad, factor.conj(), upper)
    return by_b, _by_factor(-(by_b @ result.mT), factor, upper)


@op(grads={("B", "factor"): _cholesky_solve_grads})
def _cholesky_solve(B: Tensor, factor: Tensor, upper: bool) -> Tensor:
    first, second = (factor.mH, factor) if upper else (factor, factor.mH)
    return _substituted(second, _substituted(first, B, False, False), True, False)


@op(autocast=FLOAT32, names=linalg_rules.cholesky_solve)
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """Solve ``A @ X = input``, given the Cholesky factor of ``A`` as ``input2``."""
    factor, B = matrices.system("cholesky_solve", input2, input)
    return _cholesky_solve(B, factor, upper)


def _cholesky_inverse_grad(grad: Tensor, input: Tensor, result: Tensor, upper: bool) -> Tensor:
    return _by_factor(-(result.mT @ grad @ result.mT), input, upper)


@op(grads={"input": _cholesky_inverse_grad}, autocast=FLOAT32, names=linalg_rules.cholesky_inverse)
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """Return the inverse of the matrix whose Cholesky factor is ``input``."""

    def kernel(factor: np.ndarray) -> list[np.ndarray]:
        zeros = factor.diagonal(0, -2, -1) == 0
        info = np.where(zeros.any(-1), zeros.argmax(-1) + 1, 0)
        routines.raise_failure("cholesky_inverse", info, "diagonal element {} is zero")
        x = np.zeros(factor.shape, factor.dtype) + np.eye(factor.shape[-1], dtype=factor.dtype)
        _substitute(factor, x, upper, False)
        return [x @ x.mT.conj() if upper else x.mT.conj() @ x]

    sizes = matrices.check("cholesky_inverse", input, square=True)
    return routines.run("cholesky_inverse", kernel, (input,), Part(sizes, input.dtype))[0]
