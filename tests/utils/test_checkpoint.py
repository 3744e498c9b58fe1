"""A checkpoint changes no gradient, and keeps no activation."""

import contextlib
import functools
import tracemalloc

import pytest
import torch
import torch.utils.checkpoint
from counting import counted
from oracle import agree, assert_values, both_raise, floats
from support import run_python

import rushlight as rl
from rushlight.utils.checkpoint import CheckpointError, checkpoint

both_forms = pytest.mark.parametrize("reentrant", [False, True])
both_libraries = pytest.mark.parametrize("library", [rl, torch], ids=["rushlight", "torch"])


def saver(library, reentrant=False, **options):
    return functools.partial(
        library.utils.checkpoint.checkpoint, use_reentrant=reentrant, **options
    )


def leaf(library, *shape):
    return library.tensor(floats(*shape), requires_grad=True)


def plainly(function, *args):
    return function(*args)


def nested(run, x, weight):
    def inner(x, scale):
        return (x @ weight * scale).sin().relu_()

    def outer(x):
        hidden = run(inner, x.exp(), 0.5) @ weight
        return run(inner, hidden.cos(), 2), "label", hidden.argmax(), hidden[0] * 2

    first, _, _, second = run(outer, x)
    return (first * second).sum()


@both_forms
@pytest.mark.usefixtures("every_mode")
def test_nested_checkpoints_give_pytorchs_gradients(reentrant):
    def grads(library, x, weight):
        x, weight = x.requires_grad_(), weight.requires_grad_()
        loss = nested(saver(library, reentrant), x, weight)
        loss.backward(retain_graph=True)
        loss.backward()
        return loss, x.grad, weight.grad

    agree(grads, floats(2, 3), floats(3, 3), tolerance=2e-5)


@pytest.mark.usefixtures("every_mode")
def test_keywords_and_second_derivatives_agree_with_pytorch():
    def slope(library, x, y):
        result = saver(library)(lambda a, *, b: {"out": (a["in"] * b).sin().exp()}, {"in": x}, b=y)
        return library.autograd.grad(result["out"].sum(), (x, y), create_graph=True)

    agree(slope, floats(2, 3), floats(3), grad=True, tolerance=2e-5)


@pytest.mark.parametrize("early_stop", [False, True])
def test_a_backward_pass_inside_a_checkpoint_agrees_with_pytorch(early_stop):
    def penalty(library, x):
        def inner(x):
            return library.autograd.grad(x.sin().exp().sum(), x, create_graph=True)[0].cos()

        return saver(library, early_stop=early_stop)(inner, x)

    agree(penalty, floats(3), grad=True, tolerance=2e-6)


@both_forms
@pytest.mark.usefixtures("every_mode")
def test_dropout_repeats_and_later_draws_are_undisturbed(reentrant):
    def outcome(run):
        rl.manual_seed(0)
        x = leaf(rl, 50)
        y = run(lambda x: rl.nn.functional.dropout(x.sin()) * rl.rand(50), x)
        between = rl.rand(2)
        y.sum().backward()
        return [each.tolist() for each in (y, x.grad, between, rl.rand(2))]

    assert outcome(saver(rl, reentrant)) == outcome(plainly)
    assert outcome(saver(rl, reentrant, preserve_rng_state=False))[1] != outcome(plainly)[1]


@both_forms
@pytest.mark.parametrize("segments", [1, 2, 3])
def test_a_sequence_agrees_with_pytorch(reentrant, segments):
    def grads(library, x):
        library.manual_seed(0)
        nn = library.nn
        model = nn.Sequential(
            *(nn.Linear(3, 3), nn.Tanh(), nn.BatchNorm1d(3), nn.Linear(3, 3), nn.ReLU(True)),
            *(nn.Linear(3, 3), nn.Sigmoid()),
        )
        run = library.utils.checkpoint.checkpoint_sequential
        run(model, segments, x.requires_grad_(), use_reentrant=reentrant).sum().backward()
        return x.grad, *(param.grad for param in model.parameters()), *model.buffers()

    agree(grads, floats(5, 3), tolerance=2e-5)


