"""`dst[index] = src`, where `src` is an array.

Stock copies the source to the heap in case the two overlap, and so does not link without NRT. Here
overlapping arrays are walked in an order that reads each element before it is overwritten, or if
there is none, are handed to `rearranging.py`.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import array_lowering, cgutils, numba_ir, seams
from numba_addrspace.lowering.copy import transfers
from numba_addrspace.lowering.copy.rearranging import interleave, rearrange
from numba_addrspace.lowering.copy.walks import BATCH, MemRef, fits_registers, packed, walk
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.specialisations import (
    note_copy,
    specialisation_of,
    statement_being_lowered,
)
from numba_addrspace.lowering.ptx.traps import assert_or_raise, device_assert
from numba_addrspace.types import AddressSpace, CUDAArray, is_typed, space_of
from numba_addrspace.types.alignment import itemsize
from numba_addrspace.types.copies import Contiguity, CopyPlan, plan, widest

_I64 = cgutils.intp_t
_ZERO, _ONE = _I64(0), _I64(1)
_STAGED_BYTES = 1024
_MISFIT = "cannot assign an array to a slice that it does not broadcast to"
_NEEDS_A_COPY = "cannot assign an array to a slice that it overlaps in this way: copy it first"
_BASIC = types.Integer | types.SliceType | types.EllipsisType | types.NoneType


@seams.assign_slice
def _assign_slice(
    stock: Callable[..., ir.Value],
    context: Any,
    builder: ir.IRBuilder,
    sig: Any,
    args: Sequence[ir.Value],
    index_types: Sequence[types.Type],
    indices: Sequence[ir.Value],
) -> ir.Value:
    whole_type, index_type, src_type = sig.args
    by_stock = functools.partial(stock, context, builder, sig, args, index_types, indices)
    is_basic = isinstance(src_type, types.Array) and all(isinstance(t, _BASIC) for t in index_types)
    if not (is_basic and (unit.current().typed or is_typed(whole_type, src_type))):
        return by_stock()

    whole = context.make_array(whole_type)(context, builder, args[0])
    data, *grid = array_lowering.basic_indexing(
        context, builder, whole_type, whole, index_types, indices
    )
    view_type = _view_type(context, builder, whole_type, index_type)
    dst = MemRef(view_type, builder.bitcast(data, cgutils.voidptr_t), *grid)
    src = MemRef.of(context, builder, src_type, args[2])

    spaces = {space_of(whole_type), space_of(src_type)}
    if AddressSpace.CONSTANT in spaces or (len(spaces) == 2 and AddressSpace.GENERIC not in spaces):
        _assign_apart(context, builder, dst, src)
    elif fits_registers(whole_type):  # where comparing addresses would force it into memory
        staged = _temporary(context, builder, dst, math.prod(whole_type.shape))
        _assign_apart(context, builder, staged, src)
        _assign_apart(context, builder, dst, staged)
    else:
        with builder.if_else(_are_apart(builder, dst, src), likely=True) as (apart, overlapping):
            with apart:
                _assign_apart(context, builder, dst, src)
            with overlapping:
                is_done = _assign_in_place(context, builder, dst, src)
                if context.enable_nrt:
                    with cgutils.if_unlikely(builder, builder.not_(is_done)):
                        by_stock()
                else:
                    device_assert(builder, is_done, _NEEDS_A_COPY)
    return context.get_dummy_value()


def _view_type(context: Any, builder: ir.IRBuilder, whole: types.Array, index: types.Type) -> Any:
    """The statement knows which slices of its index are `:`. Stock's signature forgets."""
    statement, specialisation = statement_being_lowered(builder), specialisation_of(builder.module)
    stores = numba_ir.setitem_types + numba_ir.staticsetitem_types
    if specialisation and isinstance(statement, stores):
        written = getattr(statement, "index_var", statement.index)
        typemap = specialisation.descriptor.typemap
        if written is not None and typemap[statement.target.name] == whole:
            index = typemap[written.name]
    return context.typing_context.resolve_function_type(
        operator.getitem, (whole, index), {}
    ).return_type


def _temporary(context: Any, builder: ir.IRBuilder, like: MemRef, capacity: int) -> MemRef:
    dtype, size = like.type.dtype, itemsize(like.type.dtype)
    held = CUDAArray(dtype, like.type.ndim, "C", addrspace=AddressSpace.LOCAL, alignment=16)
    memory = cgutils.alloca_once(builder, ir.ArrayType(context.get_data_type(dtype), capacity))
    memory.align = held.alignment
    strides = packed(builder, like.extents, _I64(size))
    return MemRef(
        CUDAArray.of(held, shape=getattr(like.type, "shape", None)),
        builder.bitcast(memory, cgutils.voidptr_t),
        like.extents,
        strides,
    )


