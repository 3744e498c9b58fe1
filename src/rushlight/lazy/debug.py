"""Show the pending calls behind some tensors, without running them."""

from __future__ import annotations

from collections.abc import Iterable

from rushlight._insight import dumps
from rushlight._tensor.tensor import Tensor

__all__ = ["dump_ir", "render_ir_graph"]


def dump_ir(tensors: Iterable[Tensor], ir_format: str = "text") -> str:
    """Return the calls as ``"text"`` or ``"dot"``; or, for ``"backend"``, their kernels too."""
    if ir_format not in ("text", "dot", "backend"):
        raise RuntimeError(f"dump_ir: the format must be text, dot or backend, not {ir_format!r}")
    given = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    for each in given:
        if not isinstance(each, Tensor):
            raise TypeError(f"dump_ir: expected tensors, not {type(each).__name__}")
    graph = dumps.Pending(given)
    if ir_format == "dot":
        return dumps.dot([graph.nodes])
    return dumps.text(graph.nodes) + (graph.kernels() if ir_format == "backend" else "")


def render_ir_graph(tensors: Iterable[Tensor]) -> str:
    """Return the calls in Graphviz's dot."""
    return dump_ir(tensors, "dot")
