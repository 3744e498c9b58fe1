"""Ready-made constraints on a weight."""

from __future__ import annotations

import functools
from typing import Any, TypeVar

from rushlight._core import dtypes
from rushlight._ops import table
from rushlight._ops.copies import cat
from rushlight._ops.factories import eye
from rushlight._ops.standardization import norm_except_dim
from rushlight._tensor import naming
from rushlight._tensor.tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.nn.modules.module import Module
from rushlight.nn.utils import _derived
from rushlight.nn.utils.parametrize import register_parametrization

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]

M = TypeVar("M", bound=Module)
_FIRST_ITERATIONS = 15
_linalg = table.namespaces["linalg"]


def _tensor_of(module: Module, name: str) -> Tensor:
    if not isinstance(found := getattr(module, name, None), Tensor):
        raise ValueError(f"{module._get_name()} has no parameter or buffer {name!r}")
    return found


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return weight_v * (weight_g / norm_except_dim(weight_v, 2, self.dim))

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return norm_except_dim(weight, 2, self.dim), weight


def _rename_hook_entries(name: str, state_dict: Any, prefix: str, *rest: Any) -> None:
    """Accept a state dict that was saved with ``nn.utils.weight_norm``."""
    keys = [f"{prefix}{name}_{part}" for part in "gv"]
    if all(key in state_dict for key in keys):
        for at, key in enumerate(keys):
            state_dict[f"{prefix}parametrizations.{name}.original{at}"] = state_dict.pop(key)


def weight_norm(module: M, name: str = "weight", dim: int | str | None = 0) -> M:
    """Give each slice along ``dim`` a learned length. None or -1 gives the whole weight one."""
    function = _WeightNorm(_derived.position(module, name, dim))
    register_parametrization(module, name, function, unsafe=True)
    module._register_load_state_dict_pre_hook(functools.partial(_rename_hook_entries, name))
    return module


class _SpectralNorm(Module):
    def __init__(
        self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        super().__init__()
        if not -weight.ndim <= dim < weight.ndim:
            raise IndexError(f"dim {dim} is out of range for a weight of {weight.ndim} dims")
        if n_power_iterations <= 0:
            raise ValueError(f"n_power_iterations must be positive, not {n_power_iterations}")
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim % weight.ndim, eps
        if weight.ndim > 1:
            matrix = _derived.as_matrix(weight, self.dim)
            for name, vector in zip(("_u", "_v"), _derived.random_units(matrix, eps)):
                self.register_buffer(name, vector)
            self._refine(matrix, _FIRST_ITERATIONS)

    def _refine(self, matrix: Tensor, iterations: int) -> None:
        with no_grad():
            for _ in range(iterations):
                self._u.copy_(_derived.unit(matrix @ self._v, self.eps))
                self._v.copy_(_derived.unit(matrix.conj().t() @ self._u, self.eps))

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return _derived.unit(weight, self.eps)
        matrix = _derived.as_matrix(weight, self.dim)
        self._refine(matrix, self.n_power_iterations if self.training else 0)
        # The copies let a second call come before the first one's backward pass.
        return weight / (self._u.clone().conj() @ (matrix @ self._v.clone()))

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | str | None = None,
) -> M:
    """Keep the weight's largest singular value near 1. Each read in training refines it."""
    weight, dim = _tensor_of(module, name), _derived.output_dim(module, name, dim)
    function = _SpectralNorm(weight, n_power_iterations, dim, eps)
    return register_parametrization(module, name, function)


def _identity(rows: int, columns: int, like: Tensor) -> Tensor:
    return eye(rows, columns, dtype=like.dtype, device=like.device)


def _skew(tall: Tensor) -> Tensor:
    """Return the square skew-symmetric matrix whose first columns have this lower triangle."""
    *batch, rows, columns = tall.shape
    lower = cat([tall.tril(), tall.new_zeros(*batch, rows, rows - columns)], -1)
    return lower - lower.mH


def _by_exponential(tall: Tensor) -> Tensor:
    return _linalg["matrix_exp"](_skew(tall))[..., : tall.shape[-1]]


