"""Matrix products by cuBLASLt, through ctypes. The numbers of its options are in ``cublasLt.h``.

The library is column-major, so a row-major ``left @ right`` is computed as ``right.T @ left.T``.
"""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Sequence
from ctypes import byref, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any, NamedTuple

from rushlight._backends.cuda import driver, libraries
from rushlight._backends.cuda.products import ALIGNMENT
from rushlight._core import dtypes

_TYPES = {dtypes.float32: 0, dtypes.float64: 1, dtypes.float16: 2, dtypes.bfloat16: 14}
_IN_FLOAT32, _IN_FLOAT64, _IN_TF32 = 68, 70, 77
_BATCH_COUNT, _BATCH_STRIDE = 5, 6  # Of a layout.
_TRANSPOSE_A, _TRANSPOSE_B, _EPILOGUE, _BIAS_POINTER, _ADD_BIAS = 3, 4, 7, 8, 4  # Of a product.
_MOST_WORKSPACE, _FIRST_ALIGNMENT = 1, 5  # Of a search for an algorithm.
_WORKSPACE_BYTES = 32 * 2**20


class Layout(NamedTuple):
    """A batch of column-major matrices, as the library is told of it."""

    dtype: dtypes.dtype
    rows: int
    columns: int
    leading: int
    batch_stride: int
    transposed: bool
    alignment: int

    def span(self, batch: int) -> int:
        return (batch - 1) * self.batch_stride + (self.columns - 1) * self.leading + self.rows


def layout_of(
    dtype: dtypes.dtype,
    shape: tuple[int, int],
    by_columns: bool,
    offset: int,
    leading: int,
    batch_stride: int,
) -> Layout:
    """Describe a matrix's transpose. ``offset`` is in bytes from an aligned address."""
    rows, columns = shape if by_columns else shape[::-1]
    bits = ALIGNMENT | offset | (leading | batch_stride) * dtype.itemsize
    return Layout(dtype, rows, columns, leading, batch_stride, by_columns, bits & -bits)


class Problem(NamedTuple):
    batch: int
    left: Layout
    right: Layout
    result: Layout
    has_bias: bool
    tf32: bool


class _Found(ctypes.Structure):
    _fields_ = (("algorithm", c_uint64 * 8), ("workspace", c_size_t), ("rest", c_int32 * 6))


@functools.cache
def _library() -> Any:
    library = ctypes.CDLL(libraries.load("cublasLt"))
    library.cublasLtMatmul.argtypes = [c_void_p] * 14 + [c_size_t, c_void_p]
    return library


def _function(name: str) -> Any:
    return getattr(_library(), f"cublasLt{name}")


def _create(kind: str, *arguments: Any) -> c_void_p:
    made = c_void_p()
    driver.check_statuses([_function(f"{kind}Create")(byref(made), *arguments)])
    return made


def _setting(kind: str, subject: c_void_p, option: int, value: Any) -> driver.Call:
    size = c_size_t(ctypes.sizeof(value))
    return functools.partial(_function(f"{kind}SetAttribute"), subject, option, byref(value), size)


def _set(kind: str, subject: c_void_p, option: int, value: Any) -> None:
    driver.check_statuses([_setting(kind, subject, option, value)()])


@functools.cache
def _context(gpu: driver.Gpu) -> tuple[c_void_p, Any]:
    workspace = gpu.reserve(_WORKSPACE_BYTES)
    return _create(""), workspace


class Multiplier:
    """The algorithm for one problem, which serves any addresses."""

    def __init__(self, gpu: driver.Gpu, problem: Problem) -> None:
        self._stream, (self._handle, self._workspace) = gpu.stream.ptr, _context(gpu)
        wide = dtypes.widened(problem.left.dtype)
        number = ctypes.c_double if wide is dtypes.float64 else ctypes.c_float
        self._one, self._zero = byref(number(1)), byref(number(0))
        self._product = self._describe(problem, wide)
        matrices = (problem.right, problem.left, problem.result)
        self._layouts = [self._layout(each, problem.batch) for each in matrices]
        self._found = self._search([*matrices, problem.result])

    def _own(self, kind: str, *arguments: Any) -> c_void_p:
        made = _create(kind, *arguments)
        weakref.finalize(self, _function(f"{kind}Destroy"), made).atexit = False
        return made

    def _describe(self, problem: Problem, wide: dtypes.dtype) -> c_void_p:
        arithmetic = _IN_FLOAT64 if wide is dtypes.float64 else _IN_FLOAT32
        made = self._own("MatmulDesc", _IN_TF32 if problem.tf32 else arithmetic, _TYPES[wide])
        _set("MatmulDesc", made, _TRANSPOSE_A, c_int32(problem.right.transposed))
        _set("MatmulDesc", made, _TRANSPOSE_B, c_int32(problem.left.transposed))
        if problem.has_bias:
            _set("MatmulDesc", made, _EPILOGUE, c_int32(_ADD_BIAS))
            # Any aligned address will do for the search.
            _set("MatmulDesc", made, _BIAS_POINTER, c_void_p(self._workspace.ptr))
        return made

    def _layout(self, matrix: Layout, batch: int) -> c_void_p:
        sizes = c_uint64(matrix.rows), c_uint64(matrix.columns), c_int64(matrix.leading)
        made = self._own("MatrixLayout", _TYPES[matrix.dtype], *sizes)
        if batch > 1:
            _set("MatrixLayout", made, _BATCH_COUNT, c_int32(batch))
            _set("MatrixLayout", made, _BATCH_STRIDE, c_int64(matrix.batch_stride))
        return made

    def _search(self, matrices: list[Layout]) -> _Found:
        wishes, found, count = self._own("MatmulPreference"), _Found(), c_int32()
        _set("MatmulPreference", wishes, _MOST_WORKSPACE, c_uint64(_WORKSPACE_BYTES))
        for option, matrix in enumerate(matrices, _FIRST_ALIGNMENT):
            _set("MatmulPreference", wishes, option, c_int32(matrix.alignment))
        layouts = (*self._layouts, self._layouts[-1])
        status = _function("MatmulAlgoGetHeuristic")(
            self._handle, self._product, *layouts, wishes, 1, byref(found), byref(count)
        )
        if status or not count.value:
            raise RuntimeError(f"cuBLASLt has no algorithm (status {status}) for {matrices[:3]}")
        return found

    def calls(self, operands: Sequence[int], results: Sequence[int]) -> list[driver.Call]:
        """``operands`` has the addresses of the left, the right and any bias."""
        (left, right, *bias), (result,), (a, b, c) = operands, results, self._layouts
        calls = [_setting("MatmulDesc", self._product, _BIAS_POINTER, c_void_p(x)) for x in bias]
        matrices = (self._one, right, a, left, b, self._zero, result, c, result, c)
        how = (byref(self._found), self._workspace.ptr, _WORKSPACE_BYTES, self._stream)
        multiply = _function("Matmul")
        return [*calls, functools.partial(multiply, self._handle, self._product, *matrices, *how)]


multiplier = functools.lru_cache(maxsize=1024)(Multiplier)
