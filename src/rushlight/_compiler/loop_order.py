"""Give each kernel its final loops: few of them, in memory order, with the reduced ones inside."""

from __future__ import annotations

from dataclasses import replace

from rushlight._compiler.access import Access, row_major
from rushlight._compiler.kernels import Instruction, Kernel, accumulator
from rushlight._compiler.nodes import Node
from rushlight._compiler.symbols import Int, all_same, ceil_div, hint, is_constant, product

_CHUNK, _COLUMN_CHUNK = 16384, 256  # Fixed, so that a sum does not depend on the number of threads.


def arrange(kernel: Kernel) -> list[Kernel]:
    """Return the kernel with its loops arranged; a long reduction becomes two kernels."""
    if kernel.operands:
        return [kernel]
    kernel = _coalesced(_ordered(kernel))
    return _split(kernel) if kernel.is_long_reduction else [_paired(kernel)]


def _ordered(kernel: Kernel) -> Kernel:
    dims = [dim for dim, size in enumerate(kernel.shape) if not is_constant(size, 1)]
    if not any(kernel.instructions("scatter")):  # There, order decides between repeated indices.
        # Follow the access that moves along most dims; a store, if there is a choice.
        accesses = [
            each.access for each in (*kernel.instructions("store"), *kernel.instructions("load"))
        ]
        leader = min(accesses, key=lambda access: len(access.ignored_dims(kernel.shape)))
        reduced = kernel.reduced
        dims.sort(key=lambda dim: (dim in reduced, -hint(leader.strides[dim])))
    return kernel.permuted(dims)


def _coalesced(kernel: Kernel) -> Kernel:
    """Merge neighbouring dims wherever every access steps through them as through one."""
    accesses = [each.access for each in kernel.code if each.access is not None]
    reduced = kernel.reduced
    shape: list[Int] = []
    innermost: list[int] = []
    for dim, size in enumerate(kernel.shape):
        outer = [access.strides[dim - 1] for access in accesses]
        inner = [access.strides[dim] * size for access in accesses]
        # Among reduced dims this sets the order of a sum, so there a no is guarded too.
        if dim and (outer == inner if dim - 1 in reduced else all_same(outer, inner)):
            shape[-1], innermost[-1] = shape[-1] * size, dim
        else:
            shape.append(size)
            innermost.append(dim)
    return kernel.over(tuple(shape), lambda access: access.permuted(innermost))


def _paired(kernel: Kernel) -> Kernel:
    """In a transposing kernel, put innermost the two dims along which accesses are contiguous."""
    last = len(kernel.shape) - 1
    if last < 2 or kernel.reduced or any(kernel.instructions("scatter")):
        return kernel
    for each in kernel.instructions("load", "store"):
        unit = [dim for dim, step in enumerate(each.access.strides) if is_constant(step, 1)]
        if unit and unit[0] < last and not is_constant(each.access.strides[last], 0):
            return kernel.permuted([*(dim for dim in range(last) if dim != unit[0]), unit[0], last])
    return kernel


def _split(kernel: Kernel) -> list[Kernel]:
    """Reduce each chunk of the first reduced dim by itself, and then the chunks' results."""
    first = kernel.reduced[0]
    kept, length, inner = kernel.shape[:first], kernel.shape[first], kernel.shape[first + 1 :]
    chunk = ceil_div(_COLUMN_CHUNK if kernel.walks_down_columns else _CHUNK, product(inner))
    partial_shape = (ceil_div(length, chunk), *kept)
    partial = Access(row_major(partial_shape).strides + (0,) * (1 + len(inner)))
    chunked = kernel.over(
        (*partial_shape, chunk, *inner),
        lambda access: Access((access.strides[first] * chunk, *access.strides), access.offset),
    )
    code, writes, finals = list(chunked.code), [], []
    for at, store in enumerate(kernel.code):
        if store.op == "store" and store.node.op != "reduce":
            writes.append(at)
        elif store.op == "store":
            reduction = kernel.code[store.arguments[0]]
            wide = accumulator(reduction.detail, reduction.dtype)
            node = Node("reduce", wide, partial_shape, call=store.call)
            code.append(Instruction("cast", wide, reduction.arguments, call=store.call))
            code.append(reduction._replace(dtype=wide, arguments=(len(code) - 1,), access=partial))
            code.append(
                Instruction("store", wide, (len(code) - 1,), None, node, partial, store.call)
            )
            writes.append(len(code) - 1)
            finals.append(_combining(node, reduction.detail, store))
    return [replace(chunked, code=tuple(code), ragged=length).keeping(writes), *finals]


def _combining(partial: Node, kind: str, store: Instruction) -> Kernel:
    """Return the kernel that reduces ``partial`` over its chunks, and stores as ``store`` did."""
    order = [*range(1, len(partial.shape)), 0]
    result = store.access.permuted(range(len(order)))
    code = (
        Instruction(
            "load", partial.dtype, (), None, partial, row_major(partial.shape).permuted(order)
        ),
        Instruction("reduce", partial.dtype, (0,), kind, None, result, store.call),
        Instruction("cast", store.dtype, (1,), call=store.call),
        store._replace(arguments=(2,), access=result),
    )
    return Kernel(tuple(partial.shape[dim] for dim in order), code)
