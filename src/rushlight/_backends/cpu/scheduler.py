"""The native code that runs a program on a pool of threads, in one call.

A program is an array of 64-bit words. Each step is ``driver, pieces, length, prepares`` and then
``length`` words for the driver; a null driver ends it. A step that only prepares for the next is
timed with it. A driver does one piece:

    int driver(words, table, piece, scratch)

The first word of a thread's scratch is zero when it starts on a step, so that a driver can tell
whether it left something there for its next piece.

Each thread has a range of a step's pieces. It claims from its own range first and then from the
others', so the caller never waits for a worker that is asleep. Idle workers spin briefly, and then
block on a lock. In Python that is one of the C API's, so they never compete for the GIL.

A run has a status word. It starts at zero, and ends as COMPLETED or STOPPED. Python handles signals
only between native calls, so a long run may return early, with the address of its next step there.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any, NamedTuple

from rushlight._backends.cpu import ir
from rushlight._backends.cpu.host import host
from rushlight._backends.cpu.ir import I1, I8, I32, I64, POINTER, VOID, Function, Value, Variable
from rushlight._backends.cpu.jit import Library

DRIVER_PARAMETERS = (POINTER, POINTER, I64, POINTER)
SCRATCH_BYTES = 4 * 2**20  # For each thread. Only the pages that are used cost memory.
COMPLETED, STOPPED = 1, 2

# Words of the pool's state. Those that threads write often each have a cache line.
_DRIVER, _WORDS, _TABLE, THREADS, _RUNNING, STOP, YIELD, ACQUIRE, RELEASE, SLICE = range(10)
LINE = 16
_DONE, FIRST_THREAD = LINE, 2 * LINE
_LEFT, _END, _ASLEEP, LOCK = range(4)  # Within a thread's line: its range, and how it sleeps.
_SPINS_BEFORE_YIELD, _SPINS_BEFORE_SLEEP = 1024, 4096


class Launch(NamedTuple):
    """A step whose driver is generated from ``spec``."""

    spec: Any
    pieces: Any
    words: list[Any]


def _atomic_load(f: Function, state: Value, index: Any) -> Value:
    return f.emit(I64, f"load atomic i64, {state.at('i64', index)} acquire, align 8")


def _atomic_store(f: Function, state: Value, index: Any, value: Any) -> None:
    f.emit(VOID, f"store atomic {f.coerce(value, I64)}, {state.at('i64', index)} release, align 8")


def _wait_a_moment(f: Function, state: Value, spins: Variable) -> None:
    spins.set(spins.get() + 1)
    if host().is_x86:
        f.call("llvm.x86.sse2.pause", VOID)
    with f.when(
        spins.get() > _SPINS_BEFORE_YIELD
    ):  # The thread that we wait for may need our core.
        f.call(f.word(state, YIELD, POINTER), I32)


def _swap(f: Function, state: Value, index: Any, value: int) -> Value:
    return f.emit(I64, f"atomicrmw xchg {state.at('i64', index)}, i64 {value} seq_cst")


def _wake(f: Function, state: Value, place: Value) -> None:
    with f.when(_swap(f, state, place + _ASLEEP, 0).differs(0)):
        f.call(f.word(state, RELEASE, POINTER), VOID, f.word(state, place + LOCK, POINTER))


def _do_pieces(f: Function, state: Value, me: Any, scratch: Value) -> Value:
    """Claim and run pieces until none is left; return how many.

    The step is read only after a claim succeeds. It cannot change then, since it is unfinished.
    """
    threads, done = f.word(state, THREADS), Variable(f.constant(I64, 0))
    f.store(f.constant(I64, 0), scratch)
    with f.count_up(0, threads) as turn:
        place = (turn + me) % threads * LINE + FIRST_THREAD
        with f.repeat() as go_on_if:
            left = _atomic_load(f, state, place + _LEFT)
            go_on_if(left > 0)
            swap = f"cmpxchg {state.at('i64', place + _LEFT)}, {left}, {left - 1} acquire acquire"
            outcome = f.emit(ir.Type("{ i64, i1 }"), swap)
            with f.when(f.emit(I1, f"extractvalue {outcome}, 1")):
                driver, words, table = (
                    f.word(state, x, POINTER) for x in (_DRIVER, _WORDS, _TABLE)
                )
                f.call(driver, I32, words, table, f.word(state, place + _END) - left, scratch)
                done.set(done.get() + 1)
    with f.when(done.get() > 0):
        f.emit(I64, f"atomicrmw add {state.at('i64', _DONE)}, {done.get()} release")
    return done.get()


def _share_step(
    f: Function, state: Value, step: list[Value], pieces: Value, scratch: Value
) -> None:
    for index, value in zip((_DRIVER, _WORDS, _TABLE), step):
        f.store(value, state.at("i64", index))
    _atomic_store(f, state, _DONE, 0)
    threads = f.word(state, THREADS)
    with f.count_up(0, threads) as thread:
        start, end = (pieces * each // threads for each in (thread, thread + 1))
        place = thread * LINE + FIRST_THREAD
        f.store(end, state.at("i64", place + _END))
        _atomic_store(f, state, place + _LEFT, end - start)
        with f.when(_atomic_load(f, state, place + _ASLEEP).differs(0)):
            _wake(f, state, place)
    _do_pieces(f, state, 0, scratch)
    spins = Variable(f.constant(I64, 0))
    with f.repeat() as go_on_if:
        go_on_if(_atomic_load(f, state, _DONE) < pieces)
        _wait_a_moment(f, state, spins)


def _cycles(f: Function) -> Value:
    """Read the counter that runs at one rate on every core."""
    return f.call("llvm.readcyclecounter" if host().is_x86 else "llvm.readsteadycounter", I64)


def _read_counter() -> Function:
    f = Function("counter", I64, [])
    f.leave(_cycles(f))
    return f


def _run_program() -> Function:
    """Reads and sets ``status`` itself, so that no interrupt can make a step run twice."""
    f = Function("run", VOID, [POINTER] * 6)
    state, program, table, scratch, status, ticks = f.parameters

    def leave(outcome: Any) -> None:
        _atomic_store(f, state, _RUNNING, 0)
        f.store(f.coerce(outcome, I64), status)
        f.leave()

    so_far, start, time_slice = f.word(status, 0), _cycles(f), f.word(state, SLICE)
    with f.when(so_far.equals(COMPLETED) | so_far.equals(STOPPED)):
        f.leave()
    _atomic_store(f, state, _RUNNING, 1)
    is_timed = ticks.convert("ptrtoint", "i64").differs(0)
    position = Variable(f.select(so_far.equals(0), program, f.word(status, 0, POINTER)))
    tick, prepared = Variable(ticks), Variable(f.constant(I64, 0))
    with f.repeat() as go_on_if:
        with f.when(is_timed & prepared.get().equals(0)):
            f.store(_cycles(f), tick.get())
            tick.set(tick.get().at("i64", 1))
        step = position.get()
        go_on_if(f.word(step, 0).differs(0))
        driver, pieces, words = f.word(step, 0, POINTER), f.word(step, 1), step.at("i64", 4)
        prepared.set(f.word(step, 3))
        position.set(words.at("i64", f.word(step, 2)))
        with f.when(pieces.equals(1)):
            f.store(f.constant(I64, 0), scratch)
            with f.when(f.call(driver, I32, words, table, f.constant(I64, 0), scratch).differs(0)):
                leave(STOPPED)
        with f.when(pieces > 1):
            _share_step(f, state, [driver, words, table], pieces, scratch)
        with f.when(~is_timed & (time_slice > 0) & (_cycles(f) - start > time_slice)):
            leave(position.get().convert("ptrtoint", "i64"))
    leave(COMPLETED)
    return f


def _serve() -> Function:
    """A worker's whole life. If it falls asleep just as a step starts, the next step wakes it."""
    f = Function("serve", VOID, [POINTER, I64, POINTER])
    state, me, scratch = f.parameters
    place, spins = me * LINE + FIRST_THREAD, Variable(f.constant(I64, 0))
    with f.repeat() as go_on_if:
        go_on_if(_atomic_load(f, state, STOP).equals(0))
        with f.when(_do_pieces(f, state, me, scratch) > 0):
            spins.set(0)
        _wait_a_moment(f, state, spins)
        idle = _atomic_load(f, state, _RUNNING).equals(0) & (spins.get() > _SPINS_BEFORE_SLEEP)
        with f.when(idle):
            _swap(f, state, place + _ASLEEP, 1)
            f.emit(VOID, "fence seq_cst")
            go_on_if(_atomic_load(f, state, STOP).equals(0))
            lock = f.word(state, place + LOCK, POINTER)
            f.call(f.word(state, ACQUIRE, POINTER), I32, lock, f.constant(I32, 1))
            spins.set(0)
    return f


