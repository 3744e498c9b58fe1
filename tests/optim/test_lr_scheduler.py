"""Each schedule's rates and saved state, against PyTorch."""

import copy

import numpy as np
import pytest
import torch

import rushlight as rl

# A nested SequentialLR takes a step when it is made, in both libraries.
pytestmark = pytest.mark.filterwarnings("ignore:.*lr_scheduler.step.*before")

METRICS = [5, 4, 4, 3.99, 4.5, 4.6, 3, 3.2, float("nan"), 3.1, 7, 7.1, 7, 2, 2, 2, 2, 2, 2, 2]


class Power:
    def __init__(self, base):
        self.base = base

    def __call__(self, epoch):
        return self.base**epoch


def sequence(lib, optimizer, *later):
    warm_up = lib.LinearLR(optimizer, 0.1, total_iters=3)
    return lib.SequentialLR(optimizer, [warm_up, *later], [3, 7, 11][: len(later)])


def own(lib, optimizer):
    class Harmonic(lib._LRScheduler):
        def get_lr(self):
            assert self._get_lr_called_within_step
            return [base / self._step_count for base in self.base_lrs]

    return Harmonic(optimizer)


def swa(lib):
    return (rl if lib is rl.optim.lr_scheduler else torch).optim.swa_utils


SIMPLE = {
    "lambda": lambda lib, o, **k: lib.LambdaLR(o, lambda epoch: 1 / (1 + epoch), **k),
    "lambdas": lambda lib, o, **k: lib.LambdaLR(o, [Power(0.9), lambda epoch: epoch % 3], **k),
    "step": lambda lib, o, **k: lib.StepLR(o, 3, 0.5, **k),
    "multistep": lambda lib, o, **k: lib.MultiStepLR(o, [9, 0, 5, 5], 0.5, **k),
    "exponential": lambda lib, o, **k: lib.ExponentialLR(o, 0.8, **k),
    "constant": lambda lib, o, **k: lib.ConstantLR(o, total_iters=7, **k),
    "linear": lambda lib, o, **k: lib.LinearLR(o, total_iters=8, **k),
    "linear to zero": lambda lib, o, **k: lib.LinearLR(o, 1.0, 0.0, 7, **k),
    "cosine": lambda lib, o, **k: lib.CosineAnnealingLR(o, 6, 0.01, **k),
    "multiplicative": lambda lib, o, **k: lib.MultiplicativeLR(o, [Power(0.9), Power(1.1)], **k),
    "polynomial": lambda lib, o, **k: lib.PolynomialLR(o, 14, 1.5, **k),
    "restarts": lambda lib, o, **k: lib.CosineAnnealingWarmRestarts(o, 4, **k),
    "longer restarts": lambda lib, o, **k: lib.CosineAnnealingWarmRestarts(o, 3, 2, 0.01, **k),
    "cyclic": lambda lib, o, **k: lib.CyclicLR(o, 0.1, [1, 2], 3, **k),
    "cyclic halving": lambda lib, o, **k: lib.CyclicLR(o, [0.1, 0], 1, 2, 3, "triangular2", **k),
    "cyclic fading": lambda lib, o, **k: lib.CyclicLR(o, 0.1, 1, 4, 1, "exp_range", 0.9, **k),
    "cyclic by function": lambda lib, o, **k: lib.CyclicLR(
        o, 0.1, 1, 3, scale_fn=Power(0.8), scale_mode="iterations", cycle_momentum=False, **k
    ),
    "one cycle": lambda lib, o, **k: lib.OneCycleLR(o, [1, 2], 25, **k),
    "three phases": lambda lib, o, **k: lib.OneCycleLR(
        o, 1, None, 5, 5, 0.25, "linear", max_momentum=[0.9, 0.99], three_phase=True, **k
    ),
}
SCHEDULES = SIMPLE | {
    "subclass": own,
    "chain": lambda lib, o: lib.ChainedScheduler([lib.ConstantLR(o), lib.ExponentialLR(o, 0.9)]),
    "chain first": lambda lib, o: lib.SequentialLR(
        o, [lib.ChainedScheduler([lib.ConstantLR(o), lib.StepLR(o, 2)]), lib.StepLR(o, 3)], [8]
    ),
    "warm-up then restarts": lambda lib, o: sequence(lib, o, lib.CosineAnnealingWarmRestarts(o, 4)),
    "warm-up then polynomial": lambda lib, o: sequence(lib, o, lib.PolynomialLR(o, 9, 2)),
    "swa": lambda lib, o: swa(lib).SWALR(o, [0.1, 0.5], 8),
    "linear swa": lambda lib, o: swa(lib).SWALR(o, 0.1, 7, "linear"),
    "swa at once": lambda lib, o: swa(lib).SWALR(o, 0.1, 0),
    "warm-up then cosine": lambda lib, o: sequence(lib, o, lib.CosineAnnealingLR(o, 10)),
    "sequence of four": lambda lib, o: sequence(
        lib, o, lib.ConstantLR(o, 0.5, 2), lib.LambdaLR(o, Power(0.5)), lib.StepLR(o, 2)
    ),
    "empty first turn": lambda lib, o: lib.SequentialLR(
        o, [lib.ConstantLR(o, 0.5, 0), lib.ExponentialLR(o, 0.9)], [0]
    ),
    "nested first": lambda lib, o: lib.SequentialLR(
        o, [sequence(lib, o, lib.ExponentialLR(o, 0.9)), lib.StepLR(o, 2)], [8]
    ),
    "plateau": lambda lib, o: lib.ReduceLROnPlateau(o, patience=1, threshold=0.01, eps=1e-3),
    "plateau max": lambda lib, o: lib.ReduceLROnPlateau(
        o, "max", 0.5, 1, 0.2, "abs", cooldown=2, min_lr=[0.2, 0]
    ),
}
both_libraries = pytest.mark.parametrize("library", [rl, torch], ids=["rushlight", "torch"])


