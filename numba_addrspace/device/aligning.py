"""From an array of unknown alignment to one whose type says it."""

import functools
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils, impl_ret_borrowed
from numba_addrspace._numba.pipeline import value_of
from numba_addrspace.device.builtins import Emitter, choice, defines, is_absent, refuse
from numba_addrspace.device.host import kernel_only
from numba_addrspace.device.operands import check_array
from numba_addrspace.lowering.ptx.traps import device_assert
from numba_addrspace.types import CUDAArray, alignment
from numba_addrspace.types.array import Facts
from numba_addrspace.types.hardware import ALLOCATION_ALIGNMENT


def aligned(a: Any, nbytes: int, checked: bool = True, *, rows: bool = False) -> Any:
    """Return the array `a`, typed as starting at a multiple of `nbytes`.

    With `rows=True` every row is packed and starts at one too. If that is not so, the kernel traps;
    with `checked=False`, the result is undefined.
    """
    kernel_only("aligned")


@defines(aligned, "aligned", constants="nbytes rows")
def _aligned(a: Any, nbytes: Any, checked: types.Type, rows: Any) -> tuple[types.Type, Emitter]:
    check_array("aligned", a)
    choice("aligned", "rows", rows, [False, True])
    if type(nbytes) is not int or not 0 < nbytes <= ALLOCATION_ALIGNMENT or nbytes.bit_count() != 1:
        refuse(
            f"nas.aligned cannot align to {nbytes!r} bytes",
            f"give a power of two up to {ALLOCATION_ALIGNMENT}",
        )
    if not (is_absent(checked) or isinstance(checked, types.Boolean)):
        refuse(f"nas.aligned is given {checked} for checked", "give True or False")

    known, rows = Facts.of(a), rows and a.ndim > 0
    is_known = (known.alignment or 0) >= nbytes and (known.aligned_rows or not rows)
    strongest = max(nbytes, alignment.least_alignment(a))
    result = a if is_known else CUDAArray.of(a, alignment=strongest, aligned_rows=rows)

    def emit(
        context: Any, builder: ir.IRBuilder, value: ir.Value, is_checked: ir.Value
    ) -> ir.Value:
        if not is_known and getattr(checked, "literal_value", True):
            array = context.make_array(a)(context, builder, value)
            skipped = cgutils.is_null(builder, array.nitems)  # its pointer may be anything
            if not is_absent(checked):
                skipped = builder.or_(skipped, builder.not_(is_checked))
            holds = _holds(builder, array, alignment.itemsize(a.dtype), nbytes, rows)
            what = "a row of the array is strided or does" if rows else "the array does"
            problem = f"nas.aligned: {what} not start at a multiple of {nbytes} bytes"
            device_assert(builder, builder.or_(skipped, holds), problem)
        if rows:  # a constant stride turns the offsets along a row into immediates
            array = context.make_array(a)(context, builder, value)
            size = cgutils.intp_t(alignment.itemsize(a.dtype))
            array.strides = builder.insert_value(array.strides, size, a.ndim - 1)
            value = value_of(array)
        return impl_ret_borrowed(context, builder, result, value)

    return result, emit


def _holds(builder: ir.IRBuilder, array: Any, itemsize: int, nbytes: int, rows: bool) -> ir.Value:
    offsets, is_packed = [builder.ptrtoint(array.data, cgutils.intp_t)], cgutils.true_bit
    if rows:
        extents, strides = (cgutils.unpack_tuple(builder, t) for t in (array.shape, array.strides))
        # The stride of an axis of one element may be anything.
        harmless = [0] * (len(extents) - 1) + [itemsize]
        *outer, inner = (
            builder.select(
                builder.icmp_signed(">", extent, extent.type(1)), stride, stride.type(otherwise)
            )
            for extent, stride, otherwise in zip(extents, strides, harmless, strict=True)
        )
        offsets, is_packed = offsets + outer, builder.icmp_signed("==", inner, inner.type(itemsize))
    low_bits = builder.and_(functools.reduce(builder.or_, offsets), cgutils.intp_t(nbytes - 1))
    return builder.and_(is_packed, cgutils.is_null(builder, low_bits))
