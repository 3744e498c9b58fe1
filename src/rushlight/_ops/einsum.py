"""Einstein summation, restated as views, sums and matrix products."""

from __future__ import annotations

import collections
import functools
import math
import string
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from rushlight._core.names import Names
from rushlight._core.shapes import Shape
from rushlight._names import rules
from rushlight._names.use import Use, names_of
from rushlight._ops import reductions
from rushlight._ops.table import BY_PARTS, FUNCTION, LOWER, op
from rushlight._tensor.tensor import Tensor

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_UNNAMED = 0x4E00  # The dims under an ellipsis are labelled by characters from here on.


class _Term(NamedTuple):
    """A tensor with a distinct label for each dim."""

    tensor: Tensor
    labels: str

    def ordered(self, labels: Sequence[str]) -> Tensor:
        if "".join(labels) == self.labels:
            return self.tensor
        return self.tensor.permute([self.labels.index(label) for label in labels])

    def summed(self, needed: Collection[str]) -> _Term:
        dims = [dim for dim, label in enumerate(self.labels) if label not in needed]
        kept = "".join(label for label in self.labels if label in needed)
        return _Term(self.tensor.sum(dims), kept) if dims else self


def _unnamed(count: int) -> str:
    """Counted from the right, so that ellipses of different lengths broadcast."""
    return "".join(chr(_UNNAMED + at) for at in reversed(range(count)))


def _letters(subscript: str) -> str:
    letters = subscript.replace("...", "", 1)
    if not set(letters) <= set(_LETTERS):
        raise RuntimeError(f"einsum: {subscript!r} may hold only letters and one '...'")
    return letters


@functools.lru_cache(1024)
def _parse(equation: str, ranks: Shape) -> tuple[list[str], str]:
    """Return a label for each dim of each operand, and of the result."""
    left, arrow, output = equation.replace(" ", "").partition("->")
    subscripts, inputs, widest = left.split(","), [], 0
    if len(subscripts) != len(ranks):
        raise RuntimeError(f"einsum: {equation!r} does not describe {len(ranks)} operands")
    for subscript, rank in zip(subscripts, ranks):
        spare = rank - len(_letters(subscript))
        if spare < 0 or (spare and "..." not in subscript):
            raise RuntimeError(f"einsum: {subscript!r} does not fit an operand of {rank} dims")
        inputs.append(subscript.replace("...", _unnamed(spare)))
        widest = max(widest, spare)
    uses = collections.Counter(label for label in left if label in _LETTERS)
    if not arrow:
        output = "..." + "".join(sorted(label for label in uses if uses[label] == 1))
    letters = _letters(output)
    if len(set(letters)) != len(letters) or not set(letters) <= set(uses):
        raise RuntimeError(f"einsum: the labels of the output {output!r} must be distinct inputs")
    return inputs, output.replace("...", _unnamed(widest))


