"""The singular value decomposition, and what rests on it: ranks and least squares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._names import linalg_rules
from rushlight._ops.linalg import matrices, routines
from rushlight._ops.linalg.eigen import eigh, eigvalsh
from rushlight._ops.linalg.matrices import diagonal_of, ratio
from rushlight._ops.linalg.routines import Part
from rushlight._ops.results import result_type
from rushlight._ops.table import FLOAT32, op
from rushlight._tensor.tape import standalone
from rushlight._tensor.tensor import Tensor

_Svd = result_type("linalg_svd", "U S Vh")
_Lstsq = result_type("linalg_lstsq", "solution residuals rank singular_values")
_DRIVERS = ("gels", "gelsy", "gelsd", "gelss")

Tolerance = float | Tensor | None


def _decompose(a: np.ndarray, **options: Any) -> Any:
    """LAPACK may never return from an infinity, so such matrices are kept from it."""
    finite = np.isfinite(a).all((-2, -1))
    if finite.all():
        return np.linalg.svd(a, **options)
    if np.isnan(a).any():
        raise np.linalg.LinAlgError("the matrix holds non-finite values")
    found = np.linalg.svd(np.where(finite[..., None, None], a, 0), **options)
    for part in found if isinstance(found, tuple) else (found,):
        part[~finite] = np.nan
    return found


def _check(name: str, A: Tensor, driver: str | None) -> tuple[int, int]:
    if driver is not None:
        raise RuntimeError(f"{name}: there is no choice of driver on the CPU")
    return matrices.check(name, A)


def _svd_grad(grad: list[Tensor], results: list[Tensor]) -> Tensor:
    U, S, Vh = results
    rank, rows, columns = S.shape[-1], U.shape[-2], Vh.shape[-1]
    # Vectors past the rank are an arbitrary basis, and take no part.
    U, by_u = U[..., :rank], grad[0][..., :rank].to(U.dtype).conj()
    Vh, by_vh = Vh[..., :rank, :], grad[2][..., :rank, :].to(U.dtype).conj()
    left, right = U.mH @ by_u, Vh @ by_vh.mH
    matrices.check_phase_is_unused("linalg.svd", diagonal_of(left) + diagonal_of(right))
    across, down = S.unsqueeze(-2), S.unsqueeze(-1)
    turn = (left - left.mH) * across + down * (right - right.mH)
    inner = ratio(ratio(turn, matrices.gaps(S)), across + down) + grad[1].real.diag_embed()
    if U.is_complex():
        inner = inner + (1j * ratio(diagonal_of(left).imag, S)).diag_embed()
    if rows > columns:
        found = (U @ inner + ratio(by_u - U @ left, across)) @ Vh
    elif rows < columns:
        found = U @ (inner @ Vh + ratio(by_vh - right.mH @ Vh, down))
    else:
        found = U @ inner @ Vh
    return found.conj()


@op(
    namespace="linalg",
    grads={"A": _svd_grad},
    history="LinalgSvd",
    autocast=FLOAT32,
    names=linalg_rules.of_matrix("... r _, ... _, ... _ c"),
)
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> tuple[Tensor, ...]:
    """Return orthonormal ``U`` and ``Vh`` and falling ``S``, with ``A = U @ diag(S) @ Vh``."""
    rows, columns = _check("linalg.svd", A, driver)
    rank = min(rows, columns)
    parts = (
        Part((rows, rows if full_matrices else rank), A.dtype),
        Part((rank,), A.dtype.to_real()),
        Part((columns if full_matrices else rank, columns), A.dtype),
    )

    def kernel(a: np.ndarray) -> Sequence[np.ndarray]:
        return _decompose(a, full_matrices=bool(full_matrices))

    return _Svd(routines.run("linalg_svd", kernel, (A,), *parts))


@op(namespace="linalg", autocast=FLOAT32, names=linalg_rules.spectrum)
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """Return the singular values alone."""
    part = Part((min(_check("linalg.svdvals", A, driver)),), A.dtype.to_real())
    if matrices.wants_grad(A):
        return svd(A, False)[1]
    return routines.run("linalg_svd", lambda a: [_decompose(a, compute_uv=False)], (A,), part)[0]


def _is_significant(A: Tensor, magnitudes: Tensor, atol: Tolerance, rtol: Tolerance) -> Tensor:
    """Say which of a matrix's singular values exceed both tolerances."""

    def per_matrix(tolerance: float | Tensor) -> Tensor:
        if not isinstance(tolerance, Tensor):
            return magnitudes.new_full((1,), float(tolerance))
        if tolerance.is_complex():
            raise RuntimeError(f"a tolerance must be real, not {tolerance.dtype}")
        return tolerance.unsqueeze(-1)

    absolute = per_matrix(0 if atol is None else atol)
    if rtol is None:
        relative = (absolute <= 0).to(magnitudes.dtype) * _rounding_error(A)
    else:
        relative = per_matrix(rtol)
    largest = magnitudes.amax(-1, True) if magnitudes.shape[-1] else magnitudes
    return magnitudes > absolute.maximum(relative * largest)


def _rounding_error(A: Tensor) -> float:
    return dtypes.finfo(A.dtype.to_real()).eps * max(A.shape[-2:])


