"""Generate a fused kernel as CUDA C.

    void kernel(table, team, words...)

Sizes and strides are arguments. Addresses, scalars and starts come from ``table``, in device
memory, so a launch that a graph has captured serves every later run. Step ``n``'s value is ``vn``,
its pointer ``pn``, its start ``sn`` and its run of neighbours ``rn``. Dim ``d``'s index is ``id``.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from rushlight._backends import reductions
from rushlight._backends.cuda import elements, launches
from rushlight._backends.cuda.elements import memory_type, register_type
from rushlight._backends.loop_specs import IGNORED, UNIT, LoopSpec, Step
from rushlight._compiler.kernels import WRITES, accumulator
from rushlight._core import dtypes

IN_MEMORY = ("load", "gather", *WRITES)
FLAG_WORDS = 2  # Before the table: see ``prelude.cuh``.

_HEAD = f'extern "C" __global__ void __launch_bounds__({launches.BLOCK}) kernel'
CHECK = f"""{_HEAD}(i64* table, i64 slot, i64 offset) {{
    if (((u8*)table[slot])[offset]) STOPPED = 1;
}}
"""


def generate(spec: LoopSpec, word_count: int, ordered: bool) -> str:
    serial = launches.serial_dims(spec, ordered)
    writer = _Reducing(spec) if spec.reduced_rank and serial is None else _Pointwise(spec, serial)
    parameters = ", ".join(["i64* table", "i64 team", *(f"i64 w{at}" for at in range(word_count))])
    with writer.block(f"{_HEAD}({parameters})"):
        writer.line("if (STOPPED) return;")
        writer.read_table()
        writer.emit()
    return "\n".join(writer.lines) + "\n"


class _Writer:
    def __init__(self, spec: LoopSpec) -> None:
        self.spec, self.steps = spec, spec.steps
        self.writes = [at for at, step in enumerate(spec.steps) if step.op in WRITES]
        self.lines: list[str] = []
        self.known: set[int] = set()  # The steps whose values are in scope.
        self.depth = 0
        self.in_runs: set[int] = set()  # The loads and stores that go through runs.
        self.is_atomic = False
        self.is_live = "true"  # Whether the thread has real work.

    def emit(self) -> None:
        raise NotImplementedError

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    @contextlib.contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(head + " {")
        outer, self.depth = set(self.known), self.depth + 1
        yield
        self.known, self.depth = outer, self.depth - 1
        self.line("}")

    def read_table(self) -> None:
        for at, step in enumerate(self.steps):
            kind, word = memory_type(step.dtype), step.word
            if step.op in IN_MEMORY:
                self.line(f"{kind}* p{at} = ({kind}*)(table[w{word}] + w{word + 1});")
            elif step.op in ("iota", "size"):
                self.line(f"i64 s{at} = table[w{word}];")

    def unravel(self, position: str, dims: Sequence[int]) -> None:
        """Define the indices along ``dims``. This uses up the variable ``position``."""
        for dim in dims[:0:-1]:
            self.line(f"i64 i{dim} = peel({position}, w{dim});")
        for dim in dims[:1]:
            self.line(f"i64 i{dim} = {position};")

    def compute(self, wanted: Iterable[int]) -> None:
        needed = set(wanted)
        for at in reversed(range(len(self.steps))):
            if at in needed and at not in self.known:
                needed.update(self.steps[at].arguments)
        for at in sorted(needed - self.known):
            self.define(at, self._evaluate(at))

    def define(self, at: int, expression: str) -> None:
        step = self.steps[at]
        self.line(f"{register_type(step.dtype)} v{at} = {expression};")
        self.known.add(at)

    def _evaluate(self, at: int) -> str:
        step = self.steps[at]
        arguments = [f"v{each}" for each in step.arguments]
        match step.op:
            case "constant":
                is_float = step.dtype.is_floating_point
                number = float.fromhex(step.detail) if is_float else step.detail
                return elements.constant(number, step.dtype)
            case "scalar":
                return f"bits_as<{register_type(step.dtype)}>(table[w{step.word}])"
            case "size":
                return f"s{at}"
            case "iota":
                return _position(step, f"s{at}")
            case "load" | "gather":
                return self._element(at, *arguments)
            case "watch":
                self._watch(step)
                return arguments[0]
            case "bits_as":
                return f"bits_as<{register_type(step.dtype)}>({arguments[0]})"
        source = self.steps[step.arguments[-1]].dtype
        if step.op == "cast":
            return elements.cast(arguments[0], source, step.dtype)
        return elements.apply(step.op, source, *arguments)

    def _element(self, at: int, *shift: str) -> str:
        if at in self.in_runs:
            return f"r{at}.at[lane]"
        return f"p{at}[{_position(self.steps[at], *shift)}]"

    def _watch(self, step: Step) -> None:
        kinds = [(each, self.steps[each].dtype) for each in step.arguments]
        own, *others = (
            f"severity({elements.cast(f'v{at}', kind, dtypes.widened(kind))})" for at, kind in kinds
        )
        worse = " && ".join(f"{own} > {each}" for each in (int(step.detail), *others))
        self.line(f"if ({self.is_live} && {worse}) SUSPECT = 1;")

    def write(self, writes: Sequence[int]) -> None:
        """Everything is read before anything is written, so that a kernel can work in place."""
        self.compute(each for at in writes for each in self.steps[at].arguments)
        for at in writes:
            step = self.steps[at]
            value, *shift = (f"v{each}" for each in step.arguments)
            if step.op == "scatter" and step.detail:
                self._combine(step, self._element(at, *shift), value)
            else:
                self.line(f"{self._element(at, *shift)} = {value};")

    def _combine(self, step: Step, element: str, value: str) -> None:
        dtype, wide = step.dtype, dtypes.widened(step.dtype)
        terms = (elements.cast(each, dtype, wide) for each in ("old", value))
        combined = elements.cast(elements.apply(step.detail, wide, *terms), wide, dtype)
        change = f"[=]({register_type(dtype)} old) {{ return {combined}; }}"
        if not self.is_atomic:
            self.line(f"{element} = {change}({element});")
        elif step.detail == "add" and dtype in (dtypes.float32, dtypes.float64):
            self.line(f"atomicAdd(&{element}, {value});")
        else:
            self.line(f"change_atomically<u{max(8 * dtype.itemsize, 32)}>(&{element}, {change});")


def _position(step: Step, *start: str) -> str:
    moving = [(dim, stride) for dim, stride in enumerate(step.strides) if stride != IGNORED]
    terms = [f"i{dim}" if stride == UNIT else f"i{dim} * w{stride}" for dim, stride in moving]
    return " + ".join([*start, *terms]) or "0"


def _count(dims: Iterable[int]) -> str:
    return " * ".join(f"w{dim}" for dim in dims) or "1"


class _Pointwise(_Writer):
    """A thread takes one point, a run of neighbours, or all points along the ``serial`` dims."""

    def __init__(self, spec: LoopSpec, serial: tuple[int, ...] | None) -> None:
        super().__init__(spec)
        self.serial, self.is_atomic = serial or (), serial is None
        self.length = launches.run_length(spec) if serial is None else 1

    def emit(self) -> None:
        self.line("i64 at = thread_number();")
        if self.length > 1:
            self._emit_run()
            return
        own = [dim for dim in range(self.spec.rank) if dim not in self.serial]
        self.line(f"if (at >= {_count(own)}) return;")
        self.unravel("at", own)
        scan = next((at for at, step in enumerate(self.steps) if step.op == "scan"), None)
        if scan is not None:
            kind, wide = self.steps[scan].detail, accumulator("total", self.steps[scan].dtype)
            start = elements.constant(reductions.identity(kind, wide), wide)
            self.line(f"{register_type(wide)} so_far = {start};")
        with contextlib.ExitStack() as loops:
            for dim in self.serial:
                loops.enter_context(self.block(f"for (i64 i{dim} = 0; i{dim} < w{dim}; i{dim}++)"))
            if scan is not None:
                self._advance(scan, wide)
            self.write(self.writes)

    def _advance(self, at: int, wide: dtypes.dtype) -> None:
        step = self.steps[at]
        self.compute(step.arguments)
        term = elements.cast(f"v{step.arguments[0]}", step.dtype, wide)
        op = reductions.COMBINERS[step.detail]
        self.line(f"so_far = {elements.apply(op, wide, term, 'so_far')};")
        self.define(at, elements.cast("so_far", wide, step.dtype))

    def _emit_run(self) -> None:
        last, length = self.spec.rank - 1, self.length
        self.line(f"i64 runs = (w{last} + {length - 1}) / {length};")
        self.line(f"if (at >= {_count(range(last))} * runs) return;")
        self.line(f"i64 first = {length} * {'peel(at, runs)' if last else 'at'};")
        self.line(f"i64 i{last} = first, count = w{last} - first;")
        self.unravel("at", range(last))
        places = {
            at: f"p{at} + {_position(step)}"
            for at, step in enumerate(self.steps)
            if step.op in ("load", "store") and step.strides[-1] == UNIT
        }
        self.in_runs = set(places)
        for at, place in places.items():
            start = "{}" if at in self.writes else f"load_run<{length}>({place}, count)"
            self.line(f"Run<{memory_type(self.steps[at].dtype)}, {length}> r{at} = {start};")
        self.line("#pragma unroll")
        with self.block(f"for (int lane = 0; lane < {length}; lane++) if (lane < count)"):
            self.line(f"i64 i{last} = first + lane;")
            self.write(self.writes)
        for at in sorted(self.in_runs.intersection(self.writes)):
            self.line(f"store_run({places[at]}, r{at}, count);")


class _Reducing(_Writer):
    """A team of threads takes each row, with one pass for reductions that depend on one another.

    What a row shares is loaded before the team first meets, and stored after it last has.
    """

    def __init__(self, spec: LoopSpec) -> None:
        super().__init__(spec)
        self.kept = spec.rank - spec.reduced_rank
        self.is_live = "is_live"
        self.is_inner: list[bool] = []  # Whether a step differs along the row.
        self.passes: list[int] = []  # How many passes must come before it.
        for step in self.steps:
            moves = any(stride != IGNORED for stride in step.strides[self.kept :])
            follows = any(self.is_inner[each] for each in step.arguments)
            self.is_inner.append(moves or (follows and step.op != "reduce"))
            earlier = max((self.passes[each] for each in step.arguments), default=0)
            self.passes.append(earlier + (step.op == "reduce"))

    def emit(self) -> None:
        self._find_row()
        for number in range(max(self.passes) + 1):
            if number:
                self._emit_pass(number)
            shared = (at for at, is_inner in enumerate(self.is_inner) if not is_inner)
            self.compute(x for x in shared if self.passes[x] <= number and x not in self.writes)
        if inner := [at for at in self.writes if self.is_inner[at]]:
            with self._along_row():
                self.write(inner)
        with self.block("if (is_live && member == 0)"):
            self.write([at for at in self.writes if not self.is_inner[at]])

    def _find_row(self) -> None:
        self.line(f"__shared__ double exchange[{launches.BLOCK}];")
        self.line("i64 teams = blockDim.x / team, member = threadIdx.x;")
        if self.spec.has_columns:
            self.line("i64 pitch = teams, row = blockIdx.x * teams + peel(member, teams);")
        else:
            self.line("i64 pitch = 1, row = blockIdx.x * teams + member / team;")
            self.line("member %= team;")
        # Spare threads must reach every barrier, so they take row 0, with no elements.
        self.line(f"bool is_live = row < {_count(range(self.kept))};")
        self.line("row *= is_live;")
        self.unravel("row", range(self.kept))
        first, total = f"w{self.kept}", f"w{self.spec.rank}"
        first = f"minimum({first}, {total} - i0 * {first})" if self.spec.ragged else first
        self.line(
            f"i64 length = is_live * {first} * {_count(range(self.kept + 1, self.spec.rank))};"
        )

    @contextlib.contextmanager
    def _along_row(self) -> Iterator[None]:
        self.line("#pragma unroll 4")
        with self.block("for (i64 point = member; point < length; point += team)"):
            self.line("i64 at = point;")
            self.unravel("at", range(self.kept, self.spec.rank))
            yield

    def _emit_pass(self, number: int) -> None:
        chosen = {
            at: (step, accumulator(step.detail, step.dtype), reductions.COMBINERS[step.detail])
            for at, step in enumerate(self.steps)
            if step.op == "reduce" and self.passes[at] == number
        }
        for at, (step, wide, _) in chosen.items():
            start = elements.constant(reductions.identity(step.detail, wide), wide)
            self.line(f"{register_type(wide)} a{at} = {start};")
        with self._along_row():
            for at, (step, wide, op) in chosen.items():
                self.compute(step.arguments)
                term = elements.cast(f"v{step.arguments[0]}", step.dtype, wide)
                self.line(f"a{at} = {elements.apply(op, wide, term, f'a{at}')};")
        for at, (step, wide, op) in chosen.items():
            combined = elements.apply(op, wide, "x", "y")
            self.line(f"COMBINE_TEAM({register_type(wide)}, a{at}, ({combined}))")
            self.define(at, elements.cast(f"a{at}", wide, step.dtype))
