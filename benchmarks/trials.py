"""Run the sides of a comparison in turn, each in a new process, and compare their reports.

A report is the JSON on a process's last line. It has the ``library`` that ran, rows of ``values``,
the ``rtol`` and ``atol`` that they must meet, and whatever was measured.
This module imports no array library, since Linux counts a parent's memory in a child's peak.
"""

import json
import math
import os
import platform
import re
import signal
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from suite import HERE

T = TypeVar("T")
Report = dict[str, Any]

REFERENCE, OURS = "torch", "rushlight"
LAUNCHERS = {
    REFERENCE: [sys.executable],
    OURS: [Path(sysconfig.get_path("scripts"), "rushlight"), "run"],
}
# Inductor keeps its precompiled headers under TMPDIR, wherever its own cache is.
CACHE_VARIABLES = ("RUSHLIGHT_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR")


class RunError(Exception):
    """A program crashed, hung, printed no report or ran on the wrong library."""


@dataclass(frozen=True)
class Side:
    library: str
    command: Sequence[str | Path]
    empty_caches: bool = False


def on(library: str, *arguments: str | Path, empty_caches: bool = False) -> Side:
    """Return the side that runs a PyTorch program on one of this environment's two libraries."""
    return Side(library, [*LAUNCHERS[library], *arguments], empty_caches)


def execute(command: Sequence[str | Path], timeout: float, **variables: str) -> str:
    """Run a command to its end and return its standard output."""
    try:
        process = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            env={**os.environ, **variables, "HARNESS_LAUNCH_TIME": repr(time.time())},
            start_new_session=True,
        )
    except OSError as error:
        raise RunError(f"could not start: {error}") from None
    with process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise RunError(f"still running after {timeout:g} s") from None
        finally:
            if process.returncode is None:  # leave no child behind to disturb later timings
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode != 0:
        tail = stderr.splitlines()[-12:]
        raise RunError("\n    ".join([f"exit status {process.returncode}", *tail]))
    return stdout


def run(side: Side, timeout: float) -> Report:
    """Run one side once and return its report."""
    with tempfile.TemporaryDirectory() as folder:
        variables = dict.fromkeys(CACHE_VARIABLES if side.empty_caches else (), folder)
        stdout = execute(side.command, timeout, **variables)
    try:
        report = json.loads(stdout.splitlines()[-1])
        library, _ = report["library"], report["values"]
    except (IndexError, KeyError, TypeError, ValueError):
        raise RunError("the last line of output is not a report") from None
    if library != side.library:
        raise RunError(f"ran on the wrong library: {library!r}")
    return report


def worst_difference(reference: Report, candidate: Report) -> tuple[float, str]:
    """Return the largest difference, as a multiple of the tolerance, and where it is."""
    if list(map(len, reference["values"])) != list(map(len, candidate["values"])):
        return math.inf, "the two sides returned different numbers of values"
    worst = (0.0, "")
    for i, rows in enumerate(zip(reference["values"], candidate["values"], strict=True)):
        for j, (expected, actual) in enumerate(zip(*rows, strict=True)):
            where = f"step {i}, value {j}: {actual!r}, but PyTorch has {expected!r}"
            if not (math.isfinite(expected) and math.isfinite(actual)):
                return math.inf, where
            if actual != expected:
                allowed = reference["atol"] + reference["rtol"] * abs(expected)
                excess = abs(actual - expected) / allowed if allowed else math.inf
                worst = max(worst, (excess, where))
    return worst


