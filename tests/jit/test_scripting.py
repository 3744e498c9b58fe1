from typing import Optional

import pytest
import torch

import rushlight as rl


def model_in(lib):
    class Model(lib.nn.Module):
        shift: lib.jit.Final[int]

        def __init__(self):
            super().__init__()
            self.weight, self.shift = lib.nn.Parameter(lib.ones(2)), 1
            self.scale = lib.jit.Attribute(3.0, float)

        def forward(self, x):
            parts = lib.jit.annotate(list[lib.Tensor], [])
            parts.append(lib.jit.wait(lib.jit.fork(lib.neg, x)))
            return self.outside(parts[0] * self.weight) * self.scale + self.shift

        @lib.jit.ignore
        def outside(self, x):
            return x * 2

        @lib.jit.export
        def other(self, x):
            return x + 1

    return Model()


def test_a_scripted_model_computes_and_trains_as_the_original():
    model = model_in(rl)
    scripted = rl.jit.script(model)
    result = scripted(rl.tensor([1.0, 2.0]))
    result.sum().backward()
    assert result.tolist() == [-5, -11] and model.weight.grad.tolist() == [-6, -12]
    assert scripted.other(1) == 2 and list(scripted.state_dict()) == ["weight"]
    assert rl.jit.trace(rl.neg, rl.ones(1))(rl.ones(2)).tolist() == [-1, -1]
    assert not rl.jit.is_scripting() and not rl.jit.is_tracing()


def test_a_frozen_model_keeps_the_weights_that_it_had():
    model = model_in(rl)
    with pytest.raises(RuntimeError, match="eval"):
        rl.jit.freeze(model)
    frozen = rl.jit.freeze(rl.jit.script(model.eval()))
    model.weight.data.zero_()
    assert frozen(rl.ones(2)).tolist() == [-5, -5] and model.weight.requires_grad


@pytest.mark.parametrize("value", [1, None, [1], ["a"], (1, "a"), {"a": [1]}, {"a": 1}], ids=str)
def test_isinstance_looks_inside_containers(value):
    optional = Optional[int]  # noqa: UP045
    for kind in (int, list[int], tuple[int, str], dict[str, list[int]], optional, (str, int)):
        assert rl.jit.isinstance(value, kind) == torch.jit.isinstance(value, kind)


def test_archives_are_refused(tmp_path):
    for call in (rl.jit.load, rl.jit.ScriptModule().save, lambda f: rl.jit.save(model_in(rl), f)):
        with pytest.raises(NotImplementedError, match="TorchScript archives are not supported"):
            call(tmp_path / "x.pt")
