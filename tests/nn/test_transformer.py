import copy
import pickle

import numpy as np
import pytest
from nn_parity import agree, both_refuse, normal, tensors

import rushlight as rl

PADDING = np.arange(5) >= np.array([[5], [3]])
FUTURE = np.triu(np.ones((5, 5), bool), 1)
pytestmark = pytest.mark.filterwarnings("ignore:(enable_nested_tensor|Support for mismatched)")


def trained_once(t, layer, output):
    output.backward(t.tensor(normal(*output.shape, seed=7)))
    return output, layer.state_dict(), [each.grad for each in layer.parameters()]


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"average_attn_weights": False},
        {"attn_mask": FUTURE, "is_causal": True},
        {"attn_mask": FUTURE, "key_padding_mask": PADDING},
        {"attn_mask": normal(8, 5, 5), "key_padding_mask": normal(2, 5)},
    ],
)
def test_self_attention(options, need_weights, batch_first):
    def program(t):
        layer = t.nn.MultiheadAttention(12, 4, batch_first=batch_first)
        x = t.tensor(normal(2, 5, 12) if batch_first else normal(5, 2, 12))
        masks = dict(zip(options, tensors(t, options.values())))
        output, weights = layer(x, x, x, need_weights=need_weights, **masks)
        return trained_once(t, layer, output), weights

    agree(program)


@pytest.mark.parametrize("batch_first", [False, True])
def test_unbatched_attention_to_other_widths(batch_first):
    def program(t):
        layer = t.nn.MultiheadAttention(12, 4, bias=False, kdim=3, vdim=7, batch_first=batch_first)
        inputs = tensors(t, [normal(2, 12), normal(5, 3), normal(5, 7), PADDING[1]])
        output, weights = layer(*inputs)
        return trained_once(t, layer, output), weights

    agree(program)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}])
def test_encoder_and_decoder(options):
    def program(t):
        net = t.nn.Transformer(12, 4, 2, 2, 20, 0.0, batch_first=True, **options)
        source, target, padding = tensors(t, [normal(2, 5, 12), normal(2, 3, 12), PADDING])
        future = net.generate_square_subsequent_mask(3)
        output = net(source, target, None, future, None, padding, None, padding)
        return trained_once(t, net, output)

    agree(program, 1e-4)


@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_a_layer_can_be_pickled(activation):
    layer, x = rl.nn.TransformerEncoderLayer(4, 2, 8, 0.0, activation), rl.tensor(normal(3, 4))
    assert pickle.loads(pickle.dumps(layer))(x).tolist() == copy.deepcopy(layer)(x).tolist()


@pytest.mark.parametrize(
    "mistake",
    [
        "t.nn.MultiheadAttention(4, 3)",
        "t.nn.TransformerEncoderLayer(4, 2, activation='tanh')",
        "layer(x, x, x, is_causal=True)",
        "layer(x, x[0], x[0])",
        "layer(x, x, x[:2])",
        "layer(x[..., :3], x, x)",
        "layer(x, x, x, attn_mask=t.ones(1, 3))",
        "layer(x, x, x, attn_mask=t.ones(3, 3).long())",
        "layer(x, x, x, key_padding_mask=t.ones(3, 2))",
    ],
)
def test_mistakes(mistake):
    def program(t):
        exec(mistake, {"t": t, "layer": t.nn.MultiheadAttention(4, 2), "x": t.ones(3, 2, 4)})

    both_refuse(program)
