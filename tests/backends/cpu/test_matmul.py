import dataclasses
import itertools

import numpy as np
import pytest
from counting import counted

import rushlight as rl
from rushlight._backends.cpu import host, jit, lowering, matmul, matmul_blocking, matmul_tiled
from rushlight._runtime import plans

# (rows, depth, columns): thin ones, edge tiles, and several blocks each way.
SIZES = [
    (1, 1, 1),
    (1, 37, 53),
    (3, 530, 19),
    (4, 9, 4200),
    (5, 1, 7),
    (61, 33, 1),
    (13, 1100, 150),
]
SIZES += [(1030, 17, 35), (110, 70, 600), (200, 800, 300), (1, 384, 701), (3, 256, 1030)]


def laid_out(array, kind):
    """The same values as a row-major, column-major or doubly strided tensor."""
    if kind == "rows":
        return rl.tensor(array)
    if kind == "columns":
        return rl.tensor(array.swapaxes(-1, -2)).mT
    return rl.tensor(array.repeat(2, -1).repeat(3, -2))[..., ::3, ::2]


def whole(seed, shape, dtype):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.usefixtures("every_target")
def test_every_layout_gives_the_exact_product(dtype):
    kinds = [("rows", "rows"), ("rows", "columns"), ("columns", "rows"), ("strided", "strided")]
    for (rows, depth, columns), (left, right) in itertools.product(SIZES, kinds):
        a, b = whole(0, (rows, depth), dtype), whole(1, (depth, columns), dtype)
        got = laid_out(a, left) @ laid_out(b, right)
        np.testing.assert_array_equal(got.numpy(), a @ b, f"{a.shape} {left}, {b.shape} {right}")


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.usefixtures("compiled")
def test_batches_broadcast_and_reach_their_epilogue(rows):
    a, b = whole(0, (3, 1, rows, 20), "float32"), whole(1, (5, 20, 33), "float32")
    shift = whole(2, (3, 1, 1, 33), "float32")
    got = (rl.tensor(a) @ rl.tensor(b) + rl.tensor(shift)).transpose(1, 2).contiguous()
    np.testing.assert_array_equal(got.numpy(), (a @ b + shift).swapaxes(1, 2))
    assert rl.lazy.metrics.counter_value("KernelLaunch") == 1


@pytest.mark.parametrize("rows", [1, 7])
@pytest.mark.usefixtures("compiled")
def test_an_infinity_stays_in_its_own_row_and_column(rows):
    a, b = np.ones((rows, 11), np.float32), np.ones((11, 19), np.float32)
    b[-1, -1] = np.inf
    for right in ("rows", "columns"):
        assert (rl.tensor(a) @ laid_out(b, right)).tolist() == [[11] * 18 + [np.inf]] * rows


@pytest.mark.parametrize("dtype", [rl.bfloat16, rl.float16], ids=str)
@pytest.mark.usefixtures("every_target")
def test_half_types_are_read_in_place_and_summed_in_float32(dtype):
    sizes = [(1, 37, 53), (3, 530, 19), (5, 2, 7), (13, 1100, 150), (110, 71, 60), (70, 800, 90)]
    for (rows, depth, columns), flips in itertools.product(sizes, [(0, 0), (0, 1), (1, 0)]):
        a, b = whole(0, (rows, depth), "float32"), whole(1, (depth, columns), "float32")
        left, right = (
            rl.tensor(x.T).to(dtype).T if flip else rl.tensor(x).to(dtype)
            for x, flip in zip((a, b), flips)
        )
        with counted() as counts:
            got = left @ right
        assert counts["KernelLaunch"] == 1
        assert rl.equal(got, rl.tensor(a @ b).to(dtype)), (a.shape, b.shape, flips)


@pytest.mark.skipif(not host.host().is_x86, reason="the instruction is x86's")
def test_bfloat16_pairs_use_their_instruction():
    features = "+avx512f,+avx512bw,+avx512dq,+avx512vl,+avx512bf16"
    target = dataclasses.replace(
        host.host(), cpu="x86-64", features=features, vector_bytes=64, registers=32
    )
    spec = matmul_tiled.TiledSpec(matmul.Format(rl.bfloat16, paired=True), "depth", "across", 2)
    source = matmul_tiled.generate(spec, target)
    assert "dpbf16ps" in source and jit.compile_object(source, target)


@pytest.mark.parametrize("sizes", [(9, 4096, 7), (40, 9001, 33), (2, 700, 400)], ids=str)
@pytest.mark.usefixtures("every_target")
def test_a_long_depth_is_summed_in_parts(sizes):
    rows, depth, columns = sizes
    a, b = whole(0, (rows, depth), "float32"), whole(1, (depth, columns), "float32")
    for left in ("rows", "columns"):
        x, y = laid_out(a, left), rl.tensor(b)
        with counted() as counts:
            got = x @ y + 1
        assert counts["KernelLaunch"] == 2
        np.testing.assert_array_equal(got.numpy(), a @ b + 1)


@pytest.mark.parametrize("right", ["rows", "columns", "strided"])
@pytest.mark.usefixtures("every_target")
def test_a_weight_that_is_used_again_is_packed_once_until_it_is_written(right):
    a, b = whole(0, (8, 9, 50), "float32"), whole(1, (50, 150), "float32")
    steps, weight = rl.tensor(a), laid_out(b, right)
    rl.lazy.mark_step()
    before = [step @ weight for step in steps[:4]]
    weight += 1
    after = [step @ weight for step in steps[4:]]
    np.testing.assert_array_equal(rl.stack(before).numpy(), a[:4] @ b)
    np.testing.assert_array_equal(rl.stack(after).numpy(), a[4:] @ (b + 1))


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64, rl.bfloat16], ids=str)
@pytest.mark.usefixtures("compiled")
def test_wide_tiles_give_the_same_bits_at_any_size(monkeypatch, dtype):
    target = dataclasses.replace(host.host(), vector_bytes=64, registers=32)
    for module in (jit, lowering):
        monkeypatch.setattr(module, "host", lambda: target)

    def results(vectors):
        monkeypatch.setattr(matmul_blocking, "_vectors_across", lambda *_: vectors)
        for cache in ("_variants", "_bindings"):
            monkeypatch.setattr(plans, cache, plans.Recent())
        rl.manual_seed(0)
        for rows, depth, columns in [(5, 2, 7), (13, 1100, 150), (110, 70, 600), (200, 800, 128)]:
            a, b = rl.randn(rows, depth, dtype=dtype), rl.randn(depth, columns, dtype=dtype)
            yield from (a @ b, a.T.contiguous().T @ b, a @ b.T.contiguous().T)
            yield rl.stack([(a * scale) @ b for scale in (1, 2, 3)])  # One packed copy serves all.
        shapes = (3, 20, 9, 8), (70, 20, 3, 3)
        leaves = [rl.randn(each, dtype=dtype, requires_grad=True) for each in shapes]
        yield (result := rl.conv2d(*leaves, padding=1))
        yield from rl.autograd.grad(result, leaves, result.detach())

    narrow, wide = ([each.tolist() for each in results(vectors)] for vectors in (2, 4))
    assert narrow == wide
