"""The part of ``cupy.cuda`` that the back end calls, on the host's memory.

It is stricter than a GPU where that finds faults: new memory holds NaNs, freed memory is spoiled,
writes just outside a block are caught, and a capture refuses what CUDA's would.
"""

import ctypes
import sys
import time
import types
import weakref

import numpy as np

from emulated_gpu import kernels

GPUS, TOTAL_BYTES = 2, 2**32
_MARGIN, _JUNK = 512, 0xFF

state = types.SimpleNamespace(device=0, limit=TOTAL_BYTES, launches=0, faults=[])
streams = weakref.WeakValueDictionary()
locked = weakref.WeakValueDictionary()
blocks = {}  # The size and the device of each live one, by its address.


def check_inside(address, nbytes):
    assert any(
        start <= address and address + nbytes <= start + size and device == state.device
        for start, (size, device) in list(blocks.items())
    ), "a range is not within one block of this GPU's memory"


class Memory:
    def __init__(self, size):
        self._bytes = np.full(size + 3 * _MARGIN, _JUNK, np.uint8)
        self._start = _MARGIN + -self._bytes.ctypes.data % _MARGIN
        self.ptr, self.size = self._bytes.ctypes.data + self._start, size
        blocks[self.ptr] = size, state.device

    def __del__(self, is_finalizing=sys.is_finalizing):
        if is_finalizing():
            return
        del blocks[self.ptr]
        margins = self._bytes[: self._start], self._bytes[self._start + self.size :]
        if any((each != _JUNK).any() for each in margins):
            state.faults.append(f"something wrote outside a block of {self.size} bytes")
        self._bytes[:] = _JUNK


class MemoryPool:
    def __init__(self):
        self._live = weakref.WeakSet()

    def malloc(self, size):
        if self.used_bytes() + size > state.limit:
            raise MemoryError
        self._live.add(memory := Memory(size))
        return memory

    def used_bytes(self):
        return sum(each.size for each in self._live)

    total_bytes = used_bytes

    def free_all_blocks(self):
        pass


class Stream:
    def __init__(self, non_blocking):
        self.ptr, self.device, self.captured = id(self), state.device, None
        self.late = None  # A copy from locked memory, which is put off for as long as it can be.
        streams[self.ptr] = self

    def catch_up(self):
        late, self.late = self.late, None
        if late is not None:
            late()

    def queue(self, work):
        assert self.device == state.device, "a stream was used while another GPU was current"
        self.catch_up()
        return work() if self.captured is None else self.captured.append(work)

    def synchronize(self):
        assert self.captured is None
        self.catch_up()

    def begin_capture(self):
        self.captured = []

    def end_capture(self):
        captured, self.captured = self.captured, None
        return types.SimpleNamespace(launch=lambda stream: [*map(stream.queue, captured)] and None)


class Module:
    def load(self, cubin):
        self._library = kernels.load(cubin)

    def get_function(self, name):
        return self._launch

    def _launch(self, grid, block, args, *, stream):
        assert all(type(each) is np.int64 for each in args)
        assert len(args) == ctypes.c_int.in_dll(self._library, "parameter_count").value
        assert 0 < grid[0] < 2**31 and 0 < block[0] <= 1024
        words = np.array(args)

        def run():
            diverged = self._library.launch(*grid, *block, ctypes.c_void_p(words.ctypes.data))
            assert not diverged, "only some of a block's threads reached a barrier"

        state.launches += 1
        stream.queue(run)


class Event:
    done = True

    def record(self, stream):
        stream.queue(lambda: setattr(self, "time", time.perf_counter()))

    def synchronize(self):
        pass


def get_elapsed_time(start_event, end_event):
    return 1000 * (end_event.time - start_event.time)


def alloc_pinned_memory(size):
    memory = np.full(size, _JUNK, np.uint8)
    locked[memory.ctypes.data] = memory
    return memory


def _is_locked(address):
    return any(0 <= address - start < each.size for start, each in list(locked.items()))


def _copy(dst, src, size, kind, stream):
    stream = streams[stream]
    assert stream.captured is None, "a copy with the host cannot be captured"
    check_inside({1: dst, 2: src}[kind], size)
    stream.catch_up()

    def late():
        assert _is_locked(src), "locked memory was freed while a GPU was reading it"
        ctypes.memmove(dst, src, size)

    if _is_locked(src):
        stream.late = late
    else:
        ctypes.memmove(dst, src, size)


runtime = types.SimpleNamespace(
    getDeviceCount=lambda: GPUS,
    setDevice=lambda device: setattr(state, "device", device),
    memcpyAsync=_copy,
    pointerGetAttributes=lambda ptr: types.SimpleNamespace(type=int(_is_locked(ptr))),
    memGetInfo=lambda: (TOTAL_BYTES // 2, TOTAL_BYTES),
    getDeviceProperties=lambda device: {
        "name": b"Emulated GPU",
        "major": 9,
        "minor": 0,
        "totalGlobalMem": TOTAL_BYTES,
        "multiProcessorCount": 1,
    },
)
