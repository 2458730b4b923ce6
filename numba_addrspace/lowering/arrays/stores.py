"""Storing an expression in an array that it may read, with NumPy's result.

That is the result of computing every element before storing any. Registers can do just so for a
small target. A larger one is stored as it is computed, if no operand overlaps it in another
arrangement. Otherwise its stores trail behind, through a ring in local memory.
"""

import functools
from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types

from numba_addrspace._numba import array_lowering, cgutils
from numba_addrspace.lowering.arrays.evaluator import Evaluator, LazyArray
from numba_addrspace.lowering.arrays.nests import Extent, Indices, count, for_each, word
from numba_addrspace.lowering.copy import overlap
from numba_addrspace.lowering.copy.walks import MemRef
from numba_addrspace.lowering.core import loops
from numba_addrspace.lowering.ptx.traps import device_assert
from numba_addrspace.types.alignment import itemsize
from numba_addrspace.types.numpy_types.array_expressions import SMALL

Store = Callable[[Indices, ir.Value], None]
_RING = "_addrspace_ring"
_NEEDS_A_COPY = "cannot assign to an array that this expression overlaps in this way: copy it first"


def _storing(evaluator: Evaluator, held: types.Array, array: ir.Value) -> Store:
    context, builder, pointer = evaluator.context, evaluator.builder, evaluator.pointer(held, array)
    return lambda index, x: array_lowering.store_item(context, builder, held, x, pointer(index))


def fill(evaluator: Evaluator, held: types.Array, array: ir.Value, source: LazyArray) -> None:
    """Store `source` in an array of its shape, which it does not overlap."""
    store = _storing(evaluator, held, array)
    for_each(
        evaluator.builder, source.shape, lambda n: store(n, source.at(n).astype(held.dtype).value)
    )


def assign(evaluator: Evaluator, held: types.Array, array: ir.Value, source: LazyArray) -> None:
    """Store `source` in any array that it broadcasts to."""
    context, builder = evaluator.context, evaluator.builder
    shape = evaluator.shape_of(held, array)
    stretched = evaluator.stretched(source, shape)  # which checks what the next line assumes
    for axis, extent in enumerate(source.shape, len(shape) - len(source.shape)):
        shape[axis] = extent if isinstance(extent, int) and extent != 1 else shape[axis]
    source, store = stretched._replace(shape=shape), _storing(evaluator, held, array)

    def value(index: Indices) -> ir.Value:
        return source.at(index).astype(held.dtype).value

    if isinstance(size := count(builder, shape), int) and size <= SMALL:
        slots = cgutils.alloca_once(builder, context.get_value_type(held.dtype), max(size, 1))

        def slot(index: Indices) -> ir.Value:
            return builder.gep(slots, [_position(builder, index, shape)])

        for_each(builder, shape, lambda index: builder.store(value(index), slot(index)))
        return for_each(builder, shape, lambda index: store(index, builder.load(slot(index))))

    dst = MemRef.of(context, builder, held, array)
    aligned = [
        overlap.stretched(builder, v, dst.extents) for v in source.aligned if _may_meet(dst, v)
    ]
    gathered = [overlap.are_apart(builder, dst, v) for v in source.gathered if _may_meet(dst, v)]
    if not (aligned or gathered):
        return fill(evaluator, held, array, source)
    harmless = [_is_harmless(builder, dst, view) for view in aligned]
    with builder.if_else(_all(builder, harmless + gathered), likely=True) as (apart, overlapping):
        with apart:
            fill(evaluator, held, array, source)
        with overlapping:
            flips = _order(builder, dst, list(zip(aligned, harmless, strict=True)), gathered)
            element = context.get_value_type(held.dtype)
            _trail(builder, dst, flips, element, value, store)
    return None


def _may_meet(dst: MemRef, view: MemRef) -> bool:
    return not overlap.never_meet(dst, view)


def _all(builder: ir.IRBuilder, conditions: Sequence[ir.Value]) -> ir.Value:
    return functools.reduce(builder.and_, conditions, cgutils.true_bit)


def _position(builder: ir.IRBuilder, index: Indices, shape: Sequence[Extent]) -> ir.Value:
    position = word(0)
    for n, extent in zip(index, shape, strict=True):
        position = builder.add(builder.mul(position, word(extent)), n)
    return position


