"""Randomized approximations to the largest singular values and their vectors."""

from __future__ import annotations

from rushlight._names import linalg_rules
from rushlight._ops.linalg import matrices
from rushlight._ops.linalg.orthogonal import qr
from rushlight._ops.linalg.singular import svd
from rushlight._ops.table import FUNCTION, op
from rushlight._tensor.tensor import Tensor

_DEFAULT_RANK = 6


@op(forms=FUNCTION, names=linalg_rules.low_rank)
def svd_lowrank(
    A: Tensor, q: int | None = _DEFAULT_RANK, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Return ``U``, ``S`` and ``V`` of rank ``q`` for ``A - M``, after ``niter`` refinements."""
    rows, columns = matrices.check("svd_lowrank", A)
    A = A if M is None else A - M.expand(A.shape)
    if rows < columns:
        V, S, U = svd_lowrank(A.mH, q, niter)
        return U, S, V
    probes = A.new_empty(columns, _DEFAULT_RANK if q is None else q).normal_()
    basis = qr(A @ probes)[0]
    for _ in range(2 if niter is None else niter):
        basis = qr(A @ qr(A.mH @ basis)[0])[0]
    U, S, Vh = svd(basis.mH @ A, False)
    return basis @ U, S, Vh.mH


@op(forms=FUNCTION, names=linalg_rules.low_rank)
def pca_lowrank(
    A: Tensor, q: int | None = None, center: bool = True, niter: int = 2
) -> tuple[Tensor, Tensor, Tensor]:
    """Return ``svd_lowrank`` of samples in rows. The columns of ``V`` are principal directions."""
    most = min(matrices.check("pca_lowrank", A))
    q = min(_DEFAULT_RANK, most) if q is None else q
    if not 0 <= q <= most or niter < 0:
        raise ValueError(f"pca_lowrank: needs 0 <= q <= {most} and niter >= 0, not {q} and {niter}")
    return svd_lowrank(A - A.mean(-2, True) if center else A, q, niter)
