"""Seed, save and restore the generator that draws use by default."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from rushlight._ops.generators import Generator, default_generator, defaults_in_use, gpu_generator
from rushlight._tensor.tensor import Tensor

__all__ = [
    "default_generator",
    "fork_rng",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
    "thread_safe_generator",
]


def manual_seed(seed: int) -> Generator:
    """Restart the default generators from ``seed``, and return the CPU's."""
    gpu_generator.manual_seed(int(seed))
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Restart the default generators from an unpredictable seed, and return the seed."""
    return gpu_generator.manual_seed(default_generator.seed()).initial_seed()


def initial_seed() -> int:
    """Return the seed from which the default generator started."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """Return the default generator's position, as a tensor of bytes."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Put the default generator back at a position that ``get_rng_state`` returned."""
    default_generator.set_state(new_state)


def thread_safe_generator() -> Generator | None:
    """Return None, which names the default generator: data loaders have no thread workers."""
    return None


@contextlib.contextmanager
def fork_rng(
    devices: Any = None,
    enabled: bool = True,
    _caller: str = "fork_rng",
    _devices_kw: str = "devices",
    device_type: str | None = None,
) -> Iterator[None]:
    """Restore the default generators, the CPU's and the GPUs', on leaving the block."""
    states = {each: each.get_state() for each in defaults_in_use()}
    try:
        yield
    finally:
        for each, state in states.items() if enabled else ():
            each.set_state(state)
