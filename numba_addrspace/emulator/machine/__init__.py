"""The machine that emulated kernels run on: Python, compiled for the CPU by Numba.

A kernel calls its services at each access, barrier and loop, so they have to be native code.
"""

import re

from numba_addrspace._numba import compiler_lock
from numba_addrspace.emulator.machine import (
    addressing,
    async_copies,
    frames,
    halves,
    mbarriers,
    residency,
)


def compile_services(definitions: str) -> None:
    """Compile those that few kernels need, if these host implementations call them."""
    called = set(re.findall(r'@"nas\.(\w+)"', definitions))
    if called & {"named_barrier", "set_registers", "exchange"}:
        with compiler_lock:
            from numba_addrspace.emulator.machine import gatherings
    if called & {"load_box", "store_box", "commit_stores", "wait_for_stores"}:
        with compiler_lock:
            from numba_addrspace.emulator.machine import boxes
    if called & {"multiply", "commit_products", "wait_for_products"}:
        with compiler_lock:
            from numba_addrspace.emulator.machine import tensor_cores
