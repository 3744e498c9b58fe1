import pytest
import torch
from differential import check_line, check_line_raises

import rushlight as rl

VALID = [
    "lib.matmul(ints, ints.t())",
    "lib.mm(empty, matrix.t())",
    "lib.mm(empty.t(), empty)",
    "lib.addmm(scalar, matrix, matrix.t(), beta=0)",
    "lib.addmm(scalar, matrix, matrix.t(), alpha=0, beta=2)",
    "lib.addmm(scalar, matrix, matrix.t() * nan, alpha=0)",
    "F.linear(matrix[0], matrix, vector[:2])",
    "F.linear(matrix[None], matrix, vector[:1])",
    "matrix @ leaf, leaf @ matrix.t(), leaf @ leaf, image @ image.mT, image @ vector",
    "matrix.addmm(matrix[:, :2], matrix, beta=2, alpha=3), leaf.outer(vector)",
    "grad((image.mT @ leaf).sum() + F.linear(matrix, leaf[None], leaf[:1]).sum(), leaf)",
]
INVALID = [
    "lib.mm(matrix, None)",
    "lib.matmul(matrix, scalar)",
    "lib.matmul(mask, mask)",
    "lib.addmm(vector, matrix, matrix.t())",
    "lib.addmm(scalar, 1, matrix)",
    "F.linear(matrix, matrix, 1.0)",
    "F.linear(matrix, None)",
    "F.linear(matrix, matrix, vector)",
    "F.linear(matrix, scalar)",
    "matrix @ matrix",
    "matrix @ ints.t()",
    "image[0].bmm(image[0, :1].mT)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("step", [1, 2])
def test_the_product_of_long_vectors_keeps_its_digits(step):
    x = rl.full((step * 10**6,), 0.1)[::step]
    assert (x @ x).item() == pytest.approx(10**4, rel=1e-6)


VIEWS = ["x", "x[:, 1:]", "x[..., 1:]", "x[::2]", "x.mT", "x.transpose(0, 1)", "x[:, None]"]
PRODUCTS = [
    "lib.nn.functional.linear(v, leaf(2, k), leaf(2))",
    *(f"v @ leaf({batch}k, 2)" for batch in ("", "1, ", "len(v), ", "2, 1, 1, ")),
    *(f"leaf({batch}2, n) @ v" for batch in ("", "1, ", "len(v), ", "2, 1, 1, ")),
    "v @ leaf(k)",
    "leaf(n) @ v",
]


def gradient_after_a_write(lib, view, product, is_shared):
    weights = []

    def leaf(*sizes):
        weights.append(lib.ones(sizes, requires_grad=True))
        return weights[-1]

    x = lib.arange(60.0).view(3, 4, 5)
    array = x.numpy() if is_shared else None
    v = eval(view)
    result = eval(product, {"lib": lib, "leaf": leaf, "v": v, "n": v.size(-2), "k": v.size(-1)})
    (array if is_shared else x)[1:] = -1
    try:
        result.sum().backward()
    except RuntimeError as error:
        return "modified by an inplace operation" in str(error)
    return weights[0].grad.tolist()


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("view", VIEWS)
def test_an_operand_that_pytorch_copies_may_be_written_before_backward(view, is_shared):
    for product in PRODUCTS:
        ours, theirs = (gradient_after_a_write(x, view, product, is_shared) for x in (rl, torch))
        assert ours == theirs, product


@pytest.mark.usefixtures("every_mode")
def test_a_residual_may_be_added_in_place_to_a_transposed_input():
    def gradients(lib):
        start = lib.arange(24.0).view(2, 3, 4).requires_grad_()
        weight = lib.arange(9.0).view(3, 3).requires_grad_()
        x = (start * 1).mT
        x += lib.nn.functional.linear(x, weight)
        (by_weight,) = lib.autograd.grad(x.sum(), weight, create_graph=True)
        return by_weight.tolist(), lib.autograd.grad(by_weight.sum(), start)[0].tolist()

    assert gradients(rl) == gradients(torch)
