"""What the two multivariate normal distributions share."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight import linalg
from rushlight._core import shapes
from rushlight._core.names import unified
from rushlight._ops import factories
from rushlight._ops.named import explaining
from rushlight._tensor import naming
from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _named_after, _unnamed


def times_vector(matrix: Tensor, vector: Tensor) -> Tensor:
    return (vector.unsqueeze(-2) @ matrix.mT).squeeze(-2)


def whitened(factor: Tensor, columns: Tensor) -> Tensor:
    return linalg.solve_triangular(factor, columns, upper=False)


def identity_like(matrix: Tensor) -> Tensor:
    return factories.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)


def log_det_of_product(factor: Tensor) -> Tensor:
    """Return the log-determinant of ``factor @ factor.mT``, for a triangular factor."""
    return 2 * factor.diagonal(0, -2, -1).log().sum(-1)


def whitened_square(factor: Tensor, vectors: Tensor) -> Tensor:
    """Return the squared length of ``inverse(factor) @ vector`` for each vector.

    Vectors that share a factor become the columns of one system, so no factor is copied.
    """
    batch = shapes.broadcast(factor.shape[:-2], vectors.shape[:-1])
    size, rank = vectors.shape[-1], len(batch)
    padded = (1,) * (rank + 2 - factor.ndim) + factor.shape[:-2]
    own = [dim for dim in range(rank) if padded[dim] != 1]
    shared = [dim for dim in range(rank) if padded[dim] == 1]
    systems, repeats = ([batch[dim] for dim in dims] for dims in (own, shared))
    columns = vectors.expand(*batch, size).permute(*own, rank, *shared)
    columns = columns.reshape(*systems, size, math.prod(repeats))
    squares = whitened(factor.reshape(*systems, size, size), columns).square().sum(-2)
    return squares.reshape(systems + repeats).permute(shapes.inverse((*own, *shared)))


class Gaussian(Distribution):
    """A normal distribution of vectors. Subclasses say how the covariance is held.

    They hold it without names, which a square matrix would have to repeat. ``loc`` has them all.
    """

    support = constraints.real_vector
    has_rsample = True
    loc: Tensor

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def _log_det(self) -> Tensor:
        """Of the covariance."""
        raise NotImplementedError

    def _squared_distance(self, offset: Tensor) -> Tensor:
        """Return ``offset @ precision @ offset`` for each vector."""
        raise NotImplementedError

    def _covariance_parts(self) -> tuple[Tensor, Tensor | None]:
        """Return W and d, for which the covariance is ``W @ W.mT + diag(d)``."""
        raise NotImplementedError

    def _precision_diagonal(self) -> Tensor:
        raise NotImplementedError

    def _set_loc(self, loc: Tensor, batch: Sequence[int], matrix: Tensor, *vectors: Tensor) -> None:
        """The rows of ``matrix`` are paired with the elements of ``loc``, as are ``vectors``."""
        self.loc = loc.expand(*batch, -1)
        if any(each._names for each in (loc, matrix, *vectors)):
            with explaining(type(self).__name__, loc, matrix, *vectors):
                names = unified(self.loc.names, matrix.names[:-1], *(x.names for x in vectors))
            self.loc = naming.with_names(self.loc, names)

    def _for_batch(self, matrix: Tensor) -> Tensor:
        return _named_after(self.loc, matrix.expand(self.batch_shape + matrix.shape[-2:]), added=1)

    def _like_loc(self, vectors: Tensor) -> Tensor:
        return _named_after(self.loc, vectors.expand(self._extended_shape()))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        constant = self.event_shape[0] * math.log(math.tau)
        offset = value - self.loc
        distance = _named_after(offset, self._squared_distance(_unnamed(offset)), dropped=1)
        return -0.5 * (distance + self._log_det() + constant)

    def entropy(self) -> Tensor:
        constant = self.event_shape[0] * (1 + math.log(math.tau))
        entropy = (0.5 * (self._log_det() + constant)).expand(self.batch_shape)
        return _named_after(self.loc, entropy, dropped=1)
