import tracemalloc

import numpy as np
import pytest
import torch

import rushlight as rl

pytestmark = [
    pytest.mark.usefixtures("every_mode"),
    pytest.mark.filterwarnings("ignore:.*Due to precision limitations"),
]
FLOATS = ["float32", "float64", "float16", "bfloat16", "complex64", "complex128"]
SIZES = [0, 1, 3, 15, 16, 17, 100, 70_001]


def check(draw, *, exact=True):
    """Both libraries give the same samples, and are left at the same place in the stream."""
    results = []
    for lib in (rl, torch):
        lib.manual_seed(5)
        results.append((draw(lib), lib.randint(2**24, (4,)).tolist()))
    (ours, our_next), (theirs, their_next) = results
    assert our_next == their_next
    assert (str(ours.dtype), ours.shape) == (str(theirs.dtype), theirs.shape)
    assert ours.stride() == theirs.stride()
    tolerance = 0 if exact else 8 * torch.finfo(theirs.dtype).eps
    if tolerance:
        np.testing.assert_allclose(ours.tolist(), theirs.tolist(), tolerance, tolerance)
    else:
        np.testing.assert_array_equal(ours.tolist(), theirs.tolist())


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_and_normal_samples_are_those_of_pytorch(dtype):
    for n in SIZES:
        check(lambda lib, n=n: lib.rand(n, dtype=getattr(lib, dtype)))
        check(lambda lib, n=n: lib.randn(n, dtype=getattr(lib, dtype)), exact=False)


@pytest.mark.parametrize("dtype", FLOATS[:4])
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.t(), lambda x: x[1:, ::2]])
def test_fills_follow_the_order_of_memory(dtype, view):
    def filled(name, *args):
        def draw(lib):
            base = lib.zeros(71, 90, dtype=getattr(lib, dtype))
            getattr(view(base), name)(*args)
            return base

        return draw

    check(filled("uniform_", -0.3, 1.7), exact=dtype != "float64")
    check(filled("normal_", 0.5, 0.02), exact=False)
    check(filled("exponential_", 2.5), exact=False)
    check(filled("cauchy_", 1, 0.5), exact=False)
    check(filled("log_normal_", 0.1, 0.5), exact=False)
    check(filled("geometric_", 0.03))
    check(filled("random_"))
    check(filled("random_", -3003, 60_001))
    check(filled("random_", -7, 100))
    check(filled("random_", 3, None))


@pytest.mark.parametrize("view", [lambda x: x.t(), lambda x: x.t()[1:, ::2]])
@pytest.mark.parametrize("ends", [(-2, 2), (2, 3)])
def test_truncated_normals_follow_the_order_of_memory(view, ends):
    check(lambda lib: lib.nn.init.trunc_normal_(view(lib.zeros(20, 9)), 0, 1, *ends), exact=False)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "int32", "int64"])
@pytest.mark.parametrize("args", [(), (2,), (0, None)])
def test_random_integers_of_each_dtype(dtype, args):
    check(lambda lib: lib.zeros(50, dtype=getattr(lib, dtype)).random_(*args))


@pytest.mark.parametrize(
    "draw",
    [
        lambda lib: lib.randint(10, (3, 4)),
        lambda lib: lib.randint(-5, 2**28 - 6, [40]),
        lambda lib: lib.randint(low=-(2**62), high=2**63 - 1, size=(40,)),
        lambda lib: lib.randint(2**28, size=(40,), dtype=lib.int32),
        lambda lib: lib.randint(3, high=9, size=()),
        lambda lib: lib.randint_like(lib.ones(3, 4).t(), 2, 9),
        lambda lib: lib.randint_like(lib.ones(3, 4), high=9, dtype=lib.int16),
        lambda lib: lib.zeros(9, dtype=lib.int64).random_(-(2**63), None),
        lambda lib: lib.rand_like(lib.ones(3, 4, 5).permute(2, 0, 1)),
        lambda lib: lib.rand(size=(2, 3), generator=lib.Generator().manual_seed(8)),
        lambda lib: lib.rand(4, generator=lib.Generator()),
        lambda lib: lib.rand(4, out=lib.empty(4, dtype=lib.float64)),
        lambda lib: lib.randint(2**40 - 3, (40,), dtype=lib.float32),
        lambda lib: lib.zeros(40, dtype=lib.int16).geometric_(0.2),
        lambda lib: lib.multinomial(lib.rand(400, 300).bfloat16(), 1),
        lambda lib: lib.randperm(0),
        lambda lib: lib.randperm(1),
        lambda lib: lib.randperm(200, dtype=lib.uint8),
        lambda lib: lib.randperm(70_001),
        lambda lib: lib.multinomial(lib.rand(5000), 1),
        lambda lib: lib.multinomial(lib.rand(7, 900), 20),
        lambda lib: lib.multinomial(lib.rand(9, 7).t(), 9),
        lambda lib: lib.multinomial(lib.rand(3, 40), 100, replacement=True),
        lambda lib: lib.tensor([0.0, 2, 0, 1]).multinomial(num_samples=50, replacement=True),
    ],
)
def test_discrete_draws_are_those_of_pytorch(draw):
    check(draw)


