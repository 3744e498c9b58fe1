"""A multivariate normal distribution whose covariance is diagonal plus low rank."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight import linalg
from rushlight._core import shapes
from rushlight._tensor.tensor import Tensor
from rushlight.distributions import _gaussian, constraints
from rushlight.distributions.utils import _unnamed, lazy_property

__all__ = ["LowRankMultivariateNormal"]


class LowRankMultivariateNormal(_gaussian.Gaussian):
    """Has the covariance ``cov_factor @ cov_factor.mT + diag(cov_diag)``.

    By the Woodbury identity, only a matrix of the size of the rank is ever factored.
    """

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    _batched = tuple(arg_constraints)

    def __init__(
        self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None
    ) -> None:
        event = loc.shape[-1:]
        found = (
            f"LowRankMultivariateNormal: loc {list(loc.shape)}, cov_factor "
            f"{list(cov_factor.shape)} and cov_diag {list(cov_diag.shape)}"
        )
        if not event or cov_factor.shape[-2:-1] != event or cov_diag.shape[-1:] != event:
            raise ValueError(f"{found} must end in the sizes (n), (n, rank) and (n)")
        try:
            batch = shapes.broadcast(loc.shape[:-1], cov_factor.shape[:-2], cov_diag.shape[:-1])
        except RuntimeError as error:
            raise ValueError(f"{found} have batches that do not broadcast") from error
        self._set_loc(loc, batch, cov_factor, cov_diag)
        self.cov_diag = cov_diag.expand(*batch, -1)
        self.cov_factor = cov_factor.expand(*batch, -1, -1)
        cov_factor, cov_diag = _unnamed(cov_factor), _unnamed(cov_diag)
        self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag = cov_factor, cov_diag
        super().__init__(batch, event, validate_args)
        inner = self._weighted_rows() @ cov_factor
        self._capacitance_tril = linalg.cholesky(inner + _gaussian.identity_like(inner))

    @lazy_property
    def variance(self) -> Tensor:
        factor, diagonal = self._covariance_parts()
        return self._like_loc(factor.square().sum(-1) + diagonal)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        factor, diagonal = self._covariance_parts()
        return self._for_batch(factor @ factor.mT + diagonal.diag_embed())

    @lazy_property
    def precision_matrix(self) -> Tensor:
        correction = self._correction()
        diagonal = self._unbroadcasted_cov_diag.reciprocal().diag_embed()
        return self._for_batch(diagonal - correction.mT @ correction)

    @lazy_property
    def scale_tril(self) -> Tensor:
        # Dividing out the diagonal first leaves no eigenvalue below 1, so this cannot fail.
        factor, diagonal = self._covariance_parts()
        root = diagonal.sqrt().unsqueeze(-1)
        outer = (factor / root) @ (factor / root).mT
        return self._for_batch(root * linalg.cholesky(outer + _gaussian.identity_like(outer)))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        factor, diagonal = self._covariance_parts()
        common = self.loc.new_empty(shape[:-1] + factor.shape[-1:]).normal_()
        separate = self.loc.new_empty(shape).normal_()
        return self.loc + _gaussian.times_vector(factor, common) + diagonal.sqrt() * separate

    def _weighted_rows(self) -> Tensor:
        return self._unbroadcasted_cov_factor.mT / self._unbroadcasted_cov_diag.unsqueeze(-2)

    def _correction(self) -> Tensor:
        """Return C, for which the precision is ``diag(1 / cov_diag) - C.mT @ C``."""
        return _gaussian.whitened(self._capacitance_tril, self._weighted_rows())

    def _log_det(self) -> Tensor:
        diagonal = self._unbroadcasted_cov_diag.log().sum(-1)
        return diagonal + _gaussian.log_det_of_product(self._capacitance_tril)

    def _squared_distance(self, offset: Tensor) -> Tensor:
        explained = _gaussian.times_vector(self._correction(), offset).square().sum(-1)
        return (offset.square() / self._unbroadcasted_cov_diag).sum(-1) - explained

    def _covariance_parts(self) -> tuple[Tensor, Tensor]:
        return self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag

    def _precision_diagonal(self) -> Tensor:
        return self._unbroadcasted_cov_diag.reciprocal() - self._correction().square().sum(-2)
