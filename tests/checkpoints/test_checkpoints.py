import argparse
import collections
import gzip
import io
import os
import pickle
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import safetensors.torch
import torch
from support import run_python

import rushlight as rl
from rushlight._core.dtypes import BY_NAME

DIRECTIONS = pytest.mark.parametrize(
    ("writer", "reader"), [(rl, rl), (rl, torch), (torch, rl)], ids=["ours", "out", "in"]
)


def contents(lib):
    base = lib.tensor([[0.0, 1, 2], [3, 4, 5]]) + 1
    noted, parameter = lib.ones(2), lib.nn.Parameter(lib.ones(2), requires_grad=False)
    noted.note = parameter.note = "kept"
    return {
        "dtypes": [lib.tensor([0, 1, 100], dtype=getattr(lib, name)) for name in BY_NAME],
        "views": [base, base[1:].t(), base[0, 2], base[:0], base[1].expand(2, 3)],
        "grad": lib.ones(2, requires_grad=True) * 2,
        "parameters": (lib.nn.Parameter(base[0]), parameter),
        "noted": noted,
        "empty": lib.empty(0, 3),
        "meta": lib.empty(2, 3, device="meta").t(),
        "state": collections.OrderedDict(weight=lib.zeros(1)),
        "plain": [1, 2.5, 2**70, "é", b"\xff", None, {1}, 1j, collections.Counter("aab")],
        "names": [lib.Size([2]), lib.device("cpu"), lib.bfloat16, lib.strided],
    }


def described(obj):
    if isinstance(obj, (rl.Tensor, torch.Tensor)):
        facts = (obj.dtype, obj.shape, obj.stride(), obj.storage_offset(), obj.requires_grad)
        return type(obj).__name__, repr(facts), obj.is_meta or obj.tolist(), getattr(obj, "note", 0)
    if isinstance(obj, dict):
        return type(obj).__name__, described(list(obj.items()))
    return list(map(described, obj)) if type(obj) in (list, tuple) else repr(obj)


def saved(obj, lib=rl, **options):
    file = io.BytesIO()
    lib.save(obj, file, **options)
    return io.BytesIO(file.getvalue())


def edited(file, old, new):
    result = io.BytesIO()
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(result, "w") as target:
        assert old in source.read("archive/data.pkl")
        for name in source.namelist():
            data = source.read(name)
            target.writestr(name, data.replace(old, new) if name.endswith(".pkl") else data)
    return io.BytesIO(result.getvalue())


@DIRECTIONS
@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.usefixtures("every_mode")
def test_everything_comes_back_in_either_library(tmp_path, writer, reader, zipped):
    writer.save(contents(writer), tmp_path / "all.pt", _use_new_zipfile_serialization=zipped)
    loaded = reader.load(tmp_path / "all.pt", weights_only=True)
    assert described(loaded) == described(contents(torch))
    base, view = loaded["views"][:2]
    view.zero_()
    assert base.tolist() == [[1, 2, 3], [0, 0, 0]]


def test_a_file_stored_by_release_0_1_loads():
    loaded = rl.load(Path(__file__).with_name("release_0_1.pt"))
    assert described(loaded) == described(contents(torch))


@DIRECTIONS
def test_model_and_optimizer_state_resume_training(writer, reader):
    def build(lib):
        model = lib.nn.Sequential(lib.nn.Linear(2, 3), lib.nn.ReLU())
        return model, lib.optim.AdamW(model.parameters(), lr=0.1)

    def step(lib, model, optimizer):
        optimizer.zero_grad()
        model(lib.ones(2)).sum().backward()
        optimizer.step()
        return model[0].weight.flatten().tolist()

    first, second = build(writer), build(reader)
    step(writer, *first)
    for part, state in zip(second, reader.load(saved([x.state_dict() for x in first], writer))):
        part.load_state_dict(state)
    assert step(reader, *second) == pytest.approx(step(writer, *first), abs=1e-6)


@pytest.mark.parametrize("writer", [rl, torch])
@pytest.mark.parametrize("protocol", [2, 5])
def test_a_whole_model_loads_as_our_classes_when_trusted(writer, protocol):
    model = writer.nn.Sequential(writer.nn.Linear(2, 2), writer.nn.ReLU())
    model.activation = writer.nn.functional.gelu
    loaded = rl.load(saved(model, writer, pickle_protocol=protocol), weights_only=False)
    assert type(loaded[0]) is rl.nn.Linear and loaded.activation is rl.nn.functional.gelu
    assert loaded(rl.ones(2)).tolist() == pytest.approx(model(writer.ones(2)).tolist(), abs=1e-6)


@pytest.mark.parametrize("reader", [rl, torch])
def test_one_storage_seen_as_two_dtypes_stays_shared(reader):
    x = rl.ones(2)
    floats, bits = reader.load(saved([x, x.view(rl.int32)]))
    bits[0] = 0
    assert (floats.tolist(), bits.tolist()) == ([0, 1], [0, 0x3F800000])


