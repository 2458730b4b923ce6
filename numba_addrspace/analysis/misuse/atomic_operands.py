"""Atomics with a dtype that they lack, or an index that stock would truncate."""

import operator
from collections.abc import Iterator
from typing import Any

from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.body import Body
from numba_addrspace.analysis.program import Procedure, Program, Site
from numba_addrspace.analysis.statements import Statement, Variable, expression
from numba_addrspace.analysis.uses import is_atomic, is_indexed
from numba_addrspace.lowering.overrides.atomics import DTYPES
from numba_addrspace.types import Misuse, is_typed, space_of
from numba_addrspace.types.half_types import listed
from numba_addrspace.types.structure import parts

_INDICES = types.Integer | types.Boolean | types.IntEnumMember
_EXACT = ("add", "sub", "mul", "floordiv", "mod", "neg", "pos")


def bad_types(body: Body, typed: bool) -> Iterator[tuple[Statement, Misuse]]:
    """Yield each atomic that its types alone prove wrong."""
    for statement, function, (array, *rest) in _atomics(body, typed):
        if array.dtype not in DTYPES[function]:
            fix = f"use one of {listed(DTYPES[function])}"
            yield statement, _misuse(body, statement, f" of {array.dtype}", fix)
        elif is_indexed(function) and rest and not _is_integral(rest[0], types.float64):
            yield statement, _bad_index(body, statement)


def fractional_indices(program: Program) -> Iterator[tuple[Site, Misuse]]:
    """Yield each atomic whose float64 index is more than Numba's mix of int64 and uint64."""
    for caller in program.functions:
        for statement, function, given in _atomics(caller, caller.specialisation.typed):
            if not is_indexed(function) or _is_integral(given[1]):
                continue
            index = _operands(caller, statement.value)[1]
            if caller.type(index) == given[1] and not _is_whole(program, caller, index):
                yield program.site_of(caller, statement), _bad_index(caller, statement)


def _atomics(body: Body, typed: bool) -> Iterator[tuple[Statement, Any, list[Any]]]:
    """Yield each atomic that is ours to check, and the types of its operands."""
    for statement, function in body.calls:
        given = _types(body, statement.value) if is_atomic(function) else []
        if given and isinstance(given[0], types.Array) and (typed or is_typed(given[0])):
            yield statement, function, given


def _types(body: Body, call: Any) -> list[Any]:
    return [*map(body.type, call.args), *(parts(body.type(call.vararg)) if call.vararg else ())]


def _operands(body: Body, call: Any) -> list[Variable]:
    """Return the variable of each operand of `call`, or else the tuple that it lies in."""
    return [*call.args, *(_spread(body, call.vararg) if call.vararg else ())]


def _spread(body: Body, items: Variable) -> list[Variable]:
    node = body.definition(items)
    if built := expression(node, "build_tuple"):
        return list(built.items)
    # Numba makes `f(a, *rest)` into `f(*((a,) + tuple(rest)))`.
    if (joined := expression(node, "binop")) and joined.fn is operator.add:
        return _spread(body, joined.lhs) + _spread(body, joined.rhs)
    if (call := expression(node, "call")) and body.function(call) is tuple and call.args:
        return _spread(body, call.args[0])
    return [items] * len(parts(body.type(items)))


def _bad_index(body: Body, statement: Statement) -> Misuse:
    problem = f", with an index of type {types.unliteral(_types(body, statement.value)[1])}"
    return _misuse(body, statement, problem, "index it with integers, as int() gives")


def _misuse(body: Body, statement: Statement, problem: str, fix: str) -> Misuse:
    call = statement.value
    operation, space = body.function(call).__name__, space_of(_types(body, call)[0]).name
    subject = f"cannot use cuda.atomic.{operation} on {Misuse.ARRAY}, a {space} array"
    return Misuse(subject + problem, fix).named(body.spell(_operands(body, call)[0]))


def _is_integral(index: types.Type | None, *also: types.Type) -> bool:
    if isinstance(index, types.Optional | types.BaseTuple):
        return all(_is_integral(part, *also) for part in parts(index))
    return index is None or isinstance(index, _INDICES) or index in also


def _is_whole(program: Program, function: Procedure, index: Variable) -> bool:
    """Tell whether `index` is made of integers, by steps that keep it whole."""
    pending, seen = [(function, index)], set()
    while pending:
        function, variable = pending.pop()
        if (function, variable.name) in seen or _is_integral(function.type(variable)):
            continue
        seen.add((function, variable.name))
        for assignment in function.assignments[variable.name]:
            if not (sources := _exact_sources(program, program.site_of(function, assignment))):
                return False
            pending += sources
    return True


def _exact_sources(program: Program, site: Site) -> list[tuple[Procedure, Variable]]:
    """Return the variables that make the value of `site` whole if they are, if there are such."""
    function, assignment = site.function, site.statement
    if isinstance(assignment.value, numba_ir.arg_types):
        calls = program.callers[function]
        return [(c.function, given) for c in calls for given in c.passed_for(function, assignment)]
    if call := expression(assignment, "call"):
        if function.function(call) in (abs, divmod, max, min):
            return [(function, operand) for operand in call.args]
        callees = program.callees.get(site, [])
        return [(callee, result) for callee in callees for result in callee.results]
    arithmetic = expression(assignment, "unary", "binop", "inplace_binop")
    item = expression(assignment, "getitem", "static_getitem", "exhaust_iter")
    is_exact = (
        isinstance(assignment.value, numba_ir.var_types)
        or expression(assignment, "build_tuple", "cast")
        or (arithmetic and arithmetic.fn.__name__.removeprefix("i") in _EXACT)
        or (item and isinstance(function.type(item.value), types.BaseTuple))
    )
    return [(function, operand) for operand in function.operands(assignment)] if is_exact else []
