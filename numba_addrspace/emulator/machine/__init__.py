"""The machine that emulated kernels run on: Python, compiled for the CPU by Numba.

A kernel calls its services at each access, barrier and loop, so they have to be native code.
"""

from numba_addrspace.emulator.machine import access, flights, halves, scheduler, synchronisation

__all__ = ["access", "flights", "halves", "scheduler", "synchronisation"]
