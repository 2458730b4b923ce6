"""What the GPU-only operations of numba-cuda do. Ours are in `lowering/primitives.py`."""

from numba_addrspace.emulator.meanings import (
    arithmetic,
    assumptions,
    bfloat16,
    float16,
    libraries,
    threads,
)
from numba_addrspace.emulator.meanings.host import define

__all__ = [
    "arithmetic",
    "assumptions",
    "bfloat16",
    "define",
    "float16",
    "libraries",
    "threads",
]
