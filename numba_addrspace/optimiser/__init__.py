"""The passes between Numba's lowering and libNVVM. docs/internals.md says what each is for."""

from numba_addrspace.optimiser.inlining import Inlined, inline
from numba_addrspace.optimiser.intervals import Interval
from numba_addrspace.optimiser.passes import Premises, Usage, for_emulator, for_gpu, usage_of
from numba_addrspace.optimiser.ssa import UnsupportedError

__all__ = [
    "Inlined",
    "Interval",
    "Premises",
    "UnsupportedError",
    "Usage",
    "for_emulator",
    "for_gpu",
    "inline",
    "usage_of",
]