def _by_cayley(tall: Tensor) -> Tensor:
    half, identity = _skew(tall) / 2, _identity(tall.shape[-2], tall.shape[-2], tall)
    return _linalg["solve"](identity - half, identity + half)[..., : tall.shape[-1]]


def _by_reflections(tall: Tensor) -> Tensor:
    """The columns below the diagonal give the reflections, and the diagonal holds fixed signs."""
    below, signs = tall.tril(-1), tall.diagonal(0, -2, -1).int()
    factors = 2 / (1 + below.square().sum(-2))
    return _linalg["householder_product"](below, factors) * signs.unsqueeze(-2)


_MAPS = {"matrix_exp": _by_exponential, "cayley": _by_cayley, "householder": _by_reflections}


def _as_reflections(tall: Tensor) -> Tensor:
    packed, factors = tall.geqrf()
    diagonal = packed.diagonal(0, -2, -1)
    # A factor of zero means no reflection, where ``_by_reflections`` makes one that flips a sign.
    diagonal.copy_(diagonal.sign().where(factors != 0, -diagonal.sign()))
    return packed


def _completed(tall: Tensor) -> Tensor:
    """Return a square orthogonal matrix whose first columns span what ``tall``'s do."""
    *batch, rows, columns = tall.shape
    if rows > columns:
        tall = cat([tall, tall.new_empty(*batch, rows, rows - columns).normal_()], -1)
    elif (tall.mH @ tall).allclose(
        _identity(rows, rows, tall), atol=10 * rows * dtypes.finfo(tall.dtype).eps
    ):
        return tall.clone()
    q, r = _linalg["qr"](tall)
    return q * r.diagonal(0, -2, -1).sgn().unsqueeze(-2)


class _Orthogonal(Module):
    """With a trivialization, the map gives a rotation of the buffer ``base``."""

    def __init__(self, weight: Tensor, orthogonal_map: str, use_trivialization: bool) -> None:
        super().__init__()
        if weight.is_complex() and orthogonal_map == "householder":
            raise ValueError("the householder map does not take complex weights")
        self.shape, self.orthogonal_map = weight.shape, orthogonal_map
        self.is_wide = weight.shape[-2] < weight.shape[-1]
        if use_trivialization:
            self.register_buffer("base", None)

    def _turned(self, matrix: Tensor) -> Tensor:
        return matrix.mT if self.is_wide else matrix

    def forward(self, free: Tensor) -> Tensor:
        with naming.ignored():
            result = _MAPS[self.orthogonal_map](self._turned(free))
            result = self._turned(self.base @ result if "base" in self._buffers else result)
        return naming.set_names(result, free._names)

    @naming.ignored()
    def right_inverse(self, value: Tensor) -> Tensor:
        if value.shape != self.shape:
            raise ValueError(f"expected sizes {list(self.shape)}, not {list(value.shape)}")
        if "base" in self._buffers:
            self.register_buffer("base", _completed(self._turned(value)))
            # Every map takes this to the identity.
            return -_identity(*value.shape[-2:], value).expand(value.shape)  # type: ignore[call-arg]
        if self.orthogonal_map != "householder":
            raise NotImplementedError("only the householder map can be assigned to without a base")
        return self._turned(_as_reflections(self._turned(value)))


def orthogonal(
    module: M,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> M:
    """Keep a matrix's columns orthonormal, or its rows if they are fewer.

    ``orthogonal_map`` is "matrix_exp", "cayley" or "householder".
    """
    weight = _tensor_of(module, name)
    if weight.ndim < 2:
        raise ValueError(f"expected a matrix or a batch of them, not {weight.ndim} dims")
    if orthogonal_map is None:
        is_square = weight.shape[-2] == weight.shape[-1]
        orthogonal_map = "matrix_exp" if is_square or weight.is_complex() else "householder"
    if orthogonal_map not in _MAPS:
        raise ValueError(f"orthogonal_map is one of {list(_MAPS)}, not {orthogonal_map!r}")
    function = _Orthogonal(weight, orthogonal_map, use_trivialization)
    return register_parametrization(module, name, function, unsafe=True)
