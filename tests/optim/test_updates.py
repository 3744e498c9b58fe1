"""Each optimizer's arithmetic, against PyTorch."""

import copy

import numpy as np
import pytest
import torch
from counting import counted, fallbacks
from oracle import both_raise

import rushlight as rl

CASES = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "maximize": True, "foreach": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.0, 0.5), "eps": 1e-2, "weight_decay": 0.1, "maximize": True}),
    ("Adam", {"amsgrad": True, "weight_decay": 0.2, "decoupled_weight_decay": True}),
    ("AdamW", {}),
    ("AdamW", {"betas": (0.8, 0.6), "amsgrad": True, "weight_decay": 0.3, "fused": True}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.9, "eps": 1e-2, "momentum": 0.5, "weight_decay": 0.1}),
    ("RMSprop", {"alpha": 0.4, "centered": True, "maximize": True}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.2, "weight_decay": 0.1, "initial_accumulator_value": 0.5}),
    ("Adagrad", {"eps": 1e-2, "maximize": True}),
    ("Adadelta", {}),
    ("Adadelta", {"rho": 0.5, "eps": 1e-2, "weight_decay": 0.1, "maximize": True}),
    ("Adamax", {"foreach": True}),
    ("Adamax", {"betas": (0.3, 0.5), "eps": 1e-2, "weight_decay": 0.1, "maximize": True}),
    ("NAdam", {"weight_decay": 0.2, "decoupled_weight_decay": True}),
    ("NAdam", {"betas": (0.7, 0.5), "momentum_decay": 2, "weight_decay": 0.1, "maximize": True}),
    ("RAdam", {"weight_decay": 0.2, "decoupled_weight_decay": True}),
    ("RAdam", {"betas": (0.7, 0.9), "eps": 1e-2, "weight_decay": 0.1, "maximize": True}),
    ("ASGD", {}),
    ("ASGD", {"lambd": 0.1, "alpha": 0.5, "t0": 1, "weight_decay": 0.1, "maximize": True}),
    ("Rprop", {}),
    ("Rprop", {"etas": (0.25, 2), "step_sizes": (0.02, 0.15), "maximize": True}),
    ("Adafactor", {}),
    ("Adafactor", {"eps": (0.5, 2), "d": 1.1, "beta2_decay": -0.5, "weight_decay": 0.1}),
]
every_case = pytest.mark.parametrize(("name", "options"), CASES, ids=str)
every_optimizer = pytest.mark.parametrize(
    ("name", "options"), [CASES[at] for at in (1, 4, 6, 9, 12, *range(15, len(CASES), 2))], ids=str
)
RATES = [0.1, 0.05, 0, 1, 0.02, np.float32(0.25).item()]


def draw(library, seed, shape, dtype):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape)
    if dtype.startswith("complex"):
        values = values + 1j * rng.standard_normal(shape)
    return library.tensor(np.asarray(values)).to(getattr(library, dtype))


def build(library, name, options, dtype="float32", shapes=((3, 7), (5,), ())):
    params = [draw(library, at, shape, dtype).requires_grad_() for at, shape in enumerate(shapes)]
    groups = [{"params": params[:1]}, {"params": params[1:], "lr": 0.03}]
    return params, getattr(library.optim, name)(groups, **options)


def advance(library, params, optimizer, steps):
    for step in steps:
        optimizer.param_groups[0]["lr"] = RATES[step]
        for at, param in enumerate(params):
            skipped = (step, at) in [(0, 2), (3, 1)]  # So that the step counts differ.
            dtype = str(param.dtype).rpartition(".")[2]
            param.grad = None if skipped else draw(library, [step, at], tuple(param.shape), dtype)
        optimizer.step()


def trained(library, name, options, steps=range(6), **kind):
    params, optimizer = build(library, name, options, **kind)
    advance(library, params, optimizer, steps)
    return params, optimizer


def contents(params, optimizer):
    found = dict(enumerate(params))
    for at, state in optimizer.state_dict()["state"].items():
        found |= {(at, name): value for name, value in state.items()}
    return found


