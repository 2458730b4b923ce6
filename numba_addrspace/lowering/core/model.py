"""Data models: the stock representation, and the cast into the space at each access.

Values keep a generic pointer. Holding an `addrspace(N)` pointer in the struct would break every
stock lowering that reads `data`, and libNVVM 13.0 can hang on a loop that both swaps such pointers
and casts them to generic.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import ArrayModel, RecordModel, cgutils, register_model, seams
from numba_addrspace._numba.pipeline import plain_proxy, with_constants
from numba_addrspace.lowering.core.assumptions import note_subscript, subscript_of
from numba_addrspace.types import AddressSpace, CUDAArray, CUDANestedArray, CUDARecord, space_of
from numba_addrspace.types.alignment import itemsize
from numba_addrspace.types.array import Extents

register_model(CUDAArray)(ArrayModel)
register_model(CUDANestedArray)(ArrayModel)
register_model(CUDARecord)(RecordModel)


def in_space(builder: ir.IRBuilder, memory: types.Type, pointer: ir.Value) -> ir.Value:
    """Return a generic `pointer` into the array or record type `memory` as one in its space.

    The address arithmetic is repeated on top of the cast, so that it is done at the space's own
    width and constant offsets fold into the instruction. The generic copy dies unused.
    """
    space = space_of(memory).of_pointers
    if space is AddressSpace.GENERIC:
        return pointer
    if isinstance(pointer, ir.GEPInstr):
        base = in_space(builder, memory, pointer.pointer)
        copy = builder.gep(base, pointer.indices, inbounds=pointer.inbounds)
        return note_subscript(copy, subscript_of(pointer))
    placed = pointer.type.pointee.as_pointer(space.value)
    if isinstance(pointer, ir.CastInstr) and pointer.opname == "bitcast":
        copy = builder.bitcast(in_space(builder, memory, pointer.operands[0]), placed)
        return note_subscript(copy, subscript_of(pointer))
    return builder.addrspacecast(pointer, placed)


def packed_strides(shape: Sequence[int], size: int, layout: str) -> list[int]:
    """Return the strides in bytes of a contiguous array whose elements have this `size`."""
    if layout == "F":
        return packed_strides(shape[::-1], size, "C")[::-1]
    return [size * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _known_strides(extents: Extents, size: int, layout: str) -> list[int | None]:
    """A stride is known if the extents of all the axes within its own are."""
    strides = packed_strides([extent or 0 for extent in extents], size, layout)
    return list(strides) if None not in extents else [stride or None for stride in strides]


@seams.make_array
def _make_array(stock: Callable[..., type], array_type: types.Type) -> type:
    if isinstance(array_type, CUDAArray):
        return _struct_proxy(stock, array_type)
    return stock(array_type)


@functools.cache
def _struct_proxy(stock: Callable[..., Any], array_type: CUDAArray) -> type:
    """Return the class through which all lowering reads an array's struct."""
    proxy: Any = plain_proxy(stock(array_type))

    if array_type.facts.extents is None:
        return proxy
    extents, size, layout = array_type.extents, itemsize(array_type.dtype), array_type.layout

    class StaticArray(proxy):
        """Reads give constants, so they fold even after the struct has been through a loop."""

        @property
        def shape(self) -> ir.Value:
            return with_constants(self, "shape", extents)

        if array_type.shape is not None:
            nitems = cgutils.intp_t(math.prod(array_type.shape))

        if array_type.is_contig:

            @property
            def strides(self) -> ir.Value:
                return with_constants(self, "strides", _known_strides(extents, size, layout))

    return StaticArray
