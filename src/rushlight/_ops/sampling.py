"""Ops that draw from a generator at the call. Nothing is drawn for the meta device."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._core import devices, dtypes, errors, formats, prims, shapes
from rushlight._core.layout import Layout, packed
from rushlight._core.prims import Array
from rushlight._names import rules
from rushlight._ops import distributions, elementwise, factories, generators, hashing, sorting
from rushlight._ops.elementwise import no_slope
from rushlight._ops.generators import Generator
from rushlight._ops.table import FUNCTION, METHOD, op
from rushlight._runtime import recording
from rushlight._tensor import host, writes
from rushlight._tensor.formulas import Signature, formula
from rushlight._tensor.tensor import Tensor, on_value

# Each of _uniform, _normal and so on takes a layout, a generator and its own parameters.
Sampler = Callable[..., Tensor]
_INEXACT = (dtypes.FLOAT, dtypes.COMPLEX)
# What a GPU draws by itself, and with how many keys. The host makes the rest, and sends it.
_HASHED: dict[Any, Any] = {
    distributions.uniform: (hashing.uniform, 1),
    distributions.normal: (hashing.normal, 2),
}


def _drawn(
    like: Layout, generator: Any, draw: Callable[..., np.ndarray], *parameters: Any
) -> Tensor:
    """Return new samples, which lie in memory in the order of the dims of ``like``."""
    source = generators.chosen(generator, like.device)
    whole = packed(like.device, like.dtype, like.shape)
    layout = whole.restride(like.shape, formats.strides_for(formats.preserve_format, like))
    if like.device is devices.META:
        return on_value(recording.hollow(whole), layout)
    if like.device._is_gpu and draw in _HASHED and dtypes.widened(like.dtype) is dtypes.float32:
        sample, count = _HASHED[draw]
        keys = [word for _ in range(count) for word in hashing.new_key(like.device, source)]
        options = {"shape": like.shape, "dtype": like.dtype, "device": like.device}
        return on_value(sample(*parameters[:2], *keys, **options)._storage.value, layout)
    count = like.numel * (2 if like.dtype.is_complex else 1)
    try:
        samples = draw(source, count, like.dtype.to_real(), *parameters)
    except MemoryError:
        raise errors.out_of_memory(draw.__name__, like.nbytes) from None
    result = host.adopt(samples.view(like.dtype._numpy).reshape(like.shape), like.device)
    result._layout = layout
    return result


def _uniform(like: Layout, generator: Any, low: float = 0, high: float = 1) -> Tensor:
    elementwise.check_kind("uniform_", like.dtype, _INEXACT)
    low, high = float(low), float(high)
    largest = dtypes.finfo(like.dtype).max
    if not (-largest <= low <= high <= largest and high - low <= largest):
        raise RuntimeError(f"uniform_: [{low}, {high}) is not a range of {like.dtype} numbers")
    return _drawn(like, generator, distributions.uniform, low, high)


def _normal(like: Layout, generator: Any, mean: float = 0, std: float = 1) -> Tensor:
    elementwise.check_kind("normal_", like.dtype, _INEXACT)
    mean, std = float(mean), float(std)
    if not std >= 0:
        raise RuntimeError(f"normal: std must not be negative, got {std}")
    if like.dtype.is_complex:
        std /= math.sqrt(2)  # The two parts share the variance.
    return _drawn(like, generator, distributions.normal, mean, std, like.contiguous)


def _exponential(like: Layout, generator: Any, rate: float = 1) -> Tensor:
    elementwise.check_kind("exponential_", like.dtype, (dtypes.FLOAT,))
    if not rate > 0:
        raise RuntimeError(f"exponential_: lambd must be positive, got {rate}")
    return _drawn(like, generator, distributions.exponential, float(rate))


def _cauchy(like: Layout, generator: Any, median: float, scale: float) -> Tensor:
    elementwise.check_kind("cauchy_", like.dtype, (dtypes.FLOAT,), RuntimeError)
    if not scale > 0:
        raise RuntimeError(f"cauchy_: sigma must be positive, got {scale}")
    return _drawn(like, generator, distributions.cauchy, float(median), float(scale))


def _log_normal(like: Layout, generator: Any, mean: float, std: float) -> Tensor:
    elementwise.check_kind("log_normal_", like.dtype, (dtypes.FLOAT,))
    if not std > 0:
        raise RuntimeError(f"log_normal_: std must be positive, got {std}")
    return _drawn(like, generator, distributions.log_normal, float(mean), float(std))


def _geometric(like: Layout, generator: Any, chance: float) -> Tensor:
    elementwise.check_kind("geometric_", like.dtype, elementwise.REALS.accepts)
    if not 0 < chance < 1:
        raise RuntimeError(f"geometric_: p must be strictly between 0 and 1, got {chance}")
    return _drawn(like, generator, distributions.geometric, float(chance))


def _whole_numbers(name: str, dtype: dtypes.dtype) -> range:
    """Return the run of integers that ``dtype`` holds with no gaps."""
    elementwise.check_kind(name, dtype, elementwise.ORDERED.accepts)
    if dtype is dtypes.bool_:
        return range(2)
    if dtype.is_floating_point:
        largest = int(2 / dtypes.finfo(dtype).eps)
        return range(-largest, largest + 1)
    limits = dtypes.iinfo(dtype)
    return range(limits.min, limits.max + 1)


def _integers(like: Layout, generator: Any, low: int | None, high: int | None) -> Tensor:
    possible = _whole_numbers("random_", like.dtype)
    if low is None:
        long_words = like.dtype.itemsize == 8
        return _drawn(like, generator, distributions.integers, 0, possible.stop, long_words)
    low, high = operator.index(low), possible.stop if high is None else operator.index(high)
    if like.dtype.is_floating_point:
        largest = int(min(dtypes.finfo(like.dtype).max, 2**63))
        possible = range(-largest, min(largest + 1, 2**63))
    if low < high and (low not in possible or high - 1 not in possible):
        raise RuntimeError(f"random_: [{low}, {high}) is out of bounds for {like.dtype}")
    if like.dtype.is_floating_point and low < high:
        low, high = -_inside(-low, like.dtype, 1), _inside(high, like.dtype, 0)
    if low >= high:
        raise RuntimeError(f"random_: the low end {low} must be less than the high end {high}")
    return _drawn(like, generator, distributions.integers, low, high)


def _inside(end: int, dtype: dtypes.dtype, slack: int) -> int:
    """Lower a range's end by one float if the integer before it would round up past it."""
    rounded = int(prims.cast(np.array(end - 1), dtype))
    if rounded < end + slack:
        return end
    spacing = 2 ** (abs(end - 1).bit_length() - 1) * dtypes.finfo(dtype).eps
    return rounded - int(spacing)


