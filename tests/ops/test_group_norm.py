import numpy as np
import pytest
from nn_parity import agree, normal


@pytest.mark.parametrize("affine", [False, True])
@pytest.mark.parametrize("shape", [(3, 6), (3, 6, 5), (2, 6, 40, 30)], ids=str)
@pytest.mark.usefixtures("every_mode")
def test_first_and_second_derivatives(shape, affine):
    def program(lib):
        x, weight, bias, mix = (
            lib.tensor(normal(*size, seed=seed, dtype=np.float64), requires_grad=True)
            for seed, size in enumerate([shape, (6,), (6,), shape])
        )
        leaves = [x, weight, bias] if affine else [x]
        result = lib.nn.functional.group_norm(x, 2, *leaves[1:])
        loss = (result * mix).tanh().sum()
        plain = lib.autograd.grad(loss, leaves, retain_graph=True)
        first = lib.autograd.grad(loss, leaves, create_graph=True)
        return result, plain, lib.autograd.grad(sum(x.square().sum() for x in first), leaves)

    agree(program, 1e-9)
