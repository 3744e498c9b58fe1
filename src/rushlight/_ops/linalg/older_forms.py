"""The top-level functions and methods that came before ``linalg``, and keep their own spelling."""

from __future__ import annotations

from rushlight._names import linalg_rules, rules
from rushlight._ops.linalg import inverses, orthogonal, pivoted, products, singular, triangular
from rushlight._ops.results import result_type
from rushlight._ops.table import BY_PARTS, FLOAT32, FUNCTION, LOWER, WIDEST, op
from rushlight._tensor.tape import standalone
from rushlight._tensor.tensor import Tensor

_Slogdet = result_type("slogdet", "sign logabsdet")
_Qr = result_type("qr", "Q R")
_Svd = result_type("svd", "U S V")


@op(autocast=FLOAT32, names=linalg_rules.inverse)
def inverse(input: Tensor) -> Tensor:
    """Return the inverse of each matrix."""
    return inverses.inv(input)


@op(autocast=FLOAT32, names=linalg_rules.inverse)
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """Return the pseudoinverse of each matrix."""
    return singular.pinv(input, rcond)


@op(names=linalg_rules.per_matrix)
def det(input: Tensor) -> Tensor:
    """Return the determinant of each matrix."""
    return inverses.det(input)


@op(names=linalg_rules.per_matrix)
def slogdet(input: Tensor) -> tuple[Tensor, ...]:
    """Return the sign of each determinant, and the logarithm of its magnitude."""
    return _Slogdet(inverses.slogdet(input))


@op(autocast=FLOAT32, names=linalg_rules.cholesky)
def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """Return the Cholesky factor of each matrix."""
    return triangular.cholesky(input, upper=upper)


@op(autocast=FLOAT32, names=linalg_rules.two_factors)
def qr(input: Tensor, some: bool = True) -> tuple[Tensor, ...]:
    """Return the reduced QR factors, or without ``some`` the complete ones."""
    return _Qr(orthogonal.qr(input, "reduced" if some else "complete"))


@op(autocast=FLOAT32, names=linalg_rules.reflections)
def orgqr(input: Tensor, input2: Tensor) -> Tensor:
    """Return the ``Q`` that the results of ``geqrf`` stand for."""
    return orthogonal.householder_product(input, input2)


@op(autocast=FLOAT32, names=linalg_rules.of_matrix("... r _, ... _, ... c _"))
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> tuple[Tensor, ...]:
    """Return ``U``, ``S`` and ``V``, not its adjoint. Without ``compute_uv`` both are zeros."""
    if compute_uv:
        U, S, Vh = singular.svd(input, not some)
        return _Svd((U, S, standalone(Vh.mH)))
    S = singular.svdvals(input)
    U, V = (input.new_zeros(*input.shape[:-2], size, size) for size in input.shape[-2:])
    return _Svd((U, S, V))


@op(autocast=FLOAT32, names=linalg_rules.packed_factors)
def lu(A: Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]:
    """Return the results of ``linalg.lu_factor_ex``, the last only with ``get_infos``."""
    return pivoted.lu_factor_ex(A, pivot=pivot)[: 3 if get_infos else 2]


@op(autocast=FLOAT32, names=linalg_rules.solve_factored("LU_data", "input", "LU_pivots"))
def lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    """Solve ``A @ X = input``, given ``lu(A)``."""
    return pivoted.lu_solve(LU_data, LU_pivots, input)


@op(autocast=BY_PARTS, names=linalg_rules.matrix_power)
def matrix_power(input: Tensor, n: int) -> Tensor:
    """Multiply each matrix by itself ``n`` times."""
    return products.matrix_power(input, n)


@op(names=rules.keep)
def matrix_exp(input: Tensor) -> Tensor:
    """Return the exponential of each matrix."""
    return products.matrix_exp(input)


@op(gpu_autocast=WIDEST, names=rules.unify_along)
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """Return cross products along ``dim``, which is by default the first of size 3."""
    if dim is None and 3 not in input.shape:
        raise RuntimeError(f"cross: no dim of {list(input.shape)} has size 3")
    return products.cross(input, other, dim=input.shape.index(3) if dim is None else dim)


@op(forms=FUNCTION, autocast=BY_PARTS, gpu_autocast=LOWER, names=linalg_rules.chain)
def chain_matmul(*matrices: Tensor) -> Tensor:
    """Multiply matrices in the cheapest order."""
    if not all(isinstance(each, Tensor) for each in matrices):
        raise TypeError("chain_matmul: expected tensors")
    if {each.ndim for each in matrices} != {2}:
        raise RuntimeError("chain_matmul: expected one or more matrices")
    return matrices[0].clone() if len(matrices) == 1 else products.multi_dot(matrices)
