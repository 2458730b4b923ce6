"""Run by run over contiguous, aligned arrays, for `transform`, `copy` and `fill`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numba import cuda, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import Map
from numba_addrspace.algorithms._plan.plans import ComputeCapability, blocks_for
from numba_addrspace.algorithms._plan.sources import Source
from numba_addrspace.algorithms._tile import tile_io
from numba_addrspace.algorithms._tile.tile_io import Function, Reader, Writer
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import Call


def map_vectors(
    out: Writer, x: Reader, op: Function, ITEM: constexpr, RESULT: constexpr, WIDTH: constexpr
) -> None:
    """A thread takes one run."""
    size = len(out.arrays[0])
    first = (int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x) * WIDTH
    if first + WIDTH > size:
        for index in nas.unroll(range(first, size), 1):
            tile_io.write(out, index, op(tile_io.read(x, index)))
        return

    items, results = nas.local.array((1, WIDTH), ITEM), nas.local.array((1, WIDTH), RESULT)
    tile_io.load_whole(items, x, first, 0)
    for i in nas.unroll(range(WIDTH)):
        results[0, i] = op(items[0, i])
    tile_io.store_whole(out, results, first, 0)


@recipe
def _kernel(source: Source, op: Map, tile: Tile) -> KernelSource:
    out = tile_io.writer_type(op.result, layout="C")
    x = tile_io.reader_type(source, layout="C", sized=False)
    constants = dtypes.scalar(source.element), dtypes.scalar(op.result), tile.width
    return KernelSource(map_vectors, (out, x, op.spread(), *constants), tile.threads)


class Packed(NamedTuple):
    """Such a kernel, and the elements in each of its runs."""

    kernel: Kernel
    width: tuning.Width

    @staticmethod
    def build(cc: ComputeCapability, source: Source, op: Map) -> "Packed":
        """Return the kernel that gives `op` the columns of `source`."""
        tile = tuning.transform(*dtypes.columns(op.result), *source.arrays)
        return Packed(_kernel(cc, source, op, tile), tile.width)

    def takes(self, views: Sequence[View]) -> bool:
        """Tell whether it can read or write all of these."""
        sizes = ((view, view.dtype.itemsize) for view in views)
        return all(
            v.strides == (size,) and not v.pointer % (self.width * size) for v, size in sizes
        )

    def queue(self, call: Call, views: Sequence[View], *scalars: Any) -> None:
        """Run it on the outputs and the inputs."""
        runs, threads = blocks_for(views[0].size, self.width), self.kernel.threads
        threads = threads if runs > tuning.FEW_RUNS else min(threads, tuning.FEW_RUNS_THREADS)
        call.launch(self.kernel, blocks_for(runs, threads), views, scalars, threads=threads)
