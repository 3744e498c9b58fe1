"""Look-up tables."""

from __future__ import annotations

from typing import Any, Self

from rushlight._core.names import distinct
from rushlight._names.use import names_of
from rushlight._ops.embeddings import embedding, embedding_bag
from rushlight._ops.factories import empty
from rushlight._ops.named import explaining
from rushlight._tensor.tensor import Tensor
from rushlight.nn import init
from rushlight.nn.modules._feature_names import NamedFeatures
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = ["Embedding", "EmbeddingBag"]


class _Table(Module):
    _shown: tuple[str, ...]

    def _set_up(
        self, shape: tuple[int, int], padding_idx: int | None, rows: Tensor | None, **factory: Any
    ) -> None:
        if padding_idx is not None:
            if not -shape[0] <= padding_idx < shape[0]:
                raise AssertionError(f"padding_idx {padding_idx} is not among {shape[0]} rows")
            padding_idx %= shape[0]
        if rows is not None and rows.shape != shape:
            raise AssertionError(f"the weight must be {list(shape)}, not {list(rows.shape)}")
        self.num_embeddings, self.embedding_dim = shape
        self.padding_idx = padding_idx
        self.weight = Parameter(empty(shape, **factory) if rows is None else rows, False)
        if rows is None:
            self.reset_parameters()

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx].zero_()

    def extra_repr(self) -> str:
        usual = {"norm_type": 2, "scale_grad_by_freq": False, "sparse": False}
        changed = [name for name in self._shown if getattr(self, name) != usual.get(name)]
        settings = [f"{name}={getattr(self, name)!r}" for name in changed]
        return ", ".join([str(self.num_embeddings), str(self.embedding_dim), *settings])


def _table_shape(embeddings: Tensor) -> tuple[int, int]:
    if embeddings.ndim != 2:
        raise AssertionError(f"embeddings must be 2-D, but has {embeddings.ndim} dims")
    return embeddings.shape[0], embeddings.shape[1]


class Embedding(_Table, NamedFeatures):
    """Maps each id to a learned row. The row ``padding_idx`` starts at zero and is not trained.

    The output's last dim is called ``out_name``.
    """

    _shown = ("padding_idx", "max_norm", "norm_type", "scale_grad_by_freq", "sparse", "out_name")

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        out_name: str | None = None,
    ) -> None:
        super().__init__()
        self._set_feature_names(out_name=out_name)
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        shape = (num_embeddings, embedding_dim)
        self._set_up(shape, padding_idx, _weight, device=device, dtype=dtype)
        self.weight.requires_grad_(not _freeze)

    @classmethod
    def from_pretrained(
        cls, embeddings: Tensor, freeze: bool = True, *args: Any, **kwargs: Any
    ) -> Self:
        """Use the given rows. Further arguments are the constructor's, from ``padding_idx`` on."""
        kwargs.update(_weight=embeddings, _freeze=freeze)
        rows, width = _table_shape(embeddings)
        return cls(rows, width, *args, **kwargs)

    def forward(self, input: Tensor) -> Tensor:
        if not self.out_name:
            return self._rows(input)
        with explaining(self._get_name(), input):
            distinct((*names_of(input), self.out_name))
        return self._name_features(self._rows(input))

    def _rows(self, input: Tensor) -> Tensor:
        return embedding(
            input,
            self.weight,
            self.padding_idx,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.sparse,
        )


class EmbeddingBag(_Table):
    """Maps each bag of ids to the "sum", "mean" or "max" of their rows. See ``embedding_bag``."""

    _shown = ("max_norm", "norm_type", "scale_grad_by_freq", "mode", "padding_idx")

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.max_norm, self.norm_type, self.mode = max_norm, norm_type, mode
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self.include_last_offset = include_last_offset
        shape = (num_embeddings, embedding_dim)
        self._set_up(shape, padding_idx, _weight, device=device, dtype=dtype)
        self.weight.requires_grad_()

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """Use the given rows."""
        rows, width = _table_shape(embeddings)
        settings = max_norm, norm_type, scale_grad_by_freq, mode, sparse
        bag = cls(rows, width, *settings, embeddings, include_last_offset, padding_idx)
        return bag.requires_grad_(not freeze)

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return embedding_bag(
            input,
            self.weight,
            offsets,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.mode,
            self.sparse,
            per_sample_weights,
            self.include_last_offset,
            self.padding_idx,
        )
