"""Tiles, fragments, the tensor cores and TMA, as kernels call them."""

from numba_addrspace.device.tensor import fragment_arithmetic, tile_loads, tile_views
