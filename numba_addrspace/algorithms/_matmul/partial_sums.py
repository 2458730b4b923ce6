"""The second half of split-K: adding the parts' sums in a fixed order, and rounding them once."""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._plan.plans import ComputeCapability, blocks_for
from numba_addrspace.algorithms._tile.tile_io import Array, Items, split
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import Shape, View
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.types.hardware import VECTOR_BYTES


def padded_scratch(call: Call, dtype: np.dtype, shape: Shape, alignment: int) -> View:
    """Return scratch memory in C order, with each row padded to a multiple of `alignment` bytes."""
    unit = alignment // dtype.itemsize
    whole = call.scratch(dtype, (*shape[:-1], blocks_for(shape[-1], unit) * unit))
    return View(whole.pointer, shape, whole.strides, dtype)


def with_padding(view: View) -> View:
    """Return all of the memory that `padded_scratch` gave."""
    shape = *view.shape[:-1], view.strides[-2] // view.dtype.itemsize
    return View(view.pointer, shape, view.strides, view.dtype)


@device
def vector_at(s: Items, i: int, WIDTH: constexpr) -> Any:
    """Return two or four items, for `nas.store`."""
    return (s[i], s[i + 1]) if WIDTH == 2 else (s[i], s[i + 1], s[i + 2], s[i + 3])


def add_parts(
    out: Array, partials: Array, GROUP: constexpr, WIDTH: constexpr, OUT_BYTES: constexpr
) -> None:
    """A thread adds one vector of each part. `partials` includes its padding."""
    thread = int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
    index, vector = split(thread, partials.shape[3] // WIDTH)
    matrix, row = split(index, out.shape[1])
    if matrix >= len(out):
        return
    column = vector * WIDTH
    target = out[matrix, row, column:]
    parts = nas.aligned(partials[:, matrix, row], VECTOR_BYTES, False, rows=True)

    sums = nas.local.array(WIDTH, partials.dtype)
    held = nas.local.array((GROUP, WIDTH), partials.dtype)
    nas.fill(sums, 0)
    for first in nas.unroll(range(0, len(parts), GROUP), 1):
        nas.fill(held, 0)
        if len(target) >= WIDTH:
            for i in nas.unroll(range(GROUP)):
                if first + i < len(parts):
                    loaded = nas.load(parts, (first + i, column), WIDTH)
                    for j in nas.unroll(range(WIDTH)):
                        held[i, j] = loaded[j]
        else:  # nothing has written the padding
            for i in nas.unroll(range(GROUP)):
                for j in nas.unroll(range(WIDTH - 1)):
                    if (first + i < len(parts)) & (j < len(target)):
                        held[i, j] = parts[first + i, column + j]
        for i in nas.unroll(range(GROUP)):
            for j in nas.unroll(range(WIDTH)):
                sums[j] += held[i, j]

    results = nas.local.array(WIDTH, out.dtype)
    for j in nas.unroll(range(WIDTH)):
        results[j] = sums[j]
    is_packed = (len(target) >= WIDTH) & (target.strides[0] == target.itemsize)
    if is_packed & (target.ctypes.data & OUT_BYTES - 1 == 0):
        nas.store(nas.aligned(target, OUT_BYTES, False, rows=True), 0, vector_at(results, 0, WIDTH))
    else:
        for j in nas.unroll(range(WIDTH)):
            if j < len(target):
                target[j] = results[j]


@recipe
def _kernel(dtype: np.dtype, tile: tuning.Tile) -> KernelSource:
    sums = dtypes.for_arithmetic(dtype)
    width = VECTOR_BYTES // sums.itemsize
    arrays = dtypes.array(dtype, 3), dtypes.array(sums, 4)
    return KernelSource(
        add_parts, (*arrays, tile.rows, width, width * dtype.itemsize), tile.threads
    )


class PartialSums(NamedTuple):
    """That kernel. It serves whichever one made the partial sums."""

    kernel: Kernel

    @staticmethod
    def build(cc: ComputeCapability, dtype: np.dtype) -> "PartialSums":
        """Return it for results of `dtype`."""
        return PartialSums(_kernel(cc, dtype, tuning.PARTIAL_SUMS))

    @staticmethod
    def scratch(call: Call, out: View, parts: int) -> View:
        """Return room for them: (parts, batch, M, N), with rows aligned to 16 bytes."""
        sums = dtypes.for_arithmetic(out.dtype)
        return padded_scratch(call, sums, (parts, *out.shape), VECTOR_BYTES)

    def queue(self, call: Call, out: View, partials: View) -> None:
        """Write their totals to `out`, which may have any strides."""
        blocks = blocks_for(partials.strides[0] // VECTOR_BYTES, self.kernel.threads)
        call.launch(self.kernel, blocks, out, with_padding(partials))
