"""The machine that emulated kernels run on: Python, compiled for the CPU by Numba.

A kernel calls its services at each access, barrier and loop, so they have to be native code.
"""

import importlib

from numba_addrspace._numba import compiler_lock
from numba_addrspace.emulator.machine import (
    addressing,
    async_copies,
    frames,
    halves,
    mbarriers,
    residency,
)

# The modules that few kernels need, each with services of which such a kernel calls at least one.
_ON_DEMAND = {
    "gatherings": ("named_barrier", "set_registers", "exchange"),
    "boxes": ("load_box", "store_box", "commit_stores", "wait_for_stores"),
    "tensor_cores": ("multiply", "commit_products", "wait_for_products"),
}


def compile_services(definitions: str) -> None:
    """Compile those that some host implementations call, or load them from Numba's cache."""
    for module, services in _ON_DEMAND.items():
        if any(f'@"nas.{name}"' in definitions for name in services):
            with compiler_lock:
                importlib.import_module(f"{__name__}.{module}")
