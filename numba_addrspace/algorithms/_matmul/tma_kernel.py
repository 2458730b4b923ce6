"""The product on Hopper: a persistent, warp-specialised kernel, fed by TMA.

One thread of a block fetches slabs of the operands into a ring, and runs ahead into the next tile
while the other warpgroups still store the last. The blocks of a cluster take tiles one below
another, so each fetches a part of their common slab of `b`, and multicasts it.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda, int32

from numba_addrspace import device as nas
from numba_addrspace.algorithms._matmul.batching import MatrixBatch, lies_by_columns, swapped
from numba_addrspace.algorithms._matmul.schedules import least
from numba_addrspace.algorithms._matmul.tensor_tiles import (
    LAYOUTS,
    SharedTiles,
    Tensor,
    oriented,
    stored_shape,
    tile_numbered,
)
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._plan.plans import ComputeCapability, blocks_for
from numba_addrspace.algorithms._tile.intake import with_extent
from numba_addrspace.algorithms._tile.tile_io import Array
from numba_addrspace.algorithms._tuning import ClusterSize, Pace, TensorProduct
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.tensor_maps import is_mappable
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.types.tensor.fragments import WARPGROUP_SIZE
from numba_addrspace.types.tensor.map_types import TensorMapType

BY_TMA, TO_OUT, TO_PARTIALS = range(3)  # the ways in which a tile can leave
BOX = 64  # the columns that leave at a time


@device
def _job(number: int, counts: Any, inner: int, length: int, SHAPE: constexpr) -> Any:
    """Return a job's part and matrix, this block's corner, and its steps along the inner axis."""
    matrices, down, across = counts
    batch, tile = divmod(number, down * across)
    part, matrix = divmod(batch, matrices)
    row, column = tile_numbered(tile, down, across, SHAPE.raster)
    row = row * SHAPE.cluster + (nas.cluster.rank() if SHAPE.cluster > 1 else 0)
    steps = (min(inner - part * length, length) - 1) // SHAPE.depth + 1
    return part, matrix, row * SHAPE.tile[0], column * SHAPE.tile[1], steps


@device
def _fetch(
    slab: SharedTiles, operand: Tensor, at: Any, landed: Any, TURNED: constexpr, BLOCKS: constexpr
) -> None:
    """Start this block's part of a slab. A map of one matrix serves the whole batch."""
    matrix, row, column = min(at[0], operand.shape[0] - 1), at[1 + TURNED], at[2 - TURNED]
    if BLOCKS == 1:
        nas.tma.load(slab, operand, (matrix, row, column), landed)
    else:
        rank = nas.cluster.rank()
        corner = matrix, row + rank * operand.box[1], column
        nas.tma.load(slab.rows(rank, operand.box[1]), operand, corner, landed, (1 << BLOCKS) - 1)


