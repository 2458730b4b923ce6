"""Reductions, scans, tiles and sorts, for a warp or a block.

Each is a device function in Python. Its definition checks a call, and specialises the function for
the call's group, shape and options.
"""

from numba_addrspace.device.collectives import ranks, reduce_scan, sorts, tiles
