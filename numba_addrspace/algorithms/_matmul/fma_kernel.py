"""The tiled product by fused multiply-adds, with no tensor cores.

A block makes one tile of the product, and each thread keeps its share of that in registers. The
operands come through shared memory in slabs, some elements deep along the inner axis, which are
copied ahead of the arithmetic. Both lie there with the inner axis first, whatever their strides, so
the arithmetic is the same for all layouts, and reads nothing but 16-byte vectors.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda, int32, int64, uint32

from numba_addrspace import device as nas
from numba_addrspace.algorithms._matmul.batching import MatrixBatch
from numba_addrspace.algorithms._matmul.partial_sums import vector_at
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._plan.plans import ComputeCapability, blocks_for
from numba_addrspace.algorithms._tile.intake import with_extent
from numba_addrspace.algorithms._tile.tile_io import Array, Items
from numba_addrspace.algorithms._tuning import Pace, Product
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.types.hardware import VECTOR_BYTES, WARP_SIZE


@device
def _has_vectors(matrix: Array) -> bool:
    """Tell whether each row is packed and aligned."""
    is_aligned = (matrix.ctypes.data | matrix.strides[0]) & VECTOR_BYTES - 1 == 0
    return is_aligned & (matrix.strides[1] == matrix.itemsize)


@device
def _plan_copies(
    slabs: Array, part: Array, inner: int, SIDE: constexpr, TEAM: constexpr, WIDTH: constexpr
) -> Any:
    """Return a thread's route from `part[:inner]` to the slabs. A `TEAM` copies each row.

    That is both arrays from its first element on, its row among `inner`, where whole slabs end, and
    if vectors can move. To slice by `inner` would have ptxas repeat the clamps in the main loop.
    """
    thread, depth = cuda.threadIdx.x, slabs.shape[1]
    is_full = part.shape[1] >= SIDE
    is_wide = is_full & _has_vectors(part)
    row, column = thread // TEAM, thread % TEAM * (WIDTH if is_wide else 1)
    if not is_wide and abs(part.strides[0]) < abs(part.strides[1]):
        # Then 8 neighbours read down a column. With 4 columns, a warp writes to all banks.
        row, column = thread % 8 + thread // (8 * TEAM) * 8, thread // 8 % TEAM
    whole_slabs_end = inner // depth * depth if is_full else 0
    return slabs[:, row, column:], part[row:, column:], (row, inner), whole_slabs_end, is_wide


@device
def _copy_slab(
    route: Any, stage: int, k: int, SIDE: constexpr, TEAM: constexpr, WIDTH: constexpr
) -> None:
    """Start the `cp.async` of the slab that begins at `k`. Past the operand's edges go zeros."""
    slabs, part, (row, inner), whole_slabs_end, is_wide = route
    if k >= whole_slabs_end:
        for i in nas.unroll(range(0, SIDE, TEAM), 1):
            at = i // (TEAM * WIDTH) * TEAM * WIDTH + i // TEAM % WIDTH if is_wide else i
            if k + row < inner and at < part.shape[1]:
                nas.load_async(slabs, (stage, at), part, (k, at))
            else:
                slabs[stage, at] = 0
    elif is_wide:
        to = nas.aligned(slabs, VECTOR_BYTES, False, rows=True)
        of = nas.aligned(part, VECTOR_BYTES, False, rows=True)
        for i in nas.unroll(range(0, SIDE, TEAM * WIDTH)):
            nas.load_async(to, (stage, i), of, (k, i), WIDTH)
    else:
        for i in nas.unroll(range(0, SIDE, TEAM)):
            nas.load_async(slabs, (stage, i), part, (k, i))


@device
def _load_fragment(
    fragment: Items, slab: Array, k: int, first: int, LANES: constexpr, WIDTH: constexpr
) -> None:
    """Read a thread's part of a slab's row. `LANES` lanes take turns, a vector each."""
    for i in nas.unroll(range(0, len(fragment), WIDTH)):
        vector = nas.load(slab, (k, first + i * LANES), WIDTH)
        for j in nas.unroll(range(WIDTH)):
            fragment[i + j] = vector[j]


