"""Version 1 of each plan that has changed, but for the sorts."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from numba_addrspace.algorithms._elementwise.fill import Fill, queue_fill
from numba_addrspace.algorithms._elementwise.strided import Strided
from numba_addrspace.algorithms._plan.dtypes import INT64, UINT64, converted
from numba_addrspace.algorithms._plan.plans import Plan, blocks_for
from numba_addrspace.algorithms._tile.intake import flat_outputs, line, same_shape
from numba_addrspace.runtime.abi.binaries import Kernel, SharedBytes
from numba_addrspace.runtime.abi.views import Shape, View, merge_axes, sort_axes
from numba_addrspace.runtime.format.schema import Number
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.log.snapshots import Arguments
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.hardware import CACHE_LINE_BYTES, VECTOR_BYTES, WARP_SIZE

MOST_PER_BLOCK = 1 << 31  # so that no counter of 32 bits overflows
_MOST_INPUTS = 16
_PREFETCH_SHARE = 12
_REDUCE_BLOCKS, _REDUCE_ALONE = 16384, 4
_SEGMENT_BY_THREAD, _SEGMENT_WORK, _SEGMENT_PIECE, _SEGMENT_PIECES = 64, 1024, 4096, 32768
_TREE_PAYS_PER, _TREE_PAYS_FROM = 64, 1 << 16


def output(call: Call, name: str, out: Any, dtype: np.dtype, shape: Shape, **options: Any) -> View:
    """Take in an output with as many elements as `shape`, or make one. Return it flattened."""
    return flat_outputs(call, name, out, dtype, shape, **options)[0]


def take_offsets(call: Call, offsets: Any, dtype: np.dtype) -> View:
    """Take in the argument `offsets`."""
    bounds = call.reads("offsets", offsets, dtype)
    if len(bounds.shape) != 1 or not bounds.size:
        problem = "`offsets` must be 1-D, with one more element than there are segments"
        raise ValueError(f"{problem}, and has the shape {bounds.shape}")
    return bounds


def take_lines(call: Call, *named: tuple[str, Any, np.dtype]) -> list[View]:
    """Take in inputs of one shape, each given by its name, its array and its dtype."""
    views = {name: call.reads(name, array, dtype) for name, array, dtype in named}
    same_shape((name, view.shape) for name, view in views.items())
    return [line(*each) for each in views.items()]


def distance_ahead(call: Call, *inputs: View) -> int:
    """Return how many elements ahead of its own a warp prefetches."""
    each = sum(max(abs(view.strides[0]), 1) for view in inputs)
    return call.device.l2_bytes // _PREFETCH_SHARE // each & -CACHE_LINE_BYTES


def _in_any_order(view: View) -> View:
    return view.flat(in_order=False) or line("x", view)


def _check_start(init: Any, accumulator: np.dtype) -> None:
    if init is not None and type(converted("init", init, accumulator).item()) is not type(init):
        raise ValueError(f"`init` is {init!r}, which is no {accumulator}")


@storable()
class UnaryV1(Plan):
    """`plan(x, *, out=None, stream=None)`"""

    dtype: np.dtype
    result_dtype: np.dtype

    _names = "x", "out"

    def __call__(self, x: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (x, out))


@storable("reduce")
class ReduceV1(UnaryV1):
    """`plan(x, *, out=None, stream=None)`"""

    _accumulator: np.dtype
    _init: Number | None
    _commutes: bool
    _per_block: tuple[int, int]  # elements in a tile of the array, and of the partial results
    _whole: Kernel
    _first: Kernel
    _second: Kernel

    def __post_init__(self) -> None:
        _check_start(self._init, self._accumulator)

    def _queue(self, call: Call, x: Any, out: Any) -> None:
        given = call.reads("x", x, self.dtype)
        items = _in_any_order(given) if self._commutes else line("x", given)
        target = output(call, "out", out, self.result_dtype, ())
        init, kernel, tile = self._init, self._whole, self._per_block[0]
        if not items.size and init is None:
            raise ValueError("`x` is empty and the operator has no identity: give `init`")

        warps, tiles = kernel.threads // WARP_SIZE, blocks_for(items.size, tile)
        if tiles > _REDUCE_ALONE:
            share = blocks_for(tiles, _REDUCE_BLOCKS) * tile
            partials = call.scratch(self._accumulator, (blocks_for(items.size, share),))
            call.launch(self._first, partials.size, items, partials, share // warps, 0, False)
            items, kernel, tile = partials, self._second, self._per_block[1]
            tiles = blocks_for(items.size, tile)
        start = (0, False) if init is None else (init, True)
        call.launch(kernel, 1, items, target, tiles * tile // warps, start)


@storable("segmented_reduce")
class SegmentedReduceV1(Plan):
    """`plan(x, offsets, *, out=None, stream=None)`"""

    dtype: np.dtype
    offset_dtype: np.dtype
    result_dtype: np.dtype
    _accumulator: np.dtype
    _init: Number | None
    _segments: Kernel
    _pieces: Kernel

    _names = "x", "offsets", "out"

    def __post_init__(self) -> None:
        _check_start(self._init, self._accumulator)

    def __call__(self, x: Any, offsets: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (x, offsets, out))

    def _queue(self, call: Call, x: Any, offsets: Any, out: Any) -> None:
        items = line("x", call.reads("x", x, self.dtype))
        bounds = take_offsets(call, offsets, self.offset_dtype)
        target = output(call, "out", out, self.result_dtype, (bounds.size - 1,))
        if not (segments := target.size):
            return

        shift = (max(_SEGMENT_PIECE, blocks_for(items.size, _SEGMENT_PIECES)) - 1).bit_length()
        slots = call.scratch(INT64, (items.size >> shift, 2), zeroed=True)
        start = (0, False) if self._init is None else (self._init, True)
        common = items, bounds, target, slots, shift, start
        share, warps = WARP_SIZE, self._segments.threads // WARP_SIZE
        if items.size > segments * _SEGMENT_BY_THREAD:
            share = min(WARP_SIZE, _SEGMENT_WORK * segments // items.size or 1)
        call.launch(self._segments, blocks_for(segments, share * warps), common, share)
        if pieces := slots.shape[0]:
            totals = call.scratch(self._accumulator, (pieces,))
            call.launch(self._pieces, blocks_for(pieces, warps), common, totals)


@storable("scan")
class ScanV1(UnaryV1):
    """`plan(x, *, out=None, stream=None)`"""

    _accumulator: np.dtype
    _init: Number
    _per_block: int
    _kernel: Kernel

    def __post_init__(self) -> None:
        _check_start(self._init, self._accumulator)

    def _queue(self, call: Call, x: Any, out: Any) -> None:
        items = line("x", call.reads("x", x, self.dtype))
        target = output(call, "out", out, self.result_dtype, items.shape, in_place=True)
        if tiles := blocks_for(items.size, self._per_block):
            words = (tiles - 1) * blocks_for(self._accumulator.itemsize, 4)
            states, ahead = call.scratch(UINT64, (words,), zeroed=True), distance_ahead(call, items)
            call.launch(self._kernel, tiles, items, target, states, ahead, self._init)


@storable("transform")
class TransformV1(Plan):
    """`plan(*inputs, out=None, stream=None)`"""

    dtypes: tuple[np.dtype, ...]
    result_dtype: np.dtype
    _per_block: int
    _packed: Kernel
    _strided: Strided

    @property
    def _names(self) -> tuple[str, ...]:
        return *(f"inputs[{n}]" for n in range(len(self.dtypes))), "out"

    def __post_init__(self) -> None:
        if not 0 < len(self.dtypes) <= _MOST_INPUTS:
            raise ValueError(f"a transform cannot have {len(self.dtypes)} inputs")

    def __call__(self, *inputs: Any, out: Any = None, stream: Any = None) -> Any:
        if len(inputs) != len(self.dtypes):
            raise TypeError(f"this plan takes {len(self.dtypes)} inputs, not {len(inputs)}")
        return self._run(stream, (*inputs, out))

    def _as_called(self, given: dict[str, Any], *scalars: Any) -> Arguments:
        return Arguments(
            {name: given[name] for name in self._names[:-1]}, {"out": given["out"]}, {}
        )

    def _queue(self, call: Call, *arrays: Any) -> None:
        sources = list(map(call.reads, self._names, arrays, self.dtypes))
        shape = sources[0].shape
        target = call.writes("out", arrays[-1], self.result_dtype, shape, in_place=True)
        for name, view in zip(self._names, (*sources, target), strict=True):
            same_shape([(name, view.shape), ("inputs[0]", shape)])
        if not target.size:
            return
        views = merge_axes(sort_axes([target, *sources]))
        if all(v.strides == (v.dtype.itemsize,) and not v.pointer % VECTOR_BYTES for v in views):
            call.launch(self._packed, blocks_for(target.size, self._per_block), views)
        else:
            self._strided.queue(call, views)


class _BinningV1(NamedTuple):
    lowest: Number
    highest: Number
    origin: float
    scale: float
    trusted: float
    first_edge: float
    step: float


@storable("histogram_even")
class HistogramEvenV1(UnaryV1):
    """`plan(x, *, out=None, stream=None)`"""

    _bins: int
    _binning: _BinningV1
    _shared_bytes: SharedBytes
    _per_block: int
    _resident: int
    _kernel: Kernel
    _fill: Fill

    def _most_shared_bytes(self) -> int:
        return self._kernel.binary.shared_bytes + self._shared_bytes

    def _queue(self, call: Call, x: Any, out: Any) -> None:
        items, nbytes = _in_any_order(call.reads("x", x, self.dtype)), self._shared_bytes
        target = output(call, "out", out, self.result_dtype, (self._bins,), most=items.size)
        most = max(call.device.multiprocessors * self._resident, items.size // MOST_PER_BLOCK + 1)
        blocks = min(blocks_for(items.size, self._per_block), most) or 1
        if blocks > 1 or not nbytes:
            queue_fill(self._fill, call, target, bytes(8))
        call.launch(self._kernel, blocks, items, target, self._binning, shared_bytes=nbytes)


def _compact(
    call: Call, plan: Any, inputs: list[View], out: Any, dtypes: Sequence[np.dtype], counted: int
) -> None:
    """Take in outputs and, last, their `counted` lengths. Run the plan's kernel on them."""
    size, views = inputs[0].size, []
    for n, dtype in enumerate(dtypes):
        views.append(view := call.writes(f"out[{n}]", out[n], dtype, (size,), in_part=True))
        if len(view.shape) != 1 or view.size < size:
            problem = f"`out[{n}]` must be 1-D, with room for all {size} elements"
            raise ValueError(f"{problem}, and has the shape {view.shape}")
    shape = () if counted == 1 else (counted,)
    counts = output(call, f"out[{len(dtypes)}]", out[-1], INT64, shape, most=size)
    tiles = blocks_for(size, plan._per_block) or 1  # the counts have to be written
    states = call.scratch(UINT64, (counted * (tiles - 1),), zeroed=True)
    call.launch(plan._kernel, tiles, inputs, views, counts, states, distance_ahead(call, *inputs))


