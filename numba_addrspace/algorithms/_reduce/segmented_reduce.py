"""`segmented_reduce`. A thread reduces a short segment, a warp a longer one, and many a long one.

A long segment is cut into pieces, each for a warp of its own. Those warps are
numbered as the slots in which they publish their totals. A segment's slots start at its offset
divided by the length of a piece, so no two want the same, and a warp finds its own by a search.
"""

import operator
from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import boolean, cuda, int32, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.surveys import Survey
from numba_addrspace.algorithms._plan import dtypes, plans
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.loaded_inputs import Passed, for_reader
from numba_addrspace.algorithms._plan.operators import Map, device
from numba_addrspace.algorithms._plan.plans import Architectures, ComputeCapability
from numba_addrspace.algorithms._plan.reductions import Reduction, ReductionPlan, has_identity
from numba_addrspace.algorithms._plan.sources import Source, source_of
from numba_addrspace.algorithms._plan.ufuncs import Operator
from numba_addrspace.algorithms._reduce.stretches import reduce_in_thread, reduce_in_warp
from numba_addrspace.algorithms._tile import intake, tile_io
from numba_addrspace.algorithms._tile.look_back import BOARD, Board, collect, new_board, publish
from numba_addrspace.algorithms._tile.offsets import (
    check_offsets,
    offsets_source,
    offsets_type,
    segment_bounds,
    segments_in,
)
from numba_addrspace.algorithms._tile.tile_io import Element, Function, Items, Reader, Writer
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.dynamo import opaque
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.hardware import FULL_MASK, WARP_SIZE

_ANY_LENGTH = 63  # bits


class Pieces(NamedTuple):
    """The slots of the long segments, whose pieces have `1 << shift` elements.

    One block in `1 << spread` takes some, up to `blocks`, so that others load while it searches.
    """

    slots: int
    shift: int
    blocks: int
    spread: int
    board: Board


@device
def _long_segment_at(offsets: Reader, position: int, least: int) -> int:
    """Find the segment at a position, 32 ways at a time. Stop once it is sure to be short."""
    low, high, lane = int64(0), offsets.shape[0] - 1, cuda.laneid
    while high - low > 1:
        step = (high - low - 1 >> 5) + 1
        start, stop = (min(low + lane * step, high), min(low + lane * step + step, high))
        bounds = tile_io.read(offsets, start), tile_io.read(offsets, stop)
        is_before = (bounds[0] <= position) & (start < high)
        way = max(int32(cuda.popc(cuda.ballot_sync(FULL_MASK, is_before))) - 1, 0)
        low, high, span = nas.warp.shuffle((start, stop, bounds[1] - bounds[0]), way)
        if span < least:
            break
    return min(low, offsets.shape[0] - 2)


@device
def _reduce_piece(
    x: Reader, offsets: Reader, op: Function, items: Items, pieces: Pieces, slot: int, how: Any
) -> tuple[int, Element]:
    """Return the segment that this piece ends, or else -1, and that segment's total."""
    shift, board, (commutes, junk), lane = pieces.shift, pieces.board, how, cuda.laneid
    segment = _long_segment_at(offsets, (slot + 1 << shift) - 1, int64(1) << shift)
    start, length, _ = segment_bounds(offsets, segment, x.shape[0])
    piece, count = slot - (start >> shift), int32(length >> shift)

    # The last piece takes the remainder too. Every slot is filled, so that no wait is endless.
    first = start + (piece << shift)
    stop = start + length if piece == count - 1 else first + (int64(1) << shift)
    total = reduce_in_warp(
        x, op, items, first, stop if 0 <= piece < count else first, commutes, junk
    )
    if lane == 0:
        publish(board, slot, total)
    if piece != count - 1 or not count:
        return int64(-1), total

    share = (count - 1 >> 5) + 1
    left = count - lane * share
    total = collect(board, op, slot + 1 - left, min(left, share), 1, total)
    cuda.syncwarp(FULL_MASK)
    lanes = int32(cuda.popc(cuda.ballot_sync(FULL_MASK, left > 0)))
    return segment, nas.warp.reduce(total, op, count=max(lanes, 1))


