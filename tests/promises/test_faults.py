"""On a machine that is having a bad day nothing is lost, nothing hangs, and nothing is wrong.

Each fault is a real one, in a process of its own. Faults during `save` are in tests/checkpoints.
"""

import signal
import subprocess
import sys
import textwrap

import pytest
from support import run_python

from rushlight._backends.cpu.host import host

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the faults are made Linux's way")

START = """
import os, resource, signal, sys, threading, time, warnings
import numpy as np
import rushlight as rl
warnings.filterwarnings("error", "rushlight's compiler failed")
count = rl.lazy.metrics.counter_value

def check_kernel(length):
    "Each length is another kernel."
    x = rl.tensor(np.arange(5000.0))
    for _ in range(length):
        x = x + 1
    assert x.tolist() == list(range(length, 5000 + length))

def in_a_child(work):
    if not (child := os.fork()):
        signal.alarm(60)  # A child that hangs is killed, and so fails.
        try:
            work()
            os._exit(0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    return child

def status(child):
    return os.waitpid(child, 0)[1]
"""


def program(source):
    return START + textwrap.dedent(source)


def ending(source, *launcher, folder=None):
    arguments = ["-c", program(source)]
    if launcher:
        (folder / "main.py").write_text(program(source))
        arguments = [*launcher, folder / "main.py"]
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_read_only_cache_is_read_and_left_alone():
    source = """
        import pathlib, tempfile
        with tempfile.TemporaryDirectory() as folder:
            os.environ["RUSHLIGHT_CACHE_DIR"] = folder
            check_kernel(1)
            assert not status(in_a_child(lambda: check_kernel(2)))
            before = sorted(os.listdir(folder))
            for path in (folder, *pathlib.Path(folder).iterdir()):
                os.chmod(path, 0o555)
            def as_a_reader():
                if not os.getuid():  # Root may write anywhere.
                    os.setuid(65534)
                check_kernel(2), check_kernel(3)
                assert count("KernelFromDisk") == 1
            print(status(in_a_child(as_a_reader)), sorted(os.listdir(folder)) == before)
    """
    assert run_python(program(source)) == "0 True\n"


def test_a_cache_on_a_full_disk_costs_time_only(cache):
    run_python(program("resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); check_kernel(1)"))
    assert list(cache.iterdir()) == []


def test_processes_write_trim_and_damage_one_cache_at_once(cache):
    source = """
        from rushlight._backends import disk_cache
        check_kernel(1)
        folder, disk_cache._CACHE_BYTES = disk_cache.cache_folder(), 8000
        def work():
            for length in range(2, 10):
                check_kernel(length)
                disk_cache._trim(folder)
        waiting, statuses = {in_a_child(work) for _ in range(4)}, []
        while waiting:
            time.sleep(0.05)
            for path in list(folder.glob("*.kernel"))[:1]:
                path.write_bytes(b"half a kern")
            child, outcome = os.waitpid(-1, os.WNOHANG)
            statuses += [outcome] * bool(child)
            waiting.discard(child)
        work()
        print(statuses)
    """
    assert run_python(program(source)) == "[0, 0, 0, 0]\n"
    assert not list(cache.glob(".*"))


@pytest.mark.skipif(not host().is_x86, reason="the levels are x86's")
@pytest.mark.usefixtures("cache")
def test_unlike_processors_share_a_cache_and_no_code():
    source = """
        def on(cpu):
            os.environ["RUSHLIGHT_CPU"] = cpu
            check_kernel(1)
            print(count("KernelFromDisk"), flush=True)
        for cpu in ["native", "x86-64", "x86-64-v2", "native", "x86-64"]:
            assert not status(in_a_child(lambda: on(cpu)))
    """
    assert run_python(program(source)).split() == ["0", "0", "0", "2", "2"]


def test_a_fork_while_threads_work_gives_a_child_that_can_too():
    source = """
        rl.set_num_threads(3)
        is_over, totals = threading.Event(), {}
        def work(name):
            total, steps = rl.zeros(300, 300), 0
            while not is_over.is_set():
                steps += 1
                total = total + (rl.rand(300, 300) >= 0).float() @ rl.eye(300)
                totals[name] = steps, total
                if not steps % 3:
                    check_kernel(steps % 7 + 1)
        def in_the_child():
            for steps, total in totals.values():  # Some are pending, in threads that are gone.
                assert total.min().item() == total.max().item() == steps
            assert (rl.rand(300, 300) < 1).sum().item() == 90_000
        threads = [threading.Thread(target=work, args=(name,)) for name in "abc"]
        for each in threads:
            each.start()
        has_failed = any(status(in_a_child(in_the_child)) for _ in range(20))
        is_over.set()
        for each in threads:
            each.join()
        in_the_child()
        print(has_failed, len(totals))
    """
    assert run_python(program(source)) == "False 3\n"


