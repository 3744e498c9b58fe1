"""Maps with known inverses and Jacobians, which turn one distribution into another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight import _surface, linalg
from rushlight._core import dtypes, shapes
from rushlight._core.shapes import Size
from rushlight._ops import factories
from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints, utils
from rushlight.distributions._transform_base import (
    CatTransform,
    ComposeTransform,
    IndependentTransform,
    StackTransform,
    Transform,
    _InverseTransform,
    check_rank,
    with_event_dim,
)
from rushlight.distributions.distribution import Distribution
from rushlight.nn import functional as F

__all__ = [
    "AbsTransform", "AffineTransform", "CatTransform", "ComposeTransform", "CorrCholeskyTransform",
    "CumulativeDistributionTransform", "ExpTransform", "IndependentTransform",
    "LowerCholeskyTransform", "PositiveDefiniteTransform", "PowerTransform", "ReshapeTransform",
    "SigmoidTransform", "SoftmaxTransform", "SoftplusTransform", "StackTransform",
    "StickBreakingTransform", "TanhTransform", "Transform", "identity_transform",
]  # fmt: skip

identity_transform = ComposeTransform([])


class _Rising(Transform):
    """An increasing function of each real number."""

    domain = constraints.real
    bijective = True
    sign = 1
    _compared = ()


class ExpTransform(_Rising):
    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


def _strictly_inside(share: Tensor) -> Tensor:
    limits = dtypes.finfo(share.dtype)
    return share.clamp(limits.tiny, 1 - limits.eps)


class SigmoidTransform(_Rising):
    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return _strictly_inside(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        y = _strictly_inside(y)
        return y.log() - (-y).log1p()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x) + F.logsigmoid(-x)


class SoftplusTransform(_Rising):
    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return F.softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x)


def _log_tanh_slope(x: Tensor) -> Tensor:
    """Return log(1 - tanh(x)**2), which stays finite where tanh has rounded to 1."""
    return 2 * (math.log(2) - x + F.logsigmoid(2 * x))


class TanhTransform(_Rising):
    """Results can round to 1, whose inverse is infinite, so use it with ``cache_size=1``."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _log_tanh_slope(x)


class AbsTransform(Transform):
    domain, codomain = constraints.real, constraints.positive
    _compared = ()

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


def _broadcast_with(shape: Sequence[int], *parameters: Tensor | float) -> Size:
    others = (each.shape for each in parameters if isinstance(each, Tensor))
    return Size(shapes.broadcast(tuple(shape), *others))


class PowerTransform(Transform):
    domain = codomain = constraints.positive
    bijective = True
    sign = property(lambda self: self.exponent.sign())
    _compared = ("exponent",)

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = utils.broadcast_all(exponent)

    def _call(self, x: Tensor) -> Tensor:
        return x.pow(self.exponent)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.pow(1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.exponent * y / x).abs().log()

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return _broadcast_with(shape, self.exponent)

    inverse_shape = forward_shape


class AffineTransform(Transform):
    """Gives ``loc + scale * x``. The last ``event_dim`` dims are one event."""

    bijective = True
    event_dim = property(lambda self: self._event_dim)
    domain = codomain = property(lambda self: with_event_dim(constraints.real, self.event_dim))
    _compared = ("loc", "scale")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale, self._event_dim = loc, scale, event_dim

    @property
    def sign(self) -> Any:
        scale = self.scale
        return scale.sign() if isinstance(scale, Tensor) else int(scale > 0) - int(scale < 0)

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        scale = self.scale
        terms = (
            scale.abs().log() if isinstance(scale, Tensor) else x.new_full((), math.log(abs(scale)))
        )
        return utils._sum_rightmost(utils.broadcast_all(terms, x)[0], self.event_dim)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return _broadcast_with(shape, self.loc, self.scale)

    inverse_shape = forward_shape


class CumulativeDistributionTransform(Transform):
    """Maps samples of ``distribution`` to uniform ones."""

    domain = property(lambda self: self.distribution.support)
    codomain = constraints.unit_interval
    bijective = True
    sign = 1

    def __init__(self, distribution: Distribution, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)


