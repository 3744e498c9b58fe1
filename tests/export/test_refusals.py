"""What cannot be exported is refused, with the op and the line, and leaves no trace."""

import contextlib
import inspect
import itertools

import numpy as np
import pytest

import rushlight as rl
from rushlight import nn
from rushlight.export import Dim, to_cpp

F, DYNAMIC = nn.functional, [{0: Dim("rows")}]


def swallowing(x):
    with contextlib.suppress(BaseException):
        return x * int(x.shape[0])
    return x


REFUSED = [
    (lambda x: x if x.sum() > 0 else -x, "reads a tensor's data.*in __bool__"),
    (lambda x: x * x.max().item(), "reads a tensor's data.*in item"),
    (lambda x: rl.from_numpy(x.numpy()), "reads a tensor's data.*in numpy"),
    (lambda x: x[x > 0], "in index"),
    (lambda x: x.sort().values, "no compiled kernel, in sort"),
    (lambda x: rl.fft.fft(x).real, "no compiled kernel, in fft.fft"),
    (lambda x: F.dropout(x), "draws random numbers.*in dropout"),
    (lambda x: x + rl.randn(3), "draws random numbers.*in randn"),
    (lambda x: x * int(x.shape[0]), "turns the dynamic size rows into a Python number"),
    (lambda x: x * len(x), "turns the dynamic size rows into"),
    (lambda x: x * x.numel() ** 0.5, r"turns the dynamic size 3\*rows into"),
    (lambda x: x * (1 / x.size(0)), "turns the dynamic size rows into"),
    (lambda x: x * np.sqrt(x.size(0)), "dynamic size"),
    (lambda x: sum(x[at] for at in range(x.size(0))), "turns the dynamic size rows into"),
    (lambda x: x * {2: 5}.get(x.size(0), 1), "uses the dynamic size rows as a key"),
    (lambda x: x + rl.tensor(x.shape[0]), "dynamic size"),
    (lambda x: x if x.size(0) < 50 else x.sort().values, r"when rows = \d+, in sort"),
]


@pytest.mark.parametrize(("function", "message"), REFUSED)
def test_a_refusal_names_the_cause_and_the_line(function, message, tmp_path):
    line = rf"{message}.*test_refusals.py, line {inspect.getsourcelines(function)[1]}$"
    with pytest.raises(NotImplementedError, match=line):
        to_cpp(function, rl.ones(2, 3), tmp_path, dynamic_shapes=DYNAMIC)
    assert not any(tmp_path.iterdir()) and (rl.ones(5000) + 1).sum() == 10000


def test_a_model_cannot_hide_a_refusal(tmp_path):
    with pytest.raises(NotImplementedError, match="turns the dynamic size rows"):
        to_cpp(swallowing, rl.ones(2, 3), tmp_path, dynamic_shapes=DYNAMIC)


class Remembering(nn.Module):
    past = 0

    def forward(self, x):
        self.past = self.past + x
        return self.past


def test_state_is_refused_and_left_as_it_was(tmp_path):
    norm, total, counter, model = nn.BatchNorm1d(3), rl.zeros(3), itertools.count(), Remembering()
    for function, message in [
        (lambda x: x.relu_(), "writes to an input"),
        (lambda x: total.add_(x[0]), "writes to a tensor that outlives the call"),
        (lambda x: x + next(counter), "something else each time"),
        (lambda x: x + rl.tensor(np.random.default_rng().random(3)), "something else each time"),
        (model, "kept from an earlier call"),
        (lambda x: (x, 1.5), "returns a value of type float"),
        (lambda x: x[1:2, :0], "empty"),
        (lambda x: (x, x) if x.size(0) > 5 else x, "number of results varies"),
    ]:
        with pytest.raises(NotImplementedError, match=message):
            to_cpp(function, x := -rl.ones(2, 3), tmp_path, dynamic_shapes=DYNAMIC)
        assert x.sum() == -6
    with pytest.raises(NotImplementedError, match="a weight or a buffer"):
        to_cpp(norm, x, tmp_path)
    assert not (norm.running_mean.any() or norm.num_batches_tracked or total.any() or model.past)
    assert rl.is_grad_enabled() and norm(x).requires_grad


def test_the_models_own_error_is_raised_as_it_is(tmp_path):
    with pytest.raises(RuntimeError, match=r"\b2\b") as caught:
        to_cpp(lambda x: x + rl.ones(5, 3), rl.ones(2, 3), tmp_path, dynamic_shapes=DYNAMIC)
    assert caught.type is RuntimeError


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "class"}, "C.. namespace"),
        ({"name": "a; b"}, "C.. namespace"),
        ({"cpu": "z80"}, "one of native"),
        ({"dynamic_shapes": [None, None]}, "2 entries for 1 inputs"),
        ({"dynamic_shapes": {"y": {0: "n"}}}, "but the inputs are"),
        ({"dynamic_shapes": [{0: "n", 1: "n"}]}, "size 3 does not fit"),
        ({"dynamic_shapes": [{0: Dim("n", min=5)}]}, "size 2 does not fit"),
    ],
)
def test_bad_options_are_named(options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        to_cpp(lambda x: x, rl.ones(2, 3), tmp_path, **options)


def test_a_number_is_not_taken_for_the_name_of_a_dim(tmp_path):
    with pytest.raises(TypeError, match="name must be a string, not 3"):
        to_cpp(lambda x: x, rl.ones(2, 3), tmp_path, dynamic_shapes=[["rows", 3]])
