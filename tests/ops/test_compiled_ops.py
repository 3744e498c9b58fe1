"""Compiled kernels against the reference kernels, on large inputs with awkward strides."""

import numpy as np
import pytest

import rushlight as rl

_UNARY = """abs neg sign square reciprocal sqrt rsqrt floor ceil trunc round frac bitwise_not
    logical_not isnan isinf isfinite nan_to_num exp exp2 expm1 log log1p log2 log10 sin cos tan asin
    acos atan sinh cosh tanh asinh acosh atanh sigmoid erf erfc clone bool half bfloat16 double"""
_BINARY = """add sub mul div pow eq lt ge maximum minimum copysign atan2 hypot logaddexp logical_xor
    bitwise_and bitwise_xor bitwise_left_shift bitwise_right_shift"""
_UNARY += " deg2rad sinc signbit isposinf logit lgamma digamma erfinv i0"
_BINARY += " fmax logaddexp2 heaviside nextafter ldexp gcd lcm"
_DIVIDING = "floor_divide remainder fmod"
_REDUCING = "sum amax amin argmax argmin any all count_nonzero logsumexp softmax log_softmax"

LINES = [
    *(f"x.{name}()" for name in _UNARY.split()),
    *(f"x.{name}(y)" for name in _BINARY.split()),
    *(f"x.{name}(y.masked_fill(y == 0, 1))" for name in _DIVIDING.split()),
    *(f"x.{name}({dim})" for name in _REDUCING.split() for dim in (0, 1)),
    *("y.sum()", "y.mean(0)", "y.var(1)", "y.norm()", "y.sign().prod(1)", "x.max()", "y.argmin()"),
    *("x.clamp(1, 3)", "x.where(y > 0, y)", "x.lerp(y, 0.7)", "x.addcmul(y, y, value=2)"),
    *("y.long()", "y.char()", "x.flip(0, 1)", "rl.cat([x, y], 1)", "y @ y.t()", "y[0] @ y.t()"),
    *("x[index[:, 0]]", "x.gather(1, index)", "y.scatter_add(1, index, y)"),
    *("y.index_add(0, index[:, 0], y)", "rl.layer_norm(y, (331,), y[0], y[1])"),
    *(f"y.scatter_reduce(1, index, x, '{kind}', include_self=False)" for kind in ("amax", "amin")),
    *("y.scatter_reduce(1, index, y.sign(), 'prod')", "y.index_reduce(0, index[:, 0], y, 'mean')"),
    *("x.masked_scatter(y > 0, y)", "x.take(index)", "x.nonzero_static(size=5000)"),
    *("y.nanmean(0)", "y.histc(7)", "rl.trapezoid(y)", "x.rot90()"),
    *("rl.bucketize(x, y[0].sort().values)", "rl.searchsorted(y.sort().values, x, right=True)"),
]
_TOLERANCES = {rl.float16: 2e-3, rl.bfloat16: 2e-2, rl.float32: 2e-5, rl.float64: 1e-12}


def operands(dtype):
    """``x`` is transposed and holds special values; ``y`` has gaps and is tame."""
    rng = np.random.default_rng(0)
    wild, tame = rng.normal(0, 3, (331, 303)), rng.integers(-8, 9, (304, 662)) / 2
    if dtype.is_floating_point:
        wild[:5, :5] = [np.nan, np.inf, -np.inf, 0.0, -0.0]
    with rl.lazy.mode("eager"):
        x, y = (rl.tensor(each).to(dtype) for each in (wild, tame))
    index = rl.tensor(rng.integers(0, 303, (303, 331)))
    return {"rl": rl, "x": x.t(), "y": y[1:, 1::2], "index": index}


def check_modes_agree(line, names):
    """Return False if the op refuses the dtype."""
    with rl.lazy.mode("eager"):
        try:
            expected = eval(line, names)
        except RuntimeError:
            return False
    with rl.lazy.mode("compiled"):
        actual = eval(line, names)
        rl.lazy.mark_step()
    assert (actual.dtype, actual.stride()) == (expected.dtype, expected.stride()), line
    with rl.lazy.mode("eager"):
        if tolerance := _TOLERANCES.get(expected.dtype):
            got, wanted = actual.double().numpy(), expected.double().numpy()
            np.testing.assert_allclose(got, wanted, tolerance, tolerance, err_msg=line)
        else:
            np.testing.assert_array_equal(actual.numpy(), expected.numpy(), err_msg=line)
    return True


@pytest.mark.parametrize("dtype", [rl.int8, rl.bfloat16, rl.float32], ids=str)
def test_compiled_kernels_agree_with_the_reference(dtype):
    names = operands(dtype)
    assert sum(check_modes_agree(line, names) for line in LINES) > 0.8 * len(LINES)
