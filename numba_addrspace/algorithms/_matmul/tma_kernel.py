"""The product on Hopper: a persistent, warp-specialised kernel, fed by TMA.

One thread of a block fetches slabs of the operands into a ring, and the other warpgroups multiply
them. Those keep a tile's rounded results in registers, and store a box of them behind each of the
next tile's first products, so the tensor cores never wait for an epilogue. The blocks of a cluster
take tiles one below another, so each fetches a part of their common slab of `b`, and multicasts it.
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
from numba_addrspace.runtime.abi.tensor_maps import has_whole_chunks, is_mappable
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.types.tensor.fragments import WARPGROUP_SIZE
from numba_addrspace.types.tensor.map_types import TensorMapType

BY_TMA, TO_OUT, TO_PARTIALS = range(3)  # the ways in which a tile can leave
BOX = 64  # the columns that leave at a time


@device
def _jobs_of(out: Array, inner: int, length: int, SHAPE: constexpr) -> Any:
    """Return how many jobs there are, and the sizes that `_job` needs. A job is a cluster's."""
    down = int32((out.shape[1] - 1) // (SHAPE.tile[0] * SHAPE.cluster) + 1)
    matrices, across = int32(len(out)), int32((out.shape[2] - 1) // SHAPE.tile[1] + 1)
    parts = (inner - 1) // length + 1
    return parts * matrices * down * across, (matrices, down, across, inner, length)


@device
def _job(number: int, sizes: Any, SHAPE: constexpr) -> Any:
    """Return a job's part and matrix, this block's corner, and its steps along the inner axis."""
    matrices, down, across, inner, length = sizes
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


@device
def _send(out: Tensor, at: Any, results: Any, first: int, stop: int, outbox: SharedTiles) -> None:
    """Store some boxes of a warpgroup's results."""
    for box in nas.unroll(range(first, stop), 1):
        nas.tma.store(out, (at[0], at[1], at[2] + box * BOX), results.columns(box, BOX), outbox)


@device
def _produce(
    ring: Any, slabs: Any, a: Tensor, b: Tensor, jobs: Any, SHAPE: constexpr, TURNED: constexpr
) -> None:
    (a_slabs, b_slabs), (total, sizes), n = slabs, jobs, 0
    for job in range(cuda.blockIdx.x // SHAPE.cluster, total, cuda.gridDim.x // SHAPE.cluster):
        part, matrix, y, x, steps = _job(job, sizes, SHAPE)
        for step in nas.unroll(range(steps), 1):
            k = part * sizes[-1] + step * SHAPE.depth
            s, landed = ring.acquire(n, a_slabs[0].nbytes + b_slabs[0].nbytes)
            _fetch(a_slabs[s], a, (matrix, y, k), landed, TURNED[0], 1)
            _fetch(b_slabs[s], b, (matrix, k, x), landed, TURNED[1], SHAPE.cluster)
            n += 1
    # The peers signal this block until they have released every stage. To wait for that is quicker
    # than the cluster's barrier, which fences all memory.
    for last in range(SHAPE.stages if SHAPE.cluster > 1 else 0):
        ring.acquire(n + last, 0)


@device
def _consume(
    ring: Any, slabs: Any, targets: Any, jobs: Any, group: int,
    SHAPE: constexpr, TURNED: constexpr, SHARE: constexpr, IS_HALF: constexpr,
) -> None:  # fmt: skip
    """In float64 the sums have the dtype of `out`, so `partials` can stand for that."""
    (a_slabs, b_slabs), (mapped, out, partials, way), (total, sizes) = slabs, targets, jobs
    i, j = divmod(group, SHAPE.groups[1])
    if IS_HALF:
        outbox = nas.shared.tile((SHAPE.groups[0] * SHAPE.groups[1], SHARE[0], BOX), out.dtype)
    results, corner, unsent, n = nas.fragment.zeros(SHARE, out.dtype), (0, 0, 0), 0, 0
    for job in range(cuda.blockIdx.x // SHAPE.cluster, total, cuda.gridDim.x // SHAPE.cluster):
        # Main loop, behind which the last tile's results leave.
        part, matrix, y, x, steps = _job(job, sizes, SHAPE)
        sums = nas.fragment.zeros(SHARE, partials.dtype)
        for step in nas.unroll(range(steps), 1):
            s = ring.wait(n)
            left = oriented(a_slabs[s], TURNED[0]).rows(i, SHARE[0])
            sums = nas.mma(left, oriented(b_slabs[s], TURNED[1]).columns(j, SHARE[1]), sums)
            nas.warpgroup.wait(1)
            if step > 0:
                ring.release(n - 1)
            if IS_HALF and unsent:
                unsent -= 1
                _send(mapped, corner, results, unsent, unsent + 1, outbox[group])
            n += 1
        sums = sums.wait()
        ring.release(n - 1)
        if IS_HALF:  # there may be fewer steps than boxes
            _send(mapped, corner, results, 0, unsent, outbox[group])

        # Epilogue.
        y, x = y + i * SHARE[0], x + j * SHARE[1]
        if not IS_HALF or way == TO_PARTIALS:
            nas.fragment.store(partials[part, matrix, y:, x:], sums)
            results = nas.fragment.zeros(SHARE, out.dtype)  # which frees their registers
        else:
            results = sums.astype(out.dtype)
            if way == TO_OUT:
                nas.fragment.store(out[matrix, y:, x:], results)
        corner, unsent = (matrix, y, x), SHARE[1] // BOX if way == BY_TMA else 0
    if IS_HALF:
        _send(mapped, corner, results, 0, unsent, outbox[group])


def multiply(
    a: Tensor, b: Tensor, mapped: Tensor, out: Array, partials: Array, way: int, length: int,
    SHAPE: constexpr, TURNED: constexpr, A_SLABS: constexpr, B_SLABS: constexpr, SHARE: constexpr,
    IS_HALF: constexpr,
) -> None:  # fmt: skip
    """An operand that is `TURNED` is mapped by its transpose. `mapped` is `out`, for `BY_TMA`."""
    group, consumers = nas.warpgroup.index(), SHAPE.groups[0] * SHAPE.groups[1]
    slabs = nas.shared.tile(A_SLABS, a.dtype), nas.shared.tile(B_SLABS, a.dtype)
    ring = nas.shared.ring(SHAPE.stages, 4 * consumers, SHAPE.cluster)
    jobs = _jobs_of(out, a.shape[2 - TURNED[0]], length, SHAPE)
    if group == consumers:
        if SHAPE.budgets:
            nas.warpgroup.registers(SHAPE.budgets[0])
        if cuda.threadIdx.x == consumers * WARPGROUP_SIZE:
            _produce(ring, slabs, a, b, jobs, SHAPE, TURNED)
    else:
        if SHAPE.budgets:
            nas.warpgroup.registers(SHAPE.budgets[1], consumers)
        _consume(
            ring, slabs, (mapped, out, partials, way), jobs, group, SHAPE, TURNED, SHARE, IS_HALF
        )


@recipe
def _kernel(dtype: np.dtype, shape: TensorProduct, a_turned: int, b_turned: int) -> KernelSource:
    item, (rows, columns) = dtypes.scalar(dtype), shape.tile
    a = stored_shape(rows, shape.depth, a_turned)
    b = stored_shape(shape.depth, columns, b_turned)
    share = rows // shape.groups[0], columns // shape.groups[1]
    box = share[0], BOX
    maps = [TensorMapType(item, (1, *x)) for x in (a, (b[0] // shape.cluster, b[1]), box)]
    arrays = dtypes.array(dtype, 3), dtypes.array(dtypes.for_arithmetic(dtype), 4)
    constants = shape, (a_turned, b_turned), (shape.stages, *a), (shape.stages, *b), share
    threads = (shape.groups[0] * shape.groups[1] + 1) * WARPGROUP_SIZE
    parameters = *maps, *arrays, int32, int32, *constants, dtype.itemsize == 2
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
        way = TO_PARTIALS if partials else TO_OUT
        if not partials and is_mappable(out) and has_whole_chunks(out):
            way = BY_TMA
        target = partials or with_extent(out, 0)

        (rows, columns), (parts, matrices, *sides) = self.pace.tile, target.shape
        tiles = blocks_for(sides[0], rows * self.cluster) * blocks_for(sides[1], columns)
        clusters = least(parts * matrices * tiles, call.device.resident_clusters(kernel))
        mapped, length = out if way == BY_TMA else a, least(length, batch.extents.inner)
        call.launch(kernel, clusters * self.cluster, a, b, mapped, out, target, way, length)
