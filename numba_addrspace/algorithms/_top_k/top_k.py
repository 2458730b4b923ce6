"""`top_k`. The kernels are in `tournament`."""

import math
import operator
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numba import int32, int64

from numba_addrspace.algorithms._elementwise.surveys import Survey
from numba_addrspace.algorithms._plan import dtypes, plans, sources
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._tile import operands, tile_io
from numba_addrspace.algorithms._top_k import tournament
from numba_addrspace.algorithms._top_k.tournament import FAN_BITS, Round
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.hardware import WARP_SIZE

TOP_K_IN_BLOCK = 2048  # the greatest k that one block selects, in 56 KiB of shared memory
TOP_K_ALONE = 1 << 16  # the longest line that takes one block, and so one launch
TOP_K_ROOTS = 1024  # the nodes that a tree's top level may have, or 64 for each of k
TOP_K_STRETCH = 1 << 15  # of a line, for a block. It is a multiple of 32**3
TOP_K_THREADS = 128  # of a block, where there are enough of those to fill the GPU


def top_k_tile(arrays: Sequence[np.dtype], element: Dtype) -> Tile:
    """A thread has up to 64 bytes on their way, all of one node."""
    widest = max(each.itemsize for each in (*arrays, *dtypes.columns(element)))
    return Tile(1024, min(4, 2 * widest), 16 // widest)


@storable("top_k", 3)
class TopK(plans.TilePlan):
    """`plan(x, *, out=None, stream=None)`"""

    k: Annotated[int, range(1 << 63)]
    result_dtype: np.dtype
    _axis: operands.Axis | None
    _tile: Tile
    _tournament: Kernel

    _names = "x", "out"

    @property
    def _results(self) -> tuple[Dtype, np.dtype]:
        return self._inputs.sources[0].element, self.result_dtype

    def __call__(self, x: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (x, out))

    def _queue(self, call: Call, given: Any, out: Any) -> None:
        (x,) = operands.take_inputs(call, self, given)
        if self._axis is None:
            x = operands.flattened("x", x)
        axis = operands.axis_in(self._axis or 0, len(x.shape))
        length, shape = x.shape[axis], (*x.shape[:axis], self.k, *x.shape[axis + 1 :])
        if self.k > length:
            raise ValueError(f"`k` is {self.k}, and `x` has only {int(length)} to choose from")
        operands.check_counts("out[1]", self.result_dtype, length - 1)
        targets = operands.outputs(call, "out[0]", out[0], self._results[0], shape)
        targets += operands.outputs(
            call, "out[1]", out[1], self.result_dtype, shape, most=length - 1
        )
        for batch in operands.batches(x, targets, axis) if self.k else ():
            self._descend(call, *batch)

    def _descend(self, call: Call, x: tile_io.Reader, out: Sequence[View]) -> None:
        length, k, depth = x.shape[-1], self.k, 0
        while depth < 3 and length > max(TOP_K_ROOTS, 64 * k) << FAN_BITS * depth:
            depth += 1
        enough = k + k // 8 + 8
        finding = k, enough, max(enough, min(2 * k + 32, TOP_K_IN_BLOCK)) + 3 & -4
        trees = self._trees(call, x, depth)
        stretch = length if depth else 0
        if depth and length > TOP_K_ALONE:
            self._play(call, x, out, trees, Round(TOP_K_STRETCH, depth))
            stretch = 0
        self._play(call, x, out, trees, Round(stretch, depth, *finding))

    def _trees(self, call: Call, x: tile_io.Reader, depth: int) -> View:
        length, size = x.shape[-1], 0
        if depth:
            size = 2 * tournament.nodes_in(length, 2)
            size += tournament.nodes_in(length, 1)
        return call.scratch(_word(self._results[0]), (math.prod(x.shape[:-1]), size))

    def _play(self, call: Call, x: tile_io.Reader, out: Any, trees: View, job: Round) -> None:
        length = x.shape[-1]
        blocks = math.prod(x.shape[:-1]) * (1 if job.k else plans.blocks_for(length, job.stretch))
        share = call.device.multiprocessors * self._tile.threads // blocks
        wanted = min(max(share, TOP_K_THREADS, job.k // 4), self._tile.threads, length // 4 + 1)
        threads = plans.blocks_for(wanted, WARP_SIZE) * WARP_SIZE
        room = job.room * (trees.dtype.itemsize + 16)
        call.launch(self._tournament, blocks, x, out, trees, job, threads=threads, shared_bytes=room)


def _word(element: Any) -> np.dtype:
    return np.dtype(f"u{max(element.itemsize, 4)}")


@recipe
def _kernel(source: sources.Source, index: np.dtype, largest: bool, tile: Tile) -> KernelSource:
    element = source.element
    kind, word = dtypes.for_arithmetic(element).kind, _word(element)
    infinity = int(np.array(np.inf, element).view(dtypes.bits_of(element))) if kind == "f" else 0
    types = dtypes.scalar(element), dtypes.scalar(word)
    contest = tournament.Contest(*types, kind, 8 * element.itemsize, infinity, largest, tile)
    arrays = tile_io.reader_type(source, 3), tile_io.writer_type((element, index), 3)
    job = dtypes.named(Round, int64, *[int32] * 4)
    parameters = *arrays, dtypes.array(word, 2, "C"), job, contest
    return KernelSource(tournament.play_tournament, parameters, tile.threads)


def _design(
    cc: plans.ComputeCapability,
    source: sources.Source,
    k: int,
    largest: bool,
    axis: int | None,
    index: Any,
) -> TopK:
    index, tile = dtypes.integer(index, "the indices' dtype"), top_k_tile(source.arrays, source.element)
    return TopK(plans.Inputs.of([source]), k, index, axis, tile, _kernel(cc, source, index, largest, tile))


def _checked_k(k: Any) -> int:
    if isinstance(k, bool | np.bool_) or not hasattr(k, "__index__"):
        raise TypeError(f"`k` must be an integer, not {k!r}")
    if not 0 <= (number := operator.index(k)) < 1 << 63:
        raise ValueError(f"`k` must be from 0 to the length of the axis, not {number}")
    return number


def make_top_k(
    dtype: Any,
    k: int,
    *,
    largest: bool = True,
    axis: int | None = -1,
    result_dtype: Any = np.int64,
    cc: plans.Architectures = None,
) -> TopK:
    """Compile `top_k` for arrays of `dtype`. The `result_dtype` is that of the indices."""
    options = _checked_k(k), bool(largest), operands.checked_axis(axis), result_dtype
    return plans.compiled(_design, cc, sources.source_of("x", dtype), *options)


@plans.plain_function
def top_k(
    x: Any,
    k: int,
    *,
    largest: bool = True,
    axis: int | None = -1,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """Return the best `k` values along `axis`, and their indices. Of equal values, the first."""
    found, axis = Survey(stream, x=x, out=out), operands.checked_axis(axis)
    options = _checked_k(k), bool(largest), axis, found.out_dtype(dtypes.INT64, 1)
    plan = plans.remembered(_design, found.cc, found.source("x"), *options)
    return plan(found.flattenable("x") if axis is None else x, out=out, stream=stream)
