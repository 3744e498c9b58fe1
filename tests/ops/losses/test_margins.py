import numpy as np
import pytest
from nn_parity import agree, functional_agrees, functional_refuses, labels, normal, tensors

A, B, C = (normal(6, 5, seed=seed) for seed in range(3))
SIGNS = 2 * labels(2, 6, 5) - 1
LISTS = np.int64([[3, 0, -1, 1, 2], [-1, 0, 0, 0, 0], [1, 1, 2, -1, -1], [0, 1, 2, 3, 4]])
CALLS = [
    ("margin_ranking_loss", A, B, SIGNS, 0.3),
    ("margin_ranking_loss", A, A, SIGNS[:1]),  # At the hinge itself.
    ("hinge_embedding_loss", A, SIGNS, 0.4),
    ("hinge_embedding_loss", A, labels(3, 5)),
    ("cosine_embedding_loss", A, B, SIGNS[:, 0], -0.2),
    ("cosine_embedding_loss", A[0], B[0], np.array(1)),
    ("triplet_margin_loss", A, B, C),
    ("triplet_margin_loss", A, B[:1], C, 0.5, 1, 0.1, True),
    ("triplet_margin_with_distance_loss", A, B, C),
    ("multi_margin_loss", A, labels(5, 6)),
    ("multi_margin_loss", A[0], np.array(2), 2, 0.5),
    ("multilabel_margin_loss", A[:4], LISTS),
    ("multilabel_margin_loss", A[0], LISTS[0]),
]


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_values_and_gradients(call, reduction):
    functional_agrees(*call, reduction=reduction)


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("call", {call[0]: call for call in CALLS[::-1]}.values())
def test_when_compiled(call):
    functional_agrees(*call)


@pytest.mark.parametrize("flags", [{"size_average": False}, {"reduce": False}])
def test_the_deprecated_flags(flags):
    with pytest.warns(UserWarning, match="size_average and reduce"):
        functional_agrees("margin_ranking_loss", A, B, SIGNS, **flags)


def test_class_weights():
    functional_agrees("multi_margin_loss", A, labels(5, 6), p=2, weight=normal(5))


def test_a_distance_of_ones_own():
    def furthest(first, second):
        return (first - second).abs().amax(1)

    name = "triplet_margin_with_distance_loss"
    functional_agrees(name, A, B, C, distance_function=furthest, swap=True, margin=0.2)


@pytest.mark.parametrize(
    "call",
    [
        ("margin_ranking_loss", A, B, SIGNS, 0.3, 0),
        ("hinge_embedding_loss", A, SIGNS, 0.4, 2),
        ("cosine_embedding_loss", A, B, SIGNS[:, 0]),
        ("triplet_margin_loss", A, B, C, 0.0, 3.0, 1e-3, True, 0),
        ("poisson_nll_loss", A, 3 * abs(B), True, True, 1e-8, 2),
        ("kl_div", A, abs(B), 1),
        ("kl_div", A, abs(B)),
        ("margin_ranking_loss", A, B, SIGNS),
        ("hinge_embedding_loss", A, SIGNS),
        ("triplet_margin_loss", A, B, C),
        ("binary_cross_entropy_with_logits", A, abs(B) / 4),
        ("ctc_loss", normal(6, 1, 5), np.int64([[1, 2]]), (6,), (2,)),
        ("binary_cross_entropy_with_logits", A, abs(B) / 4, C, abs(C[0]), 2),
        ("ctc_loss", normal(6, 1, 5), np.int64([[1, 2]]), (6,), (2,), 0, 2),
    ],
)
def test_the_top_level_spellings(call):
    agree(lambda t: getattr(t, call[0])(*tensors(t, call[1:])))


@pytest.mark.parametrize(
    "call",
    [
        ("margin_ranking_loss", A, B, SIGNS[0]),
        ("cosine_embedding_loss", A, B, SIGNS),
        ("cosine_embedding_loss", A[0], B[0], SIGNS[0]),
        ("triplet_margin_loss", A, B, C, 0.0),
        ("triplet_margin_loss", A, B, C[0]),
        ("multi_margin_loss", A, labels(5, 6), 3),
        ("multi_margin_loss", A, labels(5, 5)),
        ("multi_margin_loss", A, labels(5, 6) + 5),
        ("multi_margin_loss", A, labels(5, 6), 1, 1.0, A),
        ("multi_margin_loss", A, labels(5, 6), 1, 1.0, normal(4)),
        ("multi_margin_loss", normal(2, 3, 4), labels(3, 2)),
        ("multilabel_margin_loss", A, LISTS),
        ("multilabel_margin_loss", A[:4], LISTS - 1),
    ],
)
def test_bad_arguments(call):
    functional_refuses(*call)
