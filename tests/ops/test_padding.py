import numpy as np
import pytest
from nn_parity import agree, functional_agrees, functional_refuses, labels, normal


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("amounts", [(2, 1), (0, 3, 2, 0), (-1, 2, 1, -2), (0, 0)])
def test_pad(amounts, mode):
    functional_agrees("pad", normal(2, 4, 5), amounts, mode)


@pytest.mark.parametrize(
    ("input", "amounts", "value"),
    [
        (normal(3), (1, 2), -np.inf),
        (normal(0), (1, 2), 4),
        (normal(3), (-3, 1), 4),
        (normal(3), (-1, -2), 4),
        (labels(5, 2, 3), (1, 0, 0, 1), -100),
        (labels(2, 3) > 0, (1, 1), 1),
    ],
)
def test_pad_with_a_value(input, amounts, value):
    functional_agrees("pad", input, amounts, value=value, order=int(input.dtype.kind == "f"))


@pytest.mark.parametrize("amounts", [(0, 0), (-1, 0), ()])
def test_pad_always_copies(amounts):
    def program(t):
        x = t.ones(3)
        t.nn.functional.pad(x, amounts).zero_()
        return x

    agree(program)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("classes", [-1, 9])
def test_one_hot(classes):
    functional_agrees("one_hot", labels(5, 3, 4), classes, order=0)


@pytest.mark.parametrize(
    "call",
    [
        ("pad", normal(3), (1,)),
        ("pad", normal(3), (1, 1, 1, 1)),
        ("pad", normal(3), (-4, 0)),
        ("pad", normal(3), (1, 1), "reflect"),
        ("pad", normal(2, 3), (3, 1), "reflect"),
        ("pad", normal(2, 3), (4, 1), "circular"),
        ("pad", normal(2, 3), (1, 1), "replicate", 2.0),
        ("pad", normal(2, 3), (1, 1), "mirror"),
        ("one_hot", normal(3)),
        ("one_hot", np.int64([-1])),
        ("one_hot", np.int64([3]), 3),
        ("one_hot", np.int64([])),
    ],
)
def test_bad_arguments(call):
    functional_refuses(*call)
