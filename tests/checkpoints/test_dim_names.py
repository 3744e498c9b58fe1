"""Dim names in checkpoints, pickles, copies and other processes."""

import copy
import io
import json
import pickle
import zipfile
from pathlib import Path

import pytest
import torch

import rushlight as rl

RECORD = "archive/dim_names.json"
HERE = Path(__file__).parent


class Tagged(rl.Tensor):
    pass


class Checked:
    """Looks at names while it is being loaded."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __setstate__(self, state):
        self.seen = state["tensor"].names


def contents():
    """The stored files hold this, so add to it only together with new ones."""
    base = rl.arange(6.0).view(2, 3)
    noted = rl.ones(2, names=["outer"])
    noted.note = rl.ones(2, names=["inner"])
    weight = rl.nn.Parameter(rl.ones(1, 2, names=("O", "I")))
    weight.note = rl.ones(1, names=["K"])
    return {
        "bare": base,
        "view": base.rename("N", None),
        "transposed": base.t().rename("C", "B"),
        "bits": base.view(rl.int32).rename("N", "C"),
        "noted": noted,
        "scalar": rl.tensor(2),
        "weight": weight,
        "tied": weight,
        "meta": rl.empty(2, 0, device="meta", names=(None, "E")),
        "last": rl.ones(2, names=["L"], requires_grad=True),
    }


def described(tensor):
    values = None if tensor.is_meta else tensor.tolist()
    note = described(tensor.note) if hasattr(tensor, "note") else None
    return type(tensor), tensor.names, tensor.shape, tensor.requires_grad, values, note


def assert_whole(loaded):
    assert {key: described(each) for key, each in loaded.items()} == {
        key: described(each) for key, each in contents().items()
    }
    assert (loaded["noted"].names, loaded["noted"].note.names) == (("outer",), ("inner",))


def saved(obj, **options):
    file = io.BytesIO()
    rl.save(obj, file, **options)
    file.seek(0)
    return file


def with_record(obj, record):
    file = io.BytesIO()
    with zipfile.ZipFile(saved(obj)) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            new.writestr(name, record if name == RECORD else old.read(name))
    file.seek(0)
    return file


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize(
    "options",
    [{}, {"weights_only": False}, {"mmap": True}, {"map_location": lambda storage, _: storage}],
)
def test_load_gives_each_tensor_its_own_names(tmp_path, protocol, options):
    rl.save(contents(), tmp_path / "x.pt", pickle_protocol=protocol)
    loaded = rl.load(tmp_path / "x.pt", **options)
    assert_whole(loaded)
    assert loaded["tied"] is loaded["weight"]
    loaded["view"].zero_()
    assert not loaded["transposed"].any()


def test_names_reach_the_meta_device():
    loaded = rl.load(saved(contents()), map_location="meta")
    assert (loaded["weight"].is_meta, loaded["weight"].names) == (True, ("O", "I"))


def test_subclasses_keep_names():
    tagged = rl.ones(2, names=["N"]).as_subclass(Tagged)
    with rl.serialization.safe_globals([Tagged]):
        loaded = rl.load(saved(tagged))
    for each in (loaded, pickle.loads(pickle.dumps(tagged)), copy.deepcopy(tagged)):
        assert (type(each), each.names) == (Tagged, ("N",))


def test_a_tensor_that_its_attribute_refers_to_does_not_shift_later_names():
    first = rl.ones(2, names=["A"])
    first.holder = [first]
    loaded = rl.load(saved([first, rl.ones(2), rl.ones(2, names=["B"])]))
    assert [each.names for each in loaded] == [("A",), (None,), ("B",)]


def test_names_are_there_when_an_object_restores_its_state():
    assert rl.load(saved(Checked(rl.ones(2, names=["N"]))), weights_only=False).seen == ("N",)


def test_pytorch_reads_the_file_without_names():
    loaded = torch.load(saved(contents()), weights_only=True)
    assert loaded["transposed"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert type(loaded["weight"]) is torch.nn.Parameter


def test_the_record_is_all_that_names_add():
    x = rl.ones(2, 3)
    view = x[:]
    plain = zipfile.ZipFile(saved([x, view]))
    named = zipfile.ZipFile(saved([x, view.rename_("N", None)]))
    assert set(named.namelist()) - set(plain.namelist()) == {RECORD}
    assert all(named.read(name) == plain.read(name) for name in plain.namelist())
    assert json.loads(named.read(RECORD)) == {"version": 1, "tensors": [None, ["N", None]]}


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ([["N", "N"]], "'N' would name two"),
        ([["N", "a b"]], "'a b' cannot be a name"),
        ([["N"]], "for 2 dims"),
        ([["N", 1]], "not int"),
        (["NC"], "not str"),
        ([], "fewer tensors"),
        ([None, None], "more tensors"),
        (None, "no list"),
    ],
)
def test_names_in_a_file_are_checked(tensors, cause):
    record = json.dumps({"version": 1, "tensors": tensors})
    with pytest.raises(RuntimeError, match=f"dim_names.json is damaged.*{cause}"):
        rl.load(with_record(rl.ones(2, 2, names=("N", "C")), record))


@pytest.mark.parametrize(
    ("record", "cause"),
    [(b"{", "damaged"), (b"\xff", "damaged"), (b"[]", "damaged"), (b'{"version": 2}', "later")],
)
def test_an_unreadable_record_is_reported(record, cause):
    with pytest.raises(RuntimeError, match=f"dim_names.json.*{cause}"):
        rl.load(with_record(rl.ones(2, names=["N"]), record))


def test_names_in_a_pickle_are_checked():
    stored = pickle.dumps(rl.ones(2, names=["batch"])).replace(b"batch", b"b tch")
    with pytest.raises(RuntimeError, match=r"damaged.*'b tch'"):
        pickle.loads(stored)


@pytest.mark.parametrize("wrap", [rl.clone, rl.nn.Parameter])
def test_the_legacy_format_refuses_names_and_leaves_the_old_file(tmp_path, wrap):
    path = tmp_path / "x.pt"
    path.write_bytes(b"old")
    with pytest.raises(RuntimeError, match=r"\(N=2\).*legacy format.*rename"):
        rl.save(wrap(rl.ones(2, names=["N"])), path, _use_new_zipfile_serialization=False)
    assert path.read_bytes() == b"old"


def test_files_stored_by_the_first_release_with_names_load():
    assert_whole(rl.load(HERE / "named_1.pt"))
    assert_whole(pickle.loads((HERE / "named_1.pickle").read_bytes()))


@pytest.mark.usefixtures("every_mode")
def test_pickles_and_copies_keep_names():
    assert_whole(pickle.loads(pickle.dumps(contents())))
    assert_whole(copy.deepcopy(contents()))
    assert_whole({key: copy.copy(each) for key, each in contents().items()})


def test_a_copy_has_names_of_its_own_and_so_has_its_gradient():
    x = rl.ones(2, names=["N"], requires_grad=True)
    x.sum().backward()
    twin = copy.deepcopy(x)
    copy.copy(x).rename_("A")
    assert twin.grad.names == x.names == ("N",)
    assert twin.rename_("B").grad.names == ("B",)
    assert x.grad.names == ("N",)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_loader_workers_keep_names(start):
    data = rl.utils.data.TensorDataset(rl.ones(4, 3, names=("N", "C")), rl.ones(4, 3))
    for size, names in ((2, (None, "C")), (None, ("C",))):
        loader = rl.utils.data.DataLoader(data, size, num_workers=1, multiprocessing_context=start)
        assert {(x.names, y.has_names()) for x, y in loader} == {(names, False)}


def test_shared_memory_is_sent_with_names():
    x = rl.zeros(2, names=["N"]).share_memory_()
    ours, theirs = rl.multiprocessing.Pipe()
    with ours, theirs:
        ours.send(x)
        received = theirs.recv()
    received += 1
    assert (received.names, x.tolist()) == (("N",), [1, 1])


def test_a_mapped_file_can_be_named(tmp_path):
    (tmp_path / "raw").write_bytes(bytes([1, 2]))
    mapped = rl.from_file(tmp_path / "raw", size=2, dtype=rl.uint8, names=["N"])
    assert (mapped.names, mapped.tolist()) == (("N",), [1, 2])
