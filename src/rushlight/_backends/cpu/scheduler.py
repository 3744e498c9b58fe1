"""Run a program on a pool of threads, as one native call on each.

A program is an array of 64-bit words. Each step is ``driver, pieces, length`` and then that many
words for the driver; a null driver ends it. A driver does one piece:

    int driver(words, table, piece, scratch)

The first word of a thread's scratch is zero when it starts on a step, so that a driver can tell
whether it left something there for its next piece.

Each thread has a range of a step's pieces. It claims from its own range first and then from the
others', so the caller never waits for a worker that is asleep. Idle workers spin briefly, and then
return to Python to block.
"""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import sys
import threading
from typing import Any

import numpy as np

from rushlight._backends.cpu import buffers, ir
from rushlight._backends.cpu.host import host
from rushlight._backends.cpu.ir import I1, I8, I32, I64, POINTER, VOID, Function, Value, Variable
from rushlight._backends.cpu.jit import Library
from rushlight._backends.threads import get_num_threads

DRIVER_PARAMETERS = (POINTER, POINTER, I64, POINTER)
SCRATCH_BYTES = 4 * 2**20  # For each thread. Only the pages that are used cost memory.
COMPLETED = 1

# Words of the pool's state. Those that threads write often each have a cache line.
_DRIVER, _WORDS, _TABLE, _THREADS, _RUNNING, _STOP, _YIELD = range(7)
_LINE = 16
_DONE, _RANGES = _LINE, 2 * _LINE  # A range is two words: the pieces left, and where it ends.
_SPINS_BEFORE_YIELD, _SPINS_BEFORE_SLEEP = 1024, 4096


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
        f.call(f.word(state, _YIELD, POINTER), I32)


