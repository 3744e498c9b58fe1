"""The multivariate normal distribution."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight import linalg
from rushlight._core import shapes
from rushlight._tensor.tensor import Tensor
from rushlight.distributions import _gaussian, constraints
from rushlight.distributions.utils import _unnamed, lazy_property

__all__ = ["MultivariateNormal"]


def _factor_of_inverse(precision: Tensor) -> Tensor:
    """Factoring with rows and columns reversed gives U @ U.mT, and the inverse of U.mT is lower."""
    lower = linalg.cholesky(precision.flip(-2, -1)).flip(-2, -1).mT
    return _gaussian.whitened(lower, _gaussian.identity_like(lower))


class MultivariateNormal(_gaussian.Gaussian):
    """Takes its covariance, the inverse of that, or its lower Cholesky factor (the cheapest)."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    _batched = tuple(arg_constraints)

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        forms = {
            "covariance_matrix": covariance_matrix,
            "precision_matrix": precision_matrix,
            "scale_tril": scale_tril,
        }
        given = [(name, matrix) for name, matrix in forms.items() if matrix is not None]
        if len(given) != 1:
            raise ValueError(f"MultivariateNormal: pass exactly one of {', '.join(forms)}")
        name, matrix = given[0]
        if loc.ndim < 1 or matrix.ndim < 2:
            raise ValueError(f"MultivariateNormal: loc needs at least one dim, and {name} two")
        batch = shapes.broadcast(loc.shape[:-1], matrix.shape[:-2])
        self._set_loc(loc, batch, matrix)
        setattr(self, name, matrix.expand(*batch, -1, -1))
        super().__init__(batch, loc.shape[-1:], validate_args)
        matrix = _unnamed(matrix)
        if covariance_matrix is not None:
            matrix = linalg.cholesky(matrix)
        elif precision_matrix is not None:
            matrix = _factor_of_inverse(matrix)
        self._unbroadcasted_scale_tril = matrix

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._for_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        factor = self._unbroadcasted_scale_tril
        return self._for_batch(factor @ factor.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        inverse = self._inverse_factor()
        return self._for_batch(inverse.mT @ inverse)

    @property
    def variance(self) -> Tensor:
        return self._like_loc(self._unbroadcasted_scale_tril.square().sum(-1))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        return self.loc + _gaussian.times_vector(self._unbroadcasted_scale_tril, noise)

    def _inverse_factor(self) -> Tensor:
        factor = self._unbroadcasted_scale_tril
        return _gaussian.whitened(factor, _gaussian.identity_like(factor))

    def _log_det(self) -> Tensor:
        return _gaussian.log_det_of_product(self._unbroadcasted_scale_tril)

    def _squared_distance(self, offset: Tensor) -> Tensor:
        return _gaussian.whitened_square(self._unbroadcasted_scale_tril, offset)

    def _covariance_parts(self) -> tuple[Tensor, Tensor | None]:
        return self._unbroadcasted_scale_tril, None

    def _precision_diagonal(self) -> Tensor:
        return self._inverse_factor().square().sum(-2)
