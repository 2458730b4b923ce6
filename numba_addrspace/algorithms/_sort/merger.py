"""The host's part of a merge sort. Its kernels are in `merge_kernels` and `segments`."""

from typing import Any, NamedTuple

import numpy as np
from numba import int32, int64, uint32

from numba_addrspace.algorithms._plan import dtypes, operators, plans, sources
from numba_addrspace.algorithms._plan.dtypes import INT64, Dtype
from numba_addrspace.algorithms._plan.operators import Map, device
from numba_addrspace.algorithms._sort import merge_kernels, segments
from numba_addrspace.algorithms._sort.merge_kernels import Level, MergeOptions
from numba_addrspace.algorithms._sort.orders import Order, is_word
from numba_addrspace.algorithms._sort.sort_buffers import COUNTS, TABLE, Pairs, carved, pairs_type
from numba_addrspace.algorithms._tile import tile_io
from numba_addrspace.algorithms._tile.offsets import offsets_type
from numba_addrspace.algorithms._tile.tile_io import Reader
from numba_addrspace.algorithms._tuning import Limit, Merging
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import Call


class Segments(NamedTuple):
    """Those of one call. If their offsets are known to be valid, none is over `longest`."""

    offsets: Reader
    longest: int | None = None
    are_rows: bool = False  # then all have that length

    @staticmethod
    def rows(count: int, width: int) -> "Segments":
        """Return the rows of a matrix, for kernels that were built for `row_offsets()`."""
        return Segments(Reader([], [width], (count + 1,)), width, True)


def row_offsets() -> sources.Source:
    """Return the source whose elements are the multiples of a scalar."""
    multiples = sources.mapped(np.multiply, sources.counting(1), np.int64(1))
    return sources.source_of("offsets", multiples)


@device
def _less_at(bound: Any, i: int, j: int) -> bool:
    """Compare the keys at two positions, which junk offsets may have left out of range."""
    (keys, less), last = bound, bound[0].shape[0] - 1
    return less(tile_io.read(keys, min(max(i, 0), last)), tile_io.read(keys, min(max(j, 0), last)))


def _comparison(key: Dtype, less: Order | Map) -> tuple[Any, Any, Any]:
    """Return what kernels take a key for, the type of their `less`, and their `LESS`."""
    if isinstance(less, Order):
        held, function = less.comparison()
        if is_word(key):
            return held, dtypes.tuple_of(), function
        passed = operators.partial_type(device(lambda _, a, b: function(a, b)))
    else:
        held, passed = key, less.parameter()
    if is_word(key):
        return held, passed, None
    keys = tile_io.reader_type(sources.array_of(held))
    return INT64, operators.partial_type(_less_at, keys, passed), None


@recipe
def _kernel(
    name: str, key: Dtype, value: Any, less: Any, offsets: Any, shape: Merging, options: Any
) -> KernelSource:
    held, passed, built_in = _comparison(key, less)
    moved, kernel = (held,) if value is None else (held, value), getattr(merge_kernels, name)
    level = dtypes.named(Level, int32, int32, TABLE, COUNTS, TABLE)
    if name == "sort_runs":
        bounds = offsets_type(offsets) if offsets else dtypes.tuple_of()
        in_run = uint32 if options.has_indices else dtypes.scalar(moved[-1])
        own = pairs_type(moved, 3), bounds, level, int32, int64, passed, built_in, in_run
        block: Any = shape.run_threads, shape.run_resident
    else:
        own = pairs_type(moved, 2), level, TABLE, passed, built_in  # type: ignore[assignment]
        is_merge = name == "merge_level"
        block = (shape.tile_threads, shape.tile_resident) if is_merge else (segments.THREADS, None)
    return KernelSource(kernel, (*own, shape, options), *block, lto=options.is_checked)  # type: ignore[misc]


@recipe
def _locating(offsets: sources.Source, shape: Merging) -> KernelSource:
    parameters = offsets_type(offsets), int64, TABLE, COUNTS, int32, shape
    return KernelSource(segments.locate, parameters, segments.THREADS, lto=False)


