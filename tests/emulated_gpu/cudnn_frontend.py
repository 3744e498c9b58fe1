"""The part of cuDNN's frontend that the back end calls, computed by PyTorch in float64."""

import ctypes
import enum
import itertools
import sys
import types
from unittest import mock

import torch

from emulated_gpu import cupy_cuda

data_type = types.SimpleNamespace(FLOAT=torch.float32, HALF=torch.float16, BFLOAT16=torch.bfloat16)
heur_mode = enum.Enum("heur_mode", "A FALLBACK")
numerical_note = enum.Enum("numerical_note", "TENSOR_CORE DOWN_CONVERT_INPUTS NONDETERMINISTIC")
executed = []  # For each call that was queued: its operation, and the notes that it barred.
_numbers = itertools.count(1)
_WORKSPACE_BYTES = 1000
_BOTH = [True, True, False]


def create_handle():
    return types.SimpleNamespace(stream=None)


def set_stream(handle, stream):
    handle.stream = stream


def backend_version():
    return 91900


class Tensor:
    def __init__(self, dim=None, stride=None, dtype=None):
        self.dim, self.stride, self.dtype, self.uid = dim, stride, dtype, next(_numbers)

    def _set(self, **values):
        vars(self).update(values)
        return self

    def set_output(self, is_output):
        return self

    def set_dim(self, dim):
        return self._set(dim=dim)

    def set_stride(self, stride):
        return self._set(stride=stride)

    def set_data_type(self, dtype):
        return self._set(dtype=dtype)

    def get_uid(self):
        return self.uid

    def at(self, address):
        span = 1 + sum((size - 1) * step for size, step in zip(self.dim, self.stride, strict=True))
        assert address % 16 == 0 and min(self.stride) > 0
        cupy_cuda.check_inside(address, span * self.dtype.itemsize)
        memory = (ctypes.c_char * (span * self.dtype.itemsize)).from_address(address)
        return torch.frombuffer(memory, dtype=self.dtype).as_strided(self.dim, self.stride)


def _convolved(image, weight, window):
    groups, extra = image.size(1) // weight.size(1), [0] * (image.ndim - 2)
    assert image.ndim in (4, 5)
    options = (window[name] for name in ("stride", "padding", "dilation"))
    return torch.convolution(image, weight, None, *options, False, extra, groups)


def _gradient(which, grad, image, weight, window):
    groups, extra = image.size(1) // weight.size(1), [0] * (image.ndim - 2)
    options = (window[name] for name in ("stride", "padding", "dilation"))
    backward = torch.ops.aten.convolution_backward.default
    return backward(grad, image, weight, None, *options, False, extra, groups, _BOTH)[which]


def _scores(query, key, attn_scale, use_causal_mask):
    scores = query @ key.mT * attn_scale
    hidden = torch.ones_like(scores, dtype=torch.bool).triu(1) & use_causal_mask
    return scores.masked_fill(hidden, -torch.inf)


class pygraph:
    def __init__(self, *, io_data_type, intermediate_data_type, compute_data_type, handle):
        self._barred, self._is_built = [], False

    def tensor(self, dim, stride, dtype):
        return Tensor(dim, stride, dtype)

    def _add(self, name, inputs, count, compute):
        self._name, self._inputs, self._compute = name, inputs, compute
        self._outputs = [Tensor() for _ in range(count)]
        return self._outputs

    def conv_fprop(self, *, image, weight, **window):
        return self._add("fprop", [image, weight], 1, lambda x, w: [_convolved(x, w, window)])[0]

    def conv_dgrad(self, *, loss, filter, **window):
        def compute(grad, w):
            return [_gradient(0, grad, w.new_zeros(self._outputs[0].dim), w, window)]

        return self._add("dgrad", [loss, filter], 1, compute)[0]

    def conv_wgrad(self, *, image, loss, **window):
        def compute(x, grad):
            return [_gradient(1, grad, x, x.new_zeros(self._outputs[0].dim), window)]

        return self._add("wgrad", [image, loss], 1, compute)[0]

    def sdpa(self, *inputs, generate_stats, **options):
        def compute(query, key, value):
            scores = _scores(query, key, **options)
            return scores.softmax(-1) @ value, scores.logsumexp(-1, True)

        return self._add("sdpa", inputs, 2, compute)

    def sdpa_backward(self, *inputs, **options):
        def compute(query, key, value, result, grad, log_sums):
            weights = (_scores(query, key, **options) - log_sums).exp()
            by_score = weights * (grad @ value.mT - (grad * result).sum(-1, True))
            by_score *= options["attn_scale"]
            return by_score @ key, by_score.mT @ query, weights.mT @ grad

        return self._add("sdpa_backward", inputs, 3, compute)

    def validate(self):
        for each in (*self._inputs, *self._outputs):
            if self._name.startswith("sdpa"):
                is_rows = each.dtype is not torch.float32
                assert each.stride[-1] == 1 and not any(x % 8 for x in each.stride[:-1] if is_rows)
            else:  # Packed, with the channels last.
                order = [0, *range(2, len(each.dim)), 1]
                packed = torch.empty([each.dim[x] for x in order], device="meta").stride()
                assert tuple(each.stride[x] for x in order) == packed

    def build_operation_graph(self):
        pass

    def create_execution_plans(self, modes):
        pass

    def deselect_numeric_notes(self, notes):
        self._barred += [each.name for each in notes]

    def check_support(self):
        pass

    def build_plans(self):
        self._is_built = True

    def get_workspace_size(self):
        return _WORKSPACE_BYTES

    def execute(self, addresses, workspace, *, handle):
        # PyTorch looks itself up by name, which the launcher may have taken.
        @mock.patch.dict(sys.modules, torch=torch)
        def run():
            cupy_cuda.check_inside(workspace, _WORKSPACE_BYTES)
            operands = [each.at(addresses[each.uid]).double() for each in self._inputs]
            for output, result in zip(self._outputs, self._compute(*operands), strict=True):
                assert list(result.shape) == output.dim
                output.at(addresses[output.uid]).copy_(result.detach())

        assert self._is_built
        executed.append((self._name, self._barred))
        cupy_cuda.streams[handle.stream].queue(run)
