"""Arrays that outlive an iteration. A line gives the same memory each time that it runs."""

from collections.abc import Iterator

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis import branches
from numba_addrspace.analysis.accesses import accesses
from numba_addrspace.analysis.dynamic.origins import DynamicArray, LiveCode
from numba_addrspace.analysis.flow import Value
from numba_addrspace.analysis.program import Site
from numba_addrspace.analysis.statements import Statement, expression
from numba_addrspace.analysis.uses import uses
from numba_addrspace.device import is_in, shared

_READ_NO_ELEMENT = (len, is_in, shared.dynamic)


def may_vary(scope: LiveCode, site: Site) -> bool:
    """Tell whether the operands of `site` may differ from one iteration to the next."""
    function = scope.function
    pending, seen = list(function.operands(site.statement)), set()
    while pending:
        if (name := pending.pop().name) in seen:
            continue
        seen.add(name)
        assignments = list(filter(scope.may_run, function.assignments[name]))
        if any(_is_in_loop(scope, assignment) for assignment in assignments):
            if len(assignments) > 1 or not _is_pure(scope, assignments[0]):
                return True
            pending += function.operands(assignments[0])
    return False


def _is_pure(scope: LiveCode, assignment: Statement) -> bool:
    if call := expression(assignment, "call"):
        return any(scope.function.function(call) is f for f in (*_READ_NO_ELEMENT, min, max, int))
    return not (expression(assignment, "iternext") or uses(scope.function, assignment))


def _is_in_loop(scope: LiveCode, statement: Statement) -> bool:
    return branches.is_in_loop(scope.graph, scope.function.labels[id(statement)])


def outlives(scope: LiveCode, maker: Site, rerun: Site) -> bool:
    """Tell whether an array that `maker` gives may be used after `rerun` has run again."""
    home = scope.function.labels[id(maker.statement)]
    made = [
        value
        for value in scope.results(maker)
        if any(isinstance(origin.source, DynamicArray) for origin in scope.assigned(maker, value))
    ]
    if not made or not _is_in_loop(scope, rerun.statement):
        return False

    # Each is a value, whether `rerun` has run since, and the block and position to go on behind.
    pending, seen = [(value, False, home, maker.position) for value in made], set()
    while pending:
        if (state := pending.pop()) in seen:
            continue
        seen.add(state)
        value, is_stale, label, start = state
        for site in _events(scope, value, rerun, label, start):
            is_stale = is_stale or site == rerun
            if is_stale and _uses(scope, site, value):
                return True
            results = scope.results(site)
            pending += (
                (result, is_stale, label, site.position)
                for result in results
                if any(origin.source == value for origin in scope.assigned(site, result))
            )
            if value in results:
                break
        else:
            pending += ((value, is_stale, successor, -1) for successor in scope.graph[label])
    return False


def _events(scope: LiveCode, value: Value, rerun: Site, label: int, start: int) -> Iterator[Site]:
    """Yield what reads or assigns `value` in a block, and `rerun`, in order from behind `start`."""
    function, name = scope.function, value.variable.name
    statements = (*function.readers[name], *function.assignments[name], rerun.statement)
    sites = {
        scope.program.site_of(function, s) for s in statements if function.labels[id(s)] == label
    }
    return (s for s in sorted(sites, key=lambda s: s.position) if s.position > start)


def _uses(scope: LiveCode, site: Site, value: Value) -> bool:
    """Tell whether `site` may reach the elements of `value`, or lets other code do so."""
    function, statement = scope.function, site.statement
    if value.variable not in function.operands(statement):
        return False
    if isinstance(statement, numba_ir.return_types) or scope.program.callees.get(site):
        return True
    if call := expression(statement, "call"):
        is_harmless = any(function.function(call) is f for f in _READ_NO_ELEMENT)
        origins = (o for result in scope.results(site) for o in scope.assigned(site, result))
        return not is_harmless and all(origin.source != value for origin in origins)
    return any(
        (use.variable, use.part) == (value.variable, value.part) for use, _ in accesses(site)
    )
