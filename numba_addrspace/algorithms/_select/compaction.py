"""What `select`, `three_way_partition` and `unique_by_key` share: keeping some elements, in order.

A warp holds its part of a tile striped. A ballot ranks each row, and what is kept is packed into
the warp's own shared memory. It goes out in whole lines, once the look-back has said where to.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import cuda, int32, int64, uint32

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._plan.plans import blocks_for, names_of_outputs, output
from numba_addrspace.algorithms._tile.look_back import COUNT, allocate_states, chain
from numba_addrspace.algorithms._tile.warps import distance_ahead, warp_index
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.arrays import adapter_of
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.types.hardware import FULL_MASK, WARP_SIZE

COUNTS = dtypes.array(dtypes.INT64)


def placing(outputs: int, tile: Tile, pauses: tuple[int, int]) -> Any:
    """Return a device function that tells a warp where its elements go in each output.

    `place(kept, starts, states, counts)` takes how many it has for each. It fills in `starts`, a
    shared array by output and warp. The last block writes the outputs' lengths to `counts`.
    """
    link = chain(operator.add, COUNT, tile.warps, pauses)

    @device
    def place(kept: Any, starts: Any, states: Any, counts: Any) -> None:
        warp = warp_index()
        if cuda.laneid == 0:
            for part in nas.unroll(range(outputs)):
                starts[part, warp] = kept[part]
        cuda.syncthreads()
        if warp < outputs:  # each looks back for one
            count = link(starts[warp], states[int64(warp) * (cuda.gridDim.x - 1) :], int64(0))
            if cuda.blockIdx.x == cuda.gridDim.x - 1 and cuda.laneid == 0:
                counts[warp] = count
        cuda.syncthreads()

    return place


@device
def rank_in_row(keeps: bool) -> tuple[int, int]:
    """Return how many of the lanes before this one keep their element, and how many in all."""
    votes = uint32(cuda.ballot_sync(FULL_MASK, keeps))
    return int32(cuda.popc(votes & cuda.lanemask_lt())), int32(cuda.popc(votes))


@device
def write_out(out: Any, start: int, packed: Any, first: int, count: int) -> None:
    """Copy what a warp has packed, in stores that begin at multiples of 32 elements."""
    skipped = int32(start) & WARP_SIZE - 1
    target = out[start:]
    for i in nas.unroll(range(cuda.laneid - skipped, count, WARP_SIZE), 4):
        if i >= 0:
            target[i] = packed[first + i]


def compact(
    call: Call,
    kernel: Kernel,
    per_block: int,
    inputs: Sequence[View],
    out: Sequence[Any],
    out_dtypes: Sequence[np.dtype],
    counted: int,
) -> None:
    """Take in outputs and, last, their `counted` lengths. Run a kernel on them."""
    size, views, (*names, last) = inputs[0].size, [], names_of_outputs(len(out))
    for name, array, dtype in zip(names, out[:-1], out_dtypes, strict=True):
        views.append(view := call.writes(name, array, dtype, (size,)))
        if len(view.shape) != 1 or view.size < size:
            problem = f"`{name}` must be 1-D, with room for all {size} elements"
            raise ValueError(f"{problem}, and has the shape {view.shape}")
    shape = () if counted == 1 else (counted,)
    counts = output(call, last, out[-1], dtypes.INT64, shape, most=size)

    tiles = blocks_for(size, per_block) or 1  # the counts have to be written
    states = allocate_states(call, COUNT, tiles, counted)
    call.launch(kernel, tiles, *inputs, *views, counts, states, distance_ahead(call, *inputs))


def trimmed(array: Any, length: Any) -> Any:
    """Return the part of an output that has been written."""
    return adapter_of("out", array).head(array, int(length))
