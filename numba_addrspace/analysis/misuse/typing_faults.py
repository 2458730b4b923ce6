"""Misuse that type inference would report as a list of rejected overloads, or let through."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from numba import types

from numba_addrspace._numba.dispatcher import can_compile
from numba_addrspace.analysis.body import Body
from numba_addrspace.analysis.statements import Statement, Variable, expression
from numba_addrspace.analysis.uses import uses
from numba_addrspace.types import CUDAArray, Misuse, erase, is_typed, misuse, space_of
from numba_addrspace.types.array import Facts
from numba_addrspace.types.structure import memory_in


def blame(body: Body, found: Misuse, variable: Variable) -> Misuse:
    """Say which array has made a generic `variable` read-only, if one in this function has."""
    if found.memory is None or is_typed(found.memory):
        return found
    for assignment in _viewed(body, variable):
        array, name = body.type(assignment.target), body.spell(assignment.target)
        if isinstance(array, CUDAArray) and not array.mutable and name != body.spell(variable):
            space = array.addrspace.name
            problem = f"{found.problem}, since it may be `{name}`, in {space} memory"
            return dataclasses.replace(found, problem=problem, memory=None)
    return found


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
        return [] if can_compile(function.dispatcher) else function.dispatcher.nopython_signatures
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
        if not wanted.contains(space):
            needs = f"{wanted.name} memory"
            if space.contains(wanted):
                fix = f"narrow it with nas.cast(..., nas.{wanted.name}), or {fix}"
        elif not Facts.of(ours).imply(Facts.of(theirs)):
            needs = f"{theirs}, not {ours}"
        else:
            needs = "a writable array"
        subject = f"{Misuse.ARRAY}, which is in {space.name} memory,"
        return Misuse(f"cannot {verb} {subject} {whom}, whose signature wants {needs}", fix, ours)
    return None


def _viewed(body: Body, variable: Variable) -> Iterator[Statement]:
    """Yield the assignments of the arrays that `variable` may be a view of."""
    pending, seen = [variable], set()
    while pending:
        if (variable := pending.pop()).name not in seen and body.memory(variable):
            seen.add(variable.name)
            for assignment in body.assignments[variable.name]:
                yield assignment
                pending += body.operands(assignment)
