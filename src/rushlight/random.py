"""Seed, save and restore the generator that draws use by default."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from rushlight._ops.generators import Generator, default_generator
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
    """Restart the default generator from ``seed``, and return it."""
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Restart the default generator from an unpredictable seed, and return the seed."""
    return default_generator.seed()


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
    """Restore the default generator on leaving the block. No other device has one to restore."""
    state = get_rng_state()
    try:
        yield
    finally:
        if enabled:
            set_rng_state(state)
