"""Host implementations of numba-cuda's GPU-only operations. Ours are in `lowering/ptx/`."""

from numba_addrspace.emulator.implementations.builder import define

__all__ = ["define"]
