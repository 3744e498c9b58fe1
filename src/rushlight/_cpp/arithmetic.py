"""A plan's arithmetic on sizes, and its guards, as instructions for ``program.hpp`` to interpret.

Each instruction is an opcode and two operands, and defines the register that has its own number.
"""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

import numpy as np

from rushlight._compiler.symbols import Symbol, Trace

Opcode = enum.IntEnum(
    "Opcode",
    "Argument Constant Function Checker ToDouble "
    "Add Subtract Multiply Divide Remainder Least Most Equal Unequal Less AtMost",
    start=0,
)
_OPCODES: dict[str, Any] = {
    "{} + {}": Opcode.Add,
    "{} - {}": Opcode.Subtract,
    "{} * {}": Opcode.Multiply,
    "{} // {}": Opcode.Divide,
    "{} % {}": Opcode.Remainder,
    "min({}, {})": Opcode.Least,
    "max({}, {})": Opcode.Most,
}
_GUARDS: dict[str, tuple[Any, Any]] = {  # If it holds; and if not, with its operands swapped.
    "==": (Opcode.Equal, Opcode.Unequal),
    "<": (Opcode.Less, Opcode.AtMost),
    "<=": (Opcode.AtMost, Opcode.Less),
}
_ON_ARRAYS: dict[Any, Any] = dict(
    zip(
        list(Opcode)[Opcode.Add :],
        (np.add, np.subtract, np.multiply, np.floor_divide, np.mod, np.minimum, np.maximum)
        + (np.equal, np.not_equal, np.less, np.less_equal),
        strict=True,
    )
)


class Instruction(NamedTuple):
    opcode: Any
    first: int = 0
    second: int = 0


class Assembler:
    """It starts with the guards, so that a plan for other sizes is soon found out."""

    def __init__(self, trace: Trace) -> None:
        self._definitions = {symbol.name: key for key, symbol in trace.symbols.items()}
        self._registers: dict[Any, int] = {}
        self.instructions: list[Instruction] = []
        for first, comparison, second, holds in trace.guards:
            pair = self.register(first), self.register(second)
            opcode = _GUARDS[comparison][not holds]
            self.register(Instruction(opcode, *(pair if holds else pair[::-1])))
        self._guard_count = len(self.instructions)

    def register(self, word: Any) -> int:
        """``word`` is an int, a symbol or its name, or an instruction."""
        if type(word) is Instruction:
            if word not in self._registers:
                self._registers[word] = len(self.instructions)
                self.instructions.append(word)
            return self._registers[word]
        if isinstance(word, (Symbol, str)):
            return self._named(str(word))
        halves = np.array([word], "<i8").view("<i4").tolist()
        return self.register(Instruction(Opcode.Constant, *halves))

    def _named(self, name: str) -> int:
        waiting = [name]  # The offsets in an arena make chains too long for recursion.
        while waiting:
            template, *operands = self._definitions[waiting[-1]]
            if unknown := [x for x in operands if type(x) is str and x not in self._registers]:
                waiting += unknown
            elif template in _OPCODES:
                registers = [
                    self._registers[x] if type(x) is str else self.register(x) for x in operands
                ]
                self._registers[waiting.pop()] = self.register(
                    Instruction(_OPCODES[template], *registers)
                )
            else:
                self._registers[waiting.pop()] = self.register(
                    Instruction(Opcode.Argument, operands[0])
                )
        return self._registers[name]

    def accepts(self, arguments: np.ndarray) -> np.ndarray:
        """Return which rows of ``arguments`` pass every guard."""
        return np.concatenate(
            [*map(self._accepts, np.array_split(arguments, len(arguments) // 4096 + 1))]
        )

    def _accepts(self, arguments: np.ndarray) -> np.ndarray:
        values: list[Any] = []
        passes = np.ones(len(arguments), bool)
        with np.errstate(all="ignore"):
            for opcode, first, second in self.instructions[: self._guard_count]:
                if opcode == Opcode.Argument:
                    values.append(arguments[:, first])
                elif opcode == Opcode.Constant:
                    values.append(np.int64(second << 32 | first % 2**32))
                else:
                    values.append(_ON_ARRAYS[opcode](values[first], values[second]))
                if opcode >= Opcode.Equal and not (passes := passes & values[-1]).any():
                    break
        return passes
