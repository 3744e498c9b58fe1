import inspect

import pytest

import rushlight as rl
from rushlight._insight.accounting import BARRIER_OP, UNKNOWN, Accounts
from rushlight._insight.collector import Capture
from rushlight._insight.timeline import Timeline

pytestmark = pytest.mark.usefixtures("compiled")


def accounts_of(work):
    rl.lazy.mark_step()
    capture = Capture().begin()
    try:
        work()
    finally:
        capture.finish()
    return Accounts(Timeline(capture))


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(at for at, line in enumerate(lines) if text in line)


@pytest.fixture
def step():
    model = rl.nn.Sequential(rl.nn.Linear(32, 48), rl.nn.GELU())
    x = rl.ones(16, 32)

    def run():
        hidden = model(x)
        loss = hidden.square().mean()
        loss.backward()
        loss.item()

    return run


def test_a_kernel_names_its_ops_modules_and_lines(step):
    kernel = next(x for x in accounts_of(step).kernels if x.name.startswith("linear+gelu"))
    places = [(x.place.op, x.place.module, x.place.line.line) for x in kernel.shares[:2]]
    line = line_of(step, "model(x)")
    assert places == [("linear", "Sequential.0", line), ("gelu", "Sequential.1", line)]
    assert sum(each.fraction for each in kernel.shares) == pytest.approx(1)
    assert kernel.run.info.flops >= 2 * 16 * 32 * 48


def test_backward_work_has_the_forward_module_and_line(step):
    accounts = accounts_of(step)
    places = {x.place for kernel in accounts.kernels for x in kernel.shares}
    found = {(x.op, x.module, x.line.line) for x in places if x.backward}
    line = line_of(step, "model(x)")
    assert found >= {("linear", "Sequential.0", line), ("gelu", "Sequential.1", line)}
    assert accounts.by_op()["linear.backward"].calls == 1
    assert "sum_to_size" not in accounts.by_op()  # The bias's gradient is the layer's work.


def test_a_users_backward_keeps_its_own_line():
    class Twice(rl.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)

        @staticmethod
        def backward(ctx, grad):
            return grad.cos()

    x = rl.ones(8, requires_grad=True)
    accounts = accounts_of(lambda: Twice.apply(x).sum().backward())
    (place,) = [each for each in accounts.by_place if each.op == "cos"]
    assert place.backward and place.line.line == line_of(Twice.backward, "cos")


def test_every_grouping_counts_each_nanosecond_once(step):
    accounts = accounts_of(step)
    total = accounts.total()
    outermost = sum(x.end - x.start for x in accounts.timeline.events() if not x.parent)
    assert total.time + total.other == pytest.approx(outermost)
    for grouped in (accounts.by_op(), accounts.by_line(), accounts.by_module()):
        assert sum(each.time for each in grouped.values()) == pytest.approx(total.time)
    kernels = [each.run.info for each in accounts.kernels]
    assert sum(each.flops for each in kernels) == pytest.approx(total.flops)
    assert sum(each.nbytes for each in kernels) == pytest.approx(total.nbytes)
    barriers = accounts.timeline.barriers.values()
    assert sum(each.compiling for each in barriers) == pytest.approx(total.compiling)
    assert accounts.by_op()[BARRIER_OP].running == 0


def test_a_reused_plan_has_no_compiling(step):
    for _ in range(2):
        step()
    rl.lazy.mark_step()
    before = rl.lazy.metrics.counter_value("KernelLaunch")
    accounts = accounts_of(step)
    launched = rl.lazy.metrics.counter_value("KernelLaunch") - before
    assert accounts.total().compiling == 0
    assert len(accounts.kernels) == launched


def test_calls_whose_results_nothing_used_are_counted():
    x = rl.ones(8)

    def work():
        x.exp().log()
        (x + rl.full((8,), 2.0)).tolist()  # The constant has no arithmetic, but it is used.

    unused = {op: x.unused for op, x in accounts_of(work).by_op().items() if x.unused}
    assert unused == {"exp": 1, "log": 1}


def test_work_from_before_the_capture_is_marked():
    y = rl.ones(8).sin()
    capture = Capture().begin()
    y.tolist()
    capture.finish()
    kernels = Accounts(Timeline(capture)).kernels
    assert {share.place for each in kernels for share in each.shares} == {UNKNOWN}


def test_an_op_that_ran_at_once_is_running_and_not_recording():
    with rl.lazy.mode("eager"):
        totals = accounts_of(lambda: rl.ones(100).exp()).by_op()["exp"]
    assert (totals.recording, totals.calls) == (0, 1) and totals.running > 0
