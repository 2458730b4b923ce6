"""A block's merge sort, in place.

Each thread sorts its own elements in registers, and then runs are merged in pairs. To merge two,
each thread finds where its part of the output begins in both, which is called its merge path. It
takes that part into registers, and writes it back once all have done so.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, int32, types, uint32, uint64

from numba_addrspace.device import local, shared
from numba_addrspace.device.collectives.groups import lanes_present, place_in
from numba_addrspace.device.collectives.merge_partitions import SEAM_COLUMNS, join_lanes, join_warps
from numba_addrspace.device.unrolling import unroll
from numba_addrspace.lowering.core.device_calls import inlined
from numba_addrspace.types.hardware import MOST_THREADS, WARP_SIZE

MOST_ITEMS = 64
FIRST, LAST = range(2)


class Work(NamedTuple):
    """Each of `threads` holds `length` elements. `value` is None if there are only keys.

    If equal elements cannot be told apart, `greatest` is the key that none comes after.
    Unless `is_trusted`, the order may be none, or the runs unsorted.
    """

    threads: int
    length: int
    key: types.Type
    value: types.Type | None
    greatest: Any
    is_trusted: bool

    @property
    def warps(self) -> int:
        """The most warps that the block may have."""
        return -(-(self.threads or MOST_THREADS) // WARP_SIZE)


def _transpositions(length: int) -> list[tuple[int, int]]:
    """Return the pairs that odd-even transposition compares. As neighbours, they are stable."""
    return [(i - 1, i) for sweep in range(length) for i in range(1 + sweep % 2, length, 2)]


def _merge_exchanges(length: int) -> list[tuple[int, int]]:
    """Return those of Batcher's network, which are about half as many."""
    pairs, powers = [], [1 << n for n in reversed(range((length - 1).bit_length()))]
    for n, p in enumerate(powers):
        for distance, side in [(p, 0), *((q - p, p) for q in powers[:n])]:
            pairs += [(i, i + distance) for i in range(length - distance) if i & p == side]
    return pairs


@inlined
def _merge_path(keys: Any, less: Any, runs: tuple[int, int, int], first: int) -> int:
    """Return the first element of the left run that goes to `first` or later."""
    start, middle, stop = runs
    low, high = int32(max(start, first - (stop - middle))), int32(min(first, middle))
    while low < high:
        left = int32(low + high >> 1)
        if less(keys[uint32(middle + first - left - 1)], keys[uint32(left)]):
            high = left
        else:
            low = int32(left + 1)
    return low


@functools.cache
def _steps(length: int, has_values: bool) -> tuple[Any, Any]:
    """Make the two halves of a merge, between which goes a barrier."""

    @inlined
    def take(arrays: Any, own: Any, less: Any, runs: tuple[int, int, int], first: int) -> Any:
        """Return where the thread's part of the left run begins and ends."""
        (keys, values), (own_keys, own_values), (_, middle, stop) = arrays, own, runs
        left = begin = _merge_path(keys, less, runs, first)
        right, last = int32(middle + first - left), int32(stop - 1)
        left_key, right_key = keys[uint32(left)], keys[uint32(min(right, last))]
        for i in unroll(range(length)):
            is_right = (right < stop) & ((left >= middle) | bool(less(right_key, left_key)))
            taken = right if is_right else left
            own_keys[i] = right_key if is_right else left_key
            if has_values:
                own_values[i] = values[uint32(min(taken, last))]
            following = int32(taken + 1)
            key = keys[uint32(min(following, last))]
            left, left_key = (left, left_key) if is_right else (following, key)
            right, right_key = (following, key) if is_right else (right, right_key)
        return begin, int32(min(left, middle))

    @inlined
    def put(arrays: Any, own: Any, first: int, stop: int) -> None:
        keys, values = arrays[0][uint32(first) :], arrays[1][uint32(first) :]
        present = int32(stop - first)
        for i in unroll(range(length)):
            if i < present:
                keys[i] = own[0][i]
                if has_values:
                    values[i] = own[1][i]

    return take, put


@functools.cache
def merging(work: Work) -> Any:
    """Make `merge(keys, values, less, middle)`, which tells whether `middle` made sense."""
    threads, length, key, value, _, is_trusted = work
    take, put = _steps(length, value is not None)
    value, warps = value or key, work.warps

    @inlined
    def is_one_run(keys: Any, less: Any, first: int) -> bool:
        for i in unroll(range(max(first, 1), min(first + length, len(keys))), 1):
            if less(keys[i], keys[i - 1]):
                return False
        return True

    @inlined
    def merge(keys: Any, values: Any, less: Any, middle: int) -> bool:
        own = local.array(length, key), local.array(length, value)
        place = place_in("block", threads)
        first, stop = int32(place[0] * length), int32(len(keys))
        takes_part, part = 0 < middle < stop and first < stop, (int32(middle), int32(middle))
        if takes_part:
            part = take((keys, values), own, less, (int32(0), int32(middle), stop), first)
        if is_trusted:
            cuda.syncthreads()
        else:
            seams = shared.array((warps, SEAM_COLUMNS), int32)
            join_lanes(seams, place, MOST_THREADS, part)
            cuda.syncthreads()
            takes_part &= join_warps(seams, place, MOST_THREADS, 0)
        if takes_part:
            put((keys, values), own, first, stop)
        makes_sense = is_trusted or 0 <= middle <= stop or is_one_run(keys, less, first)
        cuda.syncthreads()
        return makes_sense

    return merge


