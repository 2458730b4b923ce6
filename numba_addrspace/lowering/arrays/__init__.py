"""NumPy on arrays, with no heap: how each element is computed, and where the result goes."""

from numba_addrspace.lowering.arrays import printing
