"""A fault in the collector costs data, and never the user's run."""

import itertools
import signal
import threading
import types
import warnings

import pytest

import rushlight as rl
from rushlight._core import interception
from rushlight._insight import blocks, clock, collector, inputs, soft
from rushlight._runtime import describing, observers, pending
from rushlight._tensor import tape
from rushlight.profiler import profile, record_function

EVERYTHING = {"record_shapes": True, "with_stack": True, "profile_memory": True}
FAULTS = [
    *[(collector, name) for name in ("_now", "_in_order", "_owner", "_entry_point")],
    *[(collector.Log, name) for name in ("_site", "_after_op", "_count")],
    (collector, "tensors_in"),
    (collector._Numbered, "__missing__"),
    (blocks.AppendOnlyList, "append"),
    (inputs.Codec, "encode"),
    (inputs.Codec, "_describe"),
    (tape, "nodes_since"),
    (clock, "measure_pairs"),
    (clock, "converter"),
    (describing, "kernels_of"),
]


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setattr(soft, "_warned", set())
    monkeypatch.setattr(collector, "codec", inputs.Codec())
    yield
    soft.set_raises(None)
    assert collector.current is None and not observers.listeners
    assert not interception.modules.active and pending.local.queue.origin == 0


@pytest.fixture
def train():
    rl.manual_seed(0)
    model = rl.nn.Sequential(rl.nn.Linear(4, 3), rl.nn.Tanh())
    first = [each.detach().clone() for each in model.parameters()]
    x = rl.randn(5, 4)

    def run():
        for parameter, value in zip(model.parameters(), first):
            parameter.data, parameter.grad = value.clone(), None
        with record_function("forward"):
            loss = model(x).sum(dim=0).mean()
        loss.backward()
        rl.optim.SGD(model.parameters(), 0.5).step()
        return loss.item(), model[0].weight.tolist()

    run()
    return run


def failing(function, period):
    calls = itertools.count()

    def faulty(*args, **kwargs):
        if next(calls) % period == 0:
            raise LookupError("planted")
        return function(*args, **kwargs)

    return faulty


def check_survives(train, expected, tmp_path):
    with pytest.warns(RuntimeWarning, match="lost some data: LookupError") as caught:
        with profile(**EVERYTHING) as prof:
            assert train() == expected
        assert isinstance(prof.key_averages().table(), str)
        prof.export_chrome_trace(tmp_path / "trace.json")
    assert len(caught) == 1


@pytest.mark.parametrize("period", [1, 3])
@pytest.mark.parametrize(("owner", "name"), FAULTS, ids=[name for _, name in FAULTS])
def test_a_fault_costs_only_data(compiled, train, monkeypatch, tmp_path, owner, name, period):
    expected = train()
    monkeypatch.setattr(owner, name, failing(getattr(owner, name), period))
    check_survives(train, expected, tmp_path)


@pytest.mark.parametrize(("form", "method"), [("HEADER", "pack"), ("_END", "pack_into")])
def test_a_fault_in_packing_costs_only_data(compiled, train, monkeypatch, tmp_path, form, method):
    expected, faulty = train(), failing(getattr(getattr(collector, form), method), 2)
    monkeypatch.setattr(collector, form, types.SimpleNamespace(**{method: faulty}))
    check_survives(train, expected, tmp_path)


def test_a_module_that_cannot_list_its_children_still_runs():
    class Odd(rl.nn.Identity):
        def named_modules(self):
            return []

    with pytest.warns(RuntimeWarning, match="lost some data"), profile() as prof:
        assert Odd()(rl.ones(1)).item() == 1
    assert "aten::ones" in [each.name for each in prof.events()]


def test_an_error_from_a_signal_handler_is_not_swallowed(monkeypatch):
    def handler(*_):
        raise TimeoutError

    monkeypatch.setattr(inputs.Codec, "encode", lambda *_: signal.raise_signal(signal.SIGINT))
    earlier = signal.signal(signal.SIGINT, handler)
    try:
        with pytest.raises(TimeoutError), profile(record_shapes=True):
            rl.ones(1)
    finally:
        signal.signal(signal.SIGINT, earlier)


def test_the_switch_makes_a_fault_raise(monkeypatch):
    monkeypatch.setattr(inputs.Codec, "encode", failing(None, 1))
    soft.set_raises(True)
    with pytest.raises(AssertionError, match="planted"), profile(record_shapes=True):
        rl.ones(1)


def test_an_ordinary_run_has_no_fault(every_mode, train):
    soft.set_raises(True)
    expected = train()
    with warnings.catch_warnings(action="error"), profile(**EVERYTHING) as prof:
        assert train() == expected
    assert prof.events()


def test_each_thread_appends_to_its_own_list():
    capture = collector.Capture().begin()
    rl.ones(1)
    thread = threading.Thread(target=lambda: [rl.zeros(1) for _ in range(3)])
    thread.start()
    thread.join()
    counts = [len(each.events) for each in capture.log.threads]
    capture.finish()
    assert counts == [1, 3]
