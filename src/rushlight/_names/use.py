"""One call of an op, as its name rule sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

from rushlight._core import names as basics
from rushlight._core import shapes
from rushlight._core.names import Names
from rushlight._tensor.tensor import Tensor

# A name in one of these, or in ``*dims`` or ``*order``, is looked up in the first tensor.
DIM_PARAMETERS = frozenset(
    {"dim", "dims", "dim0", "dim1", "dim2", "dimension", "axis", "axis0", "axis1"}
    | {"source", "destination"}
)
_SHORT = 64  # A longer list is data, unless it starts with a tensor.


class Declared(Protocol):
    name: str
    parameters: Any
    rest_name: str
    defaults: dict[str, Any]
    name_rule: Any


def names_of(value: object) -> Names:
    """Return one entry for each dim. Anything but a tensor has no dims."""
    if not isinstance(value, Tensor):
        return ()
    return value._names or (None,) * value._layout.rank


def tensors_in(values: Iterable[Any], depth: int = 2) -> list[Tensor]:
    found = []
    for each in values:
        if isinstance(each, Tensor):
            found.append(each)
        elif type(each) is dict:
            found += tensors_in(each.values(), 0)
        elif depth and isinstance(each, (list, tuple)) and each:
            is_data = not isinstance(each[0], Tensor) and (depth == 1 or len(each) > _SHORT)
            found += () if is_data else tensors_in(each, depth - 1)
    return found


class Use:
    """Arguments by name. Making one turns dim names into positions, in ``args`` and ``kwargs``."""

    def __init__(self, op: Declared, args: list[Any], kwargs: dict[str, Any]) -> None:
        self.op, self.args, self.kwargs = op, args, kwargs
        self.given = dict(zip(op.parameters, args)) | kwargs
        self.given.pop("out", None)
        declared = [self.given.get(name) for name in op.parameters]
        keywords = [value for name, value in self.given.items() if name not in op.parameters]
        self.tensors = tensors_in((*declared, *self.rest, *keywords))
        self.names = names_of(self.tensors[0]) if self.tensors else ()  # Of the first tensor.
        if has_own_dims(op.name_rule):
            return
        for name in DIM_PARAMETERS.intersection(self.given):
            self.resolve(name)
        if op.rest_name in ("dims", "order"):
            args[len(op.parameters) :] = [positions(each, self.names) for each in self.rest]

    def __getitem__(self, parameter: str) -> Any:
        """An argument that the op does not have reads as None."""
        return self.given.get(parameter, self.op.defaults.get(parameter))

    @property
    def rest(self) -> list[Any]:
        """What the op collects in its starred parameter."""
        return self.args[len(self.op.parameters) :]

    @property
    def shape(self) -> shapes.Shape:
        return self.tensors[0]._layout.shape

    def of(self, parameter: str) -> Names:
        return names_of(self[parameter])

    def dim(self, parameter: str = "dim") -> int:
        return shapes.wrap_dim(self[parameter], len(self.names))

    def dims(self, parameter: str = "dim") -> shapes.Shape:
        return shapes.wrap_dims(self[parameter], len(self.names))

    def resolve(self, parameter: str, names: Names | None = None) -> None:
        """Turn names in an argument into positions: among ``names``, or in the first tensor."""
        if parameter in self.given:
            self.replace(parameter, positions(self[parameter], names or self.names))

    def replace(self, parameter: str, value: Any) -> None:
        """Change an argument that was given, for the op too."""
        self.given[parameter] = value
        if parameter in self.kwargs:
            self.kwargs[parameter] = value
        else:
            self.args[self.op.parameters.index(parameter)] = value


def positions(dims: Any, names: Names) -> Any:
    """Return a dim, or a list of them, with each name replaced by its position."""
    if isinstance(dims, str):
        return basics.position(dims, names)
    if isinstance(dims, (list, tuple)) and any(isinstance(each, str) for each in dims):
        return [basics.position(x, names) if x is None or isinstance(x, str) else x for x in dims]
    return dims


# A rule returns the names of every result, or a list with those of each. Missing leading names are
# None, so () means no names. None is the same, but leaves a named ``out=`` alone.
Rule = Callable[[Use], Names | list[Names] | None]
R = TypeVar("R", bound=Rule)


def reads_dims(rule: R) -> R:
    """Mark the rule of an op whose dim arguments are not dims of its first tensor.

    The rule resolves any that may be names. In the others, the op itself refuses a name.
    """
    rule.reads_dims = True  # type: ignore[attr-defined]
    return rule


def has_own_dims(rule: Rule | None) -> bool:
    return hasattr(rule, "reads_dims")
