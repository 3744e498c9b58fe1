import copy
import importlib

import pytest
import torch
from nn_parity import agree, normal
from oracle import both_refuse

import rushlight as rl

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def trained(library, layer, shape):
    """Take a step on two calls, as a GAN's discriminator does."""
    x = library.tensor(normal(*shape))
    (layer(x).sum() + layer(x * 2).square().mean()).backward()
    library.optim.SGD(layer.parameters(), 0.1).step()
    return repr(layer), layer.eval()(x), copy.deepcopy(layer.state_dict())


@pytest.mark.parametrize("home", ["utils", "utils.parametrizations"])
@pytest.mark.parametrize("name", ["weight_norm", "spectral_norm"])
@pytest.mark.parametrize("options", [{}, {"dim": None}, {"dim": 1}, {"name": "bias"}])
@pytest.mark.parametrize("kind", ["Conv1d", "ConvTranspose1d"])
def test_normalized_weights_train_and_are_removed_as_in_pytorch(home, name, options, kind):
    def program(library):
        tools = importlib.import_module(f"{library.__name__}.nn.{home}")
        layer = getattr(tools, name)(getattr(library.nn, kind)(3, 4, 2), **options)
        found, tensor = trained(library, layer, (2, 3, 4)), options.get("name", "weight")
        if home == "utils":
            getattr(tools, f"remove_{name}")(layer, tensor)
        else:
            library.nn.utils.parametrize.remove_parametrizations(layer, tensor)
        return found, repr(layer), layer.state_dict()

    if (name, kind, options) == ("spectral_norm", "ConvTranspose1d", {"name": "bias"}):
        with pytest.raises(IndexError):  # A transposed layer's outputs are in dim 1.
            program(rl)
    else:
        agree(program, 1e-4)


@pytest.mark.parametrize("shape", [(3, 3), (4, 2), (2, 4)])
@pytest.mark.parametrize("method", [None, "cayley", "householder", "matrix_exp"])
@pytest.mark.parametrize("base", [False, True])
def test_orthogonal_weights_agree(shape, method, base):
    def program(library):
        layer = library.nn.Linear(*shape)
        library.nn.utils.parametrizations.orthogonal(
            layer, "weight", method, use_trivialization=base
        )
        return trained(library, layer, (5, shape[0]))

    agree(program, 1e-4)


def test_older_state_dicts_of_normalized_weights_load():
    def program(library):
        nn, x = library.nn, library.ones(3)
        layer = nn.utils.parametrizations.weight_norm(nn.Linear(3, 2))
        layer.load_state_dict(nn.utils.weight_norm(nn.Linear(3, 2)).state_dict())
        first, second = (nn.utils.spectral_norm(nn.Linear(3, 2)) for _ in range(2))
        expected = first(x)
        state = {**first.state_dict(), "weight": first.weight.detach()}
        del state["weight_v"]
        second.load_state_dict(state)
        assert library.allclose(second.eval()(x), expected, atol=1e-5)
        return layer(x)

    agree(program)


def scaling(library, calls):
    class Scale(library.nn.Module):
        def forward(self, x):
            calls.append(1)
            return x * 2

        def right_inverse(self, x):
            return x / 2

    return Scale()


def test_parametrizations_chain_cache_and_take_assignments():
    def program(library):
        tools, calls, layer = library.nn.utils.parametrize, [], library.nn.Linear(2, 2)
        weight = layer.weight
        for name in ("weight", "weight", "bias"):
            tools.register_parametrization(layer, name, scaling(library, calls))
        layer.weight = library.eye(2)
        twin = copy.deepcopy(layer)
        other = tools.transfer_parametrizations_and_params(twin, library.nn.Linear(2, 2))
        calls.clear()
        with tools.cached():
            assert layer.weight is layer.weight
        found = [len(calls), copy.deepcopy(layer.state_dict()), twin.weight, other.bias]
        tools.remove_parametrizations(layer, "weight", leave_parametrized=False)
        assert layer.weight is weight and tools.is_parametrized(layer)
        tools.remove_parametrizations(layer, "bias")
        assert type(layer) is library.nn.Linear
        return found, layer.state_dict()

    agree(program)


def test_removing_a_parametrization_leaves_a_copy_alone():
    layer = rl.nn.utils.parametrizations.weight_norm(rl.nn.Linear(2, 2))
    twin = copy.deepcopy(layer)
    rl.nn.utils.parametrize.remove_parametrizations(layer, "weight")
    assert rl.equal(twin.weight, layer.weight)


def test_a_recurrent_layer_reads_its_derived_weights():
    def program(library):
        layer = library.nn.utils.parametrizations.weight_norm(library.nn.GRU(2, 3), "weight_hh_l0")
        layer(library.ones(4, 2))[0].sum().backward()
        return [each.grad for each in layer.parameters()]

    agree(program)


def test_a_functional_call_follows_ties_and_restores_the_module():
    def program(library):
        nn = library.nn
        model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2), nn.BatchNorm1d(2))
        model[1].weight = model[0].weight
        weight, mean = library.tensor(normal(2, 2), requires_grad=True), library.zeros(2)
        given = {"0.weight": weight, "2.running_mean": mean}
        result = nn.utils.stateless.functional_call(model, given, library.tensor(normal(3, 2)))
        return result, library.autograd.grad(result[0, 0], weight), mean, model.state_dict()

    agree(program, 1e-4)


