import itertools

import pytest

import rushlight as rl
from rushlight._backends.cuda import launches
from rushlight._backends.loop_specs import IGNORED, UNIT, LoopSpec, Step

SIZES = [1, 2, 31, 256, 257, 5000, 2**20 + 1]


def step(op, *strides, dtype=rl.float32):
    return Step(op, dtype, (), None, 0, strides)


def spec(*steps, rank=2, reduced=0, has_columns=True):
    return LoopSpec(steps, rank, reduced, has_columns, False)


@pytest.mark.parametrize(
    ("steps", "length"),
    [
        ([step("load", 5, UNIT), step("load", UNIT, IGNORED), step("store", 6, UNIT)], 4),
        ([step("load", 5, UNIT, dtype=rl.bfloat16), step("store", 6, UNIT, dtype=rl.bool)], 8),
        ([step("load", UNIT, 5), step("store", 6, UNIT)], 1),
        ([step("load", 5, UNIT), step("scatter", IGNORED, UNIT)], 1),
    ],
)
def test_pointwise_threads_cover_every_point_with_no_block_to_spare(steps, length):
    assert launches.run_length(spec(*steps)) == length
    for rows, columns in itertools.product(SIZES, SIZES):
        blocks, threads, _ = launches.launch_for(spec(*steps), (rows, columns), False)
        assert (blocks - 1) * threads < rows * -(-columns // length) <= blocks * threads


@pytest.mark.parametrize("has_columns", [False, True])
def test_teams_fill_their_blocks_and_cover_every_row(has_columns):
    reduction = spec(step("load", 5, UNIT), reduced=1, has_columns=has_columns)
    for rows, length in itertools.product(SIZES, SIZES):
        blocks, threads, team = launches.launch_for(reduction, (rows, length), False)
        assert team.bit_count() == 1 and team <= min(length, threads // (8 if has_columns else 1))
        assert (blocks - 1) * (threads // team) < rows <= blocks * (threads // team)


def test_an_ordered_scatter_has_one_thread_for_each_column():
    scatter = spec(step("load", 5, UNIT), step("scatter", IGNORED, UNIT))
    assert launches.launch_for(scatter, (1000, 300), True).blocks == 2
    assert launches.launch_for(scatter, (1024, 300), False).blocks == 1200
