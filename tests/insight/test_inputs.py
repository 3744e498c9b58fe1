import gc
import weakref

import pytest

import rushlight as rl
from rushlight._insight import inputs
from rushlight._insight.inputs import Codec, Field, Other, codec


def test_a_tensor_has_its_address_dtype_device_layout_rank_sizes_and_strides():
    x = rl.empty(300, 70_000, 2, dtype=rl.int16, device="meta").permute(2, 0, 1)
    (found,) = codec.decode(codec.encode([x]))
    fields = {"dtype": rl.int16, "device": rl.device("meta"), "layout": rl.strided, "rank": 3}
    assert found == (id(x), fields, (2, 300, 70_000), (1, 140_000, 2))


def mixed():
    pair = [rl.ones(2, 3), rl.ones(0)]
    return [rl.tensor(1.5), None, pair, True, -7, 2.5, (1, 2), [], "mean", 2**70, rl.ones(5)[::2]]


def plain(value):
    if isinstance(value, list):
        return [plain(each) for each in value]
    return (value.sizes, value.strides) if isinstance(value, inputs.TensorInput) else value


MIXED = [((), ()), None, [((2, 3), (3, 1)), ((0,), (1,))], True, -7, 2.5, [1, 2], [], Other, Other]
MIXED.append(((3,), (2,)))


def test_rank_0_lists_none_and_scalars():
    found = plain(codec.decode(codec.encode(mixed())))
    assert repr(found) == repr(MIXED)  # So that True is not taken for 1.


@pytest.mark.parametrize("at", range(len(inputs.FIELDS) + 1))
def test_an_added_field_reaches_the_writer_and_the_reader(at):
    added = Field("offset", "q", lambda layout: layout.offset, int)
    longer = Codec([*inputs.FIELDS[:at], added, *inputs.FIELDS[at:]])
    *found, last = longer.decode(longer.encode([*mixed(), rl.ones(9)[4:]]))
    assert plain(found) == MIXED
    assert (last.fields["offset"], last.fields["dtype"], last.sizes) == (4, rl.float32, (5,))


def test_a_stream_that_ends_early_warns_and_gives_what_came_before():
    values = [rl.ones(200, 3), 2.0, rl.ones(4)]
    data = codec.encode(values)
    whole, ends = codec.decode(data), [len(codec.encode(values[:n])) for n in range(4)]
    for cut in set(range(len(data))) - set(ends):
        with pytest.warns(UserWarning, match="ends early"):
            assert codec.decode(data[:cut]) == whole[: sum(end < cut for end in ends) - 1]
        assert len(codec.without_addresses(data[:cut])) == cut


def test_a_list_that_ends_early_keeps_its_first_tensors():
    with pytest.warns(UserWarning, match="ends early"):
        found = codec.decode(codec.encode([[rl.ones(2), rl.ones(3)]])[:-1])
    assert plain(found) == [[((2,), (1,))]]


def test_like_inputs_differ_only_in_their_addresses():
    both = mixed(), mixed()
    first, second = map(codec.encode, both)
    assert first != second
    assert codec.without_addresses(first) == codec.without_addresses(second)
    assert plain(codec.decode(codec.without_addresses(first))) == MIXED


def test_a_list_of_data_is_not_recorded():
    assert codec.decode(codec.encode([list(range(1000)), [[1.0], [2.0]]])) == [Other, Other]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("n", [3, 20_000])
def test_a_profile_keeps_no_tensor_and_no_data_alive(n):
    with rl.profiler.profile(record_shapes=True, with_stack=True, profile_memory=True) as prof:
        layer = rl.nn.Linear(n, 1)
        x = rl.ones(n, requires_grad=True)
        y = rl.cat([layer(x), x])
        y.sum().backward()
        rl.lazy.mark_step()
        values = [each._storage.value for each in (x, y, x.grad)]
        held = [layer, x, y, *(each.lease or each.data for each in values)]
        references = [weakref.ref(each) for each in held]
        del layer, x, y, values, held
        gc.collect()
        assert [each() for each in references] == [None] * 6
    assert [[n], [1, n], [1]] in [each.input_shapes for each in prof.events()]
