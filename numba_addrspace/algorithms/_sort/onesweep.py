"""Radix sort: one count of all digits, and then one pass for each digit in which keys differ.

After Adinets and Merrill, "Onesweep: A Faster Least Significant Digit Radix Sort for GPUs" (2022).
In a pass, a block sorts its tile by that digit in shared memory. That leaves a run of keys for each
value of the digit, and a thread for each looks back over the earlier tiles to learn where it goes.

A tile's state for one such value is a word: a count, and below it a stamp. Each pass has higher
stamps than the last, so what that one left behind reads as pending, and needs no clearing.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import boolean, cuda, int32, int64, uint8

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan import dtypes, plans
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._sort.digits import RADIX, counting_kernel, digit_of
from numba_addrspace.algorithms._sort.orders import Order
from numba_addrspace.algorithms._sort.sort_buffers import TABLE, Pairs, carved, pairs_type
from numba_addrspace.algorithms._tile import intake, tile_io
from numba_addrspace.algorithms._tile.tile_io import Array, Items, Reader
from numba_addrspace.algorithms._tuning import Limit, PerBlock, Sweeping
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.types.hardware import FULL_MASK, SECTOR_BYTES, WARP_SIZE

TOTAL, PREFIX = 1, 2  # what a state holds: the tile's own count, or that of all up to it
STAMP_BITS = 5
_MOST_PER_BLOCK = 1 << 31  # so that no counter of digits overflows


@device
def _schedule(varying: int, step: int, is_in_place: bool) -> tuple[bool, bool, int]:
    """Return whether this pass is needed, whether it is the first, and how many follow it.

    One pass has to run even if all keys are equal. In place, their number has to be even.
    """
    needed = max(int32(varying), 1)
    if is_in_place and cuda.popc(needed) & 1:
        needed |= needed + 1
    return needed >> step & 1 != 0, needed & (1 << step) - 1 == 0, cuda.popc(needed >> step + 1)


@device
def _count(counters: Array, held: Items, place: int, zero: Any, RANK: constexpr) -> None:
    """Count a warp's digits. Without `zero`, the compiler would keep them all, and spill."""
    for i in nas.unroll(range(0, RADIX, WARP_SIZE)):
        counters[i + cuda.laneid] = 0
    cuda.syncwarp(FULL_MASK)
    for row in nas.unroll(range(held.size)):
        nas.atomic.add(counters, digit_of(RANK(held[row] ^ zero), place), 1)


@device
def _publish(states: Array, stamp: int, count: int) -> None:
    if cuda.blockIdx.x < len(states):
        state = int64(count) << STAMP_BITS | stamp
        nas.store(states, (cuda.blockIdx.x, cuda.threadIdx.x), state, order="relaxed")


@device
def _scan_counts(counters: Array, states: Array, epoch: int, THREADS: constexpr) -> tuple[int, int]:
    """Publish the tile's counts, and turn each warp's into its first slot for that digit.

    Return the start and the length of the run of this thread's digit.
    """
    digit, count = cuda.threadIdx.x, 0
    if digit < RADIX:
        for warp in nas.unroll(range(counters.shape[0])):
            count += counters[warp, digit]
        if cuda.blockIdx.x:
            _publish(states, epoch + TOTAL, count)
    start = nas.block.exclusive_scan(count, threads=THREADS)
    if digit < RADIX:
        slot = start
        for warp in nas.unroll(range(counters.shape[0])):
            counters[warp, digit], slot = slot, slot + counters[warp, digit]
    return start, count


@device
def look_back(states: Array, digit: int, epoch: int, WINDOW: constexpr) -> int:
    """Return where this tile's keys with that digit go. It reads `WINDOW` states at a time."""
    seen, nearest, prefix = nas.local.array(WINDOW, int64), cuda.blockIdx.x - 1, int64(0)
    while True:
        for i in nas.unroll(range(WINDOW)):
            seen[i] = nas.load(states, (max(nearest - i, 0), digit), order="relaxed")
        for i in nas.unroll(range(WINDOW)):
            status = (int32(seen[i]) & (1 << STAMP_BITS) - 1) - epoch
            if status < TOTAL:
                break
            prefix, nearest = prefix + (seen[i] >> STAMP_BITS), nearest - 1
            if status == PREFIX:
                return prefix


