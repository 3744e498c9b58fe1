"""Files made to run code, to reach outside a storage, or to use up memory or time."""

import collections
import io
import pickle
import random
import struct
import sys
import tracemalloc
import zipfile

import pytest
import torch
from checkpoints import fuzzing
from checkpoints.fuzzing import STORAGES, archive_of, records, saved
from support import run_python

import rushlight as rl
from rushlight._checkpoints import limits


def name(path):
    module, _, last = path.rpartition(".")
    return f"c{module}\n{last}\n".encode()


def literal(obj):
    return pickle.dumps(obj, 2)[2:-1]


def call(path, *arguments):
    return name(path) + b"(" + b"".join(arguments) + b"tR"


def storage(count=16, kind="Float"):
    parts = literal("storage"), name(f"torch.{kind}Storage"), *map(literal, ("0", "cpu", count))
    return b"(" + b"".join(parts) + b"tQ"


def tensor(shape, strides, *more, on=None):
    geometry = map(literal, (0, shape, strides, False, None))
    return call("torch._utils._rebuild_tensor_v2", on or storage(), *geometry, *more)


def doubled(times):
    """A tuple of two of the tuple before, and so on: short to write, and vast to walk."""
    return b")" + b"2\x86" * times


def zipped(code):
    return archive_of({"data.pkl": b"\x80\x02" + code + b".", **STORAGES})


def legacy(code):
    start = saved(0, _use_new_zipfile_serialization=False).partition(pickle.dumps(0, 2))[0]
    return start + b"\x80\x02" + code + b"." + pickle.dumps([], 2)


