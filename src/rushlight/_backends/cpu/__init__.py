"""The CPU back end: kernels as LLVM IR, run by a pool of threads.

The runtime asks a back end to ``lower`` a schedule to a program, to ``allocate`` buffers, for an
array's ``address``, and to ``run`` a program on a table of addresses and scalars.
"""

from rushlight._backends.cpu.buffers import address, allocate, expect
from rushlight._backends.cpu.host import describe
from rushlight._backends.cpu.lowering import lower
from rushlight._backends.cpu.pool import is_paused, run
from rushlight._backends.cpu.scheduler import COMPLETED

__all__ = ["COMPLETED", "address", "allocate", "describe", "expect", "is_paused", "lower", "run"]
