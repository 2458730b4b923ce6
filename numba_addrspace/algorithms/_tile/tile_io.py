"""How a kernel reads a source and writes a sink, by elements or by tiles.

A thread holds its part of a tile in a local array `items[rows, width]`. Each row is a run of
neighbouring elements, and the runs lie `step` apart. So the tile is striped over a warp if `step`
is `32 * width`, and blocked if it is `width`. A whole run moves in one instruction for each array.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from numba import cuda, int32, int64, types, uint64

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.guarded_calls import convert
from numba_addrspace.algorithms._plan.operators import device, partial_type
from numba_addrspace.algorithms._plan.sources import (
    ARRAY,
    CELL,
    COLUMNS,
    COUNTER,
    SCALAR,
    TABLE,
    Source,
)
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.types.hardware import CACHE_LINE_BYTES, WARP_SIZE

Items = Any  # a thread's part of a tile
Element = Any  # a number, or a tuple of them
Function = Any  # a device function with the values that it captures
Array = Any

BATCHED = 3  # the rank of a batch of lines: two axes of lines, and then their elements
_FAR = 1 << 30  # more than any tile spans


class Reader(NamedTuple):
    """A source in a kernel. On the host, `element` is the scalars and tables that it binds."""

    arrays: Any  # of one shape
    element: Any  # makes an element of a value from each array, and of its index in its line
    shape: tuple[int, ...]


class Writer(NamedTuple):
    """A sink in a kernel. The host passes only the arrays."""

    arrays: Any
    columns: Any  # for each array, the function that gives its part of an element


def reader_type(
    source: Source, rank: int = 1, dtype: Dtype | None = None, layout: str = "A", sized: bool = True
) -> types.Type:
    """In a recipe, return the type of a parameter whose elements are converted to any `dtype`."""
    extras = [
        leaf.map if leaf.kind == TABLE else dtypes.array(leaf.element, 0) if leaf.kind == CELL
        else dtypes.scalar(leaf.element)
        for leaf in source.walk()
        if leaf.kind in (SCALAR, CELL, TABLE)
    ]  # fmt: skip
    arrays = dtypes.tuple_of(*(dtypes.array(each, rank, layout) for each in source.arrays))
    element = partial_type(_element(source, dtypes.scalar(dtype or source.element)), *extras)
    shape = dtypes.tuple_of(*[int64] * (rank * sized))
    return dtypes.named(Reader, arrays, element, shape)


def writer_type(
    dtype: Dtype, rank: int = 1, layout: str = "A", column: int | None = None
) -> types.Type:
    """In a recipe, return the type of an output: of whole elements, or of one `column`."""
    paths = _paths(dtype, () if column is None else (column,))
    arrays = dtypes.tuple_of(*(dtypes.array(each, rank, layout) for each in dtypes.columns(dtype)))
    columns = dtypes.tuple_of(*(partial_type(_column(path)) for path in paths))
    return dtypes.named(Writer, arrays, columns)


def _paths(dtype: Dtype, start: tuple[int, ...]) -> list[tuple[int, ...]]:
    if not isinstance(dtype, tuple):
        return [start]
    return [path for n, part in enumerate(dtype) for path in _paths(part, (*start, n))]


@functools.cache
def _column(path: tuple[int, ...]) -> Any:
    if not path:
        return device(lambda _, element: element)
    n, rest = path[0], _column(path[1:])
    return device(lambda _, element: rest((), element[n]))


@functools.lru_cache(maxsize=128)
def _element(source: Source, result: types.Type) -> Any:
    evaluate = _evaluator(source, iter(range(1 << 10)), iter(range(1 << 10)))
    return device(lambda extras, values, i: convert(evaluate((values, extras, i)), result))


def _evaluator(source: Source, arrays: Iterator[int], extras: Iterator[int]) -> Any:
    """Return a device function of the arrays' values, the scalars and tables, and the index."""
    if source.kind == COUNTER:
        counted = dtypes.scalar(source.element)
        return device(lambda at: counted(at[2]))
    if not source.parts:
        return _leaf(source.kind, next(arrays if source.kind == ARRAY else extras))
    gather = _gathering([_evaluator(part, arrays, extras) for part in source.parts])
    if source.kind == COLUMNS:
        return gather
    apply, count = source.map.device_function(), len(source.map.operands)

    @device
    def evaluate(at: Any) -> Element:
        values = gather(at)
        return apply(values[count:], values[:count])

    return evaluate


