"""Eigenvalues and eigenvectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._names import linalg_rules
from rushlight._ops.linalg import matrices, routines
from rushlight._ops.linalg.inverses import solve_ex
from rushlight._ops.linalg.matrices import diagonal_of
from rushlight._ops.linalg.routines import Part
from rushlight._ops.results import result_type
from rushlight._ops.table import FLOAT32, op
from rushlight._tensor.tensor import Tensor

_Eigh = result_type("linalg_eigh", "eigenvalues eigenvectors")
_Eig = result_type("linalg_eig", "eigenvalues eigenvectors")


def _hermitian_parts(name: str, input: Tensor, triangle: str) -> tuple[Part, Part]:
    sizes = matrices.check(name, input, square=True)
    if triangle not in ("L", "U", "l", "u"):
        raise RuntimeError(f"{name}: UPLO is 'L' or 'U', not {triangle!r}")
    return Part(sizes[:1], input.dtype.to_real()), Part(sizes, input.dtype)


def _eigh_grad(grad: list[Tensor], results: list[Tensor]) -> Tensor:
    values, vectors = results
    turn = vectors.mH @ grad[1].to(vectors.dtype)
    matrices.check_phase_is_unused("linalg.eigh", diagonal_of(turn))
    inner = matrices.ratio((turn - turn.mH) / 2, matrices.gaps(values))
    return vectors @ (inner + grad[0].diag_embed()) @ vectors.mH


@op(
    namespace="linalg",
    grads={"input": _eigh_grad},
    history="LinalgEigh",
    autocast=FLOAT32,
    names=linalg_rules.eigenpairs,
)
def eigh(input: Tensor, UPLO: str = "L") -> tuple[Tensor, ...]:
    """Return the rising eigenvalues, and the eigenvectors as columns, of Hermitian matrices.

    Only the triangle that ``UPLO`` names is read.
    """
    parts = _hermitian_parts("linalg.eigh", input, UPLO)

    def kernel(a: np.ndarray) -> Sequence[np.ndarray]:
        return np.linalg.eigh(a, "L" if UPLO in "Ll" else "U")

    return _Eigh(routines.run("linalg_eigh", kernel, (input,), *parts))


@op(namespace="linalg", autocast=FLOAT32, names=linalg_rules.spectrum)
def eigvalsh(input: Tensor, UPLO: str = "L") -> Tensor:
    """Return the eigenvalues alone of Hermitian matrices."""
    part, _ = _hermitian_parts("linalg.eigvalsh", input, UPLO)
    if matrices.wants_grad(input):
        return eigh(input, UPLO)[0]

    def kernel(a: np.ndarray) -> Sequence[np.ndarray]:
        triangle: Any = UPLO.upper()
        if not np.isfinite(a).all():  # The routine for values alone can turn a NaN into zeros.
            return np.linalg.eigh(a, triangle)[:1]
        return [np.linalg.eigvalsh(a, triangle)]

    return routines.run("linalg_eigvalsh", kernel, (input,), part)[0]


def _eig_grad(grad: list[Tensor], results: list[Tensor]) -> Tensor:
    (values, vectors), (by_values, by_vectors) = results, (each.conj() for each in grad)
    turn = vectors.mH @ by_vectors
    along = diagonal_of(turn)
    matrices.check_phase_is_unused("linalg.eig", along)
    turn = turn - vectors.mH @ (vectors * along.real.unsqueeze(-2))  # Lengths stay at 1.
    inner = matrices.ratio(turn, matrices.gaps(values).conj()) + by_values.diag_embed()
    return solve_ex(vectors.mH, inner @ vectors.mH)[0].conj()


@op(
    namespace="linalg",
    grads={"input": _eig_grad},
    history="LinalgEig",
    autocast=FLOAT32,
    names=linalg_rules.eigenpairs,
)
def eig(input: Tensor) -> tuple[Tensor, ...]:
    """Return the eigenvalues, and the eigenvectors as columns. Both are complex."""
    sizes, dtype = matrices.check("linalg.eig", input, square=True), input.dtype.to_complex()
    parts = Part(sizes[:1], dtype), Part(sizes, dtype)
    return _Eig(routines.run("linalg_eig", np.linalg.eig, (input,), *parts))


@op(namespace="linalg", autocast=FLOAT32, names=linalg_rules.spectrum)
def eigvals(input: Tensor) -> Tensor:
    """Return the eigenvalues alone."""
    size, _ = matrices.check("linalg.eigvals", input, square=True)
    if matrices.wants_grad(input):
        return eig(input)[0]
    part = Part((size,), input.dtype.to_complex())
    return routines.run("linalg_eigvals", lambda a: [np.linalg.eigvals(a)], (input,), part)[0]
