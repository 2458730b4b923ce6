"""From our types to NVVM IR. Importing this package registers all of it with numba-cuda."""

from numba_addrspace.lowering import (
    access,
    atomics,
    cache_hints,
    casts,
    constants,
    debug,
    forms,
    indices,
    integers,
    linking,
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
    "cache_hints",
    "casts",
    "constants",
    "debug",
    "forms",
    "indices",
    "integers",
    "linking",
    "loops",
    "model",
    "records",
    "registers",
    "shared_symbols",
    "views",
]
