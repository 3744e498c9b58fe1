import copy
import gc
import pickle
import weakref

import pytest
from nn_parity import agree, assert_same, both_refuse

import rushlight as rl
from rushlight import nn


def model(t):
    """A tree with a tied weight, a shared child, empty slots and both kinds of buffer."""
    net = t.nn.Module()
    net.scale = t.nn.Parameter(t.ones(2))
    net.first, net.last = t.nn.Linear(2, 2), t.nn.Linear(2, 2, bias=False)
    net.last.weight = net.first.weight
    net.body = t.nn.Sequential(net.first, t.nn.BatchNorm1d(2))
    net.register_buffer("steps", t.arange(3))
    net.mask = t.nn.Buffer(t.ones(2), persistent=False)
    net.register_buffer("absent", None)
    net.add_module("spare", None)
    return net


def names(net, **options):
    walks = (net.named_parameters, net.named_buffers, net.named_modules)
    return [[name for name, _ in walk(**options)] for walk in walks]


@pytest.mark.parametrize("options", [{}, {"remove_duplicate": False}, {"prefix": "net"}])
def test_walks_come_in_the_same_order(options):
    agree(lambda t: names(model(t), **options))


def test_state_dict_and_repr():
    agree(lambda t: [model(t).state_dict(), model(t).state_dict(keep_vars=True), repr(model(t))])


@pytest.mark.parametrize(
    "edit",
    [
        "net.scale = None",
        "del net.scale, net.first, net.mask",
        "net.scale = t.nn.Parameter(t.zeros(1))",
        "net.steps = t.nn.Parameter(t.zeros(1))",
        "net.first = t.nn.Parameter(t.zeros(1))",
        "net.steps = t.nn.ReLU()",
        "net.mask = t.zeros(1)",
        "net.steps += 1",
        "net.first = None",
        "net.plain = 1; net.plain = t.nn.ReLU()",
        "net._parameters['scale'] = t.zeros(1)",
        "net._modules['first'] = t.nn.ReLU()",
        "net._buffers.pop('steps'); net._modules.popitem()",
        "net._buffers.update(steps=t.zeros(1)); net._parameters.clear()",
        "net._modules = {'last': t.nn.Tanh()}",
        "net.set_submodule('body.0', t.nn.Tanh())",
    ],
)
def test_attributes_and_registries_stay_in_step(edit):
    def program(t):
        net = model(t)
        exec(edit, {"net": net, "t": t})
        seen = [getattr(net, name, "missing") for name in ("scale", "first", "steps", "mask")]
        return names(net), net.state_dict(), [repr(x) if callable(x) else x for x in seen]

    agree(program)


@pytest.mark.parametrize(
    "mistake",
    [
        "net.scale = t.ones(2)",
        "net.first = t.ones(2)",
        "net.steps = 3",
        "net.nothing",
        "del net.nothing",
        "net(1)",
        "net.train('yes')",
        "net.to(t.int64)",
        "net.register_buffer('a.b', None)",
        "net.register_buffer('scale', None)",
        "net.register_parameter('train', None)",
        "net.add_module(1, None)",
        "net.get_submodule('first.weight')",
        "net.get_parameter('steps')",
        "net.get_buffer('scale')",
        "net.load_state_dict([])",
        "net.load_state_dict({})",
        "net.load_state_dict(net.state_dict() | {'extra': t.ones(1)})",
        "net.load_state_dict({'scale': t.ones(3)}, strict=False)",
        "net.load_state_dict({'scale': 3}, strict=False)",
        "t.nn.Module.__new__(t.nn.Module).child = net",
        "t.nn.Parameter(t.arange(3))",
    ],
)
def test_mistakes(mistake):
    both_refuse(lambda t: exec(mistake, {"net": model(t), "t": t}))


