"""The ops that run on NumPy instead of being compiled, and why. No other op may."""

from samples import linalg, pointwise
from samples.maker import call, within

FACTORIZATION = "factorization"
FFT = "FFT"
SORT = "sort"
SIZE = "size depends on data"
RARE = "rare special function"
CALLBACK = "host callback"
SERIAL = "serial random draws"
COMPLEX = "complex dtype"
PRECISION = "extended precision"

_ALWAYS = {
    FACTORIZATION: " ".join(linalg.FACTORIZATIONS),
    FFT: " ".join(linalg.TRANSFORMS),
    SORT: """sort argsort msort topk kthvalue median nanmedian masked.median mode quantile
        nanquantile multinomial""",
    SIZE: "nonzero argwhere masked_select unique unique_consecutive bincount",
    RARE: f"""igamma igammac logcumsumexp {within("special.", "airy_ai bessel_j0 bessel_j1")}
        {pointwise.SECOND_KIND} {pointwise.POLYNOMIALS}""",
    CALLBACK: "apply_ map_ map2_",
    SERIAL: "poisson binomial",
    COMPLEX: "view_as_complex_copy",
}
ALWAYS = {name: reason for reason, names in _ALWAYS.items() for name in names.split()}

_EDGES = "for the edges alone, given a number of bins"
# Ops that fall back for some arguments only: why, when, and a sample of that.
SOMETIMES = {
    "where": (SIZE, "with one argument", lambda t: call(t.mask("N C"))),
    "repeat_interleave": (
        SIZE,
        "with a tensor of repeats",
        lambda t: call(t("N C"), t.index("N", below=3), 0),
    ),
    "index_put": (
        SIZE,
        "with a mask and several values, as indexing by a mask does",
        lambda t: call(t("N C"), (t.mask("N"),), t("C")),
    ),
    "histogram": (PRECISION, _EDGES, lambda t: call(t("N C"), 8)),
    "histogramdd": (PRECISION, _EDGES, lambda t: call(t("T J=2"), [4, 8])),
    "isin": (
        SORT,
        "with over 32 test elements and over 2^20 pairs",
        lambda t: call(t.whole("N C", -99, 99), t.whole("K", -99, 99)),
    ),
    "linalg.matrix_norm": (FACTORIZATION, "at order 2, -2 or `nuc`", lambda t: call(t("P Q"), 2)),
    "linalg.norm": (FACTORIZATION, "where `matrix_norm` does", lambda t: call(t("P Q"), "nuc")),
    "norm": (FACTORIZATION, "at order `nuc`", lambda t: call(t("P Q"), "nuc")),
    **dict.fromkeys(
        ("matrix_power", "linalg.matrix_power"),
        (FACTORIZATION, "at a negative power", lambda t: call(t.conditioned("P P2"), -2)),
    ),
}
