import threading

import pytest
from differential import check_line, check_line_raises

import rushlight as rl

WITHOUT_GRAD = "with lib.no_grad(): "


@pytest.mark.parametrize(
    "line",
    [
        WITHOUT_GRAD + "y = leaf[1:]\ny, y.grad_fn, y.is_leaf, y * 2",
        WITHOUT_GRAD + "y = leaf.contiguous(), leaf + 0, lib.ones(2, requires_grad=True)\ny",
        WITHOUT_GRAD + "y = matrix.t().reshape(-1)\ny.add_(leaf[0])",
        WITHOUT_GRAD + "y = matrix.repeat(1, 1)\ny.add_(leaf[0])",
        WITHOUT_GRAD + "y = matrix.t().flip(0)\ny.add_(leaf[0])",
        "y = leaf[1:]\n" + WITHOUT_GRAD + "leaf.add_(1)\ngrad(y.dot(y), leaf)",
        "with lib.no_grad(), lib.enable_grad(): y = leaf * 2\ny",
        "with lib.inference_mode(), lib.enable_grad(): y = leaf * 2\ny",
        "with lib.no_grad(), lib.inference_mode(False): y = leaf * 2\ny",
        "with lib.set_grad_enabled(False): y = leaf * 2\ny, lib.is_grad_enabled()",
        "lib.no_grad()(leaf.exp)(), lib.no_grad(lambda: leaf * 2)()",
        "lib.set_grad_enabled(False)(leaf.exp)(), lib.is_grad_enabled()",
        "@lib.no_grad()\ndef steps(): yield leaf * 2\n[(y, leaf * 2) for y in steps()]",
    ],
)
def test_result_is_pytorchs(line):
    check_line(line)


@pytest.mark.parametrize("view", ["leaf[1:]", "matrix[0]"])
def test_a_view_made_without_grad_cannot_be_written_with_it(view):
    check_line_raises(f"{WITHOUT_GRAD}y = {view}\ny.add_(leaf[0])")


def test_each_thread_has_its_own_mode():
    seen = []
    thread = threading.Thread(target=lambda: seen.append(rl.is_grad_enabled()))
    with rl.no_grad():
        thread.start()
        thread.join()
    assert seen == [True]
