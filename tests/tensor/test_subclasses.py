import pytest

import rushlight as rl


@pytest.mark.parametrize("hook", ["__torch_function__", "__torch_dispatch__"])
def test_a_subclass_that_would_intercept_ops_is_refused(hook):
    logged, x = type("Logged", (rl.Tensor,), {hook: classmethod(lambda *args: None)}), rl.ones(2)
    for kind in (logged, type("Child", (logged,), {})):
        for make in (lambda kind: kind(x), x.as_subclass):
            with pytest.raises(NotImplementedError, match=hook):
                make(kind)


def test_real_pytorch_says_that_it_was_given_our_tensor():
    import torch

    ours = rl.ones(2, 3)
    for call in (torch.sin, torch.nn.ReLU(), torch.ones(3).add):
        with pytest.raises(NotImplementedError, match="given a rushlight tensor"):
            call(ours)
    assert torch.from_dlpack(ours).tolist() == ours.tolist()
