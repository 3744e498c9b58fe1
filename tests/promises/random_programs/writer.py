"""Write a program while running it on PyTorch, which then knows every shape, value and alias."""

import math
import random
import warnings
from dataclasses import replace

import torch

from . import running
from .bounds import Bound, Effect, magnitude
from .running import Line

MOST_ELEMENTS = 300_000
LARGEST_OPERAND = 10_000
SMALL_SIZES = (0, 1, 1, *(2, 3, 7) * 3, *(15, 16, 17, 33, 65) * 2)
MEDIUM_SHAPES = ((65, 65), (17, 16, 17), (4099, 2), (3, 33, 65), (129, 33), (7, 1025))
LARGE_SHAPES = ((70_001, 1), (263, 271), (65, 17, 65), (3, 24_001), (35_003, 2), (4099, 33))
DTYPES = (*["float32"] * 12, *["float64"] * 2, "int64", "int64", "int32", "int8", "uint8", "bool")
MOVES = Effect()


class Unsuitable(Exception):
    """The live tensors do not allow this step, so another must be drawn."""


class Writer:
    """A program so far. Its ops come from ``choices``, and its sizes and scalars from ``numbers``.

    Another ``variant`` of one seed is thus nearly always the same graph with other numbers.
    """

    def __init__(self, seed, variant):
        self.choices = random.Random(seed)
        self.numbers = random.Random(f"{seed} {variant}")
        self.program = []
        self.names = running.namespace(torch)
        self.live = []
        self.leaves = []
        self.born_untracked = set()
        self._bounds = {}
        self._count = 0
        shapes = self.choices.choices([None, MEDIUM_SHAPES, LARGE_SHAPES], [6, 3, 1])[0]
        sizes = self.choices.choice(shapes) if shapes else self.choices.choices(SMALL_SIZES, k=3)
        grown = {size: size + self.numbers.randint(0, min(17, 2 * size)) for size in sizes}
        others = [grown[size] if size > 1 else size for size in sizes]
        self.sizes = others if variant and math.prod(others) <= MOST_ELEMENTS else list(sizes)
        self.wants_gradients = self.chance(0.45)
        rank = len(sizes) if shapes else self.choices.randint(1, 3)
        self.new(self.sizes[:rank])

    def __getitem__(self, name):
        return self.names[name]

    def chance(self, probability):
        return self.choices.random() < probability

    def one_of(self, *options):
        return options[int(self.choices.random() * len(options))]

    def dim(self, name, extra=0):
        """Return a dim of the tensor, counted from either end."""
        rank = max(self[name].ndim + extra, 1)
        return self.one_of(*range(-rank, rank))

    def data(self, shape, dtype, low=-4, high=4):
        """Return the code for a tensor of new whole numbers."""
        if math.prod(shape) > MOST_ELEMENTS:
            raise Unsuitable
        low, high = (0, 1) if dtype == "bool" else (0, high) if dtype == "uint8" else (low, high)
        limits = "" if (low, high) == (-4, 4) else f", {low}, {high}"
        return f"whole({self.numbers.randrange(1000)}, {tuple(shape)}, {dtype!r}{limits})"

    def new(self, shape, dtype=None):
        """Add a tensor of new data, which may be a leaf that wants a gradient."""
        dtype = dtype or self.one_of(*DTYPES)
        stored = dtype if dtype not in ("bfloat16", "float16") else "float32"
        code = self.data(shape, stored) + (f".to(torch.{dtype})" if stored != dtype else "")
        if self.wants_gradients and dtype in ("float32", "float64") and self.chance(0.6):
            name = self.define(f"{code}.requires_grad_()")
            self.set_bound(self[name], Bound(gain=1.0))
            self.leaves.append(name)
            return name
        return self.define(code)

    def pick(self, suits=lambda tensor: True, exact=False):
        """Return a live tensor that is safe to compute with, most often a recent one."""
        names = self.live[::-1]
        if self.chance(0.5):
            self.choices.shuffle(names)
        for name in names:
            tensor = self[name]
            if suits(tensor) and (size := magnitude(tensor)) <= LARGEST_OPERAND:
                allowed = 0 if exact else 1e-3 * max(size, 1)
                if self.bound(tensor).error <= allowed:
                    return name
        raise Unsuitable

    def bound(self, tensor):
        return self._bounds.get(tensor.untyped_storage()._cdata, (None, Bound()))[1]

    def set_bound(self, tensor, bound):
        storage = tensor.untyped_storage()
        self._bounds[storage._cdata] = storage, bound  # Held, so that its address is not reused.

    def add_error(self, tensor, error):
        bound = self.bound(tensor)
        self.set_bound(tensor, replace(bound, error=bound.error + error))

    def evaluate(self, code):
        """Return the value of code that has no effects, or None if it raises."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return eval(code, self.names)
        except (RuntimeError, IndexError, ValueError, TypeError):
            return None

    def is_outdated(self, name):
        """Return whether this is a view that autograd refuses, since its base was written to."""
        return self.evaluate(f"{name} * 1") is None

    def emit(self, code):
        """Add a line, and return whether it runs with no error."""
        self.program.append(Line(code))
        outcome = running.execute(code, self.names)
        assert outcome.kind not in ("NameError", "SyntaxError", "AttributeError"), (code, outcome)
        return outcome.kind == "no error"

    def define(self, code, inputs=(), effect=MOVES):
        """Add a line that names a result. One that raises is kept too: both libraries must."""
        name = f"t{self._count}"
        self._count += 1
        result = self.evaluate(code)
        if result is None:
            if any(map(self.is_outdated, inputs)) and torch.no_grad()(self.evaluate)(code) is None:
                raise Unsuitable  # Of two errors in one line, either may come first.
            self.emit(code)
            return None
        if result.numel() > MOST_ELEMENTS:
            raise Unsuitable
        self.program.append(Line(f"{name} = {code}"))
        self.names[name] = result
        self.live.append(name)
        if not result.requires_grad:
            self.born_untracked.add(name)
        if result.untyped_storage()._cdata not in self._bounds:
            self.set_bound(result, self._bound_after(result, inputs, effect))
        for used in dict.fromkeys(inputs):
            if self.chance(0.4):  # A result that nobody holds can be fused away.
                self.drop(used)
        return name

    def write(self, code, target, inputs=(), effect=MOVES):
        """Add a line that changes ``target``."""
        if self.emit(code):
            tensor = self[target]
            written = self._bound_after(tensor, inputs, effect)
            self.set_bound(tensor, self.bound(tensor).joined(written))

    def _bound_after(self, result, inputs, effect):
        tensors = [self[name] for name in inputs]
        return effect.bound(result, tensors, [self.bound(tensor) for tensor in tensors])

    def drop(self, name):
        if name in self.live and name not in self.leaves and len(self.live) > 1:
            self.live.remove(name)
            self.program.append(Line(f"del {name}"))

    def read(self, code):
        tensor = self.evaluate(code)
        known = tensor is not None
        large = known and tensor.numel() > 4096  # Long lists are slow to build.
        export = self.chance(0.95 if large else 0.5) and known and tensor.dtype != torch.bfloat16
        tolerance = self.bound(tensor).error if known else 0.0
        self.program.append(Line(f"read({code}{', export=True' if export else ''})", tolerance))

    def finish(self):
        """Read everything that is left, in any order, and return the program."""
        left = self.live + [f"{leaf}.grad" for leaf in self.leaves]
        self.choices.shuffle(left)
        for code in left:
            self.read(code)
        return self.program