@device
def _write_runs(
    out: Array, ordered: Array, runs: Any, part: Any, ITEMSIZE: constexpr, SHAPE: constexpr
) -> None:
    """A warp writes its part of the tile, run by run. `SHAPE.reach` rows cover most runs.

    Its stores begin where sectors do, since it is slow to write a part of one.
    """
    (ends, shifts), (digit, at, stop) = runs, part
    held = nas.local.array(SHAPE.reach, out.dtype)
    while at < stop:
        end, shift = min(ends[digit], stop), shifts[digit]
        if SHAPE.has_gaps and end == at:
            is_empty = ends[min(digit + cuda.laneid, RADIX - 1)] == at
            digit += int32(cuda.popc(cuda.ballot_sync(FULL_MASK, is_empty)))
            continue
        first = at - (int32(shift) + at & SECTOR_BYTES // ITEMSIZE - 1)
        while first < end:
            i = first + cuda.laneid
            for row in nas.unroll(range(SHAPE.reach)):
                is_in_run = (row * WARP_SIZE < end - i) & (row > 0 or i >= at)
                slot = int64(i) + row * WARP_SIZE
                held[row] = out.dtype.type(ordered[slot]) if is_in_run else out.dtype.type(0)
            for row in nas.unroll(range(SHAPE.reach)):
                if (row * WARP_SIZE < end - i) & (row > 0 or i >= at):
                    out[shift + i + row * WARP_SIZE] = held[row]
            first += SHAPE.reach * WARP_SIZE
        at, digit = end, digit + 1


@device
def _scatter(
    out: Array, ordered: Array, runs: Any, digits: Items, at: int, stop: int, SHAPE: constexpr
) -> None:
    """A warp writes `ordered[at:stop]`. A small tile's runs are too short to take one by one."""
    if not SHAPE.by_runs:
        for row in nas.unroll(range(digits.size)):
            slot = at + row * WARP_SIZE + cuda.laneid
            if slot < stop:
                out[runs[1][digits[row]] + slot] = ordered[slot]
    elif out.strides[0] == out.itemsize:
        packed = nas.aligned(out, out.itemsize, False, rows=True)
        _write_runs(packed, ordered, runs, (digits[0], at, stop), out.itemsize, SHAPE)
    else:
        _write_runs(out, ordered, runs, (digits[0], at, stop), out.itemsize, SHAPE)


@device
def _place_values(ordered: Array, slots: Items, values: Array, BATCH: constexpr) -> None:
    held = nas.local.array(BATCH, values.dtype)
    for done in nas.unroll(range(0, slots.size, BATCH)):
        nas.warp.load(held, values[done * WARP_SIZE :], order="striped")
        for row in nas.unroll(range(BATCH)):
            ordered[slots[done + row]] = held[row]


@device
def _prefetch(slots: Items, array: Array, first: int) -> None:
    tile_io.prefetch(slots, Reader((array,), None, array.shape), first)


def sweep(
    buffers: Any,
    indices: tuple[Array, ...],
    starts: Array,
    states: Array,
    step: int,
    is_in_place: bool,
    ahead: int,
    zero: Any,
    RANK: constexpr,
    LAST: constexpr,
    WIDER: constexpr,
    HAS_VALUES: constexpr,
    TILE: constexpr,
    SHAPE: constexpr,
) -> None:
    """One pass. `buffers` are the source, the target and a spare.

    With an array in `indices`, the first pass makes up the values, and the last writes only those.
    """
    is_needed, is_first, later = _schedule(starts[0, 0], step, is_in_place)
    if not is_needed:
        return
    ordered = nas.shared.array(TILE.per_block, WIDER)
    counters = nas.shared.array((TILE.warps, RADIX), int32)
    ends, shifts = runs = nas.shared.array(RADIX, int32), nas.shared.array(RADIX, int64)
    keys, values = buffers[0] if is_first else buffers[1] if later & 1 else buffers[2]
    held, slots = nas.local.array(TILE.rows, keys.dtype), nas.local.array(TILE.rows, int32)
    thread, warp, size = cuda.threadIdx.x, tile_io.warp_index(), len(buffers[0][0])
    place, epoch = min(step, keys.itemsize - 1), PREFIX * step
    first = (int64(cuda.blockIdx.x) * TILE.warps + warp) * TILE.per_warp
    present = int32(min(size - int64(cuda.blockIdx.x) * TILE.per_block, TILE.per_block))
    makes_values, drops_keys = len(indices) > 0 and is_first, len(indices) > 0 and later == 0

    # Load keys. Past the end go ones that stay at the end of the tile.
    if present < TILE.per_block:
        nas.fill(held, LAST)
    nas.warp.load(held, keys[first:], order="striped")
    _prefetch(slots, keys, first + ahead)

    # Rank keys.
    _count(counters[warp], held, place, zero, RANK)
    cuda.syncthreads()
    start, count = _scan_counts(counters, states, epoch, TILE.threads)
    cuda.syncthreads()
    if HAS_VALUES and not makes_values:
        _prefetch(slots, values, first)
    for row in nas.unroll(range(TILE.rows)):
        slots[row] = nas.warp.radix_rank(uint8(digit_of(RANK(held[row]), place)), counters[warp])
        ordered[slots[row]] = held[row]

    # Look back.
    if thread < RADIX:
        if cuda.blockIdx.x:
            prefix = look_back(states, thread, epoch, SHAPE.window)
        else:
            prefix = starts[place, thread] if thread else int64(0)
        _publish(states, epoch + PREFIX, prefix + count)
        ends[thread], shifts[thread] = start + count, prefix - start
    cuda.syncthreads()

    # Scatter keys.
    target = buffers[2] if later & 1 else buffers[1]
    at, stop = warp * TILE.per_warp, min((warp + 1) * TILE.per_warp, present)
    digits = nas.local.array(1 if SHAPE.by_runs else TILE.rows, int32)
    for row in nas.unroll(range(digits.size)):
        slot = at if SHAPE.by_runs else at + row * WARP_SIZE + cuda.laneid
        digits[row] = digit_of(RANK(keys.dtype.type(ordered[slot])), place)
    if not drops_keys:
        _scatter(target[0], ordered, runs, digits, at, stop, SHAPE)
    if not HAS_VALUES:
        return

    # Scatter values, the same way.
    cuda.syncthreads()
    if makes_values:
        for row in nas.unroll(range(TILE.rows)):
            ordered[slots[row]] = values.dtype.type(first + cuda.laneid + row * WARP_SIZE)
    else:
        _place_values(ordered, slots, values[first:], TILE.rows // SHAPE.batches)
    cuda.syncthreads()
    if len(indices) > 0:  # noqa: SIM102 (only a plain test is pruned)
        if drops_keys:
            _scatter(indices[0], ordered, runs, digits, at, stop, SHAPE)
            return
    _scatter(target[1], ordered, runs, digits, at, stop, SHAPE)


@recipe
def _kernel(order: Order, moved: tuple[np.dtype, ...], index: Any, shape: Sweeping) -> KernelSource:
    indices = dtypes.tuple_of(*([] if index is None else [dtypes.array(index)]))
    key, wider = dtypes.scalar(moved[0]), dtypes.scalar(max(moved, key=lambda each: each.itemsize))
    passed = pairs_type(moved, 3), indices, TABLE, TABLE, int32, boolean, int64, key
    constants = order.ranking(), order.last, wider, len(moved) > 1, shape.tile, shape
    threads, _, _, resident = shape.tile
    return KernelSource(sweep, (*passed, *constants), threads, resident, lto=False)


class Sweeper(NamedTuple):
    """The kernels of a radix sort, for up to `most` keys."""

    most: Limit
    moved: tuple[np.dtype, ...]  # what it takes a key for, and any value
    has_indices: bool
    per_counter: PerBlock
    per_block: PerBlock
    count_digits: Kernel
    sweep: Kernel

    @staticmethod
    def build(
        cc: Any, order: Order, moved: tuple[np.dtype, ...], index: Any, shape: Sweeping
    ) -> "Sweeper":
        """With the dtype of an `index`, the values are the keys' positions."""
        sizes = shape.counting.per_block, shape.tile.per_block
        count = counting_kernel(cc, order, shape.counting, shape.copies)
        is_float = dtypes.for_arithmetic(order.dtype).kind == "f"
        sweep = _kernel(cc, order, moved, index, shape._replace(most=1, has_gaps=is_float))
        return Sweeper(shape.most, moved, index is not None, *sizes, count, sweep)

    def queue(self, call: Call, source: Pairs, target: Pairs) -> None:
        """Sort one key or more."""
        size, places, count = source.keys.size, self.moved[0].itemsize, len(self.moved)
        is_in_place = any(a.overlaps(b) for a in target[:count] for b in source[:count])
        tiles, steps = plans.blocks_for(size, self.per_block), max(places, 1 + is_in_place)
        wanted = [(each, (size * (steps > 1),)) for each in self.moved * (1 + self.has_indices)]
        table, *spare = carved(call, (dtypes.INT64, (places + tiles - 1, RADIX)), *wanted)
        call.set(table, bytes(4))
        starts, states = table.split(places)

        most = max(call.device.multiprocessors, size // _MOST_PER_BLOCK + 1)
        counters = min(plans.blocks_for(size, self.per_counter), most)
        call.launch(self.count_digits, counters, source.keys, starts)
        others = (spare, target.values) if self.has_indices else (target, Pairs.of(spare))
        ahead = intake.distance_ahead(call, Reader([source.keys], [], (size,)), is_near=count > 1)
        arrays = source, others, starts, states
        for step in range(steps):
            call.launch(self.sweep, tiles, arrays, step, is_in_place, ahead, 0)