def reduce_segments(
    x: Reader,
    offsets: Reader,
    out: Writer,
    op: Function,
    init: tuple[Element, bool],
    pieces: Pieces,
    share: int,
    BY_THREAD: constexpr,
    VALUE: constexpr,
    COMMUTES: constexpr,
    TILE: constexpr,
) -> None:
    """A warp takes a piece, or else `share` segments: one for each of its first lanes."""
    items = nas.local.array((TILE.rows, TILE.width), VALUE)
    run = nas.local.array((1, TILE.width), VALUE)
    (total, has_init), lane = init, cuda.laneid
    block, warps = cuda.blockIdx.x, cuda.blockDim.x // WARP_SIZE
    turn, warp = block >> pieces.spread, tile_io.warp_index()
    if turn << pieces.spread == block and turn < pieces.blocks:
        slot = int64(turn * warps + warp)
        if slot < pieces.slots:
            segment, total = _reduce_piece(x, offsets, op, items, pieces, slot, (COMMUTES, total))
            if segment >= 0 and lane == 0:
                tile_io.write(out, segment, op(init[0], total) if has_init else total)
        return

    segment = (int64(block - min(turn + 1, pieces.blocks)) * warps + warp) * share + lane
    has_segment = lane < share and segment < offsets.shape[0] - 1
    start, length, is_valid = int64(0), int64(0), True
    if has_segment:
        start, length, is_valid = segment_bounds(offsets, segment, x.shape[0])
    is_short = length >> pieces.shift == 0

    if length <= BY_THREAD:
        total = reduce_in_thread(x, op, run, start, int32(length), 1, total)
    waiting = cuda.ballot_sync(FULL_MASK, is_short & (length > BY_THREAD))
    while waiting:
        owner = int32(cuda.ffs(waiting)) - 1
        waiting ^= 1 << owner
        first, stop = nas.warp.shuffle((start, start + length), owner)
        its_total = reduce_in_warp(x, op, items, first, stop, COMMUTES, total)
        total = its_total if lane == owner else total

    if has_segment and is_short:
        tile_io.write(out, segment, op(init[0], total) if has_init and length else total)
    if not is_valid:
        raise ValueError("`offsets` must not decrease, or lie outside `x`")
    if has_segment and not (length or has_init):
        raise ValueError("a segment is empty, and `op` has no identity: give `init`")


@recipe
def _kernel(
    x: Source, offsets: Source, op: Map, result: Dtype, commutes: bool, tile: Tile, by_thread: int
) -> KernelSource:
    value, pieces = dtypes.scalar(op.result), dtypes.named(Pieces, *[int32] * 4, BOARD)
    arrays = (
        tile_io.reader_type(x, dtype=op.result),
        offsets_type(offsets),
        tile_io.writer_type(result),
    )
    parameters = *arrays, op.parameter(), dtypes.tuple_of(value, boolean), pieces, int32
    constants = by_thread, value, commutes, tile
    return KernelSource(reduce_segments, (*parameters, *constants), tile.threads, tile.resident)


