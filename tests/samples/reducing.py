"""Reductions, scans, sorting and counting."""

from samples.maker import call, within

REDUCTIONS = {
    "sum mean amax amin argmax argmin logsumexp var std max min": lambda t: call(t("N C"), 0),
    "sum amax argmax logsumexp var_mean std_mean softmax log_softmax": lambda t: call(t("N C"), 1),
    "sum max argmin norm": lambda t: call(t("N C")),
    "softmax log_softmax cumsum cummax cummin logcumsumexp": lambda t: call(t("N C"), 0),
    "aminmax": lambda t: call(t("N C"), dim=1),
    "any": lambda t: call(t.of("N C", t.rng.random(t.shape("N C")) < 0.002), 0),
    "all count_nonzero": lambda t: call(t.of("N C", t.rng.random(t.shape("N C")) > 0.002), 1),
    "prod cumprod": lambda t: call(t.near_one("N C"), 1),
    "nansum nanmean": lambda t: call(t.with_nans("N C"), 0),
    "sum_to_size": lambda t: call(t("N C"), t.shape("N _")),
    "norm linalg.norm linalg.vector_norm": lambda t: call(t("N C"), 3, 1),
    "linalg.matrix_norm": lambda t: call(t("B S E")),
    "dist equal allclose": lambda t: call(t("N C"), t("N C")),
    "renorm": lambda t: call(t("N C"), 2, 0, 35),
    "cov corrcoef trace diff trapezoid cumulative_trapezoid gradient": lambda t: call(t("N C")),
    "segment_reduce": lambda t: call(
        t("N C"), "sum", lengths=t.of("J=3", [1, t.size("N") - 3, 2], dtype="int64")
    ),
    within("masked.", "sum mean logsumexp amax amin argmax argmin cumsum var std"): lambda t: call(
        t("N C"), 1, mask=t.mask("N C")
    ),
    within("masked.", "softmax log_softmax softmin"): lambda t: call(
        t("N C"), 0, mask=t.mask("N C")
    ),
    "masked.prod masked.cumprod": lambda t: call(t.near_one("N C"), 1, mask=t.mask("N C")),
    "masked.norm masked.normalize": lambda t: call(t("N C"), 2.0, 1, mask=t.mask("N C")),
    "masked.logaddexp": lambda t: call(
        t("N C"), t("N C"), input_mask=t.mask("N C"), other_mask=t.mask("N C")
    ),
}

SORTING = {
    "sort argsort": lambda t: call(t("N C"), dim=0, descending=True, stable=True),
    "msort": lambda t: call(t("N C")),
    "topk kthvalue": lambda t: call(t("N C"), 3),
    "median mode": lambda t: call(t("N C"), 1),
    "nanmedian": lambda t: call(t.with_nans("N C"), 1),
    "masked.median": lambda t: call(t("N C"), 1, mask=t.mask("N C")),
    "quantile": lambda t: call(t("N C"), t.unit("J=3"), 1),
    "nanquantile": lambda t: call(t.with_nans("N C"), 0.3, 0),
    "unique unique_consecutive": lambda t: call(
        t.whole("N C", -3, 3), return_inverse=True, return_counts=True
    ),
    "bincount": lambda t: call(t.index("L", below="C"), t("L")),
    "searchsorted": lambda t: call(t.ascending("N C"), t("N M"), right=True),
    "bucketize": lambda t: call(t("N C"), t.ascending("K")),
    "histc": lambda t: call(t("N C"), 64, -8, 8),
    "histogram": lambda t: call(t("N C"), t.ascending("P")),
    "histogramdd": lambda t: call(t("T J=2"), [t.ascending("P"), t.ascending("Q")]),
}
