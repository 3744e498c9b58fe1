"""Reads and writes at positions that a tensor gives."""

from samples.maker import call


def _scattered(t, source, distinct=False):
    return t("N C"), 1, t.index("N K", below="C", distinct=distinct), source("N K")


def _rows(t, distinct=False):
    return t("N C"), 0, t.index("K", below="N", distinct=distinct), t("K C")


INDEXING = {
    "gather": lambda t: call(t("N C"), 1, t.index("N M", below="C")),
    "take_along_dim": lambda t: call(t("N C"), t.index("N M", below="C"), 1),
    "take": lambda t: call(t("N C"), t.index("L", below="N")),
    "index_select": lambda t: call(t("N C"), 1, t.index("M", below="C")),
    "scatter": lambda t: call(*_scattered(t, t, distinct=True)),
    "scatter_add": lambda t: call(*_scattered(t, t)),
    "scatter_reduce": [
        lambda t: call(*_scattered(t, t), "amax", include_self=False),
        lambda t: call(*_scattered(t, t), "amin"),
        lambda t: call(*_scattered(t, t.signs), "prod"),
    ],
    "index_add": lambda t: call(*_rows(t), alpha=2),
    "index_reduce": lambda t: call(*_rows(t), "mean"),
    "index_copy": lambda t: call(*_rows(t, distinct=True)),
    "index_fill": lambda t: call(t("N C"), 1, t.index("K", below="C"), 3),
    "index_put": lambda t: call(t("N C"), (t.index("M", below="N"),), t("M C"), True),
    "put": lambda t: call(t("N C"), t.index("K", below="N", distinct=True), t("K")),
    "masked_scatter": lambda t: call(t("N C"), t.mask("N C"), t("N2 C2")),
    "masked_select": lambda t: call(t("N C"), t.mask("N C")),
    "nonzero argwhere": lambda t: call(t.whole("N C", -1, 1)),
    "nonzero_static": lambda t: call(t.whole("N C", -1, 1), size=t.size("T")),
    "unravel_index": lambda t: call(t.index("N C", below=60), (3, 4, 5)),
    "one_hot": lambda t: call(t.index("N", below="C"), t.size("C")),
}
