"""Version 1 of the sorts. Their kernels take keys and values, or else the keys twice."""

from typing import Any, NamedTuple

import numpy as np

from numba_addrspace._version_1 import first_plans
from numba_addrspace.algorithms._plan.dtypes import INT64, UINT64
from numba_addrspace.algorithms._plan.plans import Plan, blocks_for
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.parameters import leaves
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable

_RADIX, _EPOCHS_PER_PASS = 256, 2
_TILE_COLUMNS, _JOB_COLUMNS, _OFFSETS_PER_THREAD = 4, 10, 8

Pair = tuple[View, View]


def _spare(call: Call, like: Pair) -> Pair:
    views = [call.scratch(view.dtype, view.shape) for view in dict.fromkeys(like)]
    return views[0], views[-1]


@storable()
class SortV1(Plan):
    """`plan(keys, values=None, *, out=None, stream=None)`"""

    key_dtype: np.dtype
    value_dtype: np.dtype | None

    @property
    def _names(self) -> tuple[str, ...]:
        return ("keys", "out") if self.value_dtype is None else ("keys", "values", "out")

    @property
    def _results(self) -> Any:
        return None if self.value_dtype is None else (None, None)

    def __call__(
        self, keys: Any, values: Any = None, *, out: Any = None, stream: Any = None
    ) -> Any:
        return self._run(stream, (*self._inputs(keys, values), out))

    def _inputs(self, keys: Any, values: Any) -> tuple[Any, ...]:
        if self.value_dtype is None and values is not None:
            raise TypeError("this plan sorts keys alone: make it with a `value_dtype`")
        if self.value_dtype is not None and values is None:
            raise TypeError(f"this plan needs `values` of {self.value_dtype}, to go with the keys")
        return (keys,) if values is None else (keys, values)

    def _take(self, call: Call, *arrays: Any) -> tuple[Pair, Pair]:
        """Take in the inputs and the outputs, which may be the very same elements."""
        named = zip(self._names, arrays[:-1], (self.key_dtype, self.value_dtype), strict=False)
        inputs = first_plans.take_lines(call, *named)  # type: ignore[arg-type]
        outputs = [
            first_plans.output(call, name, array, like.dtype, like.shape, in_place=True)
            for (name, array), like in zip(leaves("out", arrays[-1]), inputs, strict=True)
        ]
        return (inputs[0], inputs[-1]), (outputs[0], outputs[-1])


@storable("radix_sort")
class RadixSortV1(SortV1):
    """`plan(keys, values=None, *, out=None, stream=None)`"""

    _per_counter: int
    _per_block: int
    _find_starts: Kernel
    _sweep: Kernel

    def _queue(self, call: Call, *arrays: Any) -> None:
        source, target = self._take(call, *arrays)
        if not (size := source[0].size):
            return
        digits = self.key_dtype.itemsize
        tiles, places = blocks_for(size, self._per_block), list(range(digits))
        if digits == 1 and any(a.overlaps(b) for a in target for b in source):
            places *= 2  # no pass can work in place, and a second by the same digit only copies
        spare = _spare(call, target) if len(places) > 1 else target
        table = call.scratch(UINT64, (digits + tiles - 1, _RADIX), zeroed=True).split(digits)

        most = max(call.device.multiprocessors, size // first_plans.MOST_PER_BLOCK + 1)
        counters = min(blocks_for(size, self._per_counter), most)
        call.launch(self._find_starts, counters, source[0], table[0])
        for step, place in enumerate(places):
            following = target if (len(places) - step) % 2 else spare
            epoch, ahead = _EPOCHS_PER_PASS * step, first_plans.distance_ahead(call, source[0])
            call.launch(self._sweep, tiles, source, following, table, place, epoch, ahead, 0)
            source = following


class _MergingV1(NamedTuple):
    items: int
    run_threads: int
    run_resident: int
    tile_threads: int
    tile_resident: int


class _MergerV1(NamedTuple):
    shape: _MergingV1
    sort_runs: Kernel
    plan_level: Kernel
    merge_level: Kernel

    def sizes(self, size: int) -> tuple[int, int, int]:
        """Return the number of runs, of tiles, and of the times that runs are merged in pairs."""
        runs = blocks_for(size or 1, self.shape.run_threads * self.shape.items)
        tiles = blocks_for(size, self.shape.tile_threads * self.shape.items)
        return runs, tiles, (runs - 1).bit_length()

    def queue(
        self, call: Call, source: Pair, target: Pair, offsets: View, tiles: View, counts: View
    ) -> None:
        """Sort any keys. The last three arrays are empty unless there are segments."""
        if not source[0].size:
            return
        runs, count, levels = self.sizes(source[0].size)
        buffers = target, _spare(call, target) if levels else target
        jobs = call.scratch(INT64, (count if levels else 0, _JOB_COLUMNS))
        call.launch(self.sort_runs, runs, source, buffers, offsets, tiles, levels)

        planners, mergers = blocks_for(2 * count, self.plan_level.threads), count
        if counts.size:  # there may be few jobs, and then a block for each tile would be a waste
            mergers = min(count, call.device.multiprocessors * self.shape.tile_resident)
        has_edges = self.merge_level.parameters[-1].ndim == 2  # which no field tells
        edges = [call.scratch(INT64, (levels, count), zeroed=True)] if has_edges else []
        for n in range(levels):
            call.launch(self.plan_level, planners, buffers, tiles, jobs, counts, n, levels, edges)
            call.launch(self.merge_level, mergers, buffers, jobs, counts, n, edges)


@storable("merge_sort")
class MergeSortV1(SortV1):
    """`plan(keys, values=None, *, out=None, stream=None)`"""

    _merger: _MergerV1

    def _queue(self, call: Call, *arrays: Any) -> None:
        source, target = self._take(call, *arrays)
        empty, no_tiles = call.scratch(INT64, (0,)), call.scratch(INT64, (0, 0))
        self._merger.queue(call, source, target, empty, no_tiles, empty)


@storable("segmented_sort")
class SegmentedSortV1(SortV1):
    """`plan(keys, offsets, values=None, *, out=None, stream=None)`"""

    offset_dtype: np.dtype
    _locate: Kernel
    _merger: _MergerV1

    @property
    def _names(self) -> tuple[str, ...]:
        return "keys", *["values"] * (self.value_dtype is not None), "out", "offsets"

    def __call__(  # type: ignore[override]
        self, keys: Any, offsets: Any, values: Any = None, *, out: Any = None, stream: Any = None
    ) -> Any:
        return self._run(stream, (*self._inputs(keys, values), out, offsets))

    def _queue(self, call: Call, *arrays: Any) -> None:
        offsets = first_plans.take_offsets(call, arrays[-1], self.offset_dtype)
        source, target = self._take(call, *arrays[:-1])
        if any(view.overlaps(offsets) for view in target):
            raise ValueError("`out` overlaps `offsets`: they must be apart")
        _, count, levels = self._merger.sizes(size := source[0].size)
        tiles, counts = call.scratch(INT64, (count, _TILE_COLUMNS)), call.scratch(INT64, (levels,))
        threads = max(2 * count, blocks_for(offsets.size, _OFFSETS_PER_THREAD))
        blocks = blocks_for(threads, self._locate.threads)
        call.launch(self._locate, blocks, offsets, size, tiles, counts, levels)
        self._merger.queue(call, source, target, offsets, tiles, counts)
