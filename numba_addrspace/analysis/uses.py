"""What one statement does with memory."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.body import Body, Statement, Variable, argument, expression
from numba_addrspace.lowering import cache_hints
from numba_addrspace.lowering.atomics import DTYPES
from numba_addrspace.types import Operation
from numba_addrspace.types.structure import memory_in, parts

_ASSIGNMENTS = numba_ir.setitem_types + numba_ir.staticsetitem_types + numba_ir.setattr_types


class Use(NamedTuple):
    """An operation on the `part`th array or record that a variable holds."""

    operation: Operation
    variable: Variable
    part: int = 0


def uses(body: Body, statement: Statement) -> list[Use]:
    """Return the accesses that `statement` itself makes. Those of its callees are theirs."""
    if isinstance(statement, _ASSIGNMENTS):
        found = [Use(Operation.STORE, statement.target), Use(Operation.LOAD, statement.value)]
    elif call := expression(statement, "call"):
        found = list(_call(body, call))
    elif update := expression(statement, "inplace_binop"):
        is_array = isinstance(body.type(update.lhs), types.Array)
        found = [Use(Operation.STORE, update.lhs), Use(Operation.LOAD, update.rhs)] * is_array
    elif step := expression(statement, "iternext"):
        stepped = enumerate(_is_read(body.type(step.value)))
        found = [Use(Operation.LOAD, step.value, part) for part, is_read in stepped if is_read]
    elif read := expression(statement, "getitem", "static_getitem", "getattr", "exhaust_iter"):
        owner = _unwrapped(body.type(read.value))
        is_element = isinstance(owner, types.Record) or (
            read.op != "getattr" and isinstance(owner, types.Array | types.NumpyFlatType)
        )
        found = [Use(Operation.LOAD, read.value)] * (
            is_element and not body.memory(statement.target)
        )
    else:
        return []
    return [use for use in found if body.memory(use.variable)]


def is_atomic(function: Any) -> bool:
    """Tell whether `function` is one of `cuda.atomic`'s."""
    return any(function is atomic for atomic in DTYPES)


def is_indexed(function: Any) -> bool:
    """Tell whether `function` takes an array and an index into it."""
    hinted = any(function is hint for hint in cache_hints.LOADS + cache_hints.STORES)
    return hinted or (is_atomic(function) and function.__name__ != "compare_and_swap")


def _call(body: Body, call: Any) -> Iterator[Use]:
    function, array = body.function(call), argument(call, 0, "array")
    if array is None:
        return
    if is_atomic(function):
        yield Use(Operation.ATOMIC, array)
    elif is_indexed(function):
        yield Use(Operation.HINT, array)
        yield Use(Operation.STORE if function in cache_hints.STORES else Operation.LOAD, array)
    elif isinstance(function, np.ufunc):
        for position, operand in enumerate(call.args):
            yield Use(Operation.LOAD if position < function.nin else Operation.STORE, operand)


def _is_read(iterator: types.Type) -> Iterator[bool]:
    """Tell, for each array under `iterator`, whether a step loads an element or makes a view."""
    if isinstance(iterator, types.ZipType | types.EnumerateType):
        for source in parts(iterator):
            yield from _is_read(source)
    elif array := getattr(iterator, "array_type", None):
        is_view = isinstance(iterator, types.ArrayIterator) and array.ndim > 1
        yield not (is_view or isinstance(array.dtype, types.Record))
    else:
        yield from (False for _ in memory_in(iterator))


def _unwrapped(numba_type: types.Type | None) -> types.Type | None:
    return numba_type.type if isinstance(numba_type, types.Optional) else numba_type