@pytest.mark.parametrize(
    "draw",
    [
        lambda lib: lib.cat(
            [lib.randn(3), lib.randn(1), lib.randn(5), lib.randn(32), lib.randn(2)]
        ),
        lambda lib: lib.randn_like(lib.ones(8, 9).t()),
        lambda lib: lib.normal(2, 3, size=(4, 5)),
        lambda lib: lib.normal(lib.arange(20.0), 0.5),
        lambda lib: lib.normal(1.0, lib.arange(20.0) / 9),
        lambda lib: lib.normal(lib.zeros(2), lib.ones(2), out=lib.empty(2)),
        lambda lib: lib.normal(lib.ones(4, 1), lib.arange(5.0)),
    ],
)
def test_forms_of_normal(draw):
    check(draw, exact=False)


def test_nothing_is_drawn_for_the_meta_device():
    before = rl.get_rng_state()
    x = rl.randn(2**20, 2**20, device="meta").uniform_().bernoulli_()
    assert rl.dropout(x, 0.5, True).is_meta and rl.multinomial(x, 3).shape == (2**20, 3)
    assert rl.randperm(5, device="meta").is_meta
    assert rl.equal(before, rl.get_rng_state())


def test_a_large_draw_needs_little_memory_beyond_its_result():
    tracemalloc.start()
    try:
        x = rl.randn(4_000_001)
        assert tracemalloc.get_traced_memory()[1] < 1.1 * x.nbytes
    finally:
        tracemalloc.stop()


def test_a_fill_is_a_write():
    x = rl.zeros(5000)
    earlier = x + 1
    x.uniform_(2, 3)
    assert x.min() >= 2 and earlier.tolist() == [1] * 5000 and x._version == 1


@pytest.mark.parametrize("lib", [rl, torch])
@pytest.mark.parametrize(
    ("error", "call"),
    [
        (RuntimeError, lambda lib: lib.rand(2, dtype=lib.int32)),
        (RuntimeError, lambda lib: lib.randn(-1)),
        (RuntimeError, lambda lib: lib.randn(2**20, 2**20, 2**10)),
        (TypeError, lambda lib: lib.randn(2, generator=3)),
        (TypeError, lambda lib: lib.randint(3, 5)),
        (RuntimeError, lambda lib: lib.randint(3, 3, (1,))),
        (RuntimeError, lambda lib: lib.randint(300, (1,), dtype=lib.uint8)),
        (RuntimeError, lambda lib: lib.randperm(300, dtype=lib.uint8)),
        (RuntimeError, lambda lib: lib.ones(2).uniform_(2, 1)),
        (RuntimeError, lambda lib: lib.ones(2).normal_(0, -1)),
        (RuntimeError, lambda lib: lib.ones(2).exponential_(0)),
        (RuntimeError, lambda lib: lib.ones(2).cauchy_(0, 0)),
        (RuntimeError, lambda lib: lib.ones(2).long().cauchy_()),
        (RuntimeError, lambda lib: lib.ones(2).log_normal_(0, 0)),
        (RuntimeError, lambda lib: lib.ones(2).geometric_(1)),
        (RuntimeError, lambda lib: lib.ones(2).half().random_(70_000)),
        (RuntimeError, lambda lib: lib.ones(2, requires_grad=True).normal_()),
        (RuntimeError, lambda lib: lib.ones(1).expand(3).uniform_()),
        (RuntimeError, lambda lib: lib.normal(0.0, -lib.ones(2)).tolist()),
        (RuntimeError, lambda lib: lib.multinomial(lib.zeros(3), 1)),
        (RuntimeError, lambda lib: lib.multinomial(lib.tensor([1, lib.nan]), 1)),
        (RuntimeError, lambda lib: lib.multinomial(lib.tensor([1.0, -1]), 3, True)),
        (RuntimeError, lambda lib: lib.multinomial(lib.ones(3), 4)),
    ],
)
def test_bad_arguments_raise(lib, error, call):
    with pytest.raises(error):
        call(lib)
