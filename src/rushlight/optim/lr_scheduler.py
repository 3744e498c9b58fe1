"""Schedules that change an optimizer's learning rates. They are Python arithmetic alone.

Most derive each rate from the group's current one, so that several can act on one optimizer.
"""

from rushlight import _surface
from rushlight.optim._schedules.base import LRScheduler
from rushlight.optim._schedules.combined import ChainedScheduler, SequentialLR
from rushlight.optim._schedules.cosines import CosineAnnealingLR, CosineAnnealingWarmRestarts
from rushlight.optim._schedules.cycles import CyclicLR, OneCycleLR
from rushlight.optim._schedules.decays import (
    ConstantLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    MultiplicativeLR,
    MultiStepLR,
    PolynomialLR,
    StepLR,
)
from rushlight.optim._schedules.plateau import ReduceLROnPlateau
from rushlight.optim.optimizer import Optimizer  # noqa: F401 (Programs import it from here.)

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]
_surface.claim(__name__, globals(), __all__)

_LRScheduler = LRScheduler  # The older name, which many programs subclass.
