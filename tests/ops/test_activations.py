import numpy as np
import pytest
from nn_parity import agree, both_refuse, functional_agrees, functional_refuses, normal

import rushlight as rl

IN_PLACE = [
    ("relu", {}),
    ("silu", {}),
    ("mish", {}),
    ("leaky_relu", {"negative_slope": -0.3}),
    ("elu", {"alpha": 0.7}),
    ("celu", {"alpha": 0.5}),
    ("selu", {}),
    ("hardtanh", {"min_val": -0.5, "max_val": 2}),
    ("relu6", {}),
    ("hardswish", {}),
    ("hardsigmoid", {}),
    ("threshold", {"threshold": -0.5, "value": 7.5}),
    ("rrelu", {"lower": 0.1, "upper": 0.4}),
]
ALL = [
    *IN_PLACE,
    ("gelu", {}),
    ("gelu", {"approximate": "tanh"}),
    ("softplus", {}),
    ("softplus", {"beta": 2.5, "threshold": 3}),
    ("logsigmoid", {}),
    ("softsign", {}),
    ("tanhshrink", {}),
    ("hardshrink", {"lambd": 2}),
    ("softshrink", {}),
]
KINKS = np.float32([0, -0.0, -0.5, 2, 6, 3, -3, 20, -20, 95, -95, 1e-20, 1e9, -1e9])


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize(("name", "options"), ALL)
def test_values_and_gradients(name, options):
    functional_agrees(name, np.concatenate([KINKS, 3 * normal(5000)]), **options)


@pytest.mark.parametrize(("name", "options"), [each for each in ALL if each[0] != "hardsigmoid"])
def test_second_derivatives(name, options):
    functional_agrees(name, 3 * normal(200, dtype=np.float64), order=2, tolerance=1e-11, **options)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize(("name", "options"), ALL)
def test_nan_and_infinities_survive(name, options):
    # At +inf, PyTorch's exact GELU gives NaN or inf depending on the kernel that it picks.
    infinities = [-np.inf] if name == "gelu" else [-np.inf, np.inf]
    functional_agrees(name, np.float32([np.nan, *infinities, 1e30, -1e30]), order=0, **options)


@pytest.mark.parametrize(("name", "options"), ALL)
def test_half_precision(name, options):
    functional_agrees(name, 3 * normal(200, dtype=np.float16), tolerance=2e-3, **options)


def test_relu_passes_the_gradient_of_nan():
    functional_agrees("relu", np.float32([np.nan, -1, 1]))


@pytest.mark.parametrize(("name", "options"), IN_PLACE)
def test_in_place_on_a_view(name, options):
    def program(library):
        leaf = library.tensor(3 * normal(4, 6), requires_grad=True)
        hidden = leaf * 2
        row = hidden[1]
        kept = options | ({"negative_slope": 0.3} if name == "leaky_relu" else {})
        assert getattr(library.nn.functional, name)(row, inplace=True, **kept) is row
        hidden.sum().backward()
        return hidden, leaf.grad

    agree(program)


@pytest.mark.parametrize(("name", "options"), IN_PLACE)
def test_in_place_refuses_a_leaf(name, options):
    both_refuse(
        lambda t: getattr(t.nn.functional, name)(
            t.ones(2).requires_grad_(), inplace=True, **options
        )
    )


@pytest.mark.usefixtures("every_mode")
def test_gates_and_learned_slopes():
    functional_agrees("glu", normal(4, 6, 3), 1, order=2)
    functional_agrees("prelu", normal(4, 6, 3), normal(6))
    functional_agrees("prelu", normal(5), normal(1))


@pytest.mark.parametrize("name", ["relu", "relu6", "hardtanh"])
def test_integers(name):
    functional_agrees(name, np.arange(-8, 9), order=0)


@pytest.mark.parametrize(
    "call",
    [
        ("gelu", np.arange(3)),
        ("silu", np.arange(3)),
        ("softplus", np.arange(3)),
        ("relu", np.array([True])),
        ("relu", [1.0]),
        ("glu", normal(2, 3)),
        ("glu", normal(2, 4), 2),
        ("hardtanh", normal(2), 1.0, -1.0),
        ("hardtanh", np.uint8([1])),
        ("celu", normal(2), 0.0),
        ("prelu", normal(2, 3), normal(2)),
        ("softshrink", normal(2), -1),
        ("hardshrink", np.arange(3)),
        ("threshold", normal(2), 0, 1e50),
        ("rrelu", normal(2), 0.5, 0.1),
        ("rrelu", np.arange(3), 0.1, 0.5, True),
    ],
)
def test_bad_arguments(call):
    functional_refuses(*call)


def test_gelu_refuses_an_unknown_form():
    functional_refuses("gelu", normal(2), approximate="sigmoid")


def test_threshold_truncates_its_numbers_for_integers():
    functional_agrees("threshold", np.arange(-3, 4), -1.5, 7.7, order=0)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("hard", [False, True])
def test_gumbel_softmax_draws_what_pytorch_does(hard):
    functional_agrees("gumbel_softmax", normal(6, 5, 4), tau=0.7, hard=hard, dim=1)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("inplace", [False, True])
def test_rrelu_draws_a_slope_for_each_negative_element(inplace):
    rl.manual_seed(0)
    x = rl.tensor(normal(4000), requires_grad=True)
    y = rl.nn.functional.rrelu(x.clone(), 0.2, 0.6, training=True, inplace=inplace)
    y.sum().backward()
    slopes = x.grad[x < 0]
    assert rl.equal(y, x * x.grad) and (x.grad[x > 0] == 1).all()
    assert 0.2 <= slopes.min() < 0.21 and 0.59 < slopes.max() <= 0.6
    assert abs(slopes.mean() - 0.4) < 0.01


def test_rrelu_takes_a_generator():
    first, second = (
        rl.rrelu(-rl.ones(9), 0.1, 0.3, True, rl.Generator().manual_seed(1)) for _ in range(2)
    )
    assert rl.equal(first, second) and first.std() > 0
