"""Run a whole program under the profiler, ``explain`` or the trap.

A program is not over when its last line is: its threads and ``atexit`` functions are watched too.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from typing import Any

from rushlight import debug, lazy
from rushlight._cli.launching import Refusal
from rushlight._runtime import barrier, observers


@contextlib.contextmanager
def _at_the_end(conclude: Callable[[], None]) -> Iterator[None]:
    process = os.getpid()

    def in_this_process() -> None:
        if os.getpid() == process:  # A forked child inherits the call.
            conclude()

    atexit.register(in_this_process)  # Before the program's own, so that it runs after them.
    try:
        yield
    except Refusal:
        atexit.unregister(in_this_process)
        raise
    except KeyboardInterrupt:
        # Python forgets to end by SIGINT if ``exec`` runs at exit, as describing kernels needs.
        atexit.unregister(in_this_process)
        in_this_process()
        raise


def _say(text: str, stream: Any) -> None:
    """The program may have closed the stream, or it may be a pipe that nobody reads any more."""
    with contextlib.suppress(ValueError, OSError):  # Windows raises no BrokenPipeError.
        stream.reconfigure(errors="backslashreplace")
        print(text, file=stream, flush=True)


@contextlib.contextmanager
def trapped() -> Iterator[None]:
    stack = contextlib.ExitStack()
    stack.enter_context(debug.trap_nonfinite())
    with _at_the_end(stack.close):
        try:
            yield
        finally:
            _raise_pending()


def _raise_pending() -> None:
    """An alarm that is still pending came before whatever ended the program, so it replaces it."""
    try:
        barrier.flush(observers.CHECK)
    except FloatingPointError as alarm:
        raise alarm from None


@contextlib.contextmanager
def explained() -> Iterator[None]:
    stack = contextlib.ExitStack()
    explanation = stack.enter_context(lazy.explain())

    def conclude() -> None:
        stack.close()
        _say(str(explanation), sys.__stderr__)

    with _at_the_end(conclude):
        yield


@contextlib.contextmanager
def profiled(output: str, program: list[str]) -> Iterator[None]:
    path = os.path.join(os.getcwd(), output)  # The program may change directory.
    _check_report_path(path)
    # Imported now, since the program's folder may hide modules that these need.
    from rushlight._insight import accounting, collector, timeline
    from rushlight._report import contents, page, text

    def conclude() -> None:
        capture.finish(flush=False)  # Work that is still pending would not have run.
        accounts = accounting.Accounts(timeline.Timeline(capture))
        found = contents.gather(accounts, shlex.join(program))
        outcome = _write(path, page.render(found)) or f"wrote {output}"
        _say(f"\n{text.render(found)}", sys.__stdout__)
        _say(f"rushlight: {outcome}", sys.__stderr__)

    capture = collector.Capture(memory=True).begin()
    with _at_the_end(conclude):
        yield


def _cannot_write(path: str, error: OSError) -> str:
    return f"can't write the report {path!r}: {error.strerror}"


def _check_report_path(path: str) -> None:
    """Leave nothing changed, so that an earlier report outlives a run that is killed."""
    if path.endswith(".py"):  # As in `profile -o prog.py data.txt`, where the name was forgotten.
        raise Refusal(f"the report would be written to {path!r}, a Python file")
    existed = os.path.lexists(path)
    try:
        open(path, "ab").close()
    except OSError as error:
        raise Refusal(_cannot_write(path, error)) from None
    if not existed:
        os.remove(path)


def _write(path: str, report: bytes) -> str | None:
    """Return what went wrong, if anything did."""
    try:
        with open(path, "wb") as file:
            file.write(report)
    except OSError as error:
        return _cannot_write(path, error)
    return None
