"""Checkpoints that are mapped, not read."""

import copy
import io
import tracemalloc

import pytest
import torch

import rushlight as rl

N = 100_000


@pytest.fixture(params=[rl, torch], ids=["ours", "pytorchs"])
def path(request, tmp_path):
    lib = request.param
    x = lib.arange(float(N))
    stored = {"x": x, "part": x[2:8:2], "half": lib.ones(3).bfloat16(), "none": lib.ones(0)}
    lib.save(stored, tmp_path / "x.pt")
    return tmp_path / "x.pt"


def overwrite(path):
    with open(path, "r+b") as file:
        file.write(bytes(path.stat().st_size))


def test_loading_reads_no_elements(path):
    rl.load(path, mmap=True)
    tracemalloc.start()
    try:
        loaded = rl.load(path, mmap=True)
        assert tracemalloc.get_traced_memory()[1] < N
    finally:
        tracemalloc.stop()
    assert [loaded[key].tolist() for key in ("part", "half", "none")] == [[2, 4, 6], [1] * 3, []]


@pytest.mark.usefixtures("every_mode")
def test_writes_reach_views_but_not_the_file_or_earlier_results(path):
    before, loaded = path.read_bytes(), rl.load(path, mmap=True)
    earlier = loaded["x"] * 2
    loaded["x"].add_(1)
    loaded["x"].numpy()[2] = -1
    assert loaded["part"].tolist() == [-1, 5, 7] and earlier[:3].tolist() == [0, 2, 4]
    assert path.read_bytes() == before


@pytest.mark.usefixtures("compiled")
def test_ops_on_mapped_tensors_are_lazy_even_after_numpy_has_seen_them(path):
    x = rl.load(path, mmap=True)["x"]
    assert x.numpy()[5] == 5
    result = (x * 2 + x).sqrt() * x
    assert result._storage.value.data is None
    assert result[3].item() == 9


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize(
    "copier", [rl.clone, copy.deepcopy, rl.Tensor.double, lambda x: rl.empty(N).copy_(x)]
)
def test_a_copy_outlasts_the_file(path, copier):
    twin = copier(rl.load(path, mmap=True)["x"])
    overwrite(path)
    assert twin[-1].item() == N - 1


def test_a_mapped_file_can_be_saved_over(path):
    loaded = rl.load(path, mmap=True)
    rl.save([loaded["x"] + 1], path)
    assert loaded["part"].tolist() == [2, 4, 6] and rl.load(path)[0][0].item() == 1


def test_what_cannot_be_mapped_says_so(tmp_path):
    rl.save(rl.ones(1), tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(RuntimeError, match="old format"):
        rl.load(tmp_path / "old.pt", mmap=True)
    with pytest.raises(ValueError, match="needs a path"):
        rl.load(io.BytesIO(), mmap=True)
