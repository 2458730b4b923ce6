"""A product too thin for tiles, as one dot product for each result: vectors, and tiny matrices.

The terms of each are dealt in turn to some threads, whose sums a tree then adds. The layout decides
only which threads are neighbours, so the loads coalesce either way, and the bits are the same.
"""

from typing import NamedTuple

import numpy as np
from numba import cuda, int32, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._matmul.batching import (
    Extents,
    MatrixBatch,
    lies_by_columns,
    swapped,
)
from numba_addrspace.algorithms._matmul.schedules import greatest, least, part_length
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._plan.plans import ComputeCapability, blocks_for, shift_for
from numba_addrspace.algorithms._tile.tile_io import Array, Items, split
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.types.hardware import WARP_SIZE


@device
def _add_terms(total: float, terms: Items, SUM: constexpr) -> float:
    for i in nas.unroll(range(len(terms))):
        total += SUM(terms[i, 0]) * SUM(terms[i, 1])
    return total


@device
def _strided_dot(
    x: Array, y: Array, k: int, stop: int, step: int, SUM: constexpr, GROUP: constexpr
) -> float:
    """Return `x[k:stop:step] @ y[k:stop:step]`. A group's loads are all in flight at once."""
    terms, total = nas.local.array((GROUP, 2), x.dtype), SUM(0)
    while k + (GROUP - 1) * step < stop:
        for i in nas.unroll(range(GROUP)):
            terms[i, 0], terms[i, 1] = x[k], y[k]
            k += step
        total = _add_terms(total, terms, SUM)
    nas.fill(terms, 0)
    for i in nas.unroll(range(GROUP - 1)):
        if k < stop:
            terms[i, 0], terms[i, 1] = x[k], y[k]
        k += step
    return _add_terms(total, terms, SUM)


def dot_each(
    a: Array, b: Array, out: Array, partials: Array, length: int, per_part: int,
    team: int, spacing: int, SUM: constexpr, TILE: constexpr,
) -> None:  # fmt: skip
    """`1 << team` threads, `1 << spacing` apart, share a result. `partials` may be empty."""
    sums, thread = nas.shared.array(TILE.threads, SUM), cuda.threadIdx.x
    rank = thread >> spacing & (1 << team) - 1
    own = thread >> spacing + team << spacing | thread & (1 << spacing) - 1
    part, block = split(int64(cuda.blockIdx.x), per_part)
    index, column = split(block * (TILE.threads >> team) + own, out.shape[2])
    matrix, row = split(index, out.shape[1])

    total, is_inside = SUM(0), matrix < len(out)
    if is_inside:
        first, stop = part * length + rank, min((part + 1) * length, a.shape[2])
        x, y = a[matrix, row], b[matrix, :, column]
        total = _strided_dot(x, y, first, stop, int64(1) << team, SUM, TILE.rows)

    half = int32(1 << team >> 1)
    while half:
        if half <= rank < 2 * half:
            sums[thread] = total
        cuda.syncthreads()
        if rank < half:
            total += sums[thread + (half << spacing)]
        half >>= 1

    if is_inside and rank == 0:
        if len(partials):
            partials[part, matrix, row, column] = total
        else:
            out[matrix, row, column] = total


@recipe
def _kernel(dtype: np.dtype, tile: tuning.Tile) -> KernelSource:
    sums = dtypes.for_arithmetic(dtype)
    arrays = *[dtypes.array(dtype, 3)] * 3, dtypes.array(sums, 4)
    parameters = *arrays, int64, int64, int32, int32, dtypes.scalar(sums), tile
    return KernelSource(dot_each, parameters, tile.threads, tile.resident)


class DotProducts(NamedTuple):
    """That kernel, and the most of `tuning.THIN_TILE` that a product of its may fill."""

    kernel: Kernel
    most_area: tuning.Side

    @staticmethod
    def build(cc: ComputeCapability, dtype: np.dtype, most_area: int) -> "DotProducts":
        """Return it for operands and results of `dtype`."""
        return DotProducts(_kernel(cc, dtype, tuning.DOTS), most_area)

    def suits(self, extents: Extents) -> bool:
        """Tell whether a tile would be mostly padding, or there is nothing to add."""
        _, rows, columns, inner = extents
        short, long = least(rows, columns), greatest(rows, columns)
        area = least(short, tuning.THIN_TILE[0]) * least(long, tuning.THIN_TILE[1])
        return bool((area <= self.most_area) | (inner < 1))

    def order(self, extents: Extents, multiprocessors: int) -> tuple[int, int]:
        """Return the logarithm of the threads that share a result, and the length of a part."""
        matrices, rows, columns, inner = extents
        results, threads = matrices * rows * columns, self.kernel.threads
        most = greatest(threads // results, WARP_SIZE)
        team = shift_for(least(inner // tuning.DOTS.rows, most), threads)
        room = multiprocessors * tuning.DOT_WAVES // blocks_for(results << team, threads)
        parts = least(room, inner // (tuning.DOT_LEAST_TERMS << team))
        return team, part_length(greatest(inner, 1), parts)

    def queue(
        self, call: Call, batch: MatrixBatch, partials: View | None, length: int, team: int
    ) -> None:
        """As `TiledKernel.queue`, in an `order`."""
        if batch.out.shape[1] < batch.out.shape[2]:  # so that neighbours share a row of `a`
            batch, partials = batch.transposed(), partials and swapped(partials)
        results = self.kernel.threads >> team  # of a block
        spacing = shift_for(results, results) if lies_by_columns(batch.a) else 0
        per_part = blocks_for(batch.out.size, results)
        blocks = per_part * (partials.shape[0] if partials else 1)
        partials = partials or View(0, (0,) * 4, None, dtypes.for_arithmetic(batch.out.dtype))
        call.launch(self.kernel, blocks, batch, partials, length, per_part, team, spacing)
