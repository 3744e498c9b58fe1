"""Pointwise ops that have a domain or are not declared with ``@pointwise``, and lists of them."""

from samples.maker import call, within

_KINDS = "t u v w"
POLYNOMIALS = " ".join(
    [
        within("special.chebyshev_polynomial_", _KINDS),
        within("special.shifted_chebyshev_polynomial_", _KINDS),
        within("special.", "hermite_polynomial_h hermite_polynomial_he"),
        within("special.", "laguerre_polynomial_l legendre_polynomial_p"),
    ]
)
SECOND_KIND = within("special.", "bessel_y0 bessel_y1 modified_bessel_k0 modified_bessel_k1") + (
    " special.scaled_modified_bessel_k0 special.scaled_modified_bessel_k1"
)

POINTWISE = {
    "positive sgn square round frexp angle isreal conj conj_physical resolve_conj": lambda t: call(
        t("N C")
    ),
    "special.modified_bessel_i0 special.modified_bessel_i1": lambda t: call(t("N C")),
    "sqrt rsqrt log log2 log10 log1p special.entr": lambda t: call(t.positive("N C")),
    SECOND_KIND: lambda t: call(t.positive("N C")),
    "asin acos atanh erfinv": lambda t: call(t.between("N C", -0.98, 0.98)),
    "acosh": lambda t: call(t.between("N C", 1, 9)),
    "logit special.ndtri": lambda t: call(t.unit("N C")),
    "round": lambda t: call(t("N C"), decimals=1 if t.dtype.is_floating_point else 0),
    "nan_to_num": lambda t: call(t.with_nans("N C"), 1.5),
    "rsub nextafter": lambda t: call(t("N C"), t("N C")),
    "div floor_divide remainder fmod": lambda t: call(t("N C"), t.nonzero("N C")),
    "div": lambda t: call(t("N C"), t.nonzero("C"), rounding_mode="trunc"),
    "pow float_power": lambda t: call(t.positive("N C"), t.between("N C", 0, 3)),
    "pow": [lambda t: call(t("N C"), 3), lambda t: call(t("N C"), t.whole("N C", -2, 3))],
    "float_power_": lambda t: call(t.positive("N C", dtype="float64"), t("C")),
    "ldexp": lambda t: call(t("N C"), t.whole("N C", -4, 4, dtype="int32")),
    "bitwise_left_shift bitwise_right_shift": lambda t: call(t("N C"), t.whole("N C", -1, 9)),
    "xlogy special.xlog1py": lambda t: call(t("N C"), t.positive("N C")),
    "igamma igammac": lambda t: call(t.positive("N C"), t.positive("N C")),
    "special.zeta": lambda t: call(t.between("N C", 1.6, 6), t.positive("N C")),
    POLYNOMIALS: lambda t: call(t.between("N C", -1.2, 1.2), t.whole("N C", 0, 4)),
    "polygamma": lambda t: call(2, t.positive("N C")),
    "polygamma_": lambda t: call(t.positive("N C"), 1),
    "mvlgamma": lambda t: call(t.between("N C", 2, 6), 3),
    "isclose": lambda t: call(t("N C"), t("N C"), 0.5, 0.25),
    "isin": lambda t: call(t.whole("N C", -9, 9), t.whole("J=5", -9, 9)),
    "where": lambda t: call(t.mask("N C"), t("N C"), t("C")),
    "masked_fill": lambda t: call(t("N C"), t.mask("N C"), 3),
    "clamp": lambda t: call(t("N C"), -1, 2),
    "clamp clamp_min clamp_max": lambda t: call(t("N C"), t("C")),
    "complex polar": lambda t: call(t.positive("N C"), t("N C")),
    "apply_": lambda t: call(t("P Q"), lambda x: x + 1),
    "map_": lambda t: call(t("P Q"), t("P Q"), lambda x, y: x - y),
    "map2_": lambda t: call(t("P Q"), t("P Q"), t("Q"), lambda x, y, z: x * y + z),
}

ACTIVATIONS = {
    "relu relu6 gelu silu mish logsigmoid softplus softsign selu rrelu": lambda t: call(t("N C")),
    "tanhshrink hardtanh hardsigmoid hardswish nn.functional.rrelu": lambda t: call(t("N C")),
    "leaky_relu elu celu hardshrink softshrink": lambda t: call(t("N C"), 0.75),
    "gelu": lambda t: call(t("N C"), approximate="tanh"),
    "threshold": lambda t: call(t("N C"), 1, -3),
    "prelu": lambda t: call(t("N C"), t("C")),
    "glu": lambda t: call(t("B S E")),
}


def _each(names):
    return f"{within('foreach_', names)} {within('foreach_', names, '_')}"


def _two(make, *domain):
    return [make("N C", *domain), make("N C", *domain)]


FOREACH = {
    _each("abs atan ceil cos cosh erf erfc exp expm1 floor frac neg reciprocal round sigmoid"): (
        lambda t: call(_two(t))
    ),
    _each("sign sin sinh tan tanh trunc"): lambda t: call(_two(t)),
    _each("lgamma log log10 log1p log2 rsqrt sqrt"): lambda t: call(_two(t.positive)),
    _each("acos asin"): lambda t: call(_two(t.between, -0.98, 0.98)),
    _each("add sub mul div clamp_min clamp_max maximum minimum"): lambda t: call(
        _two(t), _two(t.nonzero)
    ),
    _each("pow"): lambda t: call(_two(t), [2, 3]),
    _each("lerp"): lambda t: call(_two(t), _two(t), 0.25),
    _each("addcmul addcdiv"): lambda t: call(_two(t), _two(t), _two(t.nonzero), 2),
    within("foreach_", "zero_ clone max norm powsum"): lambda t: call(_two(t)),
    "foreach_copy_": lambda t: call(_two(t), _two(t)),
    "foreach_mm": lambda t: call([t("N K")], [t("K M")]),
}
