"""Reading and timing the code that came out."""

from numba_addrspace.inspection.sass import disassemble, memory_instructions
from numba_addrspace.inspection.timing import median_ms

__all__ = ["disassemble", "median_ms", "memory_instructions"]
