"""Square systems, inverses and determinants."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from rushlight._core import shapes
from rushlight._names import linalg_rules
from rushlight._ops.linalg import matrices, routines
from rushlight._ops.linalg.routines import INFO, Part
from rushlight._ops.results import result_type
from rushlight._ops.table import FLOAT32, op
from rushlight._tensor.tape import standalone
from rushlight._tensor.tensor import Tensor

_SolveEx = result_type("linalg_solve_ex", "result info")
_InvEx = result_type("linalg_inv_ex", "inverse info")
_Slogdet = result_type("linalg_slogdet", "sign logabsdet")
_SINGULAR = "the matrix is singular: pivot {} is zero"


def _first_zero_pivot(a: np.ndarray) -> int:
    """Eliminate in a singular matrix, because NumPy does not say where LAPACK stopped."""
    rest = a.astype(np.promote_types(a.dtype, np.float64))
    for pivot in range(1, len(a)):
        row = np.abs(rest[:, 0]).argmax()
        if rest[row, 0] == 0:
            return pivot
        rest[[0, row]] = rest[[row, 0]]
        rest = rest[1:, 1:] - np.outer(rest[1:, 0] / rest[0, 0], rest[0, 1:])
    return len(a)


def _solve_one(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, int]:
    try:
        return np.linalg.solve(a, b), 0
    except np.linalg.LinAlgError:
        return np.full_like(b, np.nan), _first_zero_pivot(a)


def _solve_all(name: str, a: np.ndarray, b: np.ndarray, raises: bool) -> Sequence[np.ndarray]:
    try:
        return np.linalg.solve(a, b), np.array(0)
    except np.linalg.LinAlgError:
        solution, info = routines.one_by_one(_solve_one)(a, b)
    if raises:
        routines.raise_failure(name, info, _SINGULAR)
    return solution, info


def _solve_grads(grad: list[Tensor], A: Tensor, result: Tensor) -> tuple[Tensor, Tensor]:
    by_b = solve_ex(A.mT, grad[0])[0]
    return -(by_b @ result.mT), by_b


@op(grads={("A", "B"): _solve_grads}, history="LinalgSolveEx")
def _solve(name: str, A: Tensor, B: Tensor, raises: bool) -> tuple[Tensor, ...]:
    @routines.spreading_nan
    def kernel(a: np.ndarray, b: np.ndarray) -> Sequence[np.ndarray]:
        return _solve_all(name, a, b, raises)

    return routines.run("linalg_solve_ex", kernel, (A, B), Part(B.shape[-2:], B.dtype), INFO)


def _solve_any(name: str, A: Tensor, B: Tensor, left: bool, raises: bool) -> tuple[Tensor, Tensor]:
    is_vector = matrices.is_vector_batch(A, B)
    if is_vector and not left:
        raise RuntimeError(f"{name}: with left=False, B must hold matrices rather than vectors")
    wide, B = matrices.system(name, A, B.unsqueeze(-1) if is_vector else B, left)
    solution, info = _solve(name, wide if left else wide.mT, B if left else B.mT, raises)
    if wide.shape != A.shape:  # There is one verdict for each matrix that was given.
        copies = info.new_ones(info.shape).sum_to_size(A.shape[:-2]).clamp_min(1)
        info = (info.sum_to_size(A.shape[:-2]) // copies).int()
    if is_vector or not left:
        solution = standalone(solution.squeeze(-1) if is_vector else solution.mT)
    return solution, info


@op(namespace="linalg", autocast=FLOAT32, names=linalg_rules.solve)
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """Solve ``A @ X = B``, or ``X @ A = B``, for an invertible ``A``."""
    return _solve_any("linalg.solve", A, B, left, True)[0]


@op(namespace="linalg", names=linalg_rules.solve)
def solve_ex(
    A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False
) -> tuple[Tensor, ...]:
    """Return ``solve``, and for each matrix the number of its first zero pivot, or 0."""
    return _SolveEx(_solve_any("linalg.solve_ex", A, B, left, check_errors))


@op(grads={"A": lambda grad, result: -(result.mT @ grad[0] @ result.mT)}, history="LinalgInvEx")
def _invert(name: str, A: Tensor, raises: bool) -> tuple[Tensor, ...]:
    @routines.spreading_nan
    def kernel(a: np.ndarray) -> Sequence[np.ndarray]:
        identity = np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape)
        return _solve_all(name, a, identity, raises)

    sizes = matrices.check(name, A, square=True)
    return routines.run("linalg_inv_ex", kernel, (A,), Part(sizes, A.dtype), INFO)


@op(namespace="linalg", autocast=FLOAT32, names=linalg_rules.inverse)
def inv(A: Tensor) -> Tensor:
    """Return the inverse of each matrix."""
    return _invert("linalg.inv", A, True)[0]


@op(namespace="linalg", autocast=FLOAT32, names=linalg_rules.of_matrix("... c r, ..."))
def inv_ex(A: Tensor, *, check_errors: bool = False) -> tuple[Tensor, ...]:
    """Return ``inv``, and for each matrix the number of its first zero pivot, or 0."""
    return _InvEx(_invert("linalg.inv_ex", A, check_errors))


@op(namespace="linalg", autocast=FLOAT32, names=linalg_rules.tensorinv)
def tensorinv(input: Tensor, ind: int = 2) -> Tensor:
    """Invert ``input`` as a matrix whose rows are its first ``ind`` dims."""
    rows, columns = input.shape[:ind], input.shape[ind:]
    size = math.prod(rows)
    if ind <= 0 or size != math.prod(columns):
        raise RuntimeError(
            f"linalg.tensorinv: ind={ind} does not split {list(input.shape)} into a square"
        )
    return inv(input.reshape(size, size)).reshape(columns + rows)


@op(namespace="linalg", autocast=FLOAT32, names=linalg_rules.tensorsolve)
def tensorsolve(input: Tensor, other: Tensor, dims: Sequence[int] | None = None) -> Tensor:
    """Solve ``tensordot(input, X, X.ndim) = other``, after moving ``dims`` to the end."""
    if dims is not None:
        dims = shapes.integers(dims)
        input = input.movedim(dims, tuple(range(-len(dims), 0)))
    shape = input.shape[other.ndim :]
    size = math.prod(shape)
    if size != other.numel() or size * size != input.numel():
        raise RuntimeError(
            f"linalg.tensorsolve: {list(input.shape)} and {list(other.shape)} are no square system"
        )
    return solve(input.reshape(size, size), other.reshape(size)).reshape(shape)


def _cofactors_by_svd(a: np.ndarray) -> np.ndarray:
    """Slower than scaling the inverse, but right for singular matrices too."""
    u, s, vh = np.linalg.svd(a)
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
    rotation = np.linalg.det(u) * np.linalg.det(vh)
    return rotation[..., None, None] * ((u * others[..., None, :]) @ vh).conj()


def _cofactors_grad(grad: Tensor, A: Tensor, result: Tensor) -> Tensor:
    inverse = inv_ex(A)[0].mT
    return (grad * result).sum((-2, -1), True) * inverse - result @ grad.mT @ inverse


@op(grads={"A": _cofactors_grad})
def _cofactors(A: Tensor) -> Tensor:
    @routines.spreading_nan
    def kernel(a: np.ndarray) -> list[np.ndarray]:
        determinant = np.linalg.det(a)
        singular = (determinant == 0) & np.isfinite(a).all((-2, -1))
        cofactors, regular = np.full_like(a, np.nan), determinant != 0
        cofactors[singular] = _cofactors_by_svd(a[singular])
        cofactors[regular] = determinant[regular][:, None, None] * np.linalg.inv(a[regular]).mT
        return [cofactors]

    return routines.run("linalg_det_backward", kernel, (A,), Part(A.shape[-2:], A.dtype))[0]


@op(
    namespace="linalg",
    grads={"A": lambda grad, A: grad[..., None, None] * _cofactors(A)},
    history="LinalgDet",
    names=linalg_rules.per_matrix,
)
def det(A: Tensor) -> Tensor:
    """Return the determinant of each matrix."""
    matrices.check("linalg.det", A, square=True)
    kernel = routines.spreading_nan(lambda a: [np.linalg.det(a)])
    return routines.run("linalg_det", kernel, (A,), Part((), A.dtype))[0]


def _slogdet_grad(grad: list[Tensor], A: Tensor, result: Tensor) -> Tensor:
    by_sign, by_log = grad
    if A.is_complex():
        by_log = by_log + 1j * (by_sign * result).imag
    return by_log[..., None, None] * inv_ex(A)[0].mT


@op(
    namespace="linalg",
    grads={"A": _slogdet_grad},
    history="LinalgSlogdet",
    names=linalg_rules.per_matrix,
)
def slogdet(A: Tensor) -> tuple[Tensor, ...]:
    """Return the sign of each determinant, and the logarithm of its magnitude."""
    matrices.check("linalg.slogdet", A, square=True)
    parts = Part((), A.dtype), Part((), A.dtype.to_real())
    kernel = routines.spreading_nan(np.linalg.slogdet)
    return _Slogdet(routines.run("linalg_slogdet", kernel, (A,), *parts))


@op(names=linalg_rules.per_matrix)
def logdet(input: Tensor) -> Tensor:
    """Return the logarithm of each determinant: NaN if that is negative."""
    sign, magnitude = slogdet(input)
    if input.is_complex():
        return sign.log() + magnitude
    return magnitude.masked_fill(sign < 0, math.nan)
