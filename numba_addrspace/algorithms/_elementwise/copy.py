"""`copy` between N-D arrays: by the driver, through shared tiles, or element by element."""

from typing import Any

import numpy as np
from numba import cuda, int32, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.strided import (
    RANK,
    Strided,
    in_full_rank,
    map_strided,
    plane_at,
    split,
    strided_kernel,
    unchanged,
)
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import Map
from numba_addrspace.algorithms._plan.plans import (
    Architectures,
    Plan,
    architecture,
    blocks_for,
    maker,
    plain_function,
    remembered,
)
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View, merge_axes, sort_axes
from numba_addrspace.runtime.cache.recipes import Source, recipe
from numba_addrspace.runtime.launch.calls import Call, survey
from numba_addrspace.runtime.stored import storable


@recipe
def _transposition(dtype: np.dtype, threads: int, side: int) -> Source:
    element, step = dtypes.scalar(dtype), threads // side

    def transpose(dst: Any, src: Any, down: int, across: int) -> None:
        """In each plane, `dst` is near along the rows and `src` along the columns."""
        tile = nas.shared.array((side, side + 1), element)  # a column is in all the banks
        index, left = split(int64(cuda.blockIdx.x), across)
        index, top = split(index, down)
        plane = plane_at(index, dst.shape)
        source = src[plane][top * side :, left * side :]
        target = dst[plane][top * side :, left * side :]
        rows, columns = int32(min(source.shape[0], side)), int32(min(source.shape[1], side))
        near, far = cuda.threadIdx.x % side, cuda.threadIdx.x // side

        held = nas.local.array(side // step, element)
        for i in nas.unroll(range(side // step)):
            if near < rows and far + i * step < columns:
                held[i] = source[near, far + i * step]
        for i in nas.unroll(range(side // step)):
            tile[near, far + i * step] = held[i]
        cuda.syncthreads()
        for i in nas.unroll(range(side // step)):
            if far + i * step < rows and near < columns:
                target[far + i * step, near] = tile[far + i * step, near]

    array = dtypes.array(dtype, RANK)
    return Source(transpose, (array, array, int64, int64), threads)


@storable("copy")
class StridedCopy(Plan):
    """`plan(dst, src, *, stream=None)`"""

    dtype: np.dtype
    _strided: Strided
    _side: int
    _transposing: Kernel

    _names = "dst", "src"

    def __call__(self, dst: Any, src: Any, *, stream: Any = None) -> Any:
        return self._run(stream, (dst, src))[0]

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
        call.copy(dst, src)
        return

    axes = range(len(dst.shape))
    near = min(axes, key=lambda axis: (not src.strides[axis], abs(src.strides[axis])))
    is_crossed = near != axes[-1] and src.strides[near] and src.strides[-1]
    if not is_crossed or min(dst.shape[near], dst.shape[-1]) < tuning.TRANSPOSE_LEAST:
        map_strided(call, ready._strided, [dst, src])
        return

    order = [*(axis for axis in axes[:-1] if axis != near), near, axes[-1]]
    for target, source in in_full_rank([dst.with_axes(order), src.with_axes(order)]):
        *_, rows, columns = target.shape
        down, across = (blocks_for(n, ready._side) for n in (rows, columns))
        blocks = target.size // (rows * columns) * down * across
        call.launch(ready._transposing, blocks, target, source, down, across)


@maker
def make_copy(dtype: Any, *, cc: Architectures = None) -> StridedCopy:
    """Compile `copy` for arrays of `dtype`."""
    dtype, cc = dtypes.checked(dtype, is_only_moved=True), architecture(cc)
    bits = dtypes.bits_of(dtype)
    strided = strided_kernel(cc, Map(unchanged, (bits,)), bits, (bits,))
    transposing = _transposition(cc, bits, tuning.TRANSPOSE_THREADS, tuning.TRANSPOSE_SIDE)
    return StridedCopy(dtype, strided, tuning.TRANSPOSE_SIDE, transposing)


@plain_function
def copy(dst: Any, src: Any, *, stream: Any = None) -> Any:
    """Copy `src` to `dst`, which has the same shape and dtype, and return that."""
    cc, (target, _) = survey(stream, dst=dst, src=src)
    return remembered(make_copy, target.dtype, cc=cc)(dst, src, stream=stream)