def _sorting_own(work: Work, has_heads: bool) -> Any:
    length, has_values, greatest = work.length, work.value is not None, work.greatest
    network = (_transpositions if greatest is None else _merge_exchanges)(length)
    pairs, count = np.array(network or [(0, 0)], np.uint8), len(network)
    is_padded, bits = greatest is not None and not has_heads, uint32 if length <= 32 else uint64
    top_bit = bits.bitwidth - 1

    @inlined
    def sort_own(arrays: Any, own: Any, less: Any, heads: Any, first: int) -> tuple[int, int]:
        """Leave a thread's elements sorted in `own`. Return the first and the last head in them."""
        keys, values, (own_keys, own_values) = arrays[0][first:], arrays[1][first:], own
        present, cuts = int32(len(keys)), bits(0)  # nothing crosses from before a cut
        filler = greatest if is_padded else keys[0]
        for i in unroll(range(length)):
            own_keys[i] = keys[i] if i < present else filler
            if has_values:
                own_values[i] = values[i] if i < present else values.dtype.type(0)
        outer = int32(len(arrays[0])), int32(0)
        if has_heads:
            flags = heads[first:]
            for i in unroll(range(length)):
                flag = flags[i] if i < present else flags.dtype.type(0)
                cuts = bits(cuts | bits(flag != 0) << bits(i))
            if cuts:
                outer = int32(first + cuda.ffs(cuts) - 1), int32(first + top_bit - cuda.clz(cuts))
        if not is_padded and present < length:
            cuts = bits(cuts | ~bits(0) << bits(present))

        for n in unroll(range(count)):
            i, j = pairs[n, 0], pairs[n, 1]
            a, b = own_keys[i], own_keys[j]
            swaps = (cuts & (bits(2) << j) - (bits(2) << i) == 0) & bool(less(b, a))
            own_keys[i], own_keys[j] = (b, a) if swaps else (a, b)
            if has_values:
                u, v = own_values[i], own_values[j]
                own_values[i], own_values[j] = (v, u) if swaps else (u, v)
        return outer

    return sort_own


@functools.cache
def sorting(work: Work, has_heads: bool) -> Any:
    """Make `sort(keys, values, less, heads)`.

    No element leaves its segment, so two runs need only merge the one that both have a part of.
    """
    threads, length, key, value, _, is_trusted = work
    take, put = _steps(length, value is not None)
    value, sort_own = value or key, _sorting_own(work, has_heads)
    most_runs, warps = (threads or MOST_THREADS) if has_heads else 1, work.warps

    @inlined
    def synchronise(span: int) -> None:
        """Wait for the threads of two runs, each of which has `span` of them."""
        if span < WARP_SIZE:
            rank, size = place_in("block", threads)
            cuda.syncwarp(lanes_present(rank, size))
        else:
            cuda.syncthreads()

    @inlined
    def merge_short(arrays: Any, own: Any, less: Any, outer: Any, rank: int) -> bool:
        """Let each thread merge the segment across its start, if it can alone. Are any left?"""
        middle = start = stop = int32(rank * length)
        cuda.syncthreads()
        if 0 < middle < len(arrays[0]):
            start, stop = outer[uint32(rank - 1), LAST], outer[rank, FIRST]
        is_across, is_short = middle < stop, stop - start <= length
        if is_across and is_short:
            take(arrays, own, less, (start, middle, stop), start)
            put(arrays, own, start, stop)
            outer[rank, FIRST] = middle
        return cuda.syncthreads_or(int32(is_across and not is_short)) != 0

    @inlined
    def sort(keys: Any, values: Any, less: Any, heads: Any) -> None:
        arrays, own = (keys, values), (local.array(length, key), local.array(length, value))
        outer = shared.array((most_runs, 2), int32)  # each run's first and last head
        place = place_in("block", threads)
        rank, count = place[0], int32(len(keys))
        if rank * length < count:
            first_head, last_head = sort_own(arrays, own, less, heads, uint32(rank * length))
            put(arrays, own, int32(rank * length), count)
            if has_heads:
                outer[rank, FIRST], outer[rank, LAST] = first_head, last_head
        if has_heads and not merge_short(arrays, own, less, outer, rank):
            return

        span = int32(1)  # the threads of a run
        while span * length < count:
            left = uint32(rank & -2 * span)
            right = uint32(left + span)
            start, middle = int32(left * length), int32(right * length)
            stop = int32(min(middle + span * length, count))
            synchronise(span)
            if has_heads and middle < count:
                start, stop = max(start, outer[left, LAST]), min(stop, outer[right, FIRST])
            first = int32(start + rank * length - int32(left * length))
            takes_part, part = middle < stop and first < stop, (middle, middle)
            if takes_part:
                part = take(arrays, own, less, (start, middle, stop), first)
            if is_trusted:
                synchronise(span)
            else:
                seams = shared.array((warps, SEAM_COLUMNS), int32)
                takes_part &= join_lanes(seams, place, 2 * span, part)
                synchronise(span)
                takes_part &= join_warps(seams, place, 2 * span, start)
            if takes_part:
                put(arrays, own, first, stop)
            if has_heads and middle < count and rank == left:
                outer[left, FIRST] = min(outer[left, FIRST], outer[right, FIRST])
                outer[left, LAST] = max(outer[left, LAST], outer[right, LAST])
            span = int32(2 * span)
        cuda.syncthreads()

    return sort
