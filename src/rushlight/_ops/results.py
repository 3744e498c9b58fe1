"""The tuples that ops with several results return. ``rushlight.return_types`` offers them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

from rushlight._tensor.tensor import Tensor


class ValuesAndIndices(tuple[Tensor, ...]):
    """Elements, and where they were found. As in PyTorch, it is made from one sequence."""

    __slots__ = ()
    __match_args__ = ("values", "indices")

    def __new__(cls, sequence: Iterable[Tensor], _hidden_fields: Any = None, /) -> Self:
        """PyTorch's pickles pass a second argument, which is always empty."""
        self = tuple.__new__(cls, sequence)
        if len(self) != 2:
            raise TypeError(f"{cls.__name__} takes values and indices, not {len(self)} items")
        return self

    @property
    def values(self) -> Tensor:
        return self[0]

    @property
    def indices(self) -> Tensor:
        return self[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (tuple(self),)

    def __repr__(self) -> str:
        fields = f"values={self.values!r},\nindices={self.indices!r}"
        return f"torch.return_types.{type(self).__name__}(\n{fields})"


TYPES: dict[str, type[ValuesAndIndices]] = {
    name: type(name, (ValuesAndIndices,), {"__module__": "rushlight.return_types", "__slots__": ()})
    for name in ("kthvalue", "max", "median", "min", "sort", "topk")
}
