"""Starting, stepping and stopping, with threads, forks and errors."""

import inspect
import itertools
import threading
import warnings

import pytest
import torch
from support import run_python

import rushlight as rl
from rushlight._core import interception
from rushlight.autograd import profiler as older
from rushlight.profiler import ProfilerAction, ProfilerActivity, profile, record_function, schedule


def names(prof):
    return [each.trace_name for each in prof.events() if not each.name.startswith("rushlight::")]


@pytest.mark.parametrize(
    "path",
    [
        "profiler.profile",
        "profiler.schedule",
        "profiler.tensorboard_trace_handler",
        "profiler.record_function",
        "autograd.profiler.profile",
        "autograd.profiler.EventList.table",
    ],
)
def test_parameters_are_pytorchs(path):
    def parameters(found):
        for name in path.split("."):
            found = getattr(found, name)
        return [(x.name, x.kind, x.default) for x in inspect.signature(found).parameters.values()]

    assert parameters(rl) == parameters(torch)


@pytest.mark.filterwarnings("ignore:.*warmup")
def test_schedules_are_pytorchs():
    keys = ("wait", "warmup", "active", "repeat", "skip_first", "skip_first_wait")
    for values in itertools.product((0, 2), (0, 1), (1, 3), (0, 2), (0, 3), (0, 1)):
        ours, theirs = (x.profiler.schedule(**dict(zip(keys, values))) for x in (rl, torch))
        assert [ours(n).name for n in range(20)] == [theirs(n).name for n in range(20)]
    with pytest.raises(AssertionError, match="active=0"):
        schedule(wait=1, warmup=1, active=0)
    with pytest.raises(AssertionError, match="negative"):
        ours(-1)


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("steps", [3, 8, 10, 12])
def test_windows_are_pytorchs(steps, accumulate):
    def run(lib):
        seen, x = [], lib.ones(2)

        def ready(prof):
            counts = {each.key: each.count for each in prof.key_averages()}
            ranges = [x.trace_name for x in prof.events() if x.name == "ProfilerStep*"]
            seen.append((prof.step_num, counts["aten::neg"], ranges))

        plan = lib.profiler.schedule(wait=1, warmup=1, active=3, repeat=2)
        options = {"schedule": plan, "on_trace_ready": ready, "acc_events": accumulate}
        with warnings.catch_warnings(action="ignore"), lib.profiler.profile(**options) as prof:
            for _ in range(steps):
                x.neg()
                prof.step()
        return [(step, count, sorted(ranges)) for step, count, ranges in seen]

    assert run(rl) == run(torch)


def test_only_a_windows_end_is_a_barrier(compiled):
    x, barriers = rl.ones(4), []
    with profile(schedule=schedule(wait=1, warmup=1, active=3, repeat=1)) as prof:
        for _ in range(6):
            x = x + 1
            prof.step()
            barriers.append(rl.lazy.metrics.counter_value("MarkStep"))
    assert barriers == [0, 0, 0, 0, 1, 1]
    assert x.tolist() == [7] * 4


def test_the_end_runs_pending_work(compiled):
    prof = profile()
    prof.start()
    y = rl.ones(4).exp()
    prof.step()
    assert not rl.lazy.metrics.counter_value("MarkStep")
    prof.stop()
    assert y._storage.value.data is not None
    assert names(prof) == ["aten::ones", "aten::exp"] and prof.events()[1].kernels


def test_a_schedule_that_never_saves_warns():
    actions, seen = [ProfilerAction.RECORD, ProfilerAction.NONE], []
    with profile(schedule=actions.__getitem__, on_trace_ready=seen.append) as prof:
        with pytest.warns(UserWarning, match="RECORD_AND_SAVE"):
            prof.step()
        rl.ones(1)
    assert not seen and names(prof) == ["ProfilerStep#0"]


