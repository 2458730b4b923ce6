"""The passes between Numba's lowering and libNVVM. docs/internals.md says what each is for."""

from numba_addrspace.optimiser.intervals import Interval, exactly
from numba_addrspace.optimiser.ir.inlining import Inlined, inline
from numba_addrspace.optimiser.ir.ssa import UnsupportedError
from numba_addrspace.optimiser.passes import KEEP, Premises, Usage, for_emulator, for_gpu, usage_of

__all__ = [
    "KEEP",
    "Inlined",
    "Interval",
    "Premises",
    "UnsupportedError",
    "Usage",
    "exactly",
    "for_emulator",
    "for_gpu",
    "inline",
    "usage_of",
]
