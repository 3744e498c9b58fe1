"""Small functions and modules that scripts use in passing."""

import pytest
import torch.nn.common_types
from nn_parity import agree, normal

import rushlight as rl


@pytest.mark.parametrize("padding", [-2, -1, 1, 9])
def test_top_level_embedding(padding):
    def program(t):
        weight = t.tensor(normal(4, 3), requires_grad=True)
        rows = t.embedding(weight, t.tensor([[1, 3], [2, 1]]), padding, True)
        return rows, t.autograd.grad(rows.square().sum(), weight)

    agree(program)


@pytest.mark.parametrize(
    ("shape", "dim"), [((3,), 0), ((3, 4, 5), 0), ((3, 4, 5), 1), ((3, 4, 5), 2), ((3, 4), -1)]
)
@pytest.mark.parametrize("order", [1, 2])
def test_norm_except_dim(shape, dim, order):
    agree(lambda t: t.norm_except_dim(t.tensor(normal(*shape)), order, dim))


def test_functions_that_keep_the_tensor():
    def program(t):
        x = t.ones(2, requires_grad=True) * 2
        return t.detach_(x) is x, x.to_dense() is x, x.is_inference(), t.is_inference(x), x

    agree(program)


def test_a_tensor_on_the_cpu_has_no_stream():
    with pytest.raises(NotImplementedError, match="no streams"):
        rl.ones(1).record_stream(None)


def test_older_switches_of_autocast():
    def program(t):
        try:
            t.set_autocast_cpu_enabled(True)
            t.set_autocast_cpu_dtype(t.float16)
            t.set_autocast_gpu_dtype(t.bfloat16)
            return t.ones(2, 2) @ t.ones(2, 2), str(t.get_autocast_dtype("cuda"))
        finally:
            t.set_autocast_enabled("cpu", False)
            t.set_autocast_dtype("cpu", t.bfloat16)
            t.set_autocast_dtype("cuda", t.float16)

    with pytest.warns(DeprecationWarning):  # PyTorch's.
        agree(program)


def test_switches_report_what_was_set():
    def program(t):
        ask, switch = t.autograd.is_multithreading_enabled, t.autograd.set_multithreading_enabled
        with switch(False):
            seen = [ask()]
        with switch(True):
            seen += [ask(), switch(False)(ask)()]
        seen.append(ask())
        for wanted in (True, False):
            t.set_warn_always(wanted)
            seen.append(t.is_warn_always_enabled())
        return seen

    agree(program)


def test_modules_that_only_hold_names():
    assert rl.functional.einsum is rl.einsum and rl.functional.F is rl.nn.functional
    assert rl.nn.functional.grad is rl.nn.grad
    aliases = [name for name in vars(torch.nn.common_types) if name.startswith(("_size", "_ratio"))]
    assert aliases and all(hasattr(rl.nn.common_types, name) for name in aliases)
