"""Put two kernels on one domain and make them one, if their accesses allow it."""

from __future__ import annotations

from rushlight._compiler.access import Access, restate, row_major
from rushlight._compiler.inlining import MAX_INSTRUCTIONS, is_safe_beside
from rushlight._compiler.kernels import WRITES, Instruction, Kernel, renumbered
from rushlight._compiler.nodes import Node
from rushlight._compiler.symbols import all_same, is_constant, product, same
from rushlight._core.shapes import inverse

_MAX_STREAMS = 24  # Beyond this, pointers spill and the prefetcher loses track.


def join(first: Kernel, second: Kernel, link: Node) -> Kernel | None:
    """Return one kernel that does the work of both, lined up by how each touches ``link``."""
    if not _may_join(first, second):
        return None
    if not same(product(first.shape), product(second.shape)):
        if not first.reduced or second.reduced or not same(product(second.shape), first.kept_size):
            return None
        # The second kernel has one point for each row of the first.
        shape = (*second.shape, first.reduced_size)
        second = second.over(shape, lambda access: Access((*access.strides, 0), access.offset))
    orders = _order(first, link), _order(second, link)
    if orders[0] is None or orders[1] is None:
        return None
    if moved := _onto(second.permuted(orders[1]), first, orders[0]):
        return _concatenated(first, moved)
    if first.matmul is None and (moved := _onto(first.permuted(orders[0]), second, orders[1])):
        return _concatenated(moved, second)
    return None


def _may_join(first: Kernel, second: Kernel) -> bool:
    code = first.code + second.code
    return not (
        second.operands
        or first.attention
        or first.routine
        or (first.matmul and second.reduced)
        or len(code) > MAX_INSTRUCTIONS
        or len({each.node for each in code}) > _MAX_STREAMS
        or any(each.op in ("scatter", "scan") for each in code)
        or sum(node.base is not None for node in first.written + second.written) > 1
    )


def _order(kernel: Kernel, link: Node) -> list[int] | None:
    found = [each for each in kernel.instructions("load", "store") if each.node is link]
    return found[0].access.memory_order() if found else None


def _onto(kernel: Kernel, other: Kernel, order: list[int]) -> Kernel | None:
    """Restate ``kernel`` on the domain of ``other``, whose dims run like its own in ``order``."""
    ordered = tuple(other.shape[dim] for dim in order)
    if all_same(ordered, kernel.shape):
        return kernel.permuted(list(inverse(order)))
    view = row_major(ordered).permuted(inverse(order))
    code = []
    for each in kernel.code:
        if each.access is not None:
            each = each._replace(access=restate(each.access, kernel.shape, view, other.shape))
            if each.access is None:
                return None
        code.append(each)
    return Kernel(other.shape, tuple(code))


def _concatenated(first: Kernel, second: Kernel) -> Kernel | None:
    """Append the second kernel's code, with what the first stored passed on in registers."""
    if first.reduced and second.reduced and first.reduced != second.reduced:
        return None
    stores = {each.node: each for each in first.instructions(*WRITES)}
    code, moved = list(first.code), []
    for each in second.code:
        if store := stores.get(each.node):
            if each.op != "load" or each.dtype is not store.dtype:
                return None
            if not each.access.matches(store.access):
                return None
            moved.append(store.arguments[0])
        else:
            moved.append(_place(renumbered(each, moved), code))
    joined = Kernel(first.shape, tuple(code), first.matmul)
    if joined.matmul and _crossings(joined) > max(_crossings(first), 1):
        return None  # Lanes would be moved one by one, where a kernel of its own moves vectors.
    if joined.is_long_reduction and _uses_reductions(joined):
        return None  # No thread sees a whole row.
    return joined if _writes_safely(joined) else None


def _crossings(kernel: Kernel) -> int:
    """Count an epilogue's accesses that do not follow the product's rows."""
    steps = [each.access.strides[-1] for each in kernel.instructions("load", "store")]
    return sum(not (is_constant(step, 0) or is_constant(step, 1)) for step in steps)


def _place(instruction: Instruction, code: list[Instruction]) -> int:
    """Return the position of an instruction that does the same, appending it if there is none."""
    if instruction.op not in (*WRITES, "constant", "size"):
        for at, other in enumerate(code):
            alike = other.op == instruction.op and other[1:5] == instruction[1:5]
            if alike and (other.access is None or other.access.matches(instruction.access)):
                return at
    code.append(instruction)
    return len(code) - 1


def _uses_reductions(kernel: Kernel) -> bool:
    return any(
        kernel.code[argument].op == "reduce"
        for each in kernel.code
        for argument in each.arguments
        if each.op != "store" or each.node.op != "reduce"
    )


def _writes_safely(kernel: Kernel) -> bool:
    for store in kernel.instructions("store"):
        base = store.node.base
        if base is None:
            continue
        operands = [each.node for each in kernel.operands]
        if base in kernel.written or base in operands:
            return False
        for each in kernel.instructions("load", "gather"):
            if each.node is base and not (
                each.op == "load"
                and is_safe_beside(store.node, each.dtype, each.access, store.access, kernel.shape)
            ):
                return False
    return True
