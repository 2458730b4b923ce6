"""The digits of keys, for a radix sort: what they are, and where each value of each will start."""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda, int32, int64, uint32, uint64

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._tile.warps import warp_index
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.runtime.cache.recipes import Source, recipe
from numba_addrspace.types.hardware import WARP_SIZE

BITS = 8
RADIX = 1 << BITS
TABLE = dtypes.array(dtypes.UINT64, 2, "C")  # each row has a number for each value of a digit


class Order(NamedTuple):
    """How keys of `dtype` are sorted. Kernels hold a key as its bits, and never change it."""

    dtype: np.dtype
    descending: bool

    @property
    def last(self) -> Any:
        """The bits of a key that no other comes after."""
        bits = dtypes.bits_of(self.dtype)
        if self.dtype.kind == "f":
            return np.array(np.nan, self.dtype).view(bits)[()]
        limits = np.iinfo(self.dtype)
        return np.array(limits.min if self.descending else limits.max, self.dtype).view(bits)[()]

    def ranking(self) -> Any:
        """Return a device function from a key's bits to an unsigned integer of the same order."""
        size, descending = self.dtype.itemsize, self.descending
        word = np.uint64 if size == 8 else np.uint32
        sign, ones = word(1 << 8 * size - 1), word((1 << 8 * size) - 1)
        if self.dtype.kind != "f":
            flipped = ones ^ word(self.last)
            return device(lambda bits: word(bits) ^ flipped)
        infinity = word(np.array(np.inf, self.dtype).view(dtypes.bits_of(self.dtype)))

        @device
        def rank(bits: Any) -> Any:
            """Both zeros have one rank, and so have all NaNs."""
            magnitude = word(bits) & ~sign
            is_low = (word(bits) >= sign) != descending
            below, above = sign - magnitude, sign + magnitude
            return (below if is_low else above) | (ones if magnitude > infinity else word(0))

        return rank


@device
def digit_of(rank: Any, place: int) -> int:
    """Return a digit, counting from the least significant."""
    return int32(rank >> BITS * place) & RADIX - 1


@recipe
def find_starts(order: Order, tile: Tile, copies: int) -> Source:
    """Add to `starts[place, digit]` the number of keys that have a lesser digit in that place."""
    bits, places = dtypes.bits_of(order.dtype), order.dtype.itemsize
    key, rank_of = dtypes.scalar(bits), order.ranking()
    (threads, rows, width, resident), per_block = tile, tile.per_block

    def count_digits(keys: Any, starts: Any) -> None:
        # Lanes count in different copies, and so mostly in different banks.
        counters = nas.shared.array((places, RADIX, copies), uint32, alignment=16)
        items, copy = nas.local.array((rows, width), key), cuda.laneid % copies
        nas.block.fill(counters, 0)

        start, stride = int64(cuda.blockIdx.x) * per_block, int64(cuda.gridDim.x) * per_block
        for first in nas.unroll(range(start, len(keys), stride), 1):
            nas.block.load(items, keys[first:], order="striped", threads=threads)
            present = int32(min(len(keys) - first, per_block)) - cuda.threadIdx.x * width
            for i in nas.unroll(range(rows * width)):
                if i // width * threads * width + i % width < present:
                    rank = rank_of(items[i // width, i % width])
                    for place in nas.unroll(range(places)):
                        nas.atomic.add(counters, (place, digit_of(rank, place), copy), 1)
        cuda.syncthreads()

        # A scan is linear, so each block can add its own. A warp takes each place.
        place, before = warp_index(), uint32(0)
        if place < places:
            for digit in nas.unroll(range(cuda.laneid, RADIX, WARP_SIZE), 1):
                count = uint32(0)
                for other in nas.unroll(range(copies)):
                    count += counters[place, digit, other ^ copy]
                lesser, before = nas.warp.exclusive_scan(count, init=before, total=True)
                nas.atomic.add(starts, (place, digit), uint64(lesser))

    return Source(count_digits, (dtypes.array(bits), TABLE), threads, resident, lto=False)
