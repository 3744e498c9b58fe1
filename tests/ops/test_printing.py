import numpy as np
import pytest
import torch

import rushlight as rl

DTYPES = [
    "bool",
    "uint8",
    "int16",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
    "complex128",
]


@pytest.fixture(autouse=True)
def restore_settings():
    yield
    for lib in (rl, torch):
        lib.set_printoptions(profile="default")
        lib.set_default_dtype(lib.float32)


def random_reals(rng, shape):
    data = rng.uniform(1, 10, shape) * 10.0 ** rng.integers(-6, 10)
    data = np.array(data * 10.0 ** -rng.integers(0, rng.choice([1, 1, 3, 5]), shape))
    if rng.random() < 0.5:
        data *= rng.choice([-1, 1], shape)
    if rng.random() < 0.3:
        data = np.round(data)
    special = rng.random(shape) < rng.choice([0, 0, 0.2, 1])
    return np.where(special, rng.choice([0, -0.0, np.inf, -np.inf, np.nan], shape), data)


def random_array(rng, dtype):
    rank = rng.integers(0, 5)
    shape = rng.choice([0, 1, 2, 3, 6, 7, 12, 40], rank, p=[0.02] + [0.14] * 7)
    shape = np.minimum(shape, [1100, 1100, 40, 12, 7][rank]) * (
        30 if rank == 1 and shape[0] > 12 else 1
    )
    if "float" in dtype:
        return random_reals(rng, shape)
    if "complex" in dtype:
        return np.stack([random_reals(rng, shape), random_reals(rng, shape)], -1).view(complex)[
            ..., 0
        ]
    return np.array(
        rng.integers(-1, 2, shape) * rng.integers(10 ** rng.integers(1, 12), size=shape)
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("customized", [False, True])
def test_random_tensors_print_as_in_pytorch(dtype, customized):
    rng = np.random.default_rng([DTYPES.index(dtype), customized])
    for _ in range(60):
        options = {
            "precision": int(rng.integers(0, 9)),
            "threshold": int(rng.choice([0, 10, 300])),
            "edgeitems": int(rng.integers(0, 5)),
            "linewidth": int(rng.integers(5, 130)),
            "sci_mode": rng.choice([None, True, False]),
        }
        array, tracked = random_array(rng, dtype), "float" in dtype and rng.random() < 0.3
        texts = []
        for lib in (rl, torch):
            lib.set_printoptions(**options if customized else {})
            texts.append(repr(lib.tensor(array).to(getattr(lib, dtype)).requires_grad_(tracked)))
        assert texts[0] == texts[1]


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("default", ["float32", "float64"])
@pytest.mark.parametrize(
    "make",
    [
        lambda lib: lib.empty(2, 3, device="meta"),
        lambda lib: lib.empty((), device="meta", dtype=lib.int64),
        lambda lib: lib.empty(0, device="meta", requires_grad=True),
        lambda lib: lib.ones(15, dtype=lib.float64, requires_grad=True) * 2,
        lambda lib: lib.ones(3, requires_grad=True).tanh(),
        lambda lib: lib.ones(2, dtype=lib.complex128),
        lambda lib: (lib.arange(6000).view(60, 100) / 4).t()[1:, ::2],
        lambda lib: lib.ones(1).expand(10**5, 10**5),
        lambda lib: lib.nn.Parameter(lib.ones(2, 2)),
        lambda lib: type("Marked", (lib.Tensor,), {})([[1, 2], [3, 4]]),
        lambda lib: [lib.tensor(1), lib.tensor([0.5])],
    ],
)
def test_what_follows_the_elements(make, default):
    for lib in (rl, torch):
        lib.set_default_dtype(getattr(lib, default))
    assert str(make(rl)) == str(make(torch))


@pytest.mark.parametrize("profile", ["short", "full"])
def test_profiles(profile):
    for lib in (rl, torch):
        lib.set_printoptions(profile=profile, linewidth=60)
    assert str(rl.arange(1200) / 8) == str(torch.arange(1200) / 8)


def test_printing_leaves_memory_private():
    x = rl.arange(100_000.0) * 2
    assert "1.9999e+05" in repr(x) and not x._storage.sharing
