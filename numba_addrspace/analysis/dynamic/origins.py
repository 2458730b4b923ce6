"""Which dynamic arrays a function's variables may hold."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis import branches
from numba_addrspace.analysis.flow import Value, passed_as, steps_at
from numba_addrspace.analysis.program import Procedure, Program, Site
from numba_addrspace.analysis.statements import Statement, expression
from numba_addrspace.device import shared


class DynamicArray(NamedTuple):
    """A dynamic array, as the function at the end of its route knows it."""

    route: tuple[Site, ...]  # the call to `dynamic`, and then the calls that lead to it
    returns: int = 0  # how many of those calls may return it

    @property
    def reach(self) -> tuple[Site, ...]:
        """The call to `dynamic`, and each call that may return the array."""
        return self.route[: self.returns + 1]

    @property
    def is_scratch(self) -> bool:
        """Whether a callee keeps it to itself."""
        return self.returns + 1 < len(self.route)

    @property
    def name(self) -> str:
        return result_name(self.reach[-1])

    def through(self, call: Site, *, is_returned: bool) -> DynamicArray:
        """Return this array of a callee's as the caller knows it."""
        return DynamicArray((*self.route, call), self.returns + is_returned)


class PassedArray(NamedTuple):
    """The `part`th array of the parameter that `site` takes in."""

    site: Site
    part: int


class Origin(NamedTuple):
    """Where a value comes from. A `Site` makes an array that is not dynamic."""

    source: DynamicArray | PassedArray | Site | Value
    is_cut: bool = False  # whether the value may be only part of it


def result_name(site: Site) -> str:
    """Return the variable that the source gives the result of `site`."""
    return site.function.result_name(site.statement)


class LiveCode:
    """What may run of one function. `callees` has the scopes of each call that is followed."""

    def __init__(self, program: Program, function: Procedure) -> None:
        self.program, self.function = program, function
        self.graph = branches.live_graph(function)
        self.callees: dict[Site, list[LiveCode]] = {}
        self.origins = functools.cache(self._origins)
        self.assigned = functools.cache(self._assigned)

    def may_run(self, statement: Statement) -> bool:
        """Tell whether `statement` lies in no dead branch, and is no copy made just for one."""
        sides = self.graph.get(self.function.labels[id(statement)])
        return sides is not None and not branches.is_dropped(self.function, statement, sides)

    @functools.cached_property
    def allocations(self) -> list[Site]:
        """The function's own calls to `dynamic`."""
        calls = (s for s, called in self.function.calls if called is shared.dynamic)
        return [self.program.site_of(self.function, s) for s in calls if self.may_run(s)]

    def results(self, site: Site) -> list[Value]:
        """Return the arrays that the statement at `site` assigns."""
        if not isinstance(site.statement, numba_ir.assign_types):
            return []
        target = site.statement.target
        return [Value(self.function, target, n) for n in range(len(self.function.memory(target)))]

    def passed(self, call: Site, parameter: PassedArray) -> Value | Site:
        """Return what `call` passes for a callee's parameter, or itself if that is not known."""
        return passed_as(call, parameter.site, parameter.part) or call

    def _origins(self, start: Value) -> frozenset[Origin]:
        """Return all that `start` may be, past this function's own variables."""
        pending, seen = [Origin(start)], set()
        while pending:
            if (origin := pending.pop()) in seen:
                continue
            seen.add(origin)
            if isinstance(value := origin.source, Value):
                for assignment in self.function.assignments.get(value.variable.name, []):
                    site = self.program.site_of(self.function, assignment)
                    pending += (
                        Origin(source, is_cut or origin.is_cut)
                        for source, is_cut in self.assigned(site, value)
                    )
        return frozenset(origin for origin in seen if not isinstance(origin.source, Value))

    def _assigned(self, site: Site, value: Value) -> list[Origin]:
        """Return what the assignment at `site` puts in `value`, going back one step."""
        if not self.may_run(site.statement):
            return []
        if isinstance(site.statement.value, numba_ir.arg_types):
            is_launched = self.program.is_kernel and self.function is self.program.entry
            return [Origin(site if is_launched else PassedArray(site, value.part))]
        if site in self.allocations:
            return [Origin(DynamicArray((site,)))]
        origins: list[Origin] = []
        for _, source, _ in steps_at(self.program, value, site):
            if source and source.calls:
                origins += self._returned(site, source._replace(calls=()))
            else:
                origins.append(Origin(source or site, _cuts(site)))
        return origins

    def _returned(self, call: Site, result: Value) -> Iterator[Origin]:
        for callee in self.callees.get(call, []):
            if callee.function is result.function:
                for source, is_cut in callee.origins(result):
                    if isinstance(source, DynamicArray):
                        source = source.through(call, is_returned=True)
                    elif isinstance(source, PassedArray):
                        source = self.passed(call, source)
                    yield Origin(source, is_cut)


def scopes(program: Program) -> list[LiveCode]:
    """Return a scope for each function that may run, callees first, and so the entry's last.

    A recursive call is followed once, to scopes of their own. That shows whether two levels clash.
    """
    closing: set[tuple[Site, Procedure]] = set()  # every cycle of calls has one of these
    finished: dict[tuple[Procedure, bool], LiveCode] = {}
    calls: dict[Procedure, list[tuple[Site, Procedure]]] = {f: [] for f in program.functions}
    for site, callees in program.callees.items():
        calls[site.function] += ((site, callee) for callee in callees)

    def find_cycles(function: Procedure, is_open: dict[Procedure, bool]) -> None:
        is_open[function] = True
        for site, callee in calls[function]:
            if callee not in is_open:
                find_cycles(callee, is_open)
            elif is_open[callee]:
                closing.add((site, callee))
        is_open[function] = False

    def visit(function: Procedure, has_recurred: bool) -> LiveCode:
        if (function, has_recurred) not in finished:
            scope = LiveCode(program, function)
            for site, callee in calls[function]:
                recurs = (site, callee) in closing
                if scope.may_run(site.statement) and not (recurs and has_recurred):
                    scope.callees.setdefault(site, []).append(visit(callee, recurs or has_recurred))
            finished[function, has_recurred] = scope
        return finished[function, has_recurred]

    find_cycles(program.entry, {})
    visit(program.entry, False)
    return list(finished.values())


def _cuts(site: Site) -> bool:
    if not (node := expression(site.statement, "getitem", "static_getitem", "iternext")):
        return False
    owner = site.function.type(node.value)
    return isinstance(getattr(owner, "array_type", owner), types.Array)
