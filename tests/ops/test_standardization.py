import numpy as np
import pytest
from nn_parity import agree, functional_agrees, functional_refuses, normal


@pytest.mark.usefixtures("every_mode")
def test_rms_norm():
    functional_agrees("rms_norm", normal(70, 67), (67,), normal(67), 1e-5, tolerance=1e-4)
    functional_agrees("rms_norm", normal(2, 3, 4), (3, 4), order=2)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_default_eps_of_rms_norm(dtype):
    functional_agrees("rms_norm", 3e-4 * normal(2, 8, dtype=dtype), (8,), order=0, tolerance=1e-3)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("shape", [(3, 6, 5, 2), (4, 6)])
def test_group_norm(shape):
    functional_agrees("group_norm", normal(*shape), 2, normal(6), normal(6, seed=1), tolerance=1e-4)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("shape", [(9, 3), (4, 3, 5, 2), (0, 3)])
def test_batch_norm_and_its_running_statistics(shape, training):
    def program(t):
        x, weight, bias = (
            t.tensor(each, requires_grad=True)
            for each in (10 + normal(*shape), normal(3), normal(3, seed=1))
        )
        mean, variance = t.tensor(normal(3, seed=2)), t.ones(3)
        y = t.nn.functional.batch_norm(x, mean, variance, weight, bias, training, 0.3)
        y.backward(t.tensor(normal(*shape, seed=3)))
        return y, x.grad, weight.grad, bias.grad, mean, variance

    agree(program, 1e-4)


def test_batch_norm_to_second_order_and_in_half_precision():
    functional_agrees("batch_norm", normal(9, 3), None, None, training=True, order=2)
    half = 300 * normal(9, 3, dtype=np.float16)
    functional_agrees("batch_norm", half, None, None, normal(3), training=True, tolerance=2e-3)


@pytest.mark.usefixtures("every_mode")
def test_unit_vectors_and_angles():
    rows = normal(4, 6) * np.float32([[1], [0], [3], [1]])
    functional_agrees("normalize", rows)
    functional_agrees("normalize", normal(4, 6), 1, 0)
    functional_agrees("cosine_similarity", rows, normal(1, 6))
    functional_agrees("cosine_similarity", normal(3, 1, 6), normal(5, 6), -1)


@pytest.mark.parametrize(
    "call",
    [
        ("rms_norm", normal(2, 3), (2,)),
        ("rms_norm", normal(2, 3), (3,), normal(2)),
        ("group_norm", normal(2, 3), 2),
        ("group_norm", normal(6), 2),
        ("group_norm", normal(2, 6), 2, normal(5)),
        ("batch_norm", normal(1, 3), None, None, None, None, True),
        ("batch_norm", normal(2, 3), None, None),
        ("batch_norm", normal(2, 3), normal(4), normal(4)),
        ("batch_norm", np.ones((2, 3)), normal(3), normal(3)),
        ("batch_norm", normal(2, 3), normal(3), None, None, None, True),
        ("normalize", normal(3)),
        ("cosine_similarity", normal(2, 3), normal(2, 4)),
    ],
)
def test_bad_arguments(call):
    functional_refuses(*call)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("size", [1, 2, 5, 9])
def test_local_response_norm(size):
    functional_agrees("local_response_norm", normal(2, 6, 3, 2), size, 0.5, 0.6, 2.0)