@both_forms
@pytest.mark.parametrize("forward_is_mixed", [False, True])
def test_the_second_run_has_the_first_ones_autocast_state(reentrant, forward_is_mixed):
    def square(x):
        seen.append((rl.is_autocast_enabled("cpu"), rl.get_autocast_dtype("cpu"), (x @ x).dtype))
        return (x @ x).sin()

    seen = []
    with rl.autocast("cpu", rl.float16, enabled=forward_is_mixed):
        y = saver(rl, reentrant)(square, leaf(rl, 2, 2))
    with rl.autocast("cpu", enabled=not forward_is_mixed):
        y.sum().backward()
        assert rl.is_autocast_enabled("cpu") != forward_is_mixed
    first, second = seen
    assert first == second and first[:2] == (forward_is_mixed, rl.float16)


def deep(x):
    for _ in range(8):
        x = x.sin()
    return x


@both_forms
def test_activations_are_not_held_between_the_passes(reentrant):
    def held(run):
        x = leaf(rl, 2**18)
        tracemalloc.start()
        try:
            y = run(deep, x)
            return round(tracemalloc.get_traced_memory()[0] / x.nbytes), y
        finally:
            tracemalloc.stop()

    with rl.lazy.mode("eager"):
        assert (held(plainly)[0], held(saver(rl, reentrant))[0]) == (8, 1)


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_compiled_step_needs_less_memory_at_its_peak(reentrant):
    source = """
        import tracemalloc
        import rushlight as rl
        from rushlight.utils.checkpoint import checkpoint

        def block(x):
            for _ in range(6):
                x = (x @ weight).tanh()
            return x

        weight, x = rl.eye(16).requires_grad_(), rl.ones(2**17, 16, requires_grad=True)
        tracemalloc.start()
        for _ in range(6):
            x = {}
        x.sum().backward()
        weight.grad.tolist()
        print(tracemalloc.get_traced_memory()[1] / x.nbytes)
    """
    peak = float(run_python(source.format(f"checkpoint(block, x, use_reentrant={reentrant})")))
    assert 6 <= peak < 27  # There are 36 activations.


@both_forms
def test_a_warm_step_compiles_nothing(compiled, reentrant):
    x = leaf(rl, 5)
    for _ in range(3):
        with counted() as counts:
            saver(rl, reentrant)(deep, x).sum().backward()
    assert counts["MarkStep"] and not counts["UncachedCompile"]


@both_libraries
@pytest.mark.parametrize(("early_stop", "expected"), [(True, "abcab"), (False, "abcabc")])
def test_the_second_run_happens_once_and_stops_early(library, early_stop, expected):
    def function(x):
        seen.append("a")
        x = x.sin()
        seen.append("b")
        x = x.exp()
        seen.append("c")
        return x + 1

    seen = []
    with library.utils.checkpoint.set_checkpoint_early_stop(early_stop):
        y = saver(library)(function, leaf(library, 2))
    y.sum().backward()
    assert "".join(seen) == expected


@both_libraries
def test_each_run_has_its_own_context(library):
    @contextlib.contextmanager
    def noted(name):
        seen.append(name)
        yield

    seen = []
    run = saver(library, context_fn=lambda: (noted("first"), noted("second")))
    run(deep, leaf(library, 2)).sum().backward()
    assert seen == ["first", "second"]


def test_a_later_write_inside_does_not_reach_a_saved_tensor():
    x = leaf(rl, 3)
    saver(rl)(lambda x: x.exp().add_(1).sin(), x).sum().backward()
    assert_values(x.grad, (x.exp() + 1).cos() * x.exp(), 1e-6)


@both_forms
def test_a_changed_input_raises(reentrant):
    def program(library):
        x = leaf(library, 3) * 2
        y = saver(library, reentrant)(deep, x)
        x.add_(1)
        y.sum().backward()

    both_raise(RuntimeError, program)


@pytest.mark.parametrize("second", [lambda x: x[:1].sin().sin(), rl.sin], ids=["sizes", "count"])
def test_a_second_run_that_differs_raises(second):
    runs = iter([lambda x: x.sin().sin(), second])
    y = checkpoint(lambda x: next(runs)(x), leaf(rl, 3), use_reentrant=False)
    with pytest.raises(CheckpointError, match="ran again"):
        y.sum().backward()


@both_libraries
def test_the_reentrant_form_says_what_it_cannot_do(library):
    x, run = leaf(library, 3), saver(library, True)
    with pytest.raises(RuntimeError, match="use_reentrant"):
        library.autograd.grad(run(deep, x).sum(), x)
    with pytest.raises(ValueError, match="scale"):
        run(deep, x, scale=2)
    with pytest.warns(UserWarning, match="grad"):
        run(deep, x.detach())
    with pytest.warns(UserWarning, match="use_reentrant"):
        library.utils.checkpoint.checkpoint(deep, x)
