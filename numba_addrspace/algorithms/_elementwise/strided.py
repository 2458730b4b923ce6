"""Element by element over N-D arrays of any strides, for `transform`, `copy` and `fill`."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from numba import cuda, int32, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import Map, device
from numba_addrspace.algorithms._plan.plans import ComputeCapability, blocks_for
from numba_addrspace.algorithms._plan.sources import Source
from numba_addrspace.algorithms._tile import tile_io
from numba_addrspace.algorithms._tile.tile_io import Function, Reader, Writer
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import Call

RANK = 6  # of a kernel's arrays: four axes of planes, then the rows and the columns of each


@device
def plane_at(index: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the first four indices of a plane. For one past the end, the first is too large."""
    index, d = tile_io.split(index, shape[3])
    index, c = tile_io.split(index, shape[2])
    a, b = tile_io.split(index, shape[1])
    return a, b, c, d


@device
def _advance(at: tuple[int, int], step: tuple[int, int], columns: int) -> tuple[int, int]:
    row, column = at[0] + step[0], at[1] + step[1]
    return (row + 1, column - columns) if column >= columns else (row, column)


def map_strided(
    out: Writer,
    x: Reader,
    op: Function,
    per_plane: int,
    shift: int,
    RESULT: constexpr,
    TILE: constexpr,
) -> None:
    """Teams of `1 << shift` threads take some steps, in C order, over part of a plane."""
    shape, team = out.arrays[0].shape, int64(1) << shift
    index, rank = tile_io.split(int64(cuda.blockIdx.x) * TILE.threads + cuda.threadIdx.x, per_plane)
    plane, (rows, columns) = plane_at(index, shape), shape[-2:]
    if plane[0] >= shape[0]:
        return
    sources = nas.map(nas.partial(tile_io.item_at, plane), x.arrays)
    target = Writer(nas.map(nas.partial(tile_io.item_at, plane), out.arrays), out.columns)
    start = tile_io.split((rank >> shift) * team * TILE.rows + (rank & team - 1), columns)
    step = tile_io.split(team, columns)

    # Load everything before the first store, which might otherwise change what is loaded.
    results, at = nas.local.array(TILE.rows, RESULT), start
    for i in nas.unroll(range(TILE.rows)):
        if at[0] < rows:
            results[i] = op(x.element(nas.map(nas.partial(tile_io.item_at, at), sources), at[1]))
        at = _advance(at, step, columns)
    at = start
    for i in nas.unroll(range(TILE.rows)):
        if at[0] < rows:
            tile_io.write(target, at, results[i])
        at = _advance(at, step, columns)


@recipe
def _kernel(source: Source, op: Map, tile: Tile) -> KernelSource:
    arrays = tile_io.writer_type(op.result, RANK), tile_io.reader_type(source, RANK, sized=False)
    parameters = *arrays, op.spread(), int64, int32, dtypes.scalar(op.result), tile
    return KernelSource(map_strided, parameters, tile.threads)


class Strided(NamedTuple):
    """Such a kernel, and the steps that each of its threads takes."""

    kernel: Kernel
    items: tuning.PerThread

    @staticmethod
    def build(cc: ComputeCapability, source: Source, op: Map) -> "Strided":
        """Return the kernel that gives `op` the columns of `source`."""
        return Strided(_kernel(cc, source, op, tuning.STRIDED), tuning.STRIDED.rows)

    def queue(self, call: Call, views: Sequence[View], *scalars: Any) -> None:
        """Run it on the outputs and the inputs, whose axes have been sorted and merged."""
        threads = self.kernel.threads
        for parts in in_full_rank(views):
            area = math.prod(parts[0].shape[-2:])
            shift = (min(area, threads) - 1).bit_length()
            per_plane = blocks_for(area, self.items << shift) << shift
            blocks = blocks_for(parts[0].size // area * per_plane, threads)
            call.launch(self.kernel, blocks, parts, scalars, per_plane, shift)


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


def unchanged(element: Any) -> Any:
    """Return it."""
    return element


def moving(dtype: Any) -> Map:
    """Return the operator of a copy or a fill."""
    return Map(unchanged, (dtypes.scalar(dtype),), dtype)
