import numpy as np
import pytest
from differential import check_line, check_line_raises
from oracle import agree, both_raise, floats

import rushlight as rl

pytestmark = pytest.mark.usefixtures("every_mode")
LABELS = np.random.default_rng(0).integers(0, 4, (90, 60))


@pytest.mark.parametrize(
    "function",
    [
        lambda lib, x: x.t().unique(),
        lambda lib, x: lib.unique(x.t().bfloat16(), return_inverse=True, return_counts=True),
        lambda lib, x: (x > 1).unique(return_counts=True),
        lambda lib, x: x[:, :3].unique(True, True, True, dim=0),
        lambda lib, x: x[:2].unique(return_inverse=True, dim=-1),
        lambda lib, x: x[0, 0].unique(return_inverse=True),
        lambda lib, x: x[:0].unique(),
        lambda lib, x: lib.tensor([lib.nan, 1, 1, lib.nan]).unique(),
        lambda lib, x: x.view(-1).bincount(),
        lambda lib, x: x[0].byte().bincount(x[1] / 2, minlength=9),
        lambda lib, x: x[0].bincount(x[1]),
        lambda lib, x: x[0, :0].bincount(minlength=2),
        lambda lib, x: lib.searchsorted(x[0].sort().values, 1.5),
        lambda lib, x: lib.searchsorted(x.sort().values, x[:, :7].contiguous(), right=True),
        lambda lib, x: lib.searchsorted(x[0], x, side="right", sorter=x[0].argsort()),
        lambda lib, x: lib.bucketize(x / 2, lib.tensor([0.5, 1.2]), out_int32=True),
    ],
)
def test_results_are_those_of_pytorch(function):
    agree(function, LABELS)


def test_counts_of_nothing_stay_on_the_inputs_device():
    nothing = rl.empty(0, dtype=rl.long)
    with rl.device("meta"):
        assert nothing.bincount(minlength=2).tolist() == [0, 0]


def test_unique_refuses_to_be_differentiated():
    both_raise(
        NotImplementedError,
        lambda lib: lib.tensor(floats(3), requires_grad=True).unique().sum().backward(),
    )


def test_bad_arguments_raise():
    both_raise(RuntimeError, lambda lib: lib.tensor([-1]).bincount())
    both_raise(RuntimeError, lambda lib: lib.ones(2).bincount())
    both_raise(IndexError, lambda lib: lib.ones(2).unique(dim=1))
    both_raise(RuntimeError, lambda lib: lib.searchsorted(lib.ones(2, 2), lib.ones(3, 2)))
    both_raise(RuntimeError, lambda lib: lib.bucketize(lib.ones(2, 2), lib.ones(2, 2)))


VALID = [
    "tensor([[1, 1, nan], [nan, 2, 2]]).unique_consecutive(True, True)",
    "scalar.unique_consecutive(True)",
    "(ints // 3).unique_consecutive(True, True, dim=-1)",
    "empty.unique_consecutive(True, True, dim=0)",
    "lib.searchsorted(tensor([1, 2, nan]), tensor([nan, 0, 2, 5, inf]), right=True)",
    "lib.searchsorted(vector[:0], matrix)",
    "lib.searchsorted(vector, empty), lib.bucketize(2, vector)",
    "lib.searchsorted(meta, meta)",
    "lib.bucketize(scalar, vector[:1]), lib.bucketize(ints, vector.half())",
]
INVALID = [
    "empty.unique_consecutive(dim=1)",
]


@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
