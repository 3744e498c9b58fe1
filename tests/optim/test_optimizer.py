"""Groups, state dicts, hooks, closures and the barriers around a step."""

import importlib
import pickle

import pytest
import torch

import rushlight as rl

both_libraries = pytest.mark.parametrize("library", [rl, torch], ids=["rushlight", "torch"])


def leaf(library=rl, **options):
    param = library.tensor([1.0, 2.0], requires_grad=True, **options)
    param.grad = library.ones_like(param)
    return param


class Descent(rl.optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {"lr": 0.5})

    @rl.no_grad()
    def step(self):
        for group in self.param_groups:
            for param in group["params"]:
                self.state[param]["calls"] = self.state[param].get("calls", 0) + 1
                param.add_(param.grad, alpha=-group["lr"])


class Doubling:
    def step(self):
        super().step()
        with rl.no_grad():
            self.param_groups[0]["params"][0].mul_(2)


class DoublingSGD(Doubling, rl.optim.SGD):
    pass


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize(
    ("make", "expected"),
    [(Descent, [0.5, 1.5]), (lambda params: DoublingSGD(params, lr=0.5), [1, 3])],
    ids=["own step", "step from a mixin"],
)
def test_a_subclass_step_ends_in_one_compiled_barrier(make, expected):
    param = leaf()
    make([param]).step()
    assert rl.lazy.metrics.counter_value("MarkStep") == 1
    assert param.tolist() == expected
    assert rl.lazy.metrics.counter_value("MarkStep") == 1


@pytest.mark.usefixtures("compiled")
def test_counting_steps_leaves_nothing_to_be_compiled():
    counts = []

    class Watched(rl.optim.Adam):
        def step(self):
            super().step()
            counts.append(self.state[param]["step"].item())

    param = leaf()
    optimizer = Watched([param])
    for _ in range(3):
        optimizer.step()
    assert counts == [1, 2, 3]
    assert rl.lazy.metrics.counter_value("MarkStep") == 3


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("in_closure", [False, True])
def test_a_bad_batch_changes_nothing(in_closure):
    def train(labels):
        param = leaf()
        optimizer = rl.optim.Adam([param], lr=0.1)
        failures = 0
        for label in labels:

            def closure(label=label):
                optimizer.zero_grad()
                (param * param)[rl.tensor([label]) + 0].sum().backward()

            try:
                optimizer.step(closure if in_closure else closure())
            except IndexError:
                failures += 1
        state = {name: value.tolist() for name, value in optimizer.state[param].items()}
        return failures, param.tolist(), state

    assert train([0, 7, 1]) == (1, *train([0, 1])[1:])


@pytest.mark.usefixtures("every_mode")
def test_a_bad_batch_raises_before_a_subclass_step_starts():
    param = leaf()
    optimizer = Descent([param])
    with pytest.raises(IndexError):
        param[rl.tensor([7]) + 0].sum().backward()
        optimizer.step()
    assert not optimizer.state
    assert param.tolist() == [1, 2]


@both_libraries
def test_a_closure_runs_with_grad_and_its_loss_is_returned(library):
    param = leaf(library)
    optimizer = library.optim.SGD([param], lr=0.25)

    def closure():
        optimizer.zero_grad()
        loss = (param * param).sum()
        loss.backward()
        return loss

    with library.no_grad():
        assert optimizer.step(closure).item() == 5
    assert param.tolist() == [0.5, 1]


@both_libraries
def test_a_step_invalidates_a_graph_that_saved_the_parameter(library):
    param = leaf(library)
    loss = (param * param).sum()
    library.optim.Adam([param]).step()
    with pytest.raises(RuntimeError, match="modified"):
        loss.backward()


@both_libraries
def test_momentum_does_not_alias_the_gradient(library):
    param = leaf(library)
    optimizer = library.optim.SGD([param], momentum=0.9)
    optimizer.step()
    grad = param.grad
    optimizer.zero_grad(set_to_none=False)
    assert param.grad is grad and grad.tolist() == [0, 0]
    assert optimizer.state[param]["momentum_buffer"].tolist() == [1, 1]
    optimizer.zero_grad()
    assert param.grad is None


@both_libraries
def test_an_added_group_takes_the_defaults_that_it_lacks(library):
    first, second = leaf(library), leaf(library)
    optimizer = library.optim.Adagrad([first], lr=0.5)
    optimizer.add_param_group({"params": second, "maximize": True})
    optimizer.step()
    assert (first.tolist(), second.tolist()) == ([0.5, 1.5], [1.5, 2.5])


def test_named_groups_save_and_print_as_in_pytorch():
    ours, theirs = (
        library.optim.AdamW(
            [{"params": [("a", leaf(library))], "tag": 1}, {"params": [("b", leaf(library))]}]
        )
        for library in (rl, torch)
    )
    assert ours.state_dict() == theirs.state_dict()
    assert repr(ours) == repr(theirs)


@both_libraries
def test_an_old_checkpoint_loads_in_the_parameters_dtype(library):
    param = leaf(library, dtype=library.float64)
    optimizer = library.optim.AdamW([param], maximize=True)
    state = {"step": 4, "exp_avg": library.ones(2), "exp_avg_sq": library.ones(2)}
    group = {"lr": 0.5, "betas": (0, 0), "eps": 0, "weight_decay": 1, "params": [0]}
    optimizer.load_state_dict({"state": {0: state}, "param_groups": [group]})
    optimizer.step()
    assert param.tolist() == [0, 0.5]
    assert optimizer.state[param]["exp_avg"].dtype is library.float64
    assert optimizer.state[param]["step"].dtype is library.float32
    assert optimizer.state[param]["step"].item() == 5
    assert (state["step"], group["params"]) == (4, [0])