LONG_PLAN = """
from rushlight._runtime import barrier
x, steps, same = rl.tensor(np.ones((900, 900))), rl.tensor(np.zeros(5000)), rl.tensor(np.eye(900))
for step in range(1, 101):
    x = x @ same + 1
    steps.add_(1)
    if step == 50:
        halfway = x

def interrupt():
    while barrier._unfinished is None or not barrier._unfinished[0].status.value:
        time.sleep(0.001)
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt, daemon=True).start()
"""


def test_ctrl_c_stops_a_long_plan_midway_and_every_tensor_is_right():
    source = """
        try:
            rl.lazy.mark_step()
        except KeyboardInterrupt:
            print(barrier._unfinished[0].status.value > 2)
        steps.add_(1)
        print([each.unique().tolist() for each in (halfway, x, steps)])
    """
    output = run_python(START + LONG_PLAN + textwrap.dedent(source))
    assert output == "True\n[[51.0], [101.0], [101.0]]\n"


def test_ctrl_c_ends_a_program_that_does_not_catch_it():
    done = ending(LONG_PLAN + "print(x)")
    assert (done.returncode, done.stdout) == (-signal.SIGINT, "")
    assert done.stderr.endswith("KeyboardInterrupt\n")


def test_running_out_of_memory_raises_and_leaves_the_model_to_train_on():
    source = """
        def train(model, optimizer, rows):
            optimizer.zero_grad()
            model(rl.ones(rows, 64)).square().mean().backward()
            optimizer.step()
            return [each.tolist() for each in model.parameters()]
        def build():
            rl.manual_seed(0)
            model = rl.nn.Sequential(rl.nn.Linear(64, 512), rl.nn.Tanh(), rl.nn.Linear(512, 512))
            return model, rl.optim.SGD(model.parameters(), 0.1, momentum=0.9)
        spared, starved = build(), build()
        train(*spared, 100), train(*starved, 100)
        expected = train(*spared, 100)
        pages = int(open("/proc/self/statm").read().split()[0])
        resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**28,) * 2)
        def hoard():
            held = []
            while True:
                held.append(rl.full((2**23,), len(held)) + 1.0)
                assert [each[-1].item() for each in held] == list(range(1, len(held) + 1))
        for work in (lambda: train(*starved, 200_000), hoard, lambda: rl.randn(2**28)):
            try:
                work()
            except RuntimeError as error:
                print("not enough memory" in str(error))
        print(train(*starved, 100) == expected)
    """
    assert run_python(program(source)).split() == ["True"] * 4


def test_exit_with_work_pending_is_quiet_and_loses_no_write(tmp_path):
    source = f"""
        shared = rl.from_file({str(tmp_path / "shared")!r}, True, 5000, dtype=rl.uint8)
        shared.copy_(rl.ones(5000) * 7)
        x = rl.ones(3000, 3000)
        for _ in range(900):
            x = x @ x
    """
    done = ending(source)
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "shared").read_bytes() == bytes([7]) * 5000


@pytest.mark.parametrize("length", ["1", "step"], ids=["running", "compiling"])
@pytest.mark.usefixtures("cache")
def test_exit_while_a_daemon_thread_works_is_clean(length):
    source = f"""
        def work():
            for step in range(1, 10**9):
                check_kernel({length})
                (rl.ones(500, 500) @ rl.ones(500, 500)).sum().item()
                has_begun.set()
        has_begun = threading.Event()
        threading.Thread(target=work, daemon=True).start()
        has_begun.wait()
    """
    done = ending(source)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("launcher", [(), ("-m", "rushlight", "run")], ids=["python", "launcher"])
def test_an_error_that_is_pending_at_exit_is_told(tmp_path, launcher):
    done = ending("rl.ones(5000)[rl.arange(5000) + 1]", *launcher, folder=tmp_path)
    assert done.stderr.count("IndexError") == 1 and "index 5000 is out of bounds" in done.stderr
    assert done.returncode == bool(launcher)
