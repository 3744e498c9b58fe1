"""Look-up tables."""

from __future__ import annotations

from typing import Any, Self

from rushlight._ops.embeddings import embedding
from rushlight._ops.factories import empty
from rushlight._tensor.tensor import Tensor
from rushlight.nn import init
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = ["Embedding"]


class Embedding(Module):
    """Maps each id to a learned row. The row ``padding_idx`` starts at zero and is not trained."""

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
    ) -> None:
        super().__init__()
        shape = (num_embeddings, embedding_dim)
        if padding_idx is not None:
            if not -num_embeddings <= padding_idx < num_embeddings:
                raise AssertionError(f"padding_idx {padding_idx} is not among {shape[0]} rows")
            padding_idx %= num_embeddings
        if _weight is not None and _weight.shape != shape:
            raise AssertionError(f"the weight must be {list(shape)}, not {list(_weight.shape)}")
        self.num_embeddings, self.embedding_dim = shape
        self.padding_idx, self.max_norm, self.norm_type = padding_idx, max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        rows = empty(shape, device=device, dtype=dtype) if _weight is None else _weight
        self.weight = Parameter(rows, not _freeze)
        if _weight is None:
            self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls, embeddings: Tensor, freeze: bool = True, *args: Any, **kwargs: Any
    ) -> Self:
        """Use the given rows. Further arguments are the constructor's, from ``padding_idx`` on."""
        if embeddings.ndim != 2:
            raise AssertionError(f"embeddings must be 2-D, but has {embeddings.ndim} dims")
        kwargs.update(_weight=embeddings, _freeze=freeze)
        return cls(*embeddings.shape, *args, **kwargs)

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx].zero_()

    def forward(self, input: Tensor) -> Tensor:
        return embedding(
            input,
            self.weight,
            self.padding_idx,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.sparse,
        )

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}"