@op(namespace="linalg", grads={}, autocast=FLOAT32, names=linalg_rules.per_matrix)
def matrix_rank(
    input: Tensor,
    tol: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
) -> Tensor:
    """Count the singular values above both ``atol`` and ``rtol`` times the largest."""
    matrices.check("linalg.matrix_rank", input, square=hermitian)
    if tol is not None:
        if atol is not None or rtol is not None:
            raise TypeError("linalg.matrix_rank: give either tol, or atol and rtol")
        atol, rtol = tol, 0
    magnitudes = eigvalsh(input).abs() if hermitian else svdvals(input)
    return _is_significant(input, magnitudes, atol, rtol).sum(-1)


def _pinv_grad(grad: Tensor, input: Tensor, result: Tensor) -> Tensor:
    """It holds where the rank is constant. Every product in between is of the smaller size."""
    if input.shape[-2] < input.shape[-1]:
        return _pinv_grad(grad.mT, input.mT, result.mT).mT
    A, P, G = input, result, grad.conj()
    by_columns = G.mH @ (P @ P.mH)
    by_rows = P @ G.mH
    found = by_columns - A @ (P @ by_columns)
    return (found + P.mH @ (by_rows - by_rows @ (P @ A) - by_rows.mH)).conj()


@op(
    namespace="linalg",
    grads={"input": _pinv_grad},
    history="LinalgPinv",
    names=linalg_rules.inverse,
)
def pinv(
    input: Tensor,
    rcond: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
) -> Tensor:
    """Return the pseudoinverse. Singular values that ``matrix_rank`` would not count are zero."""
    matrices.check("linalg.pinv", input, square=hermitian)
    if rcond is not None:
        if atol is not None or rtol is not None:
            raise TypeError("linalg.pinv: give either rcond, or atol and rtol")
        rtol = rcond
    if not input.numel():
        return input.new_empty(input.mT.shape)
    if hermitian:
        values, U = eigh(input)
        V = U
    else:
        U, values, Vh = svd(input, False)
        V = Vh.mH
    inverted = values.reciprocal().where(_is_significant(input, values.abs(), atol, rtol), 0)
    return (V * inverted.unsqueeze(-2)) @ U.mH


def _least_squares_grads(
    grad: list[Tensor], A: Tensor, B: Tensor, result: Tensor, rcond: float
) -> tuple[Tensor, Tensor]:
    X, G, P = result, grad[0].conj(), pinv(A, rcond)
    by_b = P.mH @ G
    by_a = (B - A @ X) @ (P @ by_b).mH - by_b @ X.mH
    by_a = by_a + (P.mH @ X) @ (G - A.mH @ by_b).mH
    return by_a.conj(), by_b.conj()


@op(grads={("A", "B"): _least_squares_grads}, history="LinalgLstsq")
def _least_squares(A: Tensor, B: Tensor, rcond: float) -> tuple[Tensor, ...]:
    """``B`` has the whole batch, and the ranks and singular values follow ``A``'s."""
    rows, columns = A.shape[-2:]

    def kernel(b: np.ndarray, a: np.ndarray) -> Sequence[np.ndarray]:
        u, s, vh = _decompose(a.astype(np.promote_types(a.dtype, np.float64)), full_matrices=False)
        dropped = s <= rcond * s[..., :1]
        inverted = np.where(dropped, 0, 1 / s)[..., None]
        return vh.mT.conj() @ (inverted * (u.mT.conj() @ b)), (~dropped).sum(-1), s

    parts = (
        Part((columns, B.shape[-1]), A.dtype),
        Part((), dtypes.int64),
        Part((min(rows, columns),), A.dtype.to_real()),
    )
    solution, rank, values = routines.run("linalg_lstsq", kernel, (B, A), *parts)
    own = tuple(slice(size) for size in A.shape[:-2])
    return solution, rank[own].clone(), values[own].clone()


@op(namespace="linalg", autocast=FLOAT32, names=linalg_rules.lstsq)
def lstsq(
    input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None
) -> tuple[Tensor, ...]:
    """Return the shortest ``X`` that minimizes ``norm(input @ X - b)``.

    ``driver`` says which of the squared residuals, ranks and singular values are returned too.
    """
    rows, columns = matrices.check("linalg.lstsq", input, b)
    driver = "gelsy" if driver is None else str(driver).lower()
    if driver not in _DRIVERS:
        raise RuntimeError(f"linalg.lstsq: driver is one of {_DRIVERS}, not {driver!r}")
    is_vector = matrices.is_vector_batch(input, b) or b.ndim == input.ndim - 1
    B = b.unsqueeze(-1) if is_vector else b
    if B.ndim != input.ndim or B.shape[-2] != rows:
        raise RuntimeError(
            f"linalg.lstsq: b of sizes {list(b.shape)} does not suit input of {list(input.shape)}"
        )
    if driver == "gels":  # It takes the rank to be full.
        rcond = 0
    elif rcond is None:
        rcond = _rounding_error(input)
    elif rcond < 0:
        rcond = dtypes.finfo(input.dtype.to_real()).eps
    B = matrices.same_batch(input, B)[1]
    solution, rank, values = _least_squares(input, B, float(rcond))
    residuals = values.new_empty(0)
    if rows > columns and driver != "gelsy" and (driver == "gels" or (rank == columns).all()):
        residuals = (input @ solution - B).abs().square().sum(-2)
    return _Lstsq(
        (
            standalone(solution.squeeze(-1)) if is_vector else solution,
            residuals,
            rank.new_empty(0) if driver == "gels" else rank,
            values.detach() if driver in ("gelsd", "gelss") else values.new_empty(0),
        )
    )
