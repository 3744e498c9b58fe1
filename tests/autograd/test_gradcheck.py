"""The checks pass right derivatives and fail wrong ones, as PyTorch's do."""

import itertools

import pytest
import torch
from oracle import both_raise, floats

import rushlight as rl
from rushlight.autograd.gradcheck import GradcheckError

both_libraries = pytest.mark.parametrize("library", [rl, torch], ids=["rushlight", "torch"])
both_speeds = pytest.mark.parametrize("fast_mode", [False, True])


def leaf(library, *shape, dtype="float64"):
    values = floats(*shape, dtype=dtype)
    return library.tensor(values * (1 + 0.5j) if "complex" in dtype else values).requires_grad_()


def cube(library, derivative):
    class Cube(library.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            return derivative(grad, *ctx.saved_tensors)

    return Cube.apply


RIGHT = {
    "one output": lambda x, y: (x @ y).tanh(),
    "several outputs": lambda x, y: (x.exp(), y.argmax(), (x * y.t()).sum(), x.detach()),
    "views": lambda x, y: (x, y.t()[1:]),
    "empty": lambda x, y: x[:0] * 2,
    "real to complex": lambda x, y: (x * 1j + y.t()).exp(),
}


@both_speeds
@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("name", RIGHT)
def test_right_derivatives_pass_and_leave_the_inputs_alone(name, fast_mode):
    x, y = leaf(rl, 2, 3), leaf(rl, 3, 2)
    assert rl.autograd.gradcheck(RIGHT[name], (x, y), fast_mode=fast_mode)
    assert rl.autograd.gradgradcheck(RIGHT[name], (x, y), fast_mode=fast_mode)
    assert (x.tolist(), x.grad, x._version) == (leaf(rl, 2, 3).tolist(), None, 0)


WRONG = {
    "by one percent": lambda grad, x: 3.03 * grad * x * x,
    "reversed": lambda grad, x: 3 * (grad * x * x).flip(0),
    "in one element": lambda grad, x: 3 * grad * x * x * (x < x.max()),
    "missing": lambda grad, x: None,
    "not a number": lambda grad, x: grad * float("nan"),
    "blind to its gradient": lambda grad, x: 3 * x * x,
}


@both_speeds
@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("name", WRONG)
def test_wrong_derivatives_fail(name, fast_mode):
    function, x = cube(rl, WRONG[name]), leaf(rl, 4)
    with pytest.raises(GradcheckError, match="Jacobian mismatch for output 0"):
        rl.autograd.gradcheck(function, x, fast_mode=fast_mode)
    assert rl.autograd.gradcheck(function, x, fast_mode=fast_mode, raise_exception=False) is False


@both_libraries
def test_a_scalar_backward_that_ignores_its_gradient_fails(library):
    function = cube(library, WRONG["blind to its gradient"])
    assert not library.autograd.gradcheck(function, leaf(library, 1), raise_exception=False)


@both_libraries
def test_a_complex_derivative_needs_its_conjugate(library):
    x, check = leaf(library, 3, dtype="complex128"), library.autograd.gradcheck
    assert check(cube(library, lambda grad, x: 3 * grad * (x * x).conj()), x)
    assert not check(cube(library, lambda grad, x: 3 * grad * x * x), x, raise_exception=False)
    assert check(lambda x: x.abs() * x.imag, x)


@both_libraries
@pytest.mark.parametrize("spaced", [False, True])
def test_only_the_second_check_sees_a_backward_that_hides_from_autograd(library, spaced):
    function, x = cube(library, lambda grad, x: 3 * grad * x.detach() * x), leaf(library, 3)
    assert library.autograd.gradcheck(function, x)
    with pytest.raises(RuntimeError, match="Jacobian mismatch"):
        library.autograd.gradgradcheck(function, x, gen_non_contig_grad_outputs=spaced)


@both_libraries
def test_a_backward_that_varies_needs_a_tolerance(library):
    calls = itertools.count()
    function = cube(library, lambda grad, x: grad * (3 * x * x + next(calls) % 2 * 1e-9))
    with pytest.raises(RuntimeError, match="not reentrant"):
        library.autograd.gradcheck(function, leaf(library, 1))
    assert library.autograd.gradcheck(function, leaf(library, 1), nondet_tol=1e-8)


@both_libraries
def test_an_output_without_history_must_be_constant(library):
    x, check = leaf(library, 3), library.autograd.gradcheck
    assert check(lambda x: x.detach() * 0, x)
    assert not check(lambda x: x.detach() * 2, x, raise_exception=False)


@both_libraries
def test_inputs_may_be_strided_or_reached_through_a_closure(library):
    layer, x = library.nn.Linear(2, 2).double(), leaf(library, 2, 3).t()
    assert library.autograd.gradcheck(lambda x, scale, _: layer(x) * scale, (x, 2, layer.weight))


def test_bad_inputs_raise_or_warn():
    both_raise(ValueError, lambda lib: lib.autograd.gradcheck(lib.sin, lib.ones(2).double()))
    both_raise(RuntimeError, lambda lib: lib.autograd.gradcheck(lib.sin, leaf(lib, 1).expand(2)))
    with pytest.warns(UserWarning, match="double precision"):
        assert rl.autograd.gradcheck(rl.sin, leaf(rl, 2, dtype="float32"), eps=1e-2, atol=1e-3)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        rl.autograd.gradcheck(rl.sin, leaf(rl, 2), check_forward_ad=True)


def test_outputs_in_a_dict_are_checked():
    x = rl.tensor([0.5, 2.0], dtype=rl.float64, requires_grad=True)
    assert rl.autograd.gradcheck(lambda x: {"y": x * x}, x)
    assert not rl.autograd.gradcheck(lambda x: {"y": x * x.detach()}, x, raise_exception=False)