class Merger(NamedTuple):
    """The kernels of a merge sort, for up to `most` keys. For one run, the first is enough."""

    most: Limit
    moved: tuple[np.dtype, ...]  # what it takes a key for, and any value
    shape: Merging
    options: MergeOptions
    sort_runs: Kernel
    locate: Kernel | None
    plan_level: Kernel | None
    merge_level: Kernel | None

    @staticmethod
    def build(cc: Any, most: int, shape: Merging, has_indices: bool, *sorted_: Any) -> "Merger":
        """`sorted_` is the key's dtype, the value's or None, `less`, and any offsets' source."""
        key, value, less, offsets = sorted_
        flags = value is not None, isinstance(less, Map), offsets is not None
        options = MergeOptions(*flags, has_indices, not is_word(key))
        moved = (key if is_word(key) else INT64, value)[: 1 + options.has_values]
        runs = _kernel(cc, "sort_runs", *sorted_, shape, options)
        locate = _locating(cc, offsets, shape) if offsets else None
        common = key, value, less, None, shape, MergeOptions(*flags)
        is_long = most > shape.per_run
        plan = _kernel(cc, "plan_level", *common) if is_long and shape.launches > 1 else None
        merge = _kernel(cc, "merge_level", *common) if is_long else None
        return Merger(most, moved, shape, options, runs, locate, plan, merge)

    def is_whole(self) -> bool:
        """Tell whether it has the kernels that its other fields call for."""
        shape, options, is_long = self.shape, self.options, self.most > self.shape.per_run
        wanted = options.is_segmented, is_long and shape.launches > 1, is_long
        return (
            tuple(map(bool, (self.locate, self.plan_level, self.merge_level))) == wanted
            and len(self.moved) == 1 + options.has_values
            and self.sort_runs.threads == shape.run_threads
            and (not self.merge_level or self.merge_level.threads == shape.tile_threads)
        )

    def _step_for(self, size: int, cut: Segments | None) -> int:
        """Return the distance between runs that hold whole segments, or 0 if none would do."""
        per_run = self.shape.per_run
        if size <= per_run:
            return per_run
        if cut is None or cut.longest is None:
            return 0
        if cut.are_rows:
            return per_run // cut.longest * cut.longest
        return per_run - cut.longest if cut.longest <= per_run // 2 else 0

    def queue(
        self, call: Call, source: Pairs, target: Pairs, cut: Segments | None, less: Any, width: int
    ) -> None:
        """Sort. `less` is what that binds, and indices are counted within rows of `width`."""
        size, shape, options = target.keys.size, self.shape, self.options
        step = self._step_for(size, cut)
        levels = 0 if step else (plans.blocks_for(size, shape.per_run) - 1).bit_length()
        count, length = (plans.blocks_for(size, shape.per_tile), size) if levels else (0, 0)
        jobs, tiles, counts, edges, keys, *spare = carved(
            call,
            (INT64, (count * bool(self.plan_level), merge_kernels.JOB_COLUMNS)),
            (INT64, (count * options.is_segmented, segments.TILE_COLUMNS)),
            (INT64, (levels * bool(cut and self.plan_level),)),
            (INT64, (levels * options.is_checked, count)),
            (self.moved[0], (length * options.has_indices,)),
            *((each, (length,)) for each in self.moved),
        )
        if options.is_indirect:  # only its length counts
            source = Pairs.of([View(0, (size,), None, INT64)])
        buffers = Pairs(keys, target.values) if options.has_indices else target, Pairs.of(spare)
        tables = levels, tiles, counts, edges
        if edges.size:
            call.set(edges, bytes(4))
        if cut and self.locate and (levels or cut.longest is None):
            threads = max(2 * count, plans.blocks_for(cut.offsets.shape[0], segments.CHECKED))
            blocks = plans.blocks_for(threads, segments.THREADS)
            call.launch(self.locate, blocks, cut.offsets, size, tiles, counts, levels)
        if not size:
            return

        step, offsets = step or shape.per_run, cut.offsets if cut else ()
        runs = plans.blocks_for(size, step)
        call.launch(self.sort_runs, runs, source, buffers, offsets, 0, tables, step, width, less)
        planners, mergers = plans.blocks_for(2 * count, segments.THREADS), count
        if counts.size:  # there may be few jobs, and then a block for each tile would be a waste
            mergers = min(count, call.device.multiprocessors * shape.tile_resident)
        for level in range(levels):
            for kernel, blocks in (self.plan_level, planners), (self.merge_level, mergers):
                if kernel:
                    call.launch(kernel, blocks, buffers, level, tables, jobs, less)
