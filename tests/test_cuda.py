"""What a script sees of a GPU."""

import copy
import io
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from counting import counted
from nn_parity import normal

import rushlight as rl
from rushlight._backends.cuda import driver

SIZES = pytest.mark.parametrize("rows", [2, 2000])


@pytest.mark.skipif(rl.cuda.is_available(), reason="there is a GPU")
def test_without_a_gpu_one_sentence_says_what_is_missing():
    for use in (lambda: rl.ones(1).cuda(), lambda: rl.ones(1, device="cuda:0")):
        with pytest.raises(
            RuntimeError, match=r"extra is not installed|no working NVIDIA|no NVIDIA"
        ):
            use()


@pytest.mark.parametrize(
    ("error", "words"),
    [("cudaErrorInsufficientDriver: ...", "driver"), ("cudaErrorNoDevice: ...", "no NVIDIA GPU")],
)
def test_a_missing_driver_is_told_from_a_missing_gpu(monkeypatch, error, words):
    def refuse():
        raise RuntimeError(error)

    monkeypatch.setattr(driver.importlib.util, "find_spec", lambda name: object())
    monkeypatch.setattr(driver, "_cuda", refuse)
    count, missing = driver.probe.__wrapped__()
    assert count == 0 and words in missing


@SIZES
def test_a_copy_keeps_values_and_order_and_shares_nothing(gpu, rows):
    array = normal(rows, 3)
    x = rl.from_numpy(array.copy()).T
    moved = x.to(gpu, non_blocking=True)
    x.add_(1)
    assert (moved.device, moved.stride(), moved.get_device()) == (rl.device("cuda:0"), (1, 3), 0)
    back = moved.cpu()
    moved.zero_()
    assert back.tolist() == array.T.tolist() and moved.cuda() is moved
    assert x.copy_(moved + 2).sum() == 6 * rows and moved.copy_(x[:1]).sum() == 6 * rows


@SIZES
@pytest.mark.parametrize("non_blocking", [False, True])
def test_pinned_memory_stays_pinned_and_is_read_before_it_changes(gpu, rows, non_blocking):
    array = normal(rows, 3)
    plain = rl.tensor(array).T
    pinned = plain.pin_memory()
    assert pinned.neg_().is_pinned() and pinned[1].is_pinned() and not plain.is_pinned()
    assert pinned.pin_memory() is pinned and rl.zeros(0, pin_memory=True).is_pinned()
    moved = pinned.to(gpu, non_blocking=non_blocking)
    if not non_blocking:
        pinned.zero_()
    del pinned
    assert moved.tolist() == (-array.T).tolist() and plain.tolist() == array.T.tolist()


@SIZES
def test_gradients_cross_between_devices(gpu, rows):
    x = rl.ones(rows, 3, requires_grad=True)
    target = rl.zeros(rows, 3, device=gpu).copy_(x * 2)
    (x.to(gpu, rl.float64).square().cpu().sum() + target.sum().cpu()).backward()
    assert x.grad.is_cpu and x.grad.unique().tolist() == [4]


@SIZES
def test_mixing_devices_raises_at_the_call(gpu, rows):
    x, y = rl.ones(rows, 3, device=gpu), rl.ones(rows, 3)
    for mixed in (lambda: x + y, lambda: y @ x.T, lambda: rl.cat([x, y]), lambda: y * x.sum()):
        with pytest.raises(RuntimeError, match="one device"):
            mixed()
    assert (x * y.sum()).sum() == 9 * rows**2  # A 0-d CPU tensor counts as a number.
    assert x[[0, 1]].is_cuda and x[y[:, 0] > 0].shape == x.shape


def test_a_gpus_memory_is_not_shared(gpu):
    x = rl.ones(2, device=gpu)
    with pytest.raises(TypeError, match="cpu"):
        x.numpy()
    for share in (x.data_ptr, lambda: np.from_dlpack(x)):
        with pytest.raises(NotImplementedError, match="cpu"):
            share()
    assert x.numpy(force=True).tolist() == [1, 1]
    assert repr(x) == "tensor([1., 1.], device='cuda:0')" and x.type() == "torch.cuda.FloatTensor"


def test_several_gpus(emulated):
    first = rl.ones(5000, device=emulated) + 1
    with rl.cuda.device(1):
        second = rl.ones(5000, device=emulated) * 3
        assert rl.cuda.current_device() == 1 and first.cuda().device.index == 1
    assert (first.device.index, second.device.index, rl.cuda.current_device()) == (0, 1, 0)
    with pytest.raises(RuntimeError, match="one device"):
        first + second
    assert (first.to(second.device) + second).sum() == 25000
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        first.cuda(2)


