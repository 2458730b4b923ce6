"""The checks of a whole program.

They wait until it is lowered. Only then are the specialisations that it keeps told from those that
type inference merely tried, and only then can a generic array be followed back to its callers.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis import generic
from numba_addrspace.analysis.accesses import accesses
from numba_addrspace.analysis.dynamic import Arrangement
from numba_addrspace.analysis.flow import Step, Value, sources, steps, trace
from numba_addrspace.analysis.misuse import atomic_operands, constant_indices, copy_shapes, sizes
from numba_addrspace.analysis.misuse.guards import AllGuards, Guards, IndexGuards
from numba_addrspace.analysis.program import Program, Site, places
from numba_addrspace.analysis.statements import argument, expression
from numba_addrspace.analysis.summaries import Summary, union
from numba_addrspace.device import cast
from numba_addrspace.types import AddressSpace, Misuse, is_typed, misuse, space_of
from numba_addrspace.types.numpy_types.array_expressions import SMALL
from numba_addrspace.types.structure import by_value_parts

GENERIC, LOCAL = AddressSpace.GENERIC, AddressSpace.LOCAL

ESCAPE = Misuse(
    f"cannot return {Misuse.ARRAY}, which is in LOCAL memory that ends with its function",
    f"return an array of a static shape and at most {SMALL} elements, which is copied, or allocate "
    "it in the caller and pass it in",
)


class Found(NamedTuple):
    """A misuse, and its statement if that is wrong whenever it runs, and does not check itself."""

    misuse: Misuse
    site: Site | None = None


def misuses(
    program: Program, cc: tuple[int, int] | None, *, on_every_path: bool = False
) -> Iterator[Found]:
    """Yield what is wrong with `program`. A strict function's generic accesses come last.

    With `on_every_path`, leave out the statements that a test at run time may skip.
    """
    guards = AllGuards(program) if on_every_path else Guards(program)
    index_guards = guards if on_every_path else IndexGuards(program)
    types_behind = union(functools.partial(sources, program), lambda value: [value.type])
    for site in program.sites():
        operations = _operations(guards, site, types_behind)
        yield from (found for found in operations if found.site or not on_every_path)
        yield from _index(index_guards, site)
        yield from map(Found, itertools.chain(_cast(guards, site), _escape(guards, site)))
    for site, found in atomic_operands.fractional_indices(program):
        if route := guards.route(site):
            yield Found(found.at(*places(route)), site)

    # These are about memory, which a kernel has whether or not a statement runs.
    guards = Guards(program) if on_every_path else guards
    oversized = sizes.oversized(program, cc) if cc else ()
    for site, found in itertools.chain(oversized, Arrangement(program).faults()):
        if route := guards.route(site):
            yield Found(found.at(*places(route)))
    yield from map(Found, _generic_accesses(guards))


def _operations(
    guards: Guards, site: Site, types_behind: Summary[frozenset[types.Type]]
) -> Iterator[Found]:
    program = guards.program
    for use, _ in accesses(site):
        start = Value(site.function, use.variable, use.part)
        suspects = program.forbidding(use.operation)
        # A generic array may be any of them. A record does not say that its array is read-only.
        is_vague = start.space is GENERIC or any(map(_has_records, suspects))
        is_suspect = suspects and is_vague and suspects & types_behind(start)
        for value, way in trace(program, start) if is_suspect else [(start, ())]:
            if value.type not in suspects or not (
                value.function.specialisation.typed or is_typed(value.type)
            ):
                continue
            spaces = {start.space, *(step.source.space for step in way if step.source)} - {GENERIC}
            verb = "may be" if start.space is GENERIC and way else "is"
            if len(spaces) <= 1 and (found := misuse(use.operation, value.type, verb)):
                for located in _located(guards, found, site, start, way):
                    yield Found(located, site if start.type == value.type else None)


def _has_records(memory: types.Type) -> bool:
    return isinstance(getattr(memory, "dtype", memory), types.Record)


def _located(
    guards: Guards, found: Misuse, site: Site, value: Value, way: tuple[Step, ...] = ()
) -> Iterator[Misuse]:
    """Yield `found` with its name and lines, if the statements on the way to it count."""
    program, route = guards.program, [site]
    for step in way:
        is_call = step.site in program.callers[route[-1].function]
        if is_call and step.source and not step.source.calls:
            route.append(step.site)
    met = [site, *(step.site for step in way)]
    if all(map(guards.counts, met)) and (rest := guards.route(route[-1])):
        name = generic.name_of(program, value._replace(calls=tuple(route[1:])))
        yield found.named(name).at(*places(route[:-1] + rest))


def _index(guards: Guards, site: Site) -> Iterator[Found]:
    checks = [constant_indices.overrun, constant_indices.misplaced_vector, copy_shapes.mismatched]
    for check in checks:
        if found := check(site.function, site.statement):
            array, complaint = found
            for located in _located(guards, complaint, site, Value(site.function, array)):
                yield Found(located, None if check is copy_shapes.mismatched else site)


def _cast(guards: Guards, site: Site) -> Iterator[Misuse]:
    function, call = site.function, expression(site.statement, "call")
    if call and function.function(call) is cast and (array := argument(call, 0, "a")):
        known, wanted = (
            space_of(function.type(array)),
            space_of(function.type(site.statement.target)),
        )
        if not known.overlaps(wanted):
            problem = (
                f"cannot cast {Misuse.ARRAY}, which is in {known.name} memory, to {wanted.name}"
            )
            found = Misuse(problem, "copy its elements instead, or ask nas.is_in first")
            yield from _located(guards, found, site, Value(function, array))


def _escape(guards: Guards, site: Site) -> Iterator[Misuse]:
    program, function, statement = guards.program, site.function, site.statement
    if not isinstance(statement, numba_ir.return_types):
        return
    if not any(space_of(memory) is LOCAL for memory in function.memory_types):
        return

    def stays_inside(value: Value) -> bool:
        assignments = value.function.assignments[value.variable.name]
        is_parameter = any(isinstance(a.value, numba_ir.arg_types) for a in assignments)
        return value.space in (GENERIC, LOCAL) and bool(value.calls or not is_parameter)

    copied = by_value_parts(function.type(statement.value))
    for part in sorted({*range(len(function.memory(statement.value)))} - copied.keys()):
        for value, way in trace(program, Value(function, statement.value, part), stays_inside):
            is_own = value.function is function and not value.calls and value.space is LOCAL
            if is_own and any(step.space is LOCAL for step in steps(program, value)):
                allocation = function.assignments[value.variable.name][0]
                for found in _located(guards, ESCAPE, site, value, way):
                    yield found.named(function.result_name(allocation))


def _generic_accesses(guards: Guards) -> Iterator[Misuse]:
    program = guards.program
    strict = [function for function in program.functions if function.specialisation.strict]
    for function in strict:  # which grows, to take in all that they call
        called = (callees for site, callees in program.callees.items() if site.function is function)
        strict += [f for f in dict.fromkeys(itertools.chain(*called)) if f not in strict]

    explainer = generic.Explainer(program)
    for site in program.sites() if strict else ():
        if site.function in strict and not site.function.is_numbas:
            for reason in explainer.reasons([site]):
                problem = f"strict=True forbids a generic access, and {reason}"
                yield Misuse(problem, reason.fix, places=places(guards.route(site) or [site]))
