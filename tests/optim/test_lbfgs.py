"""LBFGS must evaluate the loss at the same points as PyTorch's does."""

import io

import numpy as np
import pytest
import torch
from counting import counted, fallbacks

import rushlight as rl

WOLFE = {"line_search_fn": "strong_wolfe"}
LOSSES = {
    "valley": lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(),
    "ripples": lambda x: (x * x / 10 + (3 * x).sin()).sum(),
    "far": lambda x: ((x - 30) ** 2 + 400).sqrt().sum(),
    "kinked": lambda x: (x - 0.3).abs().sum() + x.prod() ** 2,
}


class Problem:
    def __init__(self, library, loss, start=(-1.2, 1.0, 0.4, -0.7), **options):
        self.library, self.loss, self.visited = library, LOSSES[loss], []
        parts = [start[:1], start[1:], [5.0]]  # The last gets no gradient.
        self.params = [library.tensor(x, dtype=library.float64, requires_grad=True) for x in parts]
        self.optimizer = library.optim.LBFGS(self.params, **options)

    def closure(self):
        self.optimizer.zero_grad()
        point = self.library.cat(self.params[:2])
        self.visited.append(point.tolist())
        loss = self.loss(point)
        loss.backward()
        return loss

    def run(self, steps):
        return [self.optimizer.step(self.closure).item() for _ in range(steps)]


def assert_same_path(loss, steps, **options):
    ours, theirs = (Problem(library, loss, **options) for library in (rl, torch))
    np.testing.assert_allclose(ours.run(steps), theirs.run(steps), 1e-6, 1e-9)
    np.testing.assert_allclose(ours.visited, theirs.visited, 1e-6, 1e-6)
    for name in ("n_iter", "func_evals"):
        assert len({x.optimizer.state[x.params[0]][name] for x in (ours, theirs)}) == 1


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.1},
        {"lr": 0.05, "history_size": 2, "max_eval": 3},
        WOLFE,
        WOLFE | {"lr": 20, "max_eval": 30},
        WOLFE | {"lr": 1e-3, "max_eval": 3},
        WOLFE | {"lr": 5, "history_size": 1, "tolerance_change": 1e-2, "tolerance_grad": 0.1},
    ],
    ids=str,
)
def test_the_path_agrees_with_pytorch(loss, options):
    assert_same_path(loss, 2, max_iter=5, **options)


@pytest.mark.usefixtures("every_mode")
def test_it_finds_the_bottom_of_a_curved_valley():
    problem = Problem(rl, "valley", start=(-1.2, 1.0), max_iter=100, **WOLFE)
    problem.run(1)
    np.testing.assert_allclose([x.item() for x in problem.params], [1, 1, 5], 1e-4)


def test_at_a_minimum_it_evaluates_once():
    problem = Problem(rl, "valley", start=(1.0, 1.0))
    assert (problem.run(1), problem.visited) == ([0], [[1, 1]])


@pytest.mark.parametrize("options", [{"lr": 0.1}, WOLFE], ids=str)
@pytest.mark.parametrize(("source", "target"), [(rl, torch), (torch, rl)], ids=["out", "in"])
def test_it_resumes_from_the_other_librarys_state_dict(source, target, options):
    first, file = Problem(source, "valley", max_iter=4, **options), io.BytesIO()
    first.run(1)
    source.save(first.optimizer.state_dict(), file)
    second = Problem(target, "valley", start=source.cat(first.params[:2]).tolist())
    second.optimizer.load_state_dict(target.load(io.BytesIO(file.getvalue())))
    np.testing.assert_allclose(second.run(3), first.run(3), 1e-7)


def test_complex_and_transposed_parameters_agree_with_pytorch():
    def fitted(library):
        values = library.arange(6.0, dtype=library.float64).view(2, 3)
        turned = values.clone().t() if library is rl else values.t().contiguous()  # It needs that.
        params = [turned.requires_grad_(), (values * (1 + 2j)).requires_grad_()]
        optimizer = library.optim.LBFGS(params, max_iter=4, **WOLFE)

        def closure():
            optimizer.zero_grad()
            loss = ((params[0].t() * params[1] - 1j).abs() ** 2).sum()
            loss.backward()
            return loss

        optimizer.step(closure)
        return [param.flatten().tolist() for param in params]

    np.testing.assert_allclose(fitted(rl), fitted(torch), 1e-8, 1e-8)


def test_a_longer_history_compiles_nothing(compiled):
    problem = Problem(rl, "valley", max_iter=4, **WOLFE)
    problem.run(3)
    with counted() as counts:
        problem.run(2)
    assert len(problem.optimizer.state[problem.params[0]]["ro"]) > 12
    assert not counts["UncachedCompile"] and not fallbacks(counts)
