import numpy as np
import pytest
from counting import runtime_counters
from nn_parity import agree, functional_agrees, functional_refuses, labels, normal

import rushlight as rl
import rushlight.nn.functional as F

WEIGHT = np.float32([1, 2, 0.5, 0, 3])
reductions = pytest.mark.parametrize("reduction", ["mean", "sum", "none"])


def probabilities(*shape, seed=1):
    return 1 / (1 + np.exp(-normal(*shape, seed=seed)))


@reductions
@pytest.mark.parametrize("shape", [(5,), (7, 5), (3, 5, 4), (2, 5, 3, 2), (0, 5)])
@pytest.mark.parametrize(
    "options",
    [{}, {"weight": WEIGHT}, {"ignore_index": 2}, {"weight": WEIGHT, "ignore_index": 1}],
)
def test_class_labels(shape, options, reduction):
    target = labels(5, *(shape[:1] + shape[2:] if len(shape) > 1 else ()))
    options = options | {"reduction": reduction}
    functional_agrees("nll_loss", normal(*shape), target, **options)
    functional_agrees("cross_entropy", normal(*shape), target, **options)
    functional_agrees("cross_entropy", normal(*shape), target, label_smoothing=0.2, **options)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("options", [{}, {"weight": normal(67) ** 2, "label_smoothing": 0.1}])
@pytest.mark.parametrize("extra", [(), (3,)])
def test_a_large_batch_with_padding(options, extra):
    target = labels(67, 130, *extra)
    target[::7] = -100
    functional_agrees("cross_entropy", 4 * normal(130, 67, *extra), target, order=2, **options)


@pytest.mark.usefixtures("every_mode")
def test_masked_logits_and_ignored_rows():
    logits = np.float32([[0, -np.inf, 1], [2, -np.inf, 0]])
    functional_agrees("cross_entropy", logits, np.int64([0, 2]))
    functional_agrees("cross_entropy", logits, np.int64([1, 2]), reduction="none")
    functional_agrees("cross_entropy", logits, np.int64([-100, -100]))
    functional_agrees("nll_loss", np.float32([[np.nan, 1], [1, 2]]), np.int64([-100, 1]))


def test_label_dtypes_and_shapes():
    functional_agrees("cross_entropy", normal(3, 5), np.uint8([0, 4, 2]))
    functional_agrees("cross_entropy", normal(5), np.int64([3]), reduction="none", order=0)
    functional_agrees("cross_entropy", np.float16(normal(9, 5)), labels(5, 9), tolerance=2e-3)


def test_a_half_precision_mean_does_not_overflow():
    loss = F.cross_entropy(rl.zeros(70_000, 3, dtype=rl.half), rl.zeros(70_000, dtype=rl.long))
    assert loss.item() == pytest.approx(np.log(3), rel=1e-3)


@reductions
@pytest.mark.parametrize("shape", [(5,), (7, 5), (3, 5, 4)])
@pytest.mark.parametrize("options", [{}, {"weight": WEIGHT, "label_smoothing": 0.3}])
def test_class_probabilities(shape, options, reduction):
    target = probabilities(*shape)
    functional_agrees("cross_entropy", normal(*shape), target, reduction=reduction, **options)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("bad", [5, -1, 2**40])
def test_a_bad_label_raises_before_it_reaches_a_gradient(bad):
    logits = rl.zeros(5000, 5, requires_grad=True)
    with pytest.raises(IndexError, match=str(bad)):
        F.cross_entropy(logits, (rl.arange(5000) == 77) * bad).backward()
    assert logits.grad is None


@pytest.mark.usefixtures("compiled")
def test_recording_a_loss_runs_nothing():
    x, target = rl.zeros(8, 5) + 0.5, rl.arange(8) % 5
    rl.lazy.metrics.reset()
    losses = [
        F.cross_entropy(x, target, x[0], label_smoothing=0.1),
        F.binary_cross_entropy(x, x),
        F.kl_div(x, x, reduction="sum"),
    ]
    assert runtime_counters() == []
    assert all(loss.isfinite() for loss in losses)