def _gathering(parts: list[Any]) -> Any:
    """Numba would try to turn a tuple of device functions into one of pointers to them."""
    first = parts[0]
    if not parts[1:]:
        return device(lambda at: (first(at),))
    rest = _gathering(parts[1:])
    return device(lambda at: (first(at),) + rest(at))  # noqa: RUF005


@functools.cache
def _leaf(kind: str, n: int) -> Any:
    if kind == CELL:
        return device(lambda at: at[1][n][()])
    return device((lambda at: at[0][n]) if kind == ARRAY else lambda at: at[1][n])


item_at = device(lambda index, array: array[index])
_from = device(lambda first, array: array[first:])


@device
def split(index: int, extent: int) -> tuple[int, int]:
    """`divmod`, which costs nothing for an axis that is not in use."""
    if index < extent:
        return int64(0), int64(index)
    return int64(uint64(index) // uint64(extent)), int64(uint64(index) % uint64(extent))


@device
def lines_in(x: Reader) -> int:
    """Return how many lines a batch has."""
    return (x.shape[:-1] + (int64(1),) * 2)[0] * (x.shape[:-1] + (int64(1),) * 2)[1]


@device
def line_of(x: Reader, out: Writer, n: int) -> tuple[Reader, Writer]:
    """Return one line of a batch, and its output."""
    if len(x.shape) == 1:
        return x, out
    return _line(x, out, split(n, x.shape[1]))


@device
def _line(x: Reader, out: Writer, index: tuple[int, int]) -> tuple[Reader, Writer]:
    pick = nas.partial(item_at, index)
    line = Reader(nas.map(pick, x.arrays), x.element, x.shape[2:])
    return line, Writer(nas.map(pick, out.arrays), out.columns)


@device
def read(x: Reader, i: int) -> Element:
    """Return an element of a line."""
    return x.element(nas.map(nas.partial(item_at, int64(i)), x.arrays), int64(i))


@device
def _set(where: Any, array: Array, column: Function) -> None:
    array[where[0]] = column(where[1])


@device
def write(out: Writer, index: Any, element: Element) -> None:
    """Set an element."""
    nas.map(nas.partial(_set, (index, element)), out.arrays, out.columns)


@device
def _constant(VALUE: constexpr) -> int:
    """An array's `itemsize` is one of the kernel's parameters, unless a constant is asked for."""
    return VALUE


@device
def _takes_vectors(where: Any, array: Array) -> bool:
    (items, first), itemsize = where, _constant(array.itemsize)
    is_aligned = int64(array.ctypes.data) + first * itemsize & items.shape[-1] * itemsize - 1 == 0
    return (array.strides[0] == itemsize) & is_aligned


@device
def is_whole(items: Items, arrays: Any, first: int, stop: int, step: int) -> bool:
    """Tell whether all of a thread's runs lie before `stop`, and can move as vectors."""
    rows, width = items.shape
    whole = first + ((rows - 1) * step + width) <= stop
    for each in nas.map(nas.partial(_takes_vectors, (items, int64(first))), arrays) + (True,):  # noqa: RUF005
        whole &= each
    return whole


@device
def runs_from(where: Any, array: Array) -> Array:
    """Return an array from `first` on, typed so that a run moves as one vector."""
    items, first = where
    return nas.aligned(array[first:], items.shape[-1] * array.itemsize, False, rows=True)


@device
def load_run(where: Any, array: Array) -> Any:
    """Return the run at an offset of such an array, as a tuple."""
    items, offset = where
    return _as_run(nas.load(array, offset, items.shape[-1]), items.shape[-1])


@device
def _as_run(loaded: Any, WIDTH: constexpr) -> Any:
    return (loaded,) if WIDTH == 1 else loaded


@device
def load_whole(items: Items, x: Reader, first: int, step: int) -> None:
    """Read a thread's runs, of which `is_whole` holds."""
    rows, width = items.shape
    arrays = nas.map(nas.partial(runs_from, (items, int64(first))), x.arrays)
    for row in nas.unroll(range(rows)):
        offset = int64(row) * step
        runs = nas.map(nas.partial(load_run, (items, offset)), arrays)
        for i in nas.unroll(range(width)):
            items[row, i] = x.element(nas.map(nas.partial(item_at, i), runs), first + offset + i)


@device
def load_ragged(items: Items, x: Reader, first: int, stop: int, step: int) -> None:
    """Read a thread's runs by elements. Past `stop` goes a real one, which any operator accepts."""
    (rows, width), present = items.shape, present_from(first, stop)
    items[0, 0] = read(x, min(first, stop - 1))
    arrays = nas.map(nas.partial(_from, int64(first)), x.arrays)
    for i in nas.unroll(range(1, rows * width)):
        offset, item = i // width * step + i % width, items[0, 0]
        if offset < present:
            item = x.element(nas.map(nas.partial(item_at, int64(offset)), arrays), first + offset)
        items[i // width, i % width] = item


@device
def present_from(first: int, stop: int) -> int:
    """Return `stop - first` in 32 bits, which is right as far as a tile reaches."""
    return int32(min(stop - first, _FAR))


@device
def load(items: Items, x: Reader, first: int, stop: int, step: int) -> None:
    """Read a thread's runs of a line, which must have an element just before `stop`."""
    if is_whole(items, x.arrays, first, stop, step):
        load_whole(items, x, first, step)
    else:
        load_ragged(items, x, first, stop, step)


@device
def _store_runs(where: Any, array: Array, column: Function) -> None:
    items, first, step = where
    runs = runs_from((items, first), array)
    for row in nas.unroll(range(items.shape[0])):
        nas.store(runs, int64(row) * step, nas.map(column, items[row]))


@device
def store_whole(out: Writer, items: Items, first: int, step: int) -> None:
    """Write a thread's runs, of which `is_whole` holds."""
    nas.map(nas.partial(_store_runs, (items, int64(first), int32(step))), out.arrays, out.columns)


@device
def store(out: Writer, items: Items, first: int, stop: int, step: int) -> None:
    """Write those of a thread's items that come before `stop`."""
    if is_whole(items, out.arrays, first, stop, step):
        store_whole(out, items, first, step)
        return
    rows, width = items.shape
    present = present_from(first, stop)
    for i in nas.unroll(range(rows * width)):
        offset = i // width * step + i % width
        if offset < present:
            write(out, first + offset, items[i // width, i % width])


@device
def _prefetch_part(where: Any, array: Array) -> None:
    (items, first), step = where, CACHE_LINE_BYTES // _constant(array.itemsize)
    for row in nas.unroll(range(0, WARP_SIZE * items.size, WARP_SIZE * step)):
        if row + cuda.laneid * step < WARP_SIZE * items.size:
            nas.prefetch(array, first + row + cuda.laneid * step)


@device
def prefetch(items: Items, x: Reader, first: int) -> None:
    """Have a warp start to bring the part of some later warp into the L2 cache."""
    if first + WARP_SIZE * items.size <= x.shape[0]:
        nas.map(nas.partial(_prefetch_part, (items, int64(first))), x.arrays)


@device
def warp_index() -> int:
    """Return the warp's place in its block. The shuffle shows the assembler that lanes agree."""
    return nas.warp.shuffle(cuda.threadIdx.x // WARP_SIZE, 0) & WARP_SIZE - 1
