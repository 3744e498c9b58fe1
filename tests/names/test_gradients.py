"""A gradient has its tensor's names wherever it can be seen, and one handed in must match them."""

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight.autograd import Function, functional, grad
from rushlight.utils.checkpoint import checkpoint

HW, NONE = ("H", "W"), (None, None)


def values(*shape):
    return rl.tensor(np.cos(np.arange(np.prod(shape)) + 1.0).reshape(shape))


def leaf(names=HW):
    return values(3, 3).rename_(*names).requires_grad_()


def check(tensor, names, expected):
    assert tensor.names == names
    np.testing.assert_allclose(tensor.detach().numpy(), np.broadcast_to(expected, tensor.shape))


X = values(3, 3).numpy()


def test_each_tensor_gets_its_own_names(every_mode):
    x, plain = leaf(), leaf(NONE)
    middle = (x * plain).t()
    middle.retain_grad()
    for count in (1, 2):
        middle.rename("A", "B").sum().backward(retain_graph=True)
        check(x.grad, HW, count * X)
        check(plain.grad, NONE, count * X)
        check(middle.grad, ("W", "H"), count)


def test_backward_fills_chosen_inputs():
    x = leaf()
    middle = 2 * x
    (middle * middle).sum().backward(inputs=[middle])
    check(middle.grad, HW, 4 * X)
    assert x.grad is None


def test_higher_orders(every_mode):
    x = leaf()
    (first,) = grad((x.t() ** 4).sum(), x, create_graph=True)
    (second,) = grad(first.sum("H").sum("W"), x, create_graph=True)
    check(first, HW, 4 * X**3)
    check(second, HW, 12 * X**2)
    check(grad(second.sum(), x)[0], HW, 24 * X)


def test_a_graph_that_is_asked_for_under_no_grad_is_kept():
    x = leaf()
    loss = (x**3).sum()
    with rl.no_grad():
        (first,) = grad(loss, x, create_graph=True)
    check(grad(first.sum(), x)[0], HW, 6 * X)


def test_a_product_whose_derivative_would_repeat_a_name():
    x, y = leaf(("N", "K")), leaf(("N", "M"))
    (x @ y).sum().backward()
    check(x.grad, ("N", "K"), X.sum(1))
    check(y.grad, ("N", "M"), X.sum(0)[:, None])


def test_unused_and_batched_gradients():
    x, unused = leaf(), leaf(("A", None))
    check(grad(x.sum(), [x, unused], materialize_grads=True)[1], ("A", None), 0)
    seeds = rl.ones(2, 3, 3, dtype=x.dtype, names=("S", *HW))
    check(grad(2 * x, x, seeds, is_grads_batched=True)[0], ("S", *HW), 2)
    with pytest.raises(RuntimeError, match="'H' and 'W'"):
        grad(2 * x, x, seeds.mT, is_grads_batched=True)


def test_gradients_handed_in_must_match():
    x, swapped = leaf(), values(3, 3).rename("W", "H")
    for give in (x.backward, lambda g: grad(2 * x, x, g), lambda g: setattr(x, "grad", g)):
        with pytest.raises(RuntimeError, match=r"\(H=3, W=3\) and \(W=3, H=3\)"):
            give(swapped)
        assert x.grad is None
    x.grad = given = values(3, 3)
    assert (x.grad.names, given.names) == (HW, NONE)
    plain = leaf(NONE)
    plain.backward(swapped)
    check(plain.grad, NONE, X)


def test_tensor_hooks():
    x, seen = leaf(), []
    middle = x.t()
    for each in (middle, x):
        each.register_hook(lambda g: seen.append(g.names) or g * g.sum("H", keepdim=True))
    x.register_post_accumulate_grad_hook(lambda t: seen.append(t.grad.sum("H").names))
    rl.autograd.graph.register_multi_grad_hook([x, middle], lambda gs: seen.append(gs[1].names))
    middle.sum().backward()
    assert seen == [("W", "H"), HW, ("W", "H"), ("W",)]
    check(x.grad, HW, 27)


