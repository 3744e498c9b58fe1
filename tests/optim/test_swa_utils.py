"""Weight averaging, against PyTorch."""

import pytest
import torch
from oracle import agree, both_raise, floats

import rushlight as rl

OPTIONS = {
    "even": lambda swa: {},
    "even with buffers": lambda swa: {"use_buffers": True},
    "even, one by one": lambda swa: {"avg_fn": swa.get_swa_avg_fn()},
    "even, all at once": lambda swa: {"multi_avg_fn": swa.get_swa_multi_avg_fn()},
    "fading": lambda swa: {"avg_fn": swa.get_ema_avg_fn(0.7), "device": "cpu"},
    "fading with buffers": lambda swa: {
        "multi_avg_fn": swa.get_ema_multi_avg_fn(0.25),
        "use_buffers": True,
    },
    "own": lambda swa: {"avg_fn": lambda average, latest, count: average * 0.5 + latest * count},
}


def network(library):
    library.manual_seed(0)
    return library.nn.Sequential(library.nn.Linear(3, 4), library.nn.BatchNorm1d(4, momentum=0.3))


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("name", OPTIONS)
def test_averages_agree_with_pytorch(name):
    def averaged(library, batches):
        model, swa = network(library), library.optim.swa_utils
        average = swa.AveragedModel(model, **OPTIONS[name](swa))
        optimizer = library.optim.SGD(model.parameters(), 0.05)
        for batch in batches:
            optimizer.zero_grad()
            model(batch).sin().sum().backward()
            optimizer.step()
            average.update_parameters(model)
        return *average.state_dict().values(), average.eval()(batches[0])

    agree(averaged, floats(4, 6, 3), tolerance=2e-5)


@pytest.mark.usefixtures("every_mode")
def test_update_bn_agrees_with_pytorch():
    def updated(library, batches):
        model = network(library)
        model(batches[0] * 9)
        library.optim.swa_utils.update_bn([(each, None) for each in batches], model.eval())
        assert (model.training, model[1].momentum) == (False, 0.3)
        return tuple(model.buffers())

    agree(updated, floats(4, 6, 3), tolerance=2e-6)


def test_an_average_has_pytorchs_state_dict_keys():
    ours, theirs = (lib.optim.swa_utils.AveragedModel(network(lib)) for lib in (rl, torch))
    assert list(ours.state_dict()) == list(theirs.state_dict())


def test_bad_arguments_raise():
    both_raise(ValueError, lambda lib: lib.optim.swa_utils.get_ema_multi_avg_fn(1.5))
    both_raise(
        AssertionError, lambda lib: lib.optim.swa_utils.AveragedModel(network(lib), None, max, max)
    )
