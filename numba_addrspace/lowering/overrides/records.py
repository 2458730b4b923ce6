"""Loads and stores of records and their fields."""

import math
import operator
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils, lowering_registry
from numba_addrspace.lowering.core.model import in_space
from numba_addrspace.lowering.core.words import read_record, write_record
from numba_addrspace.types import CUDARecord, erase


@lowering_registry.lower_getattr_generic(CUDARecord)
def _get_field(
    context: Any, builder: ir.IRBuilder, record_type: CUDARecord, record: ir.Value, name: str
) -> ir.Value:
    field_type = record_type.typeof(name)
    if isinstance(field_type, types.Record | types.NestedArray):
        # These only point into the record; typing hands them its space.
        stock = context.get_getattr(record_type.plain, name)
        return stock(context, builder, record_type.plain, record, name)
    field = _field_pointer(context, builder, record_type, record, name, field_type)
    return context.unpack_value(builder, field_type, field, _alignment(record_type, name))


@lowering_registry.lower_setattr_generic(CUDARecord)
def _set_field(context: Any, builder: ir.IRBuilder, sig: Any, args: Any, name: str) -> None:
    (record_type, value_type), (record, value) = sig.args, args
    field_type = record_type.typeof(name)

    if isinstance(field_type, types.NestedArray):
        source = context.make_array(value_type)(context, builder, value).data
        source = in_space(builder, value_type, source)
        field = _field_pointer(context, builder, record_type, record, name, field_type.dtype)
        with cgutils.for_range(builder, cgutils.intp_t(field_type.nitems)) as loop:
            item = builder.load(builder.gep(source, [loop.index]))
            builder.store(item, builder.gep(field, [loop.index]))
        return

    if isinstance(value_type, CUDARecord):
        value, value_type = _snapshot(builder, value_type, value), value_type.plain
    value = context.cast(builder, value, value_type, field_type)
    field = _field_pointer(context, builder, record_type, record, name, field_type)
    if isinstance(field_type, types.Record):
        write_record(builder, value, field, _alignment(record_type, name))
    else:
        context.pack_value(builder, field_type, value, field, align=_alignment(record_type, name))


@lowering_registry.lower(operator.setitem, types.Array, types.Any, CUDARecord)
def _store_record(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> Any:
    (array_type, index_type, record_type), (array, index, record) = sig.args, args
    stock = context.get_function(
        operator.setitem, sig.replace(args=(array_type, index_type, erase(record_type)))
    )
    return stock(builder, (array, index, _snapshot(builder, record_type, record)))


def _snapshot(builder: ir.IRBuilder, record_type: CUDARecord, record: ir.Value) -> ir.Value:
    """Read a whole record through its space, into a slot that stock code can then copy from."""
    value = read_record(builder, in_space(builder, record_type, record), record_type.alignment)
    return builder.bitcast(cgutils.alloca_once_value(builder, value), record.type)


def _field_pointer(
    context: Any,
    builder: ir.IRBuilder,
    record_type: CUDARecord,
    record: ir.Value,
    name: str,
    pointee: types.Type,
) -> ir.Value:
    context.sentry_record_alignment(record_type.plain, name)
    offset, data_type = record_type.offset(name), context.get_data_type(pointee)
    field = cgutils.get_record_member(builder, record, offset, data_type)
    return in_space(builder, record_type, field)


def _alignment(record_type: CUDARecord, name: str) -> int:
    return math.gcd(record_type.alignment, record_type.offset(name))
