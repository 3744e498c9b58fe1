"""Rules of the ops on batches of matrices. The inner dim of a factorization has no name."""

from __future__ import annotations

from rushlight._core.names import Names, unified
from rushlight._core.shapes import wrap_dims
from rushlight._names.rules import Operands, contracted, labelled, pattern
from rushlight._names.use import Rule, Use, names_of


def of_matrix(results: str) -> Rule:
    """A ``pattern`` whose first tensor is ``... r c``. Any other has a number for each matrix."""

    def operands(use: Use) -> Operands:
        others = [(["..."], names_of(each)) for each in use.tensors[1:]]
        return [(["...", "r", "c"], use.names), *others]

    return labelled(results, operands)


def transposed(names: Names) -> Names:
    return names[:-2] + names[-2:][::-1]


per_matrix = of_matrix("...")
spectrum = of_matrix("... _")
inverse = of_matrix("... c r")
eigenpairs = of_matrix("... _, ... r _")
two_factors = of_matrix("... r _, ... _ c")
packed_factors = of_matrix("... r c, ... _, ...")
reflections = pattern("... r _", input="... r _", tau="... _", input2="... _")
low_rank = pattern("... r _, ... _, ... c _", A="... r c", M="... r c")


def cholesky(use: Use) -> list[Names]:
    *batch, rows, columns = use.names
    return [(*batch, None, columns) if use["upper"] else (*batch, rows, None), tuple(batch)]


def _inverse_of_product(factor: Names, upper: bool) -> Names:
    """Name the inverse of the matrix that ``cholesky`` would have taken ``factor`` from."""
    *batch, rows, columns = factor
    return (*batch, columns, None) if upper else (*batch, None, rows)


def cholesky_inverse(use: Use) -> Names:
    return _inverse_of_product(use.names, use["upper"])


def cholesky_solve(use: Use) -> Names:
    return contracted(_inverse_of_product(use.of("input2"), use["upper"]), use.names)


def _solution(use: Use, matrix: Names, sides: Names, is_vector: bool = False) -> Names:
    """Name ``inv(A) @ B``, or ``B @ inv(A)``."""
    inverted = matrix if use["adjoint"] or use["transpose"] else transposed(matrix)
    if is_vector:
        return contracted(inverted, (*sides, None))[:-1]
    is_left = use["left"] is None or use["left"]
    return contracted(inverted, sides) if is_left else contracted(sides, inverted)


def _holds_vectors(use: Use) -> bool:
    sides = use.tensors[1]._layout
    return sides.rank == 1 or sides.shape == use.shape[:-1]


def solve(use: Use) -> list[Names]:
    return [_solution(use, use.names, use.of("B"), _holds_vectors(use)), use.names[:-2]]


def solve_factored(matrix: str, sides: str, pivots: str = "") -> Rule:
    """For a solver whose right-hand sides are matrices, given its parameters' names."""

    def rule(use: Use) -> Names:
        factors = use.of(matrix)
        batch = unified(factors[:-2], use.of(pivots)[:-1])
        return _solution(use, batch + factors[-2:], use.of(sides))

    return rule


def triangular_solve(use: Use) -> list[Names]:
    solution = _solution(use, use.of("A"), use.names)
    return [solution, solution[:-2] + use.of("A")[-2:]]


def lstsq(use: Use) -> list[Names]:
    sides, batch = use.of("b"), use.names[:-2]
    is_vector = _holds_vectors(use) or len(sides) == len(use.names) - 1
    solution = _solution(use, use.names, sides, is_vector)
    residuals = (*solution[:-1], None) if is_vector else solution[:-2] + solution[-1:]
    ranks = () if str(use["driver"]).lower() == "gels" else batch
    return [solution, residuals, ranks, (*batch, None)]


def ormqr(use: Use) -> Names:
    q = (*unified(use.names[:-2], use.of("input2")[:-1]), use.names[-2], None)
    q, other = transposed(q) if use["transpose"] else q, use.of("input3")
    return contracted(q, other) if use["left"] else contracted(other, q)


def tensorinv(use: Use) -> Names:
    return use.names[use["ind"] :] + use.names[: use["ind"]]


def tensorsolve(use: Use) -> Names:
    moved = () if use["dims"] is None else wrap_dims(use["dims"], len(use.names))
    order = [*(dim for dim in range(len(use.names)) if dim not in moved), *moved]
    return tuple(use.names[dim] for dim in order[len(use.of("other")) :])


def matrix_power(use: Use) -> Names:
    return transposed(use.names) if use["n"] < 0 else use.names


def chain(use: Use) -> Names:
    """The first factor's rows and the last one's columns."""
    return use.names[:-1] + names_of(use.tensors[-1])[1:]
