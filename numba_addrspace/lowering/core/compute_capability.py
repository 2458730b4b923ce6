"""The GPU that is being compiled for."""

from numba_addrspace._numba import current_flags
from numba_addrspace.lowering.core import unit
from numba_addrspace.types.hardware import OLDEST


def architecture() -> tuple[int, int]:
    """Return the compute capability that is being compiled for, and bind the function to it."""
    major, minor, *_ = getattr(current_flags(), "compute_capability", None) or OLDEST
    unit.current().architecture = major, minor
    return major, minor
