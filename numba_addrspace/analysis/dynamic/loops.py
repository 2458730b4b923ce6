"""Arrays that outlive an iteration. A line gives the same memory each time that it runs."""

from collections.abc import Iterator

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis import branches
from numba_addrspace.analysis.accesses import accesses
from numba_addrspace.analysis.dynamic.origins import Array, Scope
from numba_addrspace.analysis.flow import Value
from numba_addrspace.analysis.program import Site
from numba_addrspace.analysis.statements import expression
from numba_addrspace.device import is_in, shared

_READ_NO_ELEMENT = (len, is_in, shared.dynamic)


def outlives_iteration(scope: Scope, maker: Site) -> bool:
    """Tell whether an array that `maker` gives may be used after `maker` has run again."""
    function = scope.function
    home = function.labels[id(maker.statement)]
    made = [
        value
        for value in scope.results(maker)
        if any(isinstance(origin.source, Array) for origin in scope.assigned(maker, value))
    ]
    if not made or not branches.is_in_loop(scope.graph, home):
        return False

    # Each is a value, whether `maker` has run since, and the block and position to go on behind.
    pending, seen = [(value, False, home, maker.position) for value in made], set()
    while pending:
        if (state := pending.pop()) in seen:
            continue
        seen.add(state)
        value, is_stale, label, start = state
        for site in _events(scope, value, maker, label, start):
            is_stale = is_stale or site == maker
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


def _events(scope: Scope, value: Value, maker: Site, label: int, start: int) -> Iterator[Site]:
    """Yield what reads or assigns `value` in a block, and `maker`, in order from behind `start`."""
    function, name = scope.function, value.variable.name
    statements = (*function.readers[name], *function.assignments[name], maker.statement)
    sites = {
        scope.program.site_of(function, s) for s in statements if function.labels[id(s)] == label
    }
    return (s for s in sorted(sites, key=lambda s: s.position) if s.position > start)


def _uses(scope: Scope, site: Site, value: Value) -> bool:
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
