"""What ``explain`` says is checked against programs whose barriers and misses are planted."""

import contextlib
import inspect
import os

import numpy as np
import pytest
from counting import counted

import rushlight as rl
import rushlight.nn.functional as F
from rushlight._compiler import inlining
from rushlight._core import memo
from rushlight._runtime import describing, observers
from rushlight.debug import trap_nonfinite

pytestmark = pytest.mark.usefixtures("compiled")


def known(*shape, dtype=np.float32):
    return rl.tensor(np.ones(shape, dtype))


def explained(*programs):
    """Run each program as one step from a cold cache. The totals must be the counters'."""
    rl.lazy.ir_cache.reset()
    memo.forget_all()  # A table that filled up in mid-loop would make one round unlike the rest.
    with counted() as counts, rl.lazy.explain() as report:
        for program in programs:
            result = program()
            rl.lazy.mark_step()
            del result
    found = report.barriers
    assert sum(each.count for each in found) == counts["MarkStep"]
    assert sum(bool(each.miss) for each in found) == counts["UncachedCompile"]
    assert sum(each.count * len(each.kernels) for each in found) == counts["KernelLaunch"]
    assert all(each.cause in str(report) and each.miss in str(report) for each in found)
    return found


def step():
    weight = known(3).requires_grad_()
    weight.grad = known(3)
    rl.optim.SGD([weight]).step()


def long_loop():
    x = known(3)
    for _ in range(1001):
        x = x + 1


def fork():
    x = known(3) + 1
    if not (child := os.fork()):
        os._exit(0)
    os.waitpid(child, 0)
    return x


def trapped():
    with trap_nonfinite():
        known(3) + 1


CAUSES = [
    (observers.READ, "item", lambda: known(3).sum().item(), ""),
    (observers.READ, "__repr__", lambda: repr(known(3) + 1), ""),
    (observers.READ, "__bool__", lambda: bool(known(3).sum()), ""),
    (observers.READ, "index", lambda: known(3)[known(3) > 0], ""),
    (observers.FALLBACK, "linalg_inv", lambda: rl.linalg.inv(known(1, 1) + 1), ""),
    (observers.SHARED, "numpy", lambda: (known(3) + 1).numpy(), ""),
    (observers.CHECK, "backward", lambda: known(3).requires_grad_()[rl.arange(1)].backward(), ""),
    (observers.CHECK, "__exit__", trapped, "with"),
    (observers.STEP, "Optimizer.step#SGD.step", step, ".step"),
    (observers.BUDGET, "add", long_loop, "x + 1"),
    (observers.ASKED, "mark_step", lambda: (known(3) + 1, rl.lazy.mark_step()), ""),
    (observers.FORK, "fork", fork, "os.fork"),
]


@pytest.mark.parametrize(("cause", "function", "program", "marker"), CAUSES)
def test_a_barrier_has_its_cause_function_and_line(cause, function, program, marker):
    lines, start = inspect.getsourcelines(program)
    line = start + next(at for at, text in enumerate(lines) if marker in text)
    first = explained(program)[0]
    assert (first.cause, first.function, first.frame[:2]) == (cause, function, (__file__, line))


def test_an_op_on_another_device_is_a_barrier(emulated):
    first = explained(lambda: (known(3) + 1, rl.ones(3, device=emulated)))[0]
    assert (first.cause, first.function) == (observers.DEVICE, "ones")


def test_every_cause_is_tested():
    causes = {value for name, value in vars(observers).items() if name.isupper()} - {False}
    assert causes == {observers.DEVICE, *(each[0] for each in CAUSES)}


def plus(*shape, **options):
    return lambda: known(*shape, **options) + 1


def written(is_cloned):
    x = known(3)
    return x.clone() if is_cloned else None, x.add_(1)


def with_threads(count, size):
    before = rl.get_num_threads()
    rl.set_num_threads(count)
    try:
        (known(size) + 1).tolist()
    finally:
        rl.set_num_threads(before)