def assert_agree(ours, theirs, tolerance=2e-6):
    assert ours[1].state_dict()["param_groups"] == theirs[1].state_dict()["param_groups"]
    ours, theirs = contents(*ours), contents(*theirs)
    assert ours.keys() == theirs.keys()
    for key, expected in theirs.items():
        assert str(ours[key].dtype).split(".")[1] == str(expected.dtype).split(".")[1]
        assert tuple(ours[key].shape) == tuple(expected.shape)
        np.testing.assert_allclose(
            ours[key].tolist(), expected.tolist(), tolerance, tolerance, err_msg=str(key)
        )


def converted(state_dict, library):
    state = {
        at: {name: library.tensor(value.tolist()) for name, value in each.items()}
        for at, each in state_dict["state"].items()
    }
    return state_dict | {"state": state}


@every_case
@pytest.mark.usefixtures("every_mode")
def test_updates_agree_with_pytorch(name, options):
    assert_agree(trained(rl, name, options), trained(torch, name, options))


@every_optimizer
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float64", 1e-14), ("complex64", 2e-6), ("bfloat16", 2**-5)]
)
@pytest.mark.usefixtures("every_mode")
def test_other_dtypes_agree_with_pytorch(name, options, dtype, tolerance):
    kind = {"dtype": dtype, "shapes": ((3, 7), (5,))}
    if (name, dtype) == ("Adafactor", "complex64"):
        both_raise(RuntimeError, lambda library: trained(library, name, options, **kind))
        return
    ours, theirs = (trained(library, name, options, **kind) for library in (rl, torch))
    assert_agree(ours, theirs, tolerance)


@every_optimizer
@pytest.mark.parametrize(("source", "target"), [(rl, torch), (torch, rl)], ids=["out", "in"])
def test_training_resumes_from_the_other_librarys_state_dict(name, options, source, target):
    params, optimizer = trained(source, name, options, range(3))
    resumed = [target.tensor(param.tolist(), requires_grad=True) for param in params]
    fresh = getattr(target.optim, name)([{"params": resumed[:1]}, {"params": resumed[1:]}])
    fresh.load_state_dict(converted(optimizer.state_dict(), target))
    advance(target, resumed, fresh, range(3, 6))
    assert_agree((resumed, fresh), trained(torch, name, options))


@every_optimizer
def test_a_copy_carries_on_independently(name, options):
    original = trained(rl, name, options, range(3))
    duplicate = copy.deepcopy(original)
    advance(rl, *duplicate, range(3, 6))
    assert_agree(duplicate, trained(torch, name, options))
    assert_agree(original, trained(torch, name, options, range(3)))


@every_optimizer
@pytest.mark.usefixtures("every_mode")
def test_state_is_updated_in_place(name, options):
    params, optimizer = trained(rl, name, options, range(2))
    views = {key: value.view(-1) for key, value in contents(params, optimizer).items()}
    advance(rl, params, optimizer, range(2, 6))
    for key, value in contents(params, optimizer).items():
        assert views[key].tolist() == value.flatten().tolist()


