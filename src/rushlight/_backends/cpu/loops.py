"""Generate the function that runs a kernel's code over a block of its rows and columns.

    void kernel(words, table, first_row, end_row, first_column, end_column, tile, tile_stride)

``table`` holds the run's addresses and scalars. ``tile`` has the block of a matrix product, for a
kernel that is its epilogue. Reductions that depend on one another take one pass over the row each,
and everything is stored in the last pass, so that a kernel can work in place.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from rushlight._backends.cpu import elements, ir
from rushlight._backends.cpu.host import Target
from rushlight._backends.cpu.ir import I64, POINTER, VOID, Type, Value, Variable
from rushlight._backends.cpu.reductions import Reduction
from rushlight._backends.cpu.tiles import tile_rows
from rushlight._backends.loop_specs import IGNORED, UNIT, LoopSpec, Step
from rushlight._compiler.kernels import WRITES, accumulator
from rushlight._core import dtypes

PARAMETERS = (POINTER, POINTER, I64, I64, I64, I64, POINTER, I64)


@dataclass
class _Scope:
    """What is known at one depth of the loops."""

    indices: list[Value] = field(default_factory=list)  # Of the dims that have been entered.
    values: dict[int, Value] = field(default_factory=dict)
    mask: Value | None = None

    def entering(self, *indices: Value, mask: Value | None = None) -> _Scope:
        return _Scope([*self.indices, *indices], dict(self.values), mask or self.mask)


def generate(spec: LoopSpec, target: Target) -> str:
    generator = _Generator(spec, target)
    generator.emit_kernel()
    return ir.module(generator.f)


class _Generator:
    def __init__(self, spec: LoopSpec, target: Target) -> None:
        self.spec, self.steps, self.target = spec, spec.steps, target
        self.f = ir.Function("kernel", VOID, PARAMETERS)
        self.words, self.table, *self.block, self.tile, self.tile_stride = self.f.parameters
        self.kept_rank = spec.rank - spec.reduced_rank
        self.vector_dim = self.kept_rank - 1 if spec.has_columns else spec.rank - 1
        self.depths: list[int] = []  # How many dims must be entered before a step can run.
        self.passes: list[int] = []  # How many passes over the row must come before it.
        self.varies: list[bool] = []  # Whether it differs between lanes.
        for step in self.steps:
            self._analyse(step)
        self.lanes = self._choose_lanes()
        self.word = functools.cache(lambda at: self.f.word(self.words, at))
        self.is_epilogue = any(step.op == "product" for step in self.steps)
        self.bases: dict[int, Value] = {}

    def _analyse(self, step: Step) -> None:
        moving = [dim for dim, stride in enumerate(step.strides) if stride != IGNORED]
        moving += [self.vector_dim] * (step.op == "product")
        depth = max(
            [dim + 1 for dim in moving] + [self.depths[x] for x in step.arguments], default=0
        )
        passes = max((self.passes[x] for x in step.arguments), default=0)
        varies = self.vector_dim in moving or any(self.varies[x] for x in step.arguments)
        if step.op == "reduce":
            depth, passes, varies = self.kept_rank, passes + 1, self.spec.has_columns
        elif step.op == "scan":
            depth = self.spec.rank
        self.depths.append(depth)
        self.passes.append(passes)
        self.varies.append(varies)

    def _choose_lanes(self) -> int:
        for step in self.steps:
            if step.op == "scan" and not self.spec.has_columns:
                return 0
            if step.op == "scatter" and (
                self.varies[step.arguments[1]] or step.strides[-1:] != (UNIT,)
            ):
                return 0  # Lanes could collide, so go one element at a time.
        lanes = min(16, self.target.vector_bytes // 2)
        if any(self._is_spread(step) for step in self.steps):
            return lanes // 2  # Lanes are then moved one by one, and more only make more code.
        # Walking down columns uses only as much of each row as one vector covers.
        return 2 * lanes if self.spec.has_columns and self.spec.reduced_rank else lanes

    def _is_spread(self, step: Step) -> bool:
        is_indexed = step.op == "gather" and self.varies[step.arguments[0]]
        is_strided = step.op != "iota" and step.strides and step.strides[self.vector_dim] >= 0
        return bool(is_indexed or is_strided)

    def emit_kernel(self) -> None:
        first_row, end_row, first_column, end_column = self.block
        self._read_words()
        scope = _Scope()
        self._hoist(scope, 0)
        with self._rows(scope, first_row, end_row) as (scope, row):
            self.row_offset = (row - first_row) * self.tile_stride - first_column
            if self.spec.has_columns:
                self._hoist(scope, 0)
                self._along(scope, first_column, end_column, self._emit_row)
            else:
                self._emit_row(scope)

    def _read_words(self) -> None:
        """Load every argument once, since LLVM cannot tell that stores leave them alone."""
        for at in range(self.spec.rank + 1):
            self.word(at)
        for at, step in enumerate(self.steps):
            for stride in step.strides:
                if stride >= 0:
                    self.word(stride)
            if step.op == "iota":
                self.word(step.word)
            elif step.op in ("load", "gather", *WRITES):
                start = self.f.word(self.table, self.word(step.word), POINTER)
                self.bases[at] = start.at("i8", self.word(step.word + 1))

    @contextlib.contextmanager
    def _rows(self, scope: _Scope, first: Value, end: Value) -> Iterator[tuple[_Scope, Value]]:
        """Rows are taken in runs along their last dim, since finding indices takes divisions."""
        f, sizes = self.f, [self.word(dim) for dim in range(self.spec.row_rank)]
        if len(sizes) < 2:
            with f.count_up(first, end) as row:
                yield scope.entering(*[row] * len(sizes)), row
            return
        reached = Variable(first)
        with f.repeat() as go_on_if:
            start = reached.get()
            go_on_if(start < end)
            *outer, inner = start.unravelled(sizes)
            reached.set(f.least(start + sizes[-1] - inner, end))
            scope = scope.entering(*outer)
            self._hoist(scope, 0)
            with f.count_up(start, reached.get()) as row:
                yield scope.entering(inner + (row - start)), row

    def _along(
        self, scope: _Scope, start: Value | int, stop: Value, body: Callable[[_Scope], None]
    ) -> None:
        if self.lanes:
            self.f.in_vectors(
                start, stop, self.lanes, lambda i, mask: body(scope.entering(i, mask=mask))
            )
        else:
            with self.f.count_up(start, stop) as index:
                body(scope.entering(index))

    def _emit_row(self, scope: _Scope) -> None:
        """Emit all that happens at one point of the kept dims."""
        self._hoist(scope, 0)
        if self.steps[-2].op == "scan":
            self._emit_scan(scope, len(self.steps) - 2)
            return
        for number in range(1, max(self.passes) + 1):
            self._emit_pass(scope, number)
            self._hoist(scope, number)
        inner = self._writes(inner=True)
        if inner and not self._last_pass_stores():
            self._over_reduced_dims(scope, lambda point: self._write_all(point, inner))
        self._write_all(scope, self._writes(inner=False))

    def _emit_scan(self, scope: _Scope, at: int) -> None:
        step = self.steps[at]
        wide = accumulator("total", step.dtype)  # For products too, as in PyTorch.
        running = Reduction(self.f, step.detail, wide, None, self.lanes, self.target)

        def advance(point: _Scope) -> None:
            self._compute(point, step.arguments)
            term = point.values[step.arguments[0]]
            running.take(elements.cast(term, step.dtype, wide, self.target), None)
            point.values[at] = elements.cast(running.result(False), wide, step.dtype, self.target)
            self._write_all(point, [at + 1])

        self._over_reduced_dims(scope, advance)

    def _writes(self, inner: bool) -> list[int]:
        """Return the writes that happen at each point of a row, or those that happen once."""
        return [
            at
            for at, step in enumerate(self.steps)
            if step.op in WRITES
            and inner == any(x != IGNORED for x in step.strides[self.kept_rank :])
        ]

    def _last_pass_stores(self) -> bool:
        return all(self.passes[at] < max(self.passes) for at in self._writes(inner=True))

    def _emit_pass(self, scope: _Scope, number: int) -> None:
        chosen = [
            at for at, x in enumerate(self.steps) if x.op == "reduce" and self.passes[at] == number
        ]
        running = {at: self._start_reduction(self.steps[at]) for at in chosen}

        def accumulate(point: _Scope) -> None:
            self._compute(point, [self.steps[at].arguments[0] for at in chosen])
            for at, reduction in running.items():
                mask = None if self.spec.has_columns else point.mask
                reduction.take(point.values[self.steps[at].arguments[0]], mask)
            if number == max(self.passes) and self._last_pass_stores():
                self._write_all(point, self._writes(inner=True))

        self._over_reduced_dims(scope, accumulate)
        for at, reduction in running.items():
            scope.values[at] = reduction.result(across_lanes=not self.spec.has_columns)

    def _start_reduction(self, step: Step) -> Reduction:
        source = self.steps[step.arguments[0]]
        if source.op == "cast":
            source = self.steps[source.arguments[0]]
        return Reduction(self.f, step.detail, step.dtype, source.dtype, self.lanes, self.target)

    def _over_reduced_dims(self, scope: _Scope, body: Callable[[_Scope], None]) -> None:
        with contextlib.ExitStack() as loops:
            for dim in range(self.kept_rank, self.spec.rank):
                length = self.word(dim)
                if self.spec.ragged and dim == self.kept_rank:
                    left = self.word(self.spec.rank) - scope.indices[0] * length
                    length = self.f.least(length, left)
                if dim == self.vector_dim:
                    self._along(scope, 0, length, body)
                    return
                scope = scope.entering(loops.enter_context(self.f.count_up(0, length)))
            body(scope)

    def _hoist(self, scope: _Scope, passes_done: int) -> None:
        """Compute everything that does not change in the loops further in."""
        ready = (
            at
            for at, step in enumerate(self.steps)
            if self.depths[at] <= len(scope.indices) and self.passes[at] <= passes_done
        )
        self._compute(scope, [at for at in ready if self.steps[at].op not in WRITES])

    def _compute(self, scope: _Scope, wanted: Iterable[int]) -> None:
        needed = set(wanted)
        for at in reversed(range(len(self.steps))):
            if at in needed and at not in scope.values:
                needed.update(self.steps[at].arguments)
        for at in sorted(needed - scope.values.keys()):
            scope.values[at] = self._evaluate(scope, at)

    def _evaluate(self, scope: _Scope, at: int) -> Value:
        step, f = self.steps[at], self.f
        kind = Type(elements.register_type(step.dtype))
        arguments = [scope.values[each] for each in step.arguments]
        match step.op:
            case "constant":
                return f.constant(
                    kind, float.fromhex(step.detail) if kind.is_float else step.detail
                )
            case "scalar":
                return f.word(self.table, self.word(step.word), kind)
            case "size":
                return self.word(step.word)
            case "iota":
                return self._spread_position(scope, step, self.word(step.word))
            case "load" | "gather":
                return self._load(scope, at, *arguments)
            case "watch":
                self._watch(scope, step, arguments)
                return arguments[0]
            case "product":
                place = self.tile.at(kind.element, self.row_offset + scope.indices[-1])
                return f.load(Type(kind.element, self.lanes), place, scope.mask)
        source = self.steps[step.arguments[-1]].dtype
        if step.op == "cast":
            return elements.cast(arguments[0], source, step.dtype, self.target)
        if step.op == "bits_as":
            return arguments[0].bits_as(kind.element)
        return elements.apply(step.op, source, *arguments)

    def _watch(self, scope: _Scope, step: Step, arguments: list[Value]) -> None:
        kinds = (self.steps[each].dtype for each in step.arguments)
        wide = [
            elements.cast(x, kind, dtypes.widened(kind), self.target)
            for x, kind in zip(arguments, kinds)
        ]
        in_lanes = any(each.type.lanes for each in wide)
        with elements.when_less_finite(wide, step.detail, scope.mask if in_lanes else None):
            self.f.store(
                self.f.constant(I64, 1),
                self.f.word(self.table, self.f.word(self.words, step.word), POINTER),
            )

    def _position(self, scope: _Scope, step: Step, start: Value) -> Value:
        """Return the position of the first lane."""
        for index, stride in zip(scope.indices, step.strides):
            if stride != IGNORED:
                start = start + (index if stride == UNIT else index * self.word(stride))
        return start

    def _spread_position(self, scope: _Scope, step: Step, start: Value) -> Value:
        """Return the position of every lane."""
        position, stride = self._position(scope, step, start), self._vector_stride(step)
        if stride == IGNORED:
            return position
        numbers = self.f.lane_numbers(self.lanes)
        return position + (numbers if stride == UNIT else numbers * self.word(stride))

    def _vector_stride(self, step: Step) -> int:
        return step.strides[self.vector_dim] if self.lanes and step.strides else IGNORED

    def _address(self, scope: _Scope, at: int, shift: Value | None) -> tuple[Value, Type]:
        """Return one pointer, or one a lane if they are not neighbours; and the type there.

        In the tail, lanes with pointers of their own repeat the first lane's access, which is
        always in use: masking them would cost a branch each.
        """
        step = self.steps[at]
        shift = shift or self.f.constant(I64, 0)
        element, stride = elements.memory_type(step.dtype), self._vector_stride(step)
        locate = self._spread_position if stride >= 0 or shift.type.lanes else self._position
        pointer = self.bases[at].at(element, locate(scope, step, shift))
        if self.is_epilogue and stride == UNIT and step.strides[-2] >= 0:
            # The next strip of the product takes long enough for these lines to arrive.
            ahead = self.word(step.strides[-2]) * tile_rows(self.target)
            self.f.prefetch(pointer.at(element, ahead))
        return pointer, Type(element, self.lanes if stride == UNIT else pointer.type.lanes)

    def _load(self, scope: _Scope, at: int, shift: Value | None = None) -> Value:
        pointer, kind = self._address(scope, at, shift)
        mask = scope.mask if kind.lanes else None
        if mask is not None and pointer.type.lanes:
            pointer, mask = self.f.select(mask, pointer, pointer.lane(0)), None
        loaded = self.f.load(kind, pointer, mask)
        return elements.from_memory(loaded, self.steps[at].dtype)

    def _write_all(self, scope: _Scope, writes: list[int]) -> None:
        self._compute(scope, [each for at in writes for each in self.steps[at].arguments])
        for at in writes:
            step = self.steps[at]
            value, *shift = (scope.values[each] for each in step.arguments)
            if step.op == "scatter" and step.detail:
                old = self._load(scope, at, *shift)
                value = self._combined(step.detail, step.dtype, old, value)
            pointer, kind = self._address(scope, at, shift[0] if shift else None)
            if value.type.lanes and not kind.lanes:  # A target whose elements coincide.
                value = value.lane(0)
            value = elements.to_memory(value, step.dtype).spread(kind.lanes)
            mask = scope.mask if kind.lanes else None
            if mask is not None and pointer.type.lanes:
                value, pointer = (self.f.select(mask, x, x.lane(0)) for x in (value, pointer))
                mask = None
            if isinstance(mask, ir.Prefix) and not self.target.masks_stores:
                self.f.store_in_halves(value, pointer, mask)
            else:
                self.f.store(value, pointer, mask)

    def _combined(self, op: str, dtype: dtypes.dtype, *terms: Value) -> Value:
        wide = dtypes.widened(dtype)
        total = elements.apply(
            op, wide, *(elements.cast(x, dtype, wide, self.target) for x in terms)
        )
        return elements.cast(total, wide, dtype, self.target)
