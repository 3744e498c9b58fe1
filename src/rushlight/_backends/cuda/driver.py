"""The GPUs, through CuPy. Each has one stream, so its work runs in the order of the program."""

from __future__ import annotations

import collections
import functools
import importlib.util
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from rushlight._backends.cuda import libraries
from rushlight._compiler.symbols import round_up
from rushlight._core import devices
from rushlight._core.errors import OutOfMemoryError

Call = Callable[[], Any]  # Queues work on a stream. It returns a library's status, or None.
_TO_DEVICE, _TO_HOST = 1, 2
_LOCKED_HOST_MEMORY = 1
_ROUNDING = 512

opened: dict[int, Gpu] = {}


@functools.cache
def probe() -> tuple[int, str]:
    """Return the number of GPUs and, if that is zero, what is missing."""
    if importlib.util.find_spec("cupy") is None:
        return 0, f"the cuda extra is not installed ({libraries.INSTALL})"
    try:
        count = _cuda().runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        if "NoDevice" not in str(error):
            return 0, f"no working NVIDIA driver for CUDA 13 was found ({str(error).strip()})"
        count = 0
    return count, "" if count else "this machine has no NVIDIA GPU that it may use"


def _cuda() -> Any:
    return importlib.import_module("cupy").cuda


def check_present(index: int) -> None:
    count, missing = probe()
    if not count:
        raise RuntimeError(f"device 'cuda' is not supported here: {missing}")
    if index >= count:
        raise RuntimeError(f"invalid device ordinal: 'cuda:{index}', with {count} GPUs")


def gpu(device: devices.device) -> Gpu:
    """Return a device's GPU, and make it the one that this thread's calls go to."""
    index = device.index or 0
    _cuda().runtime.setDevice(index)
    return opened.get(index) or opened.setdefault(index, Gpu(index))


def properties(index: int) -> dict[str, Any]:
    return _cuda().runtime.getDeviceProperties(index)


def locked_bytes(count: int) -> np.ndarray:
    """Return host memory that a GPU can read while the program goes on."""
    return np.frombuffer(_cuda().alloc_pinned_memory(max(count, 1)), np.uint8, count)


def is_locked(array: np.ndarray) -> bool:
    return _cuda().runtime.pointerGetAttributes(array.ctypes.data).type == _LOCKED_HOST_MEMORY


class Gpu:
    """Memory has a ``ptr``, and is given back when it dies: safely, as there is one stream."""

    def __init__(self, index: int) -> None:
        self._cuda = cuda = _cuda()
        self.index, found = index, properties(index)
        self.capability: int = 10 * found["major"] + found["minor"]
        self.architecture = f"sm_{self.capability}"
        self.total_bytes: int = found["totalGlobalMem"]
        self.stream = cuda.Stream(non_blocking=True)  # The default stream cannot be captured.
        self.pool = cuda.MemoryPool()
        self.peak_allocated = self.peak_reserved = 0
        self._being_read: collections.deque[tuple[Any, np.ndarray]] = collections.deque()

    def allocate(self, nbytes: int) -> Any:
        return self._or_full(self.pool.malloc, nbytes)

    def reserve(self, nbytes: int) -> Any:
        """Return memory for the back end's own use, which statistics leave out."""
        return self._or_full(self._cuda.Memory, nbytes)

    def _or_full(self, allocate: Callable[[int], Any], nbytes: int) -> Any:
        try:
            return allocate(round_up(max(nbytes, 1), _ROUNDING))
        except (MemoryError, RuntimeError) as error:
            if not isinstance(error, MemoryError) and "MemoryAllocation" not in str(error):
                raise
        raise OutOfMemoryError(
            f"CUDA out of memory. Tried to allocate {nbytes} bytes on GPU {self.index}, where "
            f"tensors hold {self.pool.used_bytes()} of its {self.total_bytes}"
        )

    def note_peaks(self) -> None:
        self.peak_allocated = max(self.peak_allocated, self.pool.used_bytes())
        self.peak_reserved = max(self.peak_reserved, self.pool.total_bytes())

    def free_bytes(self) -> int:
        return self._cuda.runtime.memGetInfo()[0]

    def upload(self, address: int, array: np.ndarray) -> Call:
        """The array is contiguous. Unless it is locked, it may change once the call is made."""
        copy = (address, array.ctypes.data, array.nbytes, _TO_DEVICE, self.stream.ptr)
        return functools.partial(self._cuda.runtime.memcpyAsync, *copy)

    def keep_until_read(self, array: np.ndarray) -> None:
        """Keep locked memory from being reused until the work queued so far is done."""
        while self._being_read and self._being_read[0][0].done:
            self._being_read.popleft()
        (event := self.event()).record(self.stream)
        self._being_read.append((event, array))

    def download(self, address: int, array: np.ndarray) -> np.ndarray:
        copy = (array.ctypes.data, address, array.nbytes, _TO_HOST, self.stream.ptr)
        self._cuda.runtime.memcpyAsync(*copy)
        self.stream.synchronize()
        return array

    def load(self, cubin: bytes) -> Any:
        module = self._cuda.Module()
        module.load(cubin)
        return module.get_function("kernel")

    def launch(self, kernel: Any, blocks: int, threads: int, words: Iterable[int]) -> Call:
        arguments = tuple(np.array(list(words), np.int64))  # Every parameter has 64 bits.
        return functools.partial(kernel, (blocks,), (threads,), arguments, stream=self.stream)

    def capture(self, calls: Iterable[Call]) -> Call:
        """Return one call that replays these, which do not run now."""
        self.stream.begin_capture()
        try:
            statuses = [each() for each in calls]
        finally:
            graph = self.stream.end_capture()
        check_statuses(statuses)
        return functools.partial(graph.launch, self.stream)

    def event(self) -> Any:
        return self._cuda.Event()

    def milliseconds(self, start: Any, end: Any) -> float:
        end.synchronize()
        return self._cuda.get_elapsed_time(start, end)


def check_statuses(statuses: Iterable[int | None]) -> None:
    if status := next(filter(None, statuses), 0):
        raise RuntimeError(f"cuBLASLt failed with status {status}")


devices.check_cuda = check_present
