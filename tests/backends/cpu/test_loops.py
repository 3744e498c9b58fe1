import ctypes
import mmap
import sys

import numpy as np
import pytest

import rushlight as rl


def fenced(array, at_end):
    """A tensor of the array's values, right against a page that kills whoever touches it."""
    pages = -(-array.nbytes // mmap.PAGESIZE)
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE), np.uint8)
    for page in (0, pages + 1):
        address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, mmap.PAGESIZE, 0) == 0
    start = (pages + 1) * mmap.PAGESIZE - array.nbytes if at_end else mmap.PAGESIZE
    inside = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    inside[...] = array
    tensor = rl.from_numpy(inside)
    tensor._storage.sharing = 0  # So that kernels use this very memory, and not a snapshot.
    return tensor


def shifted_in_place(x):
    x[1:, 1:] += 1
    x.mul_(2)
    return x


def scattered(x):
    x.index_put_((rl.tensor([-1, 0, -1]),), x[0] * 1, accumulate=True)
    return x


WORK = [
    lambda x: x * 2,
    lambda x: x.t() + x.t().contiguous(),
    lambda x: x.sum(0),
    lambda x: x.amax(1),
    lambda x: x @ x.t(),
    lambda x: x.t() @ x,
    lambda x: x[-1] @ x.t(),
    lambda x: x[:, -1] @ x,
    lambda x: x[rl.tensor([-1, 0])],
    lambda x: x.flip(1),
    shifted_in_place,
    scattered,
]


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.usefixtures("every_target")
def test_kernels_stay_inside_their_buffers(at_end):
    for shape in [(5, 3), (7, 17), (59, 33)]:
        array = np.random.default_rng(0).integers(-4, 5, shape).astype(np.float32)
        for work in WORK:
            with rl.lazy.mode("eager"):
                expected = work(rl.tensor(array)).tolist()
            assert work(fenced(array, at_end)).tolist() == expected


@pytest.mark.parametrize("bad", [2**62, -(2**63), 2**63 - 1, -6])
@pytest.mark.usefixtures("compiled")
def test_a_wild_index_is_never_followed(bad):
    x = rl.ones(5, 40)
    index = rl.tensor([0, bad]) + 0
    # The second check depends on the first gather, which therefore runs before any check fails.
    picked = x[x[index].sum(1).long() * 0]
    with pytest.raises(IndexError):
        picked.tolist()


@pytest.mark.usefixtures("every_target")
def test_long_reductions_are_split_along_any_dims():
    array = np.random.default_rng(0).integers(-4, 5, (3, 70_001, 2)).astype(np.float32)
    x = rl.tensor(array)
    for dims in [(0, 1, 2), (1,), (0, 1), (1, 2)]:
        np.testing.assert_array_equal((x + 1).sum(dims).numpy(), (array + 1).sum(dims))
    assert x[:, 1:].amin().item() == array[:, 1:].min()


@pytest.mark.usefixtures("compiled")
def test_the_chunks_of_a_long_sum_are_kept_in_double_precision():
    array = np.zeros(70_000, np.float32)
    array[[0, 1, -1]] = 1e8, 1, -1e8
    assert rl.tensor(array).sum().item() == 1


@pytest.mark.usefixtures("every_mode")
def test_float64_sums_do_not_drift_along_either_dim():
    x = rl.tensor(np.full((60_000, 3), 0.1))
    for sums in (x.sum(0), x.t().contiguous().sum(1)):
        np.testing.assert_allclose(sums.tolist(), [6000] * 3, rtol=2e-15)
    x[5, 1] = np.inf
    assert x.sum(0)[1].item() == np.inf


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
@pytest.mark.usefixtures("every_target")
def test_a_tail_of_any_length_leaves_its_neighbours_alone(dtype):
    for length in range(2, 70):
        expected = np.zeros((3, 72), dtype)
        x = rl.tensor(expected)
        x[:, 1 : 1 + length] += 3
        expected[:, 1 : 1 + length] += 3
        np.testing.assert_array_equal(x.numpy(), expected)


@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.usefixtures("compiled")
def test_threads_share_a_scatter_and_lose_no_repeated_index(dim):
    rng, threads = np.random.default_rng(dim), rl.get_num_threads()
    values = rng.integers(-4, 5, (90, 100, 110)).astype(np.float32)
    index = rng.integers(3, size=values.shape[dim])
    expected = np.stack([values.compress(index == at, dim).sum(dim) for at in range(3)], dim)
    try:
        rl.set_num_threads(4)
        got = rl.zeros(expected.shape).index_add_(dim, rl.tensor(index), rl.tensor(values))
        np.testing.assert_array_equal(got.numpy(), expected)
    finally:
        rl.set_num_threads(threads)


@pytest.mark.usefixtures("every_target")
def test_transposing_copies_of_many_strips():
    array = np.arange(3 * 150 * 131, dtype=np.float32).reshape(3, 150, 131)
    for order in [(0, 2, 1), (2, 1, 0), (1, 2, 0), (2, 0, 1)]:
        got = (rl.tensor(array).permute(order) + 1).contiguous()
        np.testing.assert_array_equal(got.numpy(), array.transpose(order) + 1)