@storable("partition")
class PartitionV1(Plan):
    """`plan(x, *, out=None, stream=None)`, which returns each output whole and then the counts."""

    dtype: np.dtype
    _parts: Annotated[int, (1, 3)]
    _per_block: int
    _kernel: Kernel

    _names = "x", "out"

    @property
    def _results(self) -> Any:
        return (None,) * (self._parts + 1)

    def __call__(self, x: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (x, out))

    def _queue(self, call: Call, x: Any, out: Any) -> None:
        inputs = take_lines(call, ("x", x, self.dtype))
        _compact(call, self, inputs, out, [self.dtype] * self._parts, self._parts)


@storable("unique_by_key")
class UniqueByKeyV1(Plan):
    """`plan(keys, values, *, out=None, stream=None)`, which returns both whole and then a count."""

    key_dtype: np.dtype
    value_dtype: np.dtype
    _per_block: int
    _kernel: Kernel

    _names, _results = ("keys", "values", "out"), (None,) * 3

    def __call__(self, keys: Any, values: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (keys, values, out))

    def _queue(self, call: Call, keys: Any, values: Any, out: Any) -> None:
        pair = self.key_dtype, self.value_dtype
        inputs = take_lines(call, ("keys", keys, pair[0]), ("values", values, pair[1]))
        _compact(call, self, inputs, out, pair, 1)


