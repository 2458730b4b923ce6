"""What one statement does with memory."""

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.body import Body
from numba_addrspace.analysis.statements import SET_ITEM, Statement, Variable, argument, expression
from numba_addrspace.device.builtins import Builtin, builtin_of
from numba_addrspace.lowering.overrides import cache_hints
from numba_addrspace.lowering.overrides.atomics import DTYPES
from numba_addrspace.types import Operation
from numba_addrspace.types.structure import memory_in, parts, unless_none

_ASSIGNMENTS = SET_ITEM + numba_ir.setattr_types


class Use(NamedTuple):
    """An operation on the `part`th array or record that a variable holds."""

    operation: Operation
    variable: Variable
    part: int = 0


def uses(body: Body, statement: Statement) -> list[Use]:
    """Return the accesses that `statement` itself makes. Those of its callees are theirs."""
    return [use for use in _uses(body, statement) if use.part < len(body.memory(use.variable))]


def _uses(body: Body, statement: Statement) -> Iterator[Use]:
    if isinstance(statement, _ASSIGNMENTS):
        yield Use(Operation.STORE, statement.target)
        yield Use(Operation.LOAD, statement.value)
    elif call := expression(statement, "call"):
        yield from _call(body, call)
    elif update := expression(statement, "inplace_binop"):
        if isinstance(body.type(update.lhs), types.Array):
            yield Use(Operation.STORE, update.lhs)
            yield Use(Operation.LOAD, update.rhs)
    elif ufunc := expression(statement, "binop", "unary", "arrayexpr"):
        if ufunc.op != "binop" or ufunc.fn not in (
            operator.is_,
            operator.is_not,
            operator.contains,
        ):
            arrays = (v for v in body.operands(statement) if isinstance(body.type(v), types.Array))
            yield from (Use(Operation.LOAD, array) for array in arrays)
    elif step := expression(statement, "iternext"):
        stepped = enumerate(_is_read(body.type(step.value)))
        yield from (Use(Operation.LOAD, step.value, part) for part, is_read in stepped if is_read)
    elif read := expression(statement, "getitem", "static_getitem", "getattr", "exhaust_iter"):
        owner = unless_none(body.type(read.value))
        is_item = read.op != "getattr" and isinstance(owner, types.Array | types.NumpyFlatType)
        if (is_item or isinstance(owner, types.Record)) and not body.memory(statement.target):
            yield Use(Operation.LOAD, read.value)


def is_atomic(function: Any) -> bool:
    """Tell whether `function` is one of `cuda.atomic`'s."""
    return any(function is atomic for atomic in DTYPES)


def is_indexed(function: Any) -> bool:
    """Tell whether `function` takes an array and an index into it."""
    hinted = any(function is hint for hint in cache_hints.LOADS + cache_hints.STORES)
    return hinted or (is_atomic(function) and function.__name__ != "compare_and_swap")


def _call(body: Body, call: Any) -> Iterator[Use]:
    function = body.function(call)
    if isinstance(function, np.ufunc):
        for position, (operand, part) in enumerate(_positional(body, call)):
            if part is not None:
                yield Use(
                    Operation.LOAD if position < function.nin else Operation.STORE, operand, part
                )
    elif builtin := builtin_of(function):
        yield from _builtin(body, call, builtin)
    elif (array := argument(call, 0, "array") or call.vararg) is None:
        return
    elif is_atomic(function):
        yield Use(Operation.ATOMIC, array)
    elif is_indexed(function):
        yield Use(Operation.HINT, array)
        yield Use(Operation.STORE if function in cache_hints.STORES else Operation.LOAD, array)


def _builtin(body: Body, call: Any, builtin: Builtin) -> Iterator[Use]:
    positional = zip(builtin.signature.parameters, _positional(body, call), strict=False)
    given = dict(positional) | {name: (variable, 0) for name, variable in call.kws}
    stated = {name for name, (variable, _) in given.items() if body.type(variable) != types.none}
    for operation, parameter, options in builtin.does:
        variable, part = given.get(parameter, (None, None))
        if part is not None and (not options or stated.intersection(options)):
            yield Use(operation, variable, part)


def _positional(body: Body, call: Any) -> Iterator[tuple[Variable, int | None]]:
    """Yield the variable of each argument, with `*args` spread, and its array's place there."""
    yield from ((operand, 0) for operand in call.args)
    part = 0
    for item in parts(body.type(call.vararg)) if call.vararg else ():
        count = len(list(memory_in(item)))
        yield call.vararg, part if count else None
        part += count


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
