"""`segmented_reduce`. A thread reduces a short segment, a warp a longer one, and many a long one.

The first kernel visits every segment. It cuts each long one into pieces, which it hands to the
second by writing the segment's number into a slot for each. A segment's slots start at its offset
divided by the length of a piece, so no two segments ever want the same slot.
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
from numba_addrspace.algorithms._plan.operators import Map
from numba_addrspace.algorithms._plan.plans import Architectures, ComputeCapability
from numba_addrspace.algorithms._plan.reductions import Reduction, ReductionPlan, has_identity
from numba_addrspace.algorithms._plan.sources import Source, array_of, source_of
from numba_addrspace.algorithms._plan.ufuncs import Operator
from numba_addrspace.algorithms._reduce.stretches import reduce_in_thread, reduce_in_warp
from numba_addrspace.algorithms._tile import operands, tile_io
from numba_addrspace.algorithms._tile.offsets import (
    check_offsets,
    offsets_source,
    offsets_type,
    segment_bounds,
    segments_in,
)
from numba_addrspace.algorithms._tile.tile_io import Array, Element, Function, Reader, Writer
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.dynamo import opaque
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.hardware import FULL_MASK, WARP_SIZE

# The columns of a slot: one more than its segment's number, and in a segment's first slot, how many
# of its pieces are done.
OWNER, DONE = range(2)
_ANY_LENGTH = 63  # bits


class Pieces(NamedTuple):
    """The slots of the long segments, whose pieces have `1 << shift` elements."""

    slots: Array
    shift: int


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
    """A warp takes `share` segments, one for each of its first lanes."""
    items = nas.local.array((TILE.rows, TILE.width), VALUE)
    run = nas.local.array((1, TILE.width), VALUE)
    (slots, shift), (total, has_init), lane = pieces, init, cuda.laneid
    first = (int64(cuda.blockIdx.x) * (cuda.blockDim.x // WARP_SIZE) + tile_io.warp_index()) * share
    has_segment = lane < share and first + lane < offsets.shape[0] - 1
    start, length, is_valid = int64(0), int64(0), True
    if has_segment:
        start, length, is_valid = segment_bounds(offsets, first + lane, x.shape[0])

    if 0 < length <= BY_THREAD:
        total = reduce_in_thread(x, op, run, start, int32(length), 1)

    waiting = cuda.ballot_sync(FULL_MASK, length > BY_THREAD)
    while waiting:
        owner = int32(cuda.ffs(waiting)) - 1
        waiting ^= 1 << owner
        its_start, its_length = nas.warp.shuffle((start, length), owner)
        if its_length >> shift:
            for piece in range(lane, its_length >> shift, WARP_SIZE):
                slots[(its_start >> shift) + piece, OWNER] = first + owner + 1
        else:
            stop = its_start + its_length
            its_total = reduce_in_warp(x, op, items, its_start, stop, COMMUTES, total)
            total = its_total if lane == owner else total

    if has_segment and length >> shift == 0:
        tile_io.write(out, first + lane, op(init[0], total) if has_init and length else total)
    if not is_valid:
        raise ValueError("`offsets` must not decrease, or lie outside `x`")
    if has_segment and not (length or has_init):
        raise ValueError("a segment is empty, and `op` has no identity: give `init`")


def reduce_pieces(
    x: Reader,
    offsets: Reader,
    out: Writer,
    op: Function,
    init: tuple[Element, bool],
    pieces: Pieces,
    totals: tuple[Reader, Writer],
    VALUE: constexpr,
    COMMUTES: constexpr,
    TILE: constexpr,
) -> None:
    """A warp takes a piece. The last of a segment's to finish reduces their totals."""
    items, few = nas.local.array((TILE.rows, TILE.width), VALUE), nas.local.array((4, 1), VALUE)
    (slots, shift), slot = (
        pieces,
        cuda.blockIdx.x * (TILE.threads // WARP_SIZE) + tile_io.warp_index(),
    )
    if slot >= len(slots) or not slots[slot, OWNER]:
        return
    segment = slots[slot, OWNER] - 1
    start, length, _ = segment_bounds(offsets, segment, x.shape[0])
    first_slot, count = start >> shift, length >> shift

    # The last piece takes the remainder too.
    piece = slot - first_slot
    end = length if piece == count - 1 else piece + 1 << shift
    total = reduce_in_warp(x, op, items, start + (piece << shift), start + end, COMMUTES, init[0])

    done = int64(0)
    if cuda.laneid == 0:
        tile_io.write(totals[1], slot, total)
        done = nas.atomic.add(slots, (first_slot, DONE), 1, order="acq_rel") + 1
    cuda.syncwarp(FULL_MASK)
    if nas.warp.shuffle(done, 0) == count:
        total = reduce_in_warp(totals[0], op, few, first_slot, first_slot + count, COMMUTES, total)
        if cuda.laneid == 0:
            tile_io.write(out, segment, op(init[0], total) if init[1] else total)


@recipe
def _kernel(
    by_thread: int | None,
    sources: tuple[Source, Source],
    op: Map,
    result: Dtype,
    commutes: bool,
    tile: Tile,
) -> KernelSource:
    """With no length up to which a thread takes a segment, it is the kernel for the pieces."""
    value, slots = dtypes.scalar(op.result), dtypes.array(dtypes.INT64, 2, "C")
    arrays = (
        tile_io.reader_type(sources[0], dtype=op.result),
        offsets_type(sources[1]),
        tile_io.writer_type(result),
    )
    common = (
        *arrays,
        op.parameter(),
        dtypes.tuple_of(value, boolean),
        dtypes.named(Pieces, slots, int32),
    )
    totals = dtypes.tuple_of(
        tile_io.reader_type(array_of(op.result)), tile_io.writer_type(op.result)
    )
    kernel, own = (reduce_segments, [int32, by_thread]) if by_thread else (reduce_pieces, [totals])
    return KernelSource(kernel, (*common, *own, value, commutes, tile), tile.threads, tile.resident)


@storable("segmented_reduce", 3)
class SegmentedReduce(ReductionPlan):
    """`plan(x, offsets, *, out=None, stream=None)`"""

    _tile: Tile
    _segments: Kernel
    _pieces: Kernel
    _length_bits: Annotated[int, range(64)]  # that a function has found to be enough for any

    _names = "x", "offsets", "out"

    def __call__(self, x: Any, offsets: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (x, offsets, out))

    def _queue(self, call: Call, given: Any, bounds: Any, out: Any) -> None:
        (x, offsets), captured = (
            operands.take_inputs(call, self, given, bounds),
            operands.take_captured(call, self),
        )
        x, segments = operands.flattened("x", x), segments_in(offsets)
        targets = operands.flat_outputs(call, "out", out, self.result_dtype, (segments,))
        if not segments:
            return

        (size,), warps = x.shape, self._tile.warps
        piece = max(tuning.SEGMENT_PIECE, plans.blocks_for(size, tuning.SEGMENT_PIECES))
        if self._length_bits <= (shift := (piece - 1).bit_length()):
            shift = _ANY_LENGTH - 1
        slots = call.scratch(dtypes.INT64, (count := size >> shift, 2), zeroed=True)
        common = x, offsets, targets, captured, self._start(call), Pieces(slots, shift)
        share = _share(size, segments)
        busy = plans.blocks_for(segments, share)
        per_block = warps if busy > tuning.FEW_WARPS else warps // 4
        blocks, threads = plans.blocks_for(busy, per_block), per_block * WARP_SIZE
        call.launch(self._segments, blocks, common, share, threads=threads)
        if count:
            totals = [call.scratch(each, (count,)) for each in dtypes.columns(self._accumulator)]
            call.launch(self._pieces, plans.blocks_for(count, warps), common, totals, count, totals)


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
    tile = tuning.reduce(x.arrays, reduction.accumulator)
    common = sources, closure.map, result, commutes, tile
    kernels = _kernel(cc, tuning.LINE_BY_THREAD, *common), _kernel(cc, None, *common)
    fields = plans.Inputs.of(sources, closure), x.element, result, reduction.accumulator
    return SegmentedReduce(*fields, reduction.start(init), tile, *kernels, length_bits)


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
