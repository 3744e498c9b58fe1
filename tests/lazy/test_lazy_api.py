"""What programs written for PyTorch's lazy tensors use."""

import collections
import html
import importlib
import inspect
import re
import threading

import pytest
from counting import counted, runtime_counters
from support import run_python

import rushlight as rl
from rushlight import lazy
from rushlight._backends.cuda import driver
from rushlight.lazy import config, debug, ir_cache, metrics

MODULES = ["", ".closure", ".config", ".debug", ".ir_cache", ".metrics", ".ts_backend"]


@pytest.mark.parametrize("name", MODULES)
def test_functions_take_pytorchs_arguments(name):
    ours, theirs = (importlib.import_module(x + name) for x in ("rushlight.lazy", "torch._lazy"))
    for each, function in inspect.getmembers(theirs, inspect.isfunction):
        if function.__module__ == theirs.__name__:
            wanted = list(inspect.signature(function).parameters)
            assert list(inspect.signature(getattr(ours, each)).parameters) == wanted


@pytest.mark.parametrize(("setting", "counts"), [("", "1 2 3"), ("eager", "0 0 0")])
def test_a_program_for_lazy_tensors_runs(setting, counts):
    source = f"""
        import os
        os.environ["RUSHLIGHT_MODE"] = {setting!r}
        import rushlight.compat
        rushlight.compat.install()
        import torch, torch._lazy.config, torch._lazy.ts_backend
        import torch._lazy.metrics as metrics
        from torch._lazy import debug, ir_cache, closure
        torch._lazy.ts_backend.init()
        torch._lazy.config.set_reuse_ir(True)
        x = torch.tensor([1.0, 2.0]).to(device="lazy")
        for _ in range(3):
            x = x * 2 + 1
            torch._lazy.mark_step()
        torch._lazy.wait_device_ops()
        print(*map(metrics.counter_value, ["UncachedCompile", "CachedCompile", "MarkStep"]))
        print(x.cpu().tolist(), metrics.counter_value("lazy::mul"))
    """
    assert run_python(source) == f"{counts}\n[15.0, 23.0] 3\n"


def test_the_lazy_device_is_the_cpu():
    made = [rl.ones(2, device="lazy"), rl.ones(2).to("lazy:0"), rl.nn.Linear(2, 2).to("lazy").bias]
    with rl.device("lazy"):
        made.append(rl.zeros(2))
    assert {each.device for each in made} == {rl.device("cpu")}


def test_each_form_of_an_op_counts_once(every_mode):
    x = rl.tensor([3.0, 1.0])
    outs = rl.empty(2), rl.empty(2, dtype=rl.long)
    with counted() as counts:
        rl.exp(x), x.exp(), x.exp_(), rl.exp(x, out=outs[0])
        x.sort(), rl.sort(x, out=outs)
    assert (counts["lazy::exp"], counts["aten::sort"], counts["lazy::sort"]) == (4, 2, 0)
    assert "aten::sort: 2\n" in metrics.metrics_report()
    metrics.reset()
    assert metrics.counter_names() == []


@pytest.fixture
def forced_sub():
    config.set_force_fallback("aten::sub")
    yield
    config.set_force_fallback("")


@pytest.mark.parametrize("size", [3, 10_000])
def test_a_forced_fallback_runs_on_numpy(every_mode, forced_sub, size):
    x = rl.ones(size, requires_grad=True)
    with counted() as counts:
        y = x * 5 - x
        assert "sub" not in debug.dump_ir([y], "text")
        z = (1 - y).sub_(2) + 1
    assert config.get_force_fallback() == "aten::sub" and lazy.current_mode() == every_mode
    assert (counts["aten::sub"], counts["lazy::sub"], counts["lazy::add"]) == (3, 0, 1)
    z.sum().backward()
    assert z.tolist() == x.grad.tolist() == [-4] * size
    config.set_force_fallback("")
    with counted() as counts:
        x - 1
    assert (counts["aten::sub"], counts["lazy::sub"]) == (0, 1)


def test_a_forced_op_that_raises_leaves_the_mode(compiled, forced_sub):
    with pytest.raises(RuntimeError):
        rl.ones(2) - rl.ones(3)
    assert lazy.current_mode() == "compiled"


def test_forcing_an_unknown_op_warns(forced_sub):
    with pytest.warns(UserWarning, match="no op is called 'sub'"):
        config.set_force_fallback("sub")


def test_closures_run_in_order_after_the_steps_one_barrier(compiled):
    seen, x = [], rl.tensor([1.0]) + 1
    lazy.add_step_closure(lambda value: seen.append(value.item()), (x,))
    lazy.add_step_closure(lambda: lazy.add_step_closure(seen.append, ["next"]))
    lazy.add_step_closure(lambda value: seen.append(value.item()), args=(x * 2,))
    assert not seen and not runtime_counters()
    lazy.mark_step("lazy:0", wait=True)
    assert seen == [2, 4] and metrics.counter_value("MarkStep") == 1
    lazy.mark_step()
    assert seen == [2, 4, "next"]