def optimizer_of(library, rate=float):
    groups = [{"params": library.ones(1), "lr": rate(lr)} for lr in (1.0, 0.25)]
    return library.optim.SGD(groups)


def build(library, name, rate=float):
    return SCHEDULES[name](library.optim.lr_scheduler, optimizer_of(library, rate))


def rates(scheduler, epochs=range(20)):
    found = []
    for epoch in epochs:
        found.append([float(group["lr"]) for group in scheduler.optimizer.param_groups])
        assert [float(rate) for rate in scheduler.get_last_lr()] == found[-1]
        scheduler.optimizer.step()
        scheduler.step(*[METRICS[epoch]] * hasattr(scheduler, "patience"))
    return found


def assert_close(ours, theirs, tolerance=1e-12):
    np.testing.assert_allclose(ours, theirs, tolerance, tolerance / 100)


@pytest.mark.parametrize("name", SCHEDULES)
def test_rates_agree_with_pytorch(name):
    ours, theirs = build(rl, name), build(torch, name)
    assert_close(rates(ours), rates(theirs))
    assert ours.state_dict().keys() == theirs.state_dict().keys()
    for group, expected in zip(ours.optimizer.param_groups, theirs.optimizer.param_groups):
        assert group.keys() == expected.keys()


@pytest.mark.parametrize("name", ["cyclic halving", "one cycle", "three phases"])
@pytest.mark.parametrize("kind", ["SGD", "Adam"])
def test_cycled_momentum_agrees_with_pytorch(name, kind):
    def momentums(library):
        optimizer = getattr(library.optim, kind)([{"params": library.ones(1)} for _ in range(2)])
        scheduler, found = SIMPLE[name](library.optim.lr_scheduler, optimizer), []
        for _ in range(24):
            found.append([x.get("betas", x.get("momentum")) for x in optimizer.param_groups])
            rates(scheduler, [0])
        return found

    assert_close(momentums(rl), momentums(torch))


@pytest.mark.parametrize("name", ["restarts", "longer restarts"])
def test_warm_restarts_take_fractions_of_an_epoch(name):
    def stepped(library):
        scheduler, found = build(library, name), []
        for quarter in range(100):
            scheduler.step(quarter / 4)
            found.append([*scheduler.get_last_lr(), scheduler.last_epoch])
        return found

    assert_close(stepped(rl), stepped(torch))


@pytest.mark.parametrize("name", ["step", "cosine", "warm-up then cosine", "plateau max"])
def test_a_tensor_rate_is_changed_in_place(name):
    scheduler = build(rl, name, rl.tensor)
    rate = scheduler.optimizer.param_groups[0]["lr"]
    assert_close(rates(scheduler), rates(build(torch, name, torch.tensor)), 1e-5)
    assert scheduler.optimizer.param_groups[0]["lr"] is rate


