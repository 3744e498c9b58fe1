import pytest
from nn_parity import agree, normal, tensors


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"add_bias_kv": True},
        {"add_zero_attn": True, "batch_first": True},
        {"add_bias_kv": True, "add_zero_attn": True, "kdim": 3, "vdim": 3},
    ],
)
def test_added_keys_agree_under_masks(options, need_weights):
    def program(library):
        layer = library.nn.MultiheadAttention(4, 2, **options)
        query, memory = tensors(library, [normal(3, 3, 4), normal(3, 3, layer.kdim)])
        mask = library.ones(3, 3).triu(1).bool()
        results = layer(query, memory, memory, mask.flip(0), need_weights, mask)
        results[0].square().sum().backward()
        return results, layer.state_dict(), [each.grad for each in layer.parameters()]

    agree(program)


def test_static_keys_and_values_agree():
    def program(library):
        shapes = (3, 2, 4), (12, 4), (4, 4), (4, 5, 2)
        x, inward, outward, static = tensors(library, [normal(*shape) for shape in shapes])
        settings = (4, 2, inward, None, None, None, True, 0.0, outward, None)
        return library.nn.functional.multi_head_attention_forward(
            x, x, x, *settings, static_k=static, static_v=static * 2
        )

    agree(program)


def test_autocast_reaches_the_projections():
    def program(library):
        layer, x = library.nn.MultiheadAttention(4, 2), library.tensor(normal(3, 2, 4))
        with library.autocast("cpu"):
            return layer(x, x, x)

    agree(program, 0.05)