def _assign_apart(context: Any, builder: ir.IRBuilder, dst: MemRef, src: MemRef) -> None:
    same_rank = dst.type.ndim == src.type.ndim
    chosen = plan(dst.type, src.type)
    if not (same_rank and isinstance(chosen, CopyPlan) and chosen.method == "vector"):
        note_copy(builder, CopyPlan("scalar", widest(Contiguity.ELEMENT, dst.type)))
        return _by_element(
            context, builder, dst, _broadcast(context, builder, src, dst.extents), BATCH
        )

    is_same = transfers.same_extents(builder, dst, src)
    with builder.if_else(is_same, likely=True) as (same, stretched):
        with same:
            transfers.copy(
                builder, *transfers.conform(builder, "copy", dst, src), chosen, team=None
            )
        with stretched:
            return _by_element(
                context, builder, dst, _broadcast(context, builder, src, dst.extents)
            )


def _by_element(
    context: Any, builder: ir.IRBuilder, dst: MemRef, src: MemRef, batch: int = 1
) -> None:
    def element(view: MemRef, address: ir.Value) -> ir.Value:
        return builder.bitcast(address, context.get_data_type(view.type.dtype).as_pointer())

    def load(_: ir.Value, source: ir.Value) -> ir.Value:
        return array_lowering.load_item(context, builder, src.type, element(src, source))

    def store(target: ir.Value, source: ir.Value, value: ir.Value | None = None) -> None:
        value = context.cast(builder, value or load(target, source), src.type.dtype, dst.type.dtype)
        array_lowering.store_item(context, builder, dst.type, value, element(dst, target))

    if isinstance(src.type.dtype, types.Record):  # which is read only as it is stored
        walk(builder, [dst, src], store)
    else:
        walk(builder, [dst, src], store, fetch=load, batch=batch)


def _broadcast(
    context: Any, builder: ir.IRBuilder, src: MemRef, extents: Sequence[ir.Value]
) -> MemRef:
    """Return `src` stretched to `extents`, where NumPy would stretch it."""
    rank = max(len(extents), len(src.extents))

    def padded(values: Sequence[ir.Value], filler: ir.Value) -> list[ir.Value]:
        return [filler] * (rank - len(values)) + list(values)

    fits, strides = cgutils.true_bit, []
    axes = padded(extents, _ONE), padded(src.extents, _ONE), padded(src.strides, _ZERO)
    for wanted, extent, stride in zip(*axes, strict=True):
        is_single = builder.icmp_signed("==", extent, _ONE)
        fits = builder.and_(fits, builder.or_(is_single, builder.icmp_signed("==", extent, wanted)))
        strides.append(builder.select(is_single, _ZERO, stride))
    assert_or_raise(context, builder, fits, _MISFIT)
    return src._replace(extents=extents, strides=strides[rank - len(extents) :])


def _bounds(
    builder: ir.IRBuilder, start: ir.Value, extents: Sequence[ir.Value], strides: Sequence[ir.Value]
) -> tuple[ir.Value, ir.Value]:
    """Return the least and the most that `start + index * strides` comes to in a grid."""
    least = most = start
    for extent, stride in zip(extents, strides, strict=True):
        reach = builder.mul(builder.sub(extent, _ONE), stride)
        is_back = builder.icmp_signed("<", reach, _ZERO)
        least = builder.add(least, builder.select(is_back, reach, _ZERO))
        most = builder.add(most, builder.select(is_back, _ZERO, reach))
    return least, most


def _span(builder: ir.IRBuilder, view: MemRef) -> tuple[ir.Value, ir.Value]:
    """Return the address of the lowest byte, and the one after the highest."""
    first, last = _bounds(builder, builder.ptrtoint(view.data, _I64), view.extents, view.strides)
    return first, builder.add(last, _I64(itemsize(view.type.dtype)))


def _are_apart(builder: ir.IRBuilder, dst: MemRef, src: MemRef) -> ir.Value:
    ends = [_span(builder, view) for view in (dst, src)]
    tests = [builder.icmp_unsigned("<=", a[1], b[0]) for a, b in (ends, ends[::-1])]
    return functools.reduce(builder.or_, tests, cgutils.is_null(builder, dst.size(builder)))


