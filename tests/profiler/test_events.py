"""What events hold, and how they are averaged and shown."""

import inspect
import re

import pytest
import torch

import rushlight as rl
from rushlight.profiler import profile, record_function


def named(prof, name):
    return [each for each in prof.events() if each.name == name]


def train_step():
    model = rl.nn.Sequential(rl.nn.Linear(32, 48), rl.nn.GELU())
    x, optimizer = rl.ones(200, 32), rl.optim.SGD(model.parameters(), 0.1)
    rl.lazy.mark_step()

    def step():
        optimizer.zero_grad()
        with record_function("forward"):
            loss = model(x).square().mean()
        loss.backward()
        optimizer.step()

    return step


def test_inputs_and_flops_are_pytorchs(every_mode):
    def run(lib):
        a, b, c = lib.ones(3, 4), lib.ones(4, 5), lib.ones(2, 3, 4, dtype=lib.float64)
        d, bias = c.transpose(1, 2), lib.ones(5)
        image, weight = lib.ones(2, 4, 9, 8), lib.ones(6, 2, 3, 2)
        with lib.profiler.profile(with_flops=True) as prof:
            lib.mm(a, b), lib.bmm(c, d), lib.addmm(bias, a, b), lib.mul(a, a), lib.add(a, a)
            lib.nn.functional.conv2d(image, weight, groups=2, padding=(1, 0), stride=2)
        found = [each for each in prof.events() if each.cpu_parent is None and each.flops]
        return [(x.name, x.input_shapes[:2], x.input_dtypes[:2], x.flops) for x in found]

    assert run(rl) == run(torch) and len(run(rl)) == 6


def test_flops_of_composite_products():
    a, w, v = rl.ones(2, 3, 4), rl.ones(5, 4), rl.ones(4)
    with profile(with_flops=True) as prof:
        rl.nn.functional.linear(a, weight=w), a @ w.T, v @ w.T, a @ v
        with pytest.raises(RuntimeError):
            w + a
    assert [each.flops for each in prof.events() if each.flops] == [240, 240, 40, 48]


def test_lists_scalars_and_keywords():
    a = rl.ones(2, 3)
    with profile(record_shapes=True) as prof:
        rl.cat([a, a[:1]], dim=0), a.sum(keepdim=True, dim=[1])
    (cat,), (total,) = named(prof, "aten::cat"), named(prof, "aten::sum")
    assert (cat.input_shapes, cat.input_dtypes) == ([[], []], ["TensorList", "Scalar"])
    assert cat.structured_input_shapes == [[[2, 3], [1, 3]], []]
    assert total.concrete_inputs[:3] == [None, [1], True]


def test_only_what_was_asked_for_is_recorded():
    with profile() as prof:
        rl.nn.ReLU()(rl.ones(2).add_(1))
    found = [(x.name, x.input_shapes, x.stack, x.flops, x.cpu_memory_usage) for x in prof.events()]
    assert found == [(f"aten::{op}", [], [], 0, 0) for op in ("ones", "add_", "relu")]


def test_parents_and_children(every_mode):
    step = train_step()
    with profile(with_modules=True) as prof:
        step()
    (event,) = (linear,) = named(prof, "aten::linear")
    chain = []
    while event := event.cpu_parent:
        chain.append(event.name)
    assert chain == ["nn.Module: Sequential.0", "nn.Module: Sequential", "forward"]
    (node,) = named(prof, "AddmmBackward0")
    assert node.sequence_nr == linear.sequence_nr != -1 and node.fwd_thread == linear.thread
    assert named(prof, "Optimizer.step#SGD.step")[0].is_user_annotation
    for parent in prof.events():
        for child in parent.cpu_children:
            outer, inner = parent.time_range, child.time_range
            assert child.cpu_parent is parent
            assert outer.start <= inner.start <= inner.end <= outer.end


@pytest.mark.parametrize("modules", [False, True])
def test_nothing_is_counted_twice_or_lost(every_mode, modules):
    step = train_step()
    with profile(with_modules=modules) as prof, record_function("all"):
        step()
        step()
    (whole,) = named(prof, "all")
    assert whole.cpu_time_total == pytest.approx(whole.time_range.elapsed_us())
    assert prof.key_averages().self_cpu_time_total == pytest.approx(whole.cpu_time_total)
    for each in prof.events():
        children = sum(child.cpu_time_total for child in each.cpu_children)
        assert each.cpu_time_total == pytest.approx(each.self_cpu_time_total + children)
        assert each.self_cpu_time_total >= 0


def test_an_op_is_charged_for_its_kernels_but_not_for_compiling(compiled):
    x = rl.ones(7, 3, 5, 2, 11)
    x.tolist()
    with profile() as prof:
        with record_function("work"):
            y = x.erf().neg().erf()
        y.tolist()
    ops = named(prof, "work")[0].cpu_children
    for each in ops:
        (kernel,) = each.kernels
        assert (kernel.name, kernel.duration) == ("erf+neg", each.self_running_time_total)
        assert each.self_recording_time_total == pytest.approx(each.time_range.elapsed_us(), 1e-4)
        parts = each.self_recording_time_total + kernel.duration
        assert each.self_cpu_time_total == pytest.approx(parts)
    assert ops[0].self_running_time_total > ops[1].self_running_time_total > 0
    (compiling,) = named(prof, "rushlight::compile")
    assert compiling.self_compiling_time_total == compiling.self_cpu_time_total > 0
    assert compiling.cpu_parent.name == "rushlight::barrier"
    assert compiling.cpu_parent.self_running_time_total == 0