def test_a_functional_call_that_fails_restores_the_module():
    layer = rl.nn.Linear(2, 2)
    weight = layer.weight
    with pytest.raises(RuntimeError):
        rl.nn.utils.stateless.functional_call(layer, {"weight": rl.ones(3, 3)}, rl.ones(2))
    assert layer.weight is weight


def test_vectors_of_parameters_and_skipped_initialization():
    def program(library):
        tools = library.nn.utils
        layer = tools.skip_init(library.nn.Linear, 2, 3)
        tools.vector_to_parameters(library.rand(9), layer.parameters())
        return layer.state_dict(), tools.parameters_to_vector(layer.parameters())

    agree(program)


@pytest.mark.parametrize("kind", ["Conv1d", "ConvTranspose1d", "Linear"])
@pytest.mark.parametrize("bias", [False, True])
def test_a_fused_layer_computes_what_the_pair_does(kind, bias):
    sizes, x = ((3, 4), rl.randn(5, 3)) if kind == "Linear" else ((3, 4, 2), rl.randn(5, 3, 4))
    pair = rl.nn.Sequential(getattr(rl.nn, kind)(*sizes, bias=bias), rl.nn.BatchNorm1d(4))
    rl.nn.init.normal_(pair[1].weight), rl.nn.init.normal_(pair[1].bias), pair(x), pair.eval()
    if kind == "Linear":
        fused = rl.nn.utils.fuse_linear_bn_eval(*pair)
    else:
        fused = rl.nn.utils.fuse_conv_bn_eval(*pair, transpose=pair[0].transposed)
    rl.testing.assert_close(fused(x), pair(x))


@pytest.mark.parametrize(
    "apply",
    [
        lambda prune, layer: prune.identity(layer, "weight"),
        lambda prune, layer: prune.l1_unstructured(layer, "weight", 0.3),
        lambda prune, layer: prune.random_unstructured(layer, "weight", 4),
        lambda prune, layer: prune.random_structured(layer, "weight", 1, 0),
        lambda prune, layer: prune.ln_structured(layer, "weight", 0.4, 2, 1),
        lambda prune, layer: prune.global_unstructured(
            [(layer, "weight"), (layer, "bias")], prune.L1Unstructured, amount=0.3
        ),
    ],
)
def test_pruning_twice_then_for_good_agrees(apply):
    def program(library):
        prune = importlib.import_module(f"{library.__name__}.nn.utils.prune")
        layer = library.nn.Linear(6, 4)
        apply(prune, layer), apply(prune, layer)
        found = prune.is_pruned(layer), trained(library, layer, (2, 6))
        return found, prune.remove(layer, "weight").state_dict()

    agree(program)


@pytest.mark.parametrize(
    "program",
    [
        lambda nn: nn.utils.weight_norm(nn.utils.weight_norm(nn.Linear(2, 2))),
        lambda nn: nn.utils.weight_norm(nn.LazyLinear(2)),
        lambda nn: nn.utils.remove_spectral_norm(nn.Linear(2, 2)),
        lambda nn: nn.utils.parametrizations.orthogonal(nn.Linear(2, 2), "bias"),
        lambda nn: nn.utils.parametrize.register_parametrization(nn.ReLU(), "weight", nn.ReLU()),
        lambda nn: nn.utils.parametrize.register_parametrization(
            nn.Linear(2, 2), "weight", nn.Flatten(0)
        ),
        lambda nn: nn.utils.stateless.functional_call(nn.Linear(2, 2), {}, (), strict=True),
        lambda nn: nn.utils.skip_init(nn.ReLU),
    ],
)
def test_misuse_raises_as_in_pytorch(program):
    both_refuse(lambda library: program(library.nn))


def test_the_remaining_initializers_agree():
    def program(library):
        init = library.nn.init
        return [
            init.dirac_(library.empty(6, 2, 3), 2),
            init.dirac_(library.empty(2, 3, 2, 3)),
            init.sparse_(library.empty(5, 3), 0.3),
            init.constant(library.empty(2), 3),
        ]

    agree(program)


def test_containers_have_the_rest_of_pythons_protocols():
    def program(library):
        chain, entries = library.nn.Sequential(library.nn.ReLU()), library.nn.ParameterDict()
        chain *= 3
        entries.setdefault("b", library.ones(1))
        entries |= entries.fromkeys("ca", library.zeros(1))
        return len(chain), list(reversed(entries.copy())), entries.popitem(), list(entries)

    agree(program)


def test_choosing_an_attention_kernel_keeps_the_result():
    attention, x = rl.nn.attention, rl.randn(2, 3, 4)
    assert (
        attention.SDPBackend.__members__.keys() == torch.nn.attention.SDPBackend.__members__.keys()
    )
    with attention.sdpa_kernel([attention.SDPBackend.MATH]):
        inside = rl.nn.functional.scaled_dot_product_attention(x, x, x)
    assert rl.equal(inside, rl.nn.functional.scaled_dot_product_attention(x, x, x))