@pytest.mark.usefixtures("compiled")
def test_the_gradient_of_cross_entropy_is_one_kernel():
    logits = rl.tensor(normal(130, 67), requires_grad=True)
    loss = F.cross_entropy(logits, rl.tensor(labels(67, 130)))
    rl.lazy.mark_step()
    rl.lazy.metrics.reset()
    loss.backward()
    rl.lazy.mark_step()
    assert rl.lazy.metrics.counter_value("KernelLaunch") == 1


CURVED = [
    ("mse_loss", {}),
    ("mse_loss", {"weight": probabilities(6, 5)}),
    ("smooth_l1_loss", {"beta": 0.3}),
    ("huber_loss", {"delta": 0.3}),
    ("huber_loss", {"weight": probabilities(6, 5)}),
    ("binary_cross_entropy", {}),
    ("binary_cross_entropy", {"weight": WEIGHT}),
    ("binary_cross_entropy_with_logits", {}),
    ("binary_cross_entropy_with_logits", {"weight": WEIGHT, "pos_weight": WEIGHT[::-1].copy()}),
]
ELEMENTWISE = [
    *CURVED,
    ("l1_loss", {}),
    ("l1_loss", {"weight": probabilities(6, 5)}),
    ("smooth_l1_loss", {"beta": 0.0}),
    ("kl_div", {}),
    ("kl_div", {"log_target": True}),
]


@pytest.mark.filterwarnings("ignore:reduction. 'mean' divides")
@reductions
@pytest.mark.parametrize(("name", "options"), ELEMENTWISE)
def test_elementwise_losses(name, options, reduction):
    pair = probabilities(6, 5, seed=2), probabilities(6, 5, seed=3)
    functional_agrees(name, *pair, reduction=reduction, **options)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize(("name", "options"), CURVED)
def test_second_derivatives_by_the_input(name, options):
    target = probabilities(6, 5, seed=3)
    functional_agrees(
        name, probabilities(6, 5, seed=2), target=target, order=2, reduction="sum", **options
    )


@pytest.mark.usefixtures("every_mode")
def test_extreme_predictions():
    target = np.float32([0, 1, 1, 0])
    options = {"target": target, "reduction": "none"}
    functional_agrees("binary_cross_entropy", np.float32([0, 1, 0, 1]), **options)
    functional_agrees("binary_cross_entropy_with_logits", np.float32([-1e4, 1e4] * 2), **options)
    functional_agrees("kl_div", normal(4), target=target, reduction="batchmean")


@pytest.mark.usefixtures("every_mode")
def test_a_probability_out_of_range_raises():
    with pytest.raises(RuntimeError, match="between 0 and 1"):
        F.binary_cross_entropy(rl.arange(5000) / 4000, rl.ones(5000)).item()


