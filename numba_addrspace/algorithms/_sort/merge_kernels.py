"""The kernels of a merge sort, of one array or of its segments.

Blocks sort runs in shared memory. Each level then merges pairs of neighbouring runs into runs of
twice the length. No element leaves its segment, so all that a pair has to merge is the one segment
that both runs have a part of. For each tile of output that has some of it, a first kernel writes a
job that says where the inputs are, and a second does the jobs. Other tiles are left alone.

A tile moves between the target and a spare buffer at each level where it has a job. Those levels
are known beforehand, so it can start in the one that makes it end in the target.

A user's `less` may be no order, and then the jobs of a pair may overlap or leave gaps. So the jobs
agree on each edge between them, and if the edges run backwards, each tile keeps its own elements.
"""

import functools
import operator
from typing import Any, NamedTuple

from numba import cuda, int32, int64, types, uint8, uint64

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import Map, device
from numba_addrspace.algorithms._sort.sorting import Elements
from numba_addrspace.algorithms._tile.offsets import first_offset_from
from numba_addrspace.algorithms._tuning import Merging
from numba_addrspace.runtime.cache.recipes import Source, recipe

# The columns of a table with a row for each tile, which only a segmented sort has: the levels where
# it has a job, as bits; the start of the segment at its start and the end of that at its end; and
# the index of the first offset that is not before it.
LEVELS, SEGMENT_START, SEGMENT_END, FIRST_OFFSET = range(TILE_COLUMNS := 4)

# A job's input is a stretch of each run. Each may lie across two tiles, so that makes four pieces.
# Its columns are its own tile; where it starts in each run; the part that is to be merged; a bit
# for each piece that is in the spare buffer, and a fifth for the output; and the end of each piece.
TILE, LEFT, RIGHT, START, STOP, IN_SPARE, ENDS = range(7)
JOB_COLUMNS = ENDS + (PIECES := 4)

TABLE, COUNTS = dtypes.array(dtypes.INT64, 2, "C"), dtypes.array(dtypes.INT64, layout="C")
PLANNING_THREADS = 128
_SEARCH_FROM = 16  # offsets for each element, at which reading all takes as long as searching


class Sorting(NamedTuple):
    """What the kernels are built for."""

    elements: Elements
    less: Map
    shape: Merging
    is_built_in: bool
    offset: Any = None  # the dtype of the offsets of segments

    @property
    def edges(self) -> types.Type:
        """The type of a tuple that holds the table of edges, if `less` needs one.

        It has a row for each level, with one more than the place in the left run where each tile
        starts. The first tile of a pair needs none, so its place says whether the pair is torn.
        """
        return types.BaseTuple.from_types([] if self.is_built_in else [TABLE])

    def comparison(self) -> Any:
        """In a recipe, return `less` as a device function of two keys."""
        if self.less.function in (operator.lt, operator.gt):
            return self.less.function
        apply, returned = self.less.compile([self.elements.key] * 2)
        if returned.kind != "b":
            problem = f"`less` returns {returned} for two of {self.elements.key}"
            raise TypeError(f"{problem}, and must return whether the first comes before the second")
        return device(lambda a, b: apply((a, b)))

    def homing(self) -> Any:
        """In a recipe, return a device function that tells which buffer a tile is in."""
        is_segmented = self.offset is not None

        @device
        def is_in_spare(tiles: Any, tile: int, level: int, levels: int) -> int:
            """Return 1 if it is in the spare buffer before that level, and otherwise 0."""
            if is_segmented:
                return int32(cuda.popc(tiles[min(tile, len(tiles) - 1), LEVELS] >> level)) & 1
            return levels - level & 1

        return is_in_spare


@device
def pair_around(position: int, run: int) -> tuple[int, int]:
    """Return the start and the middle of the two runs of that length which a position is in."""
    start = position - position % (2 * run)
    return start, start + run


