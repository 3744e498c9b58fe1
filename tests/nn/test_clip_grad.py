import math

import pytest
from counting import runtime_counters
from nn_parity import agree, both_refuse, normal

import rushlight as rl


def with_grads(t, factor=1.0):
    parameters = [t.nn.Parameter(t.zeros(shape)) for shape in [(70, 70), (3,), (), (2,)]]
    for parameter in parameters[:-1]:
        parameter.grad = t.tensor(normal(*parameter.shape)) * factor
    return parameters


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("order", [2, 1, 3, "inf"])
@pytest.mark.parametrize("factor", [1.0, 1e-6, 0.0, math.nan, math.inf])
def test_clip_grad_norm(order, factor):
    def program(t):
        parameters = with_grads(t, factor)
        total = t.nn.utils.clip_grad_norm_(iter(parameters), 0.5, order)
        return total, [each.grad for each in parameters]

    agree(program)


def test_clip_grad_value():
    def program(t):
        parameters = with_grads(t)
        t.nn.utils.clip_grad_value_(parameters, 0.5)
        return [each.grad for each in parameters]

    agree(program)


def test_one_tensor_or_no_gradients():
    agree(lambda t: [t.nn.utils.clip_grad_norm_(each, 1.0) for each in with_grads(t)])


def test_a_nonfinite_norm_can_raise():
    both_refuse(lambda t: t.nn.utils.clip_grad_norm_(with_grads(t, math.nan), 1, 2, True))


@pytest.mark.usefixtures("compiled")
def test_clipping_does_not_wait_for_the_gradients():
    parameters = with_grads(rl)
    rl.nn.utils.clip_grad_norm_(parameters, 0.5)
    assert runtime_counters() == []
