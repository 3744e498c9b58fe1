"""Custom Functions. Each scenario runs on both libraries, and the outcomes are compared."""

import gc
import weakref

import pytest
import torch
from differential import assert_matches

import rushlight as rl


def define(lib, **methods):
    body = {name: staticmethod(each) for name, each in methods.items()}
    return type("Custom", (lib.autograd.Function,), body).apply


def saving_exp(lib, finish=lambda result: result):
    def forward(ctx, x):
        result = finish(x.exp())
        ctx.save_for_backward(result, x, None)
        return result

    return define(lib, forward=forward, backward=lambda ctx, grad: grad * ctx.saved_tensors[0])


def doubling_in_place(lib):
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    return define(lib, forward=forward, backward=lambda ctx, grad: grad * 2)


def reversing_gradient(lib):
    return define(lib, forward=lambda ctx, x: x, backward=lambda ctx, grad: -grad)


def second_derivative_through_a_saved_view(lib, x):
    y = saving_exp(lib, lambda result: result.view(3))(x)
    (first,) = lib.autograd.grad(y.sum(), x, create_graph=True)
    return first, lib.autograd.grad(first.sum(), x)


def dirty_view(lib, x):
    y = x * 1
    part = y[1:]
    return doubling_in_place(lib)(part) is part, y._version, lib.autograd.grad(y.dot(y), x)


def input_returned_as_it_is(lib, x):
    y = reversing_gradient(lib)(x)
    with lib.no_grad():
        untracked = reversing_gradient(lib)(x)
    return y is x, untracked, lib.autograd.grad(y.dot(y), x)


def unused_and_constant_outputs(lib, x):
    seen = []

    def forward(ctx, x):
        constant = x * 3
        ctx.mark_non_differentiable(constant)
        ctx.note = "kept"
        return x * 1, "text", x.long(), x * 2, constant

    def backward(ctx, *grads):
        seen.extend(grads)
        return grads[0]

    outputs = define(lib, forward=forward, backward=backward)(x)
    return outputs, outputs[0].grad_fn.note, lib.autograd.grad(outputs[0].dot(x), x), seen


def keyword_and_default_arguments(lib, x):
    scale = define(
        lib,
        forward=lambda x, factor=2: x * factor,
        setup_context=lambda ctx, inputs, output: setattr(ctx, "factor", inputs[1]),
        backward=lambda ctx, grad: (grad * ctx.factor, None),
    )
    return lib.autograd.grad((scale(x) + scale(x=x, factor=5)).sum(), x)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize(
    "scenario",
    [
        second_derivative_through_a_saved_view,
        dirty_view,
        input_returned_as_it_is,
        unused_and_constant_outputs,
        keyword_and_default_arguments,
    ],
)
def test_result_is_pytorchs(scenario):
    assert_matches(
        *(scenario(lib, lib.tensor([1.0, 2.0, 3.0], requires_grad=True)) for lib in (rl, torch))
    )


def dirty_leaf(lib, x):
    doubling_in_place(lib)(x)


def saved_output_overwritten(lib, x):
    saving_exp(lib)(x).add_(1).sum().backward()


def backward_twice(lib, x):
    total = saving_exp(lib)(x).sum()
    total.backward()
    total.backward()


def source_of_a_returned_input_overwritten(lib, x):
    y = x * 1
    alias = reversing_gradient(lib)(y)
    y.mul_(2)
    alias.sum().backward()


def gradient_of_the_wrong_shape(lib, x):
    define(lib, forward=lambda ctx, x: x * 1, backward=lambda ctx, g: g[:2])(x).sum().backward()


def too_many_gradients(lib, x):
    define(lib, forward=lambda ctx, x: x * 1, backward=lambda ctx, g: (g, g))(x).sum().backward()


@pytest.mark.parametrize("lib", [rl, torch], ids=["rushlight", "torch"])
@pytest.mark.parametrize(
    "misuse",
    [
        dirty_leaf,
        saved_output_overwritten,
        backward_twice,
        source_of_a_returned_input_overwritten,
        gradient_of_the_wrong_shape,
        too_many_gradients,
    ],
)
def test_misuse_raises(misuse, lib):
    with pytest.raises(RuntimeError):
        misuse(lib, lib.ones(3, requires_grad=True))


@pytest.mark.parametrize("function", [saving_exp(rl), rl.exp, lambda x: x.clone()[1:].exp_()])
def test_a_saved_output_makes_no_cycle(function):
    gc.disable()
    try:
        output = function(rl.ones(3, requires_grad=True))
        output.retain_grad()
        references = [weakref.ref(output), weakref.ref(output.grad_fn)]
        del output
        assert [each() for each in references] == [None, None]
    finally:
        gc.enable()
