"""`select` and `three_way_partition`: an element goes to the first output whose test it passes."""

from typing import Annotated, Any

import numpy as np
from numba import cuda, int32, int64, types, uint32

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.flattening import flattenable
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import Map, device, predicate
from numba_addrspace.algorithms._plan.plans import (
    Architectures,
    Plan,
    architecture,
    line,
    maker,
    names_of_outputs,
    remembered,
    unpacked,
)
from numba_addrspace.algorithms._plan.ufuncs import Operator
from numba_addrspace.algorithms._select.compaction import (
    COUNTS,
    compact,
    placing,
    rank_in_row,
    trimmed,
    write_out,
)
from numba_addrspace.algorithms._tile.look_back import STATES
from numba_addrspace.algorithms._tile.warps import prefetching, warp_index
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.cache.recipes import Source, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.hardware import WARP_SIZE


def _selecting(test: Any, rows: int) -> Any:
    """Return a device function that packs the items that pass, and returns their number."""

    @device
    def pack(packed: Any, items: Any, present: int) -> tuple[int, ...]:
        kept = 0
        for row in nas.unroll(range(rows)):
            keeps = row * WARP_SIZE < present and test(items[row])
            rank, count = rank_in_row(keeps)
            if keeps:
                packed[kept + rank] = items[row]
            kept += count
        return (kept,)

    return pack


def _partitioning(first: Any, second: Any, rows: int) -> Any:
    """Return a device function that packs three parts in a row, and returns their lengths."""

    @device
    def pack(packed: Any, items: Any, present: int) -> tuple[int, ...]:
        in_first = in_second = uint32(0)  # a bit for each row
        for row in nas.unroll(range(rows)):
            is_first = row * WARP_SIZE < present and first(items[row])
            is_second = row * WARP_SIZE < present and not is_first and second(items[row])
            in_first |= uint32(is_first) << row
            in_second |= uint32(is_second) << row
        own = int32(cuda.popc(in_first)) | int32(cuda.popc(in_second)) << 16
        both = nas.warp.reduce(own)
        firsts, seconds = both & 0xFFFF, both >> 16

        # The next free slot of each part. What is not present lands behind the third.
        a, b, c = 0, firsts, firsts + seconds
        for row in nas.unroll(range(rows)):
            is_first, is_second = in_first >> row & 1 != 0, in_second >> row & 1 != 0
            (a_rank, a_count), (b_rank, b_count) = rank_in_row(is_first), rank_in_row(is_second)
            c_rank = cuda.laneid - a_rank - b_rank
            slot = b + b_rank if is_second else c + c_rank
            packed[a + a_rank if is_first else slot] = items[row]
            a, b, c = a + a_count, b + b_count, c + WARP_SIZE - a_count - b_count
        return firsts, seconds, present + cuda.laneid - firsts - seconds

    return pack


@recipe
def _kernel(tests: tuple[Map, ...], dtype: np.dtype, tile: Tile, pauses: tuple[int, int]) -> Source:
    element, warps, rows, per_warp = dtypes.scalar(dtype), tile.warps, tile.rows, tile.per_warp
    first_test, *others = (predicate(test, dtype) for test in tests)
    pack = _partitioning(first_test, others[0], rows) if others else _selecting(first_test, rows)
    parts = 3 if others else 1
    place, prefetch = placing(parts, tile, pauses), prefetching(dtype, per_warp)

    def partition(x: Any, outs: Any, counts: Any, states: Any, ahead: int) -> None:
        starts, items = nas.shared.array((parts, warps), int64), nas.local.array(rows, element)
        warp = warp_index()
        packed = nas.shared.array((warps, per_warp), element)[warp]
        start = (int64(cuda.blockIdx.x) * warps + warp) * per_warp
        part = x[start:][:per_warp]

        nas.warp.load(items, part, order="striped")
        prefetch(x, start + ahead)
        kept = pack(packed, items, int32(len(part)) - cuda.laneid)
        place(kept, starts, states, counts)
        first = 0
        for n in nas.unroll(range(parts)):
            write_out(outs[n], starts[n, warp], packed, first, kept[n])
            first += kept[n]

    line = dtypes.array(dtype)
    parameters = line, types.UniTuple(line, parts), COUNTS, STATES, int64
    return Source(partition, parameters, tile.threads, tile.resident)


@storable("partition")
class Partition(Plan):
    """`plan(x, *, out=None, stream=None)`, which returns each output whole and then the counts."""

    dtype: np.dtype
    _parts: Annotated[int, (1, 3)]
    _per_block: int
    _kernel: Kernel

    @property
    def _names(self) -> tuple[str, ...]:
        return "x", *names_of_outputs(self._parts + 1)

    def __call__(self, x: Any, *, out: Any = None, stream: Any = None) -> tuple[Any, ...]:
        return tuple(self._run(stream, (x, *unpacked(out, self._parts + 1)))[1:])

    def _queue(self, call: Call, x: Any, *out: Any) -> None:
        items, parts = line("x", call.reads("x", x, self.dtype)), self._parts
        compact(call, self._kernel, self._per_block, [items], out, [self.dtype] * parts, parts)


def _make_partition(dtype: Any, cc: Any, *predicates: Operator) -> Partition:
    dtype, cc = dtypes.checked(dtype), architecture(cc)
    tests, tile = tuple(Map.of(test, dtype) for test in predicates), tuning.compaction(dtype)
    kernel = _kernel(cc, tests, dtype, tile, tuning.PAUSES)
    return Partition(dtype, 1 if len(tests) == 1 else 3, tile.per_block, kernel)


@maker
def make_select(dtype: Any, predicate: Operator, *, cc: Architectures = None) -> Partition:
    """Compile `select` for arrays of `dtype`."""
    return _make_partition(dtype, cc, predicate)


@maker
def make_three_way_partition(
    dtype: Any, first: Operator, second: Operator, *, cc: Architectures = None
) -> Partition:
    """Compile `three_way_partition` for arrays of `dtype`."""
    return _make_partition(dtype, cc, first, second)


def select(x: Any, predicate: Operator, *, out: Any = None, stream: Any = None) -> Any:
    """Return the elements that pass `predicate`, in order. It waits to learn how many there are."""
    x, dtype, cc = flattenable("x", x, stream)
    ready = remembered(make_select, dtype, predicate, cc=cc)
    return trimmed(*ready(x, out=(out, np.zeros((), np.int64)), stream=stream))


def three_way_partition(
    x: Any, first: Operator, second: Operator, *, out: Any = None, stream: Any = None
) -> tuple[Any, ...]:
    """Return the elements that pass `first`, the others that pass `second`, and the rest.

    Each part keeps its order. It waits to learn their lengths.
    """
    x, dtype, cc = flattenable("x", x, stream)
    ready = remembered(make_three_way_partition, dtype, first, second, cc=cc)
    *parts, counts = ready(x, out=(*unpacked(out, 3), np.zeros(3, np.int64)), stream=stream)
    return tuple(map(trimmed, parts, counts))
