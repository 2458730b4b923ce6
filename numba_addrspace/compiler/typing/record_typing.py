"""Hands a record array's space to its elements, and theirs to their nested records and arrays."""

import math
import operator
from collections.abc import Callable
from typing import Any

from numba import types

from numba_addrspace._numba import seams
from numba_addrspace.types import (
    AddressSpace,
    CUDAArray,
    CUDANestedArray,
    CUDARecord,
    is_typed,
    space_of,
)
from numba_addrspace.types.alignment import element_alignment, shaped_view
from numba_addrspace.types.array import extents_of
from numba_addrspace.types.hardware import VECTOR_BYTES
from numba_addrspace.types.structure import rebuild


def _inside(owner: types.Type, item: types.Type, field: object = None) -> types.Type:
    """Return the type of `item`, got by indexing `owner` or as its `field`."""
    owner = getattr(owner, "array_type", owner)  # of `.flat`
    space, holds_records = space_of(owner), isinstance(getattr(item, "dtype", None), types.Record)
    if isinstance(owner, CUDARecord) and isinstance(item, types.NestedArray):
        return CUDANestedArray(item, space, aligned=owner.aligned or not holds_records)
    if isinstance(item, CUDAArray) and holds_records and isinstance(field, str):
        # A record that is aligned in itself may lie anywhere in a packed one.
        is_packed = field in getattr(owner.dtype, "fields", ()) and not owner.dtype.aligned
        return CUDAArray.of(item, aligned=False) if is_packed else item
    if type(item) is not types.Record or space is AddressSpace.GENERIC:
        return item
    if isinstance(owner, CUDARecord):
        offset = owner.offset(field) if field in owner.fields else 1
        return CUDARecord(item, space, math.gcd(owner.alignment, offset, VECTOR_BYTES))
    return CUDARecord(item, space, math.gcd(element_alignment(owner), VECTOR_BYTES))


@seams.resolve_function
def _place_records(
    stock: Callable[..., Any], context: Any, function: Any, args: Any, kws: Any
) -> Any:
    signature = stock(context, function, args, kws)
    key = getattr(function, "typing_key", function)
    if signature is None or not (key is operator.getitem or key == "static_getitem"):
        return signature
    item = _inside(
        signature.args[0], signature.return_type, getattr(args[1], "literal_value", args[1])
    )
    return signature if item is signature.return_type else signature.replace(return_type=item)


@seams.resolve_getattr
def _attribute(stock: Callable[..., Any], context: Any, owner: types.Type, name: str) -> Any:
    if name == "imag" and isinstance(owner, CUDAArray) and owner.dtype not in types.complex_domain:
        owner = owner.plain  # a fresh array of zeros, not a view
    return _inside(owner, stock(context, owner, name), name)


@seams.resolve_setattr
def _assignment(
    stock: Callable[..., Any], context: Any, owner: types.Type, name: str, value: types.Type
) -> Any:
    """Keep the source's space when a nested record or array is assigned whole."""
    signature = stock(context, owner, name, value)
    if not (isinstance(owner, CUDARecord) and is_typed(value)):
        return signature
    fits = context.can_convert(value, signature.args[1]) is not None
    return signature.replace(args=(owner, value)) if fits else signature


@seams.type_setitem
def _item_assignment(stock: Callable[..., Any], template: Any, args: Any, kws: Any) -> Any:
    """Keep the source's space when a record is broadcast to a slice."""
    signature = stock(template, args, kws)
    if signature is not None and isinstance(args[2], CUDARecord):
        return signature.replace(args=(*signature.args[:2], args[2]))
    return signature


def _iteration(stock: Callable[..., types.Type], iterator: types.IteratorType) -> types.Type:
    item = stock(iterator)
    if isinstance(iterator, types.ArrayIterator) and iterator.array_type.ndim > 1:
        item = shaped_view(item, extents_of(iterator.array_type)[1:])
    if isinstance(item, types.BaseTuple):  # of `np.ndenumerate`
        return rebuild(item, [_inside(iterator, part) for part in item])
    return _inside(iterator, item)


for seam in seams.array_iterator_yields:
    seam(_iteration)
