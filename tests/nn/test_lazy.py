import copy
import pickle

import pytest
from nn_parity import agree, normal
from oracle import both_refuse

import rushlight as rl

LAYERS = [
    ("LazyLinear", (2,), (3, 4)),
    ("LazyLinear", (2, False), (4,)),
    ("LazyConv1d", (6, 2, 1, 0, 1, 2), (4, 5)),
    ("LazyConv2d", (2, 3), (1, 3, 4, 4)),
    ("LazyConvTranspose2d", (2, 3), (1, 3, 2, 2)),
    ("LazyBatchNorm1d", (), (3, 4)),
    ("LazyInstanceNorm2d", (), (2, 3, 2, 2)),
]


@pytest.mark.parametrize(("name", "arguments", "shape"), LAYERS)
def test_the_first_call_makes_an_ordinary_layer(name, arguments, shape):
    def program(library):
        layer = getattr(library.nn, name)(*arguments).double()
        before, weight = repr(layer), layer.weight
        result = layer(library.tensor(normal(*shape)).double())
        assert layer.weight is weight and not layer._forward_pre_hooks
        return before, repr(layer), type(weight).__name__, result, layer.state_dict()

    agree(program)


def test_a_state_dict_gives_the_sizes_and_the_values():
    source, layer = rl.nn.Linear(3, 2), rl.nn.LazyLinear(2)
    layer.load_state_dict(layer.state_dict())
    assert layer.has_uninitialized_params()
    layer.load_state_dict(source.state_dict())
    assert rl.equal(layer(rl.ones(3)), source(rl.ones(3)))
    assert repr(layer) == repr(source)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_find_their_own_sizes(duplicate):
    layer = rl.nn.LazyBatchNorm1d()
    twin = duplicate(layer)
    for _ in range(2):
        twin(rl.ones(2, 3)), layer(rl.ones(2, 5))
    assert (twin.running_mean.shape, layer.weight.shape) == ((3,), (5,))


@pytest.mark.parametrize(
    "use", [lambda x: x + 1, lambda x: x.shape, lambda x: x.numel(), lambda x: x.detach()]
)
def test_an_uninitialized_parameter_cannot_be_used(use):
    both_refuse(lambda library: use(library.nn.UninitializedParameter()))