def test_draws_for_a_gpu_have_a_stream_of_their_own(gpu):
    def draws():
        rl.manual_seed(3)
        return rl.rand(4, device=gpu).tolist(), rl.rand(4).tolist()

    on_gpu, on_cpu = draws()
    assert on_cpu == torch.rand(4, generator=torch.Generator().manual_seed(3)).tolist()
    assert draws() == (on_gpu, on_cpu) and on_gpu != on_cpu
    state = rl.cuda.get_rng_state()
    with rl.random.fork_rng():
        first = rl.randn(3, device=gpu)
    assert rl.equal(rl.randn(3, device=gpu, generator=rl.Generator(gpu).set_state(state)), first)
    assert rl.equal(rl.randn(3, device=gpu), first)
    with pytest.raises(RuntimeError, match="generator for 'cpu'"):
        rl.rand(1, device=gpu, generator=rl.Generator())


@pytest.mark.parametrize("dtype", [rl.float32, rl.bfloat16], ids=str)
def test_a_gpu_draws_uniform_and_normal_numbers_by_itself(gpu, dtype):
    rl.manual_seed(0)
    with counted() as counts:
        flat = rl.empty(200_000, dtype=dtype, device=gpu).uniform_(2, 3)
        bell = rl.normal(1, 2, (200_000,), dtype=dtype, device=gpu)
    assert not counts["TransferToDevice"]
    flat, bell = (each.double().cpu().numpy() for each in (flat, bell))
    assert flat.min() == pytest.approx(2, abs=1e-3) and 2.98 < flat.max() < 3
    assert flat.mean() == pytest.approx(2.5, abs=0.01)
    quantiles = np.quantile((bell - 1) / 2, [0.00135, 0.1587, 0.5, 0.9772])
    np.testing.assert_allclose(quantiles, [-3, -1, 0, 2], atol=0.06)
    assert abs(np.corrcoef([flat[1:], bell[1:], bell[:-1]]) - np.eye(3)).max() < 0.01


def test_autocast_follows_pytorchs_lists_for_a_gpu(gpu):
    x = rl.full((300, 300), 2.0, dtype=rl.float16, device=gpu)
    with rl.autocast("cuda"):
        wide = x.sum(), x.exp(), x**2, x.softmax(0), rl.nn.functional.layer_norm(x, (300,))
        narrow = x.relu(), x.clone().exp_(), x.float() @ x, x.cpu().sum(0), x.mean()
    assert {each.dtype for each in wide} == {rl.float32} and wide[0].item() == 180_000
    assert {each.dtype for each in narrow} == {rl.float16}


def test_a_checkpointed_block_draws_the_same_mask_again(gpu):
    x = rl.ones(5000, device=gpu, requires_grad=True)
    result = rl.utils.checkpoint.checkpoint(rl.dropout, x, 0.5, True, use_reentrant=False)
    result.sum().backward()
    assert rl.equal(x.grad, result.detach())


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpointed_block_runs_again_under_the_gpus_autocast(gpu, reentrant):
    x, seen = rl.ones(3, 3, device=gpu, requires_grad=True), []

    def block(x):
        seen.append((product := x @ x).dtype)
        return product * product

    with rl.autocast("cuda", rl.bfloat16):
        result = rl.utils.checkpoint.checkpoint(block, x, use_reentrant=reentrant)
    result.sum().backward()
    assert seen == [rl.bfloat16] * 2 and x.grad.tolist() == [[36] * 3] * 3
    assert not rl.is_autocast_enabled("cuda")


def test_device_states_are_found_in_nested_arguments(gpu):
    assert rl.utils.checkpoint.get_device_states(1, [{"x": rl.ones(1, device=gpu)}])[0] == [0]


@pytest.mark.parametrize("cast", [None, rl.float32])
def test_the_older_decorators_of_a_function_follow_autocast(gpu, cast):
    seen = []

    class Square(rl.autograd.Function):
        @staticmethod
        @rl.cuda.amp.custom_fwd(cast_inputs=cast)
        def forward(ctx, x):
            seen.append((x.dtype, rl.is_autocast_enabled("cuda")))
            return x * x

        @staticmethod
        @rl.cuda.amp.custom_bwd
        def backward(ctx, grad):
            seen.append(rl.is_autocast_enabled("cuda"))
            return grad

    with rl.autocast("cuda"):
        result = Square.apply(rl.ones(2, dtype=rl.float16, device=gpu, requires_grad=True))
    result.sum().backward()
    assert seen == [(cast or rl.float16, not cast), not cast]


