"""Python's ``multiprocessing``, with a way to run one function in several processes.

A tensor that is sent to another process is copied, unless ``share_memory_`` was called on it.
"""

from __future__ import annotations

import multiprocessing
import signal
import sys
import traceback
from collections.abc import Callable
from multiprocessing import *  # noqa: F403
from multiprocessing.connection import wait
from typing import Any

__all__ = [
    "ProcessContext",
    "ProcessExitedException",
    "ProcessRaisedException",
    "get_all_sharing_strategies",
    "get_sharing_strategy",
    "set_sharing_strategy",
    "spawn",
    "start_processes",
    *multiprocessing.__all__,
]

_strategy = "file_descriptor"


def get_all_sharing_strategies() -> set[str]:
    """Return the names that ``set_sharing_strategy`` takes."""
    return {"file_descriptor", "file_system"}


def set_sharing_strategy(new_strategy: str) -> None:
    """Note a preference. Shared memory is passed by file descriptor in any case."""
    global _strategy
    if new_strategy not in get_all_sharing_strategies():
        raise AssertionError(f"{new_strategy!r} is not among {get_all_sharing_strategies()}")
    _strategy = new_strategy


def get_sharing_strategy() -> str:
    """Return what ``set_sharing_strategy`` last set."""
    return _strategy


class ProcessRaisedException(Exception):
    """The function raised in the process with ``error_index``."""

    error_index: int


class ProcessExitedException(Exception):
    """The process with ``error_index`` ended with ``exit_code``, which is negative for a signal."""

    error_index: int
    exit_code: int


class ProcessContext:
    """Processes that succeed or fail together."""

    def __init__(self, processes: list[Any], reports: list[Any]) -> None:
        self.processes = processes
        self._running = dict(enumerate(reports))  # A pipe from each, for a traceback.

    def pids(self) -> list[int]:
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None) -> bool:
        """Wait for some to end, and return whether all have. If one failed, end all and raise."""
        watched = {self.processes[index].sentinel: index for index in self._running}
        watched |= {report: index for index, report in self._running.items()}
        for index in sorted({watched[each] for each in wait(watched, timeout)} if watched else ()):
            if (failure := self._outcome(index)) is not None:
                failure.error_index = index
                self._end_all()
                raise failure
        return not self._running

    def _outcome(self, index: int) -> ProcessRaisedException | ProcessExitedException | None:
        process = self.processes[index]
        with self._running.pop(index) as report:
            try:
                if report.poll():
                    return ProcessRaisedException(f"process {index} raised:\n{report.recv()}")
            except (EOFError, BrokenPipeError):  # On Windows, polling a closed pipe raises.
                pass  # It is ending, with nothing to say.
        process.join()
        if not (code := process.exitcode):
            return None
        how = f"by {signal.Signals(-code).name}" if code < 0 else f"with exit code {code}"
        failure = ProcessExitedException(f"process {index} ended {how}")
        failure.exit_code = code
        return failure

    def _end_all(self) -> None:
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            process.join(5)
            process.kill()
            process.join()
        self._running.clear()


def _run(function: Callable[..., Any], index: int, args: tuple[Any, ...], report: Any) -> None:
    try:
        function(index, *args)
    except Exception:
        report.send(traceback.format_exc())
        sys.exit(1)


def start_processes(
    fn: Callable[..., Any],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Call ``fn(index, *args)`` in ``nprocs`` new processes. Without ``join``, return them."""
    context: Any = multiprocessing.get_context(start_method)
    processes, reports = [], []
    for index in range(nprocs):
        ours, theirs = context.Pipe(duplex=False)
        with theirs:
            process = context.Process(target=_run, args=(fn, index, args, theirs), daemon=daemon)
            process.start()
        processes.append(process)
        reports.append(ours)
    group = ProcessContext(processes, reports)
    if not join:
        return group
    while not group.join():
        pass
    return None


spawn = start_processes
