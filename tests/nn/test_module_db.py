"""Every layer in PyTorch's own database, built on both libraries with the same parameters."""

import dataclasses
import functools
import math
import os
import warnings

import numpy as np
import pytest
import torch
from torch.testing._internal.common_modules import module_db

import rushlight as rl

ENTRIES = {entry.module_cls.__name__: entry for entry in module_db}
# An entry with more samples than this is thinned evenly. One has over 800.
MOST_SAMPLES = int(os.environ.get("RUSHLIGHT_TEST_MODULE_SAMPLES", "16"))
COMPILED_SAMPLES = 2
PRECISION = {"eager": (torch.float64, 1e-8), "compiled": (torch.float32, 1e-4)}


def converted(value, library, leaves):
    """Copy an argument into the library, collecting the tensors that need gradients."""
    again = functools.partial(converted, library=library, leaves=leaves)
    if isinstance(value, torch.Tensor):
        copy = library.tensor(value.detach().numpy(), requires_grad=value.requires_grad)
        leaves += [copy] * value.requires_grad
        return copy
    if isinstance(value, dict):
        return {key: again(each) for key, each in value.items()}
    if isinstance(value, torch.nn.utils.rnn.PackedSequence):
        return library.nn.utils.rnn.PackedSequence(*map(again, value))
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map(again, value))
    if isinstance(value, torch.dtype):
        return getattr(library, str(value).removeprefix("torch."))
    if isinstance(value, torch.nn.Module):
        return converted_module(value, library)
    if dataclasses.is_dataclass(value):
        fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
        return getattr(library.nn, type(value).__name__)(**again(fields))
    return getattr(library.nn.functional, value.__name__) if callable(value) else value


def converted_module(module, library):
    """Rebuild a layer that is given to another's constructor, attribute by attribute."""
    name = type(module).__name__
    kind = getattr(library.nn, name, None) or getattr(library.nn.modules.linear, name)
    copy = kind.__new__(kind)
    library.nn.Module.__init__(copy)
    for key, value in vars(module).items():
        if key not in vars(torch.nn.Module()):
            setattr(copy, key, converted(value, library, []))
    for key, value in module._parameters.items():
        data = converted(value, library, [])
        copy.register_parameter(key, None if data is None else library.nn.Parameter(data))
    for key, child in module._modules.items():
        copy.add_module(key, converted(child, library, []))
    return copy


def flattened(value):
    if isinstance(value, (list, tuple)):
        return [leaf for each in value for leaf in flattened(each)]
    return [] if value is None else [value]


def called(function, call, library, leaves):
    args, kwargs = converted((call.args, call.kwargs), library, leaves)
    return function(*args, **kwargs)


def built(library, name, sample, dtype, training):
    module = called(getattr(library.nn, name), sample.constructor_input, library, [])
    module.to(converted(dtype, library, [])).train(training)
    if name.startswith("Lazy"):
        called(module, sample.forward_input, library, [])
    return module


def outcome(library, module, sample):
    """Return the outputs, the gradients and the state that one call leaves, by name."""
    leaves = []
    outputs = flattened(called(module, sample.forward_input, library, leaves))
    found = {f"output {at}": each for at, each in enumerate(outputs)}
    wanted = {f"input {at}": each for at, each in enumerate(leaves)}
    wanted |= {key: each for key, each in module.named_parameters() if each.requires_grad}
    if tracked := [each for each in outputs if each.requires_grad]:
        seeds = [
            library.tensor(np.cos(np.arange(each.numel())).reshape(each.shape), dtype=each.dtype)
            for each in tracked
        ]
        grads = library.autograd.grad(tracked, list(wanted.values()), seeds, materialize_grads=True)
        found |= {f"gradient of {key}": each for key, each in zip(wanted, grads)}
    return found | module.state_dict()


def check_sample(name, sample, dtype, tolerance, training):
    ours, theirs = (built(library, name, sample, dtype, training) for library in (rl, torch))
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(converted(dict(theirs.state_dict()), rl, []))
    before = torch.get_rng_state()
    expected = outcome(torch, theirs, sample)
    is_random = not torch.equal(before, torch.get_rng_state())
    actual = outcome(rl, ours, sample)
    assert list(actual) == list(expected)
    for key, wanted in expected.items():
        got = actual[key]
        assert (str(got.dtype), tuple(got.shape)) == (str(wanted.dtype), tuple(wanted.shape)), key
        if not is_random:
            got, wanted = got.detach().numpy(), wanted.detach().numpy()
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            np.testing.assert_allclose(got, wanted, tolerance, tolerance * scale, err_msg=key)


def check_entry(name, mode):
    entry, (dtype, tolerance) = ENTRIES[name], PRECISION[mode]
    for training in (True, False):
        torch.manual_seed(0)
        samples = entry.module_inputs_func(
            entry, device="cpu", dtype=dtype, requires_grad=True, training=training
        )
        step = math.ceil(len(samples) / MOST_SAMPLES)
        chosen = range(len(samples))[
            slice(COMPILED_SAMPLES) if mode == "compiled" else np.s_[::step]
        ]
        for at in chosen:
            try:
                check_sample(name, samples[at], dtype, tolerance, training)
            except Exception as error:
                error.add_note(f"{name}: sample {at} {samples[at].desc!r}, {training=}")
                raise


@functools.cache
def what_is_missing(name, mode):
    """Return "" if the entry matches, or what we lack. Raise if it is wrong."""
    if not hasattr(rl.nn, name):
        return f"there is no nn.{name}"
    rl.lazy.metrics.reset()
    with rl.lazy.mode(mode), warnings.catch_warnings(action="ignore"):
        try:
            check_entry(name, mode)
        except NotImplementedError as error:
            return f"not implemented: {error}"
    assert not rl.lazy.metrics.counter_value("CompilerFailure")
    return ""


@pytest.mark.parametrize("mode", PRECISION)
@pytest.mark.parametrize("name", ENTRIES)
def test_no_layer_is_wrong(name, mode):
    if missing := what_is_missing(name, mode):
        pytest.skip(missing)


@pytest.mark.parametrize("mode", PRECISION)
def test_at_least_90_layers_match(mode):
    missing = [name for name in ENTRIES if what_is_missing(name, mode)]
    assert len(ENTRIES) - len(missing) >= 90, missing