def _permutation(like: Layout, generator: Any) -> Tensor:
    if like.numel and like.numel - 1 not in _whole_numbers("randperm", like.dtype):
        raise RuntimeError(f"randperm: {like.dtype} cannot hold every integer below {like.numel}")
    return _drawn(like, generator, distributions.permutation)


def _new(
    sample: Sampler,
    shape: shapes.Shape,
    *parameters: Any,
    fallback: dtypes.dtype | None = None,
    strides: shapes.Shape | None = None,
    generator: Generator | None = None,
    **options: Any,
) -> Tensor:
    def make(dtype: dtypes.dtype, device: devices.device) -> Tensor:
        like = packed(device, dtype, shape)
        return sample(like.restride(shape, strides) if strides else like, generator, *parameters)

    return factories.build(make, fallback, **options)


def _new_like(sample: Sampler, input: Tensor, *parameters: Any, **options: Any) -> Tensor:
    order = options.pop("memory_format", None) or formats.preserve_format
    strides = formats.strides_for(order, input._layout)
    return _new(sample, input.shape, *parameters, strides=strides, **factories.like(input, options))


def _overwrite(sample: Sampler, input: Tensor, generator: Any, *parameters: Any) -> Tensor:
    writes.assign(input, sample(input._layout, generator, *parameters))
    return input


@op(forms=FUNCTION, names=rules.new)
def rand(*size: Any, **options: Any) -> Tensor:
    """Return samples that are uniform on [0, 1)."""
    return _new(_uniform, factories.sizes_of(size, options), **options)


@op(forms=FUNCTION, names=rules.like)
def rand_like(input: Tensor, **options: Any) -> Tensor:
    """Like ``rand``, for a tensor like ``input``."""
    return _new_like(_uniform, input, **options)


