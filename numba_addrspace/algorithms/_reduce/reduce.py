"""`reduce`, of a whole input or along axes. The kernels are in `reduce_kernels`."""

import math
import operator
from collections.abc import Sequence
from typing import Any

from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.surveys import Survey
from numba_addrspace.algorithms._plan import dtypes, plans
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.plans import Architectures, ComputeCapability
from numba_addrspace.algorithms._plan.reductions import Narrowed, Reduction, ReductionPlan, commutes
from numba_addrspace.algorithms._plan.sources import Source, source_of
from numba_addrspace.algorithms._plan.ufuncs import Operator
from numba_addrspace.algorithms._reduce.reduce_kernels import (
    LineDivision,
    Reducing,
    reduction_kernel,
)
from numba_addrspace.algorithms._tile import intake
from numba_addrspace.algorithms._tile.intake import Axis
from numba_addrspace.algorithms._tile.look_back import new_board
from numba_addrspace.algorithms._tile.tile_io import BATCHED, Reader
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View, merge_axes, sort_axes
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.hardware import WARP_SIZE

Axes = tuple[Axis, ...] | None


@storable("reduce", 3)
class Reduce(ReductionPlan):
    """`plan(x, *, out=None, stream=None)`"""

    _commutes: bool
    _gives_indices: bool
    _axes: Axes
    _tile: Tile
    _by_warps: Kernel
    _by_threads: Kernel | None  # which a whole input never needs

    _names = "x", "out"

    def __call__(self, x: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (x, out))

    def _has_its_kernels(self) -> bool:
        is_whole = self._axes is None
        return self._tile.threads == self._by_warps.threads and is_whole != bool(self._by_threads)

    def _queue(self, call: Call, given: Any, out: Any) -> None:
        (x,), captured = intake.take_inputs(call, self, given), intake.take_captured(call, self)
        if self._axes is None:
            x, axis = intake.flattened("x", x, self._gives_indices or not self._commutes), 0
        else:
            x, axis = _with_one_axis(x, _axes_in(self._axes, len(x.shape)), not self._commutes)
        if not x.shape[axis] and not self._init:
            if self._gives_indices:
                raise ValueError("`x` is empty, so it has no least or greatest element")
            raise ValueError("`x` is empty and the operator has no identity: give `init`")
        most = x.shape[axis] - 1 if self._gives_indices else None
        if most is not None:
            intake.check_counts("out", dtypes.columns(self.result_dtype)[0], most)

        common = captured, self._start(call)
        if self._axes is None:
            targets = intake.flat_outputs(call, "out", out, self.result_dtype, (), most=most)
            self._reduce(call, x, targets, common)
            return
        shape = x.shape[:axis] + x.shape[axis + 1 :]
        targets = intake.outputs(call, "out", out, self.result_dtype, shape, most=most)
        for batch in intake.batches(x, [intake.with_extent(view, axis) for view in targets], axis):
            self._reduce(call, *batch, common)

    def _reduce(self, call: Call, x: Reader, out: Sequence[View], common: Any) -> None:
        lines, length, tile = math.prod(x.shape[:-1]), x.shape[-1], self._tile
        is_across = intake.lies_across(x)
        if self._by_threads and (is_across or length <= tuning.LINE_BY_THREAD):
            kernel, (division, threads) = self._by_threads, _among_threads(lines, length, is_across)
            blocks = plans.blocks_for(lines, 1 << division.shift) * division.chunks
        else:
            is_wide = dtypes.words(self._accumulator) > 2
            warps = tuning.WIDE_REDUCE_WARPS if is_wide else tuning.REDUCE_WARPS
            kernel, division = self._by_warps, _among_warps(lines, length, tile, warps)
            threads = max(WARP_SIZE << division.shift, tuning.OWN_LINES_THREADS)
            blocks = plans.blocks_for(
                lines * division.chunks * WARP_SIZE << division.shift, threads
            )
        slots = lines * division.chunks if division.chunks > 1 else 0
        board = new_board(call, self._accumulator, slots)
        call.launch(kernel, blocks, x, out, common, division, board, threads=threads)


def _among_warps(lines: int, length: int, tile: Tile, warps: int) -> LineDivision:
    """Share a line out only as far as it takes to fill a GPU. No GPU's size decides the bits."""
    tiles = plans.blocks_for(length, tile.per_warp) or 1
    wanted = min(tiles, plans.blocks_for(warps, lines))
    chunks = wanted // tile.warps if tiles > tuning.REDUCE_ALONE * tile.warps else 1
    shift = plans.shift_for(wanted, tile.warps)
    stretch = plans.blocks_for(tiles, max(chunks, 1) << shift)
    return LineDivision(plans.blocks_for(tiles, stretch << shift), shift, stretch * tile.per_warp)


