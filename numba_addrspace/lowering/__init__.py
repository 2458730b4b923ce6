"""From our types to NVVM IR. Importing this package registers all of it with numba-cuda."""

from numba_addrspace.lowering import (
    access,
    atomics,
    casts,
    constants,
    debug,
    linking,
    locations,
    loops,
    model,
    records,
    registers,
    shared_symbols,
    views,
)

__all__ = [
    "access",
    "atomics",
    "casts",
    "constants",
    "debug",
    "linking",
    "locations",
    "loops",
    "model",
    "records",
    "registers",
    "shared_symbols",
    "views",
]
