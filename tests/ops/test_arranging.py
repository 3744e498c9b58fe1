import pytest
from differential import check_line, check_line_raises
from oracle import agree, both_raise, floats

import rushlight as rl

pytestmark = pytest.mark.usefixtures("every_mode")


@pytest.mark.parametrize("shape", [(3, 4), (70, 90)])
@pytest.mark.parametrize(
    "function",
    [
        lambda lib, x: (x.roll(1, 0), x.t().roll(-7), x[:, ::2].roll((0, 1000), dims=(0, -1))),
        lambda lib, x: (x.t().repeat_interleave(2, dim=1), lib.repeat_interleave(x, 3)),
        lambda lib, x: x.repeat_interleave(lib.arange(len(x)) % 3, 0),
        lambda lib, x: (x.repeat_interleave(lib.tensor(2), -1), x.repeat_interleave(0, 0)),
        lambda lib, x: lib.meshgrid(x[0], x[:, 1], x[0, 0], indexing="xy"),
        lambda lib, x: lib.meshgrid([x[0], x[:, 1]], indexing="ij"),
        lambda lib, x: lib.broadcast_tensors(x[0], x[:, :1]),
        lambda lib, x: (lib.hstack([x, x[:, :2]]), lib.hstack((x[0], x[1, 1]))),
        lambda lib, x: (lib.vstack([x, x[0]]), lib.column_stack([x[:, 0], x])),
        lambda lib, x: (*lib.atleast_2d(x[0], x[0, 0], x), lib.atleast_1d(x[0, 0])),
        lambda lib, x: x.t().take_along_dim(lib.tensor([[2, 0, -1]]), 1),
        lambda lib, x: lib.take_along_dim(x, lib.tensor([[5], [0]])),
    ],
)
def test_values_and_gradients(shape, function):
    agree(function, floats(*shape), grad=True)


def test_counts_alone_repeat_their_positions():
    agree(lambda lib: lib.repeat_interleave(lib.tensor([2, 0, 3], dtype=lib.int32)))


def test_results_that_change_nothing_are_still_copies():
    x = rl.ones(3)
    for copy in (x.roll(0), x.roll(3, 0), x.repeat_interleave(1)):
        copy.zero_()
    assert x.tolist() == [1, 1, 1]


def test_broadcast_shapes():
    assert rl.broadcast_shapes((2, 1), 3, ()) == rl.Size([2, 3])


def test_bad_arguments_raise():
    both_raise(RuntimeError, lambda lib: lib.broadcast_shapes((2,), (3,)))
    both_raise(RuntimeError, lambda lib: lib.ones(2, 2).roll((1, 1), 0))
    both_raise(IndexError, lambda lib: lib.ones(2).roll(1, 1))
    both_raise(RuntimeError, lambda lib: lib.ones(2).repeat_interleave(lib.tensor([1, -1])))
    both_raise(RuntimeError, lambda lib: lib.ones(2).repeat_interleave(lib.tensor([1, 1, 1])))
    both_raise(RuntimeError, lambda lib: lib.ones(2).repeat_interleave(2, output_size=3))
    both_raise(RuntimeError, lambda lib: lib.meshgrid(lib.ones(2, 2), indexing="ij"))
    both_raise(RuntimeError, lambda lib: lib.repeat_interleave(lib.tensor([2**55, 1])))
    both_raise(RuntimeError, lambda lib: lib.hstack([]))


VALID = [
    "matrix.fliplr(), matrix.flipud(), [matrix.rot90(k) for k in range(-1, 4)]",
    "lib.atleast_3d(scalar, vector, matrix, image), lib.dstack([vector, vector])",
    "lib.cartesian_prod(vector, scalar[None], vector[:2]), lib.cartesian_prod(vector)",
    "lib.combinations(vector, 3), lib.combinations(vector, 2, True), lib.combinations(vector, 5)",
    "lib.vander(vector), lib.vander(ints[1].int(), 2, increasing=True), lib.vander(vector, 0)",
]
INVALID = [
    "vector.fliplr()",
    "matrix.rot90(1, (0, 2))",
    "matrix.rot90(1, (0, -2))",
    "lib.cartesian_prod(matrix)",
    "lib.combinations(vector, -1)",
    "lib.vander(matrix)",
]


@pytest.mark.parametrize("line", VALID)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("line", INVALID)
def test_error_is_pytorchs(line):
    check_line_raises(line)