@device
def _accumulate(sums: Items, a_fragment: Items, b_fragment: Items) -> None:
    """Add an outer product. In serpentine order, each term shares a factor with the last."""
    rows, columns = sums.shape
    for i in nas.unroll(range(rows)):
        for n in nas.unroll(range(columns)):
            j = columns - 1 - n if i % 2 else n
            sums[i, j] += a_fragment[i] * b_fragment[j]


@device
def _store_sums(
    part: Array, sums: Items, where: Any, TILE: constexpr, DOWN: constexpr, WIDTH: constexpr
) -> None:
    """`where` is a thread's first row and column in `part`, and how many of each to skip."""
    (row, column), skipped = where
    height, length = int32(min(part.shape[0], TILE[0])), int32(min(part.shape[1], TILE[1]))
    is_wide = _has_vectors(part) & (length == int32(TILE[1])) & (skipped[1] == 0)
    own_rows, own_columns, across = int32(len(sums)), int32(sums.shape[1]), WARP_SIZE // DOWN
    for i in nas.unroll(range(own_rows)):
        y = row + i // WIDTH * WIDTH * DOWN + i % WIDTH
        if (skipped[0] <= y) & (y < height):
            if is_wide:
                wide = nas.aligned(part[y], VECTOR_BYTES, False, rows=True)
                for j in nas.unroll(range(0, own_columns, WIDTH)):
                    nas.store(wide, int64(column) + j * across, vector_at(sums[i], j, WIDTH))
            else:
                for j in nas.unroll(range(own_columns)):
                    x = column + j // WIDTH * WIDTH * across + j % WIDTH
                    if (skipped[1] <= x) & (x < length):
                        part[y, x] = sums[i, j]


@device
def _find_tile(out: Array, TILE: constexpr) -> tuple[int, int, int, int]:
    """Return this block's part of the inner axis, its matrix, and its first row and column."""
    _, matrices, rows, columns = out.shape
    down, across = (rows + TILE[0] - 1) // TILE[0], (columns + TILE[1] - 1) // TILE[1]
    index, left = _divided(cuda.blockIdx.x, across)
    index, top = _divided(index, down)
    part, matrix = _divided(index, matrices)
    return part, matrix, top * TILE[0], left * TILE[1]


@device
def _divided(index: int, extent: int) -> tuple[int, int]:
    """`divmod` in 32 bits, which hold any count of blocks."""
    quotient = uint32(index) // uint32(extent)
    return int64(quotient), int64(uint32(index - quotient * extent))


