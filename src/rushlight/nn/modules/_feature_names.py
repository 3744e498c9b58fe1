"""Layers that say what their input's and output's features are called."""

from __future__ import annotations

from rushlight._core.names import Name, checked_name, distinct, matched, replaced
from rushlight._names.use import names_of
from rushlight._ops.named import explaining
from rushlight._tensor import naming
from rushlight._tensor.tensor import Tensor
from rushlight.nn.modules.module import Module


class NamedFeatures(Module):
    """The input's features must match ``in_name``, and the output's are called ``out_name``."""

    # Class-level, because most pickles have neither.
    in_name: Name = None
    out_name: Name = None
    _feature_dim = -1  # Counted from the right.

    def _set_feature_names(self, **given: Name) -> None:
        with explaining(self._get_name()):
            vars(self).update({key: name for key, name in given.items() if checked_name(name)})

    def _check_features(self, input: Tensor) -> None:
        names = names_of(input)
        if len(names) >= -self._feature_dim:
            dim = len(names) + self._feature_dim
            with explaining(self._get_name(), input):
                matched(names[dim], self.in_name)
                distinct(replaced(names, dim, self.out_name))

    def _name_features(self, result: Tensor) -> Tensor:
        names, dim = names_of(result), result.ndim + self._feature_dim
        with explaining(self._get_name(), result):  # The parameters may have names too.
            name = matched(names[dim], self.out_name)
        return naming.set_names(result, replaced(names, dim, name))

    def _shown_names(self) -> list[str]:
        keys = ("in_name", "out_name")
        return [f"{key}={getattr(self, key)!r}" for key in keys if getattr(self, key)]
