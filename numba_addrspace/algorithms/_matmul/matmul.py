"""`matmul`, with no tensor cores.

A block makes one tile of the product, and each thread keeps its share of that in registers. The
operands come through shared memory in slabs, some elements deep along the inner axis, which are
copied ahead of the arithmetic. Both lie there with the inner axis first, whatever their strides, so
the arithmetic is the same for all layouts, and reads nothing but 16-byte vectors.
"""

import math
from typing import Any

import numpy as np
from numba import cuda, int32, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._plan.plans import (
    Architectures,
    Plan,
    architecture,
    blocks_for,
    maker,
    plain_function,
    remembered,
)
from numba_addrspace.algorithms._tuning import Product
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.cache.recipes import Source, recipe
from numba_addrspace.runtime.launch.calls import Call, survey
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.hardware import VECTOR_BYTES, WARP_SIZE


@device
def _has_vectors(matrix: Any) -> bool:
    """Tell whether each row is packed and aligned."""
    is_aligned = (matrix.ctypes.data | matrix.strides[0]) & VECTOR_BYTES - 1 == 0
    return is_aligned & (matrix.strides[1] == matrix.itemsize)


def _fetching(side: int, depth: int, threads: int, width: int) -> tuple[Any, Any]:
    """Return the device functions by which a block copies `operand[:, first:]` to its slabs."""
    across = threads // depth  # the threads that share a row

    @device
    def begin(slabs: Any, operand: Any, first: int) -> Any:
        """Return a thread's course: both arrays from its first element on, and how to copy."""
        thread, part = cuda.threadIdx.x, operand[:, first:]
        is_full = part.shape[1] >= side
        is_wide = is_full & _has_vectors(part)
        row, column = thread // across, thread % across * (width if is_wide else 1)
        if not is_wide and abs(part.strides[0]) < abs(part.strides[1]):
            # Then 8 neighbours read down a column. With 4 columns, a warp writes to all banks.
            row, column = thread % 8 + thread // (8 * across) * 8, thread // 8 % across
        whole_slabs_end = part.shape[0] // depth * depth if is_full else 0
        return slabs[:, row, column:], part[row:, column:], whole_slabs_end, is_wide

    @device
    def fetch(course: Any, stage: int, k: int) -> None:
        """Start to copy the slab that begins at `k`. Past the operand's edges go zeros."""
        slabs, part, whole_slabs_end, is_wide = course
        if k >= whole_slabs_end:
            for i in nas.unroll(range(0, side, across), 1):
                at = i // (across * width) * across * width + i // across % width if is_wide else i
                if k < part.shape[0] and at < part.shape[1]:
                    nas.load_async(slabs, (stage, at), part, (k, at))
                else:
                    slabs[stage, at] = 0
        elif is_wide:
            to = nas.aligned(slabs, VECTOR_BYTES, False, rows=True)
            of = nas.aligned(part, VECTOR_BYTES, False, rows=True)
            for i in nas.unroll(range(0, side, across * width)):
                nas.load_async(to, (stage, i), of, (k, i), width)
        else:
            for i in nas.unroll(range(0, side, across)):
                nas.load_async(slabs, (stage, i), part, (k, i))

    return begin, fetch


def _reading(length: int, lanes: int, width: int) -> Any:
    """Return a device function that reads a thread's part of a slab's row. Lanes take turns."""

    @device
    def read(part: Any, slab: Any, k: int, first: int) -> None:
        for i in nas.unroll(range(0, length, width)):
            vector = nas.load(slab, (k, first + i * lanes), width)
            for j in nas.unroll(range(width)):
                part[i + j] = vector[j]

    return read


_VECTOR_AT = {
    2: device(lambda items, i: (items[i], items[i + 1])),
    4: device(lambda items, i: (items[i], items[i + 1], items[i + 2], items[i + 3])),
}