def _do_pieces(f: Function, state: Value, me: Any, scratch: Value) -> Value:
    """Claim and run pieces until none is left; return how many.

    The step is read only after a claim succeeds. It cannot change then, since it is unfinished.
    """
    threads, done = f.word(state, _THREADS), Variable(f.constant(I64, 0))
    f.store(f.constant(I64, 0), scratch)
    with f.count_up(0, threads) as turn:
        place = (turn + me) % threads * _LINE + _RANGES
        with f.repeat() as go_on_if:
            left = _atomic_load(f, state, place)
            go_on_if(left > 0)
            swap = f"cmpxchg {state.at('i64', place)}, {left}, {left - 1} acquire acquire"
            outcome = f.emit(ir.Type("{ i64, i1 }"), swap)
            with f.when(f.emit(I1, f"extractvalue {outcome}, 1")):
                driver, words, table = (
                    f.word(state, x, POINTER) for x in (_DRIVER, _WORDS, _TABLE)
                )
                f.call(driver, I32, words, table, f.word(state, place + 1) - left, scratch)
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
    threads = f.word(state, _THREADS)
    with f.count_up(0, threads) as thread:
        start, end = (pieces * each // threads for each in (thread, thread + 1))
        f.store(end, state.at("i64", thread * _LINE + _RANGES + 1))
        _atomic_store(f, state, thread * _LINE + _RANGES, end - start)
    _do_pieces(f, state, 0, scratch)
    spins = Variable(f.constant(I64, 0))
    with f.repeat() as go_on_if:
        go_on_if(_atomic_load(f, state, _DONE) < pieces)
        _wait_a_moment(f, state, spins)


def _run_program() -> Function:
    """Sets ``status`` itself, so that an interrupt after it returns cannot hide that it ran."""
    f = Function("run", VOID, [POINTER] * 5)
    state, program, table, scratch, status = f.parameters
    _atomic_store(f, state, _RUNNING, 1)
    position = Variable(program)
    with f.repeat() as go_on_if:
        step = position.get()
        go_on_if(f.word(step, 0).differs(0))
        driver, pieces, words = f.word(step, 0, POINTER), f.word(step, 1), step.at("i64", 3)
        with f.when(pieces > 1):
            _share_step(f, state, [driver, words, table], pieces, scratch)
        with f.when(pieces.equals(1)):
            f.store(f.constant(I64, 0), scratch)
            stopped = f.call(driver, I32, words, table, f.constant(I64, 0), scratch)
            with f.when(stopped.differs(0)):
                _atomic_store(f, state, _RUNNING, 0)
                f.leave()
        position.set(words.at("i64", f.word(step, 2)))
    _atomic_store(f, state, _RUNNING, 0)
    f.store(f.constant(I64, COMPLETED), status)
    return f


def _help() -> Function:
    f = Function("help", VOID, [POINTER, I64, POINTER])
    state, me, scratch = f.parameters
    spins = Variable(f.constant(I64, 0))
    with f.repeat() as go_on_if:
        expected = _atomic_load(f, state, _RUNNING).differs(0) | (spins.get() < _SPINS_BEFORE_SLEEP)
        go_on_if(expected & _atomic_load(f, state, _STOP).equals(0))
        with f.when(_do_pieces(f, state, me, scratch) > 0):
            spins.set(0)
        _wait_a_moment(f, state, spins)
    return f


def _loop_driver() -> Function:
    """Words: kernel, rows, columns, a piece's rows and columns, pieces to a row, kernel's words."""
    f = Function("loop", I32, DRIVER_PARAMETERS)
    words, table, piece, scratch = f.parameters
    rows, columns, height, width, across = (f.word(words, at) for at in range(1, 6))
    row, column = piece // across * height, piece % across * width
    end_row = f.intrinsic("smin", row + height, rows)
    end_column = f.intrinsic("smin", column + width, columns)
    block = (row, end_row, column, end_column, scratch, width)
    f.call(f.word(words, 0, POINTER), VOID, words.at("i64", 6), table, *block)
    return f


def _check_driver() -> Function:
    """Words: the slot and offset of a flag. Stops the program if that is set."""
    f = Function("check", I32, DRIVER_PARAMETERS)
    words, table, _, _ = f.parameters
    flag = f.word(table, f.word(words, 0), POINTER).at("i8", f.word(words, 1))
    f.leave(f.load(I8, flag).convert("zext", "i32"))
    return f


class _Native:
    def __init__(self) -> None:
        functions = _run_program(), _help(), _loop_driver(), _check_driver()
        self.library = Library(ir.module(*functions), [each.name for each in functions])
        run, help, self.loop_driver, self.check_driver = self.library.addresses
        pointer = ctypes.c_void_p
        self.run = ctypes.CFUNCTYPE(None, *[pointer] * 5)(run)
        self.help = ctypes.CFUNCTYPE(None, pointer, ctypes.c_int64, pointer)(help)


native = functools.cache(_Native)


def _yield_function() -> int:
    if sys.platform == "win32":
        return ctypes.cast(ctypes.windll.kernel32.SwitchToThread, ctypes.c_void_p).value or 0
    return ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value or 0


class _Pool:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.native = native()  # Before any worker could race to compile a copy of its own.
        memory, self.address = buffers.aligned(8 * (_RANGES + threads * _LINE))
        self.state = memory.view(np.int64)
        self.state[:] = 0
        self.state[_THREADS], self.state[_YIELD] = threads, _yield_function()
        self.scratch = [buffers.aligned(SCRATCH_BYTES) for _ in range(threads)]
        self.workers: list[tuple[threading.Thread, Any]] = []

    def wake(self) -> None:
        while len(self.workers) < self.threads - 1 and not self.state[_STOP]:
            gate = threading.Lock()
            arguments = (len(self.workers) + 1, gate)
            thread = threading.Thread(None, self._serve, "rushlight worker", arguments, daemon=True)
            self.workers.append((thread, gate))  # First, so that no two can get one number.
            try:
                thread.start()
            except RuntimeError:  # No more threads can be had; the others will do its share.
                break
        for _, gate in self.workers:
            if gate.locked():
                gate.release()

    def _serve(self, me: int, gate: Any) -> None:
        while gate.acquire() and not self.state[_STOP]:
            self.native.help(self.address, me, self.scratch[me][1])
            if self.state[_STOP]:
                break

    def stop(self) -> None:
        """End the workers. The pool can still run programs, on the calling thread."""
        self.state[_STOP] = 1
        self.wake()
        for thread, _ in self.workers:
            if thread.is_alive():
                thread.join()


_pool: _Pool | None = None


def run(program: bytes, table: bytes, parallel: bool, status: Any) -> None:
    """Run a program to its end or to a failed check. Only one may run at a time."""
    global _pool
    if _pool is None or _pool.threads != get_num_threads():
        _stop_pool()
        _pool = _Pool(get_num_threads())
    pool = _pool
    if parallel:
        pool.wake()
    pool.native.run(pool.address, program, table, pool.scratch[0][1], ctypes.addressof(status))


@atexit.register
def _stop_pool() -> None:
    if _pool is not None:
        _pool.stop()


def _forget_pool() -> None:
    global _pool
    _pool = None  # A forked child has none of its threads.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_pool)
