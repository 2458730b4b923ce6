"""Every number that was chosen by timing. They come from Hopper, and serve all GPUs."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from numba_addrspace.algorithms._plan.dtypes import Dtype, columns, itemsize, words
from numba_addrspace.types.hardware import (
    MOST_THREADS,
    MULTIPROCESSOR_REGISTERS,
    RESIDENT_THREADS,
    SECTOR_BYTES,
    VECTOR_BYTES,
    WARP_SIZE,
    limit,
)
from numba_addrspace.types.space import SHARED

# What a blob may say of a block's work.
Threads = Annotated[int, range(WARP_SIZE, MOST_THREADS + 1, WARP_SIZE)]
PerThread = Annotated[int, range(1, 257)]
Width = Annotated[int, (1, 2, 4, 8, 16)]
PerBlock = Annotated[int, range(WARP_SIZE, 256 * MOST_THREADS + 1)]


class Tile(NamedTuple):
    """A block's work: each of its `threads` holds `rows` vectors of `width` elements."""

    threads: Threads
    rows: PerThread
    width: Width = 1
    resident: int | None = None  # blocks that must fit a multiprocessor, which limits registers

    @property
    def warps(self) -> int:
        """The warps in a block."""
        return self.threads // WARP_SIZE

    @property
    def per_warp(self) -> int:
        """The elements that a warp holds."""
        return WARP_SIZE * self.rows * self.width

    @property
    def per_block(self) -> int:
        """The elements that a block holds."""
        return self.threads * self.rows * self.width


def _width(*dtypes: np.dtype) -> int:
    """Return how many elements make a vector of the widest array. With none, any would do."""
    return VECTOR_BYTES // max((dtype.itemsize for dtype in dtypes), default=4)