def _is_harmless(builder: ir.IRBuilder, dst: MemRef, view: MemRef) -> ir.Value:
    """Return whether an operand is the target itself, or lies apart from it."""
    is_apart = overlap.are_apart(builder, dst, view)
    if itemsize(view.type.dtype) > itemsize(dst.type.dtype):
        return is_apart
    gaps = [cgutils.is_null(builder, gap) for gap in overlap.gaps(builder, dst, view)]
    return builder.or_(_all(builder, gaps), is_apart)


def _capacity(dst: MemRef) -> int:
    return overlap.STAGED_BYTES // itemsize(dst.type.dtype)


def _order(
    builder: ir.IRBuilder,
    dst: MemRef,
    aligned: Sequence[tuple[MemRef, ir.Value]],
    gathered: Sequence[ir.Value],
) -> list[ir.Value]:
    """Return which axes to walk backwards, so that no element is read after its store."""
    size, lag = itemsize(dst.type.dtype), overlap.STAGED_BYTES
    upwards, downwards = [], []
    for view, is_harmless in aligned:
        least, most = overlap.gaps(builder, dst, view)
        reach = lag + size - itemsize(view.type.dtype)
        upwards.append(builder.or_(is_harmless, builder.icmp_signed(">=", least, word(-lag))))
        downwards.append(builder.or_(is_harmless, builder.icmp_signed("<=", most, word(reach))))
    descends = [builder.icmp_signed("<", stride, word(0)) for stride in dst.strides]
    (ascending,) = overlap.flipped(builder, [dst], descends)
    goes_up = _all(builder, upwards)
    has_way = builder.or_(goes_up, _all(builder, downwards))
    is_ordered = _all(builder, [has_way, overlap.ascends(builder, ascending), *gathered])
    fits = builder.icmp_signed("<=", dst.size(builder), word(_capacity(dst)))
    device_assert(builder, builder.or_(fits, is_ordered), _NEEDS_A_COPY)
    return [builder.icmp_unsigned("==", each, goes_up) for each in descends]


def _trail(
    builder: ir.IRBuilder,
    dst: MemRef,
    flips: Sequence[ir.Value],
    element: ir.Type,
    value: Callable[[Indices], ir.Value],
    store: Store,
) -> None:
    """Each step computes an element, and stores the one that has been round the ring."""
    capacity, size = word(_capacity(dst)), dst.size(builder)
    if _RING not in vars(builder):  # one serves the whole function
        vars(builder)[_RING] = cgutils.alloca_once(builder, word(0).type, overlap.STAGED_BYTES // 8)
    ring = builder.bitcast(vars(builder)[_RING], element.as_pointer())
    lag = builder.select(builder.icmp_signed("<", size, capacity), size, capacity)
    reading, writing = (_Cursor(builder, dst.extents, flips) for _ in range(2))

    def slot(step: ir.Value) -> ir.Value:
        return builder.gep(ring, [builder.urem(step, capacity)])

    with cgutils.for_range(builder, builder.add(size, lag)) as loop:
        oldest = builder.sub(loop.index, lag)
        newest = cgutils.alloca_once(builder, element, zfill=True)
        with builder.if_then(builder.icmp_signed("<", loop.index, size)):
            builder.store(value(reading.next()), newest)
        with builder.if_then(builder.icmp_signed(">=", oldest, word(0))):
            store(writing.next(), builder.load(slot(oldest)))
        builder.store(builder.load(newest), slot(loop.index))
        latch = builder.block
    loops.unroll(latch.terminator, "disable")


class _Cursor:
    """Counts through a shape in C order, with no division."""

    def __init__(self, builder: ir.IRBuilder, extents: Indices, flips: Sequence[ir.Value]) -> None:
        self._builder = builder
        slots = [cgutils.alloca_once_value(builder, word(0)) for _ in extents]
        self._axes = list(zip(slots, extents, flips, strict=True))

    def next(self) -> Indices:
        builder, index, carry = self._builder, [], cgutils.true_bit
        for slot, extent, is_flipped in reversed(self._axes):
            n, last = builder.load(slot), builder.sub(extent, word(1))
            index.append(builder.select(is_flipped, builder.sub(last, n), n))
            following = builder.add(n, builder.zext(carry, n.type))
            carry = builder.icmp_signed(">", following, last)
            builder.store(builder.select(carry, word(0), following), slot)
        return index[::-1]
