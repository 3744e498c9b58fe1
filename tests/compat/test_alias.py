"""The alias changes a whole process, so each test starts one."""

import subprocess
import sys

import pytest

import rushlight as rl
from rushlight._version import VERSION
from rushlight.torch_version import TorchVersion


def output_of(folder, source, launcher=("-m", "rushlight", "run")):
    (folder / "program.py").write_text(source)
    command = [sys.executable, *launcher, "program.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_each_torch_module_is_the_rushlight_module_itself(tmp_path):
    source = """
import sys, torch, torch.nn.modules.linear, torch.utils.data.dataloader, torch._lazy.metrics
from torch.optim.lr_scheduler import StepLR
for name in [name for name in sys.modules if name.split(".")[0] == "torch"]:
    module, ours = sys.modules[name], name.replace("torch", "rushlight").replace("_lazy", "lazy")
    assert module is sys.modules[ours] and module.__name__ == module.__spec__.name == ours
print(torch.__version__, torch._lazy.metrics.__name__, torch.nn.Linear.__module__)
"""
    assert output_of(tmp_path, source) == [
        "2.13.0 rushlight.lazy.metrics rushlight.nn.modules.linear"
    ]
    assert rl.__version__ == VERSION


def test_what_is_missing_is_named_and_never_taken_from_pytorch(tmp_path):
    source = """
import importlib.util, torch
for code in ("import torch.monitor", "import torch._refs.nn",
             "from torch.nn import Nil", "torch.nil"):
    try:
        exec(code)
    except (ImportError, AttributeError) as error:
        print(type(error).__name__, error.name if "Nil" not in code else "Nil" in str(error))
print(importlib.util.find_spec("torch.monitor"), importlib.util.find_spec("torch.optim") is None)
"""
    assert output_of(tmp_path, source) == [
        "ModuleNotFoundError torch.monitor",
        "ModuleNotFoundError torch._refs",
        "ImportError True",
        "AttributeError nil",
        "None False",
    ]


WORKERS = """
import concurrent.futures, multiprocessing, sys
import torch

class Result:
    def __init__(self, x):
        self.library, self.doubled = torch.__name__, x * 2

def work(x):
    return Result(x)

def nested(method):
    context = multiprocessing.get_context(method)
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        result = pool.submit(work, torch.ones(2)).result()
    return result.library, result.doubled.tolist()

if __name__ == "__main__":
    multiprocessing.set_forkserver_preload(["torch"])
    context = multiprocessing.get_context(METHOD)
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        print(nested(METHOD), pool.submit(nested, "spawn").result())
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_and_their_workers_get_the_alias(tmp_path, method):
    lines = output_of(tmp_path, f"METHOD = {method!r}\n{WORKERS}")
    assert lines == ["('rushlight', [2.0, 2.0]) ('rushlight', [2.0, 2.0])"]


def test_other_subprocesses_are_untouched(tmp_path):
    source = """
import subprocess, sys
code = "import importlib.util, os; print(importlib.util.find_spec('torch').origin, os.environ)"
subprocess.run([sys.executable, "-c", code])
"""
    assert output_of(tmp_path, source) == output_of(tmp_path, source, launcher=())


def test_install_works_without_the_launcher_and_can_be_repeated(tmp_path):
    source = """
import sys, rushlight
print("torch" in sys.modules)
rushlight.compat.install()
rushlight.compat.install()
import torch.nn.functional as F
print(F is rushlight.nn.functional)
"""
    assert output_of(tmp_path, source, launcher=()) == ["False", "True"]


def test_install_refuses_once_pytorch_is_imported():
    import torch

    with pytest.raises(RuntimeError, match="already imported"):
        rl.compat.install()
    assert sys.modules["torch"] is torch


def test_the_version_compares_by_number():
    version = TorchVersion("2.13.0")
    assert version > "2.4" and version >= (2, 13) and version < "2.13.1" and version == "2.13"
    assert version != "nightly" and version.split(".")[:2] == ["2", "13"]


def test_accelerators_are_absent_and_seeding_them_leaves_the_cpu_alone():
    assert not rl.cuda.is_available() and not rl.backends.mps.is_available()
    assert rl.cuda.device_count() == 0
    before = rl.get_rng_state()
    rl.cuda.manual_seed(1)
    rl.cuda.manual_seed_all(1)
    assert rl.get_rng_state().tolist() == before.tolist()


def test_compile_returns_what_it_was_given():
    model = rl.nn.Linear(2, 2)
    assert rl.compile(model, fullgraph=True) is model
    assert rl.compile(mode="max-autotune")(len) is len
    with pytest.raises(TypeError, match="module or a function"):
        rl.compile(3)


def test_the_private_settings_of_compile_can_be_set(tmp_path):
    source = """
import torch, torch._inductor.config as config
torch._dynamo.config.suppress_errors = config.coordinate_descent_tuning = True
print(torch._dynamo.disable(torch.compile(torch.neg))(torch.ones(1)))
"""
    assert output_of(tmp_path, source) == ["tensor([-1.])"]


def test_speed_switches_read_back():
    rl.set_float32_matmul_precision("high")
    rl.use_deterministic_algorithms(True)
    assert rl.get_float32_matmul_precision() == "high" and rl.are_deterministic_algorithms_enabled()
    rl.set_float32_matmul_precision("highest")
    rl.use_deterministic_algorithms(False)
    with pytest.raises(RuntimeError, match="must be one of"):
        rl.set_float32_matmul_precision("low")