@recipe
def _kernel(dtype: np.dtype, shape: Product) -> Source:
    element, width = dtypes.scalar(dtype), VECTOR_BYTES // dtype.itemsize
    (rows, columns), (own_rows, own_columns) = shape.tile, shape.share
    threads, depth, stages = shape.threads, shape.depth, shape.stages
    fetching = {side: _fetching(side, depth, threads, width) for side in shape.tile}
    (begin_a, fetch_a), (begin_b, fetch_b) = fetching[rows], fetching[columns]
    down, across = shape.lanes, WARP_SIZE // shape.lanes  # how a warp's lanes lie in its part
    warps_across, vector_at = columns // (across * own_columns), _VECTOR_AT[width]
    read_a, read_b = _reading(own_rows, down, width), _reading(own_columns, across, width)

    @device
    def multiply(sums: Any, a_part: Any, b_part: Any) -> None:
        """Add an outer product. In serpentine order, each term shares a factor with the last."""
        for i in nas.unroll(range(own_rows)):
            for n in nas.unroll(range(own_columns)):
                j = own_columns - 1 - n if i % 2 else n
                sums[i, j] += a_part[i] * b_part[j]

    @device
    def write(part: Any, sums: Any, row: int, column: int, skipped: tuple[int, int]) -> None:
        """Store a thread's sums in `part`, but for its first `skipped` rows and columns."""
        height, length = int32(min(part.shape[0], rows)), int32(min(part.shape[1], columns))
        is_wide = _has_vectors(part) & (length == columns) & (skipped[1] == 0)
        for i in nas.unroll(range(own_rows)):
            y = row + i // width * width * down + i % width
            if (skipped[0] <= y) & (y < height):
                if is_wide:
                    wide = nas.aligned(part[y], VECTOR_BYTES, False, rows=True)
                    for j in nas.unroll(range(0, own_columns, width)):
                        nas.store(wide, int64(column) + j * across, vector_at(sums[i], j))
                else:
                    for j in nas.unroll(range(own_columns)):
                        x = column + j // width * width * across + j % width
                        if (skipped[1] <= x) & (x < length):
                            part[y, x] = sums[i, j]

    def matmul(a: Any, b: Any, out: Any) -> None:
        """`a` is transposed, so both operands have the inner axis first."""
        # The padding spreads the elements of a column over the banks.
        a_slabs = nas.shared.array((stages, depth, rows + width), element, alignment=16)
        b_slabs = nas.shared.array((stages, depth, columns + width), element, alignment=16)
        a_parts = nas.local.array((2, own_rows), element)
        b_parts = nas.local.array((2, own_columns), element)
        sums = nas.local.array((own_rows, own_columns), element)

        # A tile that would stick out moves back, and then leaves the overlap to its neighbour.
        tiles_across = int32((out.shape[1] + columns - 1) // columns)
        top = int64(cuda.blockIdx.x // tiles_across) * rows
        left = int64(cuda.blockIdx.x % tiles_across) * columns
        y, x = max(min(top, out.shape[0] - rows), 0), max(min(left, out.shape[1] - columns), 0)
        warp, lane = cuda.threadIdx.x // WARP_SIZE, cuda.threadIdx.x % WARP_SIZE
        row = warp // warps_across * down * own_rows + lane // across * width
        column = warp % warps_across * across * own_columns + lane % across * width

        # Fill the pipeline.
        a_course, b_course = begin_a(a_slabs, a, y), begin_b(b_slabs, b, x)
        for stage in nas.unroll(range(stages - 1), 1):
            fetch_a(a_course, stage, int64(stage * depth))
            fetch_b(b_course, stage, int64(stage * depth))
            nas.block.commit()
        nas.fill(sums, 0)
        nas.block.wait(stages - 2)
        read_a(a_parts[0], a_slabs[0], int32(0), row)
        read_b(b_parts[0], b_slabs[0], int32(0), column)

        # Each step reads the next one's parts before it multiplies its own.
        stage, free = 0, stages - 1
        for first in nas.unroll(range(0, a.shape[0], depth), 1):
            fetch_a(a_course, free, first + (stages - 1) * depth)
            fetch_b(b_course, free, first + (stages - 1) * depth)
            nas.block.commit()
            for k in nas.unroll(range(1, depth)):
                read_a(a_parts[k % 2], a_slabs[stage], k, row)
                read_b(b_parts[k % 2], b_slabs[stage], k, column)
                multiply(sums, a_parts[1 - k % 2], b_parts[1 - k % 2])
            nas.block.wait(stages - 2)
            stage, free = 0 if stage == stages - 1 else stage + 1, stage
            read_a(a_parts[0], a_slabs[stage], int32(0), row)
            read_b(b_parts[0], b_slabs[stage], int32(0), column)
            multiply(sums, a_parts[1], b_parts[1])

        write(out[y:, x:], sums, row, column, (int32(top - y), int32(left - x)))

    return Source(matmul, (dtypes.array(dtype, 2),) * 3, threads, shape.resident, lto=False)


@storable("matmul")
class Matmul(Plan):
    """`plan(a, b, *, out=None, stream=None)`"""

    dtype: np.dtype
    result_dtype: np.dtype
    _shapes: tuple[Product, ...]
    _kernels: tuple[Kernel, ...]

    _names = "a", "b", "out"

    def __post_init__(self) -> None:
        if not 0 < len(self._shapes) == len(self._kernels):
            raise ValueError("a product must have some shapes of tile, and a kernel for each")

    def __call__(self, a: Any, b: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (a, b, out))[-1]

    def _queue(self, call: Call, a: Any, b: Any, out: Any) -> None:
        left, right = call.reads("a", a, self.dtype), call.reads("b", b, self.dtype)
        if (len(left.shape), len(right.shape)) != (2, 2) or left.shape[1] != right.shape[0]:
            problem = "`a` and `b` must have shapes (M, K) and (K, N)"
            raise ValueError(f"{problem}, and have {left.shape} and {right.shape}")
        extents = left.shape[0], right.shape[1]
        target = call.writes("out", out, self.dtype, extents)
        if target.shape != extents:
            raise ValueError(f"`out` must have the shape {extents}, and has {target.shape}")

        left = left.with_axes((1, 0))
        if abs(target.strides[0]) < abs(target.strides[1]):  # make its transpose, along the rows
            left, right, target = right, left, target.with_axes((1, 0))
        if target.size:
            shape = min(
                self._shapes, key=lambda s: _duration(s, target, call.device.multiprocessors)
            )
            kernel = self._kernels[self._shapes.index(shape)]
            call.launch(kernel, _tiles(shape, target), left, right, target)


def _tiles(shape: Product, out: View) -> int:
    return math.prod(map(blocks_for, out.shape, shape.tile))


def _duration(shape: Product, out: View, multiprocessors: int) -> int:
    """Return the time of the busiest multiprocessor, in no particular unit."""
    waves = blocks_for(_tiles(shape, out), multiprocessors)
    return waves * round(math.prod(shape.tile) / shape.speed)


@maker
def make_matmul(dtype: Any, *, cc: Architectures = None) -> Matmul:
    """Compile `matmul` for matrices of `dtype`."""
    if (dtype := dtypes.checked(dtype)) not in (dtypes.FLOAT32, dtypes.FLOAT64):
        raise TypeError(f"matmul takes float32 or float64, not {dtype}")
    shapes = tuple(tuning.products(cc := architecture(cc), dtype))
    return Matmul(dtype, dtype, shapes, tuple(_kernel(cc, dtype, shape) for shape in shapes))


@plain_function
def matmul(a: Any, b: Any, *, out: Any = None, stream: Any = None) -> Any:
    """Return the product of two matrices of one dtype."""
    cc, (left, _) = survey(stream, a=a, b=b)
    return remembered(make_matmul, left.dtype, cc=cc)(a, b, out=out, stream=stream)
