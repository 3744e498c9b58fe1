"""Limited-memory BFGS.

Every decision needs a number, so each dot product is read at once. That also keeps the plans few
and small: a longer history runs the same ones more often.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._ops.copies import cat
from rushlight._tensor import naming
from rushlight._tensor.tensor import Tensor
from rushlight.autograd.grad_mode import enable_grad, no_grad
from rushlight.optim import _updates
from rushlight.optim._line_search import Point, StrongWolfe
from rushlight.optim._updates import Group, as_real
from rushlight.optim.optimizer import Optimizer, ParamsT

__all__ = ["LBFGS"]

_State = dict[str, Any]
_LEAST_CURVATURE = 1e-10


class LBFGS(Optimizer):
    """A quasi-Newton method over all parameters at once, which must be in one group.

    One ``step`` makes up to ``max_iter`` moves. Each is ``lr`` times the Newton step or, with
    ``line_search_fn="strong_wolfe"``, starts its search from there.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        _updates.check_not_negative(lr=lr)
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)
        self._only_group()

    def _only_group(self) -> Group:
        if len(self.param_groups) != 1:
            raise ValueError(f"LBFGS takes one parameter group, not {len(self.param_groups)}")
        return self.param_groups[0]

    @property
    def _params(self) -> list[Tensor]:
        return self._only_group()["params"]

    def step(self, closure: Callable[[], Any]) -> Any:
        """Minimize the loss that ``closure`` computes and differentiates. Return its first one."""
        group = self._only_group()
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError(
                f"line_search_fn must be None or 'strong_wolfe', not {group['line_search_fn']!r}"
            )
        state = self.state[self._params[0]]
        state.setdefault("func_evals", 0)
        state.setdefault("n_iter", 0)
        objective = _Objective(self._params, closure, state)
        with no_grad():
            first, grad = objective.evaluate()
            if not _largest(grad) <= group["tolerance_grad"]:
                _minimize(objective, float(first), grad, state, group)
        return first


class _Objective:
    """The user's loss, as a function of one flat vector of real numbers."""

    def __init__(self, params: list[Tensor], closure: Callable[[], Any], state: _State) -> None:
        self.params, self.closure, self.state = params, closure, state
        self.evaluations = 0

    def evaluate(self) -> tuple[Any, Tensor]:
        """Return the loss and the gradient at the current position."""
        with enable_grad():
            loss = self.closure()
        self.evaluations += 1
        self.state["func_evals"] += 1
        grads = [x.new_zeros(x.shape) if x.grad is None else x.grad for x in self.params]
        with naming.ignored():
            return loss, cat([as_real(grad).reshape(-1) for grad in grads])

    @naming.ignored()
    def move(self, direction: Tensor, step: float) -> None:
        targets = [as_real(param) for param in self.params]
        for target, part in zip(targets, direction.split([each.numel() for each in targets])):
            target.add_(part.view(target.shape), alpha=step)

    def probe(self, direction: Tensor, step: float) -> Point:
        """Evaluate a step away, and come back."""
        origin = [param.clone() for param in self.params]
        self.move(direction, step)
        try:
            loss, grad = self.evaluate()
            return Point(step, float(loss), _dot(grad, direction), grad)
        finally:
            for param, values in zip(self.params, origin):
                param.copy_(values)


def _minimize(
    objective: _Objective, loss: float, grad: Tensor, state: _State, group: Group
) -> None:
    tolerance = group["tolerance_change"]
    for moves in range(1, group["max_iter"] + 1):
        direction, step = _next_move(grad, state, group)
        state.update(d=direction, t=step, prev_flat_grad=grad, prev_loss=loss)
        state["n_iter"] += 1
        start = Point(0.0, loss, _dot(grad, direction), grad)
        if start.slope > -tolerance:
            return
        if group["line_search_fn"] is not None:
            step, loss, _, grad = _search(objective, direction, step, start, group)
            state["t"] = step
        objective.move(direction, step)
        if moves == group["max_iter"]:
            return
        if group["line_search_fn"] is None:
            latest, grad = objective.evaluate()
            loss = float(latest)
        if (
            objective.evaluations >= group["max_eval"]
            or _largest(grad) <= group["tolerance_grad"]
            or _largest(direction) * abs(step) <= tolerance
            or abs(loss - start.loss) < tolerance
        ):
            return


def _search(
    objective: _Objective, direction: Tensor, step: float, start: Point, group: Group
) -> Point:
    budget = group["max_eval"] - objective.evaluations
    search = StrongWolfe(lambda length: objective.probe(direction, length), start, budget)
    return search.run(step, _largest(direction))


def _next_move(grad: Tensor, state: _State, group: Group) -> tuple[Tensor, float]:
    """Return a direction, and the first step to try along it."""
    lr = float(group["lr"])
    if "d" not in state:
        state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1.0)
        return -grad, lr / max(1.0, grad.abs().sum().item())
    _remember(state["d"] * float(state["t"]), grad - state["prev_flat_grad"], state, group)
    return _newton_direction(grad, state), lr


def _remember(move: Tensor, grad_change: Tensor, state: _State, group: Group) -> None:
    """Add the last move to the history, unless the loss did not curve upwards along it."""
    curvature = _dot(move, grad_change)
    if not curvature > _LEAST_CURVATURE:
        return
    for name, entry in (("old_dirs", grad_change), ("old_stps", move), ("ro", 1 / curvature)):
        state[name] = [*state[name], entry][-group["history_size"] :]
    state["H_diag"] = (curvature / grad_change.dot(grad_change)).item()


def _newton_direction(grad: Tensor, state: _State) -> Tensor:
    """Multiply ``-grad`` by the inverse Hessian that the history implies."""
    history = list(zip(state["old_stps"], state["old_dirs"], map(float, state["ro"])))
    direction, shares = -grad, []
    for move, grad_change, weight in reversed(history):
        shares.append(weight * _dot(move, direction))
        direction = direction.sub(grad_change, alpha=shares[-1])
    direction = direction * float(state["H_diag"])
    for move, grad_change, weight in history:
        direction = direction.add(move, alpha=shares.pop() - weight * _dot(grad_change, direction))
    return direction


def _dot(first: Tensor, second: Tensor) -> float:
    return first.dot(second).item()


def _largest(vector: Tensor) -> float:
    return vector.abs().max().item()