class ReshapeTransform(Transform):
    """Reshapes the last dims from ``in_shape`` to ``out_shape``."""

    bijective = True

    def __init__(
        self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError(f"ReshapeTransform: {in_shape} and {out_shape} differ in size")
        self.domain = constraints.independent(constraints.real, len(self.in_shape))
        self.codomain = constraints.independent(constraints.real, len(self.out_shape))

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[: x.ndim - len(self.in_shape)] + self.out_shape)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(y.shape[: y.ndim - len(self.out_shape)] + self.in_shape)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        count = len(self.in_shape)
        return utils._named_after(x, x.new_zeros(x.shape[: x.ndim - count]), count)

    def _without(self, shape: Sequence[int], end: Size) -> Size:
        cut = len(check_rank(self, shape, len(end))) - len(end)
        if tuple(shape[cut:]) != end:
            raise ValueError(f"ReshapeTransform: sizes {list(shape)} do not end in {list(end)}")
        return Size(shape[:cut])

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return self._without(shape, self.in_shape) + self.out_shape

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return self._without(shape, self.out_shape) + self.in_shape


class SoftmaxTransform(Transform):
    """Onto the simplex, treating all coordinates alike. It is not one-to-one."""

    domain, codomain = constraints.real_vector, constraints.simplex
    _compared = ()

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return check_rank(self, shape, 1)

    inverse_shape = forward_shape


def _log_pieces_left(x: Tensor) -> Tensor:
    """The shift that makes zeros break a stick into equal pieces."""
    return factories.arange(x.shape[-1], 0, -1, dtype=x.dtype, device=x.device).log()


class StickBreakingTransform(Transform):
    """One-to-one onto a simplex of one more coordinate: each takes a share of what is left."""

    domain, codomain = constraints.real_vector, constraints.simplex
    bijective = True
    _compared = ()

    def _call(self, x: Tensor) -> Tensor:
        shares = _strictly_inside((x - _log_pieces_left(x)).sigmoid())
        return F.pad(shares, (0, 1), value=1) * F.pad((1 - shares).cumprod(-1), (1, 0), value=1)

    def _inverse(self, y: Tensor) -> Tensor:
        pieces = y[..., :-1]
        left = (1 - pieces.cumsum(-1)).clamp(min=dtypes.finfo(y.dtype).tiny)
        return pieces.log() - left.log() + _log_pieces_left(pieces)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (y[..., :-1].log() + F.logsigmoid(_log_pieces_left(x) - x)).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return check_rank(self, shape, 1)[:-1] + (shape[-1] + 1,)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return check_rank(self, shape, 1)[:-1] + (shape[-1] - 1,)


class LowerCholeskyTransform(Transform):
    """Keeps the lower triangle, and exponentiates the diagonal."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.lower_cholesky
    _compared = ()

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()


class PositiveDefiniteTransform(Transform):
    """Gives the matrix whose Cholesky factor ``LowerCholeskyTransform`` gives."""

    domain, codomain = LowerCholeskyTransform.domain, constraints.positive_definite
    _compared = ()

    def _call(self, x: Tensor) -> Tensor:
        factor = LowerCholeskyTransform()(x)
        return utils._named_after(x, factor @ utils._unnamed(factor).mT)

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform().inv(linalg.cholesky(y))


def _square_left(factor: Tensor) -> Tensor:
    """Return what is left of each row's unit squared length before each of its elements."""
    return F.pad(1 - factor.square().cumsum(-1)[..., :-1], (1, 0), value=1)


class CorrCholeskyTransform(Transform):
    """One-to-one onto Cholesky factors of correlation matrices, through partial correlations."""

    domain, codomain = constraints.real_vector, constraints.corr_cholesky
    bijective = True
    _compared = ()

    def _call(self, x: Tensor) -> Tensor:
        eps = dtypes.finfo(x.dtype).eps
        partial = utils.vec_to_tril_matrix(x.tanh().clamp(eps - 1, 1 - eps), -1)
        left = F.pad((1 - partial.square()).sqrt().cumprod(-1)[..., :-1], (1, 0), value=1)
        return (partial + factories.eye(partial.shape[-1], dtype=x.dtype, device=x.device)) * left

    def _inverse(self, y: Tensor) -> Tensor:
        left = utils.tril_matrix_to_vec(_square_left(y), -1)
        return (utils.tril_matrix_to_vec(y, -1) / left.sqrt()).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        left = utils.tril_matrix_to_vec(_square_left(y), -1)
        return (left.log() / 2 + _log_tanh_slope(x)).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return check_rank(self, shape, 1)[:-1] + (utils._triangle_side(shape[-1], -1),) * 2

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        batch, size = check_rank(self, shape, 2)[:-2], shape[-1]
        if shape[-2] != size:
            raise ValueError(f"CorrCholeskyTransform: sizes {list(shape)} are not square")
        return batch + (size * (size - 1) // 2,)


_surface.claim(__name__, globals(), [*__all__, _InverseTransform.__name__])
