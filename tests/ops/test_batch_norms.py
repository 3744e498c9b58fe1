import numpy as np
import pytest
from nn_parity import agree, functional_agrees, functional_refuses, normal, tensors

AFFINE = normal(4), normal(4, seed=1)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("own_statistics", [True, False])
@pytest.mark.parametrize("batch", [1, 3])
def test_instance_norm_and_its_running_statistics(batch, own_statistics):
    def program(t):
        leaves = tensors(t, [10 + normal(batch, 4, 5, 2), *AFFINE], requires_grad=True)
        running = t.tensor(normal(4, seed=2)), t.ones(4)
        y = t.nn.functional.instance_norm(leaves[0], *running, *leaves[1:], own_statistics, 0.3)
        return y, running, t.autograd.grad(y, leaves, t.tensor(normal(*y.shape)))

    agree(program, 1e-4)


@pytest.mark.parametrize("name", ["batch_norm", "instance_norm"])
def test_second_derivatives(name):
    def program(t):
        x, weight, bias = (
            x.double().requires_grad_() for x in tensors(t, [normal(3, 4, 5), *AFFINE])
        )
        y = getattr(t.nn.functional, name)(x, None, None, weight, bias, True)
        grads = t.autograd.grad(y.pow(3).sum(), (x, weight, bias), create_graph=True)
        return t.autograd.grad(sum(each.square().sum() for each in grads), (x, weight, bias))

    agree(program, 1e-9)


def test_an_empty_input_of_one_dim():
    functional_agrees("batch_norm", normal(0), None, None, *AFFINE, True)


def test_two_passes_through_one_layer_before_a_backward_pass():
    def program(t):
        layer, x = t.nn.BatchNorm1d(4), t.tensor(normal(5, 4), requires_grad=True)
        (layer(x).relu_() * layer(x.exp())).sum().backward()
        return x.grad, layer.weight.grad, layer.running_var

    agree(program, 1e-4)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", ["batch_norm", "instance_norm", "native_batch_norm"])
def test_top_level_forms(name, training):
    def program(t):
        given = tensors(t, [normal(3, 4, 5), *AFFINE, normal(4, seed=2), np.ones(4, np.float32)])
        cudnn = [] if name.startswith("native") else [False]
        return getattr(t, name)(*given, training, 0.2, 1e-3, *cudnn), given

    agree(program)


@pytest.mark.parametrize(
    "call",
    [
        ("native_layer_norm", normal(3, 5, 4), (4,), *AFFINE, 1e-3),
        ("native_group_norm", normal(3, 4, 5), *AFFINE, 3, 4, 5, 2, 1e-3),
        ("group_norm", normal(3, 4, 5), 2, *AFFINE, 1e-3, False),
    ],
)
def test_top_level_forms_without_running_statistics(call):
    agree(lambda t: getattr(t, call[0])(*tensors(t, call[1:])))


@pytest.mark.parametrize(
    "call",
    [
        ("instance_norm", normal(2, 4, 1)),
        ("instance_norm", normal(2, 3, 5), None, None, *AFFINE),
        ("instance_norm", normal(2, 4, 5), None, None, None, None, False),
    ],
)
def test_bad_arguments(call):
    functional_refuses(*call)
