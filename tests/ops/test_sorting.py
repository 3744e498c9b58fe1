import numpy as np
import pytest
import torch
from differential import check_line, check_line_raises
from oracle import agree, both_raise, floats

import rushlight as rl

pytestmark = pytest.mark.usefixtures("every_mode")


def awkward(dtype, *shape):
    """Many ties, and the extremes of the dtype."""
    if np.dtype(dtype).kind == "f":
        choices = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 2.5, -1e-4]
    else:
        choices = [0, 1] if dtype is bool else [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 9]
    return np.random.default_rng(0).choice(np.array(choices, dtype), shape)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("descending", [False, True])
def test_sort_is_stable_with_nan_highest(dtype, descending):
    for dim in (0, -1):
        agree(
            lambda lib, x, dim=dim: lib.sort(
                x.t()[::2], dim=dim, descending=descending, stable=True
            ),
            awkward(dtype, 70, 150),
        )


@pytest.mark.parametrize("k", [0, 1, 2, 30, 60, 90])
@pytest.mark.parametrize("largest", [False, True])
def test_topk_is_the_start_of_a_stable_sort(k, largest):
    for data in (awkward(np.float32, 3, 90, 20), awkward(np.int64, 3, 90, 20), floats(3, 90, 20)):
        values, indices = rl.tensor(data).topk(k, 1, largest)
        expected = torch.tensor(data).sort(dim=1, descending=largest, stable=True)
        assert indices.tolist() == expected.indices[:, :k].tolist()
        np.testing.assert_array_equal(values.numpy(), expected.values[:, :k].numpy())


@pytest.mark.parametrize("shape", [(), (1,), (6, 5), (80, 61)])
@pytest.mark.parametrize(
    "function",
    [
        lambda lib, x: x.sort(0, True),
        lambda lib, x: lib.msort(x),
        lambda lib, x: x.topk(min(3, x.numel())),
        lambda lib, x: x.kthvalue(min(2, x.numel()), 0, True),
        lambda lib, x: x.median(-1),
        lambda lib, x: x.median(),
    ],
)
def test_values_and_gradients(shape, function):
    agree(function, floats(*shape), grad=True)


def test_median_of_nan_ties_and_nothing():
    agree(lambda lib, x: x.median(1), awkward(np.float32, 40, 4))
    agree(lambda lib, x: x.median() * 6, np.float32([1, 2, 2, 2, 3]), grad=True)
    agree(lambda lib, x: (x.median(), *x.sort()), floats(2, 0))


def test_out_takes_values_and_indices():
    agree(lambda lib, x: lib.topk(x, 2, out=(lib.empty(0), lib.empty(0).long())), floats(3, 4))


def test_bad_arguments_raise():
    both_raise(RuntimeError, lambda lib: lib.ones(3).topk(4))
    both_raise(RuntimeError, lambda lib: lib.ones(3).kthvalue(0))
    both_raise(RuntimeError, lambda lib: lib.ones(3, dtype=lib.complex64).sort())
    both_raise(IndexError, lambda lib: lib.ones(3).argsort(1))
    both_raise(IndexError, lambda lib: lib.ones(0).median(0))


VALID = [
    "x = tensor([[nan, nan, nan], [3, nan, 1]]); x.nanmedian(1)",
    "x = tensor([[nan, nan, nan], [3, nan, 1]]); x.nanmedian(), scalar.nanmedian(0)",
    "tensor([[2, 1, 2, 1, 3], [3, 3, 3, 1, 0]]).mode(), mask.mode(0, True)",
    "scalar.mode(), empty.mode()",
]
INVALID = [
    "empty.mode(0)",
    "empty.nanmedian(0)",
]


@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