def swollen(record, size, compression=zipfile.ZIP_DEFLATED):
    """An archive whose directory gives one record a size that it does not have."""
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        archive.writestr("a/data.pkl", storage(size // 4) + b".")
        archive.writestr("a/data/0", b"")
        archive.getinfo(f"a/{record}").file_size = size
    return file.getvalue()


def overlapping():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a/data.pkl", b"N.")
        for key in range(100):
            archive.writestr(f"a/data/{key}", b"")
            archive.filelist[-1].file_size = archive.filelist[-1].compress_size = 4000
    return file.getvalue()


HUGE = literal(2**40)
VAST = tensor((2**50,), (0,))
EMPTY = call("collections.OrderedDict")
LONG = struct.pack("<Q", 2**40)
LIST_THEN_SET = literal(list(range(20_000))) + b"q\x01" + name("builtins.set") + b"q\x02"
FROM_TYPE = "torch._tensor._rebuild_from_type_v2"
REAL = b"N}" + literal("real") + b"K\x01s\x86"
CALLS = "as no checkpoint does"
REFUSED = {
    "bytes of a size": (zipped(call("builtins.bytes", HUGE)), CALLS),
    "a bytearray of a size": (zipped(call("builtins.bytearray", HUGE)), CALLS),
    "a tensor of a size": (zipped(call("torch.Tensor", HUGE)), CALLS),
    "the same by __new__": (zipped(name("torch.Tensor") + HUGE + b"\x85\x81"), CALLS),
    "the same with keywords": (zipped(name("torch.Tensor") + HUGE + b"\x85}\x92"), "keywords"),
    "the same by OBJ": (zipped(b"(" + name("builtins.bytes") + HUGE + b"o"), "opcode"),
    "the same by a rebuilder": (
        zipped(call(FROM_TYPE, name("builtins.bytes"), name("torch.Tensor"), HUGE + b"\x85", b"N")),
        "where a function belongs",
    ),
    "the same by __setstate__": (
        zipped(
            EMPTY + b"}" + literal("__setstate__") + name("builtins.bytes") + b"sb" + HUGE + b"b"
        ),
        "where a dict belongs",
    ),
    "the same by extend": (
        zipped(EMPTY + b"}" + literal("append") + name("builtins.bytes") + b"sb" + HUGE + b"a"),
        "put items into",
    ),
    "a codec": (zipped(call("_codecs.encode", literal("a"), literal("idna"))), "encodes"),
    "an extension code": (zipped(b"\x82\x01"), "opcode"),
    "declared bytes": (legacy(b"\x8e" + LONG), "ends too early"),
    "a declared bytearray": (zipped(b"\x96" + LONG), "ends too early"),
    "a declared frame": (legacy(b"\x95" + LONG), "ends too early"),
    "a declared storage": (legacy(storage(2**38)), "does not have its"),
    "a storage that unpacks": (swollen("data/0", 2**31), "storages that unpack"),
    "a pickle that unpacks": (swollen("data.pkl", 2**27), "records that unpack"),
    "a stored record that is not there": (swollen("data/0", 2**27, 0), "cannot be read"),
    "bzip2": (swollen("data/0", 4, zipfile.ZIP_BZIP2), "other than deflate"),
    "overlapping records": (overlapping(), "overlap"),
    "a set of a vast tensor": (zipped(call("builtins.set", VAST)), CALLS),
    "pairs from a vast tensor": (
        zipped(call("collections.OrderedDict", b"]" + VAST + b"a")),
        "where a list belongs",
    ),
    "arguments from a vast tensor": (zipped(name("torch.Size") + VAST + b"R"), "a tuple belongs"),
    "a write to a tensor": (zipped(VAST + b"K\x00K\x01s"), "put items into a Tensor"),
    "a property of a tensor": (
        zipped(call("torch._utils._rebuild_parameter_with_state", VAST, b"\x89N", REAL)),
        "cannot set the attribute 'real'",
    ),
    "too many dims": (zipped(tensor((1,) * 100_000, (1,) * 100_000)), "at most 64 dims"),
    "too many elements": (zipped(tensor((2**40,) * 2, (0, 0))), "overflows"),
    "deep lists": (zipped(b"]" * 100_000 + b"a" * 99_999), "more than 1000 deep"),
    "a deep key": (zipped(b"})" + b"\x85" * 500_000 + b"Ns"), "more than 1000 deep"),
    "a vast key": (zipped(b"}" + doubled(100) + b"Ns"), "repeats"),
    "a vast member": (zipped(call("builtins.set", b"]" + doubled(100) + b"a")), "repeats"),
    "a vast version": (zipped(call("torch.torch_version.TorchVersion", doubled(100))), "repeats"),
    "a vast storage name": (zipped(b"(" + doubled(100) + b"tQ"), "where a str belongs"),
    "many copies": (zipped(LIST_THEN_SET + b"h\x02h\x01\x85R" * 20_000), "repeats"),
    "an empty stack": (zipped(b"R"), "damaged"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the caps")
def test_each_is_refused_clearly_under_a_cap_on_memory_and_time(tmp_path):
    for label, (contents, _) in REFUSED.items():
        (tmp_path / label).write_bytes(contents)
    output = run_python(f"""
        import pathlib, pickle, resource
        from rushlight import load
        pages = int(pathlib.Path("/proc/self/statm").read_text().split()[0])
        resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**27,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        for label in {list(REFUSED)}:
            try:
                print("loaded", type(load(pathlib.Path({str(tmp_path)!r}, label))))
            except (RuntimeError, pickle.UnpicklingError) as error:
                print(str(error).replace(label, ""))
    """)
    outcomes = zip(REFUSED.items(), output.splitlines(), strict=True)
    assert {label: line for (label, (_, want)), line in outcomes if want not in line} == {}


def test_a_refusal_does_not_quote_the_file_at_length():
    """Found by fuzzing: zipfile's error holds all that a record's header calls its name."""
    contents = bytearray(archive_of({"data.pkl": b"N.", "data/0": bytes(50_000)}))
    contents[26:28] = struct.pack("<H", 40_000)
    with pytest.raises(RuntimeError, match="damaged: File name") as caught:
        rl.load(io.BytesIO(contents))
    assert len(str(caught.value)) < 500


def test_a_flag_on_a_vast_view_costs_only_its_storage():
    view = tensor((2**50,), (0,), literal({"conj": True}), on=storage(8, "ComplexFloat"))
    plain = rl.load(io.BytesIO(zipped(tensor((), (), on=storage(8, "ComplexFloat")))))
    assert rl.load(io.BytesIO(zipped(view)))[-1].item() == plain.item().conjugate()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("writer", [rl, torch])
def test_what_is_unusual_but_honest_is_within_the_limits(writer, protocol):
    deep, ring, key = [], [], tuple(range(50))
    for _ in range(200):
        deep = [deep]
    ring.append(ring)
    plain = {
        "deep": deep,
        "keys": [{key: 0, "name" * 50: 1} for _ in range(5000)],
        "bytes": [b"", bytes(10**6), bytearray(), bytearray(b"\xff")],
        "sets": [set(), frozenset(), {frozenset({1})}, collections.Counter()],
    }
    others = [ring, writer.ones((1,) * 64), writer.ones(1).expand(2**40)]
    writer.save((plain, others), file := io.BytesIO(), pickle_protocol=protocol)
    again = archive_of(records(file.getvalue()), zipfile.ZIP_DEFLATED)
    for contents in (file.getvalue(), again):
        loaded, (ring, ranked, expanded) = rl.load(io.BytesIO(contents))
        assert loaded == plain and ring[0] is ring
        assert (ranked.ndim, expanded.shape) == (64, (2**40,))


def test_trust_lifts_the_limits():
    contents = zipped(b"]" * (limits.MAX_NESTING + 1) + b"a" * limits.MAX_NESTING)
    with pytest.raises(pickle.UnpicklingError, match="weights_only=False"):
        rl.load(io.BytesIO(contents))
    assert len(rl.load(io.BytesIO(contents), weights_only=False)) == 1


def test_an_error_in_the_users_own_function_stays_as_it_is():
    with pytest.raises(KeyError, match="cpu"):
        rl.load(io.BytesIO(saved(rl.ones(1))), lambda storage, location: {}[location])


@pytest.mark.parametrize("zip_format", [True, False])
def test_ten_times_the_tensors_take_ten_times_the_work_and_memory(tmp_path, zip_format):
    def cost(count):
        state = {f"layer{at}": rl.zeros(20_000) for at in range(count)}
        rl.save(state, tmp_path / "x.pt", _use_new_zipfile_serialization=zip_format)
        events = collections.Counter()
        tracemalloc.start()
        sys.setprofile(lambda frame, event, _: events.update([event]))
        try:
            assert len(rl.load(tmp_path / "x.pt")) == count
            return events.total(), tracemalloc.get_traced_memory()[1]
        finally:
            sys.setprofile(None)
            tracemalloc.stop()

    (calls, _), (more_calls, peak) = cost(20), cost(200)
    assert more_calls < 11 * calls
    assert peak < 1.1 * (tmp_path / "x.pt").stat().st_size


def test_random_damage_gives_a_refusal_or_sound_tensors(tmp_path):
    rng, outcomes = random.Random(0), collections.Counter()
    for kind, data in fuzzing.seeds():
        assert fuzzing.check(kind, data, tmp_path)
        for _ in range(40):
            damaged = bytearray(data)
            damaged[rng.randrange(len(data))] = rng.choice([0, 1, 255, rng.randrange(256)])
            outcomes[fuzzing.check(kind, bytes(damaged), tmp_path)] += 1
    assert min(outcomes[True], outcomes[False]) > 100
