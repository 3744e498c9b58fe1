import random

import pytest
import torch
from differential import check_line, check_line_raises, evaluate

VALID = [
    "empty[tensor([], dtype=lib.long)]",
    "matrix[[]]",
    "matrix[[], []]",
    "matrix[..., ...]",
    "matrix[..., 0, ...]",
    "matrix[True]",
    "matrix[False]",
    "matrix[None, True, 0]",
    "matrix[0, True]",
    "matrix[tensor(True), tensor(True)]",
    "matrix[tensor(1), tensor([0, 1])]",
    "lib.arange(24).view(2, 3, 4)[0, :, [0, 1]]",
    "lib.arange(24).view(2, 3, 4)[[0], :, [0, 1]]",
    "lib.arange(24).view(2, 3, 4)[:, [0], None, [0, 1]]",
    "lib.arange(24).view(2, 3, 4)[:, [0], ..., [0, 1]]",
    "matrix[[[0, 1], [1, 0]]]",
    "matrix[np.array([0, 1])]",
    "matrix[np.array(1)]",
    "matrix[np.int64(1)]",
    "matrix[np.array([1, 0], np.uint8)]",
    "matrix[np.array([1, 0], np.int16)]",
    "matrix[:, mask]",
    "matrix[:, [True, False, True]]",
    "scalar[...]",
    "scalar[None]",
    "scalar[()]",
    "matrix[range(2)]",
    "matrix[tensor([0]):tensor(2)]",
    "meta[tensor([0])]",
    "meta[0]",
    "meta[:, [1, 2]]",
    "meta[:, mask]",
    "matrix.t()[[0, 1]]",
    "matrix.t()[:, [0, 1]]",
    "matrix[0] = np.float64(3); matrix",
    "matrix[0] = ints[0]; matrix",
    "matrix[:] = matrix[1]; matrix",
    "matrix[0] = matrix[0, 1]; matrix",
    "matrix[:1] = matrix[0]; matrix",
    "vector[1:].view(1, 3)[...] = vector[1:]; vector",
    "matrix[0, :1] = matrix[0, 0]; matrix",
    "matrix[matrix > 2] = matrix[0, 1]; matrix",
    "matrix[matrix > 2] = matrix[0, 1:2]; matrix",
    "matrix.masked_fill_(matrix > 2, matrix[1, 1])",
    "matrix.index_fill_(0, tensor([1]), matrix[1, 1])",
    "matrix.add_(ints, alpha=matrix[0, 2])",
    "x = leaf * 2; x[:] = x[1:2]; x, grad(x.sum(), leaf)",
    "x = leaf * 2; x[mask] = x[0]; x, grad(x.sum(), leaf)",
    "matrix[matrix > 2] = tensor(1.0, dtype=lib.float64); matrix",
    "matrix[matrix > 2] = tensor([1.0, 2, 3]); matrix",
    "matrix[matrix > 2] = tensor([[1.0]]); matrix",
    "matrix[[0, 0]] += 1; matrix",
    "ints[0] = 2.7; ints[[1]] = -2.7; ints",
    "y = ints.byte(); y[0] = -1; y",
    "y = matrix.half(); y[0] = 1000000000.0; y",
    "y = matrix.half(); y[y > 1] = -1000000000.0; y",
    "matrix[True] = 1; matrix",
    "matrix[False] = 1; matrix",
    "matrix[None] = vector[:3]; matrix",
    "matrix[:, 0] = tensor([[[7.0, 8]]]); matrix",
    "matrix.index_put((tensor([0, 0]),), tensor(1.0), True)",
    "matrix.index_put((tensor(0), tensor(1)), tensor(9.0))",
    "matrix.index_put((tensor(True),), tensor(9.0))",
    "matrix[:, ::2**62]",
]
INVALID = [
    "matrix[0] = matrix.view(-1)[1:4]; matrix",
    "matrix.div_(matrix[0, 1])",
    "empty[tensor([0])]",
    "matrix[tensor([0.0])]",
    "matrix[1.0]",
    "matrix[1.0:]",
    "matrix[tensor([1, 0], dtype=lib.int16)]",
    "matrix[mask]",
    "matrix[0, 0, 0]",
    "matrix[[0], [0], [0]]",
    "scalar[0]",
    "scalar[:]",
    "scalar[tensor([0])]",
    "matrix[0] = [1, 2, 3]; matrix",
    "matrix[0] = None; matrix",
    "matrix[[0]] = ints[0]; matrix",
    "matrix[[0]] = tensor(1); matrix",
    "matrix[[0]] = tensor([1]); matrix",
    "matrix[matrix > 2] = tensor([1.0, 2]); matrix",
    "ints[0] = 1e+30; ints",
    "ints[0] = nan; ints",
    "y = ints.byte(); y[0] = 300; y",
    "matrix[0] = 1e+300; matrix",
    "matrix[0] = 1j; matrix",
    "vector[1:] = vector[:-1]; vector",
    "vector[[1, 0]] = vector[:2]; vector",
    "del matrix[0]; matrix",
    "matrix.index_put(tensor([0, 0]), tensor(1.0))",
    "matrix.index_put(([0],), tensor(1.0))",
    "matrix.index_put((tensor([0]),), 1.0)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)


_ITEMS = [
    *("0", "-1", ":", "1:", "::2", "5:", "None", "...", "True", "tensor(1)"),
    *("[0, 1]", "[1, 1]", "[]", "tensor([[1], [0]])", "np.array([-1, 0])"),
    *("[True, False]", "tensor([[True, False, True], [False, True, True]])"),
]


@pytest.mark.parametrize("seed", range(4))
def test_random_keys_read_write_and_differentiate_as_in_pytorch(seed):
    rng = random.Random(seed)
    made = "x = lib.arange(24.0).view(2, 2, 2, 3).requires_grad_(); "
    for _ in range(150):
        key = ", ".join(rng.choices(_ITEMS, k=rng.randint(1, 4))) + ","
        if key.count("...") > 1:
            continue
        print(key)  # The last line names the failing key.
        try:
            picked = evaluate(torch, f"{made}x[{key}]")
        except IndexError:
            check_line_raises(f"{made}x[{key}]")
            continue
        check_line(f"{made}x[{key}].contiguous(), x[{key}]._base is None")
        check_line(f"{made}y = x.detach(); y[{key}] = -1; y[{key}] += 2; y")
        if picked.numel():
            check_line(f"{made}grad(x[{key}].square().sum(), x)[0].contiguous()")
