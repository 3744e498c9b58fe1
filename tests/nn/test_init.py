import pytest
from nn_parity import agree, both_refuse


@pytest.mark.parametrize("shape", [(3, 2), (7, 5, 3), (0, 4)])
@pytest.mark.filterwarnings("ignore:Initializing zero-element")
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("zeros_", ()),
        ("ones_", ()),
        ("constant_", (0.3,)),
        ("uniform_", (-2, 3)),
        ("normal_", (1, 0.02)),
        ("trunc_normal_", (0, 0.02)),
        ("trunc_normal_", (0.1, 0.9, -0.5, 0.5)),
        ("trunc_normal_", (0, 1, 1, 4)),
        ("trunc_normal_", (0, 3, -0.5, 0.7)),
        ("xavier_uniform_", (2,)),
        ("xavier_normal_", ()),
        ("kaiming_uniform_", (0.2,)),
        ("kaiming_normal_", (0, "fan_out", "tanh")),
    ],
)
def test_the_same_draws_in_the_same_order(name, arguments, shape):
    def program(t):
        parameter = t.nn.Parameter(t.empty(shape))
        assert getattr(t.nn.init, name)(parameter, *arguments) is parameter
        return parameter, t.rand(2)

    agree(program, 1e-6)


def test_eye_and_a_generator():
    agree(lambda t: t.nn.init.eye_(t.empty(2, 3)))
    agree(lambda t: t.nn.init.xavier_normal_(t.empty(2, 3), 1, t.Generator().manual_seed(4)))


@pytest.mark.parametrize(
    "mistake",
    [
        "xavier_uniform_(t.empty(3))",
        "kaiming_normal_(t.empty(3, 3), mode='fan')",
        "calculate_gain('gelu')",
        "eye_(t.empty(3))",
    ],
)
def test_mistakes(mistake):
    both_refuse(lambda t: eval(f"t.nn.init.{mistake}", {"t": t}))
