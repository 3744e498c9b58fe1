"""Hooks on saved tensors, nodes and groups of tensors. Each test also holds for PyTorch."""

import weakref

import pytest
import torch

import rushlight as rl

pytestmark = pytest.mark.parametrize("library", [rl, torch], ids=["rushlight", "torch"])


def leaf(library, *values):
    return library.tensor(values or [1.0, 2.0], requires_grad=True)


def test_backward_uses_what_the_innermost_hooks_give(library):
    x, hooks = leaf(library), library.autograd.graph.saved_tensors_hooks
    with hooks(lambda x: x.tolist(), lambda values: library.tensor(values) * 10):
        with hooks(lambda x: x.detach(), lambda x: x * 100):
            inner = x * x
        outer = x * x
    grads = [library.autograd.grad(y.sum(), x)[0].tolist() for y in (inner, outer, x * x)]
    assert grads == [[200, 400], [20, 40], [2, 4]]


def test_unpacked_tensors_keep_their_history(library):
    x = leaf(library)
    with library.autograd.graph.saved_tensors_hooks(lambda x: x.tolist(), library.tensor):
        y = (x * x).exp().sum()
    (slope,) = library.autograd.grad(y, x, create_graph=True)
    slope.sum().backward()
    assert x.grad.tolist() == pytest.approx(((2 + 4 * x * x) * (x * x).exp()).tolist())


def test_what_was_packed_is_dropped_by_backward(library):
    class Box:
        pass

    def pack(tensor):
        box = Box()
        box.tensor = tensor.detach()
        boxes.add(box)
        return box

    boxes = weakref.WeakSet()
    with library.autograd.graph.saved_tensors_hooks(pack, lambda box: box.tensor):
        y = leaf(library).exp().sum()
    assert len(boxes) == 1
    y.backward()
    assert len(boxes) == 0


def test_save_on_cpu_changes_no_gradient(library):
    x = leaf(library)
    with library.autograd.graph.save_on_cpu():
        y = (x * x).sum()
    y.backward()
    assert x.grad.tolist() == [2, 4]


def test_misused_saved_tensor_hooks_raise(library):
    graph = library.autograd.graph
    with graph.saved_tensors_hooks(lambda x: 1, lambda x: x), pytest.raises(TypeError):
        leaf(library).exp().sum().backward()
    with graph.disable_saved_tensors_hooks("not here"), pytest.raises(RuntimeError, match="here"):
        graph.save_on_cpu().__enter__()


def test_node_hooks_see_and_replace_gradients(library):
    x, seen = leaf(library), []
    y = x * library.tensor([[1.0], [2.0]], requires_grad=True)
    assert isinstance(y.grad_fn, library.autograd.graph.Node)

    def after(inputs, outputs):
        seen.extend(each.tolist() for each in (*inputs, *outputs))
        return inputs[0] + 1, None

    y.register_hook(lambda grad: grad + 1)
    y.grad_fn.register_prehook(lambda grads: (grads[0] * 5,))
    handle = y.grad_fn.register_hook(after)
    y.sum().backward(retain_graph=True)
    assert (seen, x.grad.tolist()) == ([[30, 30], [[30], [30]], [[10, 10], [10, 10]]], [31, 31])
    handle.remove()
    y.sum().backward()
    assert x.grad.tolist() == [61, 61]


def test_a_node_hook_must_return_every_gradient(library):
    y = leaf(library).exp()
    y.grad_fn.register_hook(lambda inputs, outputs: inputs * 2)
    with pytest.raises(RuntimeError):
        y.sum().backward()


@pytest.mark.parametrize("chosen", [False, True])
def test_hooks_after_accumulation_see_the_sum(library, chosen):
    x, seen = leaf(library), []
    node = library.autograd.graph.get_gradient_edge(x).node
    node.register_hook(lambda *_: seen.append("node"))
    handle = x.register_post_accumulate_grad_hook(lambda x: seen.append(x.grad.tolist()))
    for _ in range(2):
        (x + x * x).sum().backward(inputs=[x] if chosen else None)
    library.autograd.grad(x.sum(), x)
    handle.remove()
    x.sum().backward()
    assert seen == [[3, 5], "node", [6, 10], "node", "node"]
    with pytest.raises(RuntimeError, match="leaf"):
        (x * 2).register_post_accumulate_grad_hook(print)