def _sizes(inputs: list[str], operands: Sequence[Tensor]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for labels, operand in zip(inputs, operands):
        for label, size in zip(labels, operand.shape):
            known = sizes.setdefault(label, size)
            repeats_unevenly = size != operand.shape[labels.index(label)]
            if repeats_unevenly or (known != size and 1 not in (known, size)):
                name = label if label in _LETTERS else "..."
                raise RuntimeError(f"einsum: the sizes of {name!r} differ: {known} and {size}")
            if known == 1:
                sizes[label] = size
    return sizes


def _term(tensor: Tensor, labels: str) -> _Term:
    """Drop the dims of size 1, which is what broadcasts them, and take diagonals of repeats."""
    if 1 in tensor.shape:
        labels = "".join(label for label, size in zip(labels, tensor.shape) if size != 1)
        tensor = tensor.squeeze()
    for label in labels:
        if labels.count(label) > 1:
            first = labels.index(label)
            tensor = tensor.diagonal(0, first, labels.index(label, first + 1))
            labels = labels.replace(label, "", 2) + label
    return _Term(tensor, labels)


def _product(left: _Term, right: _Term, needed: Collection[str], sizes: dict[str, int]) -> _Term:
    """Multiply two terms, and sum over the labels that nothing later needs.

    The result's dims lie in the order of ``needed`` as far as one product allows, which is what
    decides whether a script can ``view`` it.
    """
    left, right = left.summed({*needed, *right.labels}), right.summed({*needed, *left.labels})
    batch = [x for x in needed if x in left.labels and x in right.labels]
    inner = [x for x in left.labels if x not in needed]
    rows = [x for x in needed if x in left.labels and x not in batch]
    columns = [x for x in needed if x in right.labels and x not in batch]
    if inner and [x for x in needed if x in rows + columns] == columns + rows != rows + columns:
        left, right, rows, columns = right, left, columns, rows

    def shape(labels: list[str]) -> list[int]:
        return [sizes[label] for label in labels]

    a, b = left.ordered(batch + rows + inner), right.ordered(batch + inner + columns)
    if inner:
        m, k, n = (math.prod(shape(group)) for group in (rows, inner, columns))
        result = a.reshape(*shape(batch), m, k) @ b.reshape(*shape(batch), k, n)
        result = result.view(shape(batch + rows + columns))
    else:
        a = a.view(shape(batch + rows) + [1] * len(columns))
        result = a * b.view(shape(batch) + [1] * len(rows) + shape(columns))
    return _Term(result, "".join(batch + rows + columns))


@functools.lru_cache(1024)
def _path(equation: str, shapes: tuple[Shape, ...]) -> Sequence[Sequence[int]]:
    """Return, step by step, the positions of the terms to replace by their product."""
    if len(shapes) <= 2:
        return [range(len(shapes))]
    import opt_einsum

    return opt_einsum.contract_path(equation, *shapes, shapes=True)[0]


def _from_sublists(args: tuple[Any, ...]) -> tuple[str, Sequence[Any]]:
    def subscript(numbers: Sequence[Any]) -> str:
        if any(each is not ... and each not in range(len(_LETTERS)) for each in numbers):
            raise ValueError(f"einsum: the numbers in {numbers} must be below {len(_LETTERS)}")
        return "".join("..." if each is ... else _LETTERS[each] for each in numbers)

    equation = ",".join(map(subscript, args[1::2]))
    return (f"{equation}->{subscript(args[-1])}" if len(args) % 2 else equation), args[:-1:2]


def _arguments(args: tuple[Any, ...]) -> tuple[str, Sequence[Tensor]]:
    if len(args) < 2:
        raise ValueError("einsum: expected an equation and at least one operand")
    equation, operands = (
        _from_sublists(args) if isinstance(args[0], Tensor) else (args[0], args[1:])
    )
    if len(operands) == 1 and isinstance(operands[0], (list, tuple)):
        operands = operands[0]
    if not isinstance(equation, str) or not all(isinstance(each, Tensor) for each in operands):
        raise TypeError("einsum: expected a string, followed by tensors")
    return equation, operands


def _einsum_names(use: Use) -> Names:
    equation, operands = _arguments(tuple(use.args))
    inputs, output = _parse(equation, tuple(each.ndim for each in operands))
    return rules.Labels(zip(inputs, map(names_of, operands))).names(output)


@op(forms=FUNCTION, autocast=BY_PARTS, gpu_autocast=LOWER, names=_einsum_names)
def einsum(*args: Any) -> Tensor:
    """``einsum("ij,jk->ik", a, b)``: multiply operands, and sum over labels not in the output.

    Labels may also be lists of numbers, one after each operand: ``einsum(a, [0, 1], b, [1, 2])``.
    """
    equation, operands = _arguments(args)
    inputs, output = _parse(equation, tuple(each.ndim for each in operands))
    sizes = _sizes(inputs, operands)
    if len(operands) == 1 and set(sizes) != set(output):  # A sum widens even a single integer.
        operands = [operands[0].to(reductions.accumulating_dtype(operands[0], None))]
    terms = list(map(_term, operands, inputs))
    kept = "".join(label for label in output if sizes[label] != 1)
    equation = f"{','.join(term.labels for term in terms)}->{kept}"
    for step in _path(equation, tuple(term.tensor.shape for term in terms)):
        result, *group = (terms[at] for at in step)
        terms = [term for at, term in enumerate(terms) if at not in step]
        while group:
            factor = group.pop(0)
            needed = dict.fromkeys(kept + "".join(term.labels for term in terms + group))
            result = _product(result, factor, needed, sizes)
        terms.append(result)
    return terms[0].summed(kept).ordered(kept).view([sizes[label] for label in output])