def test_node_hooks():
    x, seen = leaf(), []
    y = x.t()
    y.grad_fn.register_prehook(lambda outputs: seen.append(outputs[0].names))
    y.grad_fn.register_hook(lambda inputs, outputs: seen.extend(g.names for g in inputs + outputs))
    y.sum().backward()
    assert seen == [("W", "H"), HW, ("W", "H")]


@pytest.mark.parametrize(
    "register",
    [
        lambda y: y.register_hook(lambda g: g.t()),
        lambda y: y.grad_fn.register_prehook(lambda outputs: (outputs[0].t(),)),
        lambda y: y.grad_fn.register_hook(lambda inputs, outputs: (inputs[0].t(),)),
    ],
)
def test_a_hook_cannot_return_a_transposed_gradient(register):
    y = leaf().exp()
    register(y)
    with pytest.raises(RuntimeError, match=r"a hook.*'H' and 'W'"):
        y.sum().backward()


def test_module_hooks():
    layer, seen = nn.Linear(3, 3, dtype=rl.float64, out_name="O"), []
    layer.register_full_backward_pre_hook(lambda _, outputs: seen.append(outputs[0].names))
    layer.register_full_backward_hook(lambda _, ins, outs: seen.extend(g.names for g in ins + outs))
    layer(leaf()).sum("O").sum().backward()
    assert seen == [("H", "O"), HW, ("H", "O")]
    assert layer.weight.grad.names == NONE
    layer.register_full_backward_hook(lambda _, ins, outs: (ins[0].t(),))
    with pytest.raises(RuntimeError, match="'H' and 'W'"):
        layer(leaf()).sum().backward()


def test_hooks_on_saved_tensors_can_use_names():
    x = leaf()
    with rl.autograd.graph.saved_tensors_hooks(
        lambda saved: saved.detach().permute("W", "H"), lambda packed: packed.permute("H", "W")
    ):
        y = x.sin()
    y.sum().backward()
    check(x.grad, HW, np.cos(X))


class RowSquares(Function):
    @staticmethod
    def forward(ctx, x, flips=False):
        ctx.save_for_backward(x)
        ctx.flips = flips
        return (x * x).sum("W"), x.sum("H")

    @staticmethod
    def backward(ctx, by_rows, by_columns):
        (x,) = ctx.saved_tensors
        result = 2 * x * by_rows.align_as(x) + by_columns.align_as(x)
        return result.t() if ctx.flips else result, None


def test_custom_functions(every_mode):
    x = leaf()
    rows, columns = RowSquares.apply(2 * x, False)
    assert (rows.names, columns.names) == (("H",), ("W",))
    (first,) = grad(rows.sum(), x, create_graph=True)
    check(first, HW, 8 * X)
    check(grad(first.sum(), x)[0], HW, 8)
    with pytest.raises(RuntimeError, match=r"RowSquaresBackward.*'H' and 'W'"):
        RowSquares.apply(x, True)[0].sum().backward()


def test_a_custom_backward_sees_the_names_that_forward_saw():
    x = leaf()
    rows, _ = RowSquares.apply(x, False)
    x.rename_("A", "B")
    rows.rename_("R").sum().backward()
    check(x.grad, ("A", "B"), 2 * X)