@functools.cache
def _moving(threads: int, rows: int) -> tuple[Any, Any]:
    """Return the device functions that move the first `count` elements of a shared tile."""
    batch = min(rows, 4)

    @device
    def load(tile: Any, source: Any, count: int) -> None:
        """It is done at the next `nas.block.wait`."""
        i = cuda.threadIdx.x
        if source.strides[0] == source.itemsize:
            packed = nas.aligned(source, 1, False, rows=True)
            for _ in nas.unroll(range(count // (batch * threads)), 1):
                for step in nas.unroll(range(0, batch * threads, threads)):
                    nas.load_async(tile, int64(i) + step, packed, int64(i) + step)
                i += batch * threads
        for j in nas.unroll(range(i, count, threads), 1):
            nas.load_async(tile, j, source, j)

    @device
    def store(target: Any, tile: Any, count: int, rank: int) -> None:
        if target.strides[0] == target.itemsize and count == rows * threads:
            packed = nas.aligned(target, 1, False, rows=True)
            for step in nas.unroll(range(0, rows * threads, threads)):
                packed[int64(rank) + step] = tile[int64(rank) + step]
        else:
            for i in nas.unroll(range(rank, count, threads), 1):
                target[i] = tile[i]

    return load, store


@recipe
def sort_runs(sorting: Sorting) -> Source:
    """Sort each run of `source`, into the buffers where its tiles start."""
    elements, shape, offset = sorting.elements, sorting.shape, sorting.offset
    threads, items = shape.run_threads, shape.items
    per_run, per_tile = shape.per_run, shape.per_tile
    key, value = elements.scalars
    has_values, is_segmented = elements.value is not None, offset is not None
    value_slots, head_slots = (per_run if has else 1 for has in (has_values, is_segmented))
    less, is_in_spare = sorting.comparison(), sorting.homing()
    is_checked = not sorting.is_built_in
    tiles_per_run, tile_threads = per_run // per_tile, shape.tile_threads
    (load, _), (_, store) = _moving(threads, items), _moving(tile_threads, items)

    @device
    def mark(heads: Any, offsets: Any, tiles: Any, first: int, count: int) -> None:
        """Mark where segments start. An element that is in none is one by itself."""
        start, stop = int64(offsets[0]) - first, int64(offsets[len(offsets) - 1]) - first
        tile, following = cuda.blockIdx.x * tiles_per_run, (cuda.blockIdx.x + 1) * tiles_per_run
        end = tiles[following, FIRST_OFFSET] if following < len(tiles) else len(offsets)
        near = offsets[tiles[tile, FIRST_OFFSET] : end]

        # If there are very many offsets here, most are of empty segments. Then search them.
        if start > 0 or stop < count or len(near) > _SEARCH_FROM * per_run:
            for i in nas.unroll(range(cuda.threadIdx.x, count, threads), 1):
                n = first_offset_from(near, first + i)
                is_start = n < len(near) and int64(near[n]) == first + i
                heads[i] = is_start or i < start or i >= stop
            return
        nas.block.fill(heads, 0)
        for n in nas.unroll(range(cuda.threadIdx.x, int32(len(near)), threads), 4):
            at = int64(near[n]) - first
            if (at >= 0) & (at < count) & ((n == 0) | (near[max(n - 1, 0)] != near[n])):
                heads[at] = 1

    def sort(source: Any, buffers: Any, offsets: Any, tiles: Any, levels: int) -> None:
        keys, values = nas.shared.array(per_run, key), nas.shared.array(value_slots, value)
        heads = nas.shared.array(head_slots, uint8, alignment=16)
        first = int64(cuda.blockIdx.x) * per_run
        count = int32(min(len(source[0]) - first, per_run))

        load(keys, source[0][first:], count)
        if has_values:
            load(values, source[1][first:], count)
        if is_segmented:
            mark(heads, offsets, tiles, first, count)
        nas.block.wait()

        nas.block.sort(
            keys[:count],
            values if has_values else None,
            less=less,
            heads=heads if is_segmented else None,
            items=items,
            threads=threads,
            check=is_checked,
        )

        # Each tile is stored by the threads that hold as many elements.
        part, rank = divmod(cuda.threadIdx.x, tile_threads)
        at, tile = part * per_tile, cuda.blockIdx.x * tiles_per_run + part
        target = buffers[1] if is_in_spare(tiles, tile, 0, levels) else buffers[0]
        store(target[0][first + at :], keys[at:], min(count - at, per_tile), rank)
        if has_values:
            store(target[1][first + at :], values[at:], min(count - at, per_tile), rank)

    offsets = dtypes.array(offset or dtypes.INT64)
    parameters = elements.pair, elements.buffers, offsets, TABLE, int32
    return Source(sort, parameters, threads, shape.run_resident, lto=is_checked)


@recipe
def plan_level(sorting: Sorting) -> Source:
    """Write the jobs of one level, and count them. Two threads find the two ends of each."""
    per_run, per_tile = sorting.shape.per_run, sorting.shape.per_tile
    less, is_in_spare = sorting.comparison(), sorting.homing()
    is_segmented, is_checked = sorting.offset is not None, not sorting.is_built_in

    @device
    def key_at(buffers: Any, tiles: Any, position: int, level: int, levels: int) -> Any:
        is_spare = is_in_spare(tiles, position // per_tile, level, levels)
        return (buffers[1][0] if is_spare else buffers[0][0])[position]

    def plan(
        buffers: Any, tiles: Any, jobs: Any, counts: Any, level: int, levels: int, edges: Any
    ) -> None:
        thread = int64(cuda.blockIdx.x) * PLANNING_THREADS + cuda.threadIdx.x
        tile, is_end = min(thread >> 1, len(jobs) - 1), thread & 1
        has_job, size = thread >> 1 < len(jobs), len(buffers[0][0])
        first, count = tile * per_tile, min(size - tile * per_tile, per_tile)

        # What has to be merged.
        start, middle = pair_around(first, int64(per_run) << level)
        stop, middle = min(2 * middle - start, size), min(middle, size)
        if is_segmented:
            has_job &= tiles[tile, LEVELS] >> level & 1 != 0
            if has_job:
                start = max(start, tiles[middle // per_tile, SEGMENT_START])
                stop = min(stop, tiles[middle // per_tile - 1, SEGMENT_END])

        # The merge path: how much of the left run comes before this end of the tile.
        edge = first + is_end * count
        low, high = max(min(edge, start), middle - max(stop - edge, 0)), min(edge, middle)
        while has_job and low < high:
            left = low + high >> 1
            on_edge = int64(uint64(left) // uint64(per_tile)) * per_tile
            left = on_edge if on_edge >= low else left  # many search there, so it is in the cache
            right_key = key_at(buffers, tiles, middle + edge - left - 1, level, levels)
            is_past = less(right_key, key_at(buffers, tiles, left, level, levels))
            low, high = (low, left) if is_past else (left + 1, high)
        if is_checked:  # noqa: SIM102 (Numba prunes only a plain test)
            if has_job and start < edge < stop:
                earlier = nas.atomic.cas(edges[0], (level, tile + is_end), 0, low + 1)
                low = earlier - 1 if earlier else low
        left, left_end = low, nas.warp.shuffle(low, cuda.laneid + 1)
        if is_end or not has_job:
            return

        # The two ends may not fit together, if `less` or an offset is junk. Stay within the runs.
        right = middle + first - left
        taken = min(max(left_end - left, right + count - size, 0), count)
        if is_checked:  # noqa: SIM102
            if taken != left_end - left:
                nas.store(edges[0], (level, start // per_tile), 1, order="relaxed")
        job = jobs[nas.atomic.add(counts, level, 1) if is_segmented else tile]
        job[TILE], job[LEFT], job[RIGHT] = tile, left, right
        job[START], job[STOP] = max(start - first, 0), min(stop - first, count)
        in_spare = is_in_spare(tiles, tile, level + 1, levels) << PIECES
        for piece in nas.unroll(range(PIECES)):
            position, at, end = (left, int64(0), taken) if piece < 2 else (right, taken, count)
            if is_segmented and piece % 2 == 0:
                end = min(end, at + per_tile - position % per_tile)
            job[ENDS + piece] = end
            in_spare |= is_in_spare(tiles, position // per_tile + piece % 2, level, levels) << piece
        job[IN_SPARE] = in_spare

    parameters = sorting.elements.buffers, TABLE, TABLE, COUNTS, int32, int32, sorting.edges
    return Source(plan, parameters, PLANNING_THREADS, lto=is_checked)


@recipe
def merge_level(sorting: Sorting) -> Source:
    """Do the jobs of one level. With no `counts`, there is one for each tile."""
    elements, shape, less = sorting.elements, sorting.shape, sorting.comparison()
    threads, items, per_tile = shape.tile_threads, shape.items, shape.per_tile
    (key, value), has_values = elements.scalars, elements.value is not None
    (load, store), value_slots = _moving(threads, items), per_tile if has_values else 1
    is_checked, tiles_per_run = not sorting.is_built_in, shape.per_run // per_tile

    def merge(buffers: Any, jobs: Any, counts: Any, level: int, edges: Any) -> None:
        keys, values = nas.shared.array(per_tile, key), nas.shared.array(value_slots, value)
        total = int32(counts[level] if len(counts) else len(jobs))
        for n in nas.unroll(range(cuda.blockIdx.x, total, cuda.gridDim.x), 1):
            job = jobs[n]
            first, left, right = job[TILE] * per_tile, job[LEFT], job[RIGHT]
            start, stop, in_spare = int32(job[START]), int32(job[STOP]), int32(job[IN_SPARE])
            middle, count, at = int32(job[ENDS + 1]), int32(job[ENDS + 3]), 0
            if is_checked:
                pair = n // tiles_per_run >> level + 1
                if edges[0][level, (pair << level + 1) * tiles_per_run]:  # torn
                    left, right = first, first + middle

            for piece in nas.unroll(range(PIECES), 1):
                end = int32(job[ENDS + piece])
                if at < end:
                    position = left + at if piece < 2 else right + (at - middle)
                    source = buffers[1] if in_spare >> piece & 1 else buffers[0]
                    load(keys[at:], source[0][position:], end - at)
                    if has_values:
                        load(values[at:], source[1][position:], end - at)
                at = end
            nas.block.wait()

            nas.block.merge(
                keys[start:stop],
                middle - start,
                values[start:] if has_values else None,
                less=less,
                items=items,
                threads=threads,
                check=is_checked,
            )

            target = buffers[1] if in_spare >> PIECES else buffers[0]
            store(target[0][first:], keys, count, cuda.threadIdx.x)
            if has_values:
                store(target[1][first:], values, count, cuda.threadIdx.x)
            cuda.syncthreads()

    parameters = elements.buffers, TABLE, COUNTS, int32, sorting.edges
    return Source(merge, parameters, threads, shape.tile_resident, lto=is_checked)
