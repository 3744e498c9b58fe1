"""The base of all transforms, and the transforms that are made of others."""

from __future__ import annotations

import copy
import math
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

from rushlight._core.shapes import Size
from rushlight._ops import copies, factories
from rushlight._tensor.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.utils import _sum_rightmost


class Transform:
    """A map with a known inverse and Jacobian. Subclasses define ``_call`` and ``_inverse``.

    With ``cache_size=1`` the latest pair is remembered, so that inverting a result is exact.
    """

    bijective: Any = False
    domain: Any
    codomain: Any
    # The attributes that decide equality. With None, a transform equals only itself.
    _compared: tuple[str, ...] | None = None

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, not {cache_size}")
        self._cache_size = cache_size
        self._cached_x_y: tuple[Any, Any] = (None, None)
        self._inv: Any = None  # Weak, since the inverse holds this transform.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_inv": None}

    @property
    def event_dim(self) -> int:
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("event_dim is ambiguous: read it from the domain or the codomain")
        return self.domain.event_dim

    @property
    def inv(self) -> Transform:
        inverse = self._inv and self._inv()
        if inverse is None:
            inverse = self._new_inverse()
            self._inv = weakref.ref(inverse)
        return inverse

    @property
    def sign(self) -> Any:
        """1 where the map rises and -1 where it falls."""
        raise NotImplementedError(f"{type(self).__name__} does not define sign")

    def with_cache(self, cache_size: int = 1) -> Transform:
        if cache_size == self._cache_size:
            return self
        twin = copy.copy(self)
        Transform.__init__(twin, cache_size)
        return twin

    def __call__(self, x: Tensor) -> Tensor:
        if not self._cache_size:
            return self._call(x)
        if x is not self._cached_x_y[0]:
            self._cached_x_y = x, self._call(x)
        return self._cached_x_y[1]

    def _inv_call(self, y: Tensor) -> Tensor:
        if not self._cache_size:
            return self._inverse(y)
        if y is not self._cached_x_y[1]:
            self._cached_x_y = self._inverse(y), y
        return self._cached_x_y[0]

    def _new_inverse(self) -> Transform:
        return _InverseTransform(self)

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """Return ``log |det dy/dx|``, given an input and its result."""
        raise NotImplementedError(f"{type(self).__name__} does not define log_abs_det_jacobian")

    def forward_shape(self, shape: Sequence[int]) -> Any:
        """Return the result's sizes, given the input's."""
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Any:
        """Return the input's sizes, given the result's."""
        return shape

    def __eq__(self, other: object) -> bool:
        if self._compared is None or type(other) is not type(self):
            return self is other
        return all(_same(getattr(self, name), getattr(other, name)) for name in self._compared)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def _same(ours: Any, theirs: Any) -> bool:
    equal = ours == theirs
    return bool(equal.all() if isinstance(equal, Tensor) else equal)


class _InverseTransform(Transform):
    _compared = ("_inv",)

    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._inv = transform

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    domain = property(lambda self: self._inv.codomain)
    codomain = property(lambda self: self._inv.domain)
    bijective = property(lambda self: self._inv.bijective)
    sign = property(lambda self: self._inv.sign)
    inv = property(lambda self: self._inv)

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._inv.with_cache(cache_size).inv

    def __call__(self, x: Tensor) -> Tensor:
        return self._inv._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Sequence[int]) -> Any:
        return self._inv.inverse_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Any:
        return self._inv.forward_shape(shape)

    def __repr__(self) -> str:
        return f"_InverseTransform({self._inv})"


def with_event_dim(constraint: constraints.Constraint, event_dim: int) -> constraints.Constraint:
    extra = event_dim - constraint.event_dim
    return constraints.independent(constraint, extra) if extra > 0 else constraint


def added_dims(transform: Transform) -> int:
    return transform.codomain.event_dim - transform.domain.event_dim


def _cached(parts: Iterable[Transform], cache_size: int) -> list[Transform]:
    return [part.with_cache(cache_size) if cache_size else part for part in parts]