def test_an_optimizer_survives_pickling():
    param = leaf()
    optimizer = rl.optim.SGD([param], lr=0.5, momentum=0.5)
    optimizer.register_step_post_hook(lambda *_: None)
    optimizer.step()
    param, optimizer = pickle.loads(pickle.dumps((param, optimizer)))
    param.grad = rl.ones(2)
    optimizer.step()
    assert param.tolist() == [-0.25, 0.75]


@both_libraries
def test_hooks_run_in_order_until_removed(library):
    optimizer, seen = library.optim.SGD([leaf(library)]), []
    replace = optimizer.register_step_pre_hook(lambda _, args, kwargs: (args, {"closure": list}))
    optimizer.register_step_post_hook(lambda *_: seen.append("stepped"))
    optimizer.register_state_dict_pre_hook(lambda _: seen.append("second"))
    optimizer.register_state_dict_pre_hook(lambda _: seen.append("first"), prepend=True)
    optimizer.register_state_dict_post_hook(lambda _, saved: saved | {"note": "loading"})
    optimizer.register_load_state_dict_pre_hook(lambda _, saved: seen.append(saved["note"]))
    optimizer.register_load_state_dict_post_hook(lambda _: seen.append("loaded"))
    assert optimizer.step() == []
    replace.remove()
    assert optimizer.step() is None
    optimizer.load_state_dict(optimizer.state_dict())
    assert seen == ["stepped", "stepped", "first", "second", "loading", "loaded"]


@both_libraries
@pytest.mark.parametrize(
    ("error", "call"),
    [
        (TypeError, lambda optim, p: optim.SGD(p)),
        (TypeError, lambda optim, p: optim.SGD([1.0])),
        (TypeError, lambda optim, p: optim.SGD([{"params": {p}}])),
        (TypeError, lambda optim, p: optim.SGD([p]).add_param_group([p])),
        (ValueError, lambda optim, p: optim.SGD([])),
        (ValueError, lambda optim, p: optim.SGD([p * 2])),
        (ValueError, lambda optim, p: optim.SGD([{"params": p}, {"params": p}])),
        (ValueError, lambda optim, p: optim.SGD([("p", p), p.detach()])),
        (ValueError, lambda optim, p: optim.SGD([("p", p)]).add_param_group({"params": p.data})),
        (ValueError, lambda optim, p: optim.SGD([p], lr=-1)),
        (ValueError, lambda optim, p: optim.SGD([p], lr=p.detach())),
        (ValueError, lambda optim, p: optim.SGD([p], nesterov=True)),
        (ValueError, lambda optim, p: optim.Adam([p], betas=(0.9, 1.0))),
        (ValueError, lambda optim, p: optim.AdamW([p], eps=float("nan"))),
        (ValueError, lambda optim, p: optim.RMSprop([p], alpha=-0.1)),
        (ValueError, lambda optim, p: optim.Adagrad([p], lr_decay=-0.1)),
        (ValueError, lambda optim, p: optim.Adadelta([p], rho=1.5)),
        (ValueError, lambda optim, p: optim.Adamax([p], betas=(1.0, 0.5))),
        (ValueError, lambda optim, p: optim.NAdam([p], momentum_decay=-1)),
        (ValueError, lambda optim, p: optim.RAdam([p], eps=-1)),
        (ValueError, lambda optim, p: optim.ASGD([p], weight_decay=-1)),
        (ValueError, lambda optim, p: optim.Rprop([p], etas=(1.1, 1.2))),
        (ValueError, lambda optim, p: optim.Adafactor([p], d=0.5)),
        (ValueError, lambda optim, p: optim.Adafactor([p], beta2_decay=0.5)),
        (ValueError, lambda optim, p: optim.Muon([p])),
        (ValueError, lambda optim, p: optim.Muon([p.data[None]], adjust_lr_fn="other")),
        (ValueError, lambda optim, p: optim.LBFGS([{"params": p}, {"params": p.data}])),
        (RuntimeError, lambda optim, p: optim.LBFGS([p], line_search_fn="x").step(p.sum)),
        (RuntimeError, lambda optim, p: optim.Adam([p], fused=True, foreach=True)),
        (NotImplementedError, lambda optim, p: optim.Optimizer([p], {}).step()),
        (
            ValueError,
            lambda optim, p: optim.SGD([p]).load_state_dict(optim.SGD([p, p.data]).state_dict()),
        ),
    ],
)
def test_bad_arguments_raise(library, error, call):
    with pytest.raises(error):
        call(library.optim, leaf(library))


@both_libraries
def test_hooks_for_every_optimizer_surround_its_own(library):
    module = importlib.import_module(f"{library.__name__}.optim.optimizer")
    optimizer, seen = library.optim.SGD([leaf(library)]), []
    optimizer.register_step_pre_hook(lambda *_: seen.append(2))
    optimizer.register_step_post_hook(lambda *_: seen.append(3))
    with (
        module.register_optimizer_step_pre_hook(lambda *_: seen.append(1)),
        module.register_optimizer_step_post_hook(lambda *_: seen.append(4)),
    ):
        optimizer.step()
    optimizer.step()
    assert seen == [1, 2, 3, 4, 2, 3]


def test_a_required_option_must_be_given():
    with pytest.raises(ValueError, match="lr"):
        rl.optim.Optimizer([leaf()], {"lr": rl.optim.optimizer.required})


def test_a_differentiable_step_is_refused():
    with pytest.raises(NotImplementedError, match="differentiable"):
        rl.optim.Adam([leaf()], differentiable=True)
    with pytest.raises(NotImplementedError, match="differentiable"):
        rl.optim.Adam([{"params": leaf(), "differentiable": True}]).step()
