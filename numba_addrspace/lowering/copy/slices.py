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
from numba_addrspace.lowering.copy import overlap, transfers
from numba_addrspace.lowering.copy.rearranging import interleave, rearrange
from numba_addrspace.lowering.copy.walks import BATCH, MemRef, fits_registers, packed, walk
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.specialisations import (
    note_copy,
    specialisation_of,
    statement_being_lowered,
)
from numba_addrspace.lowering.ptx.traps import assert_or_raise, device_assert
from numba_addrspace.types import AddressSpace, CUDAArray, CUDANestedArray, is_typed
from numba_addrspace.types.alignment import itemsize
from numba_addrspace.types.array import extents_of
from numba_addrspace.types.copies import Contiguity, CopyPlan, plan, widest

_I64 = cgutils.intp_t
_ZERO, _ONE = _I64(0), _I64(1)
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

    if overlap.never_meet(dst, src):
        _assign_apart(context, builder, dst, src)
    elif fits_registers(whole_type) or _is_small_field(whole_type):
        # Comparing addresses would force the one into memory, and cost more than the other's copy.
        staged = _temporary(context, builder, dst, math.prod(whole_type.shape))
        _assign_apart(context, builder, staged, src)
        _assign_apart(context, builder, dst, staged)
    else:
        with builder.if_else(overlap.are_apart(builder, dst, src), likely=True) as (
            apart,
            overlapping,
        ):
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


def _is_small_field(whole: types.Array) -> bool:
    return isinstance(whole, CUDANestedArray) and fits_registers(
        CUDAArray.of(whole, addrspace=AddressSpace.LOCAL)
    )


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

    dst = dst._replace(extents=src.extents)
    if isinstance(src.type.dtype, types.Record):  # which is read only as it is stored
        walk(builder, [dst, src], store)
    else:
        walk(builder, [dst, src], store, fetch=load, batch=batch)


def _broadcast(
    context: Any, builder: ir.IRBuilder, src: MemRef, extents: Sequence[ir.Value]
) -> MemRef:
    """Return `src` stretched to `extents`, where NumPy would stretch it.

    Those that its type knows become constants, so that it can stay in registers.
    """
    fits, wanted = cgutils.true_bit, [_ONE] * len(src.extents) + list(extents)
    for axis, known in enumerate(extents_of(src.type), -len(src.extents)):
        tests = (builder.icmp_signed("==", src.extents[axis], n) for n in (_ONE, wanted[axis]))
        fits = builder.and_(fits, builder.or_(*tests))
        wanted[axis] = wanted[axis] if known in (None, 1) else _I64(known)
    assert_or_raise(context, builder, fits, _MISFIT)
    return overlap.stretched(builder, src, wanted[len(src.extents) :])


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
        capacity = max(overlap.STAGED_BYTES // size, 1)
        fits = builder.icmp_signed("<=", dst.size(builder), _I64(capacity))
        with builder.if_then(fits):
            staged = _temporary(context, builder, dst, capacity)
            _by_element(context, builder, staged, src)
            _by_element(context, builder, dst, staged)
        return fits
    lows = [overlap.span(builder, view)[0] for view in (dst, src)]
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
    views = overlap.flipped(
        builder, views, [builder.icmp_signed("<", s, _ZERO) for s in dst.strides]
    )
    is_ascending = overlap.ascends(builder, views[0])
    dst, src = views = [_transposed_unless(builder, is_ascending, view) for view in views]

    least, most = overlap.gaps(builder, dst, src)
    upwards = builder.icmp_signed(">=", least, _ZERO)
    downwards = builder.icmp_signed(
        "<=", most, _I64(itemsize(dst.type.dtype) - itemsize(src.type.dtype))
    )
    is_ordered = builder.and_(overlap.ascends(builder, dst), builder.or_(upwards, downwards))
    dst, src = overlap.flipped(builder, views, [builder.not_(upwards)] * len(dst.extents))
    return is_ordered, dst, src


def _transposed_unless(builder: ir.IRBuilder, condition: ir.Value, view: MemRef) -> MemRef:
    extents, strides = (
        [builder.select(condition, *pair) for pair in zip(values, values[::-1], strict=True)]
        for values in (view.extents, view.strides)
    )
    return view._replace(extents=extents, strides=strides)
