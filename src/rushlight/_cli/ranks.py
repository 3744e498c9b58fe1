"""Start a program as several ranks, and tell each rank its place as ``torchrun`` would."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from typing import NoReturn

from rushlight._backends.threads import usable_cores
from rushlight._cli.launching import Refusal
from rushlight._ranks import job

_COMMAND = "RUSHLIGHT_RANK_COMMAND"  # An argument such as ":" would mean something to mpiexec.
# What each launcher calls the size and the rank, in the job and then on this machine.
_PLACES = (
    [f"OMPI_COMM_WORLD_{each}" for each in ("SIZE", "RANK", "LOCAL_SIZE", "LOCAL_RANK")],
    ["PMI_SIZE", "PMI_RANK", "MPI_LOCALNRANKS", "MPI_LOCALRANKID"],
    ["SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_NTASKS_PER_NODE", "SLURM_LOCALID"],
)
_NAMES = ("WORLD_SIZE", "RANK", "LOCAL_WORLD_SIZE", "LOCAL_RANK")


def start(count: str, words: list[str]) -> NoReturn:
    """Become ``mpiexec``, which passes signals on, and ends every rank when one fails."""
    if not count.isdecimal() or not int(count):
        raise Refusal(f"--nproc needs a positive number, not {count!r}")
    if sys.platform == "win32":  # There exec returns to the shell at once, and splits arguments.
        raise Refusal(f"--nproc is not supported on Windows; use mpiexec -n {count} rushlight run")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    launcher = shutil.which("mpiexec", path=path)
    if launcher is None or not job.is_installed():
        raise Refusal(f"--nproc needs the mpi extra: {job.INSTALL}")
    settings = {
        "OMP_NUM_THREADS": str(max(usable_cores() // int(count), 1)),
        "PYTHONUNBUFFERED": "1",
    }
    settings |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}  # Scripts read them.
    settings |= {name: value for name, value in os.environ.items() if name not in _NAMES}
    settings |= {_COMMAND: json.dumps(words), "HYDRA_RMK": "user", "HYDRA_LAUNCHER": "fork"}
    rank = [sys.executable, "-m", "rushlight", "run"]
    os.execve(launcher, [launcher, "-n", str(int(count)), *rank], settings)


def passed_arguments() -> list[str]:
    """Return what ``start`` left for this rank's ``run``."""
    return json.loads(os.environ.pop(_COMMAND, "[]"))


@contextlib.contextmanager
def in_its_place() -> Iterator[None]:
    """Under an MPI launcher, set the rank's variables, and see that its failure ends the job."""
    given = next((names for names in _PLACES if all(x in os.environ for x in names[:2])), None)
    if given is None or "RANK" in os.environ:  # Then this is no rank, or only a rank's child.
        yield
        return
    for name, own, slurms in zip(_NAMES, given, _PLACES[-1]):
        if value := os.environ.get(own, os.environ.get(slurms)):
            os.environ[name] = value
    neighbours = os.environ.get("LOCAL_WORLD_SIZE", "")
    if neighbours.isdecimal():
        share = max((os.cpu_count() or 1) // int(neighbours), 1)
        os.environ.setdefault("OMP_NUM_THREADS", str(min(usable_cores(), share)))
    if given is not _PLACES[-1] and job.is_installed():
        job.mpi()  # A launcher overlooks a rank that exits before it has joined.
    try:
        yield
    except BaseException as error:
        job.has_failed = not isinstance(error, SystemExit) or bool(error.code)
        raise
