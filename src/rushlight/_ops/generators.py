"""The source of random numbers: a Mersenne Twister, read as PyTorch reads it."""

from __future__ import annotations

import operator
import os
from typing import Any

import numpy as np

from rushlight._core import devices, dtypes, forks
from rushlight._runtime.pending import local
from rushlight._tensor import host
from rushlight._tensor.tensor import Tensor

_WORDS = 624  # In the twister's state.
_GPU_SALT = 0x9E3779B9
_GPU_STATE_BYTES = 16  # PyTorch's: a seed and an offset.
_UNSEEDED = 67280421310721
# The bytes of a state are laid out as PyTorch's are, so that a checkpoint resumes on either.
_STATE = np.dtype(
    {
        "names": ["seed", "left", "seeded", "position", "words", "normal", "has_normal"],
        "formats": ["<u8", "<i4", "<i4", "<u8", ("<u8", _WORDS), "<f8", "<i4"],
        "offsets": [0, 8, 12, 16, 24, 5024, 5040],
        "itemsize": 5056,
    }
)


class Generator:
    """A stream of random numbers. Pass one as ``generator=`` to keep draws apart from others."""

    __module__ = "rushlight"
    _device = devices.CPU

    def __init__(self, device: Any = "cpu") -> None:
        self._device = devices.parse(device, devices.CPU)
        if self._device is devices.META:
            raise RuntimeError(f"a Generator draws for the CPU or a GPU, not for '{device}'")
        self._seed = _UNSEEDED
        self._spare_normal: float | None = None  # Normals come in pairs.

    @property
    def device(self) -> devices.device:
        return self._device

    @forks.cached_attribute
    def _twister(self) -> np.random.RandomState:
        """Made on first use, since ``numpy.random`` is slow to import."""
        # With one seed, a GPU's numbers must still be independent of the CPU's.
        seed = (self._seed ^ _GPU_SALT * self._device._is_gpu) % 2**32
        with forks.delay:
            return np.random.RandomState(seed)

    def manual_seed(self, seed: int) -> Generator:
        """Restart the stream from ``seed``, and return this generator."""
        if not hasattr(seed, "__index__"):
            raise RuntimeError(f"manual_seed: expected an integer, not {type(seed).__name__}")
        seed = operator.index(seed)
        if not -(2**63) <= seed < 2**64:
            raise ValueError(f"manual_seed: {seed} does not fit in 64 bits")
        self._seed, self._spare_normal = seed % 2**64, None
        vars(self).pop("_twister", None)
        return self

    def seed(self) -> int:
        """Restart the stream from an unpredictable seed, and return that."""
        return self.manual_seed(_entropy())._seed

    def initial_seed(self) -> int:
        """Return the seed from which the stream started."""
        return self._seed

    def get_state(self) -> Tensor:
        """Return the position in the stream, as a tensor of bytes."""
        return host.adopt(np.frombuffer(self._pack(), np.uint8).copy())

    def set_state(self, new_state: Tensor) -> Generator:
        """Go back to a position that ``get_state`` returned, and return this generator."""
        if not isinstance(new_state, Tensor) or new_state.dtype is not dtypes.uint8:
            raise TypeError("set_state: the state must be a uint8 tensor from get_state()")
        self._unpack(new_state._storage.read(new_state._layout).tobytes())
        return self

    def clone_state(self) -> Generator:
        """Return a new generator at the same position."""
        return Generator(self._device).set_state(self.get_state())

    def get_offset(self) -> int:
        """Raise: only a counter-based generator has an offset."""
        raise RuntimeError("get_offset: a CPU generator has no offset; use get_state()")

    def set_offset(self, offset: int) -> Generator:
        """Raise: only a counter-based generator has an offset."""
        raise RuntimeError("set_offset: a CPU generator has no offset; use set_state()")

    def __reduce__(self) -> tuple[Any, ...]:
        """In PyTorch's form, a seed, an offset and a state, so that checkpoints cross."""
        return type(self), (self.device,), (self._seed, None, self.get_state())

    def __setstate__(self, state: bytes | tuple[int, None, Tensor]) -> None:
        if isinstance(state, bytes):  # As release 0.1 stored it.
            self._unpack(state)
        else:
            self.set_state(state[2])

    def _pack(self) -> bytes:
        twister: Any = self._twister.get_state(legacy=False)["state"]
        position, spare = twister["pos"], self._spare_normal
        state = np.zeros((), _STATE)
        state["seed"], state["seeded"], state["words"] = self._seed, 1, twister["key"]
        state["left"], state["position"] = _WORDS + 1 - position, position % _WORDS
        state["normal"], state["has_normal"] = spare or 0, spare is not None
        return state.tobytes()

    def _unpack(self, data: bytes) -> None:
        if self._device._is_gpu and len(data) == _GPU_STATE_BYTES:
            seed, offset = np.frombuffer(data, "<u8").tolist()
            self.manual_seed(seed)  # Our numbers are not PyTorch's, but must not start over.
            if offset:
                self._twister.seed(np.frombuffer(data, "<u4"))
            return
        if len(data) != _STATE.itemsize:
            raise RuntimeError(f"set_state: expected {_STATE.itemsize} bytes, not {len(data)}")
        state = np.frombuffer(data, _STATE)[0]
        if not (state["seeded"] and 0 < state["left"] <= _WORDS):
            raise RuntimeError("set_state: these bytes are not the state of a generator")
        self._seed = int(state["seed"])
        self._spare_normal = float(state["normal"]) if state["has_normal"] else None
        position = _WORDS + 1 - int(state["left"])
        self._twister.set_state(("MT19937", state["words"].astype(np.uint32), position, 0, 0.0))

    def _words(self, count: int) -> np.ndarray:
        with forks.delay:
            return self._twister.randint(0, 2**32, count, np.uint32)

    def _long_words(self, count: int) -> np.ndarray:
        """Each is two words, the more significant first."""
        with forks.delay:
            return self._twister.randint(0, 2**64, count, np.uint64)

    def _uniform(self, count: int, double: bool) -> np.ndarray:
        """Return floats in [0, 1), each from as many low bits as its significand holds."""
        if double:
            return (self._long_words(count).view(np.int64) & (2**53 - 1)) * 2.0**-53
        return (self._words(count).view(np.int32) & (2**24 - 1)).astype(np.float32) * 2.0**-24


def _entropy() -> int:
    return int.from_bytes(os.urandom(8))


default_generator = Generator()
default_generator._seed = _entropy()
# One stream serves all GPUs. It is apart from the CPU's, which draws for a GPU must not advance.
gpu_generator = Generator()
gpu_generator._device, gpu_generator._seed = devices.gpu(0), _entropy()
draws = 0  # From any generator. It tells whether some stretch of a program is random.


def defaults_in_use() -> list[Generator]:
    return [default_generator, gpu_generator] if devices.has_named_gpu else [default_generator]


def chosen(generator: Generator | None, device: devices.device) -> Generator:
    """Return the generator that a ``generator=`` argument names."""
    global draws
    draws += 1
    if local.queue.exporter is not None:
        local.queue.exporter.family.refuse("draws random numbers, as dropout does in training")
    if generator is not None and not isinstance(generator, Generator):
        raise TypeError(f"generator must be a Generator, not {type(generator).__name__}")
    if generator is None:
        return gpu_generator if device._is_gpu else default_generator
    if device is not devices.META and generator._device.type != device.type:
        raise RuntimeError(f"a generator for '{generator.device}' cannot draw for '{device}'")
    return generator
