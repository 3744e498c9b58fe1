import functools
import itertools
import threading
import warnings

import pytest
import torch
from nn_parity import agree, normal
from torch.testing._internal.common_methods_invocations import op_db

import rushlight as rl

# Where PyTorch's dtype follows from how it happens to build the op. The manual lists these.
DIFFERENT = """corrcoef cov linalg.det linalg.ldl_factor linalg.ldl_factor_ex linalg.pinv
    masked.prod nn.functional.linear_cross_entropy nn.functional.max_pool3d nn.functional.pad
    tensordot"""
TAKES_A_TORCH_LAYER = "nn.functional.triplet_margin_with_distance_loss"


def find(library, name):
    try:
        return functools.reduce(getattr, name.split("."), library)
    except AttributeError:
        return None


def converted(value, library, dtype):
    if isinstance(value, torch.Tensor):
        tensor = library.tensor(value.detach().resolve_conj().numpy().copy())
        return tensor.to(getattr(library, dtype)) if value.dtype is torch.float32 else tensor
    if isinstance(value, (torch.dtype, torch.memory_format, torch.layout)):
        return getattr(library, str(value).removeprefix("torch."))
    if isinstance(value, dict):
        return {key: converted(each, library, dtype) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [converted(each, library, dtype) for each in value]
    return str(value) if isinstance(value, torch.device) else value


def result_dtypes(library, name, sample, dtype):
    args, kwargs = converted(((sample.input, *sample.args), sample.kwargs), library, dtype)
    with library.autocast("cpu"):
        result = find(library, name)(*args, **kwargs)
    results = result if isinstance(result, (tuple, list)) else [result]
    return [str(each.dtype) for each in results if isinstance(each, library.Tensor)]


def disagreements(entry):
    samples = itertools.islice(entry.sample_inputs("cpu", torch.float32), 3)
    for sample, dtype in itertools.product(samples, ("float32", "bfloat16")):
        try:
            expected = result_dtypes(torch, entry.name, sample, dtype)
        except Exception:  # PyTorch has no such kernel.
            continue
        try:
            found = result_dtypes(rl, entry.name, sample, dtype)
        except Exception as error:
            found = repr(error)
        if found != expected:
            yield f"{entry.full_name} of {dtype}: {found}, not {expected}"


@pytest.mark.slow
def test_every_op_returns_pytorchs_dtype():
    ours = [each for each in op_db if hasattr(find(rl, each.name), "op")]
    assert len(ours) > 500
    ours = [each for each in ours if each.name != TAKES_A_TORCH_LAYER]
    with rl.lazy.mode("eager"), warnings.catch_warnings(action="ignore"):
        found = {entry.name: line for entry in ours for line in disagreements(entry)}
    assert sorted(found) == DIFFERENT.split(), found


@pytest.mark.usefixtures("every_mode")
def test_a_training_step_computes_in_half_and_keeps_float32_gradients():
    def program(lib):
        nn = lib.nn
        layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(128, 5)
        model = nn.Sequential(*layers)
        with lib.autocast("cpu", dtype=lib.bfloat16):
            logits = model(lib.tensor(normal(4, 3, 6, 6)))
            loss = nn.functional.cross_entropy(logits, lib.arange(4))
        loss.backward()
        assert (logits.dtype, loss.dtype) == (lib.bfloat16, lib.float32)
        return logits, loss, [each.grad for each in model.parameters()]

    agree(program, 2e-2)


@pytest.mark.parametrize("layer", ["GRU(4, 4)", "RNN(4, 4)", "TransformerEncoderLayer(4, 2)"])
def test_layers_return_pytorchs_dtype(layer):
    def program(lib):
        with lib.autocast("cpu"):
            result = eval(f"nn.{layer}", {"nn": lib.nn})(lib.ones(3, 2, 4))
        return str(result[0].dtype)

    agree(program)


def test_regions_nest_and_belong_to_their_thread():
    x, seen = rl.ones(2, 2), []

    @rl.autocast("cpu", dtype=rl.float16)
    def inner():
        seen.append((x @ x).dtype)

    with rl.autocast("cpu"):
        inner()
        with rl.autocast("cpu", enabled=False):
            seen.append((x @ x).dtype)
        other = threading.Thread(target=lambda: seen.append((x @ x).dtype))
        other.start()
        other.join()
        seen += [(x @ x).dtype, (x.double() @ x.double()).dtype]
    assert seen == [rl.float16, rl.float32, rl.float32, rl.bfloat16, rl.float64]
    assert not rl.is_autocast_enabled("cpu")


def test_in_place_and_out_forms_keep_their_precision():
    x = rl.full((1, 1), 1.001)
    with rl.autocast("cpu"):
        results = rl.mm(x, x, out=rl.empty(1, 1)), rl.zeros(1, 1).addmm_(x, x)
    assert [each.item() for each in results] == [(x * x).item()] * 2


def test_a_region_that_cannot_apply_warns_and_changes_nothing():
    x = rl.ones(2, 2)
    for options in ({"device_type": "cuda"}, {"device_type": "cpu", "dtype": rl.float32}):
        with pytest.warns(UserWarning, match="disabled"), rl.autocast(**options):
            assert (x @ x).dtype is rl.float32


@pytest.mark.parametrize("cast", [None, "float32"])
def test_custom_functions_repeat_their_precision_in_backward(cast):
    def program(lib):
        seen = []

        class Square(lib.autograd.Function):
            @staticmethod
            @lib.amp.custom_fwd(device_type="cpu", cast_inputs=cast and getattr(lib, cast))
            def forward(ctx, x):
                return x @ x

            @staticmethod
            @lib.amp.custom_bwd(device_type="cpu")
            def backward(ctx, grad):
                seen.append(str((grad.float() @ grad.float()).dtype))
                return grad

        with lib.autocast("cpu"):
            y = Square.apply(lib.ones(2, 2, requires_grad=True).bfloat16())
        y.sum().backward()
        return y, seen

    agree(program)
