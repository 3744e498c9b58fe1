import pytest
from nn_parity import agree, functional_agrees, functional_refuses, labels, normal

import rushlight as rl

SHUFFLES = ["pixel_shuffle", "pixel_unshuffle", "channel_shuffle"]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("name", SHUFFLES)
def test_shuffles(name):
    for shape in [(8, 4, 6), (2, 8, 4, 6)]:
        functional_agrees(name, normal(*shape), 2)
    functional_agrees(name, labels(9, 2, 4, 8, 2, 6), 2, order=0)


@pytest.mark.parametrize("name", SHUFFLES)
def test_an_empty_batch_has_the_other_sizes_of_a_full_one(name):
    empty, full = (getattr(rl, name)(rl.ones(batch, 8, 4, 6), 2) for batch in (0, 1))
    assert empty.shape == (0, *full.shape[1:])


@pytest.mark.parametrize("name", SHUFFLES)
def test_a_shuffle_of_one_is_a_copy(name):
    def program(t):
        image = t.ones(1, 2, 2, 2)
        getattr(t, name)(image, 1).zero_()
        return image

    agree(program)


@pytest.mark.parametrize(
    "call",
    [
        *((name, 2) for name in SHUFFLES),
        ("group_norm", 2),
        ("instance_norm",),
        ("batch_norm", None, None, None, None, True),
        *(("pad", (1, 1, 2, 0), mode) for mode in ("constant", "reflect", "circular")),
    ],
)
def test_channels_last_is_kept_where_pytorch_keeps_it(call):
    def program(t):
        image = t.tensor(normal(2, 4, 6, 8)).permute(0, 3, 1, 2)
        result = getattr(t.nn.functional, call[0])(image, *call[1:])
        return result, result.stride()

    agree(program)


@pytest.mark.parametrize("name", SHUFFLES)
@pytest.mark.parametrize(("shape", "factor"), [((4, 4), 2), ((1, 4, 4, 4), 3), ((1, 4, 4, 4), 0)])
def test_bad_arguments(name, shape, factor):
    functional_refuses(name, normal(*shape), factor)