@pytest.mark.parametrize("name", SCHEDULES)
@pytest.mark.parametrize(("source", "target"), [(rl, torch), (torch, rl)], ids=["out", "in"])
def test_a_schedule_resumes_from_the_other_librarys_state_dict(name, source, target):
    first, second = build(source, name), build(target, name)
    found = rates(first, range(5))
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    assert_close(found + rates(second, range(5, 20)), rates(build(torch, name)))


@pytest.mark.parametrize("name", SIMPLE)
def test_resuming_with_last_epoch_agrees_with_pytorch(name):
    def resumed(library):
        first = build(library, name)
        rates(first, range(5))
        return rates(SIMPLE[name](library.optim.lr_scheduler, first.optimizer, last_epoch=4))

    assert_close(resumed(rl), resumed(torch))


@pytest.mark.filterwarnings("ignore:The epoch parameter")
@pytest.mark.parametrize("name", SIMPLE)
def test_jumping_to_an_epoch_agrees_with_pytorch(name):
    def jumped(library):
        scheduler, found = build(library, name), []
        for epoch in (5, 2, 12, 0):
            scheduler.optimizer.step()
            scheduler.step(epoch)
            found += rates(scheduler, range(2))
        return found

    assert_close(jumped(rl), jumped(torch))


@pytest.mark.parametrize("name", SIMPLE)
def test_two_schedules_on_one_optimizer_combine_as_in_pytorch(name):
    def combined(library):
        first, found = build(library, name), []
        second = library.optim.lr_scheduler.ExponentialLR(first.optimizer, 0.9)
        for _ in range(16):
            first.optimizer.step()
            first.step()
            second.step()
            found.append(second.get_last_lr())
        return found

    assert_close(combined(rl), combined(torch))


@both_libraries
def test_stepping_before_the_optimizer_warns(library):
    with pytest.warns(UserWarning, match="before"):
        build(library, "step").step()


@both_libraries
@pytest.mark.parametrize(
    ("error", "call"),
    [
        (TypeError, lambda lib, o: lib.StepLR("optimizer", 1)),
        (KeyError, lambda lib, o: lib.StepLR(o, 1, last_epoch=3)),
        (ValueError, lambda lib, o: lib.LambdaLR(o, [abs])),
        (ValueError, lambda lib, o: lib.LinearLR(o, 0)),
        (ValueError, lambda lib, o: lib.LinearLR(o, 0.5, 2)),
        (ValueError, lambda lib, o: lib.ConstantLR(o, 2)),
        (ValueError, lambda lib, o: lib.SequentialLR(o, [lib.StepLR(o, 1)], [2])),
        (ValueError, lambda lib, o: lib.SequentialLR(o, [lib.ReduceLROnPlateau(o)], [])),
        (ValueError, lambda lib, o: lib.SequentialLR(o, [lib.StepLR(copy.copy(o), 1)], [])),
        (ValueError, lambda lib, o: lib.ReduceLROnPlateau(o, factor=1)),
        (ValueError, lambda lib, o: lib.ReduceLROnPlateau(o, mode="mean")),
        (ValueError, lambda lib, o: lib.ReduceLROnPlateau(o, min_lr=[0])),
        (ValueError, lambda lib, o: lib.ChainedScheduler([])),
        (ValueError, lambda lib, o: lib.ChainedScheduler([lib.ReduceLROnPlateau(o)])),
        (ValueError, lambda lib, o: lib.CosineAnnealingWarmRestarts(o, 0)),
        (ValueError, lambda lib, o: lib.CosineAnnealingWarmRestarts(o, 2).step(-1)),
        (ValueError, lambda lib, o: lib.CyclicLR(o, 0.1, 1, mode="square")),
        (ValueError, lambda lib, o: lib.OneCycleLR(o, 1)),
        (ValueError, lambda lib, o: lib.OneCycleLR(o, 1, 10, pct_start=1.5)),
        (ValueError, lambda lib, o: rates(lib.OneCycleLR(o, 1, 10), range(11))),
        (ValueError, lambda lib, o: swa(lib).SWALR(o, 0.1, -1)),
        (TypeError, lambda lib, o: lib.MultiplicativeLR(o, 0.5)),
        (NotImplementedError, lambda lib, o: lib.LRScheduler(o)),
    ],
)
def test_bad_arguments_raise(library, error, call):
    with pytest.raises(error):
        call(library.optim.lr_scheduler, optimizer_of(library))