@storable("segmented_reduce", 3)
class SegmentedReduce(ReductionPlan):
    """`plan(x, offsets, *, out=None, stream=None)`"""

    _tile: Tile
    _kernel: Kernel
    _length_bits: Annotated[int, range(64)]  # that a function has found to be enough for any

    _names = "x", "offsets", "out"

    def __call__(self, x: Any, offsets: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (x, offsets, out))

    def _has_its_kernels(self) -> bool:
        return self._tile.threads == self._kernel.threads

    def _readers(self) -> Passed:
        x, offsets = self._inputs.sources
        return {**for_reader("x", x), **for_reader("offsets", offsets)}

    def _queue(self, call: Call, given: Any, bounds: Any, out: Any) -> None:
        x, offsets = intake.take_inputs(call, self, given, bounds)
        captured = intake.take_captured(call, self)
        x, segments = intake.flattened("x", x), segments_in(offsets)
        targets = intake.flat_outputs(call, "out", out, self.result_dtype, (segments,))
        if not segments:
            return

        (size,), warps = x.shape, self._tile.warps
        piece = max(tuning.SEGMENT_PIECE, plans.blocks_for(size, tuning.SEGMENT_PIECES))
        if self._length_bits <= (shift := (piece - 1).bit_length()):
            shift = _ANY_LENGTH - 1
        slots, share = size >> shift, _share(size, segments)
        busy = plans.blocks_for(segments, share)
        warps = warps if slots + busy > tuning.FEW_WARPS else warps // 2
        searching = plans.blocks_for(slots, warps)
        blocks = searching + plans.blocks_for(busy, warps)
        spread = (blocks // (searching or blocks)).bit_length() - 1
        pieces = Pieces(slots, shift, searching, spread, new_board(call, self._accumulator, slots))
        arguments = x, offsets, targets, captured, self._start(call), pieces, share
        call.launch(self._kernel, blocks, arguments, threads=warps * WARP_SIZE)


def _share(elements: int, segments: int) -> int:
    """Return how many segments a warp takes. It reduces the longer ones one after another."""
    if elements <= segments * tuning.LINE_BY_THREAD:
        return WARP_SIZE
    return min(WARP_SIZE, tuning.SEGMENT_WORK * segments // elements or 1)


def _design(
    cc: ComputeCapability,
    sources: tuple[Source, Source],
    op: Operator,
    init: Any,
    wanted: Dtype | None,
    length_bits: int,
) -> SegmentedReduce:
    x = sources[0]
    closure, result, _, commutes = reduction = Reduction.of(op, x.element, wanted)
    tile = tuning.segmented_reduce(x.arrays, reduction.accumulator)
    kernel = _kernel(cc, *sources, closure.map, result, commutes, tile, tuning.LINE_BY_THREAD)
    fields = plans.Inputs.of(sources, closure), x.element, result, reduction.accumulator
    return SegmentedReduce(*fields, reduction.start(init), tile, kernel, length_bits)


def make_segmented_reduce(
    dtype: Any,
    op: Operator = operator.add,
    *,
    init: Any = None,
    offset_dtype: Any = np.int64,
    result_dtype: Any = None,
    cc: Architectures = None,
) -> SegmentedReduce:
    """Compile `segmented_reduce` for arrays of `dtype`."""
    sources = source_of("x", dtype), offsets_source(offset_dtype)
    return plans.compiled(
        _design, cc, sources, op, init, dtypes.optional(result_dtype), _ANY_LENGTH
    )


@plans.plain_function
def _reduce_checked(
    x: Any, offsets: Any, op: Operator, init: Any, dtype: Any, out: Any, stream: Any, bits: int
) -> Any:
    found = Survey(stream, x=x, offsets=offsets, out=out)
    sources = found.source("x"), found.source("offsets")
    wanted = Reduction.asked_for(op, sources[0].element, dtype, found.out_dtype())
    plan = plans.remembered(_design, found.cc, sources, op, init, wanted, bits)
    return plan(found.flattenable("x"), offsets, out=out, stream=stream)


@opaque
def segmented_reduce(
    x: Any,
    offsets: Any,
    op: Operator = operator.add,
    *,
    init: Any = None,
    dtype: Any = None,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """Return `reduce` of `x[offsets[i] : offsets[i + 1]]` for each `i`. It waits to check them."""
    has_start = init is not None or has_identity(op)
    bits = check_offsets("x", x, offsets, stream, allow_empty=has_start)
    bits = max(bits, (tuning.SEGMENT_PIECE - 1).bit_length())  # so that few binders serve all
    return _reduce_checked(x, offsets, op, init, dtype, out, stream, bits)