class _TreeV1(NamedTuple):
    threads: int
    fan: Annotated[int, range(2, 64)]
    leaf: int


@storable("search")
class SearchV1(Plan):
    """`plan(sorted, values, *, out=None, stream=None)`"""

    dtype: np.dtype
    value_dtype: np.dtype
    result_dtype: np.dtype
    _shape: _TreeV1
    _plant: Kernel
    _search: Kernel

    _names = "sorted", "values", "out"

    def __call__(self, sorted: Any, values: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (sorted, values, out))

    def _queue(self, call: Call, sorted: Any, values: Any, out: Any) -> None:
        items = call.reads("sorted", sorted, self.dtype)
        if len(items.shape) != 1:
            raise ValueError(f"`sorted` must be 1-D, and has the shape {items.shape}")
        wanted = line("values", given := call.reads("values", values, self.value_dtype))
        target = output(call, "out", out, self.result_dtype, given.shape, most=items.size)
        if not (count := wanted.size):
            return

        threads, fan, leaf = self._shape
        depth, slots, leaves = 0, 0, blocks_for(items.size, leaf)
        if count >= max(items.size // _TREE_PAYS_PER, _TREE_PAYS_FROM):
            while fan**depth < leaves:
                depth += 1
                slots += min(fan**depth, blocks_for(leaves, fan) * fan)
        tree = call.scratch(self.dtype, (slots,))
        if depth:
            call.launch(self._plant, blocks_for(slots, threads), items, tree, depth)
        call.launch(self._search, blocks_for(count, threads), items, wanted, target, tree, depth)
