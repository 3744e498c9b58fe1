import gzip
import json
import time

import pytest
import torch

import rushlight as rl
from rushlight.autograd import profiler_util
from rushlight.profiler import profile, record_function, schedule, tensorboard_trace_handler


@pytest.fixture
def trace_of(tmp_path):
    def export(prof):
        prof.export_chrome_trace(str(tmp_path / "trace.json"))
        return json.loads((tmp_path / "trace.json").read_text())

    return export


def having(trace, **fields):
    return [each for each in trace["traceEvents"] if fields.items() <= each.items()]


def test_fields_are_pytorchs(trace_of):
    def run(lib):
        x = lib.ones(3, 4, dtype=lib.int64).t()
        options = {"record_shapes": True, "profile_memory": True}
        with lib.profiler.profile(**options) as prof, lib.profiler.record_function("range"):
            prof.add_metadata("text", "words")
            prof.add_metadata_json("numbers", "[1, 2]")
            lib.cat([x, x], 1), lib.add(x, x, alpha=3)
        return trace_of(prof)

    ours, theirs = run(rl), run(torch)
    assert set(theirs) - set(ours) == {"host_name"}
    for key in ("schemaVersion", "displayTimeUnit", "text", "numbers", "record_shapes"):
        assert ours[key] == theirs[key]
    for name in ("aten::cat", "aten::add", "range", "[memory]"):
        mine, other = having(ours, name=name)[0], having(theirs, name=name)[0]
        assert (set(mine), mine["ph"], mine["cat"]) == (set(other), other["ph"], other["cat"])
        for key in ("Input Dims", "Input Strides", "Input type", "Concrete Inputs", "Bytes"):
            assert mine["args"].get(key) == other["args"].get(key)


def test_kernels_have_a_track_and_are_linked_to_their_ops(compiled, trace_of):
    model, x = rl.nn.Sequential(rl.nn.Linear(32, 48), rl.nn.GELU()), rl.ones(16, 32)
    rl.lazy.mark_step()
    before = time.time_ns()
    with profile() as prof, rl.no_grad():
        model(x).tolist()
    after, trace = time.time_ns(), trace_of(prof)
    (kernel,), (barrier,) = having(trace, cat="kernel"), having(trace, cat="barrier")
    assert having(trace, name="thread_name", tid=kernel["tid"])[0]["args"] == {"name": "kernels"}
    assert kernel["name"] == "linear+gelu" and kernel["tid"] != barrier["tid"]
    assert before <= trace["baseTimeNanoseconds"] + round(kernel["ts"] * 1000) <= after
    assert barrier["ts"] <= kernel["ts"] < kernel["ts"] + kernel["dur"]
    assert kernel["ts"] + kernel["dur"] <= barrier["ts"] + barrier["dur"] + 0.001
    ops = kernel["args"]["Ops"]
    assert [each["Module"] for each in ops] == ["Sequential.0", "Sequential.1"]
    assert all(each["Line"].startswith(__file__) for each in ops)
    for name in ("aten::linear", "aten::gelu"):
        (op,) = having(trace, name=name)
        (start,) = having(trace, ph="s", tid=op["tid"], ts=op["ts"])
        assert having(trace, ph="f", id=start["id"], tid=kernel["tid"], ts=kernel["ts"])


def test_users_text_stays_text(trace_of):
    text = 'a"b\\c\n{0} \u00e9 \ud800'
    with profile(record_shapes=True) as prof, record_function(text):
        prof.add_metadata(text, text)
        rl.ones(1) * float("nan")
    trace = trace_of(prof)
    assert trace[text] == text and having(trace, name=text)
    assert having(trace, name="aten::mul")[0]["args"]["Concrete Inputs"] == ["", "nan"]


def test_a_long_trace_is_written_without_event_objects(trace_of, monkeypatch):
    x = rl.ones(1)
    with profile(record_shapes=True) as prof:
        for _ in range(9000):
            x.t()
    monkeypatch.setattr(profiler_util.FunctionEvent, "__init__", None)
    assert len(having(trace_of(prof), name="aten::t")) == 9000


def test_an_empty_profile_exports(trace_of):
    with profile(custom_trace_id_callback=lambda: "mine") as prof:
        pass
    assert not having(trace_of(prof), ph="X") and not prof.events()
    assert trace_of(prof)["trace_id"] == prof.get_trace_id() == "mine"


def test_a_list_of_events_exports(trace_of):
    with profile() as prof:
        rl.ones(1)
    assert [each["name"] for each in having(trace_of(prof.events()))] == ["aten::ones"]


@pytest.mark.parametrize("zipped", [False, True])
def test_the_handler_writes_a_file_for_each_window(tmp_path, zipped):
    handler = tensorboard_trace_handler(tmp_path / "new" / "logs", "worker", use_gzip=zipped)
    with profile(schedule=schedule(wait=0, warmup=1, active=1), on_trace_ready=handler) as prof:
        for _ in range(4):
            prof.step()
    paths = sorted(tmp_path.glob("new/logs/worker.*.pt.trace.json" + ".gz" * zipped))
    texts = [gzip.decompress(x.read_bytes()) if zipped else x.read_bytes() for x in paths]
    steps = [[x["name"] for x in having(json.loads(text), ph="X")] for text in texts]
    assert steps == [["ProfilerStep#1"], ["ProfilerStep#3"]]


def test_stacks_are_folded_outermost_first(tmp_path):
    def inner():
        rl.randn(50_000)

    path = tmp_path / "stacks.txt"
    with profile(with_stack=True) as prof:
        inner()
    prof.export_stacks(path)
    (line,) = path.read_text().splitlines()
    frames, spent = line.split(" ")
    *_, outer, last, op = frames.split(";")
    assert outer.endswith("outermost_first") and last.endswith("):_inner") and op == "aten::randn"
    assert int(spent) == round(prof.events().self_cpu_time_total)
    with pytest.raises(ValueError, match="metric"):
        prof.export_stacks(path, "speed")
    with profile() as prof:
        inner()
    with pytest.raises(AssertionError, match="with_stack"):
        prof.export_stacks(path)