def test_broadcasting_a_target_warns():
    with pytest.warns(UserWarning, match="target size") as caught:
        F.mse_loss(rl.ones(3, 1), rl.ones(3))
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("ignore:size_average")
@pytest.mark.parametrize("flags", [{"size_average": False}, {"reduce": False}, {"reduce": True}])
def test_the_older_reduction_flags(flags):
    agree(lambda t: t.nn.MSELoss(**flags)(t.ones(3), t.arange(3.0)))
    functional_agrees("nll_loss", normal(3, 5), labels(5, 3), **flags)


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        (("cross_entropy", normal(3, 5), labels(5, 4)), {}),
        (("cross_entropy", normal(3, 5), labels(5, 3, 1)), {}),
        (("cross_entropy", normal(3, 5), labels(5)), {}),
        (("cross_entropy", normal(3, 5, 2), labels(5, 3, 4)), {}),
        (("cross_entropy", normal(3, 5), labels(5, 3, 5)), {}),
        (("cross_entropy", normal(3, 5), normal(3)), {}),
        (("cross_entropy", normal(3, 5), np.int32([0, 1, 2])), {}),
        (("cross_entropy", normal(3, 5), np.int64([0, 1, 5])), {}),
        (("cross_entropy", normal(3, 5), [0, 1, 2]), {}),
        (("cross_entropy", labels(5, 3, 5), labels(5, 3)), {}),
        (("cross_entropy", normal(3, 5), labels(5, 3), normal(4)), {}),
        (("cross_entropy", normal(3, 5), labels(5, 3), np.ones(5)), {}),
        (("cross_entropy", normal(3, 5), labels(5, 3)), {"reduction": "max"}),
        (("cross_entropy", normal(3, 5), labels(5, 3)), {"label_smoothing": 1.5}),
        (("cross_entropy", normal(3, 5), normal(3, 5)), {"ignore_index": 1}),
        (("nll_loss", normal(), labels(5)), {}),
        (("nll_loss", normal(5), labels(5, 2)), {}),
        (("huber_loss", normal(3), normal(3)), {"delta": 0.0}),
        (("smooth_l1_loss", normal(3), normal(3)), {"beta": -1.0}),
        (("mse_loss", labels(5, 3), labels(5, 3)), {}),
        (("binary_cross_entropy", probabilities(3, 1), probabilities(3)), {}),
        (("binary_cross_entropy", probabilities(3), labels(2, 3)), {}),
        (("binary_cross_entropy", probabilities(3), np.float32([0, 1, 2])), {}),
        (("binary_cross_entropy_with_logits", normal(3, 1), normal(3)), {}),
        (("binary_cross_entropy_with_logits", normal(3), labels(2, 3)), {}),
    ],
)
def test_bad_arguments(arguments, options):
    functional_refuses(*arguments, **options)


@reductions
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("log_input", [False, True])
def test_poisson_nll_loss(log_input, full, reduction):
    options = {"log_input": log_input, "full": full, "eps": 0.01, "reduction": reduction}
    rates = 4 * probabilities(3, 5)
    functional_agrees("poisson_nll_loss", rates, labels(5, 3, 5), order=2, **options)
    functional_agrees("poisson_nll_loss", rates, 3 * probabilities(5, seed=2), **options)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("var", [probabilities(3, 5), probabilities(3), probabilities(1, 5), 0.1])
def test_gaussian_nll_loss_passes_gradients_through_its_floor(var):
    functional_agrees("gaussian_nll_loss", normal(3, 5), normal(3, 5, seed=1), var, True, 0.4)


@reductions
def test_soft_margins(reduction):
    signs = 2 * labels(2, 3, 5) - 1
    functional_agrees("soft_margin_loss", normal(3, 5), signs, order=2, reduction=reduction)
    for shape in [(3, 5), (5,), (2, 3, 5)]:
        arguments = 30 * normal(*shape), probabilities(*shape), WEIGHT
        functional_agrees("multilabel_soft_margin_loss", *arguments, reduction=reduction)


@reductions
@pytest.mark.parametrize("extra", [(), (2,)])
@pytest.mark.parametrize("soft", [False, True])
def test_linear_cross_entropy(soft, extra, reduction):
    target = probabilities(4, 5, *extra) if soft else labels(5, 4, *extra)
    options = {"linear_bias": normal(5, *extra), "weight": WEIGHT, "label_smoothing": 0.1}
    arguments = normal(4, 3), normal(5, *extra, 3), target
    functional_agrees("linear_cross_entropy", *arguments, reduction=reduction, **options)


@pytest.mark.parametrize(
    "call",
    [
        ("gaussian_nll_loss", normal(3, 5), normal(3, 5), -probabilities(3, 5)),
        ("gaussian_nll_loss", normal(3, 5), normal(3, 5), -1.0),
        ("gaussian_nll_loss", normal(3, 5), normal(3, 5), probabilities(5)),
        ("gaussian_nll_loss", normal(3, 5), normal(3, 5), probabilities(1, 1)),
        ("poisson_nll_loss", normal(3, 5), normal(3)),
        ("soft_margin_loss", normal(3, 5), normal(3)),
        ("linear_cross_entropy", normal(2, 4, 3), normal(5, 3), labels(5, 2, 4)),
        ("linear_cross_entropy", normal(4, 3), normal(5, 2), labels(5, 4)),
    ],
)
def test_bad_sizes_and_variances(call):
    functional_refuses(*call)
