"""Find a transform from unconstrained numbers onto the set that a constraint describes.

``biject_to`` gives a one-to-one map with a Jacobian. ``transform_to`` may give one that has more
inputs than it needs, but suits gradient descent better.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints, transforms
from rushlight.distributions.transforms import AffineTransform, ComposeTransform, Transform

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]

Factory = Callable[[Any], Transform]


class ConstraintRegistry:
    """Maps each class of constraint to a function that makes its transform."""

    def __init__(self) -> None:
        self._registry: dict[type, Factory] = {}

    def register(self, constraint: Any, factory: Factory | None = None) -> Any:
        """Add ``factory`` for a constraint or its class. Without one, act as a decorator."""
        if factory is None:
            return lambda factory: self.register(constraint, factory)
        kind = constraint if isinstance(constraint, type) else type(constraint)
        if not issubclass(kind, constraints.Constraint):
            raise TypeError(f"register: expected a constraint or its class, not {constraint!r}")
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: constraints.Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"no transform is registered for {constraint!r}")
        return self._registry[type(constraint)](constraint)


def _above(constraint: Any) -> Transform:
    return ComposeTransform([transforms.ExpTransform(), AffineTransform(constraint.lower_bound, 1)])


def _below(constraint: Any) -> Transform:
    return ComposeTransform(
        [transforms.ExpTransform(), AffineTransform(constraint.upper_bound, -1)]
    )


def _between(constraint: Any) -> Transform:
    low, high = constraint.lower_bound, constraint.upper_bound
    if not isinstance(high - low, Tensor) and (low, high) == (0, 1):
        return transforms.SigmoidTransform()
    return ComposeTransform([transforms.SigmoidTransform(), AffineTransform(low, high - low)])


def _with_common_entries() -> ConstraintRegistry:
    find = ConstraintRegistry()
    find.register(constraints.real, lambda _: transforms.identity_transform)
    find.register(constraints.greater_than, _above)
    find.register(constraints.greater_than_eq, _above)
    find.register(constraints.less_than, _below)
    find.register(constraints.interval, _between)
    find.register(constraints.half_open_interval, _between)
    find.register(constraints.corr_cholesky, lambda _: transforms.CorrCholeskyTransform())

    @find.register(constraints.independent)
    def independent(given: Any) -> Transform:
        base = find(given.base_constraint)
        return transforms.IndependentTransform(base, given.reinterpreted_batch_ndims)

    @find.register(constraints.cat)
    def cat(given: Any) -> Transform:
        return transforms.CatTransform(map(find, given.cseq), given.dim, given.lengths)

    @find.register(constraints.stack)
    def stack(given: Any) -> Transform:
        return transforms.StackTransform(map(find, given.cseq), given.dim)

    return find


biject_to = _with_common_entries()
biject_to.register(constraints.simplex, lambda _: transforms.StickBreakingTransform())

transform_to = _with_common_entries()
transform_to.register(constraints.simplex, lambda _: transforms.SoftmaxTransform())
transform_to.register(constraints.lower_cholesky, lambda _: transforms.LowerCholeskyTransform())
for _matrices in (constraints.positive_definite, constraints.positive_semidefinite):
    transform_to.register(_matrices, lambda _: transforms.PositiveDefiniteTransform())
