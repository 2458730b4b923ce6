"""`inclusive_scan` and `exclusive_scan`. The kernels are in `scan_kernels`."""

import math
import operator
from collections.abc import Sequence
from typing import Any

from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.surveys import Survey
from numba_addrspace.algorithms._plan import dtypes, plans
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.plans import Architectures, ComputeCapability
from numba_addrspace.algorithms._plan.reductions import Reduction, ReductionPlan, neutral
from numba_addrspace.algorithms._plan.sources import Source, source_of
from numba_addrspace.algorithms._plan.ufuncs import Operator
from numba_addrspace.algorithms._scan.scan_kernels import Scanning, scan_kernel
from numba_addrspace.algorithms._tile import intake
from numba_addrspace.algorithms._tile.intake import Axis
from numba_addrspace.algorithms._tile.look_back import board_for_chains
from numba_addrspace.algorithms._tile.tile_io import BATCHED, Reader
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.hardware import WARP_SIZE


@storable("scan", 3)
class Scan(ReductionPlan):
    """`plan(x, *, out=None, stream=None)`"""

    _axis: Axis | None
    _tile: Tile
    _by_blocks: Kernel
    _by_threads: Kernel | None  # which a whole input never needs

    _names = "x", "out"

    def __call__(self, x: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (x, out))

    def _has_its_kernels(self) -> bool:
        is_whole = self._axis is None
        return self._tile.threads == self._by_blocks.threads and is_whole != bool(self._by_threads)

    def _queue(self, call: Call, given: Any, out: Any) -> None:
        (x,), captured = intake.take_inputs(call, self, given), intake.take_captured(call, self)
        common = captured, self._start(call)
        if self._axis is None:
            x = intake.flattened("x", x)
            targets = intake.flat_outputs(
                call, "out", out, self.result_dtype, x.shape, in_place=True
            )
            self._scan(call, x, targets, common)
            return
        axis = intake.axis_in(self._axis, len(x.shape))
        targets = intake.outputs(call, "out", out, self.result_dtype, x.shape, in_place=True)
        for batch in intake.batches(x, targets, axis):
            self._scan(call, *batch, common)

    def _scan(self, call: Call, x: Reader, out: Sequence[View], common: Any) -> None:
        lines, length, tile = math.prod(x.shape[:-1]), x.shape[-1], self._tile
        if not length:
            return
        is_wide = intake.lies_across(x) and lines >= tuning.SCAN_ACROSS_FROM
        if self._by_threads and (is_wide or length <= tuning.LINE_BY_THREAD):
            threads = tuning.SCAN_ACROSS_THREADS
            call.launch(
                self._by_threads, plans.blocks_for(lines, threads), x, out, common, threads=threads
            )
            return
        warps = min(plans.blocks_for(length, tile.per_warp), tile.warps)
        tiles = plans.blocks_for(length, tile.per_block)
        board = board_for_chains(call, self._accumulator, tiles, lines)
        arguments = x, out, common, tiles, intake.distance_ahead(call, x), board
        call.launch(self._by_blocks, lines * tiles, arguments, threads=warps * WARP_SIZE)


def _design(
    cc: ComputeCapability,
    is_exclusive: bool,
    source: Source,
    op: Operator,
    init: Any,
    axis: int | None,
    wanted: Dtype | None,
) -> Scan:
    closure, result, *_ = reduction = Reduction.of(op, source.element, wanted)
    if init is None and is_exclusive:
        init = neutral(op, result)
    scanning = Scanning(source, closure.map, result, is_exclusive, 1 if axis is None else BATCHED)
    tile = tuning.scan((*source.arrays, *dtypes.columns(result)), reduction.accumulator)
    by_threads = None if axis is None else scan_kernel(cc, False, scanning, tile)
    fields = plans.Inputs.of([source], closure), source.element, result, reduction.accumulator
    start = () if init is None else reduction.start(init)
    return Scan(*fields, start, axis, tile, scan_kernel(cc, True, scanning, tile), by_threads)


def make_inclusive_scan(
    dtype: Any,
    op: Operator = operator.add,
    *,
    init: Any = None,
    axis: int | None = None,
    result_dtype: Any = None,
    cc: Architectures = None,
) -> Scan:
    """Compile `inclusive_scan` for arrays of `dtype`."""
    options = init, intake.checked_axis(axis), dtypes.optional(result_dtype)
    return plans.compiled(_design, cc, False, source_of("x", dtype), op, *options)


def make_exclusive_scan(
    dtype: Any,
    op: Operator = operator.add,
    *,
    init: Any = None,
    axis: int | None = None,
    result_dtype: Any = None,
    cc: Architectures = None,
) -> Scan:
    """Compile `exclusive_scan` for arrays of `dtype`."""
    options = init, intake.checked_axis(axis), dtypes.optional(result_dtype)
    return plans.compiled(_design, cc, True, source_of("x", dtype), op, *options)


def _scan(
    is_exclusive: bool,
    x: Any,
    op: Operator,
    init: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    stream: Any,
) -> Any:
    found = Survey(stream, x=x, out=out)
    source, axis = found.source("x"), found.axis("x", axis)
    wanted = Reduction.asked_for(op, source.element, dtype, found.out_dtype())
    plan = plans.remembered(_design, found.cc, is_exclusive, source, op, init, axis, wanted)
    return plan(found.flattenable("x") if axis is None else x, out=out, stream=stream)


@plans.plain_function
def inclusive_scan(
    x: Any,
    op: Operator = operator.add,
    *,
    init: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """Return, for each element, the reduction of any `init` and those up to it with `op`."""
    return _scan(False, x, op, init, axis, dtype, out, stream)


@plans.plain_function
def exclusive_scan(
    x: Any,
    op: Operator = operator.add,
    *,
    init: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """Return, for each element, the reduction of `init` and those before it with `op`."""
    return _scan(True, x, op, init, axis, dtype, out, stream)