MISSES = {
    "no cached plan has most of these ops": (plus(3), lambda: known(3).exp()),
    "the ops differ: it has 3 recorded calls, and the nearest plan 3, with exp here": (
        lambda: (known(3) + 1).exp() * 2,
        lambda: (known(3) + 1).log() * 2,
    ),
    "the barrier moved: it has 2 recorded calls, and the nearest plan 1": (
        plus(3),
        lambda: known(3) + 1 + 1,
    ),
    "options changed": (lambda: known(3, 3).softmax(0), lambda: known(3, 3).softmax(1)),
    "a dtype changed: float32[3] became float64[3]": (plus(3), plus(3, dtype=np.float64)),
    "dims changed: float32[3] became float32[3, 2]": (plus(3), plus(3, 2)),
    "stopped being 1: float32[3, 2] became float32[1, 2]": (plus(3, 2), plus(1, 2)),
    "being so: float32[3] became float32[3] with strides [2]": (plus(3), lambda: known(6)[::2] + 1),
    "operands that are tensors changed": (plus(3), lambda: known(3) + known(3)),
    "a number is of another type, or in another place": (
        lambda: rl.where(known(3, dtype=bool), 1.0, known(3)),
        lambda: rl.where(known(3, dtype=bool), known(3), 1.0),
    ),
    "other inputs are one tensor": (lambda: known(3) * known(3), lambda: (x := known(3)) * x),
    "a result is now held": (lambda: (known(3) + 1).exp(), lambda: (x := known(3) + 1, x.exp())),
    "a result is no longer held": (
        lambda: (x := known(3) + 1, x.exp()),
        lambda: (known(3) + 1).exp(),
    ),
    "replaces is now held elsewhere": (lambda: written(False), lambda: written(True)),
    "replaces is no longer held elsewhere": (lambda: written(True), lambda: written(False)),
    "threads changed from 1 to 2": (lambda: with_threads(1, 3), lambda: with_threads(2, 5)),
    "always been equal now differ: float32[3, 3] became float32[5, 3]": (plus(3, 3), plus(5, 3)),
    "always been equal now differ: an input's storage has another size": (
        lambda: known(3)[:2] + known(3)[:2],
        lambda: known(3)[:2] + known(5)[:2],
    ),
    "a limit that chooses other code: float32[7] became float32[70001]": (
        lambda: known(7).sum(),
        lambda: known(70_001).sum(),
    ),
}


@pytest.mark.parametrize("reason", MISSES)
def test_a_miss_has_its_reason(reason):
    first, second = explained(*MISSES[reason])
    assert first.miss == "no cached plan has most of these ops" and reason in second.miss


def test_a_miss_is_compared_with_the_nearest_plan_and_placed_at_its_op():
    def program(size, dtype):
        return lambda: (known(3).exp(), known(size, dtype=dtype).sum())

    found = explained(program(7, np.float32), program(7, np.float64), program(70_001, np.float32))
    assert "crossed a limit" in found[2].miss and found[2].missed_at.op == "sum"


def chain(x):
    for _ in range(150):
        x = x + 1
    return x


def awaiting():
    first = known(8, 8).exp()
    return sum([known(8, 8) @ known(8, 8) for _ in range(5)], first)


def overwritten():
    x = known(8) + 1
    x[:2] = 0
    return x


def copied():
    old = (x := known(8)).clone()
    x[:2] = 0
    return old, x


def filled():
    x = known(8)
    x[:2] = 0
    return x.sum()


def unread():
    with trap_nonfinite():
        return known(8).exp()[:2] + 1