def _stop() -> Function:
    f = Function("stop", VOID, [POINTER])
    (state,) = f.parameters
    _swap(f, state, STOP, 1)
    with f.count_up(0, f.word(state, THREADS)) as thread:
        _wake(f, state, thread * LINE + FIRST_THREAD)
    return f


def loop_driver(name: str) -> Function:
    """Words: kernel, rows, columns, a piece's rows and columns, pieces to a row, the columns to
    take down all of a piece's rows at a time, and the kernel's words.
    """
    f = Function(name, I32, DRIVER_PARAMETERS)
    words, table, piece, scratch = f.parameters
    rows, columns, height, width, across, strip = (f.word(words, at) for at in range(1, 7))
    row, first = piece // across * height, piece % across * width
    end_row, end = f.least(row + height, rows), f.least(first + width, columns)
    with f.count_up(first, end, strip) as column:
        block = (row, end_row, column, f.least(column + strip, end), scratch, width)
        f.call(f.word(words, 0, POINTER), VOID, words.at("i64", 7), table, *block)
    return f


def _check_driver() -> Function:
    """Words: the slot and offset of a flag. Stops the program if that is set."""
    f = Function("check", I32, DRIVER_PARAMETERS)
    words, table, _, _ = f.parameters
    flag = f.word(table, f.word(words, 0), POINTER).at("i8", f.word(words, 1))
    f.leave(f.load(I8, flag).convert("zext", "i32"))
    return f


def pool_functions() -> list[Function]:
    return [_run_program(), _serve(), _stop()]


class _Native:
    def __init__(self) -> None:
        functions = (*pool_functions(), _read_counter(), loop_driver("loop"), _check_driver())
        self.library = Library(ir.module(*functions), [each.name for each in functions])
        run, serve, stop, counter, self.loop_driver, self.check_driver = self.library.addresses
        pointer = ctypes.c_void_p
        self.run = ctypes.CFUNCTYPE(None, *[pointer] * 6)(run)
        self.serve = ctypes.CFUNCTYPE(None, pointer, ctypes.c_int64, pointer)(serve)
        self.counter = ctypes.PYFUNCTYPE(ctypes.c_int64)(counter)  # It keeps the GIL.
        self.stop = ctypes.CFUNCTYPE(None, pointer)(stop)


native = functools.cache(_Native)
