import numpy as np
import pytest
from counting import counted, fallbacks
from nn_parity import agree, functional_agrees, functional_refuses, labels, normal

import rushlight as rl
import rushlight.nn.functional as F


def logs(*shape, dtype=np.float64):
    logits = normal(*shape, dtype=dtype)
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


TARGETS = np.int64([[1, 1, 2, 3], [2, 3, -5, 99], [3, 3, 3, 0], [0, 0, 0, 0]])
STEPS, LENGTHS = (40, 7, 5, 3), (4, 2, 3, 0)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("targets", [TARGETS, np.int32([1, 1, 2, 3, 2, 3, 3, 3, 3])])
@pytest.mark.parametrize("form", [tuple, np.int64, np.int32])
def test_every_form_of_targets_and_lengths(form, targets, reduction):
    arguments = logs(45, 4, 5), targets, form(STEPS), form(LENGTHS)
    functional_agrees("ctc_loss", *arguments, reduction=reduction, tolerance=1e-10)


@pytest.mark.usefixtures("every_mode")
@pytest.mark.parametrize("zero_infinity", [False, True])
def test_transcripts_that_do_not_fit(zero_infinity):
    arguments = logs(6, 4, 5, dtype=np.float32), TARGETS, (4, 0, 5, 0), LENGTHS
    functional_agrees("ctc_loss", *arguments, 4, "none", zero_infinity)


@pytest.mark.parametrize("targets", [np.int64([]), np.zeros((2, 0), np.int64), labels(3, 2, 2)])
def test_every_transcript_is_empty(targets):
    functional_agrees("ctc_loss", logs(4, 2, 3), targets, (4, 2), (0, 0))


@pytest.mark.parametrize("targets", [np.int64([2, 1]), np.int64([[2, 1, 1]])])
def test_an_input_without_a_batch(targets):
    lengths = np.array(5), np.array(2)
    functional_agrees("ctc_loss", logs(6, 3), targets, *lengths, reduction="none")


def test_inputs_that_are_not_normalized_or_hold_minus_infinity():
    scores = normal(6, 1, 4)
    scores[2, 0, 1] = scores[3, 0, 3] = -np.inf
    functional_agrees("ctc_loss", scores, np.int64([[1, 2]]), (6,), (2,))


@pytest.mark.usefixtures("every_mode")
def test_a_thousand_steps_through_log_softmax():
    def program(t):
        logits = t.tensor(normal(1000, 3, 6, dtype=np.float64), requires_grad=True)
        targets = t.tensor(1 + labels(5, 3, 60))
        loss = t.nn.CTCLoss()(logits.log_softmax(2), targets, [1000, 801, 129], [60, 17, 60])
        loss.backward()
        return loss, logits.grad

    agree(program, 1e-9)


@pytest.mark.usefixtures("compiled")
def test_new_lengths_compile_nothing():
    def step(steps, longest):
        scores = rl.tensor(logs(steps, 3, 6), requires_grad=True)
        targets = rl.tensor(1 + labels(5, 3, longest))
        with counted() as counts:
            F.ctc_loss(scores, targets, (steps, 50, 41), (longest, 4, 5)).backward()
        return counts

    step(70, 9), step(135, 11)
    counts = step(201, 14)
    assert (counts["UncachedCompile"], fallbacks(counts)) == (0, [])


def test_a_second_derivative_raises():
    scores = rl.tensor(logs(5, 1, 3), requires_grad=True)
    loss = F.ctc_loss(scores, rl.tensor([[1]]), (5,), (1,))
    (grad,) = rl.autograd.grad(loss, scores, create_graph=True)
    with pytest.raises(RuntimeError, match="second derivative"):
        grad.square().sum().backward()


def test_a_label_out_of_range_raises():
    with pytest.raises(RuntimeError, match="out of bounds"):
        F.ctc_loss(rl.zeros(5, 1, 3), rl.tensor([[3]]), (5,), (1,))


@pytest.mark.parametrize(
    "call",
    [
        (logs(5, 2, 3), labels(3, 2, 2), (6, 5), (2, 2)),
        (logs(5, 2, 3), labels(3, 2, 2), (5, 5), (3, 2)),
        (logs(5, 2, 3), labels(3, 2, 2), (5, 5), (-1, 2)),
        (logs(5, 2, 3), labels(3, 2, 2), (5,), (2, 2)),
        (logs(5, 2, 3), labels(3, 3, 2), (5, 5), (2, 2)),
        (logs(5, 2, 3), labels(3, 5), (5, 5), (2, 2)),
        (logs(5, 2, 3), labels(3, 2, 2), (5, 5), (2, 2), 3),
        (logs(5, 2, 3), labels(3, 2, 2), (5, 5), (2, 2), 0, "median"),
        (logs(5, 2, 3), labels(3, 2, 2), np.float32([5, 5]), np.float32([2, 2])),
        (logs(5, 2, 3, dtype=np.float16), labels(3, 2, 2), (5, 5), (2, 2)),
        (logs(0, 2, 3), labels(3, 2, 2), (0, 0), (2, 2)),
    ],
)
def test_bad_arguments(call):
    functional_refuses("ctc_loss", *call)
