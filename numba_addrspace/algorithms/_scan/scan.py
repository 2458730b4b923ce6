"""`inclusive_scan` and `exclusive_scan`, in one pass. A tile never leaves the registers."""

import operator
from typing import Any

import numpy as np
from numba import cuda, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.flattening import flattenable
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import Reduction, ReductionOp, device
from numba_addrspace.algorithms._plan.plans import (
    Architectures,
    UnaryPlan,
    architecture,
    blocks_for,
    check_start,
    line,
    maker,
    output,
    plain_function,
    remembered,
)
from numba_addrspace.algorithms._plan.ufuncs import Operator
from numba_addrspace.algorithms._tile.look_back import STATES, allocate_states, chain
from numba_addrspace.algorithms._tile.warps import distance_ahead, prefetching, warp_index
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.cache.recipes import Source, recipe
from numba_addrspace.runtime.format.schema import Number
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.identities import identity


@recipe
def _kernel(
    reducer: ReductionOp,
    dtype: np.dtype,
    result: np.dtype,
    is_exclusive: bool,
    tile: Tile,
    pauses: tuple[int, int],
) -> Source:
    op, value = reducer.compile(), dtypes.scalar(reducer.accumulator)
    link = chain(op, reducer.accumulator, tile.warps, pauses)
    prefetch = prefetching(dtype, tile.per_warp)
    warps, rows, width, per_warp = tile.warps, tile.rows, tile.width, tile.per_warp

    @device
    def prepend(prefix: Any, items: Any) -> None:
        for i in nas.unroll(range(width)):
            items[i] = op(prefix, items[i])

    @device
    def shift_right(items: Any, entering: Any) -> None:
        for row in nas.unroll(range(rows)):
            passed = nas.warp.shuffle(items[row, width - 1], cuda.laneid - 1)
            for i in nas.unroll(range(width - 1, 0, -1)):
                items[row, i] = items[row, i - 1]
            items[row, 0], entering = passed if cuda.laneid else entering, passed

    def scan(x: Any, out: Any, states: Any, ahead: int, init: Any) -> None:
        totals, items = nas.shared.array(warps, value), nas.local.array((rows, width), value)
        warp = warp_index()
        first = (int64(cuda.blockIdx.x) * warps + warp) * per_warp

        # Load. Past the end goes a real element, which the operator is sure to accept.
        if first + per_warp > len(x):
            nas.fill(items, x[len(x) - 1])
        nas.warp.load(items, x[first:], order="striped")
        prefetch(x, first + ahead)

        # Scan the warp's part.
        total = value(0)
        for row in nas.unroll(range(rows)):
            own = nas.warp.inclusive_scan(items[row], op, total=True)
            if row:
                prepend(total, items[row])
            total = op(total, own) if row else own
        if cuda.laneid == 0:
            totals[warp] = total
        cuda.syncthreads()

        # Find what comes before it.
        if warp == 0:
            if is_exclusive:
                link(totals, states, init)
            else:
                link(totals, states, None)
        cuda.syncthreads()

        # Put that in front, and store.
        prefix = totals[warp]
        if is_exclusive or first:
            for row in nas.unroll(range(rows)):
                prepend(prefix, items[row])
        if is_exclusive:
            shift_right(items, prefix)
        nas.warp.store(out[first:], items, order="striped")

    parameters = dtypes.array(dtype), dtypes.array(result), STATES, int64, value
    return Source(scan, parameters, tile.threads, tile.resident)


@storable("scan")
class Scan(UnaryPlan):
    """`plan(x, *, out=None, stream=None)`"""

    _accumulator: np.dtype
    _init: Number
    _per_block: int
    _kernel: Kernel

    def __post_init__(self) -> None:
        check_start(self._init, self._accumulator)

    def _queue(self, call: Call, x: Any, out: Any) -> None:
        items = line("x", call.reads("x", x, self.dtype))
        target = output(call, "out", out, self.result_dtype, items.shape, in_place=True)
        if tiles := blocks_for(items.size, self._per_block):
            states = allocate_states(call, self._accumulator, tiles)
            ahead = distance_ahead(call, items)
            call.launch(self._kernel, tiles, items, target, states, ahead, self._init)


def _make_scan(dtype: Any, op: Operator, is_exclusive: bool, init: Any, cc: Any) -> Scan:
    dtype, cc = dtypes.checked(dtype), architecture(cc)
    reducer, result, _ = reduction = Reduction.of(op, dtype)
    start = reduction.start((identity(op, result) or 0) if init is None else init)
    tile = tuning.scan(dtype, reducer.accumulator)
    kernel = _kernel(cc, reducer, dtype, result, is_exclusive, tile, tuning.PAUSES)
    return Scan(dtype, result, reducer.accumulator, start, tile.per_block, kernel)


@maker
def make_inclusive_scan(
    dtype: Any, op: Operator = operator.add, *, cc: Architectures = None
) -> Scan:
    """Compile `inclusive_scan` for arrays of `dtype`."""
    return _make_scan(dtype, op, False, 0, cc)


@maker
def make_exclusive_scan(
    dtype: Any, op: Operator = operator.add, *, init: Any = None, cc: Architectures = None
) -> Scan:
    """Compile `exclusive_scan` for arrays of `dtype`."""
    return _make_scan(dtype, op, True, init, cc)


@plain_function
def inclusive_scan(
    x: Any, op: Operator = operator.add, *, out: Any = None, stream: Any = None
) -> Any:
    """Return, for each element, the reduction of those up to it with the associative `op`."""
    x, dtype, cc = flattenable("x", x, stream)
    return remembered(make_inclusive_scan, dtype, op, cc=cc)(x, out=out, stream=stream)


@plain_function
def exclusive_scan(
    x: Any, op: Operator = operator.add, *, init: Any = None, out: Any = None, stream: Any = None
) -> Any:
    """Return, for each element, the reduction of `init` and those before it with `op`."""
    x, dtype, cc = flattenable("x", x, stream)
    return remembered(make_exclusive_scan, dtype, op, init=init, cc=cc)(x, out=out, stream=stream)