def _among_threads(lines: int, length: int, is_across: bool) -> tuple[LineDivision, int]:
    """Also return the size of a block."""
    wanted = min(tuning.REDUCE_THREADS // lines, length // tuning.LEAST_STRETCH) if is_across else 1
    threads = tuning.MANY_LINES_THREADS if lines >= 256 else tuning.FEW_LINES_THREADS
    threads = threads if wanted > 1 else tuning.THREAD_LINES_THREADS
    most_ranks = threads >> plans.shift_for(lines, WARP_SIZE)
    ranks = 1 << plans.shift_for(wanted // 2 + 1, most_ranks)
    chunks = max(min(wanted // ranks, ranks * tuning.MOST_COLLECTED), 1)
    stretch = plans.blocks_for(length, chunks * ranks) or 1
    shift = (threads // ranks).bit_length() - 1
    return LineDivision(plans.blocks_for(length, stretch * ranks) or 1, shift, stretch), threads


def _axes_in(axes: Sequence[int], rank: int) -> list[int]:
    found = sorted(intake.axis_in(axis, rank) for axis in axes)
    if len(set(found)) < len(found):
        raise ValueError(f"`axis` has an axis twice: {tuple(axes)}")
    return found


def _merged(views: Sequence[View], axes: Sequence[int], in_order: bool) -> list[View] | None:
    parts = [view.with_axes(axes) for view in views]
    if not parts[0].size:
        return [View(part.pointer, (0,), None, part.dtype) for part in parts]
    merged = merge_axes(parts if in_order else sort_axes(parts))
    return merged if len(merged[0].shape) == 1 else None


def _with_one_axis(x: Reader, axes: Sequence[int], in_order: bool) -> tuple[Reader, int]:
    """Return an input with one axis in place of these, and which that is."""
    if len(axes) == 1:
        return x, axes[0]
    if (lines := _merged(x.arrays, axes, in_order) if x.arrays else None) is None:
        raise ValueError(f"the axes {tuple(axes)} of `x` cannot be merged: reduce one at a time")
    others = [n for n in range(len(x.shape)) if n not in axes]
    kept = [view.with_axes(others) for view in x.arrays]
    arrays = [
        View(line.pointer, rest.shape + line.shape, rest.strides + line.strides, line.dtype)
        for rest, line in zip(kept, lines, strict=True)
    ]
    return Reader(arrays, x.element, arrays[0].shape), len(others)


def reduction_plan(
    cc: ComputeCapability,
    source: Source,
    reduction: Reduction,
    init: Any,
    axes: Axes,
    indexed: Source | None = None,
) -> Reduce:
    """Return the plan. If the kernels read an `indexed` source instead, they write its index."""
    op, result, _, is_commutative = reduction
    rank, column = 1 if axes is None else BATCHED, None if indexed is None else 1
    reducing = Reducing(indexed or source, op.map, result, is_commutative, rank, column)
    tile = tuning.reduce(source.arrays, reduction.accumulator)
    side_by_side = tile._replace(threads=tuning.FEW_LINES_THREADS)
    by_threads = None if axes is None else reduction_kernel(cc, False, reducing, side_by_side)
    kernels = reduction_kernel(cc, True, reducing, tile), by_threads
    common = plans.Inputs.of([source], op), source.element, result, reduction.accumulator
    return Reduce(
        *common, reduction.start(init), is_commutative, bool(indexed), axes, tile, *kernels
    )


def _design(
    cc: ComputeCapability, source: Source, op: Operator, init: Any, axes: Axes, wanted: Dtype | None
) -> Reduce:
    return reduction_plan(cc, source, Reduction.of(op, source.element, wanted), init, axes)


def _checked_axes(axis: Any) -> Axes:
    if isinstance(axis, tuple):
        if None in axis or not axis:
            raise TypeError(f"`axis` must be an integer, a tuple of some, or None, not {axis!r}")
        return tuple(map(intake.checked_axis, axis))  # type: ignore[arg-type]
    return None if (found := intake.checked_axis(axis)) is None else (found,)


def make_reduce(
    dtype: Any,
    op: Operator = operator.add,
    *,
    init: Any = None,
    axis: int | tuple[int, ...] | None = None,
    result_dtype: Any = None,
    cc: Architectures = None,
) -> Reduce:
    """Compile `reduce` for arrays of `dtype`."""
    arguments = source_of("x", dtype), op, init, _checked_axes(axis), dtypes.optional(result_dtype)
    return plans.compiled(_design, cc, *arguments)


@plans.plain_function
def reduce(
    x: Any,
    op: Operator = operator.add,
    *,
    init: Any = None,
    axis: int | tuple[int, ...] | None = None,
    dtype: Any = None,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """Reduce `init` and the elements of `x`, in order, with the associative `op`."""
    found, axes = Survey(stream, x=x, out=out), _checked_axes(axis)
    source = found.source("x")
    wanted = Reduction.asked_for(op, source.element, dtype, found.out_dtype())
    in_order, rank = not commutes(op, source.element), found.rank("x")
    is_alike = len({view.shape for view in found.views("x")}) == 1  # or else the plan refuses it
    if axes is None or len(chosen := _axes_in(axes, rank)) == rank:
        x, axes = found.flattenable("x", in_order), None
    elif is_alike and not _merged(found.views("x"), chosen, in_order):  # so take the last alone
        reduction = Reduction.of(op, source.element, wanted)
        x = reduce(x, op, axis=chosen.pop(), dtype=reduction.accumulator, stream=stream)
        dtype = None if isinstance(wanted, Narrowed) else reduction.result
        return reduce(x, op, init=init, axis=tuple(chosen), dtype=dtype, out=out, stream=stream)
    plan = plans.remembered(_design, found.cc, source, op, init, axes, wanted)
    return plan(x, out=out, stream=stream)