INDEX = rl.tensor([1, 0])
# For each reason: the op whose result is stored for it, in a program.
BOUNDARIES = {
    inlining._RESULT: ("exp", lambda: (known(8) + 1).exp()),
    inlining._CHECK: ("index", lambda: known(8)[INDEX * 1]),
    inlining.PARTIAL: ("sum", lambda: known(70_001).sum()),
    inlining._LARGE: ("add", lambda: chain(known(8))),
    inlining._REPEATED: ("exp", lambda: (lambda x: x + x.T)(known(8, 8).exp())),
    inlining._AWAITED: ("exp", awaiting),
    inlining._BROADCAST: ("exp", lambda: known(8).exp() * known(9, 8)),
    inlining._VIEWED: ("add", lambda: (known(6, 4) + known(4)).view(-1)[1:] * 2),
    inlining._IN_MEMORY["matmul"]: ("add", lambda: (known(8, 8) + 1) @ known(8, 8)),
    inlining._IN_MEMORY["gather"]: ("add", lambda: (known(8) + 1)[INDEX]),
    inlining._IN_MEMORY["cast"]: ("add", lambda: (known(8) + 1).view(rl.int16) * 2),
    inlining._IN_MEMORY["base"]: ("add", overwritten),
    inlining._OF_ITS_KIND["matmul"]: ("matmul", lambda: (known(8, 8) @ known(8, 8)).sum()),
    inlining._OF_ITS_KIND["reduce"]: ("amax", lambda: known(8, 9).amax(0).sum()),
    inlining._OF_ITS_KIND["scan"]: ("cumsum", lambda: known(8).cumsum(0) + 1),
    inlining._OF_ITS_KIND["assign"]: ("assign", filled),
    inlining._OF_ITS_KIND["scatter"]: ("scatter", lambda: known(8).scatter(0, INDEX, 2.0) + 1),
    describing.COPIED: ("assign", copied),
    "every element is checked for being finite, and not all are read": ("exp", unread),
}


@pytest.mark.parametrize("reason", BOUNDARIES)
def test_a_kernel_boundary_has_its_op_and_reason(reason):
    op, program = BOUNDARIES[reason]
    (barrier,) = explained(program)
    assert (op, reason) in [(x.op, why) for kernel in barrier.kernels for x, why in kernel.stores]
    assert len(barrier.kernels) > 1 or reason == inlining._RESULT


def test_the_whole_text():
    rl.lazy.ir_cache.reset()
    x, before = known(8), known(8) * 2
    with rl.lazy.explain() as report:
        assert "No recorded work ran" in str(report)
        for _ in range(3):
            line = inspect.currentframe().f_lineno + 1
            y = (before + x).exp()
            y.tolist()
        pending = y + 1
    here = f"test_explain.py:{line}"
    assert str(report).splitlines() == [
        "3 barriers, 2 compiles, 3 kernels run",
        "",
        f"Barrier 1: pending data was read, in tolist at {__file__}:{line + 1}",
        "  > y.tolist()",
        "  Compiled: no cached plan has most of these ops",
        f"  1 pointwise kernel: mul (before the block); add, exp ({here})",
        f"      stores mul (before the block); exp ({here}): it is held past the barrier",
        "",
        f"Barrier 2, 2 times: pending data was read, in tolist at {__file__}:{line + 1}",
        "  > y.tolist()",
        f"  Compiled once, at add ({here}): the ops differ: it has 2 recorded calls, and the "
        "nearest plan 3, with mul here",
        f"  1 pointwise kernel: add, exp ({here})",
        f"      stores exp ({here}): it is held past the barrier",
    ]
    assert "add" in rl.lazy.debug.dump_ir([pending], "text")  # It added no barrier.


def test_a_training_loop_reads_in_a_page():
    blocks = [x for _ in range(6) for x in (rl.nn.Linear(8, 8), rl.nn.LayerNorm(8), rl.nn.GELU())]
    model = rl.nn.Sequential(*blocks)
    optimizer = rl.optim.AdamW(model.parameters())
    with rl.lazy.explain() as report:
        for _ in range(20):
            optimizer.zero_grad()
            loss = F.mse_loss(model(known(9, 8)), known(9, 8))
            line = inspect.currentframe().f_lineno - 1
            loss.backward()
            optimizer.step()
    text = str(report)
    assert len(text.splitlines()) < 60 and "19 times" in text
    assert f"linear's backward (test_explain.py:{line})" in text


def test_a_failed_check_is_told_apart_from_a_plan_that_ran():
    with rl.lazy.explain() as report:
        for offset in (0, 9):
            picked = known(8)[INDEX + offset]
            with pytest.raises(IndexError) if offset else contextlib.nullcontext():
                picked.tolist()
    assert [each.stopped for each in report.barriers] == [False, True]
    assert str(report).count("A check failed") == 1
