import numpy as np
import pytest
import torch
from counting import counted, fallbacks, runtime_counters

import rushlight as rl
from rushlight._core import memo
from rushlight._runtime import plans

WIDTH, HEADS, VOCABULARY = 96, 4, 200


def decode(lib, weights, cache, token, position):
    """One token through a small transformer whose cache grows by concatenation."""
    functional, (table, places, layers) = lib.nn.functional, weights
    x = functional.embedding(lib.tensor([[token]]), table) + places[position]
    for at, (qkv, out) in enumerate(layers):
        parts = functional.linear(functional.layer_norm(x, (WIDTH,)), qkv).chunk(3, -1)
        q, *new = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in parts)
        cache[at] = [lib.cat(pair, 2) for pair in zip(cache[at], new)] if cache[at] else new
        mixed = functional.scaled_dot_product_attention(q, *cache[at])
        x = x + functional.gelu(mixed.transpose(1, 2).flatten(2) @ out)
    return functional.linear(x[0, 0], table).log_softmax(0)[:4].tolist()


def decoder(lib):
    rng = np.random.default_rng(0)

    def weight(*shape):
        return lib.tensor(rng.standard_normal(shape, np.float32) / 10)

    layers = [(weight(3 * WIDTH, WIDTH), weight(WIDTH, WIDTH)) for _ in range(2)]
    weights, cache = (weight(VOCABULARY, WIDTH), weight(512, WIDTH), layers), [None, None]
    return lambda position: decode(lib, weights, cache, position * 7 % VOCABULARY, position)


@pytest.mark.parametrize("mode", ["auto", "compiled"])
def test_decoding_at_ever_new_lengths_runs_no_compiler_pass(mode):
    ours, theirs = decoder(rl), decoder(torch)
    with rl.lazy.mode(mode):
        got = [ours(position) for position in range(6)]
        with counted() as counts:
            got += [ours(position) for position in range(6, 506)]
    assert (counts["UncachedCompile"], counts["KernelCompile"], fallbacks(counts)) == (0, 0, [])
    assert counts["CachedCompile"] == 500
    np.testing.assert_allclose(got, [theirs(position) for position in range(506)], atol=1e-4)


@pytest.mark.usefixtures("compiled")
def test_sizes_that_were_equal_by_chance_cost_one_more_variant():
    def work(rows, columns):
        array = np.arange(rows * columns, dtype=np.float64).reshape(rows, columns)
        assert (rl.tensor(array).t() * 3 - 1).sum(1).tolist() == (array.T * 3 - 1).sum(1).tolist()

    with counted() as counts:
        for sizes in [(9, 9), (9, 11), (5, 5), (40, 7), (2, 300)]:
            work(*sizes)
    assert counts["UncachedCompile"] == 2


@pytest.mark.usefixtures("compiled")
def test_ever_changing_offsets_settle_on_one_plan():
    rng = np.random.default_rng(0)
    array = np.arange(36.0).reshape(6, 6)
    x = rl.tensor(array)

    def work():
        for i, j, k in rng.integers(6, size=(60, 3)).tolist():
            for each in (x, array):
                each[i] = each[j] - each[k] * 0.5
            assert x.tolist() == array.tolist()

    work()
    with counted() as counts:
        work()
    assert counts["UncachedCompile"] <= 1


def test_small_work_never_waits_for_the_compiler():
    with rl.lazy.mode("auto"), counted():
        x = rl.arange(12.0).view(3, 4)
        x[0] += 1
        assert (x @ x.t()).sum().item() == 1270
    assert not runtime_counters()


@pytest.mark.usefixtures("compiled")
def test_a_long_loop_with_no_reads_is_cut_alike_each_time():
    memo.forget_all()  # Calls left by other tests would make the first round unlike the rest.
    plans.forget()
    x = rl.tensor(np.zeros(10))
    with counted() as counts:
        for _ in range(3000):  # Seven calls a round, which divides no budget.
            x = ((x + 3).abs() * 2 - 4).neg().div(2).neg()
    assert x.tolist() == [3000] * 10
    assert counts["MarkStep"] > 15 and counts["UncachedCompile"] <= 2


def test_stacking_many_small_samples_needs_no_plan():
    with rl.lazy.mode("auto"), counted():
        batch = rl.stack([rl.full((100,), float(at)) for at in range(500)])
    assert not runtime_counters()
    assert batch[:, 7].tolist() == list(range(500))


@pytest.mark.usefixtures("compiled")
def test_bits_do_not_depend_on_which_plans_came_before():
    def results(depth, columns, used):
        rng = np.random.default_rng(0)
        a, w = (rl.tensor(rng.standard_normal(x)) for x in [(2, depth), (depth, columns)])
        return (a @ w).tolist(), w[:9, :used].sum().item()

    first = results(1024, 513, 513)
    for depth in range(300, 370):  # Enough to push the first binding out of the cache.
        results(depth, 64, 50)
    assert results(1024, 513, 513) == first
