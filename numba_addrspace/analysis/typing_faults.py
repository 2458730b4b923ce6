"""Misuse that type inference would report as a list of rejected overloads, or let through."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.body import Body
from numba_addrspace.analysis.misuse import ESCAPE
from numba_addrspace.analysis.statements import Statement, Variable, expression
from numba_addrspace.analysis.uses import is_atomic, is_indexed, uses
from numba_addrspace.device.allocation import space_allocated_by
from numba_addrspace.lowering.atomics import DTYPES
from numba_addrspace.types import AddressSpace, CUDAArray, Misuse, erase, is_typed, misuse, space_of
from numba_addrspace.types.array import Facts
from numba_addrspace.types.structure import memory_in, parts

_INDICES = types.Integer | types.Boolean | types.IntEnumMember
_EXACT = ("add", "sub", "mul", "floordiv", "mod")


def blame(body: Body, found: Misuse, variable: Variable) -> Misuse:
    """Say which array has made a generic `variable` read-only, if one in this function has."""
    if found.memory is None or is_typed(found.memory):
        return found
    for assignment in _viewed(body, variable):
        if isinstance(array := body.type(assignment.target), CUDAArray) and not array.mutable:
            name, space = body.spell(assignment.target), array.addrspace.name
            problem = f"{found.problem}, since it may be `{name}`, in {space} memory"
            return dataclasses.replace(found, problem=problem, memory=None)
    return found


def bad_atomics(body: Body, typed: bool) -> Iterator[tuple[Statement, Misuse]]:
    """Yield each atomic with a dtype that it lacks, or an index that stock would truncate."""
    for statement, function in body.calls:
        if not (is_atomic(function) and statement.value.args):
            continue
        variable, *rest = statement.value.args
        array = body.type(variable)
        if not isinstance(array, types.Array) or not (typed or is_typed(array)):
            continue
        subject = f"cannot use cuda.atomic.{function.__name__} on {Misuse.ARRAY}"
        subject += f", a {space_of(array).name} array"
        if array.dtype not in DTYPES[function]:
            fix = f"use one of {', '.join(map(str, DTYPES[function]))}"
            yield statement, Misuse(f"{subject} of {array.dtype}", fix).named(body.spell(variable))
        elif is_indexed(function) and rest and not _is_whole(body, rest[0]):
            fix = "index it with integers, as int() gives"
            problem = f"{subject}, with an index of type {types.unliteral(body.type(rest[0]))}"
            yield statement, Misuse(problem, fix).named(body.spell(variable))


def _is_whole(body: Body, index: Variable) -> bool:
    """Tell whether `index` is made of integers, though Numba takes int64 and uint64 to float64."""
    pending, seen = [index], set()
    while pending:
        variable = pending.pop()
        if variable.name in seen or _is_integral(body.type(variable)):
            continue
        seen.add(variable.name)
        for assignment in body.assignments[variable.name]:
            arithmetic = expression(assignment, "binop", "inplace_binop")
            item = expression(assignment, "getitem", "static_getitem", "exhaust_iter")
            call = expression(assignment, "call")
            if not (
                isinstance(assignment.value, numba_ir.var_types)
                or expression(assignment, "phi", "build_tuple")
                or (arithmetic and arithmetic.fn.__name__.removeprefix("i") in _EXACT)
                or (call and body.function(call) in (abs, max, min))
                or (item and isinstance(body.type(item.value), types.BaseTuple))
            ):
                return False
            pending += call.args if call else body.operands(assignment)
    return True


def _is_integral(index: types.Type | None) -> bool:
    if isinstance(index, types.Optional | types.BaseTuple):
        return all(map(_is_integral, parts(index)))
    return index is None or isinstance(index, _INDICES)


def explanations(body: Body, statement: Statement, context: Any, typed: bool) -> Iterator[Misuse]:
    """Yield each misuse that would keep `statement` from being typed."""
    for use in uses(body, statement):
        memory = body.memory(use.variable)[use.part]
        if (typed or is_typed(memory)) and (found := misuse(use.operation, memory)):
            yield blame(body, found.named(body.spell(use.variable)), use.variable)
    if call := expression(statement, "call"):
        yield from _arguments(body, call, context, typed)
    elif result := expression(statement, "cast"):  # which is how a value is returned
        given, returns = body.type(result.value), body.type(statement.target)
        if None not in (given, returns) and (
            found := _mismatch(context, given, returns, "return", f"from `{body.name}`")
        ):
            yield found.named(body.spell(result.value))


def _signatures(body: Body, call: Any) -> list[Any]:
    """Return the explicit signatures of what `call` calls."""
    function = body.type(call.func)
    if isinstance(function, types.Dispatcher):
        return [] if function.dispatcher._can_compile else function.dispatcher.nopython_signatures
    templates = getattr(function, "templates", ())  # as `declare_device` makes
    return [case for template in templates for case in getattr(template, "cases", ())]


def _arguments(body: Body, call: Any, context: Any, typed: bool) -> Iterator[Misuse]:
    signatures, keywords = _signatures(body, call), dict(call.kws)
    dispatcher = getattr(body.type(call.func), "dispatcher", None)
    names = dispatcher.py_func.__code__.co_varnames if dispatcher else ()
    variables = [*call.args, *(keywords[name] for name in names if name in keywords)]
    given = [body.type(variable) for variable in variables]

    def fits(signature: Any, widen: Any = lambda numba_type: numba_type) -> bool:
        pairs = zip(given, signature.args, strict=False)
        return len(given) == len(signature.args) and all(
            context.can_convert(widen(have), widen(want)) is not None for have, want in pairs
        )

    if None in given or any(map(fits, signatures)):
        return
    for signature in signatures:
        if (typed or is_typed(*given, *signature.args)) and fits(signature, _bare):
            for variable, have, want in zip(variables, given, signature.args, strict=True):
                if found := _mismatch(context, have, want, "pass", f"to `{body.spell(call.func)}`"):
                    yield found.named(body.spell(variable))


def _bare(numba_type: types.Type) -> types.Type:
    """Return a type with all gone that only says where an array lives and who may write it."""
    plain = erase(numba_type)
    return plain.copy(readonly=False) if type(plain) is types.Array else plain


def _mismatch(
    context: Any, have: types.Type, want: types.Type, verb: str, whom: str
) -> Misuse | None:
    if (
        context.can_convert(have, want) is not None
        or context.can_convert(_bare(have), _bare(want)) is None
    ):
        return None
    for ours, theirs in zip(memory_in(have), memory_in(want), strict=False):
        if context.can_convert(ours, theirs) is not None:
            continue
        space, wanted = space_of(ours), space_of(theirs)
        fix = "change the signature, or drop it so that the function is compiled for each array"
        if wanted not in (space, AddressSpace.GENERIC):
            needs = f"{wanted.name} memory"
            if space is AddressSpace.GENERIC:
                fix = f"narrow it with nas.cast(..., nas.{wanted.name}), or {fix}"
        elif not Facts.of(ours).imply(Facts.of(theirs)):
            needs = f"{theirs}, not {ours}"
        else:
            needs = "a writable array"
        subject = f"{Misuse.ARRAY}, which is in {space.name} memory,"
        return Misuse(f"cannot {verb} {subject} {whom}, whose signature wants {needs}", fix, ours)
    return None


def returned_locals(body: Body) -> Iterator[tuple[Statement, Misuse]]:
    """Yield each `return` of the function's own local array, which stock refuses unexplained."""
    for statement in body.statements:
        result = expression(statement, "cast")
        for source in _viewed(body, result.value) if result else ():
            call = expression(source, "call")
            if call and space_allocated_by(body.function(call)) is AddressSpace.LOCAL:
                yield statement, ESCAPE.named(body.result_name(source))


def _viewed(body: Body, variable: Variable) -> Iterator[Statement]:
    """Yield the assignments of the arrays that `variable` may be a view of."""
    pending, seen = [variable], set()
    while pending:
        if (variable := pending.pop()).name not in seen and body.memory(variable):
            seen.add(variable.name)
            for assignment in body.assignments[variable.name]:
                yield assignment
                pending += body.operands(assignment)
