"""The kernels of a merge sort, of one array or of its segments.

After Green, McColl and Bader, "GPU Merge Path: A GPU Merging Algorithm" (2012).
Blocks sort runs in shared memory. Each level then merges pairs of neighbouring runs into runs of
twice the length. No element leaves its segment, so all that a pair has to merge is the one segment
that both runs have a part of. For each tile of output that has some of it, a first kernel writes a
job that says where the inputs are, and a second does the jobs. Other tiles are left alone.

A tile moves between the target and a spare buffer at each level where it has a job. Those levels
are known beforehand, so it can start in the one that makes it end in the target.

A user's `less` may be no order, and then the jobs of a pair may overlap or leave gaps. So the jobs
agree on each edge between them, and if the edges run backwards, each tile keeps its own elements.
"""

from typing import Any, NamedTuple

from numba import cuda, int32, int64, uint8, uint32, uint64

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._sort import segments
from numba_addrspace.algorithms._sort.segments import LEVELS, SEGMENT_END, SEGMENT_START
from numba_addrspace.algorithms._tile.tile_io import Array, Function, Reader
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.types.hardware import WARP_SIZE

# A job's input is a stretch of each run. Each may lie across two tiles, so that makes four pieces.
# Its columns are its own tile; where it starts in each run; the part that is to be merged; a bit
# for each piece that is in the spare buffer, and a fifth for the output; and the end of each piece.
TILE, LEFT, RIGHT, START, STOP, IN_SPARE, ENDS = range(7)
JOB_COLUMNS = ENDS + (PIECES := 4)


class MergeOptions(NamedTuple):
    """What the kernels are compiled for, apart from types and sizes."""

    has_values: bool
    is_checked: bool  # since `less` is a user's
    is_segmented: bool
    has_indices: bool = False  # the values are made up, and sorted keys are not wanted
    is_indirect: bool = False  # the keys are made up too: they are positions, for `less` to look up


class Level(NamedTuple):
    """One of the `levels` of merges, and the tables that they share.

    `edges` has a row for each level, with one more than the place in the left run where each tile
    starts. The first tile of a pair needs none, so its place says whether the pair is torn.
    """

    number: int
    levels: int
    tiles: Array  # only for segments
    counts: Array  # of each level's jobs, only for segments
    edges: Array  # only for a user's `less`


@device
def _is_in_spare(level: Level, tile: int, later: int, OPTIONS: constexpr) -> int:
    """Return 1 if a tile is in the spare buffer before this level or a later one, or else 0."""
    if OPTIONS.is_segmented:
        with_jobs = level.tiles[min(tile, len(level.tiles) - 1), LEVELS]
        return int32(cuda.popc(with_jobs >> level.number + later)) & 1
    return level.levels - level.number - later & 1


