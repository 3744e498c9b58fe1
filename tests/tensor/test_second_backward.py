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


def test_flip_saves_nothing_and_an_integer_cast_needs_no_history():
    x = rl.ones(3, requires_grad=True)
    flipped, part = x.flip(0), x.unbind(0)[0]
    for _ in range(2):
        flipped.backward(rl.arange(3.0))
    with rl.no_grad():
        x.add_(1)
    assert (x.grad.tolist(), part.long().item()) == ([4, 2, 0], 2)
