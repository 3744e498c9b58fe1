"""An operator takes a shortcut once it has seen its operands' kinds. Nothing else may change."""

import operator

import numpy as np
import pytest
from nn_parity import agree

import rushlight as rl

OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv, operator.lt, operator.pow]


@pytest.mark.parametrize("size", [3, 5000])
@pytest.mark.parametrize("apply", OPERATORS)
def test_repeated_calls_agree_with_pytorch(apply, size):
    def program(lib):
        x, y = lib.full((size,), 2.0), lib.arange(size) % 3 + 1
        leaf = x.clone().requires_grad_()
        pairs = [(x, y), (y, x), (x, 0.5), (0.5, x), (y, 2), (y, 2.0), (leaf, y), (0.5, leaf[:])]
        return [apply(*pair) for pair in pairs * 3]

    agree(program)


def test_a_repeated_call_reads_shared_memory_at_once():
    array = np.ones(5000, np.float32)
    x, results = rl.from_numpy(array), []
    for _ in range(3):
        results.append(x * 2.0)
        array += 1
    assert [each[0].item() for each in results] == [2, 4, 6]
