"""Public names, and names in pickles, must last for every later release."""

import copy
import importlib
import io
import pickle
import pkgutil
import re
import types

import pytest
import torch
from support import run_python

import rushlight as rl
from rushlight._ops import table

OURS = ("rushlight.compat", "rushlight.debug", "rushlight.lazy")
ADDED = {"rushlight": ["by_name"], "rushlight.export": ["to_cpp"]}
FROZEN = {"rushlight._rebuild_tensor_v1", "rushlight._rebuild_named_tensor_v1"}
FROZEN |= {"rushlight._rebuild_on_device_v1"}
MODULES = ["rushlight"] + [
    each.name for each in pkgutil.walk_packages(rl.__path__, "rushlight.") if "._" not in each.name
]
RESULTS = {"max": (0,), "min": (0,), "sort": (), "topk": (1,), "median": (0,), "kthvalue": (1,)}


def saved(obj, library=rl):
    file = io.BytesIO()
    library.save(obj, file)
    file.seek(0)
    return file


def private_names(obj):
    stored = pickle.dumps(obj, 2) + saved(obj).getvalue()
    names = re.findall(rb"c(rushlight[\w.]*)\n(\w+)\n", stored)
    paths = {b".".join(each).decode() for each in names}
    return {path for path in paths if "._" in path} - FROZEN


@pytest.mark.parametrize("name", [name for name in MODULES if not name.startswith(OURS)])
def test_every_public_name_is_pytorchs(name):
    theirs = importlib.import_module(name.replace("rushlight", "torch"))
    ours = importlib.import_module(name)
    assert [each for each in ours.__all__ if not hasattr(theirs, each)] == ADDED.get(name, [])


def test_no_op_that_pytorch_has_is_left_out():
    assert {name for name in table.functions if hasattr(torch, name)} <= set(rl.__all__)
    functionals = {name for name in table.functionals if hasattr(torch.nn.functional, name)}
    assert functionals <= set(rl.nn.functional.__all__)


def test_a_star_import_works_under_the_alias_and_hides_no_module():
    source = """
        import random, rushlight
        rushlight.compat.install()
        from torch import *
        print(ones(2, dtype=long).tolist(), save.__name__, random.__name__)
    """
    assert run_python(source) == "[1, 1] save random\n"


@pytest.mark.parametrize("name", [*MODULES, "Tensor"])
def test_functions_and_classes_pickle_by_public_names(name):
    if name == "Tensor":
        offered = [value for key, value in vars(rl.Tensor).items() if key[0] != "_"]
    else:
        module = importlib.import_module(name)
        offered = [getattr(module, each) for each in module.__all__]
    named = [each for each in offered if isinstance(each, (type, types.FunctionType))]
    assert private_names(named) == set()
    assert pickle.loads(pickle.dumps(named)) == named


def doubled(module, args, kwargs, output):
    return output * 2


def halved(epoch):
    return 0.5**epoch


def test_ordinary_objects_store_no_private_name():
    model = rl.nn.Transformer(4, 2, 1, 1, 4, activation="gelu")
    model.extras = rl.nn.Sequential(rl.nn.BatchNorm1d(4), rl.nn.PReLU(), rl.nn.Embedding(2, 2))
    model.functions = [rl.tanh, rl.abs, rl.nn.functional.silu, rl.Tensor.add_]
    model.handle = model.register_forward_hook(doubled, with_kwargs=True)
    model.mark = rl.nn.Buffer(rl.ones(1))
    optimizer = rl.optim.AdamW(model.parameters())
    model.extras[1](rl.ones(2)).sum().backward()
    optimizer.step()
    schedules = rl.optim.lr_scheduler
    parts = [schedules.LambdaLR(optimizer, halved), schedules.MultiStepLR(optimizer, [1])]
    things = [
        *(model, model.state_dict(), optimizer, optimizer.state_dict()),
        rl.optim.optimizer.required,
        *(schedules.SequentialLR(optimizer, parts, [1]), schedules.ReduceLROnPlateau(optimizer)),
        *(rl.Generator(), rl.int8, rl.channels_last, rl.strided, rl.finfo(), rl.iinfo(rl.int8)),
        *(rl.device("cpu"), rl.Size([1]), rl.ones(2).max(0), rl.ones(2, names=["N"])),
        rl.utils.data.DataLoader(rl.utils.data.TensorDataset(rl.ones(2)), shuffle=True),
    ]
    assert private_names(things) == set()
    assert len(pickle.loads(pickle.dumps(things))) == len(things)
    assert len(rl.load(saved(things), weights_only=False)) == len(things)


@pytest.mark.parametrize(("writer", "reader"), [(rl, rl), (torch, rl), (rl, torch)])
def test_a_saved_model_keeps_its_hooks(writer, reader):
    model = writer.nn.Identity()
    model.register_forward_hook(doubled, with_kwargs=True)
    stored = saved(model, writer)
    assert reader.load(stored, weights_only=False)(3) == 6


def test_a_new_hook_does_not_replace_one_from_another_process():
    model = rl.nn.Identity()
    handle = model.register_forward_hook(doubled, with_kwargs=True)
    model._forward_hooks[handle.id + 1] = lambda module, args, output: output + 1
    model.register_forward_hook(lambda module, args, output: output * 10)
    assert model(3) == 70


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("name", RESULTS)
def test_results_print_and_travel_as_pytorchs(name):
    ours, theirs = (
        getattr(library.tensor([[1.0, 5.0], [3.0, 2.0]]), name)(*RESULTS[name])
        for library in (rl, torch)
    )
    copies = [pickle.loads(pickle.dumps(ours)), copy.deepcopy(ours), rl.load(saved(ours))]
    for each in (ours, *copies, rl.load(saved(theirs, torch))):
        assert (type(each), repr(each)) == (getattr(rl.return_types, name), repr(theirs))
    assert repr(torch.load(saved(ours), weights_only=False)) == repr(theirs)
    assert type(getattr(rl.tensor(1.0), name)(*RESULTS[name])) is type(ours)