def test_an_optimizer_can_step_inside_the_backward_pass(library):
    params = [leaf(library), leaf(library, 3.0, 4.0)]
    optimizers = {param: library.optim.SGD([param], 0.5) for param in params}

    def step(param):
        optimizers[param].step()
        optimizers[param].zero_grad()

    for param in params:
        param.register_post_accumulate_grad_hook(step)
    (params[0] * params[1]).sum().backward()
    assert [(x.tolist(), x.grad) for x in params] == [([-0.5, 0], None), ([2.5, 3], None)]


def test_a_multi_grad_hook_runs_once_in_each_pass(library):
    a, b, seen = leaf(library, 2.0), leaf(library, 3.0), []
    c, d = a * b, a + b
    handle = library.autograd.graph.register_multi_grad_hook(
        (a, b, c, d), lambda grads: seen.append([x if x is None else x.item() for x in grads])
    )
    c.sum().backward(retain_graph=True)
    c.sum().backward(retain_graph=True, inputs=[a])
    handle.remove()
    c.sum().backward()
    assert seen == [[3, 2, 1, None], [3, None, 1, None]]


def test_in_mode_any_a_multi_grad_hook_gets_the_first_gradient(library):
    a, seen = leaf(library, 2.0), []
    b = a * 3
    library.autograd.graph.register_multi_grad_hook((a, b), seen.append, mode="any")
    (b * 5).sum().backward()
    assert [each.item() for each in seen] == [5]


def test_gradient_edges_stand_for_tensors(library):
    x, edge = leaf(library), library.autograd.graph.get_gradient_edge
    y = x * x
    (found,) = library.autograd.grad(edge(y * 3), edge(y), library.ones(2))
    library.autograd.backward(edge(y.sum()), inputs=[edge(x)])
    assert (found.tolist(), x.grad.tolist()) == ([3, 3], [2, 4])


def test_increment_version_invalidates_what_was_saved(library):
    y = leaf(library).exp()
    library.autograd.graph.increment_version(y)
    with pytest.raises(RuntimeError, match="modified"):
        y.sum().backward()


def test_batched_gradients_are_stacked(library):
    x, unused = leaf(library), leaf(library)
    options = {"is_grads_batched": True, "allow_unused": True}
    found = library.autograd.grad(x * x, (x, unused), library.eye(3, 2), **options)
    assert (found[0].tolist(), found[1]) == ([[2, 0], [0, 4], [0, 0]], None)
    with pytest.raises(RuntimeError):
        library.autograd.grad(x * x, x, library.ones(2), **options)


def test_a_dict_of_inputs_gives_a_dict_of_gradients(library):
    x = leaf(library)
    assert library.autograd.grad((x * x).sum(), {"x": x})["x"].tolist() == [2, 4]


def test_a_function_may_name_its_backward_vjp_and_see_its_node(library):
    class Double(library.autograd.Function):
        clear_saved_tensors_on_access = True

        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            return x * 2

        @staticmethod
        def vjp(ctx, grad):
            assert ctx.next_functions[0][0].variable is ctx.saved_tensors[0]
            with pytest.raises(RuntimeError):
                _ = ctx.saved_tensors
            return grad * 2

    x = leaf(library)
    Double.apply(x).sum().backward()
    assert x.grad.tolist() == [2, 2]


def test_a_function_may_take_its_gradients_as_one_list(library):
    class Twice(library.autograd.Function):
        boxed_grads_call = True

        @staticmethod
        def forward(ctx, x):
            return x * 2, x * 3

        @staticmethod
        def backward(ctx, grads):
            return grads[0] * 2 + grads[1] * 3

    x = leaf(library)
    sum(Twice.apply(x)).sum().backward()
    assert x.grad.tolist() == [5, 5]
