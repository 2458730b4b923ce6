"""A warp's part of a tile: which it is, and how it is prefetched."""

from typing import Any

import numpy as np
from numba import cuda

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.types.hardware import CACHE_LINE_BYTES, WARP_SIZE


@device
def warp_index() -> int:
    """Return the warp's place in its block. The shuffle shows the assembler that lanes agree."""
    return nas.warp.shuffle(cuda.threadIdx.x // WARP_SIZE, 0) & WARP_SIZE - 1


def distance_ahead(call: Call, *inputs: View) -> int:
    """Return how many elements ahead of its own a warp prefetches. They must last in the cache."""
    each = sum(max(abs(view.strides[0]), 1) for view in inputs)
    return call.device.l2_bytes // tuning.PREFETCH_SHARE // each & -CACHE_LINE_BYTES


def prefetching(dtype: np.dtype, per_warp: int) -> Any:
    """Return a device function by which a warp prefetches the part of some later warp."""
    step = CACHE_LINE_BYTES // dtype.itemsize

    @device
    def prefetch(x: Any, first: int) -> None:
        if first + per_warp <= len(x):
            for row in nas.unroll(range(0, per_warp, WARP_SIZE * step)):
                if row + cuda.laneid * step < per_warp:
                    nas.prefetch(x, first + row + cuda.laneid * step)

    return prefetch
