"""The rules that most ops share. Each is a pure function from a call to its results' names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight._core.names import Name, Names, distinct, matched, unified, without
from rushlight._names.use import Rule, Use, names_of, reads_dims

Operands = Iterable[tuple[Sequence[Any], Names]]  # The labels and the names of each one's dims.


def keep(use: Use) -> Names:
    """The first tensor's names, even on dims that are resized or reordered."""
    return use.names


def unify(use: Use) -> Names:
    """Every tensor's names, lined up from the right."""
    return unified(*map(names_of, use.tensors))


def each_keeps(use: Use) -> list[Names]:
    """One result for each tensor, with its own names."""
    return list(map(names_of, use.tensors))


def nameless(use: Use) -> Names:
    """The op consumes all dims, or returns no tensor."""
    return ()


def unify_and_drop(use: Use) -> Names:
    """The tensors are paired up element by element, and the result has none of their dims."""
    unify(use)
    return ()


def new(use: Use) -> None:
    """A factory. It takes ``names=``, and fills a named ``out=`` as it is."""


def like(use: Use) -> Names:
    """A factory that follows a tensor, unless it is given ``names=``."""
    return use.names


def copied(use: Use) -> Names:
    """A factory that takes data, which may be a tensor; then ``names=`` must be its names."""
    return names_of(use.rest[0] if use.rest else use.given.get("data", use["obj"]))


def drawn(use: Use) -> Names:
    """A factory whose parameters may be tensors. ``names=`` refines their names."""
    return unify(use)


def by_parts(use: Use) -> None:
    """Names pass through the ops that this one calls, each by its own rule."""


def reduced(use: Use, names: Names, dim: str = "dim") -> Names:
    """Return ``names`` less the dims that a reduction removes. No dims means all."""
    if use["keepdim"]:
        return names
    dims = use[dim]
    if dims is None or isinstance(dims, bool) or (isinstance(dims, Sequence) and not dims):
        return ()
    return without(names, [each % max(len(names), 1) for each in _as_list(dims)])


def _as_list(dims: Any) -> list[int]:
    return list(map(int, dims)) if isinstance(dims, Sequence) else [int(dims)]


def remove(use: Use) -> Names:
    """The first tensor's names, less those of ``dim`` unless ``keepdim`` is set."""
    return reduced(use, use.names)


@reads_dims
def unify_along(use: Use) -> Names:
    """Like ``unify``, where ``dim`` is a dim of the tensors once they are broadcast."""
    names = unify(use)
    use.resolve("dim", names)
    return names


@reads_dims
def unify_and_remove(use: Use) -> Names:
    """A reduction of several tensors, such as one with a mask."""
    return reduced(use, unify_along(use))


def same_as(function: Callable[..., Any]) -> Rule:
    """For an op that hands all of its arguments to another."""

    @reads_dims
    def rule(use: Use) -> Any:
        other = function.op  # type: ignore[attr-defined]
        return other.name_rule(Use(other, use.args, use.kwargs))

    return rule


def pattern(results: str, /, **operands: str) -> Rule:
    """Describe an op by labels, as in ``pattern("... r c", input="... r _", other="... _ c")``.

    Dims that share a label must match, and a result's dim gets their name. ``_`` is a dim that is
    not compared, or is new. ``...`` is any number of dims, lined up from the right. An operand with
    too few dims lacks the first labels. Commas separate the results of an op that has several.
    """
    labels = {name: text.split() for name, text in operands.items()}
    return labelled(results, lambda use: [(each, use.of(name)) for name, each in labels.items()])


def labelled(results: str, operands: Callable[[Use], Operands]) -> Rule:
    """Like ``pattern``, given a function that returns each operand's labels and names."""
    wanted = [text.split() for text in results.split(",")]

    def rule(use: Use) -> Names | list[Names]:
        found = list(map(Labels(operands(use)).names, wanted))
        return found if len(found) > 1 else found[0]

    return rule


class Labels:
    """The name that each label stands for, once all dims with that label have been matched."""

    def __init__(self, operands: Operands) -> None:
        self._found: defaultdict[Any, Name] = defaultdict(lambda: None)
        self._rest: Names = ()
        for labels, names in operands:
            self._add(list(labels), names)

    def _add(self, labels: list[Any], names: Names) -> None:
        if "..." in labels:
            start = labels.index("...")
            stop = max(start, start + len(names) - len(labels) + 1)
            self._rest = unified(self._rest, names[start:stop])
            labels, names = labels[:start] + labels[start + 1 :], names[:start] + names[stop:]
        for label, name in zip(reversed(labels), reversed(names)):
            if label != "_":
                self._found[label] = matched(self._found[label], name)

    def names(self, labels: Iterable[Any]) -> Names:
        parts = (self._rest if label == "..." else (self._found[label],) for label in labels)
        return tuple(name for part in parts for name in part)


def contracted(left: Names, right: Names) -> Names:
    """Return the names of a matrix product. The dims that it sums over are not compared."""
    return distinct(unified(left[:-2], right[:-2]) + left[-2:-1] + right[1:][-1:])


def contract(use: Use) -> Names | None:
    """A product of the two tensors."""
    names = contracted(*map(names_of, use.tensors))
    return names if any(each._names for each in use.tensors) else None


def contract_and_add(use: Use) -> Names | None:
    """A product of the last two tensors, added to the first."""
    names = unified(contracted(*map(names_of, use.tensors[1:3])), use.names)
    return names if any(each._names for each in use.tensors) else None
