"""`histogram_even`. Each block counts in shared memory, if the bins fit, and adds that up last.

Copies of the bins would gain nothing: the hardware merges a warp's increments of one counter.
"""

from typing import Any

import numpy as np
from numba import cuda, int32, int64, types, uint32, uint64

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.fill import Fill, make_fill, queue_fill
from numba_addrspace.algorithms._elementwise.flattening import flattenable
from numba_addrspace.algorithms._histogram.binning import (
    Binning,
    Rounding,
    binning,
    estimating,
    settling,
)
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._plan.plans import (
    Architectures,
    UnaryPlan,
    architecture,
    blocks_for,
    line,
    maker,
    output,
    plain_function,
    remembered,
)
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.runtime.abi.binaries import Kernel, SharedBytes
from numba_addrspace.runtime.cache.recipes import Source, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.hardware import limit
from numba_addrspace.types.space import SHARED

_COUNTER_BYTES = 4
_MOST_PER_BLOCK = 1 << 31  # so that no counter overflows


@recipe
def _kernel(dtype: np.dtype, rounding: Rounding, is_private: bool, tile: Tile) -> Source:
    element, comparable = dtypes.scalar(dtype), dtypes.scalar(dtypes.for_arithmetic(dtype))
    estimate, settle = estimating(dtype), settling(rounding)
    (threads, rows, width, resident), per_block = tile, tile.per_block

    @device
    def count(x: Any, counters: Any, bins: int, binning: Binning) -> None:
        """Add this block's share of the samples to `counters`."""
        items, own = nas.local.array((rows, width), element), cuda.threadIdx.x * width
        lowest, highest = comparable(binning.lowest), comparable(binning.highest)
        start, stride = int64(cuda.blockIdx.x) * per_block, int64(cuda.gridDim.x) * per_block
        for first in nas.unroll(range(start, len(x), stride), 1):
            nas.block.load(items, x[first:], order="striped", threads=threads)
            present, doubtful = int32(min(len(x) - first, per_block)) - own, uint32(0)
            for i in nas.unroll(range(rows * width)):
                sample = items[i // width, i % width]
                is_present = i // width * threads * width + i % width < present
                counts = (
                    is_present & (lowest <= comparable(sample)) & (comparable(sample) <= highest)
                )
                index, is_certain = estimate(sample, bins, binning)
                if is_private:  # a spare bin costs less than a branch
                    nas.atomic.add(counters, index if counts & is_certain else bins, 1)
                elif counts & is_certain:
                    nas.atomic.add(counters, index, 1)
                doubtful |= uint32(counts & (not is_certain)) << i
            while doubtful:
                i = int32(cuda.ffs(doubtful)) - 1
                doubtful ^= uint32(1) << i
                sample = x[first + own + i // width * threads * width + i % width]
                nas.atomic.add(counters, settle(sample, bins, binning), 1)

    def count_in_shared(x: Any, out: Any, binning: Binning) -> None:
        bins = int32(len(out))
        counters = nas.shared.dynamic(bins + 1, uint32)
        nas.block.fill(counters, 0)

        count(x, counters, bins, binning)
        cuda.syncthreads()

        for index in range(cuda.threadIdx.x, bins, threads):
            if cuda.gridDim.x == 1:
                out[index] = counters[index]
            elif counters[index]:
                nas.atomic.add(out, index, uint64(counters[index]))

    def count_in_global(x: Any, out: Any, binning: Binning) -> None:
        count(x, out, int32(len(out)), binning)

    fields = types.BaseTuple.from_types(list(map(dtypes.scalar, Binning.dtypes(dtype))), Binning)
    parameters = dtypes.array(dtype), dtypes.array(dtypes.UINT64), fields
    return Source(count_in_shared if is_private else count_in_global, parameters, threads, resident)


@storable("histogram_even")
class HistogramEven(UnaryPlan):
    """`plan(x, *, out=None, stream=None)`"""

    _bins: int
    _binning: Binning
    _shared_bytes: SharedBytes
    _per_block: int
    _resident: int
    _kernel: Kernel
    _fill: Fill

    def _most_shared_bytes(self) -> int:
        return self._kernel.binary.shared_bytes + self._shared_bytes

    def _queue(self, call: Call, x: Any, out: Any) -> None:
        items = line("x", call.reads("x", x, self.dtype), in_order=False)
        target = output(call, "out", out, self.result_dtype, (self._bins,), most=items.size)
        most = max(call.device.multiprocessors * self._resident, items.size // _MOST_PER_BLOCK + 1)
        blocks = min(blocks_for(items.size, self._per_block), most) or 1
        if blocks > 1 or not self._shared_bytes:
            queue_fill(self._fill, call, target, bytes(8))
        arguments = items, target, *self._binning
        call.launch(self._kernel, blocks, *arguments, shared_bytes=self._shared_bytes)


@maker
def make_histogram_even(
    dtype: Any, bins: int, range: tuple[float, float], *, cc: Architectures = None
) -> HistogramEven:
    """Compile `histogram_even` for arrays of `dtype`."""
    dtype, cc = dtypes.checked(dtype), architecture(cc)
    described, rounding = binning(dtype, bins, range)
    tile, bins = tuning.histogram(dtype), int(bins)
    nbytes, room = _COUNTER_BYTES * (bins + 1), limit(SHARED, cc)
    nbytes *= nbytes <= room
    resident = min(tuning.HISTOGRAM_THREADS // tile.threads, room // (nbytes or 1))
    kernel, fill = _kernel(cc, dtype, rounding, bool(nbytes), tile), make_fill(dtypes.INT64, cc=cc)
    sizes = nbytes, tile.per_block, resident
    return HistogramEven(dtype, dtypes.INT64, bins, described, *sizes, kernel, fill)


@plain_function
def histogram_even(
    x: Any, bins: int, range: tuple[float, float], *, out: Any = None, stream: Any = None
) -> Any:
    """Return the counts that `np.histogram(x, bins, range)` does."""
    x, dtype, cc = flattenable("x", x, stream, in_order=False)
    return remembered(make_histogram_even, dtype, bins, range, cc=cc)(x, out=out, stream=stream)
