"""Constant indices outside a static shape."""

import numbers
from typing import Any

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis import branches
from numba_addrspace.analysis.body import Body
from numba_addrspace.analysis.shapes import by_axis, known_index, static_shape
from numba_addrspace.analysis.statements import Statement, Variable, expression, index_of
from numba_addrspace.analysis.uses import is_indexed
from numba_addrspace.types import AddressSpace, Misuse, space_of

_OF_A_THREAD = ("threadIdx", "blockIdx", "laneid", "grid")


def overrun(body: Body, statement: Statement, *, is_kernel: bool) -> tuple[Variable, Misuse] | None:
    """Return the array that `statement` indexes out of bounds, and the complaint."""
    array, index = _indexing(body, statement)
    if array is None or (shape := static_shape(body, array)) is None:
        return None
    for axis, item in by_axis(known_index(body, index), len(shape)):
        extent = None if axis is None else shape[axis]
        if (
            extent is None
            or not isinstance(item, numbers.Integral)
            or -extent <= int(item) < extent
        ):
            continue
        if branches.counts(body, statement, lambda test: _may_be_fixed(body, test, is_kernel)):
            space: AddressSpace = space_of(body.memory(array)[0])
            problem = (
                f"index {item} is outside axis {axis} of {Misuse.ARRAY}, which is a {space.name} "
                f"array of shape {str(shape).replace('None', '?')}"
            )
            return array, Misuse(problem, f"use an index below {extent}, or a larger array")
    return None


def _indexing(body: Body, statement: Statement) -> tuple[Variable, Any]:
    if isinstance(statement, numba_ir.setitem_types + numba_ir.staticsetitem_types):
        return statement.target, index_of(statement)
    if access := expression(statement, "getitem", "static_getitem"):
        return access.value, index_of(access)
    call = expression(statement, "call")
    if call and len(call.args) > 1 and is_indexed(body.function(call)):
        return call.args[0], call.args[1]
    return None, None


def _may_be_fixed(body: Body, test: Variable, is_kernel: bool) -> bool:
    """Tell whether `test` may go the same way in every launch, as in code for any dimension."""
    if expression(body.definition(test), "pair_second"):
        return False  # the test of a `for`
    for assignment in body.inputs(test):
        attribute = expression(assignment, "getattr")
        item = expression(assignment, "getitem", "static_getitem")
        is_scalar = not body.memory(assignment.target)
        if (
            (attribute and attribute.attr in _OF_A_THREAD)
            or (item and is_scalar and body.memory(item.value))
            or (is_kernel and is_scalar and isinstance(assignment.value, numba_ir.arg_types))
        ):
            return False
    return True
