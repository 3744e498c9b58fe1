import pytest

import rushlight as rl


@pytest.mark.parametrize("hook", ["__torch_function__", "__torch_dispatch__"])
def test_a_subclass_that_would_intercept_ops_is_refused(hook):
    with pytest.raises(NotImplementedError, match=hook):
        type("Logged", (rl.Tensor,), {hook: classmethod(lambda *args: None)})
