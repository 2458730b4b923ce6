"""`top_k`. The kernels are in `tournament`, and for a large k in `shortlists`."""

import math
import operator
from typing import Annotated, Any, cast

import numpy as np
from numba import int32, int64

from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.surveys import Survey
from numba_addrspace.algorithms._plan import dtypes, plans, sources
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._sort import merger, orders, sort_buffers, sorter
from numba_addrspace.algorithms._tile import intake, tile_io
from numba_addrspace.algorithms._tile.tile_io import BATCHED, Reader
from numba_addrspace.algorithms._top_k import shortlists, tournament
from numba_addrspace.algorithms._top_k.tournament import FAN_BITS, Round
from numba_addrspace.algorithms._tuning import Tile
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.hardware import WARP_SIZE


@storable("top_k", 3)
class TopK(plans.TilePlan):
    """`plan(x, *, out=None, stream=None)`"""

    k: Annotated[int, range(1 << 63)]
    result_dtype: np.dtype
    _axis: intake.Axis | None
    _tile: Tile
    _tournament: Kernel | None  # which needs ranks
    _sorter: sorter.Sorter | None  # unless one block can select
    _around_sorts: tuple[Kernel, ...]

    _names = "x", "out"

    @property
    def _results(self) -> tuple[Dtype, np.dtype]:
        return self._inputs.sources[0].element, self.result_dtype

    def __call__(self, x: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (x, out))

    def _has_its_kernels(self) -> bool:
        if self._tournament and self._tournament.threads != self._tile.threads:
            return False
        if self._sorter:
            return self._sorter.is_whole() and len(self._around_sorts) == 2
        return bool(self._tournament) and not self._around_sorts

    def _queue(self, call: Call, given: Any, out: Any) -> None:
        (x,) = intake.take_inputs(call, self, given)
        if self._axis is None:
            x = intake.flattened("x", x)
        axis = intake.axis_in(self._axis or 0, len(x.shape))
        length, shape = x.shape[axis], (*x.shape[:axis], self.k, *x.shape[axis + 1 :])
        if self.k > length:
            raise ValueError(f"`k` is {self.k}, and `x` has only {int(length)} to choose from")
        intake.check_counts("out[1]", self.result_dtype, length - 1)
        targets = intake.outputs(call, "out[0]", out[0], self._results[0], shape)
        targets += intake.outputs(call, "out[1]", out[1], self.result_dtype, shape, most=length - 1)
        for batch in intake.batches(x, targets, axis) if self.k else ():
            (self._sort if self._sorter else self._descend)(call, *batch)

    def _descend(self, call: Call, x: Reader, out: Any) -> None:
        length, k, depth, nodes = x.shape[-1], self.k, 0, 0
        while depth < 3 and length > max(tuning.TOP_K_ROOTS, 64 * k) << FAN_BITS * depth:
            depth, nodes = depth + 1, nodes + tournament.nodes_in(length, depth + 1)
        trees = call.scratch(_key(self._results[0]), (math.prod(x.shape[:-1]), nodes))
        stretch, enough = length if depth else 0, k + k // 8 + 8
        if stretch > tuning.TOP_K_ALONE:
            self._play(
                call, x, out, trees, Round(max(tuning.TOP_K_STRETCH, 1 << FAN_BITS * depth), depth)
            )
            stretch = 0
        room = max(enough, min(2 * k + 32, tuning.TOP_K_IN_BLOCK)) + 3 & -4
        self._play(call, x, out, trees, Round(stretch, depth, k, enough, room))

    def _play(self, call: Call, x: Reader, out: Any, trees: Any, job: Round) -> None:
        length, most, kernel = x.shape[-1], self._tile.threads, cast(Kernel, self._tournament)
        blocks = trees.shape[0] * (1 if job.k else plans.blocks_for(length, job.stretch))
        share = most // plans.blocks_for(blocks, call.device.multiprocessors)
        wanted = max(share, tuning.TOP_K_THREADS, job.k // 4)
        threads = min(wanted, length // 8 + WARP_SIZE) & -WARP_SIZE
        room = job.room * (trees.dtype.itemsize + 16)
        call.launch(kernel, blocks, x, out, trees, job, threads=threads, shared_bytes=room)

    def _sort(self, call: Call, x: Reader, out: Any) -> None:
        lines, length, k = math.prod(x.shape[:-1]), x.shape[-1], self.k
        # The groups should be as many as the candidates, and a key must be able to number them.
        bits = min((length // k).bit_length() - 1 >> 1, FAN_BITS)
        unused = call.scratch(dtypes.INT64, (0, 0))
        listed, width = shortlists.Shortlist(0, unused, unused), length
        if self._tournament and bits > 1 and length >> bits < 1 << 32:
            listed, groups = listed._replace(bits=bits), plans.blocks_for(length, 1 << bits)
            by_rank = self._argsort(call, (x, out, listed, groups), shortlists.GROUPS)
            listed, width = listed._replace(by_rank=by_rank), k << bits
            by_place = self._argsort(call, (x, out, listed, k), shortlists.BEST_GROUPS)
            listed = listed._replace(by_place=by_place)
        order = self._argsort(call, (x, out, listed, width), shortlists.CANDIDATES)
        writing = self._around_sorts[1]
        call.launch(writing, plans.blocks_for(lines * k, writing.threads), x, out, listed, k, order)

    def _argsort(self, call: Call, common: tuple[Reader, Any, Any, int], kind: int) -> View:
        (x, out, listed, width), writing = common, self._around_sorts[0]
        lines, columns = math.prod(x.shape[:-1]), dtypes.columns(_key(self._results[0]))
        shape = lines, width
        tables = sort_buffers.carved(call, *((each, shape) for each in (dtypes.INT64, *columns)))
        order, *keys = (View(each.pointer, (each.size,), None, each.dtype) for each in tables)
        if kind == shortlists.GROUPS and listed.bits == FAN_BITS:
            self._play(call, x, out, tables[1], Round(tuning.TOP_K_STRETCH, 1))
        else:
            call.launch(writing, plans.blocks_for(order.size, writing.threads), common, keys, kind)
        rows = None if self._axis is None else merger.Segments.rows(lines, width)
        less = () if self._tournament else Reader(keys, [], order.shape)
        pairs = sort_buffers.Pairs.of(keys[:1]), sort_buffers.Pairs.of([order])
        cast(sorter.Sorter, self._sorter).queue(call, *pairs, rows, less, width)
        return tables[0]


def _key(element: Any) -> Any:
    """Return the dtype of a rank, or of an element that has none."""
    return np.dtype(f"u{max(element.itemsize, 4)}") if orders.is_word(element) else element


@recipe
def _kernel(
    name: str, source: sources.Source, index: np.dtype, largest: bool, tile: Tile
) -> KernelSource:
    element, key, table = source.element, _key(source.element), dtypes.array(dtypes.INT64, 2, "C")
    contest = tournament.Contest(dtypes.scalar(element), None, 0, False, largest, None, tile)
    if orders.is_word(element):
        is_float = dtypes.for_arithmetic(element).kind == "f"
        rank = dtypes.scalar(key), 8 * element.itemsize, is_float
        ascending = orders.Order(element, False).ranking()
        contest = tournament.Contest(contest.item, *rank, largest, ascending, tile)
    arrays = tile_io.reader_type(source, BATCHED), tile_io.writer_type((element, index), BATCHED)
    if name == "play_tournament":
        own = dtypes.array(key, 2, "C"), dtypes.named(Round, int64, *[int32] * 4)
        return KernelSource(tournament.play_tournament, (*arrays, *own, contest), tile.threads)
    common = *arrays, dtypes.named(shortlists.Shortlist, int32, table, table), int64
    rest = (tile_io.writer_type(key), int32) if name == "write_keys" else (table,)
    return KernelSource(getattr(shortlists, name), (*common, *rest, contest), tuning.TOP_K_THREADS)


def _design(
    cc: Any, source: sources.Source, k: int, largest: bool, axis: int | None, index: Any
) -> TopK:
    index = dtypes.integer(index, "the indices' dtype")
    tile = tuning.top_k(*source.arrays, *dtypes.columns(source.element))
    built, key = (source, index, largest, tile), _key(source.element)
    playing = _kernel(cc, "play_tournament", *built) if orders.is_word(key) else None
    fields = plans.Inputs.of([source]), k, index, axis, tile, playing
    if playing and k <= tuning.TOP_K_IN_BLOCK:
        return TopK(*fields, None, ())
    rows = None if axis is None else merger.row_offsets()
    sorting = sorter.Sorter.build(cc, key, dtypes.INT64, orders.Order(key, False), rows, True)
    around = _kernel(cc, "write_keys", *built), _kernel(cc, "write_winners", *built)
    return TopK(*fields, sorting, around)


def _checked_k(k: Any) -> int:
    if isinstance(k, bool | np.bool_) or not hasattr(k, "__index__"):
        raise TypeError(f"`k` must be an integer, not {k!r}")
    if not 0 <= (number := operator.index(k)) < 1 << 63:
        raise ValueError(f"`k` must be from 0 to the length of the axis, not {number}")
    return number


def _checked_end(largest: Any) -> bool:
    if not isinstance(largest, bool | np.bool_):
        raise TypeError(f"`largest` must be True or False, not {largest!r}")
    return bool(largest)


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
    options = _checked_k(k), _checked_end(largest), intake.checked_axis(axis), result_dtype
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
    found = Survey(stream, x=x, out=out)
    axis = found.axis("x", axis)
    options = _checked_k(k), _checked_end(largest), axis, found.out_dtype(dtypes.INT64, 1)
    plan = plans.remembered(_design, found.cc, found.source("x"), *options)
    return plan(found.flattenable("x") if axis is None else x, out=out, stream=stream)
