"""What the GPU-only operations of numba-cuda do. Ours are in `lowering/primitives.py`."""

from numba_addrspace.emulator.meanings import arithmetic, float16, libraries, threads
from numba_addrspace.emulator.meanings.host import Callback, define

__all__ = ["Callback", "arithmetic", "define", "float16", "libraries", "threads"]
