"""Factories and random ops."""

import numpy as np

from samples.maker import call, within

_WINDOWS = "signal.windows."

FACTORIES = {
    "zeros ones empty": lambda t: call(t.shape("N C"), dtype=t.dtype),
    "full": lambda t: call(t.shape("N C"), 3, dtype=t.dtype),
    "empty_strided": lambda t: call(t.shape("N C"), (1, t.size("N")), dtype=t.dtype),
    "empty_permuted": lambda t: call(t.shape("N C"), (1, 0), dtype=t.dtype),
    "zeros_like ones_like": lambda t: call(t("N C")),
    "full_like": lambda t: call(t("N C"), 3),
    "new_zeros new_ones new_empty": lambda t: call(t("K"), t.shape("N C")),
    "new_empty_strided": lambda t: call(t("K"), t.shape("N C"), (1, t.size("N"))),
    "new_full": lambda t: call(t("K"), t.shape("N C"), 3),
    "new_tensor": lambda t: call(t("K"), [[1, 2], [3, 4]]),
    "scalar_tensor": lambda t: call(3, dtype=t.dtype),
    "tensor as_tensor asarray": lambda t: call(t.rng.normal(0, 9, t.shape("N C")).T, dtype=t.dtype),
    "from_numpy": lambda t: call(t.rng.normal(size=t.shape("N C")).T),
    "frombuffer": lambda t: call(bytearray(np.arange(64, dtype=np.uint8)), dtype=t.dtype),
    "arange range": lambda t: call(-5, t.size("L") // 2, 1, dtype=t.dtype),
    "linspace": lambda t: call(-3, 100, t.size("L"), dtype=t.dtype),
    "logspace": lambda t: call(-1, 2, t.size("L"), dtype=t.dtype),
    "eye": lambda t: call(*t.shape("N C"), dtype=t.dtype),
    "tril_indices triu_indices": lambda t: call(*t.shape("N C"), 1),
    "fft.fftfreq fft.rfftfreq": lambda t: call(t.size("L") // 2, 0.5, dtype=t.dtype),
    within("", "hann hamming blackman bartlett kaiser", "_window"): lambda t: call(
        t.size("L") // 2, dtype=t.dtype
    ),
    within(_WINDOWS, "hann hamming general_hamming blackman bartlett nuttall kaiser cosine"): (
        lambda t: call(t.size("L"), dtype=t.dtype)
    ),
    _WINDOWS + "general_cosine": lambda t: call(t.size("L"), a=[0.5, 0.3, 0.2], dtype=t.dtype),
    _WINDOWS + "gaussian": lambda t: call(t.size("L"), std=t.size("L") / 5, dtype=t.dtype),
    _WINDOWS + "exponential": lambda t: call(t.size("L"), tau=t.size("L") / 5, dtype=t.dtype),
}

RANDOM = {
    "rand randn": lambda t: call(t.shape("N C"), dtype=t.dtype),
    "randint": lambda t: call(-5, 50, t.shape("N C"), dtype=t.dtype),
    "randperm": lambda t: call(t.size("P"), dtype=t.dtype),
    "rand_like randn_like uniform_ normal_ exponential_ cauchy_ log_normal_": lambda t: call(
        t("N C")
    ),
    "randint_like random_": lambda t: call(t("N C"), -5, 50),
    "geometric_ bernoulli_": lambda t: call(t("N C"), 0.3),
    "normal": lambda t: call(t("N C"), t.positive("N C")),
    "bernoulli": lambda t: call(t.unit("N C")),
    "poisson": lambda t: call(t.between("P Q", 0, 30)),
    "binomial": lambda t: call(t.whole("P Q", 0, 60), t.unit("P Q")),
    "multinomial": lambda t: call(t.positive("N C"), 3),
    "gumbel_softmax": lambda t: call(t("N C")),
    "dropout native_dropout alpha_dropout": lambda t: call(t("N C"), 0.3, True),
    "dropout1d": lambda t: call(t("B I T"), 0.3, True),
    "dropout2d feature_dropout feature_alpha_dropout": lambda t: call(t("B I H W"), 0.3, True),
    "dropout3d": lambda t: call(t("B I Z Y X"), 0.3, True),
}
