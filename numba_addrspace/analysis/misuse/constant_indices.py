"""Constant indices that are outside a static shape, misaligned, or negative."""

import numbers
from typing import Any

from numba import types

from numba_addrspace.analysis.body import Body, by_axis, known_index, static_shape
from numba_addrspace.analysis.statements import (
    SET_ITEM,
    Statement,
    Variable,
    argument,
    expression,
    index_of,
)
from numba_addrspace.analysis.uses import is_indexed
from numba_addrspace.device import load, store
from numba_addrspace.device.builtins import builtin_of
from numba_addrspace.types import Misuse, space_of
from numba_addrspace.types.structure import parts


def overrun(body: Body, statement: Statement) -> tuple[Variable, Misuse] | None:
    """Return the array that `statement` indexes out of bounds, and the complaint."""
    array, index = _indexing(body, statement)
    if array is None or (shape := static_shape(body, array)) is None:
        return None
    for axis, item in by_axis(known_index(body, index), len(shape)):
        extent = None if axis is None else shape[axis]
        if extent is None or not isinstance(item, numbers.Integral):
            continue
        if not -extent <= int(item) < extent:
            problem = (
                f"index {item} is outside axis {axis} of {Misuse.ARRAY}, which is a "
                f"{space_of(body.memory(array)[0]).name} array of shape "
                f"{str(shape).replace('None', '?')}"
            )
            return array, Misuse(problem, f"use an index below {extent}, or a larger array")
    return None


def misplaced_vector(body: Body, statement: Statement) -> tuple[Variable, Misuse] | None:
    """Return the array whose vector is sure to be misaligned or too long, and the complaint."""
    call = expression(statement, "call")
    if not call or body.function(call) not in (load, store):
        return None
    array, index = _indexing(body, statement)
    moved = statement.target if body.function(call) is load else argument(call, 2, "value")
    width = len(parts(body.type(moved))) if moved else 0
    *_, start = (array and known_index(body, index)) or [None]
    if width < 2 or not isinstance(start, numbers.Integral):
        return None
    *_, extent = static_shape(body, array) or [None]
    if (first := int(start)) < 0 and extent is not None:
        first += extent
    subject = f"a vector of {width} elements cannot start at index {start} of {Misuse.ARRAY}"
    if first >= 0 and first % width:
        return array, Misuse(
            f"{subject}: it would be misaligned", f"start at a multiple of {width}"
        )
    if extent is not None and first + width > extent:
        return array, Misuse(
            f"{subject}, whose last axis has {extent}", "use a narrower vector there"
        )
    return None


def counts_from_the_end(body: Body, statement: Statement) -> bool:
    """Tell whether `statement` indexes an array with a negative constant, as in `a[i, -1]`."""
    array, index = _indexing(body, statement)
    if array is None or not isinstance(body.type(array), types.Array):
        return False
    items = known_index(body, index) or ()
    return any(isinstance(item, numbers.Integral) and int(item) < 0 for item in items)


def _indexing(body: Body, statement: Statement) -> tuple[Variable, Any]:
    if isinstance(statement, SET_ITEM):
        return statement.target, index_of(statement)
    if access := expression(statement, "getitem", "static_getitem"):
        return access.value, index_of(access)
    call = expression(statement, "call")
    if call and len(call.args) > 1 and is_indexed(body.function(call)):
        return call.args[0], call.args[1]
    if call and (builtin := builtin_of(body.function(call))):
        names = list(builtin.signature.parameters)[:2]
        given = [argument(call, position, name) for position, name in enumerate(names)]
        if names[1:] in (["i"], ["idx"]) and None not in given:
            return given[0], given[1]
    return None, None