def test_a_custom_backward_can_differentiate_what_was_saved():
    class Sine(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.sin()

        @staticmethod
        def backward(ctx, upstream):
            (x,) = ctx.saved_tensors
            with rl.enable_grad():
                return grad(x.sin(), x, upstream)

    x = leaf()
    Sine.apply(2 * x).sum().backward()
    check(x.grad, HW, 2 * np.cos(2 * X))


def test_a_custom_function_that_writes_to_a_view():
    class Double(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(2)

        @staticmethod
        def backward(ctx, upstream):
            return 2 * upstream.align_to("W")

    x = leaf()
    y = x.clone()
    Double.apply(y[0])
    for found, expected in zip(grad(y.sum(), [x, y]), ([[2], [1], [1]], 1)):
        check(found, HW, expected)


@pytest.mark.parametrize(
    "write",
    [
        lambda y: y.mul_(2),
        lambda y: y.copy_(2 * y),
        lambda y: y.t().mul_(2),
        lambda y: y.rename("A", "B").mul_(2),
        lambda y: y.__setitem__(..., 2 * y),
        lambda y: y.__setitem__({"H": [0, 1, 2]}, 2 * y),
        lambda y: [y[at].mul_(2) for at in range(3)],
    ],
)
def test_a_write_keeps_the_names_of_gradients(write):
    x, seen = leaf(), []
    y = x.clone()
    row = y[0]
    write(y)
    y.register_hook(lambda g: seen.append(g.names))
    by_x, by_y, by_row = grad(y.sum() + 0 * row.sum(), [x, y, row])
    check(by_x, HW, 2)
    check(by_y, HW, 1)
    check(by_row, ("W",), 0)
    assert seen == [HW]
    with pytest.raises(RuntimeError, match="'H' and 'W'"):
        y.backward(values(3, 3).rename("W", "H"))


def test_a_write_gives_a_named_buffer_a_history():
    x, buffer = leaf(), rl.zeros(2, 3, dtype=rl.float64, names=("T", "W"))
    buffer[0] = x[1]
    check(grad(buffer.sum(), buffer)[0], ("T", "W"), 1)


def test_renaming_after_recording():
    x = leaf()
    middle = 2 * x
    loss = (middle * middle).sum()
    loss.backward(retain_graph=True)
    x.rename_("A", "B")
    middle.names = None
    assert x.grad.names == ("A", "B")
    by_x, by_middle = grad(loss, [x, middle])
    check(by_x, ("A", "B"), 8 * X)
    check(by_middle, NONE, 4 * X)


@pytest.mark.filterwarnings("ignore:no input of this checkpoint")  # The inner one, at first.
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_run_again_with_names(reentrant, every_mode):
    def inner(x):
        return x.softmax("H").align_to("W", "H").sin()

    def outer(x):
        return checkpoint(inner, x.exp(), use_reentrant=reentrant).cos().sum("W")

    x, reference = leaf(), leaf()
    result = checkpoint(outer, 2 * x, use_reentrant=reentrant)
    assert result.names == ("H",)
    result.sum().backward()
    inner((2 * reference).exp()).cos().sum().backward()
    check(x.grad, HW, reference.grad.numpy())


def test_gradcheck():
    def function(x):
        return x.softmax("H").align_to("W", "H"), RowSquares.apply(x, False)[0]

    assert rl.autograd.gradcheck(function, leaf())
    assert rl.autograd.gradgradcheck(function, leaf(), gen_non_contig_grad_outputs=True)


def test_functional_products():
    x, ones = leaf(), rl.ones(3, 3, dtype=rl.float64)

    def rows(x):
        return (x**3).sum("W").rename("R")

    check(functional.vjp(rows, x, ones[0].rename("R"))[1], HW, 3 * X**2)
    check(functional.jvp(rows, x, ones)[1], ("R",), 3 * (X**2).sum(1))
    for product in (functional.vhp, functional.hvp):
        check(product(lambda x: rows(x).sum(), x, ones.rename(*HW))[1], HW, 6 * X)
        check(product(lambda x: x.sum(), x, ones)[1], HW, 0)
        with pytest.raises(RuntimeError, match="'H' and 'W'"):
            product(lambda x: rows(x).sum(), x, ones.rename("W", "H"))


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_jacobian_has_the_outputs_names_and_then_the_inputs(create_graph):
    def cubes(x):
        return (x**3).t()

    x, plain = leaf(), leaf(NONE)
    expected = functional.jacobian(cubes, plain).numpy()
    found = functional.jacobian(lambda x: cubes(x).rename(W="R"), x, create_graph)
    check(found, ("R", None, *HW), expected)
    found = functional.hessian(lambda x: cubes(x).sum(), x, create_graph)
    check(found, (*NONE, *HW), expected.transpose(1, 0, 2, 3) * 2 / X)
