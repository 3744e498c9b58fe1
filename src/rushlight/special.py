"""Special functions. Those named here are top-level ops, some under SciPy's names for them."""

from __future__ import annotations

import typing as _typing

from rushlight._ops import table as _table

_SAME_NAME = (
    *("digamma", "erf", "erfc", "erfinv", "exp2", "expm1", "i0", "log1p", "log_softmax", "logit"),
    *("logsumexp", "polygamma", "round", "sinc", "softmax", "xlogy"),
)
_TOP_LEVEL_NAMES = {name: name for name in _SAME_NAME} | {
    "expit": "sigmoid",
    "gammainc": "igamma",
    "gammaincc": "igammac",
    "gammaln": "lgamma",
    "multigammaln": "mvlgamma",
    "psi": "digamma",
}

globals().update(_table.namespaces["special"])
globals().update({name: _table.functions[op] for name, op in _TOP_LEVEL_NAMES.items()})
__all__ = sorted({*_table.namespaces["special"], *_TOP_LEVEL_NAMES})

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any: ...
