"""A small builder of LLVM IR text, with values that have Python's arithmetic operators.

A value is a scalar or a vector. Wherever the two meet, the scalar is repeated across the lanes, and
Python numbers become constants, so one piece of generator code serves every width.
"""

from __future__ import annotations

import contextlib
import ctypes
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

CACHE_LINE = 64
_INTRINSIC_NAMES = {"half": "f16", "float": "f32", "double": "f64", "ptr": "p0"}
_BITS = {"half": 16, "float": 32, "double": 64, "ptr": 64}


class Type(NamedTuple):
    element: str
    lanes: int = 0  # Zero for a scalar.

    def __str__(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element

    @property
    def is_float(self) -> bool:
        return self.element in ("half", "float", "double")

    @property
    def bits(self) -> int:
        return _BITS.get(self.element) or int(self.element[1:])

    @property
    def suffix(self) -> str:
        """This type as it is spelled in the names of intrinsics."""
        name = _INTRINSIC_NAMES.get(self.element, self.element)
        return f"v{self.lanes}{name}" if self.lanes else name

    def of(self, element: str) -> Type:
        return Type(element, self.lanes)


I1, I8, I32, I64, POINTER, VOID = map(Type, ("i1", "i8", "i32", "i64", "ptr", "void"))


def _arithmetic(for_ints: str, for_floats: str = "", reflected: bool = False) -> Any:
    def method(self: Value, other: Any) -> Value:
        operands = (other, self) if reflected else (self, other)
        return self.function.binary(for_floats if self.type.is_float else for_ints, *operands)

    return method


def _comparison(for_ints: str, for_floats: str) -> Any:
    def method(self: Value, other: Any) -> Value:
        return self.function.compare(for_floats if self.type.is_float else for_ints, self, other)

    return method


class Value:
    """An SSA value. Operators read integers as signed, and never assume that they do not wrap."""

    __slots__ = ("function", "type", "name")

    def __init__(self, function: Function, type: Type, name: str) -> None:
        self.function, self.type, self.name = function, type, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("", "fdiv"), _arithmetic("", "fdiv", reflected=True)
    __floordiv__, __mod__ = _arithmetic("udiv"), _arithmetic("urem")  # For counts only.
    __and__, __or__, __xor__ = _arithmetic("and"), _arithmetic("or"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("ashr")
    __lt__, __le__ = _comparison("slt", "olt"), _comparison("sle", "ole")
    __gt__, __ge__ = _comparison("sgt", "ogt"), _comparison("sge", "oge")
    equals, differs = _comparison("eq", "oeq"), _comparison("ne", "une")

    def __neg__(self) -> Value:
        return self.function.emit(self.type, f"fneg {self}") if self.type.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def convert(self, how: str, element: str) -> Value:
        wanted = self.type.of(element)
        return (
            self if wanted == self.type else self.function.emit(wanted, f"{how} {self} to {wanted}")
        )

    def bits_as(self, element: str) -> Value:
        return self.convert("bitcast", element)

    def lane(self, index: int) -> Value:
        return self.function.emit(Type(self.type.element), f"extractelement {self}, i32 {index}")

    def shuffled(self, other: Value, picks: Sequence[int]) -> Value:
        """Return the given lanes of this vector followed by ``other``."""
        mask = self.function.vector(Type("i32", len(picks)), picks)
        wanted = Type(self.type.element, len(picks))
        return self.function.emit(wanted, f"shufflevector {self}, {other}, {mask}")

    def folded(self, combine: Callable[[Value, Value], Value]) -> Value:
        """Combine all lanes into one scalar, by halves."""
        value = self
        while half := value.type.lanes // 2:
            low, high = (value.shuffled(value, range(start, start + half)) for start in (0, half))
            value = combine(low, high)
        return value.lane(0)

    def anywhere(self) -> Value:
        """Return whether this condition holds in any lane."""
        if not self.type.lanes:
            return self
        bits = Type(f"i{self.type.lanes}")
        return self.function.emit(bits, f"bitcast {self} to {bits}").differs(0)

    def unravelled(self, sizes: Sequence[Any]) -> list[Value]:
        """Return the indices of this row-major position. The first size is not needed."""
        rest, indices = self, []
        for size in sizes[:0:-1]:
            indices.append(rest % size)
            rest = rest // size
        return [rest, *reversed(indices)][: len(sizes)]

    def spread(self, lanes: int) -> Value:
        if self.type.lanes == lanes:
            return self
        wanted = Type(self.type.element, lanes)
        one = self.function.emit(wanted, f"insertelement {wanted} poison, {self}, i32 0")
        return one.shuffled(one, [0] * lanes)

    def at(self, element: str, index: Any) -> Value:
        """Return this pointer advanced by ``index`` elements, or by a vector of counts."""
        index = self.function.coerce(index, I64)
        wanted = Type("ptr", index.type.lanes or self.type.lanes)
        return self.function.emit(wanted, f"getelementptr {element}, {self}, {index}")


class Prefix(Value):
    """A mask of the first lanes, which knows how many."""

    __slots__ = ("count",)
    count: Value


class Variable:
    """A value that loops and branches can change. LLVM keeps it in a register."""

    def __init__(self, initial: Value) -> None:
        self.function, self.type = initial.function, initial.type
        self.pointer = Value(self.function, POINTER, self.function.new_name())
        self.function.allocations.append(f"{self.pointer.name} = alloca {self.type}")
        self.set(initial)

    def get(self) -> Value:
        return self.function.load(self.type, self.pointer)

    def set(self, value: Any) -> None:
        self.function.store(self.function.coerce(value, self.type), self.pointer)


class Function:
    def __init__(
        self, name: str, returns: Type, parameters: Sequence[Type], is_helper: bool = False
    ) -> None:
        """A helper is called only from its own module, and is never inlined there."""
        self.name, self.returns, self.is_helper = name, returns, is_helper
        self.count = 0
        self.parameters = [Value(self, each, self.new_name()) for each in parameters]
        self.allocations: list[str] = []
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}

    def new_name(self, prefix: str = "%v") -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def emit(self, type: Type, instruction: str) -> Value:
        value = Value(self, type, self.new_name())
        self.lines.append(instruction if type == VOID else f"{value.name} = {instruction}")
        return value

    def constant(self, type: Type, number: Any) -> Value:
        text = _literal(type, number)
        return Value(self, type, f"splat ({type.element} {text})" if type.lanes else text)

    def vector(self, type: Type, numbers: Sequence[Any]) -> Value:
        items = ", ".join(f"{type.element} {_literal(type, each)}" for each in numbers)
        return Value(self, type, f"<{items}>")

    def coerce(self, value: Any, type: Type) -> Value:
        return value if isinstance(value, Value) else self.constant(type, value)

    def unify(self, *operands: Any, lanes: int = 0) -> list[Value]:
        types = [each.type for each in operands if isinstance(each, Value)]
        common = Type(types[0].element, max(lanes, *(each.lanes for each in types)))
        return [self.coerce(each, common).spread(common.lanes) for each in operands]

    def binary(self, instruction: str, left: Any, right: Any) -> Value:
        left, right = self.unify(left, right)
        return self.emit(left.type, f"{instruction} {left}, {right.name}")

    def compare(self, predicate: str, left: Any, right: Any) -> Value:
        left, right = self.unify(left, right)
        kind = "fcmp" if left.type.is_float else "icmp"
        return self.emit(left.type.of("i1"), f"{kind} {predicate} {left}, {right.name}")

    def select(self, condition: Value, yes: Any, no: Any) -> Value:
        yes, no = self.unify(yes, no, lanes=condition.type.lanes)
        return self.emit(yes.type, f"select {condition}, {yes}, {no}")

    def call(self, callee: str | Value | Function, returns: Type, *arguments: Value) -> Value:
        """Call an outside function by its name, one through a pointer, or one of this module."""
        if isinstance(callee, str):
            types = ", ".join(str(each.type) for each in arguments)
            self.declarations[f"declare {returns} @{callee}({types})"] = None
        name = callee.name if isinstance(callee, Value) else f"@{getattr(callee, 'name', callee)}"
        return self.emit(returns, f"call {returns} {name}({', '.join(map(str, arguments))})")

    def intrinsic(self, name: str, *operands: Any) -> Value:
        """Call an intrinsic whose operands and result have one type."""
        values = self.unify(*operands)
        return self.call(f"llvm.{name}.{values[0].type.suffix}", values[0].type, *values)

    def least(self, first: Any, second: Any) -> Value:
        return self.intrinsic("smin", first, second)

    def load(self, type: Type, pointer: Value, mask: Value | None = None) -> Value:
        """Load from one address or from a vector of them. Lanes that are masked off read zero."""
        if mask is None and not pointer.type.lanes:
            return self.emit(type, f"load {type}, {pointer}, align 1")
        kind = "gather" if pointer.type.lanes else "load"
        mask = mask or self.constant(type.of("i1"), 1)
        name = f"llvm.masked.{kind}.{type.suffix}.{pointer.type.suffix}"
        return self.call(name, type, pointer, mask, self.constant(type, 0))

    def store(self, value: Value, pointer: Value, mask: Value | None = None) -> None:
        if mask is None and not pointer.type.lanes:
            self.emit(VOID, f"store {value}, {pointer}, align 1")
            return
        kind = "scatter" if pointer.type.lanes else "store"
        mask = mask or self.constant(value.type.of("i1"), 1)
        name = f"llvm.masked.{kind}.{value.type.suffix}.{pointer.type.suffix}"
        self.call(name, VOID, value, pointer, mask)

    def word(self, words: Value, index: Any, type: Type = I64) -> Value:
        """Load one of an array of 64-bit words."""
        return self.load(type, words.at("i64", index))

    def prefetch(self, pointer: Value, locality: int = 2) -> None:
        """Start bringing a line towards the second-level cache. Any address is allowed."""
        options = (self.constant(I32, each) for each in (0, locality, 1))
        self.call("llvm.prefetch.p0", VOID, pointer, *options)

    def lane_numbers(self, lanes: int, element: str = "i64") -> Value:
        return self.vector(Type(element, lanes), range(lanes))

    def first_lanes(self, count: Value, lanes: int) -> Prefix:
        """Return a mask of the first ``count`` lanes. The count must fit in 32 bits."""
        found = self.lane_numbers(lanes, "i32") < count.convert("trunc", "i32")
        mask = Prefix(self, found.type, found.name)
        mask.count = count
        return mask

    def store_in_halves(self, value: Value, pointer: Value, mask: Prefix) -> None:
        """Store fewer than all lanes with no masked instruction: a half if need be, and so on."""
        while half := value.type.lanes // 2:
            low, high = (value.shuffled(value, range(start, start + half)) for start in (0, half))
            taken = mask.count & half
            with self.when(taken.differs(0)):
                self.store(low, pointer)
            value = self.select(taken.differs(0), high, low)
            pointer = pointer.at(value.type.element, taken)

    def _start_block(self, label: str) -> None:
        self.lines += [f"br label %{label}", f"{label}:"]

    def leave(self, result: Any = None) -> None:
        returned = "void" if result is None else self.coerce(result, self.returns)
        self.lines += [f"ret {returned}", f"{self.new_name('after')}:"]

    @contextlib.contextmanager
    def when(self, condition: Value | None) -> Iterator[None]:
        """With None for a condition, the block always runs."""
        if condition is None:
            yield
            return
        inside, after = self.new_name("then"), self.new_name("after")
        self.lines += [f"br {condition}, label %{inside}, label %{after}", f"{inside}:"]
        yield
        self._start_block(after)

    @contextlib.contextmanager
    def repeat(self) -> Iterator[Callable[[Value], None]]:
        """Loop until a condition given to the yielded function is false."""
        top, after = self.new_name("loop"), self.new_name("after")

        def go_on_if(condition: Value) -> None:
            inside = self.new_name("body")
            self.lines += [f"br {condition}, label %{inside}, label %{after}", f"{inside}:"]

        self._start_block(top)
        yield go_on_if
        self.lines += [f"br label %{top}", f"{after}:"]

    @contextlib.contextmanager
    def count_up(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Value]:
        counter = Variable(self.coerce(start, I64))
        with self.repeat() as go_on_if:
            index = counter.get()
            go_on_if(index < stop)
            yield index
            counter.set(self.binary("add nsw", index, step))

    def in_vectors(self, start: Any, stop: Value, lanes: int, body: Callable[..., None]) -> None:
        """Call ``body(index, mask)`` for whole vectors, with no mask, and then for the tail."""
        rest = (stop - start) & (lanes - 1)
        whole = stop - rest
        with self.count_up(start, whole, lanes) as index:
            body(index, None)
        with self.when(rest > 0):
            body(whole, self.first_lanes(rest, lanes))


def _literal(type: Type, number: Any) -> str:
    if not type.is_float:
        return str(int(number) % 2**type.bits)
    rounded = ctypes.c_float(number).value if type.element == "float" else float(number)
    return "0x" + struct.pack(">d", rounded).hex()


def module(*functions: Function) -> str:
    """Return a module's text. A function that reaches its end returns zero, or nothing."""
    parts = list({line: None for function in functions for line in function.declarations})
    for function in functions:
        parameters = ", ".join(map(str, function.parameters))
        result = "void" if function.returns == VOID else function.constant(function.returns, 0)
        head = f"{function.returns} @{function.name}({parameters})"
        parts.append(f"define {f'internal {head} noinline' if function.is_helper else head} #0 {{")
        parts += [*function.allocations, *function.lines, f"ret {result}", "}"]
    # Left to itself, LLVM splits 512-bit vectors in two on processors that have them.
    parts.append('attributes #0 = { nounwind "min-legal-vector-width"="512" "no-builtins" }')
    return "\n".join(parts)
