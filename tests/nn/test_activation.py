import pytest
from nn_parity import agree, both_refuse, normal


@pytest.mark.parametrize(
    "source",
    [
        *("Threshold(0.1, -3)", "Threshold(0, 2, inplace=True)", "RReLU().eval()"),
        *("RReLU(0.3, 0.3, inplace=True)", "Hardshrink()", "Softshrink(0.2)", "Tanhshrink()"),
        *("Softmin(1)", "Softmin()", "Softmax2d()", "Hardtanh(min_value=-2, max_value=0.5)"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_layer_is_pytorchs(source):
    def program(library):
        layer = eval(source, dict(vars(library.nn)))
        x = library.tensor(normal(2, 3, 4, 5), requires_grad=True)
        y = layer(x.clone())
        return repr(layer), y, library.autograd.grad(y.square().sum(), x)

    agree(program)


def test_softmax2d_needs_images():
    both_refuse(lambda library: library.nn.Softmax2d()(library.ones(2, 3)))
