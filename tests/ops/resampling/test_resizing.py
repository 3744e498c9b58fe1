import os
import random

import numpy as np
import pytest
import torch
from counting import counted, fallbacks
from nn_parity import agree, assert_same, functional_agrees, functional_refuses, labels, normal

import rushlight as rl
import rushlight.nn.functional as F

TRIES = int(os.environ.get("RUSHLIGHT_TEST_RESIZE_TRIES", "12"))
NEAREST = [(mode, dims, False) for mode in ("nearest", "nearest-exact") for dims in (1, 2, 3)]
IMAGES = [(mode, 2, antialias) for mode in ("bilinear", "bicubic") for antialias in (False, True)]
IMAGES += [("lanczos", 2, True)]
OTHERS = [("linear", 1, False), ("trilinear", 3, False), ("area", 2, False)]


def settings(mode, dims, antialias):
    """Yield input sizes, and options that resize them."""
    rng = random.Random(f"{mode} {dims} {antialias}")
    longest = {1: 90, 2: 30, 3: 7}[dims]
    for _ in range(TRIES):
        sizes = [rng.randint(1, longest) for _ in range(dims)]
        options = {"mode": mode, "antialias": antialias}
        if "linear" in mode or mode == "bicubic":
            options["align_corners"] = rng.random() < 0.5
        if rng.random() < 0.5:
            options["size"] = [rng.randint(1, longest) for _ in sizes]
        else:
            factors = [0.3, 0.5, 0.6, 1, 1.7, 2, 2.5, 3]
            options["scale_factor"] = [
                rng.choice([x for x in factors if x * n >= 1]) for n in sizes
            ]
            options["recompute_scale_factor"] = rng.random() < 0.3
        width = (
            options["size"][-1] if "size" in options else sizes[-1] * options["scale_factor"][-1]
        )
        if width >= 2 or not antialias:  # One column has a test of its own.
            yield (2, 2, *sizes), options


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 5e-5), (np.float64, 1e-10)])
@pytest.mark.parametrize("kind", NEAREST + IMAGES + OTHERS, ids=str)
def test_random_sizes(kind, dtype, tolerance):
    with rl.lazy.mode("eager"):
        for shape, options in settings(*kind):
            image = normal(*shape, dtype=dtype)
            functional_agrees("interpolate", image, tolerance=tolerance, **options)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "lanczos"])
def test_antialiasing_to_one_column(mode):
    """PyTorch repeats the first row in that case, so it is asked for the transpose."""
    image = normal(2, 2, 6, 9)
    ours = F.interpolate(rl.tensor(image), (5, 1), mode=mode, antialias=True)
    turned = torch.tensor(image).mT
    assert_same(ours, torch.nn.functional.interpolate(turned, (1, 5), mode=mode, antialias=True).mT)


@pytest.mark.parametrize("kind", NEAREST + IMAGES, ids=str)
def test_bytes_match_exactly(kind):
    with rl.lazy.mode("eager"):
        for shape, options in settings(*kind):
            functional_agrees(
                "interpolate", labels(256, *shape).astype(np.uint8), order=0, **options
            )


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(("mode", "antialias"), [("nearest", False), ("bicubic", True)])
def test_large_images_compile_and_keep_their_layout(mode, antialias, channels_last, dtype):
    def program(t):
        image = t.tensor(labels(256, 2, 5, 90, 70).astype(dtype))
        if channels_last:
            image = image.contiguous(memory_format=t.channels_last)
        image.requires_grad_(image.is_floating_point())
        result = t.nn.functional.interpolate(image, (37, 150), mode=mode, antialias=antialias)
        if image.requires_grad:
            result.backward(t.tensor(normal(*result.shape)))
        return result, result.stride(), image.grad

    with counted() as counts:
        agree(program, 2e-3)  # Of values up to 255.
    assert not fallbacks(counts)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_second_derivatives_halves_and_empty_batches(mode):
    def program(t):
        x = t.tensor(normal(1, 2, 3, 4), requires_grad=True)
        y = t.nn.functional.interpolate(x, (5, 3), mode=mode)
        (grad,) = t.autograd.grad(y.pow(3).sum(), x, create_graph=True)
        return t.autograd.grad(grad.square().sum(), x)

    agree(program, 1e-4)
    halves = normal(1, 2, 3, 4, dtype=np.float16)
    functional_agrees("interpolate", halves, 6, mode=mode, order=0, tolerance=2e-3)
    functional_agrees("interpolate", normal(0, 2, 3, 4), 6, mode=mode)


@pytest.mark.usefixtures("every_mode")
def test_a_nan_reaches_only_its_neighbours():
    image = normal(1, 1, 20, 20)
    image[0, 0, 0, 0] = np.nan
    functional_agrees("interpolate", image, (7, 9), mode="bilinear", antialias=True, order=0)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_the_same_size_gives_a_copy(mode):
    image = rl.ones(1, 1, 2, 2)
    F.interpolate(image, 2, mode=mode).zero_()
    assert image.sum().item() == 4


@pytest.mark.usefixtures("compiled")
def test_a_new_size_compiles_nothing():
    for size, wanted in ((11, 30), (13, 37), (17, 41)):
        image = rl.tensor(normal(2, 3, size, size + 7))
        with counted() as counts:
            result = F.interpolate(image, (wanted, wanted + 5), mode="bilinear")
    assert (result.shape, counts["UncachedCompile"]) == ((2, 3, 41, 46), 0)


@pytest.mark.parametrize("name", ["upsample", "upsample_nearest", "upsample_bilinear"])
def test_old_names(name):
    with pytest.warns(UserWarning, match="deprecated"):
        functional_agrees(name, normal(1, 2, 3, 4), scale_factor=2)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"size": 2, "scale_factor": 2},
        {"size": (2, 2, 2)},
        {"size": (2.0, 2.0)},
        {"size": 0},
        {"scale_factor": 0.1},
        {"size": 2, "recompute_scale_factor": True},
        {"size": 2, "align_corners": False},
        {"size": 2, "antialias": True},
        {"size": 2, "mode": "linear"},
        {"size": 2, "mode": "lanczos"},
        {"size": 2, "mode": "smooth"},
    ],
)
def test_bad_options(options):
    functional_refuses("interpolate", normal(1, 2, 3, 4), **options)


@pytest.mark.parametrize("image", [normal(3, 4), normal(1, 0, 3), labels(3, 1, 2, 3)])
def test_bad_images(image):
    functional_refuses("interpolate", image, 2)
