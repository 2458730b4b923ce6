"""NumPy on arrays, and arrays as results, hooked into type inference and lowering."""

from numba_addrspace.compiler.arrays import array_calls, emitting, results