def _rows(width: int, dtype: Dtype, registers: int, most: int) -> int:
    """Return how many runs a thread has registers for, up to `most` items."""
    return max(min(registers // words(dtype), most) // width, 1)


LINE_BY_THREAD = 64  # the longest line or segment that one thread takes, whatever its strides
LOADS_IN_FLIGHT = 8  # of a thread that reads such a line by elements
# The warps that long lines are shared among, in all. Each costs a wider value more to finish with.
REDUCE_WARPS, WIDE_REDUCE_WARPS = 1 << 17, 1 << 13
REDUCE_ALONE = 1  # tiles up to which one block is quicker than several
REDUCE_THREADS = 1 << 18  # that share lines which lie side by side
LEAST_STRETCH, MOST_COLLECTED = 8, 4  # for each of those: of elements, and of other blocks' totals
# A block's threads: where each warp or each thread has whole lines, and where they share many lines
# that lie side by side, or few.
OWN_LINES_THREADS, THREAD_LINES_THREADS, MANY_LINES_THREADS, FEW_LINES_THREADS = 256, 128, 256, 512


def reduce(arrays: Sequence[np.dtype], accumulator: Dtype) -> Tile:
    """A thread has about 64 bytes on their way."""
    width, each = _width(*arrays), sum(dtype.itemsize for dtype in arrays) or 4
    width = min(width, _power_within(64 // words(accumulator)))
    rows = _rows(width, accumulator, 64, min(64 // each, 32))
    return Tile(1024 if words(accumulator) <= 2 else 256, rows, width)


def segmented_reduce(arrays: Sequence[np.dtype], accumulator: Dtype) -> Tile:
    return reduce(arrays, accumulator)._replace(
        threads=256, resident=3 if words(accumulator) == 2 else None
    )


def _power_within(count: int) -> int:
    return 1 << max(count, 1).bit_length() - 1


SEGMENT_WORK = 1024  # elements that a warp aims to have in all its segments
SEGMENT_PIECE, SEGMENT_PIECES = 4096, 32768  # the least length of a piece, and the most of them
FEW_WARPS = 4096  # up to which smaller blocks spread them over more multiprocessors

# Nanoseconds before a first look back, and after one that came too soon.
PAUSES, SHORT_PAUSES = (1200, 200), (0, 100)
PAUSE_FROM = 8  # blocks for each multiprocessor
# How many times the distance of a prefetch fits into the L2 cache. Pairs and runs want it nearer.
PREFETCH_SHARE, NEAR_PREFETCH_SHARE = 12, 24

SCAN_ACROSS_FROM, SCAN_ACROSS_THREADS = 4096, 64  # lines side by side, and those of a block


def scan(arrays: Sequence[np.dtype], accumulator: Dtype) -> Tile:
    width = min(_width(*arrays, *columns(accumulator)), _power_within(32 // words(accumulator)))
    rows = _rows(width, accumulator, 32, max(16, 2 * width))
    if rows * width * words(accumulator) <= 16:
        return Tile(512, rows, width, resident=4)
    return Tile(512, rows, width, 2 if len(arrays) <= 1 and words(accumulator) <= 2 else None)


def compaction(
    cc: tuple[int, int], arrays: Sequence[np.dtype], dtype: Dtype, parts: int = 1
) -> Tile:
    """As large as leaves room for three blocks. Three parts are packed into twice the tile."""
    size, copies = itemsize(dtype), min(parts, 2)
    if parts == 1 and size <= 4:
        return Tile(512, 24, resident=3)
    room = 64 << 10 if parts > 1 and limit(SHARED, cc) > 64 << 10 else 48 << 10
    rows = room // (256 * size * copies)
    is_light = max(words(dtype), sum(map(words, arrays))) * copies <= 2
    return Tile(256 if rows else 96, max(min(24, rows), 1), resident=4 if is_light else None)


def runs(cc: tuple[int, int], arrays: Sequence[np.dtype], key: Dtype, accumulator: Dtype) -> Tile:
    """The tile is packed in shared memory, where a thread takes up to 192 bytes."""
    each = itemsize(key) + itemsize(accumulator)
    items = min(_power_within(192 // each), 16)
    width = min(_width(*arrays), items)
    if each <= 8 and limit(SHARED, cc) > 200 << 10:
        return Tile(512, items // width, width, resident=3)
    return Tile(256 if each <= 192 else 96, items // width, width)


HISTOGRAM_THREADS = 1024  # for each multiprocessor
FLUSHES_PER_SAMPLE = 64  # counters that the GPU adds up while one block counts a sample


def histogram(dtype: np.dtype) -> Tile:
    width = _width(dtype)
    return Tile(512, min(4, 16 // width), width, resident=2)


FEW_RUNS, FEW_RUNS_THREADS = 1 << 22, 256  # up to so many, small blocks finish more evenly


def transform(*dtypes: np.dtype) -> Tile:
    return Tile(1024, 1, _width(*dtypes))


LEAST_BY_KERNEL = 1 << 17  # bytes, from which a kernel copies within L2 faster than the driver
STRIDED = Tile(256, 8)

TRANSPOSE_THREADS = 512
TRANSPOSE_LEAST = 12  # the shortest side for which tiles pay


def transpose_side(dtype: np.dtype) -> int:
    return 64 if dtype.itemsize <= 8 else 32


def digit_count(cc: tuple[int, int], dtype: np.dtype) -> tuple[Tile, int]:
    """Also return how many copies there are of the counters, which take 1 KiB for each digit."""
    width, room = _width(dtype), min(limit(SHARED, cc), 128 << 10) // (1024 * dtype.itemsize)
    return Tile(1024, min(4, 16 // width), width, 1), min(WARP_SIZE, 1 << room.bit_length() - 1)


RADIX_WINDOW = 4  # the states that a look back reads at once
RADIX_BATCHES = 4  # in which a thread loads its values, since it has no registers for them all


def radix_sort(cc: tuple[int, int], *dtypes: np.dtype) -> Tile:
    """As large as it can be, since that makes the run of each digit long."""
    threads, widest = 384, max(dtype.itemsize for dtype in dtypes)
    room = (limit(SHARED, cc) - (16 << 10)) // (threads * widest)
    rows = min((44 if dtypes[1:] else 52) * 4 // max(widest, 4), room)  # or registers would spill
    return Tile(threads, rows - rows % RADIX_BATCHES, resident=2)


Limit = Annotated[int, range(1, 1 << 63)]  # the most keys that some kernels are for
ANY_SIZE, NARROW_INDICES = (1 << 63) - 1, 1 << 32


class Sweeping(NamedTuple):
    """A radix sort's passes, and the count of digits before them."""

    most: int
    tile: Tile
    window: int
    batches: int
    by_runs: bool  # whether a warp writes the run of each digit by itself
    counting: Tile
    copies: int
    has_gaps: bool = False  # whether to skip empty runs many at once, as a float's top digit needs

    @property
    def reach(self) -> int:
        """The rows of a warp that cover most runs."""
        return -(-(self.tile.per_block // 256 + WARP_SIZE // 2) // WARP_SIZE)


def sweeps(cc: tuple[int, int], *dtypes: np.dtype) -> list[Sweeping]:
    """Few keys need small tiles to fill the GPU. Those all start at once, so they look far back."""
    widest, width = max(dtype.itemsize for dtype in dtypes), _width(dtypes[0])
    threads, rows = (384, 12) if widest > 4 else (384, 20) if dtypes[1:] else (512, 16)
    if dtypes[1:] and dtypes[0].kind in "fV":  # to rank a float leaves fewer registers for values
        rows = min(rows, 16)
    large, counting = radix_sort(cc, *dtypes), Tile(512, max(8 // width, 1), width)
    few = Sweeping(1 << 18, Tile(256, 8), 16, 1, False, counting._replace(rows=1), 2)
    more = Sweeping(1 << 22, Tile(threads, rows, resident=2), 6, 2, False, counting, 2)
    many = Sweeping(ANY_SIZE, large, RADIX_WINDOW, RADIX_BATCHES, True, *digit_count(cc, dtypes[0]))
    # For lone bytes, the 2 KiB of states would be a quarter of the middle tile.
    return [few, many] if widest == len(dtypes) == 1 else [few, more, many]


class Merging(NamedTuple):
    """Blocks sort runs, and then merge tiles. A thread of either has `items`, an odd number."""

    items: PerThread
    run_threads: Threads
    run_resident: int
    tile_threads: Threads
    tile_resident: int
    launches: int = 2  # for each level. With one, a block finds its own merge path

    @property
    def per_run(self) -> int:
        """The elements that a block sorts."""
        return self.run_threads * self.items

    @property
    def per_tile(self) -> int:
        """The elements that a block merges."""
        return self.tile_threads * self.items


_MERGE_ITEMS = {1: 23, 2: 23, 3: 15, 4: 11}  # by the registers that an element takes


def merging(
    cc: tuple[int, int],
    dtypes: Sequence[np.dtype],
    is_built_in: bool,
    is_segmented: bool,
    block: tuple[int, int] | None = None,  # the most threads of a run, and the most items of each
) -> Merging:
    """As many items as there are registers for, since each thread has to search for its first."""
    words = sum(-(-dtype.itemsize // 4) for dtype in dtypes)
    items = _MERGE_ITEMS[words]
    if is_built_in and words == 1 and dtypes[0].kind != "f":  # a thread sorts these much faster
        items = 31
    most_threads, most_items = block or (256 if is_segmented else 384, items)
    items = min(items, most_items)
    nbytes = items * sum(dtype.itemsize for dtype in dtypes) + (items + 8) * is_segmented
    room, tile_threads = limit(SHARED, cc), 128
    run_threads = min(most_threads, (room - 64 * is_segmented) // nbytes & -tile_threads)

    def resident(threads: int, other_registers: int) -> int:
        if not is_built_in:  # there is no telling what a user's function needs
            return 1
        by_registers = MULTIPROCESSOR_REGISTERS // (threads * (items * words + other_registers))
        return min(by_registers, room // (threads * nbytes), RESIDENT_THREADS // threads)

    # Elements of less than a word cannot be copied asynchronously, so they pass through registers.
    to_merge = 30 if all(dtype.itemsize >= 4 for dtype in dtypes) else 50
    run_resident, tile_resident = resident(run_threads, 30), resident(tile_threads, to_merge)
    return Merging(items, run_threads, run_resident, tile_threads, tile_resident)


# Up to so many keys, a run has such threads and items: in a built-in order, and in a user's.
SMALL_MERGES = {True: (1 << 21, (512, 9)), False: (1 << 18, (512, 15))}
ROW_RUN = 384, 23  # which holds a row of 8,192
SORTED_LENGTH_BITS = 5, 8, 10, 11  # the bounds on segments that are told apart, each by a binder
GATHER_THREADS = 256


def mergings(
    cc: tuple[int, int],
    dtypes: Sequence[np.dtype],
    is_built_in: bool,
    is_segmented: bool,
    has_rows: bool,
    has_indices: bool,
) -> list[tuple[int, Merging]]:
    """Return shapes, each after the most keys that it is for."""
    most, block = SMALL_MERGES[is_built_in]
    small = merging(cc, dtypes, is_built_in, is_segmented, block)
    small = small._replace(run_resident=min(small.run_resident, 2), tile_resident=4)
    large = merging(cc, dtypes, is_built_in, is_segmented, ROW_RUN if has_rows else None)
    if has_indices:  # which may be wider when they are merged than they are in a run
        large = large._replace(tile_resident=min(large.tile_resident, 3))
    return [(most, small._replace(launches=1 if is_built_in else 2)), (ANY_SIZE, large)]


TOP_K_IN_BLOCK = 2048  # the greatest k that one block selects, in 56 KiB of shared memory
TOP_K_ALONE = 1 << 16  # the longest line that takes one block, and so one launch
TOP_K_ROOTS = 1024  # the nodes that a tree's top level may have, or 64 for each of k
TOP_K_STRETCH = 1 << 15  # the least part of a longer line that a block takes, a power of two
TOP_K_THREADS = 128  # of a block, where there are enough of those to fill the GPU


def top_k(*dtypes: np.dtype) -> Tile:
    """A thread has up to 64 bytes on their way, all of one node."""
    widest = max(dtype.itemsize for dtype in dtypes)
    return Tile(1024, min(4, 2 * widest), 16 // widest)


TREE_PAYS_PER, TREE_PAYS_FROM = 64, 1 << 16  # a value for so many elements, and so many values


class Tree(NamedTuple):
    """A search tree, whose nodes have `fan` children and whose leaves have `leaf` elements."""

    threads: Threads
    fan: Annotated[int, range(2, 64)]
    leaf: int


def tree(dtype: np.dtype) -> Tree:
    per_sector = SECTOR_BYTES // dtype.itemsize
    return Tree(256, min(8, per_sector), max(8, per_sector))


class Product(NamedTuple):
    """A block's `tile` of a matrix product, and a thread's `share` of it, in rows and columns."""

    tile: tuple[int, int]
    share: tuple[int, int]
    lanes: int  # of a warp, down the rows
    depth: int  # of a slab, along the inner axis
    stages: int
    resident: int

    @property
    def threads(self) -> int:
        """The threads in a block."""
        return math.prod(self.tile) // math.prod(self.share)


Side = Annotated[int, range(1, 1 << 16)]
Picoseconds = Annotated[int, range(1 << 32)]


class Pace(NamedTuple):
    """How long a multiprocessor takes over a kernel's tiles, for the choice of tile and split."""

    tile: tuple[Side, Side]
    step: Picoseconds  # for each tile and each element of the inner axis
    stall: Picoseconds  # for each element of the inner axis, however many tiles share it
    ends: Picoseconds  # for each tile's prologue and epilogue
    least_part: Side  # of the inner axis, that is worth a block


def _paced(shape: Any, step: int, stall: int, ends: int, least_part: int = 128) -> tuple[Any, Pace]:
    return shape, Pace(shape.tile, step, stall, ends, least_part)


def products(cc: tuple[int, int], dtype: np.dtype) -> list[tuple[Product, Pace]]:
    """A smaller tile is slower, but shares out a small product more evenly."""

    if dtype.itemsize == 8:
        return [_paced(Product((128, 64), (8, 8), 8, 16, 2, 2), 97_000, 20_000, 2_000_000)]
    flat = _paced(Product((64, 128), (8, 8), 4, 16, 3, 4), 50_000, 14_000, 1_000_000)
    if dtype.itemsize == 2:
        return [flat]
    depth = 32 if limit(SHARED, cc) > 100 << 10 else 16
    return [
        _paced(Product((128, 256), (8, 16), 8, depth, 2, 1), 177_000, 0, 6_000_000),
        flat,
        _paced(Product((128, 64), (8, 8), 8, 16, 3, 3), 46_000, 14_000, 1_800_000),
    ]


ClusterSize = Annotated[int, range(1, 9)]


class TensorProduct(NamedTuple):
    """A block's `tile` of a product on the tensor cores, and how its warps or warpgroups lie."""

    tile: tuple[int, int]
    groups: tuple[int, int]
    depth: int  # of a slab, along the inner axis
    stages: int
    resident: int = 1
    raster: int = 8  # how many tiles down are taken before the next across
    cluster: int = 1  # this and the rest are for TMA
    budgets: tuple[int, ...] = ()  # the registers of the producer and of a consumer


def tma_products(dtype: np.dtype) -> list[tuple[TensorProduct, Pace]]:
    """For sm_90. Each `depth` divides `schedules.PART_GRANULE`."""
    if dtype.itemsize == 8:
        large = TensorProduct((128, 128), (1, 2), 32, 3, budgets=(40, 232))
        small = TensorProduct((128, 64), (2, 1), 32, 4)
        return [_paced(large, 75_000, 0, 3_000_000), _paced(small, 41_000, 0, 2_000_000)]
    large = TensorProduct((128, 256), (2, 1), 64, 4, raster=4, cluster=2, budgets=(40, 232))
    return [
        _paced(large, 10_400, 0, 3_500_000, 4096),
        _paced(TensorProduct((128, 128), (2, 1), 64, 6), 6_000, 0, 2_000_000, 4096),
        _paced(TensorProduct((128, 64), (2, 1), 128, 4), 4_300, 0, 1_000_000, 1024),
    ]


def warp_product(dtype: np.dtype) -> tuple[TensorProduct, Pace]:
    """For the other GPUs from sm_80. The least of them has 99 KiB of shared memory for a block."""
    if dtype.itemsize == 8:
        return _paced(TensorProduct((128, 64), (2, 2), 16, 3, 2), 45_000, 10_000, 2_000_000)
    return _paced(TensorProduct((128, 128), (2, 2), 64, 3, 2), 15_000, 4_000, 2_000_000, 512)


SPLIT_WAVES = 1, 2, 4  # blocks for each multiprocessor, that a split may aim for
SPLIT_PICOSECONDS = 2_500_000  # for the launch that adds the partial sums
PARTIAL_BYTES_PER_NANOSECOND = 2000  # each of which is written, and read back
PARTIAL_SUMS = Tile(128, 8)  # a thread loads a vector from so many parts at once
REALIGNMENT = Tile(128, 6, 4)

# A product that would fill no more than `THIN_AREA` of such a tile is done as dot products.
THIN_TILE, THIN_AREA = (64, 128), 512
DOTS = Tile(512, 8, resident=2)  # a thread loads so many terms at once
DOT_LEAST_TERMS = 32  # for each thread, before the inner axis is split between blocks
DOT_WAVES = 2  # blocks for each multiprocessor, that such a split aims for
