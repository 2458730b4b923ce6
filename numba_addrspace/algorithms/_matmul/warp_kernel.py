"""The product on other GPUs from sm_80: `mma.sync`, behind a multistage pipeline of `cp.async`."""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda, int32, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms._matmul.batching import MatrixBatch, lies_by_columns
from numba_addrspace.algorithms._matmul.tensor_tiles import (
    LAYOUTS,
    oriented,
    stored_shape,
    tile_numbered,
)
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.plans import ComputeCapability, blocks_for
from numba_addrspace.algorithms._tile.intake import with_extent
from numba_addrspace.algorithms._tile.tile_io import Array
from numba_addrspace.algorithms._tuning import Pace, TensorProduct
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.types.hardware import WARP_SIZE


def multiply(
    a: Array, b: Array, out: Array, partials: Array, is_split: bool, length: int,
    SHAPE: constexpr, A_TURNED: constexpr, B_TURNED: constexpr, A_SLABS: constexpr,
    B_SLABS: constexpr, SHARE: constexpr,
) -> None:  # fmt: skip
    """A block makes one tile of one part, and each warp has a `SHARE` of that."""
    threads = SHAPE.groups[0] * SHAPE.groups[1] * WARP_SIZE
    a_slabs, b_slabs = nas.shared.tile(A_SLABS, a.dtype), nas.shared.tile(B_SLABS, a.dtype)
    down = int32((out.shape[1] - 1) // SHAPE.tile[0] + 1)
    across = int32((out.shape[2] - 1) // SHAPE.tile[1] + 1)
    batch, tile = divmod(cuda.blockIdx.x, down * across)
    part, matrix = divmod(batch, int32(len(out)))
    row, column = tile_numbered(tile, down, across, SHAPE.raster)
    y, x, first = int64(row) * SHAPE.tile[0], int64(column) * SHAPE.tile[1], part * length
    left, right = a[matrix, y:, first : first + length], b[matrix, first : first + length, x:]
    i, j = divmod(cuda.threadIdx.x // WARP_SIZE, SHAPE.groups[1])

    # Each step fetches one slab, and multiplies the one that was fetched `ahead` steps before.
    sums, ahead = nas.fragment.zeros(SHARE, partials.dtype, "warp"), SHAPE.stages - 1
    free, ready = 0, 1
    for k in nas.unroll(range(0, len(right) + ahead * SHAPE.depth, SHAPE.depth), 1):
        if k < len(right):
            nas.block.load_async(oriented(a_slabs[free], A_TURNED), left[:, k:], threads=threads)
            nas.block.load_async(oriented(b_slabs[free], B_TURNED), right[k:], threads=threads)
        nas.block.commit()
        if k >= ahead * SHAPE.depth:
            band = oriented(a_slabs[ready], A_TURNED).rows(i, SHARE[0])
            sums = nas.mma(band, oriented(b_slabs[ready], B_TURNED).columns(j, SHARE[1]), sums)
        nas.block.wait(SHAPE.stages - 2)
        free, ready = ready, 0 if ready == ahead else ready + 1

    y, x = y + i * SHARE[0], x + j * SHARE[1]
    if is_split:
        nas.fragment.store(partials[part, matrix, y:, x:], sums)
    else:
        nas.fragment.store(out[matrix, y:, x:], sums)


@recipe
def _kernel(dtype: np.dtype, shape: TensorProduct, a_turned: int, b_turned: int) -> KernelSource:
    (rows, columns), (down, across) = shape.tile, shape.groups
    a = shape.stages, *stored_shape(rows, shape.depth, a_turned)
    b = shape.stages, *stored_shape(shape.depth, columns, b_turned)
    arrays = *[dtypes.array(dtype, 3)] * 3, dtypes.array(dtypes.for_arithmetic(dtype), 4)
    constants = shape, a_turned, b_turned, a, b, (rows // down, columns // across)
    parameters = *arrays, dtypes.scalar(np.dtype(bool)), int64, *constants
    return KernelSource(multiply, parameters, down * across * WARP_SIZE, shape.resident)


class WarpKernel(NamedTuple):
    """A `TiledKernel` for operands that the `Realigner` has passed, in each of the `LAYOUTS`."""

    kernels: tuple[Kernel, Kernel, Kernel, Kernel]
    pace: Pace

    @staticmethod
    def build(
        cc: ComputeCapability, dtype: np.dtype, shape: TensorProduct, pace: Pace
    ) -> "WarpKernel":
        """Return the kernels for halves or float64."""
        kernels: Any = tuple(_kernel(cc, dtype, shape, *layout) for layout in LAYOUTS)
        return WarpKernel(kernels, pace)

    def can_write(self, out: View) -> bool:
        """See `TiledKernel`."""
        return True

    def queue(self, call: Call, batch: MatrixBatch, partials: View | None, length: int) -> None:
        """See `TiledKernel`."""
        turned = bool(lies_by_columns(batch.a)), bool(lies_by_columns(batch.b))
        target = partials or with_extent(batch.out, 0)
        parts, matrices, rows, columns = target.shape
        tiles = blocks_for(rows, self.pace.tile[0]) * blocks_for(columns, self.pace.tile[1])
        kernel = self.kernels[LAYOUTS.index(turned)]
        call.launch(kernel, parts * matrices * tiles, *batch, target, bool(partials), length)
