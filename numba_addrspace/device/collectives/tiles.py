"""Tiles: a stretch of an array, shared out among the local arrays of a group.

Both orders are one layout. Threads take turns at runs of neighbouring elements: a single run each
if the tile is blocked, and runs of one element, or of one row of their arrays, if it is striped.
"""

import functools
import math
from typing import Any, NamedTuple

from llvmlite import ir
from numba import int32, int64, types

from numba_addrspace.device import block, operands, warp
from numba_addrspace.device.access import load, store
from numba_addrspace.device.aligning import aligned
from numba_addrspace.device.builtins import Does, Emitter, choice, defines, refuse
from numba_addrspace.device.collectives.groups import Group, place_in
from numba_addrspace.device.collectives.values import neighbours, value_type
from numba_addrspace.device.unrolling import unroll
from numba_addrspace.lowering.core.device_calls import calling, inlined
from numba_addrspace.lowering.ptx import qualified
from numba_addrspace.lowering.ptx.traps import device_assert
from numba_addrspace.types import AddressSpace, Misuse, Operation, alignment, space_of
from numba_addrspace.types.array import Facts
from numba_addrspace.types.hardware import VECTOR_BYTES, WARP_SIZE


class _TileLayout(NamedTuple):
    """Each thread has `runs` of `length` elements, which can move in vectors of `width`."""

    group: Group
    runs: int
    length: int
    width: int
    itemsize: int
    is_packed: bool  # as far as the array's type proves
    is_aligned: bool


