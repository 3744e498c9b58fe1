"""Convolution and attention by cuDNN, through its frontend, which plans anew for each shape."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight._backends.cuda import driver, libraries
from rushlight._core import dtypes, vendor

_TYPES = {dtypes.float32: "FLOAT", dtypes.float16: "HALF", dtypes.bfloat16: "BFLOAT16"}
_workspaces: dict[driver.Gpu, tuple[int, Any]] = {}


class Array(NamedTuple):
    dtype: dtypes.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def span(self) -> int:
        return 1 + sum((size - 1) * step for size, step in zip(self.shape, self.strides))


class Problem(NamedTuple):
    how: vendor.Convolution | vendor.Attention
    operands: tuple[Array, ...]
    results: tuple[Array, ...]


@functools.cache
def frontend() -> Any:
    libraries.load("cudart")  # The frontend opens it by name, and would miss the wheel's.
    return libraries.module("cudnn")


@functools.cache
def _handle(gpu: driver.Gpu) -> Any:
    handle = frontend().create_handle()
    frontend().set_stream(handle=handle, stream=gpu.stream.ptr)
    return handle


def _workspace(gpu: driver.Gpu, nbytes: int) -> Any:
    """Plans share the largest so far. Each keeps its own alive, since a graph may point to it."""
    size, memory = _workspaces.get(gpu, (-1, None))
    if nbytes > size:
        size = max(nbytes, size * 3 // 2)
        _workspaces[gpu] = size, (memory := gpu.reserve(size))
    return memory


def describe(problem: Problem, handle: Any) -> tuple[Any, list[Any]]:
    """Return the frontend's graph, and its tensor for each operand and then each result."""
    types = frontend().data_type
    kinds = {dtype: getattr(types, name) for dtype, name in _TYPES.items()}
    graph = frontend().pygraph(
        io_data_type=kinds[problem.operands[0].dtype],
        intermediate_data_type=types.FLOAT,
        compute_data_type=types.FLOAT,
        handle=handle,
    )
    inputs = [
        graph.tensor(list(x.shape), list(x.strides), kinds[x.dtype]) for x in problem.operands
    ]
    outputs = _add_operation(graph, problem.how, inputs)
    for tensor, array in zip(outputs, problem.results, strict=True):
        tensor.set_output(True).set_dim(list(array.shape)).set_stride(list(array.strides))
        tensor.set_data_type(kinds[array.dtype])
    graph.validate()
    return graph, [*inputs, *outputs]


def _add_operation(graph: Any, how: Any, inputs: list[Any]) -> Sequence[Any]:
    if isinstance(how, vendor.Attention):
        options = {"attn_scale": how.scale, "use_causal_mask": how.causal}
        if how.backward:
            return graph.sdpa_backward(*inputs, **options)
        return graph.sdpa(*inputs, generate_stats=True, **options)
    first, second = inputs
    window = {name: list(getattr(how, name)) for name in ("padding", "stride", "dilation")}
    if how.kind == vendor.FORWARD:
        return [graph.conv_fprop(image=first, weight=second, **window)]
    if how.kind == vendor.BY_INPUT:
        return [graph.conv_dgrad(loss=first, filter=second, **window)]
    return [graph.conv_wgrad(image=first, loss=second, **window)]


def barred_notes(how: vendor.Convolution | vendor.Attention) -> list[str]:
    """Return the names of the kinds of engine that may not be used."""
    if isinstance(how, vendor.Attention):
        return []
    names = "TENSOR_CORE", "DOWN_CONVERT_INPUTS", "NONDETERMINISTIC"
    is_exact = how.dtype is dtypes.float32 and not how.tf32
    return list(
        itertools.compress(names, (is_exact, how.dtype is dtypes.float32, how.deterministic))
    )


class Engine:
    """The plan for one problem, which serves any aligned addresses."""

    def __init__(self, gpu: driver.Gpu, problem: Problem) -> None:
        cudnn, self._handle = frontend(), _handle(gpu)
        graph, tensors = describe(problem, self._handle)
        graph.build_operation_graph()
        graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
        if notes := barred_notes(problem.how):
            graph.deselect_numeric_notes([getattr(cudnn.numerical_note, each) for each in notes])
        graph.check_support()
        graph.build_plans()
        self._graph, self._numbers = graph, [each.get_uid() for each in tensors]
        self._workspace = _workspace(gpu, graph.get_workspace_size())

    def calls(self, operands: Sequence[int], results: Sequence[int]) -> list[driver.Call]:
        addresses = dict(zip(self._numbers, (*operands, *results), strict=True))
        execute = self._graph.execute
        return [functools.partial(execute, addresses, self._workspace.ptr, handle=self._handle)]


engine = functools.lru_cache(maxsize=512)(Engine)