def test_a_closure_that_raises_loses_no_other():
    seen = []
    lazy.add_step_closure(lambda: 1 / 0)
    lazy.add_step_closure(seen.append, [1])
    with pytest.raises(ZeroDivisionError):
        lazy.mark_step()
    lazy.mark_step()
    assert seen == [1]


def test_a_background_closure_does_not_hold_the_step_up_and_its_error_comes_later():
    go, done = threading.Event(), threading.Event()
    lazy.add_step_closure(lambda: go.wait(60) / 0, run_async=True)
    lazy.add_step_closure(done.set, run_async=True)
    lazy.mark_step()
    assert not done.is_set()
    go.set()
    assert done.wait(60)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        lazy.mark_step()
    lazy.mark_step()


def test_syncing_copying_and_saving(compiled, tmp_path):
    x = rl.tensor([1.0]) + 1
    lazy.wait_device_ops()
    assert not runtime_counters()
    lazy.sync_multi([x], ["lazy"])
    assert metrics.counter_value("MarkStep") == 1
    copies = lazy.to_cpu(collections.OrderedDict(a=[x, (x * 2, "text")]))
    x += 1
    assert repr(copies) == repr(collections.OrderedDict(a=[x - 1, (x + 1, "text")]))
    assert lazy.get_tensor_id(x) == lazy.get_tensor_id(x) != lazy.get_tensor_id(copies["a"][0])
    lazy.save({"x": x * 2}, tmp_path / "x.pt")
    assert rl.load(tmp_path / "x.pt")["x"].tolist() == [6]


@pytest.mark.parametrize("size", [3, 10_000])
def test_copies_of_a_gpus_tensors_are_on_the_cpu(gpu, size):
    (copied,) = lazy.to_cpu([rl.ones(size, device=gpu) + 1])
    assert copied.is_cpu and copied.tolist() == [2] * size


def test_waiting_covers_what_a_gpu_has_been_given(emulated, monkeypatch):
    x, waits = rl.ones(10_000, device=emulated) + 1, []
    with monkeypatch.context() as patch:
        patch.setattr(driver.gpu(x.device).stream, "synchronize", lambda: waits.append(1))
        for wait, expected in [
            (lazy.mark_step, 0),
            (lazy.wait_device_ops, 1),
            (lambda: lazy.mark_step(wait=True), 2),
        ]:
            wait()
            assert len(waits) == expected


def test_a_dump_shows_what_the_tensors_wait_for_and_runs_nothing(compiled):
    x = rl.tensor([1.0, 2.0, 3.0])
    y, unrelated = x * 2 + x, x.exp()
    y[1:] = 7
    assert debug.dump_ir([y, x[:2]], "text").splitlines() == [
        "IR {",
        "  %0 = float32[3] data, ROOT=1 as float32[2]",
        "  %1 = float32[3] mul(%0, 2)",
        "  %2 = float32[3] add(%1, %0)",
        "  %3 = float32[3] copy_(7, into %2 as float32[2] from 1), ROOT=0",
        "}",
    ]
    dot = debug.render_ir_graph([y])
    assert dot == debug.dump_ir([y], "dot")
    assert re.findall(r"_(\d) -> n0_(\d)", dot) == [("0", "1"), ("1", "2"), ("0", "2"), ("2", "3")]
    assert "pointwise kernel: %1, %2\n" in debug.dump_ir([y], "backend")
    assert not runtime_counters()
    assert y.tolist() == [3, 7, 7] and "exp" not in debug.dump_ir([unrelated], "text")
    with pytest.raises(RuntimeError, match="text, dot or backend"):
        debug.dump_ir([y], "json")
    with pytest.raises(TypeError, match="tensors"):
        debug.dump_ir([1], "text")


def test_a_long_chain_can_be_dumped(compiled):
    x = rl.tensor([0.0]).exp()
    for _ in range(1500):
        x = x + 1
    assert debug.dump_ir([x], "text").count("add(") == 1500
    del x


def test_a_file_name_stays_text_in_dot(compiled):
    name, scope = 'a"]; evil [label="\\N &lt;\n.py', {"x": rl.tensor([0, 1])}
    exec(compile("y = x[x * 1]", name, "exec"), scope)
    labels = []
    for line in debug.render_ir_graph([scope["y"]]).splitlines()[2:-1]:
        found = re.fullmatch(r'  \w+ (?:-> \w+|\[label="((?:[^"\\]|\\.)*)"\])', line)
        plain = re.sub(r"\\(.)", lambda x: x[1].replace("n", "\n"), found[1] or "")
        labels.append(html.unescape(plain))
    assert any(name in label for label in labels)


def test_the_plan_cache_can_be_dumped_and_emptied(compiled, tmp_path):
    for _ in range(2):
        ir_cache.reset()
        assert (rl.tensor([4.0]).sqrt() + 1).item() == 3
    assert metrics.counter_value("UncachedCompile") == 2
    ir_cache.dump(tmp_path / "plans.dot")
    assert re.findall(r"\] (\w+)\(", (tmp_path / "plans.dot").read_text()) == ["sqrt", "add"]
