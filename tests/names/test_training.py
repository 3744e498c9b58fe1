"""Named parameters train to the same numbers as unnamed ones, and keep their names."""

import copy
import functools
import io

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn, optim
from rushlight.nn.utils import parametrizations, parametrize, prune

NAMES = {"weight": ("O", "I"), "bias": ("O",)}
OPTIMIZERS = {
    name: getattr(optim, name)
    for name in optim.__all__
    if isinstance(getattr(optim, name), type) and name not in ("Optimizer", "SparseAdam")
} | {
    "SGD with momentum": functools.partial(optim.SGD, lr=0.1, momentum=0.9, weight_decay=0.1),
    "AMSGrad": functools.partial(optim.Adam, amsgrad=True),
    "centered RMSprop": functools.partial(optim.RMSprop, centered=True, momentum=0.5),
    "LBFGS with a search": functools.partial(optim.LBFGS, line_search_fn="strong_wolfe"),
}


def twins(make=lambda: nn.Linear(3, 3), names=NAMES):
    """Return a layer whose parameters have names, and its unnamed copy."""
    rl.manual_seed(0)
    plain = make()
    named = copy.deepcopy(plain)
    for key, each in named.named_parameters():
        each.names = names[key]
    return named, plain


def batch(named=False):
    return rl.linspace(-1, 2, 12).view(4, 3).sin().rename_(*(("N", "I") if named else [None]))


def check(named, names, plain):
    assert named.names == names
    np.testing.assert_array_equal(named.detach().numpy(), plain.detach().numpy())


def check_parameters(named, plain):
    for key, names in NAMES.items():
        check(getattr(named, key), names, getattr(plain, key))


def train(params, optimizer):
    def closure():
        optimizer.zero_grad(set_to_none=False)
        loss = sum((each - 1).abs().pow(3).sum() for each in params)
        loss.backward()
        return loss

    for _ in range(2):
        optimizer.step(closure)


def through_a_file(state):
    file = io.BytesIO()
    rl.save(state, file)
    file.seek(0)
    return rl.load(file)


def check_state(optimizer):
    for param, state in optimizer.state.items():
        for each in state.values():
            if isinstance(each, rl.Tensor) and each.shape == param.shape:
                assert each.names == param.names


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer(name):
    shapes = {("O", "I"): (3, 3), (None, "I"): (2, 3), ("O",): (3,), ("I",): (2,)}
    if name == "Muon":
        shapes = {names: shape for names, shape in shapes.items() if len(shape) == 2}
    rl.manual_seed(0)
    plain = [nn.Parameter(rl.randn(shape)) for shape in shapes.values()]
    named = [nn.Parameter(x.detach().clone().rename(*names)) for x, names in zip(plain, shapes)]
    saved = []
    for params in (named, plain):
        optimizer = OPTIMIZERS[name](params)
        check_state(optimizer)
        train(params, optimizer)
        check_state(optimizer)
        saved.append(through_a_file(optimizer.state_dict()))
    for params, state in zip((named, plain) * 2, saved + saved[::-1]):
        optimizer = OPTIMIZERS[name](params)
        optimizer.load_state_dict(copy.deepcopy(state))
        check_state(optimizer)
        train(params, optimizer)
    for ours, names, theirs in zip(named, shapes, plain):
        check(ours, names, theirs)
        check(ours.grad, names, theirs.grad)


def test_complex_parameters():
    plain = nn.Parameter(rl.tensor([1 + 2j, 3 - 1j]))
    named = nn.Parameter(plain.detach().clone().rename("C"))
    for kind in (optim.Adam, optim.LBFGS):
        for each in (named, plain):
            train([each], kind([each]))
        check(named, ("C",), plain)


def test_optimizer_state_with_other_names_is_refused():
    named, _ = twins()
    optimizer = optim.Adam([named.weight])
    train([named.weight], optimizer)
    other = optim.Adam([nn.Parameter(named.weight.detach().t())])
    with pytest.raises(RuntimeError, match=r"load_state_dict.*'I' and 'O'"):
        other.load_state_dict(optimizer.state_dict())
    assert not other.state


def test_a_step_with_autocast_scaling_and_clipping(every_mode):
    named, plain = twins()
    for layer in (named, plain):
        optimizer, scaler = optim.AdamW(layer.parameters()), rl.amp.GradScaler("cpu")
        with rl.autocast("cpu", rl.bfloat16):
            output = layer(batch(layer is named))
            loss = nn.functional.mse_loss(output, batch())
        assert output.dtype is rl.bfloat16
        assert output.names == (("N", "O") if layer is named else (None, None))
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(layer.parameters(), 0.1)
        nn.utils.clip_grad_value_(layer.parameters(), 0.02)
        scaler.step(optimizer)
        scaler.update()
    check_parameters(named, plain)
    check(named.weight.grad, NAMES["weight"], plain.weight.grad)


