"""The machine that emulated kernels run on: Python, compiled for the CPU by Numba.

A kernel calls its services at each access, barrier and loop, so they have to be native code.
"""

from numba_addrspace.emulator.machine import (
    addressing,
    async_copies,
    frames,
    halves,
    mbarriers,
    residency,
)
