"""`radix_sort`, by the onesweep method: one count of all digits, and then one pass for each.

In a pass, a block sorts its tile by that digit in shared memory. That leaves a run of keys for each
value of the digit, and a thread for each looks back over the earlier tiles to learn where it goes.

A tile's state for one such value is a word: a count, and below it a stamp. Each pass has higher
stamps than the last, so what that one left behind reads as pending, and needs no clearing.
"""

from typing import Any

import numpy as np
from numba import cuda, int32, int64, uint8, uint64

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._plan.plans import (
    Architectures,
    architecture,
    blocks_for,
    maker,
    plain_function,
)
from numba_addrspace.algorithms._sort.digits import RADIX, TABLE, Order, digit_of, find_starts
from numba_addrspace.algorithms._sort.sorting import Elements, WholeSort, direction, one_shot
from numba_addrspace.algorithms._tile.look_back import PREFIX, TOTAL
from numba_addrspace.algorithms._tile.warps import distance_ahead, prefetching, warp_index
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.cache.recipes import Source, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.hardware import FULL_MASK, SECTOR_BYTES, WARP_SIZE

_STAMP_BITS = 5
_MOST_PER_BLOCK = 1 << 31  # so that no counter of digits overflows


@device
def _take_slot(next_slots: Any, digit: int) -> int:
    """Give each lane the next slot for its digit, in the order of the lanes."""
    peers = nas.warp.match(uint8(digit))
    slot = next_slots[digit] + int32(cuda.popc(peers & cuda.lanemask_lt()))
    cuda.syncwarp(FULL_MASK)
    if peers >> cuda.laneid == 1:  # the last of them
        next_slots[digit] = slot + 1
    cuda.syncwarp(FULL_MASK)
    return slot


@device
def _publish(states: Any, digit: int, stamp: int, count: int) -> None:
    if cuda.blockIdx.x < len(states):
        state = int64(count) << _STAMP_BITS | stamp
        nas.store(states, (cuda.blockIdx.x, digit), state, order="relaxed")


def _looking_back(window: int) -> Any:
    @device
    def look_back(states: Any, digit: int, epoch: int) -> int:
        """Return where this tile's keys with that digit go. It reads `window` states at a time."""
        seen, nearest, prefix = nas.local.array(window, uint64), cuda.blockIdx.x - 1, int64(0)
        while True:
            for i in nas.unroll(range(window)):
                seen[i] = nas.load(states, (max(nearest - i, 0), digit), order="relaxed")
            for i in nas.unroll(range(window)):
                status = (int32(seen[i]) & (1 << _STAMP_BITS) - 1) - epoch
                if status < TOTAL:
                    break
                prefix, nearest = prefix + (int64(seen[i]) >> _STAMP_BITS), nearest - 1
                if status == PREFIX:
                    return prefix

    return look_back


