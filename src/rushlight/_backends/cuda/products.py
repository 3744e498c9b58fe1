"""Fit a matrix product to what cuBLASLt takes: one batch stride, and one contiguous dim.

An operand that does not fit, such as a convolution's windows, is first copied by a fused kernel.
The library adds a bias and rounds to a half type; the rest of an epilogue is another kernel. It
writes only to the arena, so it can neither outlive a failed check nor freeze a result's address.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rushlight._compiler import loop_order
from rushlight._compiler.access import Access, row_major
from rushlight._compiler.kernels import WRITES, Instruction, Kernel
from rushlight._compiler.nodes import Node, View
from rushlight._compiler.symbols import Int, at_most, is_constant, product, same
from rushlight._core import dtypes
from rushlight._core.shapes import inverse

ALIGNMENT = 16  # The most that any of the library's kernels asks for.

Dims = Sequence[tuple[Int, Int]]  # Sizes and strides.


class Matrix(NamedTuple):
    """A batch of matrices, in elements of its node."""

    node: Node
    offset: Int
    by_columns: bool
    leading: Int  # From one row to the next, or from one column.
    batch_stride: Int


@dataclass
class Product:
    before: list[Kernel]
    dtype: dtypes.dtype
    sizes: tuple[Int, Int, Int, Int]  # Batch, rows, depth and columns.
    left: Matrix
    right: Matrix
    bias: Matrix | None
    result: Node  # Row-major.
    after: list[Kernel]
    temporaries: list[Node]


def arrange(kernel: Kernel, is_in_arena: Callable[[Node], bool]) -> Product:
    node = kernel.matmul
    assert node is not None and node.detail.part_depth is None
    (left, right), batch_rank = node.operands, len(node.operands[1].shape) - 2
    before: list[Kernel] = []
    a = _matrix(left, batch_rank, node.detail.window_rows or 1, before)
    b = _matrix(right, batch_rank, 1, before)
    batch, rows = product(right.shape[:-2]), product(node.shape[batch_rank:-1])
    if same(b.batch_stride, 0) and not a.by_columns and same(a.batch_stride, rows * a.leading):
        batch, rows = 1, batch * rows  # As for a linear layer: one large product is faster.
    end, bias = _what_the_library_does(kernel, left.dtype)
    result, after = rest_of(kernel, end, is_in_arena)
    temporaries = [each.written[0] for each in before] + [result] * bool(after)
    sizes = (batch, rows, *right.shape[-2:])
    return Product(before, left.dtype, sizes, a, b, bias, result, after, temporaries)


def _merged(dims: Dims) -> tuple[Int, Int] | None:
    """Return the size and stride of one dim that stands for these, if there is one."""
    moving = [pair for pair in dims if not is_constant(pair[0], 1)]
    for (_, outer), (size, inner) in zip(moving, moving[1:]):  # noqa: RUF007
        if not same(outer, size * inner):
            return None
    return product(size for size, _ in moving), moving[-1][1] if moving else 0


def as_matrix(view: View, batch_rank: int, row_rank: int) -> Matrix | None:
    dims, split = list(zip(view.shape, view.access.strides)), batch_rank + row_rank
    batch, rows, columns = map(_merged, (dims[:batch_rank], dims[batch_rank:split], dims[split:]))
    if batch is None or rows is None or columns is None:
        return None
    for by_columns, (count, leading), (length, step) in (
        (False, rows, columns),
        (True, columns, rows),
    ):
        leading = length if is_constant(count, 1) else leading
        if (is_constant(length, 1) or same(step, 1)) and at_most(length, leading):
            return Matrix(view.node, view.access.offset, by_columns, leading, batch[1])
    return None


def _matrix(view: View, batch_rank: int, row_rank: int, copies: list[Kernel]) -> Matrix:
    if found := as_matrix(view, batch_rank, row_rank):
        return found
    order, split = list(range(len(view.shape))), batch_rank + row_rank
    if is_constant(view.access.strides[split - 1], 1):  # Keep neighbours together.
        order = order[:batch_rank] + order[split:] + order[batch_rank:split]
    node = Node("empty", view.dtype, tuple(view.shape[dim] for dim in order))
    access = row_major(node.shape).permuted(inverse(order))
    copies += loop_order.arrange(copy_of(view, node, access))
    found = as_matrix(View(node, view.dtype, view.shape, access), batch_rank, row_rank)
    assert found is not None
    return found


def copy_of(view: View, node: Node, access: Access) -> Kernel:
    load = Instruction("load", view.dtype, node=view.node, access=view.access)
    return Kernel(view.shape, (load, Instruction("store", view.dtype, (0,), None, node, access)))


def _what_the_library_does(kernel: Kernel, dtype: dtypes.dtype) -> tuple[int, Matrix | None]:
    """Return the last instruction of the epilogue's start that it can do, and any bias."""
    code = kernel.code

    def only_user(at: int, op: str) -> int | None:
        users = [user for user, each in enumerate(code) if at in each.arguments]
        return users[0] if len(users) == 1 and code[users[0]].op == op else None

    def in_own_dtype(at: int) -> int | None:
        if code[at].dtype is dtype:
            return at
        cast = only_user(at, "cast")
        return cast if cast is not None and code[cast].dtype is dtype else None

    start = next(at for at, each in enumerate(code) if each.op == "product")
    if (add := only_user(start, "add")) is not None and (end := in_own_dtype(add)) is not None:
        other = code[sum(code[add].arguments) - start]
        if bias := _as_bias(code[other.arguments[0]] if other.op == "cast" else other, dtype):
            return end, bias
    end = in_own_dtype(start)
    return start if end is None else end, None


def _as_bias(load: Instruction, dtype: dtypes.dtype) -> Matrix | None:
    if load.op != "load" or load.dtype is not dtype or dtype is dtypes.float64:
        return None
    *outer, last = load.access.strides
    is_aligned = same(load.access.offset * dtype.itemsize % ALIGNMENT, 0)
    if is_aligned and is_constant(last, 1) and all(is_constant(each, 0) for each in outer):
        return Matrix(load.node, load.access.offset, False, 0, 0)
    return None


def rest_of(
    kernel: Kernel, end: int, is_in_arena: Callable[[Node], bool]
) -> tuple[Node, list[Kernel]]:
    """Return where the library writes, and the kernel that goes on from there, if one must."""
    code, dtype, whole = list(kernel.code), kernel.code[end].dtype, row_major(kernel.shape)
    temporary = Node("empty", dtype, kernel.shape)
    code[end] = Instruction("load", dtype, node=temporary, access=whole)
    writes = [at for at, each in enumerate(code) if each.op in WRITES]
    rest = replace(kernel, code=tuple(code), matmul=None, routine=None).keeping(writes)
    store = rest.code[-1]
    is_copy = len(rest.code) == 2 and rest.code[0].node is temporary and store.node.base is None
    if is_copy and is_in_arena(store.node) and store.access.matches(whole):
        return store.node, []
    return temporary, loop_order.arrange(rest)