def test_pytorch_can_map_our_files(tmp_path):
    rl.save([rl.ones(3, dtype=rl.int8), rl.ones(5)], tmp_path / "x.pt")
    for x in torch.load(tmp_path / "x.pt", mmap=True):
        assert x.data_ptr() % 64 == 0 and set(x.tolist()) == {1}


def test_flagged_views_and_files_without_checksums_load():
    conjugate = torch.tensor([1 + 2j]).conj()
    torch.serialization.set_crc32_options(False)
    try:
        file = saved([conjugate, torch.tensor([1 + 2j]).conj().imag], torch)
    finally:
        torch.serialization.set_crc32_options(True)
    assert [x.tolist() for x in rl.load(file)] == [[1 - 2j], [-2]]


def test_safetensors_files_load(tmp_path):
    tensors = {"a": torch.ones(2, 3).bfloat16(), "b": torch.tensor(4), "c": torch.ones(0, 2)}
    safetensors.torch.save_file(tensors, tmp_path / "x.safetensors")
    loaded = rl.load(tmp_path / "x.safetensors")
    assert described(loaded) == described(tensors)
    assert loaded["b"].add_(1).item() == 5


def test_compressed_streams_work(tmp_path):
    with gzip.open(tmp_path / "x.gz", "wb") as file:
        rl.save(rl.ones(3), file)
    with gzip.open(tmp_path / "x.gz") as file:
        assert rl.load(file).tolist() == [1, 1, 1]


def test_map_location_brings_gpu_tensors_to_the_cpu():
    def from_gpu():
        return edited(saved(rl.ones(2)), b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:0")

    for where in ("cpu", rl.device("cpu"), {"cuda:0": "cpu"}, lambda storage, _: storage):
        assert rl.load(from_gpu(), map_location=where).tolist() == [1, 1]
    assert rl.load(from_gpu(), "meta").is_meta
    for where in (None, {"cuda:1": "cpu"}, lambda storage, _: None):
        with pytest.raises(RuntimeError, match=r"cuda:0.*map_location='cpu'"):
            rl.load(from_gpu(), where)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_map_location_function_gets_a_storage_and_may_return_another(zipped):
    def copied(storage, location):
        seen.append((type(storage), storage.nbytes(), location))
        return storage.clone()

    x, seen = rl.arange(3), []
    file = saved([x, x[1:]], _use_new_zipfile_serialization=zipped)
    assert [each.tolist() for each in rl.load(file, copied)] == [[0, 1, 2], [1, 2]]
    assert seen == [(rl.UntypedStorage, 24, "cpu")]
    file.seek(0)
    assert rl.load(file, lambda storage, _: storage.to(device="meta"))[1].is_meta


def test_the_default_device_does_not_move_what_is_loaded():
    file = saved(rl.ones(2))
    with rl.device("meta"):
        assert rl.load(file).tolist() == [1, 1]


@DIRECTIONS
@pytest.mark.filterwarnings("ignore:TypedStorage")
def test_a_storage_is_saved_with_the_tensors_on_it(writer, reader):
    x = writer.arange(3.0)
    storage, tensor = reader.load(saved([x.storage(), x], writer))
    storage[0] = 7
    assert (storage.dtype, tensor.tolist()) == (reader.float32, [7, 1, 2])


@DIRECTIONS
def test_a_saved_version_still_compares_by_number(writer, reader):
    file = saved(writer.torch_version.TorchVersion("2.13.0"), writer)
    assert reader.load(file, weights_only=reader is rl) > "2.4"


@DIRECTIONS
def test_a_whole_model_runs_in_either_library(writer, reader):
    nn = writer.nn
    model = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.GELU(), nn.LayerNorm(4)).eval()
    loaded = reader.load(saved(model, writer), weights_only=False)
    wanted = model(writer.ones(1, 2))[0].tolist()
    assert loaded(reader.ones(1, 2))[0].tolist() == pytest.approx(wanted, abs=1e-5)
    assert list(loaded.state_dict()) == list(model.state_dict())


def test_a_whole_model_in_the_old_format_loads():
    model = torch.nn.Linear(2, 2)
    file = saved(model, torch, _use_new_zipfile_serialization=False)
    assert rl.load(file, weights_only=False).weight.tolist() == model.weight.tolist()


def test_a_dtype_that_is_lacking_is_named():
    with pytest.raises(NotImplementedError, match="uint16 is not supported"):
        rl.load(saved(torch.zeros(2, dtype=torch.uint16), torch))


def test_a_plain_pickle_of_pytorchs_loads_under_the_alias():
    stored = pickle.dumps([torch.arange(3)[1:], torch.nn.Parameter(torch.ones(1))])
    source = f"""
        import pickle, rushlight
        rushlight.compat.install()
        print([(type(x).__name__, x.tolist()) for x in pickle.loads({stored!r})])
    """
    assert run_python(source) == "[('Tensor', [1, 2]), ('Parameter', [1.0])]\n"


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("zipped", [True, False])
def test_by_default_no_code_in_a_file_runs(tmp_path, zipped):
    file = saved(MakesFolder(tmp_path / "made"), _use_new_zipfile_serialization=zipped)
    with pytest.raises(pickle.UnpicklingError, match=r"\.mkdir.*weights_only=False"):
        rl.load(file)
    assert not (tmp_path / "made").exists()


