"""Traced integers, which let one plan serve many sizes.

Passes compute with sizes, strides and offsets as if they were ints. The arithmetic is written down,
and so is each comparison that a decision rested on. Together they become a ``bind`` function, which
recomputes a plan's numbers for new sizes, or returns None if a decision no longer holds.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

Int = Any  # An int or a Symbol.
Guard = tuple[str, str, str | int, bool]  # Two operands round a comparison, and its outcome.
Bind = Callable[[Sequence[int]], tuple[int, ...] | None]

_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "{} + {}": operator.add,
    "{} - {}": operator.sub,
    "{} * {}": operator.mul,
    "{} // {}": operator.floordiv,
    "{} % {}": operator.mod,
    "min({}, {})": min,
    "max({}, {})": max,
}


class Trace:
    """The body of a ``bind`` function, as it is being written."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.symbols: dict[tuple[str, Any, Any], Symbol] = {}
        self.guards: dict[Guard, None] = {}

    def argument(self, position: int, hint: int) -> Symbol:
        key = ("given[{}]", position, None)
        return self.symbols[key] if key in self.symbols else self.define(key, hint)

    def define(self, key: tuple[str, Any, Any], hint: int) -> Symbol:
        """``key`` is a template, and the names or numbers that fill it."""
        symbol = self.symbols[key] = Symbol(self, f"s{len(self.symbols)}", hint)
        self.lines.append(f"{symbol} = {key[0].format(*key[1:])}")
        return symbol

    def guard(self, guard: Guard) -> None:
        if guard not in self.guards:
            self.guards[guard] = None
            self.lines.append("if ({} {} {}) != {}: return None".format(*guard))

    def compile(self, results: Sequence[Int]) -> Bind:
        """The source is made of our own names and of integers, never of a user's text."""
        body = [*self.lines, f"return ({''.join(f'{each}, ' for each in results)})"]
        namespace: dict[str, Any] = {}
        exec("def bind(given):\n " + "\n ".join(body), namespace)
        return namespace["bind"]


class Symbol:
    """An integer that is known only when a plan is bound. ``hint`` is its value this time."""

    __slots__ = ("trace", "name", "hint")

    def __init__(self, trace: Trace, name: str, hint: int) -> None:
        self.trace, self.name, self.hint = trace, name, hint

    def __repr__(self) -> str:
        return self.name

    def __add__(self, other: Int) -> Int:
        return self if is_constant(other, 0) else _combine("{} + {}", self, other)

    def __mul__(self, other: Int) -> Int:
        if type(other) is not Symbol:
            return 0 if not other else self if other == 1 else _combine("{} * {}", other, self)
        if other.name < self.name:  # One order, so that equal products are one symbol.
            return _combine("{} * {}", other, self)
        return _combine("{} * {}", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Int) -> Int:
        return self if is_constant(other, 0) else _combine("{} - {}", self, other)

    def __rsub__(self, other: Int) -> Int:
        return _combine("{} - {}", other, self)

    def __floordiv__(self, other: Int) -> Int:
        return self if is_constant(other, 1) else _combine("{} // {}", self, other)

    def __rfloordiv__(self, other: Int) -> Int:
        return other and _combine("{} // {}", other, self)

    def __mod__(self, other: Int) -> Int:
        return 0 if is_constant(other, 1) else _combine("{} % {}", self, other)

    def __rmod__(self, other: Int) -> Int:
        return other and _combine("{} % {}", other, self)

    def _decide(self, comparison: str, other: Int, outcome: bool) -> bool:
        second = other.name if type(other) is Symbol else other
        self.trace.guard((self.name, comparison, second, outcome))
        return outcome

    def __eq__(self, other: Int) -> bool:
        return self is other or self._decide("==", other, self.hint == hint(other))

    def __lt__(self, other: Int) -> bool:
        return self._decide("<", other, self.hint < hint(other))

    def __le__(self, other: Int) -> bool:
        return self._decide("<=", other, self.hint <= hint(other))

    def __gt__(self, other: Int) -> bool:
        return not self <= other

    def __ge__(self, other: Int) -> bool:
        return not self < other

    def __bool__(self) -> bool:
        return self != 0

    __hash__ = object.__hash__


def _combine(template: str, first: Int, second: Int) -> Int:
    if type(first) is Symbol:
        trace = first.trace
        key = (template, first.name, second.name if type(second) is Symbol else second)
    elif type(second) is Symbol:
        trace, key = second.trace, (template, first, second.name)
    else:
        return _ARITHMETIC[template](first, second)
    if (known := trace.symbols.get(key)) is not None:
        return known
    return trace.define(key, _ARITHMETIC[template](hint(first), hint(second)))


def hint(value: Int) -> int:
    """Return this time's value. Use it only for choices that are right whatever the value."""
    return value.hint if type(value) is Symbol else value


def is_constant(value: Int, constant: int) -> bool:
    return type(value) is int and value == constant


def same(first: Int, second: Int) -> bool:
    """Whether the two are equal. Only a yes is guarded, so a no must always be safe to act on."""
    return first is second or (hint(first) == hint(second) and first == second)


def all_same(firsts: Sequence[Int], seconds: Sequence[Int]) -> bool:
    if len(firsts) == len(seconds) and all(map(operator.is_, firsts, seconds)):
        return True
    if list(map(hint, firsts)) != list(map(hint, seconds)):
        return False  # Settled before any guard is added.
    return all(map(same, firsts, seconds))


def at_most(first: Int, second: Int) -> bool:
    """Whether ``first <= second``. As with ``same``, only a yes is guarded."""
    return first is second or (hint(first) <= hint(second) and first <= second)


def smaller(first: Int, second: Int) -> Int:
    return first if first is second else _combine("min({}, {})", first, second)


def larger(first: Int, second: Int) -> Int:
    return first if first is second else _combine("max({}, {})", first, second)


def ceil_div(dividend: Int, divisor: Int) -> Int:
    return (dividend + (divisor - 1)) // divisor


def round_up(value: Int, multiple: Int) -> Int:
    return ceil_div(value, multiple) * multiple


def product(values: Iterable[Int]) -> Int:
    return math.prod(values)
