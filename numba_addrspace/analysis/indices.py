"""Constant indices outside a static shape."""

import numbers
from collections.abc import Iterator
from typing import Any

from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.body import Body, Statement, Variable, expression
from numba_addrspace.analysis.constants import UNKNOWN
from numba_addrspace.analysis.uses import is_indexed
from numba_addrspace.types import CUDAArray, Misuse, space_of

Shape = tuple[int | None, ...]  # None for an extent that is not known


def overrun(body: Body, statement: Statement) -> tuple[Variable, Misuse] | None:
    """Return the array that `statement` indexes out of bounds, and the complaint."""
    if not (found := _indexing(body, statement)):
        return None
    array, index = found
    if (shape := _shape(body, array)) is None:
        return None
    for axis, item in _by_axis(index, len(shape)):
        extent = None if axis is None else shape[axis]
        if (
            isinstance(item, numbers.Integral)
            and extent is not None
            and not -extent <= int(item) < extent
        ):
            extents = str(shape).replace("None", "?")
            problem = (
                f"index {item} is outside axis {axis} of {Misuse.ARRAY}, which is a "
                f"{space_of(body.type(array)).name} array of shape {extents}"
            )
            return array, Misuse(problem, f"use an index from 0 to {extent - 1}, or a larger array")
    return None


def _indexing(body: Body, node: Any) -> tuple[Variable, tuple[Any, ...]] | None:
    """Return the typed array that `node` indexes, and what is known of each index."""
    if isinstance(node, numba_ir.setitem_types + numba_ir.staticsetitem_types):
        array, access = node.target, node
    elif access := expression(node, "getitem", "static_getitem"):
        array = access.value
    elif (
        (call := expression(node, "call"))
        and len(call.args) > 1
        and is_indexed(body.function(call))
    ):
        array, access = call.args[0], None
    else:
        return None
    if not isinstance(body.type(array), CUDAArray):
        return None
    index = call.args[1] if access is None else access.index
    if isinstance(index, tuple) and access.index_var is not None:
        index = access.index_var  # stock takes even `threadIdx.x` in a tuple for a constant
    if not isinstance(index, numba_ir.var_types):
        return array, index if isinstance(index, tuple) else (index,)
    built = expression(body.definition(index), "build_tuple")
    items = tuple(_item(body, item) for item in (built.items if built else [index]))
    if not built and isinstance(items[0], tuple):
        return array, items[0]
    return (array, items) if built or not isinstance(body.type(index), types.BaseTuple) else None


def _item(body: Body, variable: Variable) -> Any:
    """Return an index's value. An unknown one is `int` or `slice`, or else `UNKNOWN`."""
    value = body.value(variable)
    if isinstance(value, numbers.Integral | slice | tuple | None) or value is ...:
        return value
    kinds = {types.Integer: int, types.SliceType: slice}
    return next((kind for t, kind in kinds.items() if isinstance(body.type(variable), t)), UNKNOWN)


def _by_axis(index: tuple[Any, ...], ndim: int) -> Iterator[tuple[int | None, Any]]:
    """Pair each item of `index` with its axis, which for a new one is None. Omit none."""
    if not all(
        isinstance(item, numbers.Integral | slice | type | None) or item is ... for item in index
    ):
        return  # a field's name, or an array
    omitted = [slice(None)] * (ndim - sum(item is not None and item is not ... for item in index))
    at = next((n for n, item in enumerate(index) if item is ...), len(index))
    axes = iter(range(ndim))
    for item in [*index[:at], *omitted, *index[at + 1 :]]:
        yield None if item is None else next(axes, None), item


def _shape(body: Body, array: Variable) -> Shape | None:
    """Return a static shape, which a row, a slice or a transpose has too, if not in its type."""
    if (shape := getattr(body.type(array), "shape", None)) is not None:
        return shape
    view = body.definition(array)
    if expression(view, "getattr") and view.attr == "T":
        return (whole := _shape(body, view.value)) and whole[::-1]
    if not expression(view, "getitem", "static_getitem") or not (found := _indexing(body, view)):
        return None
    if (whole := _shape(body, found[0])) is None:
        return None
    extents = [
        1 if axis is None else _length(item, whole[axis])
        for axis, item in _by_axis(found[1], len(whole))
        if item is None or item is slice or isinstance(item, slice)
    ]
    return tuple(extents) if len(extents) == body.type(array).ndim else None


def _length(item: Any, extent: int | None) -> int | None:
    is_known = isinstance(item, slice) and extent is not None and item.step != 0
    return len(range(extent or 0)[item]) if is_known else None