def test_gradients_are_checked_where_they_are(gpu):
    x = rl.tensor([0.5, 2.0], dtype=rl.float64, device=gpu, requires_grad=True)
    assert rl.autograd.gradcheck(rl.sin, x) and rl.autograd.gradgradcheck(rl.sin, x)


def test_the_default_device_module_is_the_gpus(gpu):
    assert rl.get_device_module() is rl.cuda


@pytest.mark.filterwarnings("error:CUDA is not available")
@pytest.mark.parametrize("names", [["CPU", "CUDA"], ["CUDA"]])
def test_the_profiler_takes_the_gpu_as_an_activity(gpu, names):
    activities = [rl.profiler.ProfilerActivity[each] for each in names]
    assert rl.profiler.supported_activities().issuperset(activities)
    with rl.profiler.profile(activities=activities) as profile:
        rl.ones(3, device=gpu).exp()
    assert "aten::exp" in profile.key_averages().table()


@SIZES
@pytest.mark.parametrize("zipped", [True, False])
def test_checkpoints_remember_their_device(gpu, rows, zipped):
    x = rl.tensor(normal(rows, 3), device=gpu) * 2
    rl.save([x, x.T[1:]], file := io.BytesIO(), _use_new_zipfile_serialization=zipped)
    whole, view = rl.load(io.BytesIO(file.getvalue()))
    assert whole.is_cuda and rl.equal(view, x.T[1:])
    whole.zero_()
    assert not view.any()
    for lib in (rl, torch):
        assert lib.load(io.BytesIO(file.getvalue()), "cpu")[0].tolist() == x.tolist()
    torch.save(torch.ones(rows), file := io.BytesIO())
    assert rl.load(io.BytesIO(file.getvalue()), gpu).is_cuda


def test_pickles_and_copies_stay_on_their_device(gpu):
    x = rl.nn.Parameter(rl.tensor(normal(2000, 3), device=gpu).T[1:])
    for twin in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        assert type(twin) is rl.nn.Parameter and twin.is_cuda and rl.equal(twin, x)
    stored = pickle.loads((Path(__file__).parent / "checkpoints/on_gpu_1.pickle").read_bytes())
    assert stored.is_cuda and stored.tolist() == [[0, 3], [1, 4], [2, 5]]


@pytest.mark.parametrize("dtype", [rl.float16, rl.bfloat16], ids=str)
def test_mixed_precision_trains_and_skips_a_step_that_overflows(gpu, dtype):
    model, x = rl.nn.Linear(80, 70).cuda(), rl.tensor(normal(64, 80), device=gpu)
    optimizer, losses = rl.optim.AdamW(model.parameters(), 0.01), []
    scaler = rl.amp.GradScaler(init_scale=256)
    for spoiler in (1, 1, float("inf"), 1, 1):
        with rl.autocast("cuda", dtype):
            result = model(x)
            loss = rl.nn.functional.mse_loss(result, rl.zeros_like(result))
        optimizer.zero_grad()
        scaler.scale(loss * spoiler).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
    assert (result.dtype, loss.dtype, scaler.get_scale()) == (dtype, rl.float32, 128)
    assert losses[0] > losses[1] > losses[2] == losses[3] > losses[4]


def test_events_streams_and_statistics(gpu):
    start, end = (rl.cuda.Event(enable_timing=True) for _ in range(2))
    rl.cuda.synchronize()
    rl.cuda.reset_peak_memory_stats()
    before = rl.cuda.memory_allocated()
    start.record()
    with rl.cuda.stream(side := rl.cuda.Stream()):
        x = rl.ones(2**18, device=gpu)
    rl.cuda.current_stream().wait_stream(side)
    end.record()
    end.synchronize()
    assert start.elapsed_time(end) > 0 and rl.cuda.memory_allocated() == before + 2**20
    del x
    assert rl.cuda.memory_allocated() == before < rl.cuda.max_memory_allocated()
    assert rl.cuda.get_device_name() and rl.accelerator.current_accelerator().type == "cuda"


def test_names_the_trap_and_the_profiler_work_as_on_the_cpu(gpu):
    x = rl.tensor(normal(100, 60), device=gpu)
    assert (x.refine_names("N", "C") * 2).sum("N").names == ("C",)
    with rl.profiler.profile(record_shapes=True) as profile:
        (x @ x.T).relu().sum().item()
    assert "matmul" in profile.key_averages().table()
    with counted() as counts, rl.debug.trap_nonfinite():
        x.exp().sum().item()
        with pytest.raises(FloatingPointError, match="log"):
            (x * 2).log().sum().item()
    assert counts["KernelLaunch"]
