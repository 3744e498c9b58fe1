import numpy as np
import pytest
from nn_parity import agree, functional_agrees, functional_refuses, labels, normal

import rushlight as rl

IDS, TABLE, OFFSETS = labels(5, 9), normal(5, 3), np.array([0, 3, 3, 4, 9])
pytestmark = pytest.mark.usefixtures("every_mode")


def test_gradients_can_be_scaled_by_frequency():
    functional_agrees("embedding", labels(5, 3, 4), TABLE, 1, scale_grad_by_freq=True)


@pytest.mark.parametrize("kind", ["Embedding", "EmbeddingBag"])
def test_max_norm_changes_only_the_long_rows_that_are_looked_up(kind):
    def program(library):
        layer = getattr(library.nn, kind)(9, 3, max_norm=2.0, norm_type=1, padding_idx=-2)
        result = layer(library.tensor(labels(9, 2, 4)))
        result.square().sum().backward()
        return repr(layer), result, layer.weight, layer.weight.grad

    agree(program)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("options", [{}, {"padding_idx": 2, "include_last_offset": True}])
def test_bags_agree(mode, options):
    functional_agrees("embedding_bag", IDS, TABLE, OFFSETS, mode=mode, **options)
    functional_agrees("embedding_bag", labels(5, 3, 4), TABLE, mode=mode, **options)
    functional_agrees("embedding_bag", IDS[:0], TABLE, OFFSETS[:1].repeat(2), mode=mode, order=0)


def test_weighted_bags_agree():
    settings = None, 2, False, "sum", False
    functional_agrees("embedding_bag", IDS, TABLE, OFFSETS, *settings, normal(9), False, 1)


def test_a_bags_gradient_is_scaled_by_frequency_as_an_embeddings_is():
    table, ids, functional = rl.tensor(TABLE, requires_grad=True), rl.tensor(IDS), rl.nn.functional
    bag = functional.embedding_bag(ids[None], table, scale_grad_by_freq=True, mode="sum")
    rows = functional.embedding(ids, table, scale_grad_by_freq=True)
    assert rl.equal(*(rl.autograd.grad(each.sum(), table)[0] for each in (bag, rows)))


@pytest.mark.parametrize(
    ("ids", "options"),
    [
        (IDS, {}),
        (IDS[None], {"offsets": OFFSETS}),
        (IDS[None], {"mode": "min"}),
        (IDS[None], {"per_sample_weights": normal(1, 9)}),
        (IDS[None], {"per_sample_weights": normal(9), "mode": "sum"}),
    ],
)
def test_bad_bags_raise_as_in_pytorch(ids, options):
    functional_refuses("embedding_bag", ids, TABLE, **options)


@pytest.mark.parametrize("offsets", [[1, 2], [0, 3, 2], [0, 10]])
def test_offsets_out_of_order_raise(offsets):
    with pytest.raises(RuntimeError, match="offsets must start at 0"):
        rl.nn.EmbeddingBag(5, 3)(rl.tensor(IDS), rl.tensor(offsets)).tolist()


def test_a_sparse_table_can_be_read_but_not_trained():
    layer = rl.nn.EmbeddingBag.from_pretrained(rl.eye(2), sparse=True)
    assert layer(rl.tensor([[0, 1]])).tolist() == [[0.5, 0.5]]
    with pytest.raises(NotImplementedError, match="sparse"):
        layer.requires_grad_()(rl.tensor([[0, 1]]))
