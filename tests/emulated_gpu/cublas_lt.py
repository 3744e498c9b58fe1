"""cuBLASLt's calls in NumPy. Matrices are column-major, and D = op(A) op(B)."""

import ctypes
import itertools

import ml_dtypes
import numpy as np

from emulated_gpu import cupy_cuda

TYPES = {0: np.float32, 1: np.float64, 2: np.float16, 14: ml_dtypes.bfloat16}
problems = []  # For each product that was queued: its arithmetic, and whether it had a bias.
_objects, _numbers = {}, itertools.count(1)


def _plain(value):
    return getattr(value, "value", value)


def _create(reference, *arguments):
    reference._obj.value = next(_numbers)
    _objects[reference._obj.value] = {"made with": list(map(_plain, arguments))}
    return 0


def _set(subject, option, reference, size):
    assert size.value == ctypes.sizeof(reference._obj)
    _objects[subject.value][option] = reference._obj.value
    return 0


def _destroy(subject):
    del _objects[subject.value]


cublasLtCreate = cublasLtMatmulDescCreate = _create
cublasLtMatrixLayoutCreate = cublasLtMatmulPreferenceCreate = _create
cublasLtMatmulDescSetAttribute = cublasLtMatrixLayoutSetAttribute = _set
cublasLtMatmulPreferenceSetAttribute = _set
cublasLtMatmulDescDestroy = cublasLtMatrixLayoutDestroy = cublasLtMatmulPreferenceDestroy = _destroy


def cublasLtMatmulAlgoGetHeuristic(handle, product, a, b, c, d, wishes, most, found, count):
    for each in (a, b, c, d):
        _, rows, _, leading = _objects[each.value]["made with"]
        assert leading >= rows > 0
    found._obj.algorithm[:4] = [_objects[wishes.value][option] for option in (5, 6, 7, 8)]
    count._obj.value = 1
    return 0


def _matrices(layout, address, alignment=1):
    kind, rows, columns, leading = layout["made with"]
    dtype, batch, step = np.dtype(TYPES[kind]), layout.get(5, 1), layout.get(6, 0)
    strides = [each * dtype.itemsize for each in (step, 1, leading)]
    assert not any(each % alignment for each in (address, *strides[::2])), "misaligned"
    nbytes = np.dot(strides, (batch - 1, rows - 1, columns - 1)).item() + dtype.itemsize
    cupy_cuda.check_inside(address, nbytes)
    memory = (ctypes.c_char * nbytes).from_address(address)
    return np.ndarray((batch, rows, columns), dtype, memory, 0, strides)


def cublasLtMatmul(
    handle, product, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, algo, *rest
):
    options = dict(_objects[product.value])  # They are read at the call, even during a capture.
    layouts = [_objects[each.value] for each in (a_layout, b_layout, d_layout)]
    alignments = algo._obj.algorithm[:3]
    assert (alpha._obj.value, beta._obj.value) == (1, 0)
    problems.append((options["made with"][0], options.get(7) == 4))

    def multiply():
        left, right, result = map(_matrices, layouts, (a, b, d), alignments)
        wide = np.float64 if result.dtype == np.float64 else np.float32
        left, right = (x.mT if options[at] else x for x, at in ((left, 3), (right, 4)))
        with np.errstate(all="ignore"):
            total = (left.astype(np.float64) @ right.astype(np.float64)).astype(wide)
            if options.get(7) == 4:
                kind, rows, *_ = layouts[2]["made with"]
                total += _matrices({"made with": (kind, rows, 1, 0)}, options[8], 16).astype(wide)
            assert total.shape == result.shape
            result[...] = total

    cupy_cuda.streams[rest[-1]].queue(multiply)
    return 0
