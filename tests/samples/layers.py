"""The ops of neural networks: windows, resampling, normalization, sequences and losses."""

import math

import numpy as np

from samples.maker import call, within

_F = "nn.functional."
_SPACES = {1: "T", 2: "H W", 3: "Z Y X"}
_TAPS = {1: "KW=3", 2: "KH=3 KW=2", 3: "KD=2 KH=3 KW=2"}


def _pooled_positions(t, space):
    """What pooling by 2 could have chosen: the first element of each window."""
    doubled = [2 * size for size in t.shape(space)]
    corners = np.arange(math.prod(doubled)).reshape(doubled)[(slice(0, None, 2),) * len(doubled)]
    return t.of(f"B I {space}", corners, dtype="int64")


def _windows(rank):
    space, taps = _SPACES[rank], _TAPS[rank]
    x, d = f"B I {space}", f"{rank}d"
    return {
        f"conv{d}": lambda t: call(t(x), t.weight(f"O I {taps}"), t("O"), 2, 1),
        f"conv_transpose{d}": lambda t: call(t(x), t.weight(f"I O {taps}"), t("O"), 2, 1, 1),
        f"max_pool{d} max_pool{d}_with_indices avg_pool{d}": lambda t: call(t(x), 3, 2, 1),
        f"lp_pool{d}": lambda t: call(t(x), 2, 3, 2),
        f"adaptive_avg_pool{d} {_F}adaptive_max_pool{d} adaptive_max_pool{d}_with_indices": (
            lambda t: call(t(x), [size // 2 - 1 for size in t.shape(space)])
        ),
        f"max_unpool{d}": lambda t: call(t(x), _pooled_positions(t, space), 2),
    }


def _fractional(rank):
    name = f"fractional_max_pool{rank}d"
    return {
        f"{name} {name}_with_indices": lambda t: call(
            t(f"B I {_SPACES[rank]}"),
            2,
            None,
            [0.6] * rank,
            _random_samples=t.unit(f"B I _={rank}"),
        )
    }


def _columns(t):
    return t(f"B J=12 _={(t.size('H') - 1) * (t.size('W') - 1)}")


WINDOWS = {
    **_windows(1),
    **_windows(2),
    **_windows(3),
    **_fractional(2),
    **_fractional(3),
    "convolution": lambda t: call(
        t("B I H W"), t.weight("O=I _ KH=3 KW=3"), None, [1], [2], [2], False, [0], t.size("I")
    ),
    # PyTorch's conv_tbc fails on transposed operands.
    "conv_tbc": lambda t: call(t("T B I", strided=False), t("KW=3 I O", strided=False), t("O"), 1),
    "adaptive_max_pool1d": lambda t: call(t("B I T"), 5),
    _F + "unfold": lambda t: call(t("B I H W"), (3, 2), 1, 1, 2),
    _F + "fold": lambda t: call(_columns(t), t.shape("H W"), 2),
}


def _grid(t, labels):
    return t.between(labels, -1.1, 1.1)


RESAMPLING = {
    "interpolate": [
        lambda t: call(t("B I H W"), (47, 71), mode="bicubic"),
        lambda t: call(t("B I H W"), (23, 29), mode="bilinear", antialias=True),
    ],
    "upsample upsample_nearest upsample_bilinear": lambda t: call(t("B I H W"), scale_factor=1.5),
    "grid_sample": lambda t: call(t("B I H W"), _grid(t, "B P Q _=2"), align_corners=False),
    "grid_sampler grid_sampler_2d": lambda t: call(t("B I H W"), _grid(t, "B P Q _=2"), 0, 1, True),
    "grid_sampler_3d": lambda t: call(t("B I Z Y X"), _grid(t, "B O P Q _=3"), 0, 2, False),
    "affine_grid affine_grid_generator": lambda t: call(t("B _=2 _=3"), t.shape("B I S E"), False),
}


def _running(t):
    return t("I"), t.positive("I")


def _affine(t):
    return t("I"), t("I")


NORMALIZATION = {
    "norm_except_dim": lambda t: call(t("N C"), 2, 0),
    "layer_norm native_layer_norm": lambda t: call(t("N C"), t.shape("C"), t("C"), t("C"), 1e-5),
    "rms_norm": lambda t: call(t("N C"), t.shape("C"), t("C"), 1e-5),
    "group_norm": lambda t: call(t("B I H W"), 2, *_affine(t)),
    # PyTorch's native_group_norm ignores strides.
    "native_group_norm": lambda t: call(
        *(t(each, strided=False) for each in ("B I T", "I", "I")), *t.shape("B I T"), 2, 1e-5
    ),
    within(_F, "batch_norm instance_norm"): lambda t: call(
        t("B I H W"), *_running(t), *_affine(t), True
    ),
    "batch_norm instance_norm": lambda t: call(
        t("B I H W"), *_affine(t), *_running(t), False, 0.1, 1e-5, False
    ),
    "native_batch_norm": lambda t: call(t("B I T"), *_affine(t), *_running(t), True, 0.1, 1e-5),
    "local_response_norm": lambda t: call(t("B I H W"), 3, 0.1),
    "normalize": lambda t: call(t("N C")),
}


def _gates(t, count):
    rows = f"G={count * t.size('P')}"
    return [t.weight(f"{rows} Q"), t.weight(f"{rows} P"), t(rows, 0.5), t(rows, 0.5)]


def _state(t, labels, gates):
    return (t(labels, 1), t(labels, 1)) if gates == 4 else t(labels, 1)


def _cell(gates):
    return lambda t: call(t("N Q"), _state(t, "N P", gates), *_gates(t, gates))


def _layer(gates):
    settings = (True, 1, 0.0, False, False, False)  # Biases, one layer, and nothing else.
    return lambda t: call(t("J=3 N Q"), _state(t, "_ N P", gates), _gates(t, gates), *settings)


def _multi_head(t):
    width = t.size("E")
    inputs = t("S B E", 1), t("P B E", 1), t("P B E", 1)
    inward = t.weight(f"G={3 * width} E"), t(f"G={3 * width}", 0.5)
    return call(*inputs, width, 4, *inward, None, None, False, 0.0, t.weight("E2 E"), t("E2"))


SEQUENCES = {
    f"{_F}embedding": lambda t: call(t.index("B S", below="N"), t("N E")),
    "embedding": lambda t: call(t("N E"), t.index("B S", below="N")),
    "embedding_bag": lambda t: call(t.index("M I", below="N"), t("N E"), mode="mean"),
    "scaled_dot_product_attention": lambda t: call(
        t("B I S P", 1), t("B I S2 P", 1), t("B I S2 Q"), is_causal=True
    ),
    "multi_head_attention_forward": _multi_head,
    "lstm_cell": _cell(4),
    "gru_cell": _cell(3),
    "rnn_tanh_cell rnn_relu_cell": _cell(1),
    "lstm": _layer(4),
    "gru": _layer(3),
    "rnn_tanh rnn_relu": _layer(1),
}


def _both(name):
    return f"{name} {_F}{name}"


def _alignments(t):
    targets = t.whole("B J=3", 1, t.size("E") - 1, dtype="int64")
    lengths = [t.of("B", size, dtype="int64") for size in (t.size("S"), 3)]
    return call(t.log_probabilities("S B E"), targets, *lengths)


LOSSES = {
    "mse_loss l1_loss huber_loss smooth_l1_loss": lambda t: call(t("N C"), t("N C")),
    "binary_cross_entropy": lambda t: call(t.unit("N C"), t.unit("N C"), t.positive("C")),
    _both("binary_cross_entropy_with_logits"): lambda t: call(
        t("N C"), t.unit("N C"), pos_weight=t.positive("C")
    ),
    "multilabel_soft_margin_loss": lambda t: call(t("N C"), t.whole("N C", 0, 1)),
    f"soft_margin_loss {_both('hinge_embedding_loss')}": lambda t: call(t("N C"), t.signs("N C")),
    "nll_loss cross_entropy multi_margin_loss": lambda t: call(
        t("N C"), t.index("N", below="C"), weight=t.positive("C")
    ),
    "cross_entropy": lambda t: call(t("N C"), t.unit("N C"), reduction="none", label_smoothing=0.1),
    "linear_cross_entropy": lambda t: call(t("N K"), t.weight("C K"), t.index("N", below="C")),
    "multilabel_margin_loss": lambda t: call(t("P Q"), t.whole("P Q", -1, 4, dtype="int64")),
    _both("kl_div"): lambda t: call(t.log_probabilities("N C"), t.unit("N C")),
    _F + "poisson_nll_loss": lambda t: call(t("N C", 1), t.positive("N C"), full=True),
    "poisson_nll_loss": lambda t: call(t.positive("N C"), t.positive("N C"), False, False, 1e-8, 1),
    "gaussian_nll_loss": lambda t: call(t("N C"), t("N C"), t.positive("N C")),
    _both("margin_ranking_loss"): lambda t: call(t("L"), t("L"), t.signs("L"), 0.5),
    _both("cosine_embedding_loss"): lambda t: call(t("N C"), t("N C"), t.signs("N")),
    f"{_both('triplet_margin_loss')} triplet_margin_with_distance_loss": lambda t: call(
        t("N C"), t("N C"), t("N C")
    ),
    _both("ctc_loss"): _alignments,
}
