"""Loads and stores of elements.

Indexing, iteration, `.flat`, slice assignment and reductions all work out an address in stock code
and end in the same two functions. Taking over there leaves one set of indexing rules, stock's own.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import bfloat16, cgutils, seams
from numba_addrspace._numba.pipeline import value_of
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.model import in_space
from numba_addrspace.lowering.core.specialisations import is_typed_module, note_allocation
from numba_addrspace.lowering.core.words import write_record
from numba_addrspace.lowering.ptx import vectors
from numba_addrspace.types import CUDAArray
from numba_addrspace.types.alignment import element_alignment, itemsize, natural_alignment
from numba_addrspace.types.structure import unless_none


@seams.load_item
def _load_item(
    stock: Callable[..., ir.Value],
    context: Any,
    builder: ir.IRBuilder,
    array_type: types.Buffer,
    pointer: ir.Value,
) -> ir.Value:
    # To "load" a record is to point at it. Its fields are read in records.py.
    if isinstance(array_type.dtype, types.Record):
        return stock(context, builder, array_type, pointer)
    pointer = in_space(builder, array_type, pointer)
    if _is_aligned_complex(array_type):
        return vectors.load(context, builder, array_type.dtype, pointer, 1)[0]
    return stock(context, builder, array_type, pointer)


@seams.store_item
def _store_item(
    stock: Callable[..., None],
    context: Any,
    builder: ir.IRBuilder,
    array_type: types.Buffer,
    value: ir.Value,
    pointer: ir.Value,
) -> None:
    pointer = in_space(builder, array_type, pointer)
    if isinstance(array_type, CUDAArray) and isinstance(array_type.dtype, types.Record):
        write_record(builder, value, pointer, element_alignment(array_type))
    elif _is_aligned_complex(array_type):
        vectors.store(context, builder, array_type.dtype, pointer, [value])
    else:
        stock(context, builder, array_type, value, pointer)


def _is_aligned_complex(array_type: types.Buffer) -> bool:
    is_complex = isinstance(array_type, CUDAArray) and isinstance(array_type.dtype, types.Complex)
    return is_complex and element_alignment(array_type) >= itemsize(array_type.dtype)


@seams.allocate
def _align_records(
    stock: Callable[..., ir.Value],
    context: Any,
    builder: ir.IRBuilder,
    shape: Sequence[int],
    dtype: types.Type,
    *args: Any,
    alignment: int | None = None,
    **options: Any,
) -> ir.Value:
    """Stock aligns an array of records to one byte, whatever their fields need."""
    if isinstance(dtype, types.Record) and is_typed_module(builder.module):
        alignment = max(alignment or 1, natural_alignment(dtype))
    array = stock(context, builder, shape, dtype, *args, alignment=alignment, **options)
    note_allocation(builder, shape, context.get_abi_sizeof(context.get_data_type(dtype)))
    return array


@seams.allocate
def _allocate_alike(
    stock: Callable[..., ir.Value],
    context: Any,
    builder: ir.IRBuilder,
    shape: Sequence[int],
    dtype: types.Type,
    *args: Any,
    **options: Any,
) -> ir.Value:
    """Stock refuses `bfloat16`, times and uniform tuples, but takes types with their layouts."""
    if not is_typed_module(builder.module) or (alike := _laid_out_as(dtype)) is dtype:
        return stock(context, builder, shape, dtype, *args, **options)
    given = types.Array(alike, len(shape), "C")
    array = context.make_array(given)(
        context, builder, stock(context, builder, shape, alike, *args, **options)
    )
    result = context.make_array(given.copy(dtype=dtype))(context, builder)
    for field in "meminfo", "parent", "nitems", "itemsize", "shape", "strides":
        setattr(result, field, getattr(array, field))
    result.data = builder.bitcast(array.data, result.data.type)
    return value_of(result)


def _laid_out_as(dtype: types.Type) -> types.Type:
    if isinstance(dtype, types.UniTuple):
        return types.Tuple([dtype, types.Tuple([])])
    is_time = isinstance(dtype, types.NPDatetime | types.NPTimedelta)
    return types.uint16 if dtype == bfloat16 else types.int64 if is_time else dtype


@seams.ufunc_operand
def _ufunc_operand(
    stock: Callable[..., Any],
    context: Any,
    builder: ir.IRBuilder,
    value: ir.Value,
    operand_type: types.Type,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Ufunc loops have loads and stores of their own."""
    operand = stock(context, builder, value, operand_type, *args, **kwargs)
    array_type = unless_none(operand_type)
    if isinstance(array_type, CUDAArray):
        return operand._replace(data=in_space(builder, array_type, operand.data))
    return operand


@seams.pointer_add
def _pointer_add(
    stock: Callable[..., ir.Value],
    builder: ir.IRBuilder,
    ptr: ir.Value,
    offset: ir.Value | int,
    return_type: ir.Type | None = None,
) -> ir.Value:
    """Step over bytes with a GEP. Stock goes through an integer, which NVVM cannot see past."""
    space = ptr.type.addrspace
    if not (space or unit.current().typed):
        return stock(builder, ptr, offset, return_type)
    step = cgutils.intp_t(offset) if isinstance(offset, int) else offset
    start = builder.bitcast(ptr, ir.IntType(8).as_pointer(space))
    return builder.bitcast(builder.gep(start, [step]), return_type or ptr.type)
