import itertools

import pytest
import torch

import rushlight as rl


@pytest.mark.parametrize(("length", "ranks"), [(10, 4), (12, 3), (2, 5), (0, 2), (7, 1)])
def test_each_rank_gets_pytorchs_indices(length, ranks):
    for rank, shuffle, drop_last in itertools.product(range(ranks), (False, True), (False, True)):
        found = []
        for lib in (rl, torch):
            sampler = lib.utils.data.DistributedSampler(
                range(length), ranks, rank, shuffle, 5, drop_last
            )
            sampler.set_epoch(2)
            found.append((len(sampler), list(sampler)))
        assert found[0] == found[1]


def test_it_needs_a_rank():
    with pytest.raises(ValueError, match="init_process_group"):
        rl.utils.data.DistributedSampler(range(3))
    with pytest.raises(ValueError, match="rank 2 is not one of 2"):
        rl.utils.data.DistributedSampler(range(3), 2, 2)
