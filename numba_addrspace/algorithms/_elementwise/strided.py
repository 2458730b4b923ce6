"""Element by element over N-D arrays of any strides, for `transform`, `copy` and `fill`."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, int32, int64, types

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import Map, device
from numba_addrspace.algorithms._plan.plans import ComputeCapability, blocks_for
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.cache.recipes import Source, recipe
from numba_addrspace.runtime.launch.calls import Call

RANK = 6  # of a kernel's arrays: four axes of planes, then the rows and the columns of each


def each(function: Any, count: int) -> Any:
    """Return a device function that maps `function(item, argument)` over a tuple of that length.

    The items may differ in type, so a loop would not do. `function` returns its result in a tuple,
    since numba-cuda lets no device function return a bare view.
    """
    if not count:
        return device(lambda items, argument: ())
    rest = each(function, count - 1)
    return device(lambda items, x: function(items[0], x) + rest(items[1:], x))


element_of = device(lambda items, index: (items[index],))


@device
def split(index: int, extent: int) -> tuple[int, int]:
    """`divmod`, which costs nothing for an axis that is not in use."""
    if index < extent:
        return int64(0), int64(index)
    return int64(np.uint64(index) // np.uint64(extent)), int64(np.uint64(index) % np.uint64(extent))


@device
def plane_at(index: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the first four indices of a plane. For one past the end, the first is too large."""
    index, d = split(index, shape[3])
    index, c = split(index, shape[2])
    a, b = split(index, shape[1])
    return a, b, c, d


def in_full_rank(views: Sequence[View]) -> Iterator[list[View]]:
    """Yield the views with `RANK` axes: padded in front, or for each index of those in excess."""
    excess = len(views[0].shape) - RANK
    for index in itertools.product(*map(range, views[0].shape[: max(excess, 0)])):
        yield [
            View(
                view.pointer + sum(map(math.prod, zip(index, view.strides, strict=False))),
                ((1,) * RANK + view.shape)[-RANK:],
                ((0,) * RANK + view.strides)[-RANK:],
                view.dtype,
            )
            for view in views
        ]


@recipe
def _kernel(
    op: Map,
    result: np.dtype,
    inputs: tuple[np.dtype, ...],
    scalars: tuple[np.dtype, ...],
    tile: Tile,
) -> Source:
    (apply, _), pick = op.compile((*inputs, *scalars), result), each(element_of, len(inputs))
    element, threads, items = dtypes.scalar(result), tile.threads, tile.rows

    def map_strided(out: Any, arrays: Any, constants: Any, per_plane: int, shift: int) -> None:
        """Teams of `1 << shift` threads take `items` steps, in C order, over part of a plane."""
        index, rank = split(int64(cuda.blockIdx.x) * threads + cuda.threadIdx.x, per_plane)
        plane = plane_at(index, out.shape)
        if plane[0] >= out.shape[0]:
            return
        target, sources, team = out[plane], pick(arrays, plane), int64(1) << shift
        rows, columns = target.shape
        start = split((rank >> shift) * team * items + (rank & team - 1), columns)
        step = split(team, columns)

        # Load everything before the first store, which might otherwise change what is loaded.
        results, at = nas.local.array(items, element), start
        for i in nas.unroll(range(items)):
            if at[0] < rows:
                results[i] = apply(pick(sources, at) + constants)
            at = _advance(at, step, columns)
        at = start
        for i in nas.unroll(range(items)):
            if at[0] < rows:
                target[at] = results[i]
            at = _advance(at, step, columns)

    arrays = types.BaseTuple.from_types([dtypes.array(dtype, RANK) for dtype in inputs])
    constants = types.BaseTuple.from_types([dtypes.scalar(dtype) for dtype in scalars])
    return Source(
        map_strided, (dtypes.array(result, RANK), arrays, constants, int64, int32), threads
    )


@device
def _advance(at: tuple[int, int], step: tuple[int, int], columns: int) -> tuple[int, int]:
    row, column = at[0] + step[0], at[1] + step[1]
    return (row + 1, column - columns) if column >= columns else (row, column)


class Strided(NamedTuple):
    """Such a kernel, and the steps that each of its threads takes."""

    kernel: Kernel
    items: int


def strided_kernel(
    cc: ComputeCapability,
    op: Map,
    result: np.dtype,
    inputs: tuple[np.dtype, ...],
    scalars: tuple[np.dtype, ...] = (),
) -> Strided:
    """Return the kernel that gives `op` an element of each input, and then each scalar."""
    return Strided(_kernel(cc, op, result, inputs, scalars, tuning.STRIDED), tuning.STRIDED.rows)


def map_strided(call: Call, strided: Strided, views: Sequence[View], *scalars: Any) -> None:
    """Run it on the output and the inputs, whose axes have been sorted and merged."""
    (kernel, items), threads = strided, strided.kernel.threads
    for parts in in_full_rank(views):
        area = math.prod(parts[0].shape[-2:])
        shift = (min(area, threads) - 1).bit_length()
        per_plane = blocks_for(area, items << shift) << shift
        blocks = blocks_for(parts[0].size // area * per_plane, threads)
        call.launch(kernel, blocks, *parts, *scalars, per_plane, shift)


def unchanged(element: Any) -> Any:
    """The operator of a copy or a fill."""
    return element
