"""Results lie in memory as PyTorch's do, since that decides whether a script's ``view`` works."""

import pytest
from nn_parity import agree, labels, normal

pytestmark = pytest.mark.usefixtures("every_mode")

IMAGES = {
    "photo": lambda t: t.tensor(normal(6, 8, 4)).permute(2, 0, 1).unsqueeze(0) / 255,
    "one_channels_last": lambda t: t.tensor(normal(1, 6, 8, 4)).permute(0, 3, 1, 2) / 255,
    "cropped_channels_last": lambda t: t.tensor(normal(2, 6, 9, 4)).permute(0, 3, 1, 2)[..., 1:],
    "transposed": lambda t: t.tensor(normal(2, 4, 6, 8)).transpose(2, 3),
    "batch_inside": lambda t: t.tensor(normal(4, 2, 6, 8)).transpose(0, 1),
}
LAYERS = {
    "conv": lambda nn: nn.Conv2d(4, 5, 3),
    "transposed_conv": lambda nn: nn.ConvTranspose2d(4, 5, 2, 2),
    "max_pool": lambda nn: nn.MaxPool2d(2),
    "adaptive_pool": lambda nn: nn.AdaptiveAvgPool2d(3),
    "adaptive_max_pool": lambda nn: nn.AdaptiveMaxPool2d(3),
    "upsample": lambda nn: nn.Upsample(scale_factor=2),
    "pad": lambda nn: nn.ReflectionPad2d(1),
    "unshuffle": lambda nn: nn.PixelUnshuffle(2),
    "group_norm": lambda nn: nn.GroupNorm(2, 4),
    "batch_norm": lambda nn: nn.BatchNorm2d(4),
    "frozen_batch_norm": lambda nn: nn.BatchNorm2d(4).eval(),
}


def with_strides(result):
    return result, [step for step, size in zip(result.stride(), result.shape) if size > 1]


@pytest.mark.parametrize("image", IMAGES)
@pytest.mark.parametrize("layer", LAYERS)
def test_image_layers(layer, image):
    agree(lambda t: with_strides(LAYERS[layer](t.nn)(IMAGES[image](t))))


def test_convolution_of_a_photo_without_a_batch():
    agree(lambda t: t.nn.Conv2d(4, 5, 3)(t.tensor(normal(6, 8, 4)).permute(2, 0, 1)).view(-1))


def test_batch_norm_of_a_transposed_sequence():
    def program(t):
        x = t.tensor(normal(3, 7, 4), requires_grad=True)
        flat = t.nn.BatchNorm1d(4)(x.transpose(1, 2)).view(3, -1)
        return flat, t.autograd.grad(flat, x, t.tensor(normal(3, 28)))

    agree(program)


def test_one_hot_of_transposed_labels():
    agree(lambda t: t.nn.functional.one_hot(t.tensor(labels(5, 3, 4)).T, 5).view(-1, 5))


@pytest.mark.parametrize("split_heads", [False, True])
def test_attention_follows_its_query(split_heads):
    def program(t):
        x = t.tensor(normal(3, 2, 5, 4, 8), requires_grad=True)
        heads = x.transpose(2, 3) if split_heads else x
        result = t.nn.functional.scaled_dot_product_attention(*heads.unbind(), is_causal=True)
        return with_strides(result), t.autograd.grad(result, x, t.tensor(normal(*result.shape)))

    agree(program)


@pytest.mark.parametrize(
    "equation",
    [
        *("ij,kj->ki", "ochw,dc->odhw", "bchw,dc->bdhw", "bchw,bdc->bdhw", "bihd,dk->bhik"),
        *("bihd,bjhd->bhij", "bhij,bjhd->bihd", "ibhd,jbhd->ijbh", "hbid,hbjd->bhij"),
    ],
)
def test_einsum(equation):
    sizes = dict(zip("obchwdijk", range(1, 10)))
    shapes = [[sizes[label] for label in each] for each in equation.split("->")[0].split(",")]
    agree(lambda t: with_strides(t.einsum(equation, *(t.tensor(normal(*x)) for x in shapes))))
