"""The QR factorization, and products of Householder reflections."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rushlight._names import linalg_rules
from rushlight._ops.copies import cat
from rushlight._ops.linalg import matrices, routines
from rushlight._ops.linalg.routines import Part
from rushlight._ops.linalg.triangular import solve_triangular
from rushlight._ops.results import result_type
from rushlight._ops.table import FLOAT32, op
from rushlight._tensor.tensor import Tensor

_Qr = result_type("linalg_qr", "Q R")
_Geqrf = result_type("geqrf", "a tau")


def _qr_grad(grad: list[Tensor], results: list[Tensor]) -> Tensor:
    (Q, R), (by_q, by_r) = results, (each.conj() for each in grad)
    rank, columns = R.shape[-2:]
    if rank > columns:
        raise RuntimeError("linalg.qr: the complete factors of a tall matrix have no derivative")
    rest = []
    if columns > rank:  # The columns past the square block are only multiplied by Q's adjoint.
        by_q = by_q + Q @ R[..., rank:] @ by_r[..., rank:].mH
        rest, R, by_r = [Q @ by_r[..., rank:]], R[..., :rank], by_r[..., :rank]
    inner = R @ by_r.mH - by_q.mH @ Q
    inner = (inner.tril() + inner.tril(-1)) / 2
    block = solve_triangular(R.mH, by_q + Q @ (inner + inner.mH), upper=False, left=False)
    return cat([block, *rest], -1).conj()


@op(grads={"A": _qr_grad}, history="LinalgQr")
def _factors(A: Tensor, complete: bool) -> tuple[Tensor, ...]:
    rows, columns = A.shape[-2:]
    inner = rows if complete else min(rows, columns)
    parts = Part((rows, inner), A.dtype), Part((inner, columns), A.dtype)
    return routines.run(
        "linalg_qr", lambda a: np.linalg.qr(a, "complete" if complete else "reduced"), (A,), *parts
    )


def _needs_q(grad: Tensor) -> Tensor:
    raise RuntimeError("linalg.qr: the derivative needs Q, so use mode='reduced' and not 'r'")


@op(grads={"A": _needs_q}, history="LinalgQr")
def _triangle_alone(A: Tensor) -> Tensor:
    part = Part((min(A.shape[-2:]), A.shape[-1]), A.dtype)
    return routines.run("linalg_qr", lambda a: [np.linalg.qr(a, "r")], (A,), part)[0]


@op(namespace="linalg", autocast=FLOAT32, names=linalg_rules.two_factors)
def qr(A: Tensor, mode: str = "reduced") -> tuple[Tensor, ...]:
    """Return an orthonormal ``Q`` and an upper triangular ``R`` whose product is ``A``.

    With ``mode="complete"``, ``Q`` is square; with ``"r"`` it is empty.
    """
    matrices.check("linalg.qr", A)
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"linalg.qr: mode is 'reduced', 'complete' or 'r', not {mode!r}")
    if mode == "r":
        return _Qr((A.new_empty(0), _triangle_alone(A)))
    return _Qr(_factors(A, mode == "complete"))


@op(
    grads={"input": lambda grad: matrices.no_derivative("geqrf")},
    autocast=FLOAT32,
    names=linalg_rules.packed_factors,
)
def geqrf(input: Tensor) -> tuple[Tensor, ...]:
    """Return ``R`` with the reflections that make ``Q`` below its diagonal, and their scales."""

    def kernel(a: np.ndarray) -> Sequence[np.ndarray]:
        transposed, scales = np.linalg.qr(a, "raw")
        return transposed.mT, scales

    sizes = matrices.check("geqrf", input)
    parts = Part(sizes, input.dtype), Part((min(sizes),), input.dtype)
    return _Geqrf(routines.run("geqrf", kernel, (input,), *parts))


def _reflections(name: str, input: Tensor, tau: Tensor) -> tuple[Tensor, Tensor]:
    """Return ``V`` and ``T`` such that the product of the reflections is ``I - V @ T @ V.mH``."""
    rows, columns = matrices.check(name, input, tau)
    if not tau.ndim or tau.shape[:-1] != input.shape[:-2] or tau.shape[-1] > min(rows, columns):
        raise RuntimeError(
            f"{name}: tau of sizes {list(tau.shape)} does not suit input of {list(input.shape)}"
        )
    count = tau.shape[-1]
    V = input[..., :count].tril(-1) + matrices.identity(input, rows, count)
    overlaps = tau.unsqueeze(-1) * (V.mH @ V)
    return V, solve_triangular(overlaps, tau.diag_embed(), upper=True, unitriangular=True)


@op(namespace="linalg", autocast=FLOAT32, names=linalg_rules.reflections)
def householder_product(input: Tensor, tau: Tensor) -> Tensor:
    """Return the first columns of the product of reflections, as ``geqrf`` gives them."""
    name = "linalg.householder_product"
    rows, columns = matrices.check_batch(name, input)
    if columns > rows:
        raise RuntimeError(f"{name}: a {rows} by {columns} matrix has more columns than rows")
    V, T = _reflections(name, input, tau)
    return matrices.identity(input, rows, columns) - V @ (T @ V[..., :columns, :].mH)


@op(autocast=FLOAT32, names=linalg_rules.ormqr)
def ormqr(
    input: Tensor, input2: Tensor, input3: Tensor, left: bool = True, transpose: bool = False
) -> Tensor:
    """Multiply ``input3`` by the product of the reflections that ``geqrf`` gave, or its adjoint."""
    V, T = _reflections("ormqr", input, input2)
    matrices.check("ormqr", input3, input)
    if input3.shape[:-2] != input.shape[:-2] or input3.shape[-2 if left else -1] != V.shape[-2]:
        raise RuntimeError(
            f"ormqr: reflections of sizes {list(input.shape)} cannot act on {list(input3.shape)}"
        )
    T = T.mH if transpose else T
    return input3 - (V @ (T @ (V.mH @ input3)) if left else input3 @ V @ T @ V.mH)
