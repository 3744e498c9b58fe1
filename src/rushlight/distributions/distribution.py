"""The base of all distributions."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from rushlight._core import shapes
from rushlight._core.shapes import Size
from rushlight._tensor.tensor import Tensor
from rushlight.autograd.grad_mode import no_grad
from rushlight.distributions import constraints
from rushlight.distributions.utils import _named_after, _unnamed, lazy_property

__all__ = ["Distribution"]


class Distribution:
    """A batch of distributions. Samples have the sizes ``sample + batch + event``."""

    has_rsample: Any = False
    has_enumerate_support: Any = False
    _validate_args = __debug__
    # The attributes, tensors or distributions, whose leading dims are the batch's.
    _batched: tuple[str, ...] = ()

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            self._validate_parameters()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Say whether parameters and samples are checked. A check has to read the data."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args: expected True or False, not {value!r}")
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        return self._event_shape

    @property
    def arg_constraints(self) -> Any:
        """The constraint on each parameter, by name."""
        raise self._missing("arg_constraints")

    @property
    def support(self) -> Any:
        """The constraint that samples satisfy."""
        raise self._missing("support")

    @property
    def mean(self) -> Tensor:
        raise self._missing("mean")

    @property
    def mode(self) -> Tensor:
        raise self._missing("mode")

    @property
    def variance(self) -> Tensor:
        raise self._missing("variance")

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Return samples that have no gradient."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Return samples through which gradients reach the parameters."""
        raise self._missing("rsample")

    def sample_n(self, n: int) -> Tensor:
        warnings.warn("sample_n(n) is an old spelling of sample((n,))", FutureWarning, stacklevel=2)
        return self.sample((n,))

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the logarithm of the density, or of the mass, at ``value``."""
        raise self._missing("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of a sample that is at most ``value``."""
        raise self._missing("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """Return the quantile at which ``cdf`` is ``value``."""
        raise self._missing("icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Return every possible value along dim 0. Batch dims have size 1 unless ``expand``."""
        raise self._missing("enumerate_support")

    def entropy(self) -> Tensor:
        raise self._missing("entropy")

    def perplexity(self) -> Tensor:
        return self.entropy().exp()

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        """Return this distribution over a larger batch, without copying its parameters.

        A subclass with its own ``__init__`` passes the object to fill in as ``_instance``.
        """
        if not self._batched:
            raise self._missing("expand")
        builtin = next(x for x in type(self).__mro__ if x.__module__.startswith(__package__))
        new = self._get_checked_instance(builtin, _instance)
        batch_shape, rank = Size(batch_shape), len(self._batch_shape)
        for name, value in vars(self).items():
            if name in self._batched:
                sizes = value.shape if isinstance(value, Tensor) else value.batch_shape
                vars(new)[name] = value.expand(batch_shape + sizes[rank:])
            elif not self._is_lazy(name):
                vars(new).setdefault(name, value)
        new._batch_shape = batch_shape
        return new

    def __repr__(self) -> str:
        given = {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}
        shown = (f"{name}: {x if x.numel() == 1 else x.shape}" for name, x in given.items())
        return f"{type(self).__name__}({', '.join(shown)})"

    def _missing(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {name}")

    def _is_lazy(self, name: str) -> bool:
        return isinstance(getattr(type(self), name, None), lazy_property)

    def _get_checked_instance(self, cls: Any, _instance: Any = None) -> Any:
        if _instance is not None:
            return _instance
        if type(self).__init__ is not cls.__init__:
            raise NotImplementedError(
                f"{type(self).__name__} has its own __init__, so it needs its own expand"
            )
        return object.__new__(type(self))

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _enumerated(self, values: Tensor, expand: bool, parameter: Tensor) -> Tensor:
        """Put the batch dims, named as in ``parameter``, after the first dim of ``values``."""
        sizes = (len(values), *[1] * len(self._batch_shape), *self._event_shape)
        values = _named_after(
            parameter, _unnamed(values).view(sizes), parameter.ndim + 1 - len(sizes)
        )
        return values.expand(self._extended_shape((-1,))) if expand else values

    def _declared(self, name: str) -> Any:
        try:
            return getattr(self, name)
        except NotImplementedError:
            message = f"{type(self).__name__} has no {name} to validate against"
            warnings.warn(f"{message}; define it, or pass validate_args=False", stacklevel=4)
            return None

    def _validate_parameters(self) -> None:
        for name, constraint in (self._declared("arg_constraints") or {}).items():
            is_derived = name not in vars(self) and self._is_lazy(name)
            if not (is_derived or constraints.is_dependent(constraint)):
                self._require(constraint, getattr(self, name), f"parameter {name}")

    def _validate_sample(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise ValueError(
                f"{type(self).__name__}: expected a Tensor, not {type(value).__name__}"
            )
        event, whole = self._event_shape, self._extended_shape()
        try:
            shapes.broadcast(value.shape, whole)
            fits = value.shape[value.ndim - len(event) :] == event
        except RuntimeError:
            fits = False
        if not fits:
            raise ValueError(
                f"{type(self).__name__}: a value of sizes {list(value.shape)} does not fit the "
                f"batch shape {list(self._batch_shape)} and the event shape {list(event)}"
            )
        if (support := self._declared("support")) is not None:
            self._require(support, value, "value")

    def _check_value(self, value: Tensor) -> None:
        if self._validate_args:
            self._validate_sample(value)

    def _require(self, constraint: constraints.Constraint, value: Any, role: str) -> None:
        holds: Any = constraint.check(value)
        if isinstance(holds, Tensor):
            holds = holds.is_meta or holds.all()
        if not holds:
            raise ValueError(
                f"{type(self).__name__}: the {role} must satisfy the constraint {constraint}, "
                f"but has invalid values:\n{value}"
            )
