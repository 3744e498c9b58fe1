import sys

import pytest
import torch

import rushlight as rl


@pytest.fixture
def example(definitions, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "torch", rl)
        return definitions("named_attention.py")


def test_the_swap_is_reported_at_its_line(run):
    done = run("named_attention.py")
    assert done.returncode == 0, done.stderr
    assert "('batch', 'time', 'width') of sizes (2, 4, 32)" in done.stdout
    assert "mixed = self.weights(x) @ self.values(x)" in done.stdout
    assert "(batch=2, source=4, head=4, depth=8)" in done.stdout


@pytest.mark.usefixtures("every_mode")
def test_values_and_gradients_are_those_of_pytorchs_attention(example):
    rl.manual_seed(0)
    layer = example["Attention"](8, 2)
    x = rl.randn(3, 5, 8, names=("batch", "time", "width"), requires_grad=True)
    y = layer(x)
    y.square().sum().backward()

    def project(part, input):
        weight, bias = (torch.tensor(each.tolist()) for each in (part.weight, part.bias))
        return input @ weight.T + bias

    plain = torch.tensor(x.tolist(), requires_grad=True)
    parts = (layer.query, layer.key, layer.value)
    q, k, v = (project(part, plain).view(3, 5, 2, 4).transpose(1, 2) for part in parts)
    mixed = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    expected = project(layer.out, mixed.transpose(1, 2).flatten(2))
    expected.square().sum().backward()
    assert y.names == x.grad.names == x.names
    torch.testing.assert_close(torch.tensor(y.tolist()), expected)
    torch.testing.assert_close(torch.tensor(x.grad.tolist()), plain.grad)


def test_shapes_alone_would_not_catch_the_swap(example):
    layer = example["ForgetfulAttention"](8, 4)
    x = rl.ones(2, 4, 8, names=("batch", "time", "width"))
    assert (layer.weights(x).rename(None) @ layer.values(x).rename(None)).shape == (2, 4, 4, 2)
    with pytest.raises(RuntimeError, match="'head' and 'source'"):
        layer(x)