# Adafactor has sums, whose order differs between the two paths.
@pytest.mark.parametrize(("name", "options"), [x for x in CASES if x[0] != "Adafactor"], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_eager_and_compiled_updates_have_the_same_bits(name, options, dtype):
    results = []
    for mode in ("eager", "compiled"):
        with rl.lazy.mode(mode):
            found = contents(*trained(rl, name, options, dtype=dtype, shapes=((67, 71), (5,))))
            results.append({key: x.detach().float().numpy().tobytes() for key, x in found.items()})
    assert [key for key in results[0] if results[0][key] != results[1][key]] == []


@every_optimizer
@pytest.mark.usefixtures("every_mode")
def test_a_transposed_parameter_and_a_tensor_rate_agree_with_pytorch(name, options):
    results = []
    for library in (rl, torch):
        param = draw(library, 0, (3, 4), "float32").t().requires_grad_()
        optimizer = getattr(library.optim, name)([param], library.tensor(0.125), **options)
        for _ in range(3):
            optimizer.zero_grad()
            (param * param).sum().backward()
            optimizer.step()
        results.append(param.tolist())
        assert param.stride() == (1, 4)
    np.testing.assert_allclose(*results, 2e-6, 2e-6)


@every_optimizer
@pytest.mark.parametrize("mode", ["auto", "compiled"])
def test_a_warm_step_with_a_new_rate_compiles_nothing(name, options, mode):
    with rl.lazy.mode(mode):
        inputs = draw(rl, 9, (8, 80), "float32")
        (weight, bias), optimizer = build(rl, name, options, shapes=((80, 64), (64,)))

        def step(lr):
            for group in optimizer.param_groups:
                group["lr"] = lr
            optimizer.zero_grad()
            (inputs @ weight + bias).tanh().mean().backward()
            optimizer.step()

        for _ in range(3):
            step(0.01)
        rl.lazy.metrics.reset()
        for lr in [*RATES, np.float64(0.3)]:
            step(lr)
    bumped = rl.lazy.metrics.counter_names()
    assert rl.lazy.metrics.counter_value("MarkStep") == len(RATES) + 1
    assert not {"UncachedCompile", "KernelCompile"} & set(bumped)
    assert not [counter for counter in bumped if counter.startswith("aten::")]


@pytest.mark.usefixtures("every_mode")
def test_adafactor_factors_the_last_two_dims():
    kind = {"shapes": ((2, 3, 4), (1, 5))}
    assert_agree(*(trained(lib, "Adafactor", {"maximize": True}, **kind) for lib in (rl, torch)))


MATRICES = {"shapes": ((3, 7), (9, 4))}


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize(
    "options",
    [{}, {"nesterov": False, "momentum": 0.5, "adjust_lr_fn": "match_rms_adamw", "ns_steps": 3}],
    ids=str,
)
def test_muon_agrees_with_pytorch_to_the_precision_of_bfloat16(options):
    ours, theirs = (trained(lib, "Muon", options, range(2), **MATRICES) for lib in (rl, torch))
    assert_agree(ours, theirs, 2**-8)


@pytest.mark.parametrize(("source", "target"), [(rl, torch), (torch, rl)], ids=["out", "in"])
def test_muon_resumes_from_the_other_librarys_state_dict(source, target):
    params, optimizer = trained(source, "Muon", {"momentum": 0.7}, range(1), **MATRICES)
    resumed = [target.tensor(param.tolist(), requires_grad=True) for param in params]
    fresh = target.optim.Muon([{"params": resumed[:1]}, {"params": resumed[1:]}])
    fresh.load_state_dict(converted(optimizer.state_dict(), target))
    advance(target, resumed, fresh, [1])
    expected = trained(torch, "Muon", {"momentum": 0.7}, range(2), **MATRICES)
    assert_agree((resumed, fresh), expected, 2**-8)


def test_a_warm_step_of_muon_compiles_nothing(compiled):
    params, optimizer = trained(rl, "Muon", {}, range(2), **MATRICES)
    with counted() as counts:
        advance(rl, params, optimizer, [4, 5])
    assert counts["MarkStep"] == 2
    assert not counts["UncachedCompile"] and not fallbacks(counts)


def written_by_hand(library, params):
    class Own(library.optim.Optimizer):
        def step(self):
            (group,) = self.param_groups
            for p in group["params"]:
                grad, state = p.grad.data, self.state[p]
                if len(state) == 0:
                    state.update(step=0, m=library.zeros_like(p.data), v=library.zeros_like(p.data))
                state["step"] += 1
                state["m"].mul_(0.9).add_(grad, alpha=0.1)
                state["v"].mul_(0.99).addcmul_(grad, grad, value=0.01)
                denominator = (state["v"].sqrt() / (1 - 0.99 ** state["step"]) ** 0.5).add_(1e-8)
                p.data.mul_(1 - group["lr"] * 0.1)
                p.data.addcdiv_(state["m"], denominator, value=-group["lr"] / state["step"])

    return Own(params, {"lr": 0.1})


def test_an_optimizer_written_with_in_place_ops_is_one_kernel_for_each_parameter():
    results = []
    for library in (torch, rl):
        params = [draw(library, n, (n, 70), "float32").requires_grad_() for n in (80, 90)]
        optimizer = written_by_hand(library, params)
        advance(library, params, optimizer, range(3))
        with counted() as counts:
            advance(library, params, optimizer, [4, 5])
        results.append(np.concatenate([param.tolist() for param in params]))
    np.testing.assert_allclose(*results, 2e-6, 2e-6)
    assert counts["MarkStep"] == 2
    assert counts["KernelLaunch"] <= 2 * len(params)
    assert not counts["UncachedCompile"] and not fallbacks(counts)
