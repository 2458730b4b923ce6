"""Host implementations of numba-cuda's GPU-only operations. Ours are in `lowering/ptx/`."""

from numba_addrspace.emulator.implementations import (
    arithmetic,
    assumption_checks,
    half_intrinsics,
    integer_intrinsics,
    libraries,
    rounding_modes,
    special_functions,
    threads,
)
from numba_addrspace.emulator.implementations.builder import define

__all__ = ["define"]
