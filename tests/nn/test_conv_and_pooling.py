import pytest
from nn_parity import agree, normal
from oracle import both_refuse

LAYERS = [
    "Conv1d(4, 6, 3, padding='same', padding_mode='circular')",
    "Conv2d(4, 6, (2, 3), 2, 1, groups=2, bias=False, padding_mode='reflect')",
    "Conv3d(2, 3, 2, dilation=2)",
    "ConvTranspose1d(4, 2, 3, 2)",
    "ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2)",
    "MaxPool1d(2)",
    "MaxPool2d(3, 2, 1, ceil_mode=True)",
    "AvgPool1d(2)",
    "AvgPool3d(2, divisor_override=3)",
    "LPPool2d(2, 2)",
    "AdaptiveAvgPool2d(1)",
    "AdaptiveMaxPool3d((None, 2, 4), return_indices=True)",
    "FractionalMaxPool2d(2, output_ratio=0.6)",
    "Unfold(2, padding=1)",
]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_seed_gives_pytorchs_layer(layer):
    def program(lib):
        module = eval(f"nn.{layer}", {"nn": lib.nn})
        x = lib.tensor(normal(2, 4, 6, 5))
        return repr(module), module.state_dict(), module(x[:, :, 0] if "1d" in layer else x)

    agree(program)


def test_output_size_picks_among_the_possible_ones():
    def program(lib, size=(10, 9)):
        return lib.nn.ConvTranspose2d(2, 3, 3, 2)(lib.ones(1, 2, 4, 4), output_size=size)

    agree(program)
    both_refuse(lambda lib: program(lib, (11, 9)))


@pytest.mark.parametrize(
    "layer",
    [
        "Conv2d(3, 4, 1, groups=2)",
        "Conv2d(3, 4, 1, 2, 'same')",
        "Conv2d(3, 4, 1, padding='full')",
        "Conv2d(3, 4, 1, padding_mode='wrap')",
        "ConvTranspose2d(3, 4, 1, padding_mode='reflect')",
        "FractionalMaxPool2d(2, output_ratio=1.5)",
    ],
)
def test_bad_settings(layer):
    both_refuse(lambda lib: eval(f"nn.{layer}", {"nn": lib.nn}))