@op(forms=METHOD, names=rules.keep)
def uniform_(
    input: Tensor, low: float = 0, to: float = 1, *, generator: Any = None, **keywords: float
) -> Tensor:
    """Fill with samples that are uniform on [``from``, ``to``)."""
    return _overwrite(_uniform, input, generator, _from("uniform_", low, keywords), to)


def _from(name: str, positional: Any, keywords: dict[str, Any]) -> Any:
    """Return the argument ``from``, which Python allows no parameter to be named."""
    if unknown := set(keywords) - {"from"}:
        raise TypeError(f"{name}: unexpected keyword arguments {sorted(unknown)}")
    return keywords.get("from", positional)


@op(forms=FUNCTION, names=rules.new)
def randn(*size: Any, **options: Any) -> Tensor:
    """Return samples of the standard normal distribution."""
    return _new(_normal, factories.sizes_of(size, options), **options)


@op(forms=FUNCTION, names=rules.like)
def randn_like(input: Tensor, **options: Any) -> Tensor:
    """Like ``randn``, for a tensor like ``input``."""
    return _new_like(_normal, input, **options)


@op(forms=METHOD, names=rules.keep)
def normal_(input: Tensor, mean: float = 0, std: float = 1, *, generator: Any = None) -> Tensor:
    """Fill with samples of a normal distribution."""
    return _overwrite(_normal, input, generator, mean, std)


@op(forms=FUNCTION, names=rules.drawn)
def normal(mean: Any = 0.0, std: Any = 1.0, size: Any = None, **options: Any) -> Tensor:
    """Return normal samples: one for each mean or deviation, or ``size`` if both are numbers."""
    if size is not None:
        return _new(_normal, shapes.integers(size), mean, std, **options)
    if not isinstance(mean, Tensor) and not isinstance(std, Tensor):
        raise TypeError("normal: size is needed when mean and std are both numbers")
    dtype = options.pop("dtype", None)  # That of ``out``.
    return _normal_around(mean, std, **options).to(dtype=dtype)


def _deviation_rule(std: Layout) -> Signature:
    elementwise.check_kind("normal", std.dtype, elementwise.ORDERED.accepts)
    return Signature(std.shape, std.dtype, [std.dtype])


@formula(_deviation_rule)
def _deviation_check(std: Array) -> Array:
    return prims.require(
        std, std >= 0, lambda bad: RuntimeError(f"normal: std must not be negative, got {bad}")
    )


@op(grads={"mean": no_slope, "std": no_slope})
def _normal_around(mean: Any, std: Any, *, generator: Any = None) -> Tensor:
    given = [each._layout for each in (mean, std) if isinstance(each, Tensor)]
    like = packed(given[0].device, given[0].dtype, shapes.broadcast(*(x.shape for x in given)))
    if not isinstance(std, Tensor):
        return _normal(like, generator, 0, std).add_(mean)
    std = _deviation_check.check(std)
    return _normal(like, generator).mul_(std).add_(mean)


@op(forms=METHOD, names=rules.keep)
def exponential_(input: Tensor, lambd: float = 1, *, generator: Any = None) -> Tensor:
    """Fill with samples of the exponential distribution whose mean is ``1 / lambd``."""
    return _overwrite(_exponential, input, generator, lambd)


@op(forms=METHOD, names=rules.keep)
def cauchy_(input: Tensor, median: float = 0, sigma: float = 1, *, generator: Any = None) -> Tensor:
    """Fill with samples of a Cauchy distribution, whose half width is ``sigma``."""
    return _overwrite(_cauchy, input, generator, median, sigma)


@op(forms=METHOD, names=rules.keep)
def log_normal_(input: Tensor, mean: float = 1, std: float = 2, *, generator: Any = None) -> Tensor:
    """Fill with samples whose logarithms are normal, with this mean and deviation."""
    return _overwrite(_log_normal, input, generator, mean, std)


@op(forms=METHOD, names=rules.keep)
def geometric_(input: Tensor, p: float, *, generator: Any = None) -> Tensor:
    """Fill with the number of trials up to and including the first success."""
    return _overwrite(_geometric, input, generator, p)