@dataclass
class Trial:
    """Each side's reports, round by round, and what went wrong.

    ``errors`` holds the sides that gave no report, and ``floors`` each round's floor in seconds.
    """

    runs: dict[str, list[Report]]
    errors: dict[str, str] = field(default_factory=dict)
    floors: list[float] = field(default_factory=list)

    def ran(self, side: str) -> bool:
        return side in self.runs and side not in self.errors

    def difference(self, side: str) -> tuple[float, str]:
        return max(map(worst_difference, self.runs[REFERENCE], self.runs[side]))

    def agrees(self, side: str) -> bool:
        return self.ran(REFERENCE) and self.ran(side) and self.difference(side)[0] <= 1

    def median(self, side: str, key: str) -> float:
        return statistics.median(report[key] for report in self.runs[side])

    def ratio(self, side: str, key: str, over: str = OURS) -> float:
        """Return the median of each round's ratio, which cancels the machine's slow drift."""
        pairs = zip(self.runs[side], self.runs[over], strict=True)
        return statistics.median(theirs[key] / ours[key] for theirs, ours in pairs)

    def lead(self, side: str, key: str, over: str = OURS) -> float | None:
        """Return the ratio if both sides were right: a wrong answer earns no speed."""
        return self.ratio(side, key, over) if self.agrees(side) and self.agrees(over) else None

    def share_of_floor(self) -> float | None:
        if not (self.floors and self.ran(OURS)):
            return None
        pairs = zip(self.floors, self.runs[OURS])
        return statistics.median(floor / report["mean_step_s"] for floor, report in pairs)

    def problems(self) -> dict[str, str]:
        """Return what is wrong with each side that failed or disagreed with PyTorch."""
        wrong = {
            side: f"values disagree ({self.difference(side)[1]})"
            for side in self.runs
            if self.ran(REFERENCE) and self.ran(side) and not self.agrees(side)
        }
        return self.errors | wrong

    def cell(self, side: str, key: str, scale: float = 1.0) -> str:
        """Return a side's median for a table, or a word for why it has none."""
        if side in self.errors:
            return "missing" if self.errors[side].startswith("not installed") else "failed"
        if side not in self.runs:
            return "-"
        return "wrong" if side in self.problems() else f"{scale * self.median(side, key):.2f}"


def in_turn(sides: Iterable[T], round_number: int) -> list[T]:
    """Return the order for a round, so that no side always goes first."""
    return list(sides)[:: -1 if round_number % 2 else 1]


def alternate(
    sides: dict[str, Side], rounds: int, timeout: float, floor_python: str | None = None
) -> Trial:
    """Run every round. With ``floor_python``, measure the floor in each too."""
    trial = Trial({name: [] for name in sides})
    for round_number in range(rounds):
        for name in filter(trial.ran, in_turn(sides, round_number)):
            try:
                trial.runs[name].append(run(sides[name], timeout))
            except RunError as error:
                trial.errors[name] = str(error)
        if floor_python and trial.ran(REFERENCE):
            work = trial.runs[REFERENCE][-1]["work"]
            if any(work.values()):
                rates = json.loads(execute([floor_python, HERE / "machine.py"], timeout))
                trial.floors.append(max(work[unit] / rates[unit] for unit in work))
    return trial


def times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def mean_cell(ratios: Sequence[float | None]) -> str:
    """Return the geometric mean for a table, and say so if it leaves some ratios out."""
    known = [ratio for ratio in ratios if ratio is not None]
    mean = times(statistics.geometric_mean(known) if known else None)
    return mean if len(known) == len(ratios) else f"{mean} ({len(known)} of {len(ratios)})"


def report_problems(trials: dict[str, Trial]) -> int:
    """Print every failure and disagreement, and return the exit status."""
    lines = [
        f"{name}: {side}: {problem}"
        for name, trial in trials.items()
        for side, problem in trial.problems().items()
    ]
    sys.stdout.flush()
    for line in lines:
        print(line, file=sys.stderr)
    return int(bool(lines))


def processor() -> str:
    """Return the processor's name and the number of cores that a process may use."""
    if sys.platform == "darwin":
        name = subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True)
        return f"{name.strip()}, {os.cpu_count()} cores"
    names = re.findall(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    name = names[0] if names else platform.machine()  # Linux gives Arm processors no name.
    return f"{name}, {len(os.sched_getaffinity(0))} cores"
