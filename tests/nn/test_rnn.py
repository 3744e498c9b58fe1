import copy
import importlib
import io

import pytest
import torch
from nn_parity import agree, assert_same, normal
from oracle import both_refuse

import rushlight as rl

LAYERS = [
    ("RNN", {}),
    ("RNN", {"nonlinearity": "relu", "num_layers": 2, "bias": False, "batch_first": True}),
    ("GRU", {"num_layers": 2, "bidirectional": True}),
    ("GRU", {"bias": False}),
    ("LSTM", {"num_layers": 2, "batch_first": True}),
    ("LSTM", {"num_layers": 2, "bidirectional": True, "proj_size": 2}),
    ("LSTM", {"bias": False, "proj_size": 3}),
]
CELLS = ["RNNCell", "GRUCell", "LSTMCell"]
pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


def flat(nest):
    return [leaf for each in nest for leaf in flat(each)] if isinstance(nest, tuple) else [nest]


def leaf(library, *shape, seed=0):
    return library.tensor(normal(*shape, seed=seed), requires_grad=True)


def initial_state(library, layer, *batch):
    passes = len(layer.all_weights)
    hidden = leaf(library, passes, *batch, layer.proj_size or layer.hidden_size, seed=1)
    if layer.mode != "LSTM":
        return hidden
    return hidden, leaf(library, passes, *batch, layer.hidden_size, seed=2)


def with_grads(library, outputs, leaves, order=1):
    found = list(outputs)
    for level in range(order):
        loss = sum((x * library.tensor(normal(*x.shape, seed=level))).sum() for x in outputs)
        outputs = library.autograd.grad(loss, leaves, create_graph=level + 1 < order)
        found += outputs
    return [each.detach() for each in found]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize(("kind", "options"), LAYERS)
def test_layers_agree_in_weights_outputs_and_gradients(kind, options):
    def program(library):
        layer = getattr(library.nn, kind)(5, 4, **options)
        x, state = leaf(library, 3, 3, 5), initial_state(library, layer, 3)
        outputs = flat(layer(x, state))
        found = with_grads(library, outputs, [x, *flat(state), *layer.parameters()])
        return repr(layer), layer.state_dict(), found, outputs[0].stride()

    agree(program)


@pytest.mark.parametrize(("kind", "options"), LAYERS)
@pytest.mark.parametrize("order", [1, 2])
def test_packed_sequences_agree_to_second_order(kind, options, order):
    def program(library):
        layer, tools = getattr(library.nn, kind)(5, 4, **options), library.nn.utils.rnn
        x, state = leaf(library, 6, 4, 5), initial_state(library, layer, 4)
        packed, final = layer(tools.pack_padded_sequence(x, [2, 5, 1, 2], False, False), state)
        outputs = [each**2 for each in (tools.pad_packed_sequence(packed)[0], *flat(final))]
        return with_grads(library, outputs, [x, *flat(state), *layer.parameters()], order)

    agree(program, 1e-4)


@pytest.mark.parametrize(("kind", "options"), LAYERS)
def test_unbatched_empty_and_stateless_inputs(kind, options):
    def program(library):
        layer = getattr(library.nn, kind)(5, 4, **options)
        x, nothing = (
            leaf(library, 3, 5),
            library.ones((0, 2, 5) if layer.batch_first else (2, 0, 5)),
        )
        return layer(x), layer(x, initial_state(library, layer)), layer(nothing)

    agree(program)


@pytest.mark.parametrize("kind", CELLS)
@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize("order", [1, 2])
def test_a_cell_in_a_loop_agrees(kind, batch, order):
    def program(library):
        cell, x, state = getattr(library.nn, kind)(5, 4), leaf(library, 3, *batch, 5), None
        for step in x:
            state = cell(step, state)
        return repr(cell), with_grads(library, flat(state), [x, *cell.parameters()], order)

    agree(program)


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_wide_layers_agree_when_compiled(kind):
    def program(library):
        layer, x = getattr(library.nn, kind)(33, 70), leaf(library, 9, 37, 33)
        return with_grads(library, flat(layer(x)), [x, *layer.parameters()])

    agree(program, 1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [("bfloat16", 0.05), ("complex64", 1e-4)])
def test_other_dtypes(dtype, tolerance):
    def program(library):
        layer = library.nn.GRU(3, 4)._apply(lambda each: each.to(getattr(library, dtype)))
        x = leaf(library, 3, 2, 3)
        output = layer(x.to(getattr(library, dtype)))[0]
        return output, library.autograd.grad(output.abs().sum(), x)

    agree(program, tolerance)


def test_changing_the_results_in_place_leaves_the_gradient_right():
    def program(library):
        cell, x = library.nn.LSTMCell(3, 4), leaf(library, 2, 3)
        results = [each.clone() if library is torch else each for each in cell(x)]
        return with_grads(library, [each.mul_(3) for each in results], [x])

    agree(program)


def test_dropout_acts_between_layers_and_only_in_training():
    layer, x = rl.nn.GRU(3, 4, 2, dropout=1.0), rl.randn(2, 1, 3)
    assert rl.equal(layer(x)[0], layer(x + 1)[0])
    assert not rl.equal(layer.eval()(x)[0], layer(x + 1)[0])