def test_a_range_may_span_steps():
    with profile(schedule=lambda step: ProfilerAction.RECORD) as prof:
        with record_function("epoch"):
            for _ in range(2):
                rl.ones(1)
                prof.step()
        rl.zeros(1)
    events = prof.events()
    assert (events[-1].name, events[-1].cpu_parent.trace_name) == ("aten::zeros", "ProfilerStep#2")
    assert all(each.self_cpu_time_total >= 0 for each in events)
    span = max(each.time_range.end for each in events) - events[0].time_range.start
    assert events.self_cpu_time_total == pytest.approx(span)


def test_record_function_as_a_decorator():
    @record_function("count")
    def count(n, name=None):
        """Counts."""
        return name if not n else count(n - 1, name=name)

    assert (count(2, name="off"), count.__doc__) == ("off", "Counts.")
    with profile() as prof:
        assert count(2, name="on") == "on"
    outer, middle, inner = prof.events()
    assert (inner.name, inner.cpu_parent, middle.cpu_parent) == ("count", middle, outer)
    with pytest.raises(TypeError, match="must be a str"):
        record_function(count)


def test_a_range_may_outlive_its_profile_or_predate_it():
    first, second = record_function("first"), record_function("second")
    first.__enter__()
    with profile() as prof:
        first.__exit__()
        second.__enter__()
        rl.ones(1)
    second.__exit__()
    assert names(prof) == ["second", "aten::ones"]


def test_nothing_is_attached_while_no_window_is_open():
    before = list(interception.ops.active)
    with profile(schedule=schedule(wait=1, warmup=1, active=1)) as prof:
        for active in (False, False, True, False):
            assert (interception.ops.active != before) == active
            prof.step()


def test_nested_and_overlapping_profiles(every_mode):
    x = rl.ones(3)
    first, second = profile(), profile(record_shapes=True)
    first.start()
    x.sin()
    second.start()
    with profile() as inner:
        x.cos()
    first.stop()
    x.tan()
    second.stop()
    assert names(first) == ["aten::sin", "aten::cos"] and names(inner) == ["aten::cos"]
    assert names(second) == ["aten::cos", "aten::tan"]
    assert second.events()[0].input_shapes == [[3]]
    assert not any(each.input_shapes for each in first.events())


def test_threads_have_their_own_events(every_mode):
    gate, results = threading.Barrier(3), {}

    def work(n):
        with rl.lazy.mode(every_mode), record_function(f"worker {n}"):
            x = rl.zeros(5000)
            gate.wait()
            for _ in range(n):
                x = x + 1
            results[n] = x[0].item()

    with profile() as prof:
        threads = [threading.Thread(target=work, args=[n]) for n in (3, 4, 5)]
        for each in threads:
            each.start()
        for each in threads:
            each.join()
    assert results == {3: 3, 4: 4, 5: 5}
    for n, thread in zip((3, 4, 5), threads):
        (outer,) = [each for each in prof.events() if each.name == f"worker {n}"]
        assert [each.name for each in outer.cpu_children].count("aten::add") == n
        assert {each.thread for each in outer.cpu_children} == {thread.native_id}


def test_an_exception_passes_through_and_the_events_are_kept():
    seen = []
    with pytest.raises(RuntimeError, match="size"):  # noqa: SIM117
        with profile(on_trace_ready=seen.append) as prof, record_function("bad"):
            rl.ones(2) + rl.ones(3)
    assert seen == [prof] and names(prof) == ["bad", "aten::ones", "aten::ones", "aten::add"]


def test_a_pending_error_is_raised_by_the_end_but_hides_no_other(compiled):
    x = rl.ones(4)
    with pytest.raises(IndexError), profile() as prof:
        kept = x[rl.arange(4) + 1]
    assert "aten::add" in names(prof)
    with pytest.raises(KeyError), profile():
        kept = x[rl.arange(4) + 1]
        raise KeyError
    with pytest.raises(IndexError):
        kept.tolist()


