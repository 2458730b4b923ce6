"""`histogram_even`. Each block counts in shared memory, if the bins fit, and adds that up last.

Copies of the bins would gain nothing: the hardware merges a warp's increments of one counter.
"""

from typing import Any

import numpy as np
from numba import cuda, float64, int32, int64, uint32, uint64

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.fill import Fill, design_fill, queue_fill
from numba_addrspace.algorithms._elementwise.surveys import Survey
from numba_addrspace.algorithms._histogram import binning
from numba_addrspace.algorithms._histogram.binning import Binning, Rounding
from numba_addrspace.algorithms._plan import dtypes, plans, sources
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._tile import intake, tile_io
from numba_addrspace.algorithms._tile.tile_io import Array, Reader
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.abi.binaries import Kernel, SharedBytes
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types import hardware, space

_COUNTER_BYTES = 4
_MOST_PER_BLOCK = 1 << 31  # so that no counter overflows


@device
def _count(x: Reader, counters: Array, bins: int, edges: Binning, HOW: constexpr) -> None:
    """Add this block's share of the samples to `counters`."""
    item, work, rounding, tile, is_private = HOW
    items, (size,) = nas.local.array((tile.rows, tile.width), item), x.shape
    width, step = int32(tile.width), int32(tile.threads * tile.width)
    span = int64(tile.rows * step)
    for start in nas.unroll(range(cuda.blockIdx.x * span, size, cuda.gridDim.x * span), 1):
        first = start + cuda.threadIdx.x * width
        tile_io.load(items, x, first, size, step)

        # Count the samples whose estimates are certain.
        present, doubtful = tile_io.present_from(first, size), uint32(0)
        for i in nas.unroll(range(int32(items.size))):
            sample = items[i // width, i % width]
            is_present = i // width * step + i % width < present
            counts = is_present & (edges.lowest <= sample) & (sample <= edges.highest)
            index, is_certain = binning.estimate(sample, bins, edges, work)
            if is_private:  # a spare bin costs less than a branch
                nas.atomic.add(counters, index if counts & is_certain else bins, 1)
            elif counts & is_certain:
                nas.atomic.add(counters, index, 1)
            doubtful |= uint32(counts & (not is_certain)) << i

        # Read the others again, since registers cannot be indexed.
        while doubtful:
            i = int32(cuda.ffs(doubtful)) - 1
            doubtful ^= uint32(1) << i
            sample = tile_io.read(x, first + (i // width * step + i % width))
            nas.atomic.add(counters, binning.settle(sample, bins, edges, rounding), 1)


def count_in_shared(
    x: Reader, out: Array, edges: Binning, flag: Array, stamp: int, HOW: constexpr
) -> None:
    """The first block clears `out`, and then sets `flag`. A GPU starts it before the others."""
    bins, thread, threads = int32(len(out)), cuda.threadIdx.x, cuda.blockDim.x
    counters, cleared = nas.shared.dynamic(bins + 1, uint32), uint64(stamp * 16 + 1) << uint64(32)
    is_alone = cuda.gridDim.x == 1
    clears = cuda.blockIdx.x == 0 and not is_alone
    for index in nas.unroll(range(thread, bins if clears else 0, threads), 1):
        out[index] = 0
    nas.block.fill(counters, 0)  # which ends with a barrier
    if clears and thread == 0:
        nas.store(flag, 0, cleared, order="release")

    _count(x, counters, bins, edges, HOW)
    if cuda.blockIdx.x and thread == 0:
        while nas.load(flag, 0, order="acquire") != cleared:
            cuda.nanosleep(0)
    cuda.syncthreads()

    for index in nas.unroll(range(thread, bins, threads), 1):
        if is_alone:
            out[index] = counters[index]
        elif counters[index]:
            nas.atomic.add(out, index, counters[index])


def count_in_global(x: Reader, out: Array, edges: Binning, HOW: constexpr) -> None:
    """For more bins than shared memory holds. They have been cleared."""
    _count(x, out, int32(len(out)), edges, HOW)


@recipe
def _kernel(
    source: sources.Source,
    counter: np.dtype,
    rounding: Rounding,
    tile: tuning.Tile,
    is_private: bool,
) -> KernelSource:
    sample = dtypes.for_arithmetic(source.element)
    item, work = dtypes.scalar(sample), dtypes.scalar(binning.estimate_dtype(sample))
    edges = dtypes.named(Binning, item, item, work, work, work, float64, float64)
    how = item, work, Rounding(*map(dtypes.scalar, rounding)), tile, is_private
    flag = (dtypes.array(dtypes.UINT64, layout="C"), int32) * is_private
    parameters = tile_io.reader_type(source, dtype=sample), dtypes.array(counter), edges, *flag, how
    function = count_in_shared if is_private else count_in_global
    return KernelSource(function, parameters, tile.threads, tile.resident)


@storable("histogram_even", 3)
class HistogramEven(plans.TilePlan):
    """`plan(x, *, out=None, stream=None)`"""

    dtype: np.dtype
    result_dtype: np.dtype
    _bins: int
    _binning: Binning
    _shared_bytes: SharedBytes
    _per_block: tuning.PerBlock
    _resident: int
    _kernel: Kernel
    _fill: Fill | None  # if the bins do not fit in shared memory

    _names = "x", "out"

    def __call__(self, x: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (x, out))

    def _has_its_kernels(self) -> bool:
        return bool(self._fill) != bool(self._shared_bytes)

    def _most_shared_bytes(self) -> int:
        return self._kernel.binary.shared_bytes + self._shared_bytes

    def _queue(self, call: Call, given: Any, out: Any) -> None:
        x = intake.flattened("x", intake.take_inputs(call, self, given)[0], in_order=False)
        (size,), counter, bins = x.shape, self.result_dtype, self._bins
        intake.check_counts("out", counter, size)
        (target,) = intake.flat_outputs(call, "out", out, counter, (bins,), most=size)
        most = call.device.multiprocessors * self._resident
        blocks = min(plans.blocks_for(size, self._per_block), most)
        if self._fill:
            queue_fill(self._fill, call, target, bytes(counter.itemsize))
            call.launch(self._kernel, blocks or 1, x, target, self._binning)
            return
        # Blocks share out the samples, but each has all the bins to add to the output.
        while blocks > 1 and blocks * blocks * bins > tuning.FLUSHES_PER_SAMPLE * size:
            blocks >>= 1
        blocks = max(blocks, size // _MOST_PER_BLOCK + 1)
        arguments = x, target, self._binning, call.stamped(1 if blocks > 1 else 0)
        call.launch(self._kernel, blocks, arguments, shared_bytes=self._shared_bytes)


def _design(
    cc: plans.ComputeCapability, source: sources.Source, bins: Any, extent: Any, result: np.dtype
) -> HistogramEven:
    if isinstance(dtype := source.element, tuple) or dtype.kind in "cmM":
        problem = f"a histogram counts real numbers, and `x` has {dtypes.spelled(dtype)}"
        raise TypeError(f"{problem}: make a number of each element, with `mapped`")
    if result.itemsize < _COUNTER_BYTES:
        raise TypeError(f"a histogram's counts must have 32 or 64 bits, not the dtype {result}")
    edges, rounding = binning.binning_for(dtype, bins, extent)
    tile = tuning.histogram(max(source.arrays, key=dtypes.itemsize, default=dtype))
    nbytes, room = _COUNTER_BYTES * (int(bins) + 1), hardware.limit(space.SHARED, cc)
    nbytes *= nbytes <= room
    resident = min(tuning.HISTOGRAM_THREADS // tile.threads, room // (nbytes or 1))
    kernel = _kernel(cc, source, dtypes.bits_of(result), rounding, tile, bool(nbytes))
    fields = plans.Inputs.of([source]), dtype, result, int(bins), edges, nbytes, tile.per_block
    return HistogramEven(*fields, resident, kernel, None if nbytes else design_fill(cc, result))


def make_histogram_even(
    dtype: Any, bins: int, range: Any, *, result_dtype: Any = None, cc: plans.Architectures = None
) -> HistogramEven:
    """Compile `histogram_even` for arrays of `dtype`."""
    result = dtypes.integer(np.int64 if result_dtype is None else result_dtype, "`result_dtype`")
    return plans.compiled(_design, cc, sources.source_of("x", dtype), bins, range, result)


@plans.plain_function
def histogram_even(
    x: Any, bins: int, range: Any, *, dtype: Any = None, out: Any = None, stream: Any = None
) -> Any:
    """Return the counts that `np.histogram(x, bins, range)` does."""
    found = Survey(stream, x=x, out=plans.slots("out", out, None))
    wanted = found.out_dtype(dtypes.INT64) if dtype is None else dtype
    result = dtypes.integer(wanted, "the dtype of the counts")
    plan = plans.remembered(_design, found.cc, found.source("x"), bins, range, result)
    return plan(found.flattenable("x", in_order=False), out=out, stream=stream)