def test_stacks_lead_to_the_forward_line():
    def forward(x):
        return x.sin()

    x = rl.ones(3, requires_grad=True)
    with profile(with_stack=True) as prof:
        forward(x).sum().backward()
        x.sin()
    line = inspect.getsourcelines(forward)[1] + 1
    for name in ("aten::sin", "SinBackward0", "aten::cos"):
        first, second, *_ = named(prof, name)[0].stack
        assert first == f"{__file__}({line}): forward" and f"({line + 4})" in second
    for depth, counts in ((0, [2]), (1, [1, 1])):
        averages = prof.key_averages(group_by_stack_n=depth)
        assert [x.count for x in averages if x.key == "aten::sin"] == counts
    assert f"{line}): forward" in averages.table()


@pytest.mark.parametrize("n", [16, 100_000])
def test_memory_counts_for_the_op_that_made_it(every_mode, n):
    x = rl.ones(n)
    rl.lazy.mark_step()
    with profile(profile_memory=True) as prof, record_function("all"):
        kept = x.exp(), x.view(2, -1), x.t()
        dropped = x.double()
        rl.lazy.mark_step()
        del dropped
    found = {x.key: x.self_cpu_memory_usage for x in prof.key_averages() if x.self_cpu_memory_usage}
    assert found == {"aten::exp": kept[0].nbytes, "aten::to": 8 * n, "[memory]": -8 * n}
    assert named(prof, "all")[0].cpu_memory_usage == 12 * n


def test_a_write_in_place_allocates_nothing(compiled):
    x = rl.ones(100_000)
    rl.lazy.mark_step()
    with profile(profile_memory=True) as prof:
        x.mul_(2)
    assert not any(each.cpu_memory_usage for each in prof.events())


@pytest.fixture
def sample():
    a, b = rl.ones(2, 2), rl.ones(3)
    with profile(with_flops=True, profile_memory=True) as prof, record_function("r" * 70):
        a @ a, a + a, a + a, b + b
    return prof


def test_averages(sample):
    averages = sample.key_averages(group_by_input_shape=True)
    found = [(x.input_shapes, x.count, x.flops) for x in averages if x.key == "aten::add"]
    assert found == [([[2, 2], [2, 2]], 2, 8), ([[3], [3]], 1, 3)]
    (add,) = [each for each in sample.key_averages() if each.key == "aten::add"]
    assert add.cpu_time * 3 == pytest.approx(add.cpu_time_total) and add.input_shapes == ""
    total = averages.total_average()
    assert (total.key, total.count) == ("Total", len(sample.events()))
    assert total.self_cpu_time_total == pytest.approx(averages.self_cpu_time_total)


def cells(table):
    return [re.split(r"\s{2,}", line.strip()) for line in table.splitlines() if line[0] != "-"]


def test_the_table_has_pytorchs_columns(sample):
    x = torch.ones(2, 2)
    with torch.profiler.profile(with_flops=True, profile_memory=True) as prof:
        x @ x
    ours, theirs = (cells(each.key_averages(True).table()) for each in (sample, prof))
    phases = ["Recording", "Compiling", "Running"]
    assert ours[0] == theirs[0][:6] + phases + theirs[0][6:]
    assert ours[-1][0].split(":")[0] == theirs[-1][0].split(":")[0]


@pytest.mark.parametrize(
    "key",
    [
        "cpu_time",
        "cpu_time_total",
        "self_cpu_time_total",
        "count",
        "cpu_memory_usage",
        "self_cpu_memory_usage",
        "cuda_time",
        "cuda_time_total",
        "self_cuda_time_total",
        "xpu_time_total",
        "self_device_time_total",
        "cuda_memory_usage",
        "self_cuda_memory_usage",
        "self_running_time_total",
        "flops",
    ],
)
def test_sorting(sample, key):
    averages = sample.key_averages()
    expected = sorted(averages, key=lambda each: -getattr(each, key, 0))[:3]
    rows = cells(averages.table(sort_by=key, row_limit=3, max_name_column_width=None))[1:-2]
    assert [row[0] for row in rows] == [each.key for each in expected]


def test_table_options(sample):
    events = sample.events()
    assert len(cells(events.table(row_limit=-1))) == len(events) + 3
    _, header, _, row, *_ = cells(events.table(header="Mine", row_limit=1, time_unit="s"))
    assert (header, row[0]) == (["Mine"], "r" * 52 + "...")
    assert re.fullmatch(r"\d+\.\d{3}s", row[2])
    assert "aten::add" in str(events)
    assert "aten::add" not in events.table(top_level_events_only=True)
    assert type(events)().table() == ""
    with pytest.raises(AttributeError, match="speed"):
        events.table(sort_by="speed")
    with pytest.raises(ValueError, match="time_unit"):
        events.table(time_unit="h")


def test_profiling_changes_neither_fusion_nor_results(every_mode):
    def run(**options):
        rl.manual_seed(0)
        step = train_step()
        rl.lazy.metrics.reset()
        with profile(**options) if options else record_function("off") as prof:
            total = rl.ones(5000)
            for _ in range(3):
                step()
                total = (total * 2).sin()  # This is pending across the step.
                options and prof.step()
            result = total.tolist()
        value = rl.lazy.metrics.counter_value
        return result, value("MarkStep"), value("KernelLaunch"), value("CopyForWrite")

    expected = run()
    schedule = rl.profiler.schedule(wait=0, warmup=1, active=5)
    found = run(record_shapes=True, with_stack=True, profile_memory=True, schedule=schedule)
    assert found == expected
    assert not rl.lazy.metrics.counter_value("UncachedCompile")


def test_autocasts_conversions_belong_to_the_op():
    x = rl.ones(4, 4)
    with profile() as p, rl.autocast("cpu"):
        rl.mm(x, x)
    assert [each.name for each in p.events() if each.name.startswith("aten::")] == ["aten::mm"]
