"""Factorizations that exchange rows: LU and LDL. NumPy offers neither, so they need SciPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._names import linalg_rules, rules
from rushlight._ops.copies import cat
from rushlight._ops.factories import arange
from rushlight._ops.linalg import matrices, routines
from rushlight._ops.linalg.routines import INFO, Part
from rushlight._ops.linalg.triangular import solve_triangular
from rushlight._ops.results import result_type
from rushlight._ops.table import FUNCTION, op
from rushlight._tensor.tape import standalone
from rushlight._tensor.tensor import Tensor

_Lu = result_type("linalg_lu", "P L U")
_LuUnpack = result_type("lu_unpack", "P L U")
_LuFactor = result_type("linalg_lu_factor", "LU pivots")
_LuFactorEx = result_type("linalg_lu_factor_ex", "LU pivots info")
_LdlFactor = result_type("linalg_ldl_factor", "LD pivots")
_LdlFactorEx = result_type("linalg_ldl_factor_ex", "LD pivots info")


def _lapack(name: str, routine: str, like: np.ndarray) -> Any:
    return routines.scipy_linalg(name).get_lapack_funcs(routine, (like,))


def _factor(
    name: str, counter: str, kernel: routines.Kernel, A: Tensor, raises: bool
) -> tuple[Tensor, ...]:
    """Return the factors in one matrix, the pivots, and the number of the first zero pivot."""

    def batched(a: np.ndarray) -> Sequence[Any]:
        if not a.size:
            return a, 0, 0
        factors, pivots, info = routines.one_by_one(kernel)(a)
        if raises:
            routines.raise_failure(name, info, "the matrix is singular: pivot {} is zero")
        return factors, pivots, info

    sizes = matrices.check(name, A)
    parts = Part(sizes, A.dtype), Part((min(sizes),), dtypes.int32), INFO
    return routines.run(counter, batched, (A,), *parts)


def _check_pivots(name: str, factors: Tensor, pivots: Tensor) -> None:
    expected = (*factors.shape[:-2], min(factors.shape[-2:]))
    if pivots.shape != expected:
        raise RuntimeError(f"{name}: pivots has sizes {list(pivots.shape)}, not {list(expected)}")


def _row_order(name: str, LU: Tensor, pivots: Tensor, *, inverse: bool) -> Tensor:
    """Return the row of the matrix that each row of ``L @ U`` came from, or the reverse."""
    rows = LU.shape[-2]

    def kernel(_: np.ndarray, swaps: np.ndarray) -> list[np.ndarray]:
        if ((swaps < 1) | (swaps > rows)).any():
            raise RuntimeError(f"{name}: pivots must lie between 1 and {rows}")
        order = np.tile(np.arange(rows), (*swaps.shape[:-1], 1))
        for row in range(swaps.shape[-1]):
            other = swaps[..., row, None] - 1
            chosen = np.take_along_axis(order, other, -1)
            np.put_along_axis(order, other, order[..., row, None].copy(), -1)
            order[..., row, None] = chosen
        return [order.argsort() if inverse else order]

    _check_pivots(name, LU, pivots)
    if pivots.dtype is not dtypes.int32:
        raise RuntimeError(f"{name}: pivots must be int32, not {pivots.dtype}")
    return routines.run("lu_unpack", kernel, (LU, pivots), Part((rows,), dtypes.int64))[0]


def _pick_rows(matrix: Tensor, order: Tensor) -> Tensor:
    return matrix.gather(-2, order.unsqueeze(-1).expand(matrix.shape))


def _triangles(LU: Tensor) -> tuple[Tensor, Tensor]:
    rows, rank = LU.shape[-2], min(LU.shape[-2:])
    return LU[..., :rank].tril(-1) + matrices.identity(LU, rows, rank), LU[..., :rank, :].triu()


def _lu_grad(grad: list[Tensor], results: list[Tensor]) -> Tensor:
    """The leading square block is a square factorization, from which the rest is solved."""
    by_lu, (LU, pivots, _) = grad[0], results
    rank = min(LU.shape[-2:])
    head, tail = slice(rank), slice(rank, None)
    L, U = _triangles(LU[..., head, head])
    by_block, rest, dim = by_lu[..., head, head], [], -1
    if LU.shape[-1] > rank:
        rest = [solve_triangular(L.mT, by_lu[..., tail], upper=True)]
        by_block = by_block - (rest[0] @ LU[..., tail].mT).tril(-1)
    elif LU.shape[-2] > rank:
        rest, dim = [solve_triangular(U.mT, by_lu[..., tail, :], upper=False, left=False)], -2
        by_block = by_block - (LU[..., tail, :].mT @ rest[0]).triu()
    inner = (L.mT @ by_block).tril(-1) + (by_block @ U.mT).triu()
    inner = solve_triangular(L.mT, inner, upper=True)
    inner = solve_triangular(U.mT, inner, upper=False, left=False)
    return _pick_rows(cat([inner, *rest], dim), _row_order("linalg.lu", LU, pivots, inverse=True))


@op(grads={"A": _lu_grad}, history="LinalgLuFactorEx")
def _lu_factor(name: str, A: Tensor, pivot: bool, raises: bool) -> tuple[Tensor, ...]:
    @routines.spreading_nan
    def kernel(a: np.ndarray) -> Sequence[Any]:
        factors, pivots, info = _lapack(name, "getrf", a)(a)
        return factors, pivots + 1, info

    if not pivot:
        raise RuntimeError(f"{name}: LU without pivoting is not supported on the CPU")
    return _factor(name, "linalg_lu_factor_ex", kernel, A, raises)


@op(namespace="linalg", names=linalg_rules.packed_factors)
def lu_factor(A: Tensor, *, pivot: bool = True) -> tuple[Tensor, ...]:
    """Return ``L`` and ``U`` in one matrix, and the row, from 1, that each row was swapped with."""
    return _LuFactor(_lu_factor("linalg.lu_factor", A, pivot, True)[:2])


@op(namespace="linalg", names=linalg_rules.packed_factors)
def lu_factor_ex(
    A: Tensor, *, pivot: bool = True, check_errors: bool = False
) -> tuple[Tensor, ...]:
    """Return ``lu_factor``, and for each matrix the number of its first zero pivot, or 0."""
    return _LuFactorEx(_lu_factor("linalg.lu_factor_ex", A, pivot, check_errors))


@op(
    forms=FUNCTION,
    names=rules.pattern("... r _, ... _ _, ... _ c", LU_data="... r c", LU_pivots="... _"),
)
def lu_unpack(
    LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> tuple[Tensor, ...]:
    """Turn what ``linalg.lu_factor`` returns into ``P``, ``L`` and ``U``."""
    rows, _ = matrices.check_batch("lu_unpack", LU_data)
    P, L, U = (LU_data.new_empty(0) for _ in range(3))
    if unpack_pivots:
        order = _row_order("lu_unpack", LU_data, LU_pivots, inverse=True)
        P = (order.unsqueeze(-1) == arange(rows, device=order.device)).to(LU_data.dtype)
    if unpack_data:
        L, U = _triangles(LU_data)
    return _LuUnpack((P, L, U))


@op(namespace="linalg", names=linalg_rules.of_matrix("... r _, ... _ _, ... _ c"))
def lu(A: Tensor, *, pivot: bool = True) -> tuple[Tensor, ...]:
    """Return a permutation ``P`` and triangular ``L`` and ``U`` whose product is ``A``."""
    LU, pivots, _ = _lu_factor("linalg.lu", A, pivot, False)
    return _Lu(lu_unpack(LU, pivots))


@op(namespace="linalg", names=linalg_rules.solve_factored("LU", "B", "pivots"))
def lu_solve(
    LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    """Solve ``A @ X = B``, or ``X @ A = B``, given ``lu_factor(A)``; ``adjoint`` uses ``A.mH``."""
    factors, B = matrices.system("linalg.lu_solve", LU, B, left)
    transposed = left == adjoint  # Solving from the right is solving with the transpose.
    order = _row_order("linalg.lu_solve", LU, pivots, inverse=transposed)
    factors, X = factors.conj() if adjoint else factors, B if left else B.mT
    if transposed:
        X = solve_triangular(factors.mT, X, upper=False)
        X = _pick_rows(solve_triangular(factors.mT, X, upper=True, unitriangular=True), order)
    else:
        X = solve_triangular(factors, _pick_rows(X, order), upper=False, unitriangular=True)
        X = solve_triangular(factors, X, upper=True)
    return X if left else standalone(X.mT)


def _symmetry(like: np.ndarray, hermitian: bool) -> str:
    return "he" if hermitian and like.dtype.kind == "c" else "sy"


@op(grads={"A": lambda grad, name: matrices.no_derivative(name)})
def _ldl_factor(name: str, A: Tensor, hermitian: bool, raises: bool) -> tuple[Tensor, ...]:
    def kernel(a: np.ndarray) -> Sequence[Any]:
        return _lapack(name, _symmetry(a, hermitian) + "trf", a)(np.tril(a), lower=True)

    matrices.check(name, A, square=True)
    return _factor(name, "linalg_ldl_factor_ex", kernel, A, raises)


@op(namespace="linalg", names=linalg_rules.packed_factors)
def ldl_factor(input: Tensor, *, hermitian: bool = False) -> tuple[Tensor, ...]:
    """Factor a symmetric or Hermitian matrix, which may be indefinite, in LAPACK's format."""
    return _LdlFactor(_ldl_factor("linalg.ldl_factor", input, hermitian, True)[:2])


