"""What scripts ask about devices and back ends, on a machine with only a CPU."""

import threading

import numpy as np
import pytest
import torch

import rushlight as rl


@pytest.mark.skipif(torch.cuda.is_available(), reason="PyTorch has a GPU to report")
@pytest.mark.parametrize(
    "line",
    [
        "accelerator.is_available(), accelerator.device_count()",
        "cuda.memory_allocated(), cuda.max_memory_reserved(0), cuda.get_rng_state_all()",
        "cuda.set_device(-1), cuda.seed_all(), cuda.set_rng_state_all([])",
        "isinstance(ones(1), cuda.FloatTensor), issubclass(cuda.OutOfMemoryError, RuntimeError)",
        "xpu.is_available(), xpu.device_count(), xpu.empty_cache(), mps.manual_seed(1)",
        "cpu.is_available(), cpu.device_count(), cpu.current_device(), cpu.synchronize()",
        "get_device_module('cuda') is cuda, get_device_module(device('cpu')) is cpu",
        "backends.cuda.flash_sdp_enabled(), backends.mha.get_fastpath_enabled(), version.hip",
        "get_deterministic_debug_mode(), isinstance(1.5, types.Number)",
    ],
)
def test_answers_are_pytorchs(line):
    ours, theirs = ({name: getattr(lib, name) for name in names_in(line)} for lib in (rl, torch))
    assert eval(line, ours) == eval(line, theirs)


def names_in(line):
    return [name for name in compile(line, "", "eval").co_names if name in dir(rl)]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (rl.cuda.synchronize, AssertionError),
        (rl.cuda.get_device_name, AssertionError),
        (rl.cuda.Event, RuntimeError),
        (lambda: rl.cuda.set_device(0), RuntimeError),
        (lambda: rl.cuda.device("cpu"), ValueError),
        (lambda: rl.cuda.FloatTensor([1]), TypeError),
        (lambda: rl.ones(1).type(rl.cuda.FloatTensor), RuntimeError),
        (lambda: rl.set_default_tensor_type(rl.cuda.FloatTensor), TypeError),
        (lambda: rl.set_default_tensor_type(rl.LongTensor), TypeError),
        (rl.accelerator.synchronize, RuntimeError),
    ],
)
def test_what_needs_a_device_raises(call, error):
    with pytest.raises(error):
        call()


def test_the_default_device_applies_where_pytorchs_does():
    def devices(lib):
        x, array = lib.ones(2), np.ones(2)
        with lib.device("meta"):
            made = [lib.zeros(1), lib.arange(2), lib.rand(1), lib.tensor([1]), lib.randperm(2)]
            made += [lib.as_tensor(array), lib.as_tensor(x), lib.nn.Linear(1, 1).weight]
            made += [lib.ones(1, device="cpu"), lib.from_numpy(array), lib.ones_like(x), x + 1]
            made += [x.new_ones(1), lib.Tensor(2), lib.LongTensor([1]), lib.get_rng_state()]
            with lib.device("cpu"):
                made.append(lib.ones(1))
            thread = threading.Thread(target=lambda: made.append(lib.ones(1)))
            thread.start()
            thread.join()
            inside = lib.get_default_device()
        return [str(each) for each in (inside, lib.get_default_device(), *(x.device for x in made))]

    assert devices(rl) == devices(torch)


def test_defaults_can_be_set_for_good():
    try:
        rl.set_default_device("meta")
        rl.set_default_tensor_type("torch.DoubleTensor")
        assert rl.ones(1).is_meta and rl.ones(1).dtype is rl.float64
    finally:
        rl.set_default_device(None)
        rl.set_default_tensor_type(rl.FloatTensor)
    assert rl.ones(1).type() == "torch.FloatTensor"


def test_flags_last_for_their_block():
    with rl.backends.cudnn.flags(enabled=False, deterministic=True):
        assert (rl.backends.cudnn.enabled, rl.backends.cudnn.deterministic) == (False, True)
    assert (rl.backends.cudnn.enabled, rl.backends.cudnn.deterministic) == (True, False)


def test_flushing_subnormals_is_declined():
    assert rl.set_flush_denormal(True) is False
    assert (rl.tensor(1e-40) * 1).item() > 0
