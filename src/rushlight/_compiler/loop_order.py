"""Give each kernel its final loops: few of them, in memory order, with the reduced ones inside."""

from __future__ import annotations

from dataclasses import replace

from rushlight._compiler.access import Access, row_major
from rushlight._compiler.kernels import Instruction, Kernel
from rushlight._compiler.nodes import Node
from rushlight._compiler.symbols import Int, all_same, ceil_div, hint, is_constant, product

_CHUNK = 16384  # Fixed, so that a sum does not depend on the number of threads.


def arrange(kernel: Kernel) -> list[Kernel]:
    """Return the kernel with its loops arranged; a long reduction becomes two kernels."""
    if kernel.matmul is not None:
        return [kernel]
    kernel = _coalesced(_ordered(kernel))
    return _split(kernel) if kernel.is_long_reduction else [kernel]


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
    shape: list[Int] = []
    innermost: list[int] = []
    for dim, size in enumerate(kernel.shape):
        outer = [access.strides[dim - 1] for access in accesses]
        if dim and all_same(outer, [access.strides[dim] * size for access in accesses]):
            shape[-1], innermost[-1] = shape[-1] * size, dim
        else:
            shape.append(size)
            innermost.append(dim)
    return kernel.over(tuple(shape), lambda access: access.permuted(innermost))


def _split(kernel: Kernel) -> list[Kernel]:
    """Reduce each chunk of the first reduced dim by itself, and then the chunks' results."""
    first = kernel.reduced[0]
    kept, length, inner = kernel.shape[:first], kernel.shape[first], kernel.shape[first + 1 :]
    chunk = ceil_div(_CHUNK, product(inner))
    partial_shape = (ceil_div(length, chunk), *kept)
    by_chunk = row_major(partial_shape).strides
    partial = Access(by_chunk + (0,) * (1 + len(inner)))
    chunked = kernel.over(
        (*partial_shape, chunk, *inner),
        lambda access: Access((access.strides[first] * chunk, *access.strides), access.offset),
    )
    code, finals = list(chunked.code), []
    for at, (each, before) in enumerate(zip(chunked.code, kernel.code)):
        if each.op == "reduce":
            code[at] = each._replace(access=partial)
        elif each.op == "store" and each.node.op == "reduce":
            node = Node("reduce", each.dtype, partial_shape)
            code[at] = each._replace(node=node, access=partial)
            result = before._replace(
                arguments=(1,), access=before.access.permuted(range(first + 1))
            )
            load = Access((*by_chunk[1:], by_chunk[0]))
            steps = (
                Instruction("load", each.dtype, node=node, access=load),
                Instruction("reduce", each.dtype, (0,), each.node.detail, access=result.access),
                result,
            )
            finals.append(Kernel((*kept, partial_shape[0]), steps))
    return [replace(chunked, code=tuple(code), ragged=length), *finals]