@op(namespace="linalg", names=linalg_rules.packed_factors)
def ldl_factor_ex(
    input: Tensor, *, hermitian: bool = False, check_errors: bool = False
) -> tuple[Tensor, ...]:
    """Return ``ldl_factor``, and for each matrix the number of its first zero pivot, or 0."""
    return _LdlFactorEx(_ldl_factor("linalg.ldl_factor_ex", input, hermitian, check_errors))


def _check_ldl_pivots(pivots: np.ndarray) -> None:
    """LAPACK trusts them, and would read outside the matrix. A negative pair marks a block."""
    size, row = len(pivots), 0
    while row < size:
        width = 1 if pivots[row] > 0 else 2
        block = pivots[row : row + width].tolist()
        if not 1 <= abs(block[0]) <= size or block != block[:1] * width:
            raise RuntimeError(f"linalg.ldl_solve: pivot {row} cannot have come from ldl_factor")
        row += width


@op(
    namespace="linalg",
    grads={("LD", "B"): lambda grad: matrices.no_derivative("linalg.ldl_solve")},
    names=linalg_rules.solve_factored("LD", "B", "pivots"),
)
def ldl_solve(LD: Tensor, pivots: Tensor, B: Tensor, *, hermitian: bool = False) -> Tensor:
    """Solve ``A @ X = B``, given ``ldl_factor(A)``."""
    name = "linalg.ldl_solve"

    def kernel(ld: np.ndarray, swaps: np.ndarray, b: np.ndarray) -> Sequence[Any]:
        _check_ldl_pivots(swaps)
        return _lapack(name, _symmetry(ld, hermitian) + "trs", ld)(ld, swaps, b, lower=True)[:1]

    factors, B = matrices.system(name, LD, B)
    _check_pivots(name, LD, pivots)
    if pivots.dtype._kind != dtypes.INTEGER:
        raise RuntimeError(f"{name}: pivots must be integers, not {pivots.dtype}")
    operands = factors, pivots.expand(factors.shape[:-1]), B
    solution = Part(B.shape[-2:], B.dtype)
    return routines.run("linalg_ldl_solve", routines.one_by_one(kernel), operands, solution)[0]