def _assign_in_place(context: Any, builder: ir.IRBuilder, dst: MemRef, src: MemRef) -> ir.Value:
    """Assign between views that may overlap. Return false, with nothing written, if we cannot."""
    src = _broadcast(context, builder, src, dst.extents)
    is_done = cgutils.alloca_once_value(builder, cgutils.true_bit)
    is_ordered, target, source = _in_order(builder, dst, src)
    narrows = itemsize(src.type.dtype) > itemsize(dst.type.dtype)
    if dst.extents and narrows:  # which `_untangle` can do only for a few elements
        is_ordered = builder.or_(is_ordered, interleave(context, builder, dst, src))
    with builder.if_else(is_ordered, likely=True) as (shifted, tangled):
        with shifted:
            _by_element(context, builder, target, source)
        with tangled:
            builder.store(_untangle(context, builder, dst, src), is_done)
    return builder.load(is_done)


def _untangle(context: Any, builder: ir.IRBuilder, dst: MemRef, src: MemRef) -> ir.Value:
    """Move each element as it is and then convert it, unless its place is too narrow for that."""
    if itemsize(src.type.dtype) > (size := itemsize(dst.type.dtype)):
        capacity = max(_STAGED_BYTES // size, 1)
        fits = builder.icmp_signed("<=", dst.size(builder), _I64(capacity))
        with builder.if_then(fits):
            staged = _temporary(context, builder, dst, capacity)
            _by_element(context, builder, staged, src)
            _by_element(context, builder, dst, staged)
        return fits
    lows = [_span(builder, view)[0] for view in (dst, src)]
    base = builder.select(builder.icmp_unsigned("<", *lows), *lows)
    is_done = rearrange(context, builder, dst, src, base)
    if dst.type.dtype != src.type.dtype:
        with builder.if_then(is_done):
            moved = dst._replace(type=dst.type.copy(dtype=src.type.dtype))
            _by_element(context, builder, dst, moved)
    return is_done


def _in_order(builder: ir.IRBuilder, dst: MemRef, src: MemRef) -> tuple[ir.Value, MemRef, MemRef]:
    """Return whether one walk can do, and the views as it takes them.

    It goes upwards if no element's source lies below it, and downwards if none lies above.
    """
    views = [dst, src]
    views = _flipped(builder, views, [builder.icmp_signed("<", s, _ZERO) for s in dst.strides])
    is_ascending = _ascends(builder, views[0])
    dst, src = views = [_transposed_unless(builder, is_ascending, view) for view in views]

    gap = builder.sub(*(builder.ptrtoint(view.data, _I64) for view in (src, dst)))
    drifts = [builder.sub(*pair) for pair in zip(src.strides, dst.strides, strict=True)]
    least, most = _bounds(builder, gap, dst.extents, drifts)
    upwards = builder.icmp_signed(">=", least, _ZERO)
    downwards = builder.icmp_signed(
        "<=", most, _I64(itemsize(dst.type.dtype) - itemsize(src.type.dtype))
    )
    is_ordered = builder.and_(_ascends(builder, dst), builder.or_(upwards, downwards))
    dst, src = _flipped(builder, views, [builder.not_(upwards)] * len(drifts))
    return is_ordered, dst, src


def _flipped(
    builder: ir.IRBuilder, views: Sequence[MemRef], axes: Sequence[ir.Value]
) -> list[MemRef]:
    """Return `views`, each reversed along the axes for which a condition holds."""
    results = []
    for view in views:
        start, strides = _ZERO, []
        for is_flipped, extent, stride in zip(axes, view.extents, view.strides, strict=True):
            reach = builder.mul(builder.sub(extent, _ONE), stride)
            start = builder.add(start, builder.select(is_flipped, reach, _ZERO))
            strides.append(builder.select(is_flipped, builder.neg(stride), stride))
        results.append(view._replace(data=view.at(builder, start), strides=strides))
    return results


def _transposed_unless(builder: ir.IRBuilder, condition: ir.Value, view: MemRef) -> MemRef:
    extents, strides = (
        [builder.select(condition, *pair) for pair in zip(values, values[::-1], strict=True)]
        for values in (view.extents, view.strides)
    )
    return view._replace(extents=extents, strides=strides)


def _ascends(builder: ir.IRBuilder, view: MemRef) -> ir.Value:
    """Return whether each element, in C order, lies wholly above the one before."""
    holds, span = cgutils.true_bit, _I64(itemsize(view.type.dtype))
    for extent, stride in zip(view.extents[::-1], view.strides[::-1], strict=True):
        is_single = builder.icmp_signed("==", extent, _ONE)
        holds = builder.and_(holds, builder.or_(is_single, builder.icmp_signed(">=", stride, span)))
        span = builder.add(span, builder.mul(builder.sub(extent, _ONE), stride))
    return holds
