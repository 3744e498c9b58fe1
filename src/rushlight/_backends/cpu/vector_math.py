"""Inline float32 transcendentals, within 4 ulp over their whole domain.

The coefficients are Taylor's, or minimax fits on the stated intervals, lowest power first.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from rushlight._backends.cpu.ir import Type, Value, Variable

_LN2_HIGH = 0.693359375  # Has few bits, so that its multiples are exact.
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23  # Adding this rounds to an integer, which lands in the low bits.
# (expm1(r) - r) / r**2, for |r| <= ln(2) / 2.
_EXPM1 = (0.500000006, 0.16666543, 0.0416662821, 0.00836658918, 0.00139464546)
# erf(x) / x in powers of x**2, for |x| <= 1.
_ERF_NEAR = (
    *(1.12837917, -0.376126271, 0.112836002, -0.0268544446, 0.00518953534),
    *(-0.000802084128, 7.88911953e-05),
)
# erf(x) in powers of x - 2.5, from 1 to 3.92, where it rounds to 1.
_ERF_FAR = (
    *(0.999593068, 0.00217808031, -0.00544665245, 0.00835323574, -0.00861531908, 0.00610324737),
    *(-0.00281817274, 0.000570369582, 0.00028650502, -0.000278900155, 6.18881672e-05),
    *(2.1040628e-05, -9.12472791e-06),
)
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 5)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(6)]
_HALF_PI_HIGH = math.floor(math.pi / 2 * 2**32) / 2**32
_HALF_PI_LOW = (math.pi / 2 - _HALF_PI_HIGH) + math.cos(math.pi / 2)  # With what a double drops.


def from_c_library(name: str, *operands: Value) -> Value:
    """Call a C math function on each lane."""
    f = operands[0].function
    values = f.unify(*operands)
    kind = values[0].type
    name += "f" if kind.element == "float" else ""
    if not kind.lanes:
        return f.call(name, kind, *values)
    result = f.constant(kind, 0)
    for lane in range(kind.lanes):
        one = f.call(name, Type(kind.element), *(each.lane(lane) for each in values))
        result = f.emit(kind, f"insertelement {result}, {one}, i32 {lane}")
    return result


def _fma(x: Value, y: Value | float, z: Value | float) -> Value:
    return x.function.intrinsic("fmuladd", x, y, z)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    if len(coefficients) > 8:  # Two short chains of dependent steps run side by side.
        square = x * x
        odd, even = (_polynomial(square, coefficients[first::2]) for first in (1, 2))
        return _fma(x, _fma(even, x, odd), coefficients[0])
    result = x.function.constant(x.type, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = _fma(result, x, coefficient)
    return result


def _at_most(x: Value, limit: float) -> Value:
    return x.function.select(x > limit, limit, x)  # NaN passes.


def _exp_parts(x: Value) -> tuple[Value, Value]:
    """Return an integer n and p such that exp(x) = 2**n * (1 + p)."""
    shifted = _fma(x, 1 / math.log(2), _ROUNDER)
    n = shifted - _ROUNDER
    r = _fma(n, -_LN2_LOW, _fma(n, -_LN2_HIGH, x))
    return shifted.bits_as("i32") - 0x4B400000, _fma(r * r, _polynomial(r, _EXPM1), r)


def _two_to(n: Value) -> Value:
    return ((n + 127) << 23).bits_as("float")


def exp(x: Value) -> Value:
    f = x.function
    # Lanes that underflow compute something harmless: masks are full of them, and denormal
    # results are slow on Intel processors.
    vanishes = x < -104
    n, p = _exp_parts(f.select(vanishes, 0, _at_most(x, 89)))
    half = n >> 1  # Two factors reach both the denormals and infinity.
    return f.select(vanishes, 0, _fma(p, _two_to(half), _two_to(half)) * _two_to(n - half))


def weight(x: Value) -> Value:
    """``exp`` of what is at most zero, for shares of a sum: those below 2**-125 count as none."""
    n, p = _exp_parts(x)
    return x.function.select(x < -87, 0, _fma(p, _two_to(n), _two_to(n)))


def _moderate_expm1(x: Value) -> Value:
    n, p = _exp_parts(x)
    return _fma(p, _two_to(n), _two_to(n) - 1)


def expm1(x: Value) -> Value:
    f = x.function
    moderate = _moderate_expm1(f.select(x < -20, -20, _at_most(x, 20)))
    return f.select(x > 20, exp(x), f.intrinsic("copysign", moderate, x))


def tanh(x: Value) -> Value:
    f = x.function
    grown = _moderate_expm1(_at_most(f.intrinsic("fabs", x), 10) * 2)
    return f.intrinsic("copysign", grown / (grown + 2), x)


def log(x: Value) -> Value:
    f = x.function
    denormal = x < 2.0**-126
    # Measured from sqrt(1/2), so that the mantissa comes out between that and sqrt(2).
    bits = f.select(denormal, x * 2.0**23, x).bits_as("i32") - 0x3F3504F3
    exponent = (bits >> 23).convert("sitofp", "float")
    exponent = f.select(denormal, exponent - 23, exponent)
    t = ((bits & 0x7FFFFF) + 0x3F3504F3).bits_as("float") - 1
    s = t / (t + 2)  # log(1 + t) = 2 atanh(s)
    tail = s * s * _polynomial(s * s, (2 / 3, 2 / 5, 2 / 7, 2 / 9))
    result = _fma(exponent, _LN2_HIGH, _fma(exponent, _LN2_LOW, _fma(s, tail - t, t)))
    special = f.select(x.equals(0), -math.inf, f.select(x < 0, math.nan, x))
    return f.select((x > 0) & (x < math.inf), result, special)


def log1p(x: Value) -> Value:
    f = x.function
    u = x + 1
    lost = f.select((u > 0) & (u < math.inf), (x - (u - 1)) / u, 0)  # What rounding u cost.
    return f.select(u.equals(1), x, log(u) + lost)


def erf(x: Value) -> Value:
    f = x.function
    size = f.intrinsic("fabs", x)
    near = size * _polynomial(x * x, _ERF_NEAR)
    far = f.select(size > 3.92, 1, _polynomial(size - 2.5, _ERF_FAR))
    return f.intrinsic("copysign", f.select(size < 1, near, far), x)


def _sine(x: Value, name: str, quarter_turns: int) -> Value:
    f = x.function
    wide = x.convert("fpext", "double")
    turns = f.intrinsic("rint", x * (2 / math.pi))
    wide_turns = turns.convert("fpext", "double")
    r = _fma(wide_turns, -_HALF_PI_LOW, _fma(wide_turns, -_HALF_PI_HIGH, wide))
    r = r.convert("fptrunc", "float")
    quadrant = (turns + _ROUNDER).bits_as("i32") + quarter_turns
    sine = _fma(r * r * r, _polynomial(r * r, _SINE), r)
    value = f.select((quadrant & 1).differs(0), _polynomial(r * r, _COSINE), sine)
    value = f.select((quadrant & 2).differs(0), -value, value)
    result = Variable(value if quarter_turns else f.select(x.equals(0), x, value))
    huge = f.intrinsic("fabs", x) > 1e5  # These need more digits of pi.
    with f.when(huge.anywhere()):
        result.set(f.select(huge, from_c_library(name, x), result.get()))
    return result.get()


FLOAT32: dict[str, Callable[[Value], Value]] = {
    "exp": exp,
    "expm1": expm1,
    "log": log,
    "log1p": log1p,
    "tanh": tanh,
    "erf": erf,
    "sin": lambda x: _sine(x, "sin", 0),
    "cos": lambda x: _sine(x, "cos", 1),
}