def test_a_dropped_model_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        net = model(rl)
        weight = weakref.ref(net.first.weight)
        del net
        assert weight() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_independent_and_keeps_ties(duplicate):
    net = model(rl)
    twin = duplicate(net)
    assert type(twin.scale) is nn.Parameter and twin.scale.requires_grad
    assert twin.last.weight is twin.first.weight and twin.body[0] is twin.first
    assert names(twin) == names(net) and list(twin.state_dict()) == list(net.state_dict())
    twin.scale.data.zero_()
    twin._buffers["steps"] = None
    assert twin.steps is None
    assert net.scale.tolist() == [1, 1] and net.steps.tolist() == [0, 1, 2]


def test_parameter_repr_and_sharing():
    agree(lambda t: [repr(t.nn.Parameter(t.ones(2), flag)) for flag in (True, False)])
    data = rl.zeros(2)
    parameter = nn.Parameter(data)
    data += 1
    assert parameter.tolist() == [1, 1] and type(parameter * 2) is rl.Tensor


@pytest.mark.parametrize("assign", [False, True])
def test_load_state_dict(assign):
    def program(t):
        net, state = model(t), model(t).double().state_dict()
        before = net.scale.requires_grad_(False)
        del state["last.weight"]
        state |= {"mask": t.ones(2), "first.extra": 1, "ghost.bias": 1, "last.bias": t.ones(2)}
        result = net.load_state_dict(state, strict=False, assign=assign)
        state["scale"].zero_()
        again = net.load_state_dict(net.state_dict())
        return repr(result), repr(again), net.state_dict(keep_vars=True), net.scale is before

    agree(program)


def test_extra_state():
    class Counter(nn.Module):
        count = 0

        def get_extra_state(self):
            return self.count

        def set_extra_state(self, state):
            self.count = state

    net = nn.Sequential(Counter())
    net.load_state_dict({"0._extra_state": 4})
    assert net.state_dict() == {"0._extra_state": 4}


@pytest.mark.parametrize(
    "conversion",
    ["double()", "half()", "bfloat16()", "to('cpu', t.float64)", "to(t.ones(1).half())", "cpu()"],
)
def test_conversion_keeps_parameters_and_converts_gradients(conversion):
    def program(t):
        net = model(t)
        scale = net.scale
        scale.sum().backward()
        assert eval(f"net.{conversion}", {"net": net, "t": t}) is net and net.scale is scale
        return net.state_dict(), net.mask, scale.grad

    agree(program)


def test_a_model_built_on_meta_can_be_filled():
    source = nn.Linear(2, 3)
    assigned, copied = (nn.Linear(2, 3, device="meta") for _ in range(2))
    with pytest.warns(UserWarning, match="assign=True"):
        assigned.load_state_dict(source.state_dict())
    assigned.load_state_dict(source.state_dict(), assign=True)
    copied.to_empty(device="cpu").load_state_dict(source.state_dict())
    assert_same(assigned.weight.tolist(), source.weight.tolist())
    assert_same(copied.weight.tolist(), source.weight.tolist())


def test_modes_apply_and_zero_grad():
    def program(t):
        net, visited = model(t), []
        net.eval().body.train()
        net.apply(lambda module: visited.append((type(module).__name__, module.training)))
        net.last(net.scale).sum().backward()
        net.zero_grad(set_to_none=False)
        net.last.zero_grad()
        net.body.requires_grad_(False)
        return visited, [(each.requires_grad, each.grad) for each in net.parameters()]

    agree(program)


def test_hooks():
    def program(t):
        layer, x, seen = t.nn.Identity(), t.ones(1), []
        handles = [
            layer.register_forward_pre_hook(lambda _, args: args[0] + 1),
            layer.register_forward_pre_hook(lambda _, args: (args[0] * 3,), prepend=True),
            layer.register_forward_pre_hook(
                lambda _, args, kwargs: ((), {"input": args[0] - 9}), with_kwargs=True
            ),
            layer.register_forward_hook(lambda _, args, output: output * 10),
            layer.register_forward_hook(
                lambda _, *given: seen.append(given), with_kwargs=True, always_call=True
            ),
        ]
        results = [layer(x)]
        with pytest.raises(TypeError):
            layer(None)
        for handle in handles:
            handle.remove()
        return results, layer(x), seen

    agree(program)
