"""Checks and small pieces of algebra that the ops on matrices share.

The tape conjugates what goes into and comes out of a derivative if the op's first result is
complex. So the derivative of a holomorphic op is written with plain transposes, as for real
numbers, and the others undo both conjugations.
"""

from __future__ import annotations

from typing import NoReturn

from rushlight._core import dtypes, shapes
from rushlight._ops.elementwise import UnsupportedDtypeError
from rushlight._ops.factories import eye
from rushlight._tensor import tape
from rushlight._tensor.tensor import Tensor, requires_grad

_PRECISE = (dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128)


def check_batch(name: str, matrix: Tensor, *, square: bool = False) -> tuple[int, int]:
    """Require a batch of matrices, and return the numbers of rows and of columns."""
    if matrix.ndim < 2:
        raise RuntimeError(f"{name}: a matrix needs at least 2 dims, not {matrix.ndim}")
    rows, columns = matrix.shape[-2:]
    if square and rows != columns:
        raise RuntimeError(f"{name}: the matrices must be square, but are {rows} by {columns}")
    return rows, columns


def check(name: str, matrix: Tensor, *others: Tensor, square: bool = False) -> tuple[int, int]:
    """Also require a dtype that LAPACK has, which the other operands must share."""
    sizes = check_batch(name, matrix, square=square)
    if matrix.dtype not in _PRECISE:
        raise UnsupportedDtypeError(
            f"{name}: needs float32, float64 or a complex dtype, not {matrix.dtype}"
        )
    check_same_dtype(name, matrix, *others)
    return sizes


def check_same_dtype(name: str, first: Tensor, *others: Tensor) -> None:
    for other in others:
        if other.dtype is not first.dtype:
            raise RuntimeError(
                f"{name}: operands must have the same dtype, got {first.dtype} and {other.dtype}"
            )


def system(name: str, A: Tensor, B: Tensor, left: bool = True) -> tuple[Tensor, Tensor]:
    """Check the equation ``A X = B``, or ``X A = B``, and broadcast the batch dims."""
    size, _ = check(name, A, B, square=True)
    rows, columns = check_batch(name, B)
    if size != (rows if left else columns):
        equation = "A X = B" if left else "X A = B"
        raise RuntimeError(
            f"{name}: in {equation}, A cannot be {size} by {size} if B is {rows} by {columns}"
        )
    return same_batch(A, B)


def same_batch(A: Tensor, B: Tensor) -> tuple[Tensor, Tensor]:
    if A.shape[:-2] == B.shape[:-2]:
        return A, B
    batch = shapes.broadcast(A.shape[:-2], B.shape[:-2])
    return A.expand(*batch, -1, -1), B.expand(*batch, -1, -1)


def is_vector_batch(A: Tensor, B: Tensor) -> bool:
    """Whether the right-hand side ``B`` holds vectors rather than matrices."""
    return B.ndim == 1 or B.shape == A.shape[:-1]


def diagonal_of(matrix: Tensor) -> Tensor:
    return matrix.diagonal(0, -2, -1)


def identity(like: Tensor, rows: int, columns: int | None = None) -> Tensor:
    return eye(rows, columns, dtype=like.dtype, device=like.device)


def ratio(top: Tensor, bottom: Tensor) -> Tensor:
    """Divide, taking 0 / 0 as 0: a factor that the loss does not use must not give it a NaN."""
    return top / bottom.masked_fill((top == 0) & (bottom == 0), 1)


def gaps(values: Tensor) -> Tensor:
    """Return ``values[j] - values[i]`` at ``[i, j]``, and infinity on the diagonal."""
    on_diagonal = identity(values, values.shape[-1]) == 1
    return (values.unsqueeze(-2) - values.unsqueeze(-1)).masked_fill(on_diagonal, float("inf"))


def check_phase_is_unused(name: str, turn: Tensor) -> None:
    """Complex vectors are found only up to a phase. ``turn`` has the loss's slopes along those."""
    if turn.is_complex() and not turn.is_meta and (turn.imag.abs() > 1e-2).any():
        raise RuntimeError(f"{name}: the loss depends on the vectors' phases, which are arbitrary")


def wants_grad(tensor: Tensor) -> bool:
    return tape.mode.enabled and requires_grad(tensor)


def no_derivative(name: str) -> NoReturn:
    raise NotImplementedError(f"{name} has no derivative")
