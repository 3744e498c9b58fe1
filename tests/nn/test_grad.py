import pytest
from nn_parity import agree, normal

import rushlight as rl


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("options", [{}, {"stride": 2, "padding": 1, "dilation": 2, "groups": 2}])
def test_gradients_of_a_convolution(rank, options):
    def program(t):
        x = t.tensor(normal(2, 4, *[6] * rank))
        weight = t.tensor(normal(6, 4 // options.get("groups", 1), *[3] * rank))
        shape = getattr(t, f"conv{rank}d")(x, weight, **options).shape
        grad = t.tensor(normal(*shape), requires_grad=True)
        by_input = getattr(t.nn.grad, f"conv{rank}d_input")(x.shape, weight, grad, **options)
        by_weight = getattr(t.nn.grad, f"conv{rank}d_weight")(x, weight.shape, grad, **options)
        total = (by_input * x).sum() + (by_weight * weight).sum()
        return by_input, by_weight, t.autograd.grad(total, grad)

    agree(program, 1e-4)


def test_a_gradient_of_the_wrong_sizes_is_refused():
    with pytest.raises(RuntimeError, match=r"grad_output must be \[1, 2, 3\]"):
        rl.nn.grad.conv1d_input((1, 1, 5), rl.ones(2, 1, 3), rl.ones(1, 2, 4))
    with pytest.raises(RuntimeError, match="of 4 dims"):
        rl.nn.grad.conv2d_weight(rl.ones(1, 1, 5), (2, 1, 3), rl.ones(1, 2, 3))
