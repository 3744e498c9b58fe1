import copy
import io

import pytest
import torch
from nn_parity import agree, normal
from oracle import both_refuse

import rushlight as rl


def leaf(library, *shape):
    return library.tensor(normal(*shape), requires_grad=True)


def several(library):
    class Several(library.nn.Module):
        def forward(self, x, number, constant):
            return x * number, "text", x + constant, constant * 2

    return Several()


def test_full_backward_hooks_see_and_replace_gradients():
    def program(library):
        seen, layer, x = [], several(library), leaf(library, 3)
        layer.register_full_backward_hook(lambda _, i, o: (i[0] * 3, None, None))
        layer.register_full_backward_hook(lambda _, i, o: seen.append((i, o)), prepend=True)
        layer.register_full_backward_pre_hook(lambda _, o: (o[0] + 1, *o[1:]))
        results = layer(x, 2, library.ones(3))
        results[0].sum().backward()
        return seen, x.grad, results[1]

    agree(program)


@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
def test_a_full_hook_runs_when_only_parameters_need_gradients():
    def program(library):
        seen, layer = [], library.nn.Linear(3, 2)
        with layer.register_full_backward_hook(lambda _, i, o: seen.append((i, o))):
            layer(library.ones(3)).sum().backward()
            with library.no_grad():
                layer(library.ones(3))
        layer(library.ones(3)).sum().backward()
        return seen, layer.weight.grad

    agree(program)


def test_a_hooked_result_cannot_be_changed_in_place():
    def program(library):
        layer = library.nn.Linear(3, 2)
        layer.register_full_backward_hook(lambda *_: None)
        layer(leaf(library, 3)).relu_()

    both_refuse(program)


@pytest.mark.filterwarnings("ignore:Using a non-full backward hook")
@pytest.mark.parametrize("inplace", [False, True])
def test_older_backward_hooks_guide_a_relu_and_see_any_output(inplace):
    def program(library):
        nn, x, seen = library.nn, leaf(library, 4, 3), []
        model = nn.Sequential(nn.Linear(3, 5), nn.ReLU(inplace), nn.Linear(5, 2))
        model[1].register_backward_hook(lambda _, i, o: (i[0].clamp(min=0),))
        model[0].register_backward_hook(lambda _, i, o: seen.append(o))
        model(x).sum().backward()
        return x.grad, seen

    agree(program)


def test_an_older_hook_is_refused_gradients_that_depend_on_pytorchs_ops():
    layer = rl.nn.Linear(3, 2)
    layer.register_backward_hook(lambda _, grad_input, grad_output: grad_input[1])
    with pytest.raises(NotImplementedError, match="register_full_backward_hook"):
        layer(leaf(rl, 3)).sum().backward()
    with pytest.raises(RuntimeError, match="together"):
        layer.register_full_backward_hook(print)


def test_global_hooks_run_before_a_modules_own():
    def program(library):
        seen, home = [], library.nn.modules.module
        with (
            home.register_module_parameter_registration_hook(lambda m, n, p: seen.append(n)),
            home.register_module_buffer_registration_hook(lambda m, n, b: b + 1),
            home.register_module_module_registration_hook(lambda m, n, c: seen.append(n)),
        ):
            model = library.nn.Sequential(library.nn.Linear(3, 3))
            model.register_buffer("count", library.zeros(1))
        model.register_forward_hook(lambda m, args, out: out + 1)
        with (
            home.register_module_forward_pre_hook(lambda m, args: args[0] * 2),
            home.register_module_forward_hook(lambda m, args, out: out * 3),
            home.register_module_full_backward_pre_hook(lambda m, o: seen.append(o)),
        ):
            result = model(leaf(library, 3))
        result.sum().backward()
        return seen, result, model.count, model(leaf(library, 3))

    agree(program)


def test_state_dict_hooks_and_versions():
    def program(library):
        seen, model = [], library.nn.Sequential(library.nn.Linear(2, 2), library.nn.BatchNorm1d(2))

        def rename(module, state, prefix, metadata):
            state[prefix + "offset"] = state.pop(prefix + "bias")
            metadata["renamed"] = True

        def rename_back(module, state, prefix, metadata, *rest):
            seen.append((module is model[0], metadata["version"], metadata["renamed"]))
            state[prefix + "bias"] = state.pop(prefix + "offset") + 1

        model[0].register_state_dict_pre_hook(lambda m, *rest: seen.append(rest))
        model[0].register_state_dict_post_hook(rename)
        model[0].register_load_state_dict_pre_hook(rename_back)
        model.register_load_state_dict_post_hook(lambda m, keys: keys.missing_keys.clear())
        state = model.state_dict()
        del state["1.weight"]
        model.load_state_dict(state)
        return seen, state, state._metadata, model[0].bias

    agree(program)


def note_loading(module, *rest):
    module.was_loaded = True


@pytest.mark.parametrize(("writer", "reader"), [(rl, rl), (torch, rl), (rl, torch)])
def test_a_copys_loading_hook_gets_the_copy(writer, reader):
    layer, file = writer.nn.Linear(1, 1), io.BytesIO()
    layer.handle = layer.register_load_state_dict_pre_hook(note_loading)
    writer.save(layer, file)
    twin = copy.deepcopy(reader.load(io.BytesIO(file.getvalue()), weights_only=False))
    twin.load_state_dict(twin.state_dict())
    assert twin.was_loaded


MODELS = {
    "transformer": lambda nn: nn.Transformer(4, 2, 1, 1, 4, batch_first=True),
    "attention": lambda nn: nn.MultiheadAttention(4, 2, add_bias_kv=True, add_zero_attn=True),
    "weight_norm": lambda nn: nn.DataParallel(nn.utils.weight_norm(nn.Linear(4, 2))),
    "spectral_norm": lambda nn: nn.utils.spectral_norm(nn.Linear(4, 2)),
    "gru": lambda nn: nn.GRU(4, 2),
    "convolution": lambda nn: nn.Sequential(nn.Conv1d(3, 2, 2), nn.BatchNorm1d(2), nn.GELU()),
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("writer", "reader"), [(torch, rl), (rl, torch)])
def test_whole_models_run_in_the_other_library(name, writer, reader):
    def run(library, model):
        count = {"transformer": 2, "attention": 3}.get(name, 1)
        with library.no_grad():
            return model.eval()(*[library.tensor(normal(2, 3, 4))] * count)[0]

    model, file = MODELS[name](writer.nn), io.BytesIO()
    writer.save(model, file)
    loaded = reader.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert repr(loaded) == repr(model)
    agree(lambda library: run(library, model if library is writer else loaded))


def test_arguments_reach_other_bases_only_on_request():
    class Named:
        def __init__(self, name):
            self.name = name

    class Both(rl.nn.Module, Named):
        call_super_init = True

    assert Both("a").name == "a"
    both_refuse(lambda library: library.nn.Module(1))