def _bounds(name: str, given: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any, Any]:
    """Return the ends of a range that was passed as ``high`` or as ``low, high``."""
    ends = [*given, *(options.pop(end) for end in ("low", "high") if end in options)]
    if len(ends) not in (1, 2) or any(end is None for end in ends):
        raise TypeError(f"{name}: expected the integers high, or low and high")
    return (0, ends[0]) if len(ends) == 1 else (ends[0], ends[1])


@op(forms=FUNCTION, names=rules.new)
def randint(*args: Any, **options: Any) -> Tensor:
    """``randint([low,] high, size)``: return integers that are uniform on [low, high)."""
    if "size" not in options:
        if not args or not isinstance(args[-1], (tuple, list)):
            raise TypeError("randint: size must be a tuple or list of integers")
        args, options["size"] = args[:-1], args[-1]
    shape, ends = factories.sizes_of((), options), _bounds("randint", args, options)
    return _new(_integers, shape, *ends, fallback=dtypes.int64, **options)


@op(forms=FUNCTION, names=rules.like)
def randint_like(input: Tensor, *args: Any, **options: Any) -> Tensor:
    """``randint_like(input, [low,] high)``: like ``randint``, for a tensor like ``input``."""
    ends = _bounds("randint_like", args, options)
    return _new_like(_integers, input, *ends, **options)


@op(forms=METHOD, names=rules.keep)
def random_(input: Tensor, *ends: int | None, generator: Any = None, **keywords: Any) -> Tensor:
    """``random_([from,] to)``: fill with integers that are uniform on [from, to).

    ``from`` is 0 by default, and the default ``to`` is as high as the dtype allows.
    """
    ends += tuple(keywords.pop(end) for end in ("from", "to") if end in keywords)
    if keywords or len(ends) > 2:
        raise TypeError("random_: expected no arguments, to, or from and to")
    low, high = (0, *ends)[-2:] if ends else (None, None)
    return _overwrite(_integers, input, generator, low, high)


@op(forms=FUNCTION, names=rules.new)
def randperm(n: int, **options: Any) -> Tensor:
    """Return the integers below ``n`` in a random order."""
    return _new(_permutation, (operator.index(n),), fallback=dtypes.int64, **options)


def _choice_rule(weights: Layout, noise: Layout, *, count: int, replace: bool) -> Signature:
    options = {"count": count, "replace": replace, "dtype": weights.dtype}
    casts = [weights.dtype, noise.dtype]
    return Signature((*weights.shape[:-1], count), dtypes.int64, casts, options=options)


@formula(_choice_rule, lowered=False)
def _multinomial(
    weights: Array, noise: Array, *, count: int, replace: bool, dtype: dtypes.dtype
) -> Array:
    if not (weights.min() >= 0 and weights.max() < math.inf):
        raise RuntimeError("multinomial: the probabilities hold inf, nan or a negative element")
    if not weights.any(-1).all():
        raise RuntimeError("multinomial: the probabilities of a distribution sum to zero")
    if not replace:
        # The categories race, each with an exponential clock; the first to finish are chosen.
        speeds = prims.cast(np.where(weights > 0, weights / noise, 0), dtype)
        return sorting.top_positions(speeds.astype(weights.dtype), count, True)
    bounds = np.atleast_2d(np.cumsum(weights, -1))
    rows = zip(bounds / bounds[:, -1:], np.atleast_2d(noise))
    return np.array([np.searchsorted(*row) for row in rows]).reshape(noise.shape)


@op(grads={}, names=rules.pattern("... _", input="... _"))
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Any = None
) -> Tensor:
    """Choose positions along the last dim, with probabilities in proportion to its elements."""
    layout, count = input._layout, operator.index(num_samples)
    if layout.rank not in (1, 2) or not layout.dtype.is_floating_point or not layout.shape[-1]:
        raise RuntimeError(
            f"multinomial: expected rows of floats, not {input.dtype} {list(input.shape)}"
        )
    if count <= 0 or (count > layout.shape[-1] and not replacement):
        raise RuntimeError(f"multinomial: cannot draw {count} of {layout.shape[-1]} categories")
    replace = bool(replacement) and count > 1
    if replace:
        noise = _uniform(
            packed(layout.device, dtypes.float64, (*layout.shape[:-1], count)), generator
        )
    else:
        noise = _exponential(layout, generator)
    return _multinomial(input, noise, count=count, replace=replace)