def multiply(
    a: Tensor, b: Tensor, mapped: Tensor, out: Array, partials: Array, way: int, length: int,
    SHAPE: constexpr, A_TURNED: constexpr, B_TURNED: constexpr, A_SLABS: constexpr,
    B_SLABS: constexpr, SHARE: constexpr,
) -> None:  # fmt: skip
    """An operand that is `TURNED` is mapped by its transpose. `mapped` is `out`, for `BY_TMA`.

    In float64 the sums have the dtype of `out`, so `partials` can stand for that.
    """
    consumers = SHAPE.groups[0] * SHAPE.groups[1]
    a_slabs, b_slabs = nas.shared.tile(A_SLABS, a.dtype), nas.shared.tile(B_SLABS, a.dtype)
    ring = nas.shared.ring(SHAPE.stages, 4 * consumers, SHAPE.cluster)

    matrices, inner = int32(len(out)), a.shape[2 - A_TURNED]
    down = int32((out.shape[1] - 1) // (SHAPE.tile[0] * SHAPE.cluster) + 1)
    counts = matrices, down, int32((out.shape[2] - 1) // SHAPE.tile[1] + 1)
    total = ((inner - 1) // length + 1) * matrices * down * counts[2]
    jobs = range(cuda.blockIdx.x // SHAPE.cluster, total, cuda.gridDim.x // SHAPE.cluster)
    group, n = nas.warpgroup.index(), 0

    if group == consumers:
        if SHAPE.budgets:
            nas.warpgroup.registers(SHAPE.budgets[0])
        if cuda.threadIdx.x == consumers * WARPGROUP_SIZE:
            for job in jobs:
                part, matrix, y, x, steps = _job(job, counts, inner, length, SHAPE)
                for step in nas.unroll(range(steps), 1):
                    k = part * length + step * SHAPE.depth
                    s, landed = ring.acquire(n, a_slabs[0].nbytes + b_slabs[0].nbytes)
                    _fetch(a_slabs[s], a, (matrix, y, k), landed, A_TURNED, 1)
                    _fetch(b_slabs[s], b, (matrix, k, x), landed, B_TURNED, SHAPE.cluster)
                    n += 1
    else:
        if SHAPE.budgets:
            nas.warpgroup.registers(SHAPE.budgets[1], consumers)
        i, j = divmod(group, SHAPE.groups[1])
        for job in jobs:
            part, matrix, y, x, steps = _job(job, counts, inner, length, SHAPE)
            sums = nas.fragment.zeros(SHARE, partials.dtype)
            for step in nas.unroll(range(steps), 1):
                s = ring.wait(n)
                left = oriented(a_slabs[s], A_TURNED).rows(i, SHARE[0])
                sums = nas.mma(left, oriented(b_slabs[s], B_TURNED).columns(j, SHARE[1]), sums)
                nas.warpgroup.wait(1)
                if step > 0:
                    ring.release(n - 1)
                n += 1
            sums = sums.wait()
            ring.release(n - 1)

            y, x = y + i * SHARE[0], x + j * SHARE[1]
            if not SHAPE.outboxes or way == TO_PARTIALS:
                nas.fragment.store(partials[part, matrix, y:, x:], sums)
            elif way == TO_OUT:
                nas.fragment.store(out[matrix, y:, x:], sums)
            else:
                boxes = nas.shared.tile((consumers, SHAPE.outboxes, SHARE[0], BOX), a.dtype)
                nas.tma.store(mapped, (matrix, y, x), sums, boxes[group])
    if SHAPE.cluster > 1:
        nas.cluster.sync()


@recipe
def _kernel(dtype: np.dtype, shape: TensorProduct, a_turned: int, b_turned: int) -> KernelSource:
    item, (rows, columns) = dtypes.scalar(dtype), shape.tile
    a = stored_shape(rows, shape.depth, a_turned)
    b = stored_shape(shape.depth, columns, b_turned)
    share = rows // shape.groups[0], columns // shape.groups[1]
    box = share[0], BOX
    maps = [TensorMapType(item, (1, *x)) for x in (a, (b[0] // shape.cluster, b[1]), box)]
    arrays = dtypes.array(dtype, 3), dtypes.array(dtypes.for_arithmetic(dtype), 4)
    constants = shape, a_turned, b_turned, (shape.stages, *a), (shape.stages, *b), share
    threads = (shape.groups[0] * shape.groups[1] + 1) * WARPGROUP_SIZE
    parameters = *maps, *arrays, int32, int32, *constants
    return KernelSource(multiply, parameters, threads, shape.resident, cluster=shape.cluster)


def _as_mapped(view: View, is_turned: bool) -> View:
    stored = swapped(view) if is_turned else view
    matrices = stored.shape[0] if stored.strides[0] else 1
    return View(stored.pointer, (matrices, *stored.shape[1:]), stored.strides, stored.dtype)


class TmaKernel(NamedTuple):
    """A `TiledKernel` for operands that the `Realigner` has passed, in each of the `LAYOUTS`."""

    kernels: tuple[Kernel, Kernel, Kernel, Kernel]
    pace: Pace
    cluster: ClusterSize

    @staticmethod
    def build(
        cc: ComputeCapability, dtype: np.dtype, shape: TensorProduct, pace: Pace
    ) -> "TmaKernel":
        """Return the kernels for halves or float64."""
        kernels: Any = tuple(_kernel(cc, dtype, shape, *layout) for layout in LAYOUTS)
        return TmaKernel(kernels, pace, shape.cluster)

    def can_write(self, out: View) -> bool:
        """See `TiledKernel`."""
        return True

    def queue(self, call: Call, batch: MatrixBatch, partials: View | None, length: int) -> None:
        """See `TiledKernel`."""
        turned = bool(lies_by_columns(batch.a)), bool(lies_by_columns(batch.b))
        kernel, out = self.kernels[LAYOUTS.index(turned)], batch.out
        a, b = map(_as_mapped, batch[:2], turned)
        way = TO_PARTIALS if partials else BY_TMA if is_mappable(out) else TO_OUT
        target = partials or with_extent(out, 0)

        (rows, columns), (parts, matrices, *sides) = self.pace.tile, target.shape
        tiles = blocks_for(sides[0], rows * self.cluster) * blocks_for(sides[1], columns)
        clusters = least(parts * matrices * tiles, call.device.resident_clusters(kernel))
        mapped, length = out if way == BY_TMA else a, least(length, batch.extents.inner)
        call.launch(kernel, clusters * self.cluster, a, b, mapped, out, target, way, length)