def test_a_class_can_be_allowed():
    settings = argparse.Namespace(lr=0.1)
    assert rl.load(saved(settings), weights_only=False) == settings
    with rl.serialization.safe_globals([argparse.Namespace, rl.nn.Linear]):
        assert rl.load(saved(settings)) == settings
        assert rl.load(saved(rl.nn.Linear(2, 3))).out_features == 3
    with pytest.raises(pickle.UnpicklingError, match=r"argparse\.Namespace"):
        rl.load(saved(settings))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"K\x05K\x06\x85", b"K\x0cK\x06\x85"),  # offset
        (b"K\x05K\x06\x85", b"J\xff\xff\xff\xffK\x06\x85"),
        (b"K\x06\x85", b"K\x09\x85"),  # size
        (b"K\x02\x85", b"K\x03\x85"),  # stride
        (b"K\x02\x85", b"J\xff\xff\xff\xff\x85"),
        (b"K\x02\x85", b")"),
        (b"K\x10t", b"K\x11t"),  # length of the storage
    ],
)
def test_a_file_cannot_make_a_view_outside_its_storage(old, new):
    with pytest.raises(RuntimeError, match=r"does not fit|damaged"):
        rl.load(edited(saved(rl.zeros(16)[5::2]), old, new))


def test_a_file_cannot_reach_the_insides_of_tensors_or_dtypes():
    x = rl.ones(1)
    x.a_label = 1
    with pytest.raises(RuntimeError, match="cannot set the attribute '_layout'"):
        rl.load(edited(saved(x), b"a_label", b"_layout"))
    set_itemsize = b"}X\x08\0\0\0itemsizeK\x01sb."
    for obj, end in ((rl.float32, b"q\x00."), (rl.ones(1), b"Rq\x0b.")):
        with pytest.raises(pickle.UnpicklingError, match="set attributes"):
            rl.load(edited(saved(obj), end, end[:-1] + set_itemsize))


@pytest.mark.parametrize("zipped", [True, False])
def test_a_truncated_file_says_so(zipped):
    whole = saved({"x": rl.ones(100)}, _use_new_zipfile_serialization=zipped).getvalue()
    for length in range(2, len(whole), 7):
        for weights_only in (True, False):
            with pytest.raises(RuntimeError, match="truncated or damaged"):
                rl.load(io.BytesIO(whole[:length]), weights_only=weights_only)


@pytest.mark.parametrize("name", ["x.pt", "x.safetensors"])
@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0a1b\nsize 9\n", "LFS pointer"),
        (b"\n<!DOCTYPE html><html><title>Sign in</title></html>", "web page"),
    ],
)
def test_a_failed_download_is_named(tmp_path, name, contents, message):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises((pickle.UnpicklingError, RuntimeError), match=message):
        rl.load(tmp_path / name)


def test_what_is_no_checkpoint_says_so():
    with pytest.raises(EOFError, match="empty"):
        rl.load(io.BytesIO())
    for data in (b"<html>Not found</html>", pickle.dumps([1])):
        with pytest.raises(pickle.UnpicklingError, match="not a checkpoint"):
            rl.load(io.BytesIO(data))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("notes.txt", "hello")
    with pytest.raises(RuntimeError, match="not a checkpoint"):
        rl.load(io.BytesIO(file.getvalue()))


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("no space left")

    rl.save(rl.ones(2), tmp_path / "x.pt")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        rl.save(rl.zeros(2), tmp_path / "x.pt")
    assert rl.load(tmp_path / "x.pt").tolist() == [1, 1]
    assert os.listdir(tmp_path) == ["x.pt"]


SAVING = """
import os, resource, signal, sys, rushlight as rl
signal.signal(signal.SIGXFSZ, signal.{action})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
rl.save(rl.tensor(range(50_000)), sys.argv[1], _use_new_zipfile_serialization={zipped})
"""


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("action", ["SIG_IGN", "SIG_DFL"], ids=["full", "killed"])
def test_a_save_that_stops_halfway_leaves_the_old_file_whole(tmp_path, action, zipped):
    """A limit on file size fails a write as a full disk does, or by default kills the process."""
    rl.save(rl.ones(2), tmp_path / "x.pt")
    command = [
        sys.executable,
        "-Bc",
        SAVING.format(action=action, zipped=zipped),
        tmp_path / "x.pt",
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    if action == "SIG_DFL":
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert "OSError" in done.stderr and os.listdir(tmp_path) == ["x.pt"]
    assert rl.load(tmp_path / "x.pt").tolist() == [1, 1]


def test_save_follows_links_and_keeps_permissions(tmp_path):
    (tmp_path / "real.pt").touch(0o600)
    (tmp_path / "link.pt").symlink_to("real.pt")
    rl.save(3, tmp_path / "link.pt")
    assert rl.load(tmp_path / "real.pt") == 3
    assert (tmp_path / "real.pt").stat().st_mode & 0o777 == 0o600
    with pytest.raises(RuntimeError, match="does not exist"):
        rl.save(3, tmp_path / "absent" / "x.pt")
