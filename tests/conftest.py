import gc
import signal
import sys

import pytest

import rushlight as rl
from rushlight._backends.cuda import driver


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would the processes that tests interrupt.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    gc.freeze()  # Else each full collection searches every test, and all of PyTorch.


@pytest.fixture(params=["auto", "eager", "compiled"])
def every_mode(request):
    """Run the test once in each mode."""
    with rl.lazy.mode(request.param):
        yield request.param


@pytest.fixture
def compiled():
    """Record and compile everything, starting with no pending work and no counts."""
    with rl.lazy.mode("compiled"):
        rl.lazy.mark_step()
        rl.lazy.metrics.reset()
        yield


@pytest.fixture
def emulated():
    """Give the test two emulated GPUs."""
    if rl.cuda.is_available() or sys.platform != "linux":
        pytest.skip("a GPU is emulated only on Linux, and only where there is no real one")
    import emulated_gpu  # It needs PyTorch, which the tests on other systems do without.

    with emulated_gpu.installed():
        yield "cuda"


@pytest.fixture(params=["emulated", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    """Run the test on an emulated GPU, and on a real one if there is one."""
    if request.param == "emulated":
        return request.getfixturevalue("emulated")
    if not rl.cuda.is_available():
        pytest.skip(f"no GPU: {driver.probe()[1]}")
    request.getfixturevalue("monkeypatch").setattr(rl.backends.cudnn, "allow_tf32", False)
    return "cuda"
