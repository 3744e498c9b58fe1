import random

import pytest
from differential import check_line, check_line_raises, evaluate

import rushlight as rl

VALID = [
    "matrix.as_strided((0, 2), (1, 100)).sum(0)",
    "matrix.as_strided((0,), (1,), 100).resize_(2).shape",
    "vector.unfold(0, 0, 1)",
    "scalar.unfold(0, 1, 1)",
    "scalar.unfold(0, 0, 1)",
    "lib.empty_strided((2, 2), (0, 0)).shape",
    "y = lib.empty_strided((2, 2), (0, 1)); y.fill_(1).clone()",
    "y = lib.zeros(4).as_strided((2, 2), (1, 1)); y.clone()",
    "vector.view(lib.float64).clone().view(lib.float32)",
    "lib.zeros(3, dtype=lib.int8).view(lib.bool)",
    "y = lib.zeros(6, dtype=lib.int8)[:4].view(lib.float32); y.resize_(3).shape",
    "y = vector.clone(); z = y.view(lib.int32); z.add_(1); y.view(lib.int32)",
    "y = vector.clone(); z = y.view(lib.int32).clone(); z[0] = 1; (z, y)",
    "y = lib.zeros(4, dtype=lib.int32); y.view(lib.float32).copy_(vector); y",
    "y = matrix.t().clone(); y.resize_(7); y[:6]",
    "y = matrix.clone(); z = y[1]; y.resize_(20); z",
    "matrix.resize_(2, 3, memory_format=lib.contiguous_format)",
    "matrix.data = vector; matrix",
    "matrix.data = ints; matrix",
    "y = leaf * 1; z = y[1:]; y.data = lib.zeros(1); z.mul_(2); z.shape",
    "vector.resize_as_(matrix).shape, matrix.resize(3, 2)",
    "matrix.swapdims_(0, 1), matrix.swapaxes_(0, 1)",
    "vector.resize_as_(image, memory_format=lib.preserve_format).stride()",
    "image.dim_order(), matrix.t().dim_order(), vector.expand(2, 4).dim_order()",
]
INVALID = [
    "lib.empty(0, 2 ** 62, 2 ** 62).shape",
    "lib.empty(2 ** 62)",
    "lib.empty(-1)",
    "lib.empty(2.0)",
    "lib.zeros(2, 3.5)",
    "scalar.expand(-1)",
    "matrix.expand(-1, 2, 3)",
    "matrix.expand(3)",
    "vector.unfold(0, 2.0, 1)",
    "lib.empty_strided((2,), (2 ** 62,))",
    "vector.view(lib.int8)[1:5].view(lib.float32)",
    "vector.view(lib.int8)[:3].view(lib.float32)",
    "matrix.resize_(-1)",
    "leaf.resize_as_(matrix)",
]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)


_AWKWARD = [-(2**63), -2, -1, 0, 0, 1, 1, 2, 2, 3, 5, 2**31, 2**61, 2**62, 2**63, 2**64 + 1]
_RESTRIDINGS = [
    lambda x, n: x.as_strided((n(), n()), (n(), n()), n()),
    lambda x, n: x.as_strided((n(),), (n(),)),
    lambda x, n: x.unfold(0, n(), n()),
    lambda x, n: x.expand(n(), *x.shape),
    lambda x, n: x[n() : n() : n()],
    lambda x, n: x[..., n(), None],
    lambda x, n: x.narrow(0, n(), n()),
    lambda x, n: x.diagonal(n()),
    lambda x, n: x.view(n(), -1),
    lambda x, n: x.view((rl.int8, rl.float32, rl.complex128)[n() % 3]),
    lambda x, n: x.resize_(n() % 7, n() % 3),
    lambda x, n: x.transpose(0, -1),
    lambda x, n: rl.view_as_real(x),
    lambda x, n: rl.view_as_complex(x),
    lambda x, n: rl.empty_strided((n() % 4, n() % 4), (n() % 9, n() % 9)),
]


def test_no_chain_of_views_leaves_its_storage():
    rng = random.Random(0)
    accepted = 0
    for _ in range(1500):
        x = rl.zeros(4, 6)
        for change in rng.choices(_RESTRIDINGS, k=8):
            try:
                x = change(x, lambda: rng.choice(_AWKWARD))
            except (RuntimeError, IndexError, ValueError):
                continue
            accepted += 1
            assert all(0 <= each < 2**63 for each in (*x.shape, *x.stride(), x.storage_offset()))
            last = x.storage_offset() + sum((n - 1) * step for n, step in zip(x.shape, x.stride()))
            assert not x.numel() or (last + 1) * x.itemsize <= x._storage.value.layout.nbytes
    assert accepted > 3000


@pytest.mark.parametrize(
    "line",
    [
        "matrix.as_strided((1,), (2**70,))",
        "matrix.as_strided((0,), (1,), 2**70)",
        "matrix.as_strided((2, 3), (3, 1), 1)",
        "lib.empty(0, 2**70)",
        "lib.empty(2**55)",
        "scalar.expand(2**55) + 1",
        "matrix.resize_(2**55)",
        "lib.arange(2**62)",
    ],
)
def test_what_cannot_be_addressed_is_refused(line):
    with pytest.raises(RuntimeError, match=r"overflow|out of bounds|not enough memory"):
        evaluate(rl, line)
