"""Tiles, fragments, the tensor cores and TMA, as kernels call them."""

from numba_addrspace.device.tensor import box_copies, fragment_arithmetic, tile_loads
