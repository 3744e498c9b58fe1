"""The CPU back end: kernels as LLVM IR, run by a pool of threads.

The runtime needs four things of a back end: ``lower`` a schedule to a program, ``allocate`` buffers,
find an array's ``address``, and ``run`` a program on a table of addresses and scalars.
"""

from rushlight._backends.cpu.buffers import address, allocate, expect
from rushlight._backends.cpu.host import describe
from rushlight._backends.cpu.lowering import lower
from rushlight._backends.cpu.scheduler import COMPLETED, run

__all__ = ["COMPLETED", "address", "allocate", "describe", "expect", "lower", "run"]
