"""Real MPI processes on this machine."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
import types
from pathlib import Path

import pytest
import torch
from support import run_python

from rushlight._cli import ranks

PROGRAMS = Path(__file__).with_name("programs")
RUSHLIGHT = [sys.executable, "-m", "rushlight", "run"]
PIPES = {
    "stdout": subprocess.PIPE,
    "stderr": subprocess.STDOUT,
    "stdin": subprocess.DEVNULL,
    "text": True,
}


def run(*command, **options):
    # A hang fails here, long before a rank's own sleep or timeout would end it.
    return subprocess.run([*map(str, command)], timeout=200, **PIPES, **options)


def job(count, program, *arguments):
    return run(*RUSHLIGHT, "--nproc", count, PROGRAMS / program, *arguments)


def mpiexec():
    return shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or "mpiexec"


def assert_all_right(done, count):
    assert done.returncode == 0, done.stdout
    assert sorted(done.stdout.splitlines()) == [f"rank {each} is right" for each in range(count)]


@pytest.mark.parametrize(("count", "backend"), [(2, "mpi"), (4, "gloo")])
def test_each_collective_is_right(count, backend):
    assert_all_right(job(count, "collectives.py", backend, "cpu"), count)


@pytest.mark.slow
def test_nccl_carries_cuda_tensors_under_a_plain_mpiexec(emulated):
    command = [mpiexec(), "-n", 2, sys.executable, "-m", "emulated_gpu", "run"]
    settings = os.environ | {"PYTHONPATH": str(PROGRAMS.parents[1])}
    assert_all_right(run(*command, PROGRAMS / "collectives.py", "nccl", emulated, env=settings), 2)


def test_the_wrapper_averages_once_for_each_backward_pass():
    assert_all_right(job(2, "wrapping.py"), 2)


def weights_in(folder, rank=0):
    return torch.load(folder / f"weights{rank}")


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    """The weights that one PyTorch process gets from the whole batches."""
    done = run(
        sys.executable, PROGRAMS / "training.py", folder := tmp_path_factory.mktemp("joined")
    )
    assert done.returncode == 0, done.stdout
    return weights_in(folder)


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.slow
def test_training_matches_one_process_on_the_joined_batch(joined, tmp_path, count):
    done = job(count, "training.py", tmp_path)
    assert done.returncode == 0, done.stdout
    torch.testing.assert_close(weights_in(tmp_path), joined, rtol=1e-9, atol=1e-9)
    for rank in range(1, count):
        torch.testing.assert_close(weights_in(tmp_path, rank), weights_in(tmp_path), rtol=0, atol=0)


@pytest.mark.slow
def test_a_job_that_is_killed_and_resumed_ends_with_the_same_weights(tmp_path):
    (whole := tmp_path / "whole").mkdir()
    assert job(2, "training.py", whole).returncode == 0
    assert job(2, "training.py", tmp_path, 5).returncode != 0 and not any(tmp_path.glob("weights*"))
    assert "resumed at 3" in job(2, "training.py", tmp_path).stdout
    torch.testing.assert_close(weights_in(tmp_path), weights_in(whole), rtol=0, atol=0)


def is_alive(pid):
    """An orphan that has died stays listed, as a zombie, where nothing reaps it."""
    with contextlib.suppress(ProcessLookupError, FileNotFoundError):
        os.kill(int(pid), 0)
        return sys.platform != "linux" or ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    return False


def eventually(holds):
    deadline = time.monotonic() + 100
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def assert_none_is_left(folder):
    pids = [each.stem for each in folder.glob("*.pid")]
    assert pids
    eventually(lambda: not any(map(is_alive, pids)))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raised", "ValueError: rank 1 broke"),
        ("early", "ValueError: rank 1 broke early"),
        ("killed", "signal 9"),
        ("status", ""),
        ("left", "all_reduce cannot finish: rank 1 has exited"),
        ("stalled", "all_reduce timed out"),
        (
            "models",
            "rank 0 has weight torch.float32[3, 2] where rank 1 has weight torch.float32[4, 2]",
        ),
    ],
)
@pytest.mark.slow
def test_one_ranks_fault_ends_the_job(tmp_path, fault, message):
    done = job(3, "faults.py", tmp_path, fault)
    assert done.returncode != 0 and message in done.stdout, done.stdout
    assert_none_is_left(tmp_path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_launcher_ends_the_job(tmp_path, number):
    command = [*RUSHLIGHT, "--nproc=3", PROGRAMS / "faults.py", tmp_path, "none"]
    with subprocess.Popen(command, **PIPES) as process:
        eventually(lambda: len(list(tmp_path.glob("*.ready"))) == 3)
        process.send_signal(number)
        output = process.communicate(timeout=100)[0]
    assert process.returncode != 0, output
    assert_none_is_left(tmp_path)


def test_ranks_get_their_arguments_and_a_share_of_the_cores(tmp_path):
    (program := tmp_path / "a b.py").write_text(
        "import sys, torch\nsys.stdout.write(f'{sys.argv[1:]} {torch.get_num_threads()}\\n')"
    )
    settings = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    cores = int(run(*RUSHLIGHT, program, env=settings).stdout.split()[-1])
    done = run(*RUSHLIGHT, "--nproc", 2, program, ":", "-n", "$x y", env=settings)
    assert done.stdout.splitlines() == [f"[':', '-n', '$x y'] {max(cores // 2, 1)}"] * 2
    assert "positive number" in run(*RUSHLIGHT, "--nproc", 0, program).stdout


SPAWNING = """
import os, torch
def worker(rank):
    os.environ.update(MASTER_ADDR="localhost", MASTER_PORT="12355")
    torch.distributed.init_process_group("gloo", rank=rank, world_size=2)
    print("connected")
if __name__ == "__main__":
    torch.multiprocessing.spawn(worker, nprocs=2)
"""


def test_unconnected_copies_are_told_the_command(tmp_path):
    (program := tmp_path / "program.py").write_text(SPAWNING)
    outcomes = [run(*RUSHLIGHT, program)]
    program.write_text("import torch; torch.distributed.init_process_group(); print('connected')")
    outcomes += [run(*RUSHLIGHT, program, env=os.environ | {"RANK": "0", "WORLD_SIZE": "2"})]
    for done in outcomes:
        assert done.returncode and f"rushlight run --nproc 2 {program}" in done.stdout
        assert "connected" not in done.stdout.splitlines()
    assert run(*RUSHLIGHT, program).stdout == "connected\n"  # One rank needs no launcher.


def test_without_the_extra_it_imports_and_says_what_to_install():
    source = """
        import sys, pytest
        sys.modules["mpi4py"] = None
        import rushlight as rl
        from rushlight import _cli, distributed
        assert not distributed.is_available() and not distributed.is_initialized()
        wrap = lambda: rl.nn.parallel.DistributedDataParallel(rl.nn.ReLU())
        for use in (distributed.init_process_group, distributed.barrier, wrap):
            with pytest.raises((RuntimeError, ValueError), match=r"install 'rushlight.mpi.'"):
                use()
        sys.stderr = sys.stdout
        with pytest.raises(SystemExit):
            _cli.main(["run", "--nproc", "2", "program.py"])
    """
    assert "rushlight[mpi]" in run_python(source)


def test_windows_is_told_to_use_mpiexec(monkeypatch):
    monkeypatch.setattr(ranks, "sys", types.SimpleNamespace(platform="win32"))
    with pytest.raises(ranks.Refusal, match="mpiexec -n 2 rushlight run"):
        ranks.start("2", ["program.py"])