@device
def _load(tile: Array, source: Array, count: int, THREADS: constexpr, ROWS: constexpr) -> None:
    """Start to copy `count` elements. It is done at the next `nas.block.wait`."""
    i, batch = cuda.threadIdx.x, min(ROWS, 4) * THREADS
    if source.strides[0] == source.itemsize:
        packed = nas.aligned(source, 1, False, rows=True)
        for _ in nas.unroll(range(count // batch), 1):
            for step in nas.unroll(range(0, batch, THREADS)):
                nas.load_async(tile, int64(i) + step, packed, int64(i) + step)
            i += batch
    for j in nas.unroll(range(i, count, THREADS), 1):
        nas.load_async(tile, j, source, j)


@device
def _store(target: Array, tile: Array, count: int, rank: int, SHAPE: constexpr) -> None:
    if target.strides[0] == target.itemsize and count == SHAPE.per_tile:
        packed = nas.aligned(target, 1, False, rows=True)
        for step in nas.unroll(range(0, SHAPE.per_tile, SHAPE.tile_threads)):
            packed[int64(rank) + step] = tile[int64(rank) + step]
    else:
        for i in nas.unroll(range(rank, count, SHAPE.tile_threads), 1):
            target[i] = tile[i]


@device
def _index_in_row(position: int, width: int, SHAPE: constexpr) -> int:
    """Return `position % width` without a long division. It is less than a run past `width`."""
    if width < SHAPE.per_run:
        return int64(uint32(position) % uint32(width))
    return position - width if position >= width else position


def sort_runs(
    buffers: Any,
    offsets: Reader,
    level: Level,
    step: int,
    width: int,
    less: Function,
    LESS: constexpr,
    VALUE: constexpr,
    SHAPE: constexpr,
    OPTIONS: constexpr,
) -> None:
    """Sort each run of the first of the `buffers`, into those where its tiles start.

    With no levels to follow, a run is the whole segments that start within `step` elements.
    """
    source = buffers[0]
    keys = nas.shared.array(SHAPE.per_run, source[0].dtype)
    values = nas.shared.array(SHAPE.per_run if OPTIONS.has_values else 1, VALUE)
    heads = nas.shared.array(SHAPE.per_run if OPTIONS.is_segmented else 1, uint8, alignment=16)
    first = int64(cuda.blockIdx.x) * step
    stop, near = min(first + step, len(source[0])), (int64(0), int64(0))
    if OPTIONS.is_segmented:
        if level.levels:
            ends = level.tiles[first // SHAPE.per_tile], level.tiles[(stop - 1) // SHAPE.per_tile]
            near = ends[0][segments.FIRST_OFFSET], ends[1][segments.NEXT_OFFSET]
        else:
            near, whole = segments.find_run(offsets, first, stop)
            first, stop = min(whole[0], len(source[0])), min(whole[1], len(source[0]))
    count = int32(min(stop - first, SHAPE.per_run))
    if count <= 0:
        return

    # Load.
    if not OPTIONS.is_indirect:
        _load(keys, source[0][first:], count, SHAPE.run_threads, SHAPE.items)
    if OPTIONS.has_indices:
        for i in nas.unroll(range(cuda.threadIdx.x, count, SHAPE.run_threads), 1):
            values[i] = i
            if OPTIONS.is_indirect:
                keys[i] = first + i
    elif OPTIONS.has_values:
        _load(values, source[1][first:], count, SHAPE.run_threads, SHAPE.items)
    if OPTIONS.is_segmented:
        segments.mark_heads(heads, offsets, near, first, count, SHAPE.run_threads)
    nas.block.wait()

    nas.block.sort(
        keys[:count],
        values if OPTIONS.has_values else None,
        less=less if LESS is None else LESS,
        heads=heads if OPTIONS.is_segmented else None,
        items=SHAPE.items,
        threads=SHAPE.run_threads,
        check=OPTIONS.is_checked,
    )

    # Store. Each tile has the threads that hold as many elements.
    part, rank = divmod(cuda.threadIdx.x, SHAPE.tile_threads)
    at, tile = part * SHAPE.per_tile, cuda.blockIdx.x * (SHAPE.per_run // SHAPE.per_tile) + part
    is_spare = level.levels > 0 and _is_in_spare(level, tile, 0, OPTIONS) != 0
    target, count = buffers[2] if is_spare else buffers[1], min(count - at, SHAPE.per_tile)
    if level.levels or not OPTIONS.has_indices:
        _store(target[0][first + at :], keys[at:], count, rank, SHAPE)
    if OPTIONS.has_indices:
        in_row = first % width
        for i in nas.unroll(range(at + rank, at + count, SHAPE.tile_threads), 4):
            target[1][first + i] = _index_in_row(in_row + int64(values[i]), width, SHAPE)
    elif OPTIONS.has_values:
        _store(target[1][first + at :], values[at:], count, rank, SHAPE)


@device
def _key_at(buffers: Any, level: Level, position: int, SHAPE: constexpr, OPTIONS: constexpr) -> Any:
    is_spare = _is_in_spare(level, position // SHAPE.per_tile, 0, OPTIONS)
    return (buffers[1][0] if is_spare else buffers[0][0])[position]


@device
def _plan_job(
    buffers: Any,
    level: Level,
    jobs: Array,
    tile: int,
    has_job: bool,
    less: Function,
    SHAPE: constexpr,
    OPTIONS: constexpr,
) -> None:
    """Write a tile's job, if it has one. Two neighbouring lanes find its two ends."""
    size, is_end, per_tile = len(buffers[0][0]), cuda.laneid & 1, SHAPE.per_tile
    first, count = tile * per_tile, min(size - tile * per_tile, per_tile)

    # What has to be merged.
    start, middle = segments.pair_around(first, int64(SHAPE.per_run) << level.number)
    stop, middle = min(2 * middle - start, size), min(middle, size)
    if OPTIONS.is_segmented:
        has_job &= level.tiles[tile, LEVELS] >> level.number & 1 != 0
        if has_job:
            start = max(start, level.tiles[middle // per_tile, SEGMENT_START])
            stop = min(stop, level.tiles[middle // per_tile - 1, SEGMENT_END])

    # The merge path: how much of the left run comes before this end of the tile.
    edge = first + is_end * count
    low, high = max(min(edge, start), middle - max(stop - edge, 0)), min(edge, middle)
    while has_job and low < high:
        left = low + high >> 1
        on_edge = int64(uint64(left) // uint64(per_tile)) * per_tile
        left = on_edge if on_edge >= low else left  # many search there, so it is in the cache
        right_key = _key_at(buffers, level, middle + edge - left - 1, SHAPE, OPTIONS)
        is_past = less(right_key, _key_at(buffers, level, left, SHAPE, OPTIONS))
        low, high = (low, left) if is_past else (left + 1, high)
    if OPTIONS.is_checked and has_job and start < edge < stop:
        earlier = nas.atomic.cas(level.edges, (level.number, tile + is_end), 0, low + 1)
        low = earlier - 1 if earlier else low
    left, left_end = low, nas.warp.shuffle(low, cuda.laneid + 1)
    if is_end or not has_job:
        return

    # The two ends may not fit together, if `less` or an offset is junk. Stay within the runs.
    right = middle + first - left
    taken = min(max(left_end - left, right + count - size, 0), count)
    if OPTIONS.is_checked and taken != left_end - left:
        nas.store(level.edges, (level.number, _pair_of(level, tile, SHAPE)), 1, order="relaxed")
    row = int64(0) if len(jobs) == 1 else tile
    if OPTIONS.is_segmented and len(level.counts):
        row = nas.atomic.add(level.counts, level.number, 1)
    job = jobs[row]
    job[TILE], job[LEFT], job[RIGHT] = tile, left, right
    job[START], job[STOP] = max(start - first, 0), min(stop - first, count)
    in_spare = _is_in_spare(level, tile, 1, OPTIONS) << PIECES
    for piece in nas.unroll(range(PIECES)):
        position, at, end = (left, int64(0), taken) if piece < 2 else (right, taken, count)
        if OPTIONS.is_segmented and piece % 2 == 0:
            end = min(end, at + per_tile - position % per_tile)
        job[ENDS + piece] = end
        in_spare |= _is_in_spare(level, position // per_tile + piece % 2, 0, OPTIONS) << piece
    job[IN_SPARE] = in_spare


@device
def _pair_of(level: Level, tile: int, SHAPE: constexpr) -> int:
    """Return the first tile of the two runs that one is in."""
    tiles_per_run = SHAPE.per_run // SHAPE.per_tile
    return (int32(tile) // tiles_per_run >> level.number + 1 << level.number + 1) * tiles_per_run


@device
def _do_job(
    buffers: Any, level: Level, job: Array, less: Function, SHAPE: constexpr, OPTIONS: constexpr
) -> None:
    keys = nas.shared.array(SHAPE.per_tile, buffers[0][0].dtype)
    values = nas.shared.array(SHAPE.per_tile if OPTIONS.has_values else 1, buffers[0][1].dtype)
    first, left, right = job[TILE] * SHAPE.per_tile, job[LEFT], job[RIGHT]
    start, stop, in_spare = int32(job[START]), int32(job[STOP]), int32(job[IN_SPARE])
    middle, count, at = int32(job[ENDS + 1]), int32(job[ENDS + 3]), 0
    # A sort with a user's `less` may have rows, and then jobs are in no order.
    tile = int32(job[TILE]) if OPTIONS.is_segmented else cuda.blockIdx.x
    if OPTIONS.is_checked and level.edges[level.number, _pair_of(level, tile, SHAPE)]:  # torn
        left, right = first, first + middle
        if OPTIONS.is_segmented:  # all of it is in the buffer that it does not go to
            in_spare = (1 << PIECES) - (in_spare >> PIECES ^ 1)

    for piece in nas.unroll(range(PIECES), 1):
        end = int32(job[ENDS + piece])
        if at < end:
            position = left + at if piece < 2 else right + (at - middle)
            source = buffers[1] if in_spare >> piece & 1 else buffers[0]
            _load(keys[at:], source[0][position:], end - at, SHAPE.tile_threads, SHAPE.items)
            if OPTIONS.has_values:
                _load(values[at:], source[1][position:], end - at, SHAPE.tile_threads, SHAPE.items)
        at = end
    nas.block.wait()

    nas.block.merge(
        keys[start:stop],
        middle - start,
        values[start:] if OPTIONS.has_values else None,
        less=less,
        items=SHAPE.items,
        threads=SHAPE.tile_threads,
        check=OPTIONS.is_checked,
    )

    target = buffers[1] if in_spare >> PIECES else buffers[0]
    _store(target[0][first:], keys, count, cuda.threadIdx.x, SHAPE)
    if OPTIONS.has_values:
        _store(target[1][first:], values, count, cuda.threadIdx.x, SHAPE)
    cuda.syncthreads()


def plan_level(
    buffers: Any,
    level: Level,
    jobs: Array,
    less: Function,
    LESS: constexpr,
    SHAPE: constexpr,
    OPTIONS: constexpr,
) -> None:
    """Write the jobs of one level, and count them."""
    tile = int64(cuda.blockIdx.x) * segments.THREADS + cuda.threadIdx.x >> 1
    order, last = less if LESS is None else LESS, len(jobs) - 1
    _plan_job(buffers, level, jobs, min(tile, last), tile <= last, order, SHAPE, OPTIONS)


def merge_level(
    buffers: Any,
    level: Level,
    jobs: Array,
    less: Function,
    LESS: constexpr,
    SHAPE: constexpr,
    OPTIONS: constexpr,
) -> None:
    """Do the jobs of one level. With no table of them, each block first plans its own."""
    order = less if LESS is None else LESS
    if SHAPE.launches == 1:
        tile, own = int64(cuda.blockIdx.x), nas.shared.array((1, JOB_COLUMNS), int64)
        if OPTIONS.is_segmented and not level.tiles[tile, LEVELS] >> level.number & 1:
            return
        if cuda.threadIdx.x < WARP_SIZE:
            _plan_job(buffers, level, own, tile, cuda.laneid < 2, order, SHAPE, OPTIONS)
        cuda.syncthreads()
        _do_job(buffers, level, own[0], order, SHAPE, OPTIONS)
    else:
        total = int32(level.counts[level.number] if OPTIONS.is_segmented else len(jobs))
        for n in nas.unroll(range(cuda.blockIdx.x, total, cuda.gridDim.x), 1):
            _do_job(buffers, level, jobs[n], order, SHAPE, OPTIONS)