class ComposeTransform(Transform):
    """Applies ``parts`` one after another."""

    _compared = ("parts",)

    def __init__(self, parts: Iterable[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = _cached(parts, cache_size)

    bijective = property(lambda self: all(part.bijective for part in self.parts))
    sign = property(lambda self: math.prod(part.sign for part in self.parts))

    @property
    def domain(self) -> constraints.Constraint:
        needed = 0
        for part in reversed(self.parts):
            needed = max(needed - added_dims(part), part.domain.event_dim)
        return with_event_dim(self.parts[0].domain, needed) if self.parts else constraints.real

    @property
    def codomain(self) -> constraints.Constraint:
        dims = self.domain.event_dim + sum(map(added_dims, self.parts))
        return with_event_dim(self.parts[-1].codomain, dims) if self.parts else constraints.real

    def _new_inverse(self) -> Transform:
        inverse = ComposeTransform([part.inv for part in reversed(self.parts)])
        inverse._inv = weakref.ref(self)
        return inverse

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self if cache_size == self._cache_size else ComposeTransform(self.parts, cache_size)

    def __call__(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms, dims = [], self.domain.event_dim
        for count, part in enumerate(self.parts, 1):
            result = y if count == len(self.parts) else part(x)
            term = part.log_abs_det_jacobian(x, result)
            terms.append(_sum_rightmost(term, dims - part.domain.event_dim))
            x, dims = result, dims + added_dims(part)
        return sum(terms[1:], terms[0]) if terms else factories.zeros_like(x)

    def forward_shape(self, shape: Sequence[int]) -> Any:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Any:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape

    def __repr__(self) -> str:
        return "ComposeTransform(\n    " + ",\n    ".join(map(repr, self.parts)) + "\n)"


class IndependentTransform(Transform):
    """Takes ``reinterpreted_batch_ndims`` more dims as one event, and sums the Jacobian's terms."""

    _compared = ("base_transform", "reinterpreted_batch_ndims")

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.base_transform = base_transform.with_cache(cache_size)
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    bijective = property(lambda self: self.base_transform.bijective)
    sign = property(lambda self: self.base_transform.sign)

    @property
    def domain(self) -> constraints.Constraint:
        return constraints.independent(self.base_transform.domain, self.reinterpreted_batch_ndims)

    @property
    def codomain(self) -> constraints.Constraint:
        return constraints.independent(self.base_transform.codomain, self.reinterpreted_batch_ndims)

    def _call(self, x: Tensor) -> Tensor:
        check_rank(self, x.shape, self.domain.event_dim)
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        check_rank(self, y.shape, self.codomain.event_dim)
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = self.base_transform.log_abs_det_jacobian(x, y)
        return _sum_rightmost(terms, self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Sequence[int]) -> Any:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Any:
        return self.base_transform.inverse_shape(shape)

    def __repr__(self) -> str:
        return f"IndependentTransform({self.base_transform}, {self.reinterpreted_batch_ndims})"


def check_rank(transform: Transform, shape: Sequence[int], rank: int) -> Size:
    if len(shape) < rank:
        raise ValueError(f"{type(transform).__name__}: needs {rank} dims, but got {len(shape)}")
    return Size(shape)


class _SideBySide(Transform):
    """Applies each transform to its own part of a tensor."""

    def __init__(self, tseq: Iterable[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = _cached(tseq, cache_size), dim

    bijective = property(lambda self: all(each.bijective for each in self.transforms))

    def _split(self, value: Tensor) -> Sequence[Tensor]:
        raise NotImplementedError

    def _join(self, parts: list[Tensor], like: Tensor) -> Tensor:
        raise NotImplementedError

    def _with_parts(self, *values: Tensor) -> Iterable[tuple[Any, ...]]:
        return zip(self.transforms, *map(self._split, values), strict=True)

    def _call(self, x: Tensor) -> Tensor:
        return self._join([each(part) for each, part in self._with_parts(x)], x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._join([each.inv(part) for each, part in self._with_parts(y)], y)


class CatTransform(_SideBySide):
    """Applies each transform to its own run of ``lengths`` along ``dim``."""

    def __init__(
        self,
        tseq: Iterable[Transform],
        dim: int = 0,
        lengths: Iterable[int] | None = None,
        cache_size: int = 0,
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        self.lengths = [1] * len(self.transforms) if lengths is None else list(lengths)
        self.length = sum(self.lengths)
        self.domain = constraints.cat([x.domain for x in self.transforms], dim, self.lengths)
        self.codomain = constraints.cat([x.codomain for x in self.transforms], dim, self.lengths)

    def _split(self, value: Tensor) -> Sequence[Tensor]:
        return value.split(self.lengths, self.dim)

    def _join(self, parts: list[Tensor], like: Tensor) -> Tensor:
        return copies.cat(parts, self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = [
            _sum_rightmost(each.log_abs_det_jacobian(*parts), self.event_dim - each.event_dim)
            for each, *parts in self._with_parts(x, y)
        ]
        dim = self.dim % x.ndim
        return copies.cat(terms, dim) if dim < x.ndim - self.event_dim else sum(terms[1:], terms[0])


class StackTransform(_SideBySide):
    """Applies each transform to its own slice along ``dim``."""

    domain = property(lambda self: constraints.stack([x.domain for x in self.transforms], self.dim))
    codomain = property(
        lambda self: constraints.stack([x.codomain for x in self.transforms], self.dim)
    )

    def _split(self, value: Tensor) -> Sequence[Tensor]:
        return value.unbind(self.dim)

    def _join(self, parts: list[Tensor], like: Tensor) -> Tensor:
        return copies.stack(parts, self.dim, name=like.names[self.dim])

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self._join(
            [each.log_abs_det_jacobian(*parts) for each, *parts in self._with_parts(x, y)], x
        )