def test_averaged_models():
    averages = []
    for layer in twins():
        averages.append(optim.swa_utils.AveragedModel(layer))
        for _ in range(2):
            train(list(layer.parameters()), optim.SGD(layer.parameters(), 0.1))
            averages[-1].update_parameters(layer)
    check_parameters(*(each.module for each in averages))


@pytest.mark.parametrize("name", [each for each in nn.init.__all__ if each.endswith("_")])
def test_initializers(name):
    shape = (4, 3, 3) if name == "dirac_" else (4, 3)
    names = ("O", "I", "W")[: len(shape)]
    named, plain = nn.Parameter(rl.empty(shape, names=names)), nn.Parameter(rl.empty(shape))
    for each in (named, plain):
        rl.manual_seed(0)
        assert getattr(nn.init, name)(each, *[0.5] * (name in ("constant_", "sparse_"))) is each
    check(named, names, plain)


@pytest.mark.parametrize(
    "convert",
    [
        lambda layer: layer.double(),
        lambda layer: layer.type(rl.float16),
        lambda layer: layer.to("meta"),
        lambda layer: layer.to("meta").to_empty(device="cpu"),
        copy.deepcopy,
    ],
)
def test_conversions_keep_names(convert):
    named, _ = twins()
    named.register_buffer("table", batch(True))
    named(batch()).sum().backward()
    converted = convert(named)
    assert {key: x.names for key, x in converted.state_dict().items()} == NAMES | {
        "table": ("N", "I")
    }
    assert named.weight.grad.names == NAMES["weight"]


def test_parameter_vectors():
    named, plain = twins()
    named.extra, plain.extra = nn.Parameter(rl.ones(2, names=("E",))), nn.Parameter(rl.ones(2))
    vectors = [nn.utils.parameters_to_vector(each.parameters()) for each in (named, plain)]
    check(vectors[0], (None,), vectors[1])
    for layer in (named, plain):
        nn.utils.vector_to_parameters(rl.arange(14.0, names=("P",)), layer.parameters())
    check_parameters(named, plain)
    assert plain.bias.names == (None,)


class Symmetric(nn.Module):
    def forward(self, weight):
        return weight.triu() + weight.triu(1).t().rename(None)


DERIVATIONS = {
    "weight_norm": nn.utils.weight_norm,
    "spectral_norm": nn.utils.spectral_norm,
    "parametrized weight_norm": parametrizations.weight_norm,
    "parametrized spectral_norm": parametrizations.spectral_norm,
    "orthogonal": parametrizations.orthogonal,
    "cayley": functools.partial(parametrizations.orthogonal, orthogonal_map="cayley"),
    "householder": functools.partial(
        parametrizations.orthogonal, orthogonal_map="householder", use_trivialization=False
    ),
    "symmetric": lambda x: parametrize.register_parametrization(x, "weight", Symmetric()),
    "pruned twice": lambda x: prune.ln_structured(
        prune.l1_unstructured(x, "weight", 2), "weight", 1, 2, 0
    ),
    "pruned globally": lambda x: prune.global_unstructured(
        [(x, "weight"), (x, "bias")], prune.L1Unstructured, amount=3
    ),
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", DERIVATIONS)
def test_derived_weights(name):
    named, plain = twins()
    outputs = []
    for layer in (named, plain):
        rl.manual_seed(1)
        DERIVATIONS[name](layer)
        layer(batch(layer is named)).square().sum().backward()
        optim.SGD(layer.parameters(), 0.1).step()
        outputs.append(layer(batch(layer is named)))
    check(outputs[0], ("N", "O"), outputs[1])
    check_parameters(named, plain)
    assert all(each.has_names() for each in named.parameters())
    if parametrize.is_parametrized(named):
        check_parameters(
            *(parametrize.remove_parametrizations(x, "weight") for x in (named, plain))
        )


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "derive",
    [
        *list(DERIVATIONS.values())[:4],
        functools.partial(prune.ln_structured, name="weight", amount=1, n=2),
        functools.partial(prune.random_structured, name="weight", amount=1),
    ],
)
def test_the_dim_of_a_derived_weight_can_be_a_name(derive):
    named, plain = twins()
    outputs = []
    for layer, dim in ((named, "I"), (plain, 1)):
        rl.manual_seed(1)
        outputs.append(derive(layer, dim=dim)(batch()))
    check(outputs[0], (None, "O"), outputs[1])


@pytest.mark.parametrize("assign", [False, True])
def test_loading_a_state_dict_follows_copy(assign):
    named, plain = twins()
    nn.init.ones_(plain.weight)
    named.load_state_dict(copy.deepcopy(plain.state_dict()), assign=assign)
    check_parameters(named, plain)
    assert not plain.weight.has_names()

    swapped = named.state_dict() | {"weight": rl.zeros(3, 3, names=("I", "O"))}
    with pytest.raises(RuntimeError, match=r"name mismatch for weight.*'O' and 'I'"):
        named.load_state_dict(swapped, assign=assign)
    check_parameters(named, plain)

    plain.load_state_dict(named.state_dict(), assign=assign)
    check_parameters(plain, named)
