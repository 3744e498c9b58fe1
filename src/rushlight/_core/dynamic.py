"""Sizes that stay open while a model is exported.

A dynamic size passes for an int in arithmetic, and each comparison is written down as a guard.
Whatever would need its value is refused, so nothing can depend on the example's size unseen.
It is a polynomial in the declared dims, so that ``batch * length * 64 // (batch * length)`` is 64.
"""

from __future__ import annotations

import math
import operator
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any, NoReturn

from rushlight._core.errors import PACKAGE

Terms = dict[tuple[int, ...], int]  # A coefficient for each sorted product of atoms, by number.


class Refusal(BaseException):
    """Says what a model does that cannot be exported. No ``except Exception`` can hide it."""


class Family:
    """The dynamic sizes of one trace. Equal polynomials are one object."""

    def __init__(self) -> None:
        self.atoms: list[tuple[Any, str]] = []  # Each is a traced integer, and its name.
        self.refusal: Refusal | None = None  # The first that the user's own code could have caught.
        self._known: dict[Any, Any] = {}

    def atom(self, symbol: Any, name: str) -> Any:
        if type(symbol) is int:
            return symbol
        if (key := id(symbol)) not in self._known:
            self.atoms.append((symbol, name))
            self._known[key] = self.size({(len(self.atoms) - 1,): 1})
        return self._known[key]

    def size(self, terms: Terms) -> Any:
        terms = {atoms: factor for atoms, factor in sorted(terms.items()) if factor}
        if not any(terms):
            return terms.get((), 0)
        if (key := tuple(terms.items())) not in self._known:
            self._known[key] = Dynamic(self, terms)
        return self._known[key]

    def refuse(self, reason: str) -> NoReturn:
        refusal = Refusal(reason)
        self.refusal = self.refusal or refusal
        raise refusal


def _with_ints(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def checked(self: Dynamic, other: Any) -> Any:
        if isinstance(other, (float, complex)):
            self.family.refuse(f"turns the dynamic size {self} into a Python number")
        if type(other) is not Dynamic and hasattr(other, "__array_function__"):  # One of NumPy's.
            other = operator.index(other)
        return method(self, other) if isinstance(other, int) else NotImplemented

    return checked


def _comparison(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], Any]:
    def method(self: Dynamic, other: Any) -> Any:
        if (
            isinstance(other, (int, float))
            and type(other) is not Dynamic
            and not abs(other) < 2**61
        ):
            return compare(0, other)  # No size is that large, or a NaN.
        if isinstance(other, float):  # Twice any whole number lies on one side of this.
            return compare(2 * self, math.floor(other) + math.ceil(other))
        return _with_ints(lambda a, b: compare(symbol_of(a - b), 0))(self, other)

    return method


class Dynamic:
    __slots__ = ("family", "terms", "hint", "_symbol")
    __array_ufunc__ = None  # So that NumPy's integers leave arithmetic to this class.

    def __init__(self, family: Family, terms: Terms) -> None:
        self.family, self.terms, self._symbol = family, terms, None
        self.hint: int = self._evaluate(lambda symbol: symbol.hint)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def _evaluate(self, value: Callable[[Any], Any]) -> Any:
        atoms = self.family.atoms
        return sum(
            factor * math.prod(value(atoms[at][0]) for at in numbers)
            for numbers, factor in self.terms.items()
        )

    def __repr__(self) -> str:
        products = (
            [str(factor)] * (factor != 1 or not atoms) + [self.family.atoms[x][1] for x in atoms]
            for atoms, factor in reversed(self.terms.items())
        )
        return " + ".join(map("*".join, products)).replace("+ -", "- ")

    @_with_ints
    def __add__(self, other: Any) -> Any:
        total = Counter(self.terms)
        total.update(_terms(other))
        return self.family.size(total)

    @_with_ints
    def __mul__(self, other: Any) -> Any:
        total: Terms = Counter()
        for first, a in self.terms.items():
            for second, b in _terms(other).items():
                total[tuple(sorted(first + second))] += a * b
        return self.family.size(total)

    __radd__, __rmul__ = __add__, __mul__
    __sub__ = _with_ints(lambda self, other: self + -other)
    __rsub__ = _with_ints(lambda self, other: -self + other)
    __floordiv__ = _with_ints(lambda self, other: _quotient(self.family, self, other))
    __rfloordiv__ = _with_ints(lambda self, other: _quotient(self.family, other, self))
    __mod__ = _with_ints(lambda self, other: self - self // other * other)
    __rmod__ = _with_ints(lambda self, other: other - other // self * self)
    __divmod__ = _with_ints(lambda self, other: (self // other, self % other))
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(
        _comparison, (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
    )

    def __pow__(self, exponent: Any) -> Any:
        if type(exponent) is not int or exponent < 0:
            self._as_number()
        return math.prod([self] * exponent)

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __bool__(self) -> bool:
        return self != 0

    real, imag = property(lambda self: self), 0

    def _as_number(self, *_: Any) -> NoReturn:
        reason = f"turns the dynamic size {self} into a Python number"
        if not sys._getframe(1).f_code.co_filename.startswith(PACKAGE):
            self.family.refuse(reason)
        raise Refusal(reason)  # The library may have another way.

    def _divide(self, other: Any) -> Any:
        return self._as_number() if isinstance(other, (int, float)) else NotImplemented

    __index__ = __int__ = __float__ = __reduce_ex__ = __round__ = __rpow__ = _as_number
    __truediv__ = __rtruediv__ = _divide

    def __hash__(self) -> int:
        """The library's tables only save work, but a user's could hold an answer for each size."""
        if not sys._getframe(1).f_code.co_filename.startswith(PACKAGE):
            self.family.refuse(f"uses the dynamic size {self} as a key")
        return id(self)


def _terms(size: Any) -> Terms:
    return size.terms if type(size) is Dynamic else {(): int(size)}


def _quotient(family: Family, dividend: Any, divisor: Any) -> Any:
    if not divisor:
        raise ZeroDivisionError("integer division or modulo by zero")
    if (exact := _exact_quotient(family, dividend, divisor)) is not None:
        return exact
    return family.atom(symbol_of(dividend) // symbol_of(divisor), f"(({dividend}) // ({divisor}))")


def _exact_quotient(family: Family, rest: Any, divisor: Any) -> Any:
    """Divide polynomials, and return None if something is left over."""

    def leading(size: Any) -> tuple[Counter[int], int]:
        atoms = max(_terms(size), key=lambda atoms: (len(atoms), atoms[::-1]))
        return Counter(atoms), _terms(size)[atoms]

    quotient, (below, by) = 0, leading(divisor)
    while type(rest) is Dynamic or rest:
        above, factor = leading(rest)
        if factor % by or below - above:
            return None
        term = family.size({tuple(sorted((above - below).elements())): factor // by})
        quotient, rest = quotient + term, rest - term * divisor
    return quotient


def symbol_of(size: Any) -> Any:
    """Return a size as the compiler's passes take it."""
    if type(size) is not Dynamic:
        return size
    if size._symbol is None:
        size._symbol = size._evaluate(lambda symbol: symbol)
    return size._symbol


def hint(size: Any) -> Any:
    """Return a size's value in this trace, for choices that are right whatever the value."""
    return size.hint if type(size) is Dynamic else size


def index(value: Any) -> int:
    """Like ``operator.index``, but a dynamic size stays one."""
    return value if type(value) is Dynamic else operator.index(value)  # type: ignore[return-value]
