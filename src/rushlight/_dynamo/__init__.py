"""Private in PyTorch, but scripts that call ``compile`` steer its tracer here. There is none.

Scripts can reach this without the alias. What only libraries look for is added by ``compat``.
"""

from typing import Any

from rushlight._dynamo import config
from rushlight.compiler import allow_in_graph, disable, is_compiling, reset


def graph_break() -> None:
    """Do nothing."""


def mark_dynamic(t: Any, index: Any, **options: Any) -> None:
    """Do nothing: a new size compiles nothing in any case."""
