import pytest
import torch

import rushlight as rl


def second_backward_raises(lib, write):
    names = {"base": lib.zeros(3), "x": lib.ones((), requires_grad=True)}
    exec(write, names)
    names["base"].sum().backward()
    try:
        names["base"].sum().backward()
    except RuntimeError:
        return True
    return False


@pytest.mark.parametrize(
    "write",
    [
        "base[0] = x",
        "base[:].add_(x)",
        "base[...] = x",
        "base[:] = x",
        "base.copy_(x)",
        "base = 2.0 * x",
    ],
)
def test_a_write_can_be_differentiated_twice_when_pytorch_allows_it(write):
    assert second_backward_raises(rl, write) == second_backward_raises(torch, write)
