"""Captured arrays, and the few array operations whose stock lowering does not suit our types."""

import functools
import operator
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils, impl_ret_borrowed, lowering_registry, make_view
from numba_addrspace._numba.pipeline import value_of
from numba_addrspace.lowering.copy.walks import packed
from numba_addrspace.lowering.overrides.indexing import as_integers
from numba_addrspace.types import CUDAArray, erase
from numba_addrspace.types.alignment import itemsize

_ZERO, _ONE = cgutils.intp_t(0), cgutils.intp_t(1)


@lowering_registry.lower_constant(CUDAArray)
def _captured_array(
    context: Any, builder: ir.IRBuilder, array_type: CUDAArray, captured: Any
) -> ir.Value:
    """Stock leaves a table's itemsize at zero, which makes `.view` raise."""
    value = context.get_constant_generic(builder, array_type.plain, captured)
    array = context.make_array(array_type)(context, builder, value)
    array.itemsize = cgutils.intp_t(itemsize(array_type.dtype))
    return value_of(array)


def _as_stock(context: Any, builder: ir.IRBuilder, function: Any, sig: Any, args: Any) -> ir.Value:
    plain = sig.replace(return_type=erase(sig.return_type), args=tuple(map(erase, sig.args)))
    return context.get_function(function, plain)(builder, args)


@lowering_registry.lower(operator.is_, CUDAArray, CUDAArray)
@lowering_registry.lower(operator.is_, CUDAArray, types.Array)
@lowering_registry.lower(operator.is_, types.Array, CUDAArray)
def _is(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
    """Stock takes arrays of different types for different arrays."""
    return _as_stock(context, builder, operator.is_, sig, args)


@lowering_registry.lower(operator.getitem, types.Array, types.EllipsisType)
def _all_of(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
    """Stock types `a[...]`, but can lower it only as `a[...,]`."""
    index_type = types.Tuple([types.ellipsis])
    index = context.make_tuple(builder, index_type, [args[1]])
    as_tuple = context.get_function(operator.getitem, sig.return_type(sig.args[0], index_type))
    return as_tuple(builder, (args[0], index))


@lowering_registry.lower_getattr(CUDAArray, "imag")
def _imag(context: Any, builder: ir.IRBuilder, array_type: CUDAArray, array: ir.Value) -> ir.Value:
    """For real elements this allocates zeros, which stock can do only for a plain type."""
    stock = context.get_getattr(array_type.plain, "imag")
    return stock(context, builder, array_type.plain, array, "imag")


@lowering_registry.lower("array.reshape", CUDAArray, types.BaseTuple)
def _reshape(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
    """Reshape in registers. Stock calls a C function on arrays that it keeps on the stack."""
    array_type, shape_type = sig.args
    if not array_type.is_c_contig:
        return _as_stock(context, builder, "array.reshape", sig, args)

    array = context.make_array(array_type)(context, builder, args[0])
    requested = as_integers(context, builder, shape_type, args[1])
    shape = _complete_shape(context, builder, requested, array.nitems)
    strides = packed(builder, shape, cgutils.intp_t(itemsize(array_type.dtype)))
    view = make_view(
        context, builder, array_type, array, sig.return_type, array.data, shape, strides
    )
    return impl_ret_borrowed(context, builder, sig.return_type, value_of(view))


@lowering_registry.lower("array.reshape", CUDAArray, types.VarArg(types.Any))
def _reshape_by_extents(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
    shape_type = types.BaseTuple.from_types(sig.args[1:])
    shape = context.make_tuple(builder, shape_type, args[1:])
    return _reshape(context, builder, sig.return_type(sig.args[0], shape_type), (args[0], shape))


@lowering_registry.lower("array.ravel", CUDAArray)
def _ravel(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
    if sig.args[0].layout != "C":
        return _as_stock(context, builder, "array.ravel", sig, args)
    flat = sig.return_type(sig.args[0], types.intp)
    return _reshape_by_extents(context, builder, flat, (args[0], cgutils.intp_t(-1)))


def _complete_shape(
    context: Any, builder: ir.IRBuilder, requested: list[ir.Value], size: ir.Value
) -> list[ir.Value]:
    """Work out a negative extent from `size`, and raise where NumPy would."""

    def raise_if(condition: ir.Value, message: str) -> None:
        with cgutils.if_unlikely(builder, condition):
            context.fndesc.call_conv.return_user_exc(builder, ValueError, (message,))

    def fill(guess: ir.Value) -> list[ir.Value]:
        axes = zip(open_axes, requested, strict=True)
        return [builder.select(is_open, guess, extent) for is_open, extent in axes]

    open_axes = [builder.icmp_signed("<", extent, _ZERO) for extent in requested]
    count = functools.reduce(builder.add, [builder.zext(a, _ZERO.type) for a in open_axes], _ZERO)
    raise_if(builder.icmp_signed(">", count, _ONE), "multiple negative shape values")

    known = functools.reduce(builder.mul, fill(_ONE), _ONE)
    divisor = builder.select(builder.icmp_signed("==", known, _ZERO), _ONE, known)
    shape = fill(builder.udiv(size, divisor))
    total = functools.reduce(builder.mul, shape, _ONE)
    raise_if(builder.icmp_signed("!=", total, size), "total size of new array must be unchanged")
    return shape