@inlined
def _at(items: Any, index: int) -> Any:
    """Return the row of a local array that holds an item, and the item's place in it."""
    if items.ndim == 1:
        return items, index
    return items[index // items.shape[-1]], index % items.shape[-1]


@functools.cache
def _transfer(verb: str, layout: _TileLayout, cache: str | None) -> Any:
    """Make a load or a store. Whole tiles move in vectors, if the array allows them."""
    (name, threads), runs, length, width, itemsize, is_packed, is_aligned = layout
    nbytes, vectors = width * itemsize, length // width

    as_tuple = inlined((lambda item: (item,)) if width == 1 else lambda items: items)

    @inlined
    def load_vectors(items: Any, src: Any, first: int, step: int) -> None:
        for v in unroll(range(runs * vectors)):
            offset = v // vectors * step + v % vectors * width
            vector = as_tuple(load(src, int64(first) + offset, width, cache=cache))
            for k in unroll(range(width)):
                row, i = _at(items, v * width + k)
                row[i] = vector[k]

    @inlined
    def store_vectors(items: Any, dst: Any, first: int, step: int) -> None:
        for v in unroll(range(runs * vectors)):
            offset = v // vectors * step + v % vectors * width
            row, i = _at(items, v * width)
            store(dst, int64(first) + offset, neighbours(row, i, width), cache=cache)

    @inlined
    def load_elements(items: Any, src: Any, first: int, step: int, present: int) -> None:
        for k in unroll(range(runs * length)):
            offset = k // length * step + k % length
            if offset < present - first:
                row, i = _at(items, k)
                row[i] = load(src, int64(first) + offset, cache=cache)

    @inlined
    def store_elements(items: Any, dst: Any, first: int, step: int, present: int) -> None:
        for k in unroll(range(runs * length)):
            offset = k // length * step + k % length
            if offset < present - first:
                row, i = _at(items, k)
                store(dst, int64(first) + offset, row[i], cache=cache)

    move_vectors = load_vectors if verb == "load" else store_vectors
    move_elements = load_elements if verb == "load" else store_elements

    @inlined
    def move(items: Any, array: Any) -> None:
        rank, size = place_in(name, threads)
        first, step = rank * length, size * length
        present = int32(min(len(array), step * runs))
        if not is_packed and array.strides[0] != itemsize:
            move_elements(items, array, first, step, present)
        elif present == step * runs and (is_aligned or array.ctypes.data & nbytes - 1 == 0):
            move_vectors(items, aligned(array, nbytes, False, rows=True), first, step)
        else:
            move_elements(items, aligned(array, itemsize, False, rows=True), first, step, present)

    return move


@functools.cache
def _exchange(group: Group, length: int, to_blocked: bool) -> Any:
    (name, threads), synchronise = group, group.synchronise

    @inlined
    def slot(i: int, is_blocked: bool) -> int:
        """Blocks of an even length would meet in the same banks, so permute each 32 slots."""
        rank, size = place_in(name, threads)
        index = rank * length + i if is_blocked else i * size + rank
        is_permuted = length % 2 == 0 and (
            size % WARP_SIZE == 0 or index | WARP_SIZE - 1 < size * length
        )
        return index ^ index // WARP_SIZE % WARP_SIZE if is_permuted else index

    @inlined
    def exchange(items: Any, scratch: Any) -> None:
        for i in unroll(range(length)):
            scratch[slot(i, not to_blocked)] = items[i]
        synchronise()
        for i in unroll(range(length)):
            items[i] = scratch[slot(i, to_blocked)]
        synchronise()

    return exchange


def shape_of_items(name: str, items: Any, most_axes: int) -> tuple[int, ...]:
    """Return the shape of a thread's items, which must be a small local array."""
    shape = Facts.of(items).shape if isinstance(items, types.Array) else None
    if not shape or len(shape) > most_axes or space_of(items) is not AddressSpace.LOCAL:
        axes = "1-D" if most_axes == 1 else "1-D or 2-D"
        problem = f"nas.{name} needs a thread's items in a {axes} local array, not in {items}"
        refuse(problem, "pass all of a `nas.local.array`, or a row of one")
    value_type(name, items.dtype)
    return shape


def check_line(name: str, array: Any) -> None:
    """Refuse anything but a 1-D array of numbers."""
    operands.check_array(name, array)
    if array.ndim != 1:
        problem = f"nas.{name} takes a 1-D array, and {Misuse.ARRAY} is {array.ndim}-D"
        refuse(problem, "pass a row, or a `.ravel()` of a contiguous array", array)
    value_type(name, array.dtype)


def _define_transfer(
    name: str, order: Any, cache: Any, threads: Any = None, **arrays: Any
) -> tuple[types.Type, Emitter]:
    (target, source), items = arrays.values(), arrays["items"]
    array, verb = source if target is items else target, name.partition(".")[2]
    shape = shape_of_items(name, items, 2)
    check_line(name, array)
    operands.check_writable(target)
    operands.check_value(name, target, source.dtype)
    choice(name, "order", order, ["blocked", "striped"])
    caches = qualified.LOAD_CACHES if verb == "load" else qualified.STORE_CACHES
    choice(name, "cache", cache, [None, *caches])

    runs, itemsize = shape[0] if order == "striped" else 1, alignment.itemsize(array.dtype)
    width = math.gcd(shape[-1], math.prod(shape) // runs, VECTOR_BYTES // itemsize)
    proofs = alignment.has_packed_rows(array), alignment.start_alignment(array) >= width * itemsize
    sizes = runs, math.prod(shape) // runs, width, itemsize
    layout = _TileLayout(Group.of(name, threads), *sizes, *proofs)
    result, call = calling(_transfer(verb, layout, cache), items, array)
    if verb == "load":
        return result, call
    return result, lambda context, builder, dst, own: call(context, builder, own, dst)


def _define_exchange(
    name: str, items: Any, scratch: Any, threads: Any = None
) -> tuple[types.Type, Emitter]:
    (length,), group = shape_of_items(name, items, 1), Group.of(name, threads)
    check_line(name, scratch)
    operands.check_writable(scratch)
    if scratch.dtype != items.dtype:
        problem = f"nas.{name} cannot pass {items.dtype} through {Misuse.ARRAY}, of {scratch.dtype}"
        refuse(problem, f"allocate it as {items.dtype}", scratch)
    if (room := Facts.of(scratch).shape) and room[0] < group.threads * length:
        problem = f"nas.{name} needs {group.threads * length} elements, and {Misuse.ARRAY} has"
        refuse(f"{problem} {room[0]}", "allocate one for each item of each thread", scratch)
    result, call = calling(_exchange(group, length, name.endswith("blocked")), items, scratch)

    def emit(context: Any, builder: ir.IRBuilder, own: ir.Value, common: ir.Value) -> ir.Value:
        have = context.make_array(scratch)(context, builder, common).nitems
        needed = builder.mul(group.size(builder), have.type(length))
        problem = f"nas.{name}: the scratch array is shorter than the tile"
        device_assert(builder, builder.icmp_signed(">=", have, needed), problem)
        return call(context, builder, own, common)

    return result, emit


def reaching(operation: Operation, array: str) -> list[Does]:
    """Return what a group does with an array that it shares."""
    return [Does(operation, array), Does(Operation.COLLECTIVE, array)]


for _module, _name, _size in (warp, "warp", ""), (block, "block", "threads"):
    for _verb, _array in ("load", "src"), ("store", "dst"):
        _does = [
            Does(Operation.HINT, _array, ("cache",)),
            *reaching(Operation[_verb.upper()], _array),
        ]
        defines(getattr(_module, _verb), f"{_name}.{_verb}", f"order cache {_size}", _does)(
            functools.partial(_define_transfer, f"{_name}.{_verb}")
        )
    for _verb in "to_blocked", "to_striped":
        defines(
            getattr(_module, _verb),
            f"{_name}.{_verb}",
            _size,
            reaching(Operation.STORE, "scratch"),
        )(functools.partial(_define_exchange, f"{_name}.{_verb}"))
