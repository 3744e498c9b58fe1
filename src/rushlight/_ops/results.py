"""The tuples that ops with several results return. ``rushlight.return_types`` offers them."""

from __future__ import annotations

import operator
import typing
from collections.abc import Iterable
from typing import Any, ClassVar, Self

from rushlight._tensor.tensor import Tensor


class Result(tuple[Tensor, ...]):
    """A tuple with named fields. As in PyTorch, it is made from one sequence."""

    __slots__ = ()
    __match_args__: ClassVar[tuple[str, ...]] = ()

    def __new__(cls, sequence: Iterable[Tensor], _hidden_fields: Any = None, /) -> Self:
        """PyTorch's pickles pass a second argument, which is always empty."""
        self = tuple.__new__(cls, sequence)
        if len(self) != len(cls.__match_args__):
            fields = ", ".join(cls.__match_args__)
            raise TypeError(f"{cls.__name__} takes ({fields}), not {len(self)} items")
        return self

    if typing.TYPE_CHECKING:

        def __getattr__(self, field: str) -> Tensor: ...

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (tuple(self),)

    def __repr__(self) -> str:
        fields = ",\n".join(f"{name}={each!r}" for name, each in zip(self.__match_args__, self))
        return f"torch.return_types.{type(self).__name__}(\n{fields})"


TYPES: dict[str, type[Result]] = {}


def result_type(name: str, fields: str = "values indices") -> type[Result]:
    """Declare ``return_types.NAME``, beside the op that returns it."""
    names = tuple(fields.split())
    members = {field: property(operator.itemgetter(at)) for at, field in enumerate(names)}
    special = {"__module__": "rushlight.return_types", "__slots__": (), "__match_args__": names}
    TYPES[name] = type(name, (Result,), members | special)
    return TYPES[name]
