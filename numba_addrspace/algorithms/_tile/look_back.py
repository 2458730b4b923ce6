"""Decoupled look-back: how a block learns the prefix of all earlier tiles, in one kernel.

A block publishes the total of its own tile at once. It then walks back over its predecessors'
totals until it meets one that has published its whole prefix, and publishes its own. It waits only
for blocks of a lower index, which a GPU has started before it.

A tile's state is a word of 64 bits for each 32 bits of its value, with the status in the upper
half of every word. So a relaxed load that sees one status throughout has seen the value that goes
with it, and nothing needs a fence.

One slow load holds up every later block, and a waiting block loads nothing. So each block also
prefetches a tile for a block to come. That keeps the memory busy, and makes all loads short.
"""

from typing import Any

import numpy as np
from numba import cuda, int32, int64, uint32, uint64

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.types.hardware import FULL_MASK, WARP_SIZE

PENDING, TOTAL, PREFIX = range(3)
STATES = dtypes.array(dtypes.UINT64, layout="C")
COUNT = None  # in place of a dtype: an `int64` that is small enough to share a word with a status


def words_in(dtype: np.dtype | None) -> int:
    """Return the length of one tile's state."""
    return 1 if dtype is COUNT else -(-dtype.itemsize // 4)


def allocate_states(call: Call, dtype: np.dtype | None, tiles: int, chains: int = 1) -> View:
    """Return the states of that many tiles, all pending. Nobody looks at the last one's."""
    return call.scratch(dtypes.UINT64, (chains * (tiles - 1) * words_in(dtype),), zeroed=True)


@device
def _publish_count(states: Any, tile: int, status: int, count: int) -> None:
    nas.store(states, tile, count << 2 | status, order="relaxed")


@device
def _peek_count(states: Any, tile: int) -> tuple[int, int]:
    state = int64(nas.load(states, tile, order="relaxed"))
    return int32(state & 3), state >> 2


def _states_of(dtype: np.dtype) -> tuple[Any, Any]:
    """Return the device functions that write and read a tile's state."""
    value_of, stored = dtypes.scalar(dtype), dtypes.scalar(dtypes.for_arithmetic(dtype))
    if dtype.kind == "f":
        bits_of = uint64 if dtype.itemsize == 8 else uint32
        encode = device(lambda value: stored(value).view(bits_of))
        decode = device(lambda bits: value_of(bits_of(bits).view(stored)))
    else:
        encode, decode = device(lambda value: value), device(lambda bits: value_of(bits))

    @device
    def word(status: int, half: Any) -> Any:
        return uint64(status) << uint64(32) | uint64(uint32(half))

    @device
    def publish_one(states: Any, tile: int, status: int, value: Any) -> None:
        nas.store(states, tile, word(status, encode(value)), order="relaxed")

    @device
    def peek_one(states: Any, tile: int) -> tuple[int, Any]:
        state = nas.load(states, tile, order="relaxed")
        return int32(state >> 32), decode(uint32(state))

    @device
    def publish_two(states: Any, tile: int, status: int, value: Any) -> None:
        bits = uint64(encode(value))
        state = word(status, bits), word(status, bits >> 32)
        nas.store(nas.aligned(states, 16, False), 2 * tile, state, order="relaxed")

    @device
    def peek_two(states: Any, tile: int) -> tuple[int, Any]:
        low, high = nas.load(nas.aligned(states, 16, False), 2 * tile, 2, order="relaxed")
        status = int32(low >> 32) if low >> 32 == high >> 32 else PENDING
        return status, decode(high << uint64(32) | uint64(uint32(low)))

    return (publish_one, peek_one) if words_in(dtype) == 1 else (publish_two, peek_two)


def chain(op: Any, dtype: np.dtype | None, warps: int, pauses: tuple[int, int]) -> Any:
    """Return a device function by which one warp joins its block to the chain of tiles.

    `link(totals, states, init)` turns the total of each of the block's warps into the reduction of
    `init` and all that comes before that warp. With None for `init`, the grid's first warp gets
    junk. It returns the reduction up to the end of the tile.
    """
    publish, peek = (_publish_count, _peek_count) if dtype is COUNT else _states_of(dtype)
    first_pause, later_pause = pauses
    backwards = device(lambda nearer, farther: op(farther, nearer))

    @device
    def look_back(states: Any, tile: int, junk: Any) -> Any:
        prefix, nearest = junk, tile - 1
        cuda.nanosleep(first_pause)
        while True:
            status, value = peek(states, max(nearest - cuda.laneid, 0))
            found = cuda.ballot_sync(FULL_MASK, status == PREFIX)
            needed = (int32(cuda.ffs(found)) - 1 & WARP_SIZE - 1) + 1  # all, if none was found
            if cuda.any_sync(FULL_MASK, status == PENDING and cuda.laneid < needed):
                cuda.nanosleep(later_pause)
                continue
            window = nas.warp.reduce(value, backwards, count=needed)
            prefix = op(window, prefix) if nearest < tile - 1 else window
            if found:
                return prefix
            nearest -= WARP_SIZE

    @device
    def link(totals: Any, states: Any, init: Any) -> Any:
        lane, tile = cuda.laneid, cuda.blockIdx.x
        publishes = lane == 0 and tile < cuda.gridDim.x - 1
        up_to = nas.warp.inclusive_scan(totals[min(lane, warps - 1)], op)
        before, total = nas.warp.shuffle(up_to, lane - 1), nas.warp.shuffle(up_to, warps - 1)

        prefix = total if init is None else init
        if tile:
            if publishes:
                publish(states, tile, TOTAL, total)
            prefix = look_back(states, tile, total)
        if tile or init is not None:
            before, total = op(prefix, before) if lane else prefix, op(prefix, total)
        if publishes:
            publish(states, tile, PREFIX, total)

        cuda.syncwarp(FULL_MASK)
        if lane < warps:
            totals[lane] = before
        return total

    return link
