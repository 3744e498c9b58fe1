"""The generator of draws for GPUs. One stream serves them all, with numbers of its own."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from rushlight._backends.cuda import driver
from rushlight._ops.generators import gpu_generator
from rushlight._tensor.tensor import Tensor
from rushlight.cuda import _choosing

__all__ = [
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "manual_seed",
    "manual_seed_all",
    "seed",
    "seed_all",
    "set_rng_state",
    "set_rng_state_all",
]


def manual_seed(seed: int) -> None:
    """Restart the GPUs' generator from ``seed``. The CPU's does not change."""
    gpu_generator.manual_seed(int(seed))


def seed() -> None:
    """Restart the GPUs' generator from an unpredictable seed."""
    gpu_generator.seed()


manual_seed_all, seed_all = manual_seed, seed


def initial_seed() -> int:
    """Return the seed from which the GPUs' generator started."""
    _choosing.require("initial_seed")
    return gpu_generator.initial_seed()


def get_rng_state(device: Any = "cuda") -> Tensor:
    """Return the generator's position, as a tensor of bytes on the CPU."""
    _choosing.require("get_rng_state")
    return gpu_generator.get_state()


def get_rng_state_all() -> list[Tensor]:
    """Return the generator's position once for each GPU."""
    return [get_rng_state() for _ in range(driver.probe()[0])]


def set_rng_state(new_state: Any, device: Any = "cuda") -> None:
    """Go back to a position, ours or PyTorch's. Without a GPU, any is accepted and none is used."""
    if driver.probe()[0]:
        gpu_generator.set_state(new_state)


def set_rng_state_all(new_states: Iterable[Any]) -> None:
    """Restore what ``get_rng_state_all`` returned."""
    for each in new_states:
        set_rng_state(each)