def multiply(
    a: Array, b: Array, out: Array, length: int, ITEM: constexpr, WIDTH: constexpr,
    TILE: constexpr, SHARE: constexpr, DOWN: constexpr, DEPTH: constexpr, STAGES: constexpr,
) -> None:  # fmt: skip
    """Both operands are (batch, K, side). `out[n]` gets the sums over the nth `length` of K."""
    (rows, columns), across = TILE, WARP_SIZE // DOWN  # how a warp's lanes lie in its part
    team = rows // SHARE[0] * columns // SHARE[1] // DEPTH
    # The padding spreads the elements of a column over the banks.
    a_slabs = nas.shared.array((STAGES, DEPTH, rows + WIDTH), ITEM, alignment=16)
    b_slabs = nas.shared.array((STAGES, DEPTH, columns + WIDTH), ITEM, alignment=16)
    a_fragments = nas.local.array((2, SHARE[0]), ITEM)
    b_fragments = nas.local.array((2, SHARE[1]), ITEM)
    sums = nas.local.array(SHARE, ITEM)

    # Find the tile. One that would stick out moves back, and leaves the overlap to its neighbour.
    part, matrix, top, left = _find_tile(out, TILE)
    y, x = max(min(top, out.shape[2] - rows), 0), max(min(left, out.shape[3] - columns), 0)
    start = part * length
    inner = min(length, a.shape[1] - start)
    warp, lane = cuda.threadIdx.x // WARP_SIZE, cuda.threadIdx.x % WARP_SIZE
    warps_across = int32(columns // (across * SHARE[1]))
    row = warp // warps_across * int32(DOWN * SHARE[0]) + lane // across * WIDTH
    column = warp % warps_across * int32(across * SHARE[1]) + lane % across * WIDTH

    # Prologue: fill the pipeline.
    a_route = _plan_copies(a_slabs, a[matrix, start:, y:], inner, rows, team, WIDTH)
    b_route = _plan_copies(b_slabs, b[matrix, start:, x:], inner, columns, team, WIDTH)
    for stage in nas.unroll(range(STAGES - 1), 1):
        _copy_slab(a_route, stage, int64(stage * DEPTH), rows, team, WIDTH)
        _copy_slab(b_route, stage, int64(stage * DEPTH), columns, team, WIDTH)
        nas.block.commit()
    nas.fill(sums, 0)
    nas.block.wait(STAGES - 2)
    _load_fragment(a_fragments[0], a_slabs[0], int32(0), row, DOWN, WIDTH)
    _load_fragment(b_fragments[0], b_slabs[0], int32(0), column, across, WIDTH)

    # Main loop: each step loads the next one's fragments before it multiplies its own.
    stage, free = 0, STAGES - 1
    for first in nas.unroll(range(0, inner, DEPTH), 1):
        _copy_slab(a_route, free, first + (STAGES - 1) * DEPTH, rows, team, WIDTH)
        _copy_slab(b_route, free, first + (STAGES - 1) * DEPTH, columns, team, WIDTH)
        nas.block.commit()
        for k in nas.unroll(range(1, DEPTH)):
            _load_fragment(a_fragments[k % 2], a_slabs[stage], k, row, DOWN, WIDTH)
            _load_fragment(b_fragments[k % 2], b_slabs[stage], k, column, across, WIDTH)
            _accumulate(sums, a_fragments[1 - k % 2], b_fragments[1 - k % 2])
        nas.block.wait(STAGES - 2)
        stage, free = 0 if stage == STAGES - 1 else stage + 1, stage
        _load_fragment(a_fragments[0], a_slabs[stage], int32(0), row, DOWN, WIDTH)
        _load_fragment(b_fragments[0], b_slabs[stage], int32(0), column, across, WIDTH)
        _accumulate(sums, a_fragments[1], b_fragments[1])

    # Epilogue.
    skipped = int32(top - y), int32(left - x)
    _store_sums(out[part, matrix, y:, x:], sums, ((row, column), skipped), TILE, DOWN, WIDTH)


@recipe
def _kernel(dtype: np.dtype, shape: Product) -> KernelSource:
    arrays = dtypes.array(dtype, 3), dtypes.array(dtype, 3), dtypes.array(dtype, 4)
    sizes = VECTOR_BYTES // dtype.itemsize, shape.tile, shape.share, shape.lanes, shape.depth
    parameters = *arrays, int64, dtypes.scalar(dtype), *sizes, shape.stages
    return KernelSource(multiply, parameters, shape.threads, shape.resident, lto=False)


class FmaKernel(NamedTuple):
    """A `TiledKernel` whose operands, sums and results all have one dtype, and any strides."""

    kernel: Kernel
    pace: Pace

    @staticmethod
    def build(cc: ComputeCapability, dtype: np.dtype, shape: Product, pace: Pace) -> "FmaKernel":
        """Return the kernel for float32 or float64."""
        return FmaKernel(_kernel(cc, dtype, shape), pace)

    def can_write(self, out: View) -> bool:
        """See `TiledKernel`."""
        return out.dtype in (dtypes.FLOAT32, dtypes.FLOAT64)

    def queue(self, call: Call, batch: MatrixBatch, partials: View | None, length: int) -> None:
        """See `TiledKernel`."""
        a, b, out = batch
        target = partials or with_extent(out, 0)
        parts, matrices, rows, columns = target.shape
        tiles = blocks_for(rows, self.pace.tile[0]) * blocks_for(columns, self.pace.tile[1])
        blocks = parts * matrices * tiles
        call.launch(self.kernel, blocks, a.with_axes((0, 2, 1)), b, target, length)
