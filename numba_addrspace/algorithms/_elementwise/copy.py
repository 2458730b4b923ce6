"""`copy` between N-D arrays: by the driver, through shared tiles, or element by element."""

from typing import Any

import numpy as np
from numba import cuda, int32, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.packed import Packed
from numba_addrspace.algorithms._elementwise.strided import (
    RANK,
    Strided,
    in_full_rank,
    moving,
    plane_at,
)
from numba_addrspace.algorithms._plan import dtypes, plans
from numba_addrspace.algorithms._plan.plans import Architectures, ComputeCapability
from numba_addrspace.algorithms._plan.sources import array_of, zipped
from numba_addrspace.algorithms._tile.tile_io import Array, split
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View, merge_axes, sort_axes
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable


def transpose(
    dst: Array, src: Array, down: int, across: int, SIDE: constexpr, STEP: constexpr
) -> None:
    """In each plane, `dst` is near along the rows and `src` along the columns."""
    tile = nas.shared.array((SIDE, SIDE + 1), src.dtype)  # a column is in all the banks
    index, left = split(int64(cuda.blockIdx.x), across)
    index, top = split(index, down)
    plane = plane_at(index, dst.shape)
    source = src[plane][top * SIDE :, left * SIDE :]
    target = dst[plane][top * SIDE :, left * SIDE :]
    rows, columns = int32(min(source.shape[0], SIDE)), int32(min(source.shape[1], SIDE))
    near, far = cuda.threadIdx.x % SIDE, cuda.threadIdx.x // SIDE

    held = nas.local.array(SIDE // STEP, src.dtype)
    for i in nas.unroll(range(SIDE // STEP)):
        if near < rows and far + i * STEP < columns:
            held[i] = source[near, far + i * STEP]
    for i in nas.unroll(range(SIDE // STEP)):
        tile[near, far + i * STEP] = held[i]
    cuda.syncthreads()
    for i in nas.unroll(range(SIDE // STEP)):
        if far + i * STEP < rows and near < columns:
            target[far + i * STEP, near] = tile[far + i * STEP, near]


@recipe
def _transposition(dtype: np.dtype, threads: int, side: int) -> KernelSource:
    array = dtypes.array(dtype, RANK)
    return KernelSource(transpose, (array, array, int64, int64, side, threads // side), threads)


@storable("copy")
class StridedCopy(plans.Plan):
    """`plan(dst, src, *, stream=None)`"""

    dtype: np.dtype
    _strided: Strided
    _side: int
    _transposing: Kernel
    _vectors: Packed | None = None

    _names, _output = ("dst", "src"), "dst"

    def __call__(self, dst: Any, src: Any, *, stream: Any = None) -> Any:
        return self._run(stream, (dst, src))

    def _queue(self, call: Call, dst: Any, src: Any) -> None:
        source = call.reads("src", src, self.dtype)
        target = call.changes("dst", dst, self.dtype, in_place=True)
        if target.shape != source.shape:
            raise ValueError(f"`dst` has the shape {target.shape}, and `src` {source.shape}")
        if target.size and not (target.pointer == source.pointer and target.is_same(source)):
            queue_copy(self, call, target, source)


def queue_copy(ready: StridedCopy, call: Call, dst: View, src: View) -> None:
    """Copy an array that is not empty, as part of a call."""
    packed = (ready.dtype.itemsize,)
    if not dst.strides == src.strides == packed:
        dst, src = merge_axes(sort_axes([dst, src]))
    if dst.strides == src.strides == packed:
        is_middling = tuning.LEAST_BY_KERNEL <= dst.nbytes <= call.device.l2_bytes
        if ready._vectors and is_middling and ready._vectors.takes([dst, src]):
            ready._vectors.queue(call, [dst, src])
        else:
            call.copy(dst, src)
        return

    axes = range(len(dst.shape))
    near = min(axes, key=lambda axis: (not src.strides[axis], abs(src.strides[axis])))
    is_crossed = near != axes[-1] and src.strides[near] and src.strides[-1]
    if not is_crossed or min(dst.shape[near], dst.shape[-1]) < tuning.TRANSPOSE_LEAST:
        ready._strided.queue(call, [dst, src])
        return

    order = [*(axis for axis in axes[:-1] if axis != near), near, axes[-1]]
    for target, source in in_full_rank([dst.with_axes(order), src.with_axes(order)]):
        *_, rows, columns = target.shape
        down, across = (plans.blocks_for(n, ready._side) for n in (rows, columns))
        blocks = target.size // (rows * columns) * down * across
        call.launch(ready._transposing, blocks, target, source, down, across)


def design_copy(cc: ComputeCapability, dtype: np.dtype) -> StridedCopy:
    """Return the plan."""
    bits, side = dtypes.bits_of(dtype), tuning.transpose_side(dtype)
    moves = cc, zipped(array_of(bits)), moving(bits)
    transposing = _transposition(cc, bits, tuning.TRANSPOSE_THREADS, side)
    return StridedCopy(dtype, Strided.build(*moves), side, transposing, Packed.build(*moves))


def make_copy(dtype: Any, *, cc: Architectures = None) -> StridedCopy:
    """Compile `copy` for arrays of `dtype`."""
    return plans.compiled(design_copy, cc, dtypes.checked(dtype))
