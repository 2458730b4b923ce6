"""`reduce`. Each warp reduces its own stretch of the array, and always in the same order."""

import operator
from typing import Any

import numpy as np
from numba import boolean, cuda, int32, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.flattening import flattenable
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import Reduction, ReductionOp, commutes, device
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
from numba_addrspace.algorithms._tile.warps import warp_index
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.cache.recipes import Source, recipe
from numba_addrspace.runtime.format.schema import Number
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.hardware import WARP_SIZE


def warp_reducer(op: Any, reducer: ReductionOp, dtype: np.dtype, tile: Tile) -> Any:
    """Return a device function in which a warp reduces an array. For an empty one it gives junk."""
    element, value_of = dtypes.scalar(dtype), dtypes.scalar(reducer.accumulator)
    rows, width, per_warp = tile.rows, tile.width, tile.per_warp
    # The rows that a lane reduces by itself, before the warp joins in. That changes their order.
    depth = rows if reducer.commutes else 1

    @device
    def reduce_items(items: Any, count: int | None) -> Any:
        total = value_of(0)
        for top in nas.unroll(range(0, rows, depth)):
            left = per_warp if count is None else max(count - top * WARP_SIZE * width, 0)
            value = value_of(items[top, 0])
            for i in nas.unroll(range(1, depth * width)):
                if i // width * WARP_SIZE * width + i % width < left - cuda.laneid * width:
                    value = op(value, value_of(items[top + i // width, i % width]))
            if count is None:
                value = nas.warp.reduce(value, op)
            else:
                lanes = max(min((left + width - 1) // width, WARP_SIZE), 1)  # none would trap
                value = nas.warp.reduce(value, op, count=lanes)
            if left:
                total = op(total, value) if top else value
        return total

    @device
    def reduce_array(x: Any) -> Any:
        items, total = nas.local.array((rows, width), element), value_of(0)
        for first in nas.unroll(range(0, len(x), per_warp), 1):
            nas.warp.load(items, x[first:], order="striped")
            if first + per_warp <= len(x):
                value = reduce_items(items, None)
            else:
                value = reduce_items(items, int32(len(x) - first))
            total = op(total, value) if first else value
        return total

    return reduce_array


@recipe
def _kernel(reducer: ReductionOp, dtype: np.dtype, result: np.dtype, tile: Tile) -> Source:
    op, value, warps = reducer.compile(), dtypes.scalar(reducer.accumulator), tile.warps
    reduce_stretch = warp_reducer(op, reducer, dtype, tile)

    def reduce(x: Any, out: Any, stretch: int, init: Any, has_init: bool) -> None:
        totals = nas.shared.array(warps, value)
        warp, start = warp_index(), int64(cuda.blockIdx.x) * warps * stretch

        total = reduce_stretch(x[start + warp * stretch :][:stretch])
        if cuda.laneid == 0:
            totals[warp] = total
        cuda.syncthreads()

        if cuda.threadIdx.x == 0:
            total = init
            for other in nas.unroll(range(warps)):
                if start + other * stretch < len(x):
                    total = op(total, totals[other]) if other or has_init else totals[other]
            out[cuda.blockIdx.x] = total

    parameters = dtypes.array(dtype), dtypes.array(result), int64, value, boolean
    return Source(reduce, parameters, tile.threads, tile.resident)


@storable("reduce")
class Reduce(UnaryPlan):
    """`plan(x, *, out=None, stream=None)`"""

    _accumulator: np.dtype
    _init: Number | None
    _commutes: bool
    _per_block: tuple[int, int]  # elements in a tile of the array, and of the partial results
    _whole: Kernel
    _first: Kernel
    _second: Kernel

    def __post_init__(self) -> None:
        check_start(self._init, self._accumulator)

    def _queue(self, call: Call, x: Any, out: Any) -> None:
        items = line("x", call.reads("x", x, self.dtype), not self._commutes)
        target = output(call, "out", out, self.result_dtype, ())
        init, kernel, tile = self._init, self._whole, self._per_block[0]
        if not items.size and init is None:
            raise ValueError("`x` is empty and the operator has no identity: give `init`")

        warps, tiles = kernel.threads // WARP_SIZE, blocks_for(items.size, tile)
        if tiles > tuning.REDUCE_ALONE:
            share = blocks_for(tiles, tuning.REDUCE_BLOCKS) * tile
            partials = call.scratch(self._accumulator, (blocks_for(items.size, share),))
            call.launch(self._first, partials.size, items, partials, share // warps, 0, False)
            items, kernel, tile = partials, self._second, self._per_block[1]
            tiles = blocks_for(items.size, tile)
        start = 0 if init is None else init
        call.launch(kernel, 1, items, target, tiles * tile // warps, start, init is not None)


@maker
def make_reduce(
    dtype: Any,
    op: Operator = operator.add,
    *,
    init: Any = None,
    cc: Architectures = None,
) -> Reduce:
    """Compile `reduce` for arrays of `dtype`."""
    dtype, cc = dtypes.checked(dtype), architecture(cc)
    reducer, result, _ = reduction = Reduction.of(op, dtype)
    start, partial = reduction.start(init), reducer.accumulator
    stages = (dtype, result), (dtype, partial), (partial, result)
    built = {s: _kernel(cc, reducer, *s, tuning.reduce(s[0])) for s in dict.fromkeys(stages)}
    per_block = tuning.reduce(dtype).per_block, tuning.reduce(partial).per_block
    return Reduce(
        dtype, result, partial, start, reducer.commutes, per_block, *map(built.__getitem__, stages)
    )


@plain_function
def reduce(
    x: Any, op: Operator = operator.add, *, init: Any = None, out: Any = None, stream: Any = None
) -> Any:
    """Reduce `init` and all of `x`, in order, with the associative `op`, into a 0-D array."""
    x, dtype, cc = flattenable("x", x, stream, in_order=not commutes(op))
    return remembered(make_reduce, dtype, op, init=init, cc=cc)(x, out=out, stream=stream)
