"""Whether the threads of a merge agree on where their parts meet.

They do if both runs are sorted by a strict weak order. Otherwise two threads may take one element
and none another, so the runs must be left as they are.
"""

from typing import Any

from numba import cuda, int32, uint32

from numba_addrspace.device.collectives.groups import lanes_present
from numba_addrspace.lowering.core.device_calls import inlined
from numba_addrspace.types.hardware import WARP_SIZE

BEGIN, END = range(SEAM_COLUMNS := 2)
_TORN = -1  # which is where no part begins


@inlined
def join_lanes(seams: Any, place: tuple[int, int], width: int, part: tuple[int, int]) -> bool:
    """Tell whether a warp's parts of the left run follow each other, and leave word for the others.

    The whole block calls this. Each `width` threads, a power of two, make one merge.
    """
    (rank, size), (begin, end) = place, part
    mask, lane, lanes = lanes_present(rank, size), rank % WARP_SIZE, min(width, WARP_SIZE)
    previous = cuda.shfl_up_sync(mask, end, 1)
    gaps = uint32(cuda.ballot_sync(mask, (lane & lanes - 1 != 0) & (previous != begin)))
    is_joined = uint32(gaps >> uint32(lane & -lanes) << uint32(WARP_SIZE - lanes)) == 0
    if width > WARP_SIZE and lane == 0:
        seams[rank // WARP_SIZE, BEGIN] = begin if is_joined else _TORN
    if width > WARP_SIZE and lane == WARP_SIZE - 1:
        seams[rank // WARP_SIZE, END] = end
    return is_joined


@inlined
def join_warps(seams: Any, place: tuple[int, int], width: int, start: int) -> bool:
    """After a barrier, tell the same of the whole merge, whose left run is from `start` on."""
    if width <= WARP_SIZE:
        return True
    rank, size = place
    mask, first, is_torn = lanes_present(rank, size), int32(rank & -width), False
    # A lane checks one warp, or several if its own is short.
    other, stop = int32(first + rank % WARP_SIZE * WARP_SIZE), int32(min(first + width, size))
    while other < stop:
        warp = uint32(other // WARP_SIZE)
        is_torn |= seams[warp, BEGIN] != (start if other == first else seams[uint32(warp - 1), END])
        other = int32(other + cuda.popc(mask) * WARP_SIZE)
    return not cuda.any_sync(mask, is_torn)
