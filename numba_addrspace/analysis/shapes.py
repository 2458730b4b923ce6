"""Static shapes, which a row, a slice or a transpose has too, though its type does not say so."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.statements import Variable, expression, index_of

if TYPE_CHECKING:
    from numba_addrspace.analysis.body import Body

Shape = tuple[int | None, ...]  # None for an extent that is not known

# An item of an index is its value. One that is not known is the type `int` or `slice`.
Index = tuple[Any, ...]

_MAX_DEPTH = 8  # of views of views


def static_shape(body: Body, array: Variable, depth: int = _MAX_DEPTH) -> Shape | None:
    """Return what is known of the shape of an array, or of its `.flat`."""
    held = body.type(array)
    if isinstance(held, types.Array) and (shape := getattr(held, "shape", None)) is not None:
        return shape
    if not (depth and isinstance(held, types.Array | types.NumpyFlatType)):
        return None
    if rows := body.iterated(array):
        whole = static_shape(body, rows, depth - 1)
        return whole and whole[1:] if isinstance(body.type(rows), types.Array) else None
    view = body.definition(array)
    call = expression(view, "call")
    source = expression(
        body.definition(call.func) if call else view, "getattr", "getitem", "static_getitem"
    )
    if not source or (whole := static_shape(body, source.value, depth - 1)) is None:
        return None
    if source.op == "getattr":
        extents = _rearranged(whole, source.attr, _integers(body, call) if call else ())
    else:
        extents = indexed_shape(whole, known_index(body, index_of(source)))
    return extents if extents and len(extents) == getattr(held, "ndim", 1) else None


def indexed_shape(whole: Shape, index: Index | None) -> Shape:
    """Return the shape that `index` makes of `whole`, or an empty one."""
    return tuple(
        1 if axis is None else _length(item, whole[axis])
        for axis, item in by_axis(index, len(whole))
        if not (item is int or isinstance(item, numbers.Integral))
    )


def _rearranged(whole: Shape, method: str, given: Shape) -> Shape:
    """Return the shape that a method or an attribute makes of `whole`, or an empty one."""
    size = _product(whole)
    if method in ("flat", "ravel"):
        return (size,)
    if method in ("T", "transpose"):
        is_known = all(axis in range(-len(whole), len(whole)) for axis in given)
        return (tuple(whole[axis or 0] for axis in given) or whole[::-1]) if is_known else ()
    if method == "reshape":
        rest = _product([n for n in given if n is None or n >= 0])
        missing = size // rest if size and rest else None
        return tuple(n if n is None or n >= 0 else missing for n in given)
    return ()


def _product(extents: Sequence[int | None]) -> int | None:
    return None if None in extents else math.prod(n or 0 for n in extents)


def _integers(body: Body, call: Any) -> Shape:
    """Return the arguments of `call`, which may come as one tuple."""
    if call.vararg or call.kws:
        return (None,)
    given = known_index(body, call.args[0]) if len(call.args) == 1 else map(body.value, call.args)
    return tuple(int(n) if isinstance(n, numbers.Integral) else None for n in given or [None])


def known_index(body: Body, index: Any) -> Index | None:
    """Return the items of an index, unless one is a field's name or an array."""
    if not isinstance(index, numba_ir.var_types):
        items = index if isinstance(index, tuple) else (index,)
    elif built := expression(body.definition(index), "build_tuple"):
        items = tuple(_item(body, item) for item in built.items)
    else:
        items = item if isinstance(item := _item(body, index), tuple) else (item,)
    return items if all(item in (int, slice) or _is_constant(item) for item in items) else None


def _item(body: Body, variable: Variable) -> Any:
    if _is_constant(value := body.value(variable)) or isinstance(value, tuple):
        return value
    kinds = {types.Integer: int, types.SliceType: slice}
    return next((kind for t, kind in kinds.items() if isinstance(body.type(variable), t)), object)


def _is_constant(item: Any) -> bool:
    if isinstance(item, slice):
        bounds = (item.start, item.stop, item.step)
        return all(isinstance(n, numbers.Integral | None) for n in bounds) and item.step != 0
    return isinstance(item, numbers.Integral | None) or item is ...


def by_axis(index: Index | None, ndim: int) -> Iterator[tuple[int | None, Any]]:
    """Pair each item of `index` with its axis, which for a new one is None. Omit no axis."""
    if index is None:
        return
    omitted = [slice(None)] * (ndim - sum(item is not None and item is not ... for item in index))
    at = next((n for n, item in enumerate(index) if item is ...), len(index))
    axes = iter(range(ndim))
    for item in [*index[:at], *omitted, *index[at + 1 :]]:
        yield None if item is None else next(axes, None), item


def _length(item: Any, extent: int | None) -> int | None:
    return len(range(extent)[item]) if isinstance(item, slice) and extent is not None else None
