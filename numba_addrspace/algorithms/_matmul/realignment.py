"""Copying an operand into aligned scratch memory, so that TMA can read it, or to convert it."""

from typing import NamedTuple

import numpy as np
from numba import cuda, int32, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._matmul.batching import lies_by_columns, swapped
from numba_addrspace.algorithms._matmul.partial_sums import padded_scratch, vector_at, with_padding
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._plan.plans import ComputeCapability, blocks_for, shift_for
from numba_addrspace.algorithms._tile.tile_io import Array, split
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.types.hardware import CACHE_LINE_BYTES, VECTOR_BYTES, WARP_SIZE


@device
def _copy_runs(
    dst: Array, src: Array, left: int, step: int,
    RUNS: constexpr, WIDTH: constexpr, BYTES: constexpr,
) -> None:  # fmt: skip
    """Load single elements, which L1 gathers from whole sectors, and store vectors.

    `BYTES` are those of a run in `dst`, and of an element in `src`.
    """
    target = nas.aligned(dst, BYTES[0], False, rows=True)
    source = nas.aligned(src, BYTES[1], False, rows=True)
    held, run = nas.local.array((RUNS, WIDTH), src.dtype), nas.local.array(WIDTH, dst.dtype)
    nas.fill(held, 0)
    for i in nas.unroll(range(RUNS)):
        for j in nas.unroll(range(WIDTH)):
            if j < left - i * step:
                held[i, j] = source[int64(i * step) + j]
    for i in nas.unroll(range(RUNS)):
        for j in nas.unroll(range(WIDTH)):
            run[j] = held[i, j]
        if i * step < left:
            nas.store(target, i * step, vector_at(run, 0, WIDTH))


def realign(
    dst: Array, src: Array, pieces: int, shift: int,
    RUNS: constexpr, WIDTH: constexpr, BYTES: constexpr,
) -> None:  # fmt: skip
    """A team of `1 << shift` lanes copies one of a row's `pieces`. `dst` includes its padding."""
    thread, step = int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x, WIDTH << shift
    index, piece = split(thread >> shift, pieces)
    matrix, row = split(index, src.shape[1])
    first = piece * step * RUNS + (thread & (1 << shift) - 1) * WIDTH
    if matrix >= len(src) or first >= src.shape[2]:
        return
    source, target = src[matrix, row, first:], dst[matrix, row, first:]
    left = int32(min(len(source), step * RUNS))
    if source.strides[0] == source.itemsize:
        _copy_runs(target, source, left, step, RUNS, WIDTH, BYTES)
    else:
        for i in nas.unroll(range(RUNS * WIDTH), WIDTH):
            at = i // WIDTH * step + i % WIDTH
            if at < left:
                target[at] = source[at]


@recipe
def _kernel(given: np.dtype, wanted: np.dtype, tile: tuning.Tile) -> KernelSource:
    if given == wanted:
        given = wanted = dtypes.bits_of(given)
    arrays = dtypes.array(wanted, 3), dtypes.array(given, 3)
    sizes = tile.rows, tile.width, (tile.width * wanted.itemsize, given.itemsize)
    return KernelSource(realign, (*arrays, int64, int32, *sizes), tile.threads)


def has_aligned_rows(view: View) -> bool:
    """Tell whether its last axis is packed, and its rows are apart and aligned as TMA needs.

    The batch's stride may be 0. No other may, and none may be negative.
    """
    (_, _, columns), (between, down, across) = view.shape, view.strides
    if across != view.dtype.itemsize:
        return False
    is_aligned = (view.pointer | between | down) % VECTOR_BYTES == 0
    return is_aligned and bool((between >= 0) & (down >= columns * across))


class Realigner(NamedTuple):
    """That kernel, the dtype that it writes, and the elements that each of its threads takes."""

    kernel: Kernel
    dtype: np.dtype
    items: tuning.PerThread

    @staticmethod
    def build(cc: ComputeCapability, given: np.dtype, wanted: np.dtype) -> "Realigner":
        """Return it for operands of the dtype `given`, and a product that needs `wanted`."""
        tile = tuning.REALIGNMENT
        tile = tile._replace(width=min(tile.width, VECTOR_BYTES // wanted.itemsize))
        return Realigner(_kernel(cc, given, wanted, tile), wanted, tile.rows * tile.width)

    def aligned(self, call: Call, view: View) -> View:
        """Return a batch or its copy, which `has_aligned_rows`, or columns if it lies by those."""
        if lies_by_columns(view):
            return swapped(self._by_rows(call, swapped(view)))
        return self._by_rows(call, view)

    def _by_rows(self, call: Call, view: View) -> View:
        (matrices, rows, columns), (between, *strides) = view.shape, view.strides
        if is_shared := matrices == 1 or between == 0:
            view = View(view.pointer, view.shape, (0, *strides), view.dtype)
        if view.dtype == self.dtype and has_aligned_rows(view):
            return view
        shape = 1 if is_shared else matrices, rows, columns
        copy = padded_scratch(call, self.dtype, shape, CACHE_LINE_BYTES)
        shift = shift_for(blocks_for(columns, self.items), WARP_SIZE)
        pieces = blocks_for(columns, self.items << shift)
        blocks = blocks_for(shape[0] * rows * pieces << shift, self.kernel.threads)
        source = View(view.pointer, shape, view.strides, view.dtype)
        call.launch(self.kernel, blocks, with_padding(copy), source, pieces, shift)
        between = 0 if is_shared else copy.strides[0]
        return View(copy.pointer, view.shape, (between, *copy.strides[1:]), self.dtype)
