import itertools

import numpy as np
import pytest
import torch
from emulated_gpu import cublas_lt, cupy_cuda

import rushlight as rl
from rushlight._backends.cuda import cublas, products
from rushlight._compiler.access import Access
from rushlight._compiler.nodes import View

pytestmark = pytest.mark.usefixtures("compiled")


def whole(seed, *shape):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float32)


@pytest.mark.parametrize(
    ("shape", "strides", "expected"),
    [
        ((2, 3, 4, 5), (60, 20, 5, 1), (False, 5, 20)),
        ((2, 3, 4, 5), (0, 0, 1, 9), (True, 9, 0)),
        ((1, 3, 1, 5), (0, 7, 0, 1), (False, 5, 7)),
        ((1, 1, 4, 1), (0, 0, 3, 0), (False, 3, 0)),
        ((2, 3, 4, 5), (60, 5, 15, 1), None),  # Heads inside positions.
        ((1, 1, 4, 5), (0, 0, 10, 2), None),
        ((1, 1, 4, 5), (0, 0, 0, 1), None),  # Rows that repeat.
        ((1, 1, 4, 5), (0, 0, 1, 1), None),  # Rows that overlap.
    ],
)
def test_which_views_the_library_reads_in_place(shape, strides, expected):
    found = products.as_matrix(View(None, rl.float32, shape, Access(strides)), 2, 1)
    assert (found and found[2:]) == expected


def test_the_library_is_told_of_the_transpose_and_of_its_alignment():
    assert cublas.layout_of(rl.float32, (3, 8), False, 0, 8, 0)[1:] == (8, 3, 8, 0, False, 16)
    assert cublas.layout_of(rl.float32, (3, 8), True, 64, 6, 48)[1:] == (3, 8, 6, 48, True, 8)
    assert cublas.layout_of(rl.float16, (3, 8), False, 2, 8, 0).alignment == 2


VIEWS = {
    "rows": lambda x: x,
    "columns": lambda x: x.mT.contiguous().mT,
    "offset": lambda x: rl.cat([x[..., :1], x], -1)[..., 1:],
    "gaps": lambda x: x.repeat_interleave(2, -1)[..., ::2],
}


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64, rl.float16, rl.bfloat16], ids=str)
def test_every_layout_gives_the_exact_product(gpu, dtype):
    shapes = [((5, 7), (7, 3)), ((1, 7), (7, 1)), ((4, 1), (1, 3)), ((2, 3, 4, 6), (3, 6, 5))]
    shapes += [((2, 4, 6), (6, 5)), ((4, 6), (2, 6, 5))]
    for (first, second), left, right in itertools.product(shapes, VIEWS, VIEWS):
        a, b = whole(0, *first), whole(1, *second)
        with rl.lazy.mode("eager"):
            x, y = (
                VIEWS[left](rl.tensor(a).to(gpu, dtype)),
                VIEWS[right](rl.tensor(b).to(gpu, dtype)),
            )
        assert (x @ y).tolist() == (a @ b).tolist(), (first, second, left, right)


@pytest.mark.parametrize("dtype", [rl.float32, rl.bfloat16], ids=str)
def test_the_library_adds_the_bias_and_rounds(emulated, dtype):
    arrays = whole(0, 2, 5, 8), whole(1, 16, 8), whole(2, 16), whole(3, 4, 16)
    x, first, bias, second = (rl.tensor(each).to(emulated, dtype) for each in arrays)
    rl.lazy.mark_step()
    cublas_lt.problems.clear()
    before = cupy_cuda.state.launches
    result = rl.nn.functional.linear(rl.nn.functional.linear(x, first, bias), second).float()
    expected = rl.tensor((arrays[0] @ arrays[1].T + arrays[2]) @ arrays[3].T).to(dtype)
    assert result.tolist() == expected.tolist()
    assert cublas_lt.problems == [(68, True), (68, False)]
    assert cupy_cuda.state.launches - before == 1  # It copies the result out of the arena.


def test_tf32_is_used_for_the_products_that_were_recorded_while_it_was_allowed(emulated):
    x = rl.ones(4, 4, device=emulated)
    cublas_lt.problems.clear()
    results = [x @ x]
    try:
        rl.backends.cuda.matmul.allow_tf32 = True
        assert rl.get_float32_matmul_precision() == "high"
        results += [x @ x, x.double() @ x.double()]
    finally:
        rl.set_float32_matmul_precision("highest")
    assert [arithmetic for arithmetic, _ in cublas_lt.problems] == [68, 77, 70]


@pytest.mark.parametrize("function", ["conv2d", "conv_transpose2d"])
def test_convolutions_without_cudnn_are_exact(gpu, function):
    def run(lib, device):
        shapes = (2, 12, 9, 8), (12, 6, 3, 2)
        leaves = [lib.tensor(whole(0, *x), device=device, requires_grad=True) for x in shapes]
        with lib.backends.cudnn.flags(enabled=False):
            result = getattr(lib, function)(*leaves, stride=2, padding=1, groups=2)
            grad = lib.tensor(whole(1, *result.shape), device=device)
            return [each.tolist() for each in (result, *lib.autograd.grad(result, leaves, grad))]

    assert run(rl, gpu) == run(torch, "cpu")