@pytest.mark.usefixtures("compiled")
def test_an_lstm_step_records_three_calls_each_way():
    from rushlight._runtime.pending import local

    def recorded(length):
        layer, x = rl.nn.LSTM(3, 4), rl.ones(length, 2, 3)
        rl.lazy.mark_step()
        layer(x)[0].sum().backward()
        return len(local.queue.values)

    assert recorded(12) - recorded(2) == 60


def test_shapes_are_known_on_the_meta_device():
    output, (_, cell) = rl.nn.LSTM(3, 4, device="meta")(rl.ones(5, 2, 3, device="meta"))
    output.sum().backward()
    assert (output.shape, cell.shape, output.is_meta) == ((5, 2, 4), (1, 2, 4), True)


@pytest.mark.parametrize(("writer", "reader"), [(rl, rl), (torch, rl), (rl, torch)])
def test_saved_layers_run_in_either_library(writer, reader):
    layer, file = writer.nn.LSTM(3, 4, 2, bidirectional=True), io.BytesIO()
    writer.save(copy.deepcopy(layer), file)
    loaded = reader.load(io.BytesIO(file.getvalue()), weights_only=False)
    found = loaded(reader.ones(2, 3))[0].tolist()
    assert_same(rl.tensor(found), torch.tensor(layer(writer.ones(2, 3))[0].tolist()))


@pytest.mark.parametrize(
    "program",
    [
        lambda t: t.nn.LSTM(3, 0),
        lambda t: t.nn.LSTM(3, 4.0),
        lambda t: t.nn.LSTM(3, 4, proj_size=4),
        lambda t: t.nn.GRU(3, 4, proj_size=2),
        lambda t: t.nn.GRU(3, 4, 2, dropout=2),
        lambda t: t.nn.RNN(3, 4, nonlinearity="gelu"),
        lambda t: t.nn.GRU(3, 4)(t.ones(3)),
        lambda t: t.nn.GRU(3, 4)(t.ones(2, 1, 4)),
        lambda t: t.nn.GRU(3, 4)(t.ones(0, 1, 3)),
        lambda t: t.nn.GRU(3, 4)(t.ones(2, 1, 3).double()),
        lambda t: t.nn.GRU(3, 4)(t.ones(2, 1, 3), t.ones(1, 2, 4)),
        lambda t: t.nn.GRU(3, 4)(t.ones(2, 3), t.ones(1, 1, 4)),
        lambda t: t.nn.LSTM(3, 4)(t.ones(2, 1, 3), (t.ones(1, 1, 4), t.ones(1, 1, 3))),
        lambda t: t.nn.GRUCell(3, 4)(t.ones(2, 3), t.ones(1, 4)),
        lambda t: t.nn.RNNCell(3, 4)(t.ones(2, 2)),
        lambda t: t.nn.LSTMCell(3, 4)(t.ones(1, 2, 3)),
        lambda t: t.nn.utils.rnn.pack_padded_sequence(t.ones(3, 2), [1, 2]),
        lambda t: t.nn.utils.rnn.pack_padded_sequence(t.ones(3, 2), [2, 0]),
        lambda t: t.nn.utils.rnn.pad_sequence([]),
        lambda t: t.nn.utils.rnn.pad_sequence([t.ones(2, 2), t.ones(1, 3)]),
    ],
)
def test_bad_arguments_raise_as_in_pytorch(program):
    both_refuse(program)


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("lengths", [[4, 2, 2], [1, 3, 2, 3]])
def test_packing_and_padding_agree(batch_first, lengths):
    def program(library):
        tools, is_sorted = library.nn.utils.rnn, lengths[0] == 4
        parts = [leaf(library, length, 2, seed=at) for at, length in enumerate(lengths)]
        padded = tools.pad_sequence(parts, batch_first, -1.0)
        packed = tools.pack_padded_sequence(padded, library.tensor(lengths), batch_first, is_sorted)
        again, counts = tools.pad_packed_sequence(packed, batch_first, 7.0, 5)
        return [
            *(padded, packed, packed.double(), again, again.stride(), counts),
            tools.pad_sequence(parts, batch_first, padding_side="left"),
            tools.unpack_sequence(tools.pack_sequence(parts, is_sorted)),
            with_grads(library, [again], parts),
        ]

    agree(program)


@pytest.mark.parametrize("kind", ["RNN", "GRU", *CELLS])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_autocast_gives_pytorchs_dtypes(kind, dtype):
    def program(library):
        layer, x = getattr(library.nn, kind)(3, 4), leaf(library, 2, 3)
        with library.autocast("cpu"):
            outputs = flat(layer(x.to(getattr(library, dtype))))
        return with_grads(library, outputs, [x, *layer.parameters()])

    agree(program, 0.05)


def test_a_checkpointed_layer_runs_its_steps_again():
    def program(library):
        checkpoint = importlib.import_module(f"{library.__name__}.utils.checkpoint").checkpoint
        layer, x = library.nn.GRU(3, 4, bidirectional=True), leaf(library, 3, 2, 3)
        outputs = checkpoint(layer, x, use_reentrant=False)
        return with_grads(library, outputs, [x, *layer.parameters()])

    agree(program)
