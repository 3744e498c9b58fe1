import numpy as np
import pytest
from differential import check_line, check_line_raises
from oracle import agree

import rushlight as rl

VALID = [
    "ints.scatter_reduce(1, tensor([[0, 0, 1]]), -ints, 'mean')",
    "ints.byte().scatter_reduce(1, tensor([[0, 0]]), ints.byte(), 'amin', include_self=False)",
    "mask.scatter_reduce(0, tensor([0, 1]), ~mask, 'amax', include_self=False)",
    "mask.scatter_reduce(0, tensor([0, 1]), ~mask, 'prod')",
    (
        "vector.scatter_reduce(0, tensor([0, 0, 1]), tensor([nan, "
        "1, -inf]), 'max', include_self=False)"
    ),
    "vector.half().scatter_reduce(0, tensor([3, 3]), vector.half() + 2, 'amax')",
    "scalar.scatter_reduce(0, tensor(0), scalar, 'prod')",
    "vector.scatter_reduce(0, tensor([], dtype=lib.long), vector, 'mean')",
    "matrix.scatter(1, tensor([[2, 2]]), 3, reduce='multiply')",
    "matrix.scatter_(1, tensor([[2, 2]]), matrix + 2, reduce='multiply')",
    "matrix.index_reduce_(1, tensor([2, 2, 0]), matrix + 1, 'mean', include_self=False)",
    "meta.index_reduce(0, tensor([1, 1], device='meta'), meta, 'amax')",
    "complexes.scatter_reduce(0, tensor([0, 0]), complexes, 'prod')",
]
INVALID = [
    "vector.scatter_reduce(0, tensor([0]), vector, 'median')",
    "vector.scatter_reduce(0, tensor([4]), vector, 'amax')",
    "vector.scatter_reduce(0, tensor([0]), vector.double(), 'sum')",
    "mask.scatter_reduce(0, tensor([0]), mask, 'mean')",
    "vector.index_reduce(0, tensor([0]), vector[:1], 'sum')",
    "vector.index_reduce(0, tensor([4]), vector[:1], 'prod')",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("kind", ["sum", "prod", "mean", "amax", "amin"])
def test_gradients_hold_at_ties_and_zeros(kind, include_self):
    def reduced(lib, input, src):
        index = lib.tensor([0, 0, 1, 1, 1, 2, 2, 4])
        return input.scatter_reduce(0, index, src, kind, include_self=include_self)

    input, src = np.array([2.0, 3, 5, 7, 0]), np.array([2.0, 2, 0, 0, 3, 0, 4, 6])
    agree(reduced, input, src, grad=True, tolerance=1e-12)


def test_second_derivatives_of_a_product_hold_at_zeros():
    src = rl.tensor([0.0, 0.0, 3.0], requires_grad=True)
    product = rl.full((1,), 2.0).scatter_reduce(0, rl.zeros(3, dtype=rl.long), src, "prod")
    (slopes,) = rl.autograd.grad(product, src, create_graph=True)
    assert rl.autograd.grad(slopes[0], src)[0].tolist() == [0, 6, 0]