def _writing(dtype: np.dtype, per_block: int) -> Any:
    """Return a device function by which a warp writes `ordered[at:stop]` to `out`, run by run.

    Its stores begin where sectors do, since it is slow to write a part of one.
    """
    element, itemsize = dtypes.scalar(dtype), dtype.itemsize
    per_sector = SECTOR_BYTES // itemsize
    # The rows that cover most runs.
    reach = blocks_for(per_block // RADIX + WARP_SIZE // 2, WARP_SIZE)

    @device
    def write_runs(out: Any, ordered: Any, runs: Any, digit: int, at: int, stop: int) -> None:
        (ends, shifts), held = runs, nas.local.array(reach, element)
        while at < stop:
            end, shift = min(ends[digit], stop), shifts[digit]
            first = at - (int32(shift) + at & per_sector - 1)
            while first < end:
                i = first + cuda.laneid
                for row in nas.unroll(range(reach)):
                    is_in_run = (row * WARP_SIZE < end - i) & (row > 0 or i >= at)
                    held[row] = (
                        element(ordered[int64(i) + row * WARP_SIZE]) if is_in_run else element(0)
                    )
                for row in nas.unroll(range(reach)):
                    if (row * WARP_SIZE < end - i) & (row > 0 or i >= at):
                        out[shift + i + row * WARP_SIZE] = held[row]
                first += reach * WARP_SIZE
            at, digit = end, digit + 1

    @device
    def write(out: Any, ordered: Any, runs: Any, digit: int, at: int, stop: int) -> None:
        if out.strides[0] == itemsize:
            write_runs(nas.aligned(out, itemsize, False, rows=True), ordered, runs, digit, at, stop)
        else:
            write_runs(out, ordered, runs, digit, at, stop)

    return write


@recipe
def _sweep(order: Order, elements: Elements, tile: Tile, window: int, batches: int) -> Source:
    key, value = elements.scalars
    has_values, wider = elements.value is not None, max(key, value, key=lambda t: t.bitwidth)
    threads, rows, warps, per_warp = tile.threads, tile.rows, tile.warps, tile.per_warp
    per_block, batch, last = tile.per_block, rows // batches, order.last
    rank_of, look_back = order.ranking(), _looking_back(window)
    writers = {dtype: _writing(dtype, per_block) for dtype in elements.present}
    write_keys, write_values = writers[elements.key], writers[elements.present[-1]]
    prefetch_keys = prefetching(elements.key, per_warp)
    prefetch_values = prefetching(elements.present[-1], per_warp)

    def sweep(
        source: Any,
        target: Any,
        starts: Any,
        states: Any,
        place: int,
        epoch: int,
        ahead: int,
        zero: Any,
    ) -> None:
        ordered = nas.shared.array(per_block, wider)
        counters = nas.shared.array((warps, RADIX), int32)
        ends, shifts = runs = nas.shared.array(RADIX, int32), nas.shared.array(RADIX, int64)
        own, slots = nas.local.array(rows, key), nas.local.array(rows, int32)
        (keys, values), thread, warp = source, cuda.threadIdx.x, warp_index()
        first, next_slots = (int64(cuda.blockIdx.x) * warps + warp) * per_warp, counters[warp]
        present = int32(min(len(keys) - int64(cuda.blockIdx.x) * per_block, per_block))

        # Load. Past the end go keys that stay at the end of the tile.
        if present < per_block:
            nas.fill(own, last)
        nas.warp.load(own, keys[first:], order="striped")
        prefetch_keys(keys, first + ahead)

        # Count each warp's digits. Without `zero`, the compiler would keep them all, and spill.
        for i in nas.unroll(range(0, RADIX, WARP_SIZE)):
            next_slots[i + cuda.laneid] = 0
        cuda.syncwarp(FULL_MASK)
        for row in nas.unroll(range(rows)):
            nas.atomic.add(next_slots, digit_of(rank_of(own[row] ^ zero), place), 1)
        cuda.syncthreads()

        # Publish the tile's counts, and turn each warp's into its first slot for that digit.
        count = 0
        if thread < RADIX:
            for other in nas.unroll(range(warps)):
                count += counters[other, thread]
            if cuda.blockIdx.x:
                _publish(states, thread, epoch + TOTAL, count)
        start = nas.block.exclusive_scan(count, threads=threads)
        if thread < RADIX:
            slot = start
            for other in nas.unroll(range(warps)):
                counters[other, thread], slot = slot, slot + counters[other, thread]
        cuda.syncthreads()

        # Put the keys in order, a row at a time.
        if has_values:
            prefetch_values(values, first)
        for row in nas.unroll(range(rows)):
            slots[row] = _take_slot(next_slots, digit_of(rank_of(own[row]), place))
            ordered[slots[row]] = own[row]

        # Find where each digit's run goes.
        if thread < RADIX:
            if cuda.blockIdx.x:
                prefix = look_back(states, thread, epoch)
            else:
                prefix = int64(starts[place, thread])
            _publish(states, thread, epoch + PREFIX, prefix + count)
            ends[thread], shifts[thread] = start + count, prefix - start
        cuda.syncthreads()

        # Write out the keys. Then the values go the same way.
        at, stop = warp * per_warp, min((warp + 1) * per_warp, present)
        digit = digit_of(rank_of(key(ordered[at])), place)
        write_keys(target[0], ordered, runs, digit, at, stop)
        if has_values:
            cuda.syncthreads()
            some = nas.local.array(batch, value)
            for done in nas.unroll(range(0, rows, batch)):
                nas.warp.load(some, values[first + done * WARP_SIZE :], order="striped")
                for row in nas.unroll(range(batch)):
                    ordered[slots[done + row]] = some[row]
            cuda.syncthreads()
            write_values(target[1], ordered, runs, digit, at, stop)

    parameters = elements.pair, elements.pair, TABLE, TABLE, int32, int32, int64, key
    return Source(sweep, parameters, threads, tile.resident, lto=False)


@storable("radix_sort")
class RadixSort(WholeSort):
    """`plan(keys, values=None, *, out=None, stream=None)`"""

    _per_counter: int
    _per_block: int
    _find_starts: Kernel
    _sweep: Kernel

    def _queue(self, call: Call, *arrays: Any) -> None:
        source, target = self._take(call, arrays)
        size, digits = source.keys.size, self.key_dtype.itemsize
        if not size:
            return
        tiles, places = blocks_for(size, self._per_block), list(range(digits))
        if digits == 1 and target.overlaps(*source):
            places *= 2  # no pass can work in place, and a second by the same digit only copies
        spare = target.spare(call) if len(places) > 1 else target
        table = call.scratch(dtypes.UINT64, (digits + tiles - 1, RADIX), zeroed=True)
        starts, states = table.split(digits)

        most = max(call.device.multiprocessors, size // _MOST_PER_BLOCK + 1)
        counters = min(blocks_for(size, self._per_counter), most)
        call.launch(self._find_starts, counters, source.keys, starts)
        for step, place in enumerate(places):
            following = target if (len(places) - step) % 2 else spare
            epoch, ahead = PREFIX * step, distance_ahead(call, source.keys)
            call.launch(
                self._sweep, tiles, *source, *following, starts, states, place, epoch, ahead, 0
            )
            source = following


@maker
def make_radix_sort(
    key_dtype: Any,
    value_dtype: Any = None,
    *,
    descending: bool = False,
    cc: Architectures = None,
) -> RadixSort:
    """Compile `radix_sort` for arrays of these dtypes."""
    elements, cc = Elements.of(key_dtype, value_dtype), architecture(cc)
    bits = dtypes.bits_of(elements.key)
    order = Order(bits if elements.key.kind == "b" else elements.key, direction(descending))
    counting, copies = tuning.digit_count(cc, bits)
    tile = tuning.radix_sort(cc, *elements.present)
    count = find_starts(cc, order, counting, copies)
    sweep = _sweep(
        cc, order, elements.in_kernels(bits), tile, tuning.RADIX_WINDOW, tuning.RADIX_BATCHES
    )
    return RadixSort(elements.key, elements.value, counting.per_block, tile.per_block, count, sweep)


@plain_function
def radix_sort(
    keys: Any, values: Any = None, *, descending: bool = False, out: Any = None, stream: Any = None
) -> Any:
    """Return the keys in order, or those and their values. Equal keys keep their order."""
    ready, keys, values = one_shot(make_radix_sort, keys, values, stream, descending=descending)
    return ready(keys, values, out=out, stream=stream)
