"""The digits of keys, for a radix sort: where each value of each starts, and which ones vary."""

from typing import Any

from numba import cuda, int32, int64, uint32

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._sort.orders import Order
from numba_addrspace.algorithms._sort.sort_buffers import TABLE
from numba_addrspace.algorithms._tile.tile_io import Array, warp_index
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.types.hardware import FULL_MASK, WARP_SIZE

BITS = 8
RADIX = 1 << BITS


@device
def digit_of(rank: Any, place: int) -> int:
    """Return a digit, counting from the least significant."""
    return int32(rank >> BITS * place) & RADIX - 1


def count_digits(
    keys: Array,
    starts: Array,
    RANK: constexpr,
    PLACES: constexpr,
    TILE: constexpr,
    COPIES: constexpr,
) -> None:
    """Add to `starts[place, digit]` the number of keys that have a lesser digit in that place.

    No key has less than 0, so `starts[0, 0]` is free for a bit for each place where keys differ.
    """
    # Lanes count in different copies, and so mostly in different banks.
    counters = nas.shared.array((PLACES, RADIX, COPIES), uint32, alignment=16)
    items, copy = nas.local.array((TILE.rows, TILE.width), keys.dtype), cuda.laneid % COPIES
    nas.block.fill(counters, 0)

    start, stride = int64(cuda.blockIdx.x) * TILE.per_block, int64(cuda.gridDim.x) * TILE.per_block
    for first in nas.unroll(range(start, len(keys), stride), 1):
        nas.block.load(items, keys[first:], order="striped", threads=TILE.threads)
        present = int32(min(len(keys) - first, TILE.per_block)) - cuda.threadIdx.x * TILE.width
        for i in nas.unroll(range(TILE.rows * TILE.width)):
            row, column = i // TILE.width, i % TILE.width
            if row * TILE.threads * TILE.width + column < present:
                rank = RANK(items[row, column])
                for place in nas.unroll(range(PLACES)):
                    nas.atomic.add(counters, (place, digit_of(rank, place), copy), 1)
    cuda.syncthreads()

    # A scan is linear, so each block can add its own. A warp takes each place.
    place, before, varies = warp_index(), uint32(0), False
    if place < PLACES:
        usual = digit_of(RANK(keys[0]), place)
        for digit in nas.unroll(range(cuda.laneid, RADIX, WARP_SIZE), 1):
            count = uint32(0)
            for other in nas.unroll(range(COPIES)):
                count += counters[place, digit, other ^ copy]
            lesser, before = nas.warp.exclusive_scan(count, init=before, total=True)
            nas.atomic.add(starts, (place, digit), int64(lesser))
            varies |= (count != 0) & (digit != usual)
        if cuda.any_sync(FULL_MASK, varies) and cuda.laneid == 0:
            nas.atomic.or_(starts, (0, 0), int64(1) << place)


@recipe
def counting_kernel(order: Order, tile: Tile, copies: int) -> KernelSource:
    """`count_digits`"""
    constants = order.ranking(), order.dtype.itemsize, tile, copies
    parameters = dtypes.array(dtypes.bits_of(order.dtype)), TABLE, *constants
    return KernelSource(count_digits, parameters, tile.threads, tile.resident, lto=False)
