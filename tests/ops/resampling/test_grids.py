import numpy as np
import pytest
from counting import counted, fallbacks
from nn_parity import agree, functional_agrees, functional_refuses, normal

KINDS = [("bilinear", 2), ("nearest", 2), ("bicubic", 2), ("bilinear", 3), ("nearest", 3)]
paddings = pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
alignments = pytest.mark.parametrize("aligned", [False, True])


@paddings
@alignments
@pytest.mark.parametrize(("mode", "dims"), KINDS)
def test_grid_sample(mode, dims, padding, aligned):
    points = 1.5 * normal(2, *(3, 4, 2)[:dims], dims, dtype=np.float64)
    corners = np.rint(2 * points) / 2  # On edges and between pixels.
    for sizes, grid in (((5, 3, 2), points), ((1, 4, 1), points), ((4, 2, 5), corners)):
        image = normal(2, 3, *sizes[:dims], dtype=np.float64)
        functional_agrees("grid_sample", image, grid, mode, padding, aligned, tolerance=1e-9)


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize(("mode", "padding"), [("bilinear", "zeros"), ("bicubic", "reflection")])
def test_a_spatial_transformer_compiles(mode, padding):
    def program(t):
        image = t.tensor(normal(3, 2, 30, 40, dtype=np.float64), requires_grad=True)
        theta = t.tensor(normal(3, 2, 3, dtype=np.float64), requires_grad=True)
        grid = t.nn.functional.affine_grid(theta, (3, 2, 50, 60), False)
        result = t.nn.functional.grid_sample(image.mT, grid, mode, padding, False)
        result.square().sum().backward()
        return result, image.grad, theta.grad

    with counted() as counts:
        agree(program, 1e-8)
    assert not fallbacks(counts)


@paddings
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_points_that_are_not_finite(mode, padding):
    grid = np.float32([[[[np.nan, 0], [np.inf, 0], [-np.inf, 0], [0.5, 0.5]]]])
    functional_agrees("grid_sample", normal(1, 1, 3, 3), grid, mode, padding, False, order=0)


@pytest.mark.parametrize(
    ("image", "grid"), [((0, 2, 3, 3), (0, 2, 2, 2)), ((1, 2, 3, 3), (1, 0, 2, 2))]
)
def test_nothing_to_sample(image, grid):
    functional_agrees("grid_sample", normal(*image), normal(*grid), align_corners=True)


@alignments
@pytest.mark.parametrize("size", [(2, 1, 3, 4), (2, 3, 2, 5, 3)])
def test_affine_grid(size, aligned):
    functional_agrees("affine_grid", normal(2, len(size) - 2, len(size) - 1), size, aligned)


def test_the_default_alignment_warns():
    with pytest.warns(UserWarning, match="align_corners"):
        functional_agrees("affine_grid", normal(1, 2, 3), (1, 1, 1, 4))


@pytest.mark.parametrize(
    "call",
    [
        ("grid_sample", normal(1, 1, 3, 3), normal(1, 2, 2, 2), "cubic"),
        ("grid_sample", normal(1, 1, 3, 3), normal(1, 2, 2, 2), "nearest", "wrap"),
        ("grid_sample", normal(1, 1, 3, 3), normal(2, 2, 2, 2)),
        ("grid_sample", normal(1, 1, 3, 3), normal(1, 2, 2, 3)),
        ("grid_sample", normal(1, 1, 3, 3), np.ones((1, 2, 2, 2))),
        ("grid_sample", normal(1, 1, 0, 3), normal(1, 2, 2, 2)),
        ("grid_sample", normal(1, 1, 3, 3, 3), normal(1, 2, 2, 2, 3), "bicubic"),
        ("affine_grid", normal(1, 3, 3), (1, 1, 2, 2)),
        ("affine_grid", normal(1, 2, 3), (1, 1, 2)),
        ("affine_grid", normal(1, 2, 3), (1, 1, 0, 2)),
        ("affine_grid", normal(1, 2, 3), (2, 1, 2, 2)),
        ("affine_grid", np.ones((1, 2, 3), np.int64), (1, 1, 2, 2)),
    ],
)
def test_bad_arguments(call):
    functional_refuses(*call, align_corners=False)