def test_a_forked_child_stops_recording_and_can_start_its_own():
    source = """
        import os, rushlight as rl
        from rushlight._insight import collector
        from rushlight.profiler import profile, record_function
        def names(prof):
            return [each.name for each in prof.events() if "rushlight" not in each.name]
        with profile() as prof, record_function("outer"):
            x = rl.ones(5000) * 2
            child = os.fork()
            if not child:
                assert collector.current is None
                with profile() as own:
                    assert x.sum().item() == 10_000
                print(names(own), flush=True)
            else:
                assert os.waitpid(child, 0)[1] == 0
                x.neg()
        if child:
            print(names(prof))
    """
    child, parent = run_python(source).splitlines()
    assert child == "['aten::sum']"
    assert parent == "['outer', 'aten::ones', 'aten::mul', 'aten::neg']"


def test_collection_can_be_paused():
    with profile() as prof:
        rl.ones(1)
        prof.toggle_collection_dynamic(False, [ProfilerActivity.CPU])
        rl.zeros(1)
        prof.toggle_collection_dynamic(True, [ProfilerActivity.CPU])
        prof.toggle_collection_dynamic(False, [ProfilerActivity.CUDA])
        rl.eye(1)
    assert names(prof) == ["aten::ones", "aten::eye"]


def test_other_devices_warn():
    with pytest.warns(UserWarning, match="CUDA is not available"):
        prof = profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA])
    with prof:
        rl.ones(1)
    assert names(prof) == ["aten::ones"]
    with pytest.warns(UserWarning), pytest.raises(AssertionError, match="no activities"):
        profile(activities=[ProfilerActivity.CUDA])
    with pytest.warns(UserWarning, match="CUDA is not available"):
        older.profile(use_cuda=True)


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda: profile().events(), AssertionError),
        (lambda: profile().stop(), AssertionError),
        (lambda: profile(activities=["cpu"]), AssertionError),
        (lambda: profile(activities=[{ProfilerActivity.CPU: ["CPU_OP"]}]), NotImplementedError),
        (lambda: profile(execution_trace_observer=object()), NotImplementedError),
        (lambda: profile(experimental_config={}), TypeError),
        (lambda: rl.profiler._ExperimentalConfig(trace_only=True), NotImplementedError),
        (lambda: profile().export_memory_timeline("memory.html"), NotImplementedError),
        (lambda: older.emit_nvtx().__enter__(), NotImplementedError),
    ],
)
def test_what_is_wrong_or_unsupported_raises(misuse, error):
    with pytest.raises(error):
        misuse()


def test_a_running_profile_cannot_be_read_or_started_but_a_finished_one_can():
    with profile() as prof:
        rl.ones(1)
        for misuse in (prof.events, prof.start):
            with pytest.raises(RuntimeError, match="running"):
                misuse()
    with prof:
        rl.zeros(1)
    assert names(prof) == ["aten::zeros"]


def test_a_timeout_gives_fewer_events_and_says_so():
    with profile(post_processing_timeout_s=-1) as prof:
        rl.ones(1)
    with pytest.warns(UserWarning, match="events are missing"):
        assert prof.events() == []


def test_the_older_profiler():
    with rl.autograd.profiler.profile(record_shapes=True) as prof, older.record_function("block"):
        assert "unfinished" in str(prof)
        rl.ones(2).neg()
    assert [each.input_shapes for each in prof.function_events] == [[], [[]], [[2]]]
    assert prof.total_average().self_cpu_time_total == pytest.approx(prof.self_cpu_time_total)
    assert "aten::neg" in prof.table(sort_by="count") and "block" in str(prof)
    with older.profile(enabled=False) as nothing, older.emit_itt(enabled=False):
        assert nothing is None and not interception.modules.active


def test_importing_the_library_does_not_import_the_profiler():
    source = "import sys, rushlight; print([name for name in sys.modules if 'profiler' in name])"
    assert run_python(source) == "[]\n"
