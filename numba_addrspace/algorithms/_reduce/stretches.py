"""How a thread or a warp reduces a stretch of a line, always in the same order."""

from numba import cuda, int32, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._tile import tile_io
from numba_addrspace.algorithms._tile.tile_io import Element, Function, Items, Reader
from numba_addrspace.algorithms._tuning import LOADS_IN_FLIGHT
from numba_addrspace.types.hardware import WARP_SIZE


@device
def reduce_in_thread(
    x: Reader, op: Function, run: Items, first: int, count: int, step: int, junk: Element
) -> Element:
    """Return the reduction of `count` elements, `step` apart. `run` has room for a vector."""
    total, done, width = junk, int64(0), run.size
    if step == 1 and tile_io.is_whole(run, x.arrays, first, first + count, 0):
        for done in nas.unroll(range(width, count + 1, width), 2):
            tile_io.load_whole(run, x, first + done - width, 0)
            for i in nas.unroll(range(width)):
                total = op(total, run[0, i]) if done > width or i else run[0, 0]
    for i in nas.unroll(range(done, count), LOADS_IN_FLIGHT):
        value = tile_io.read(x, first + i * step)
        total = op(total, value) if i else value
    return total


@device
def _reduce_items(items: Items, op: Function, step: int, present: int | None) -> Element:
    """Return the reduction of a thread's items, or of those whose offsets are below `present`."""
    width, total = items.shape[1], items[0, 0]
    for i in nas.unroll(range(1, items.size)):
        if present is None or i // width * step + i % width < present:
            total = op(total, items[i // width, i % width])
    return total


@device
def reduce_in_warp(
    x: Reader, op: Function, items: Items, first: int, stop: int, commutes: bool, junk: Element
) -> Element:
    """Return the reduction of `x[first:stop]`, tile by tile, or `junk` if that is empty.

    A striped tile is the quicker to load, and only a blocked one keeps the elements in order.
    """
    width, per_warp = items.shape[1], WARP_SIZE * items.size
    pitch, step = (width, WARP_SIZE * width) if commutes else (items.size, width)
    total, start = junk, first
    while start < stop:
        own = start + cuda.laneid * pitch
        if tile_io.is_whole(items, x.arrays, own, stop, step):
            tile_io.load_whole(items, x, own, step)
            value = _reduce_items(items, op, step, None)
        else:
            tile_io.load_ragged(items, x, own, stop, step)
            value = _reduce_items(items, op, step, tile_io.present_from(own, stop))
        if start + per_warp <= stop:
            value = nas.warp.reduce(value, op)
        else:
            lanes = min((int32(stop - start) + pitch - 1) // pitch, WARP_SIZE)
            value = nas.warp.reduce(value, op, count=max(lanes, 1))
        total = op(total, value) if start > first else value
        start += per_warp
    return total
