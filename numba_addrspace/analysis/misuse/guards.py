"""The tests that excuse a statement, told by what they depend on anywhere in the program."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from numba import cuda, types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis import branches
from numba_addrspace.analysis.program import Procedure, Program, Site
from numba_addrspace.analysis.statements import Statement, Variable, expression
from numba_addrspace.analysis.uses import uses
from numba_addrspace.device import is_in
from numba_addrspace.types import AddressSpace, space_of

Name = tuple[Procedure, str]  # of a variable
Rule = Callable[[Site, set[Name]], Iterable[Name]]

_OF_A_THREAD = (cuda.threadIdx, cuda.blockIdx, cuda.laneid, cuda.grid)


class Guards:
    """A test that depends on `is_in` is a guard."""

    _past_loops = False  # such a loop may be what rids a variable of its local array

    def __init__(self, program: Program) -> None:
        self.program = program

    def counts(self, site: Site) -> bool:
        """Tell whether `site` counts within its function."""
        is_guard = functools.partial(self._is_guard, site.function)
        return branches.counts(site.function, site.statement, is_guard, past_loops=self._past_loops)

    def route(self, site: Site) -> list[Site] | None:
        """Return `site` and the calls that lead to it, or None if no way there counts."""
        pending, seen = deque([[site]]), {site.function}
        while pending:
            route = pending.popleft()
            function = route[-1].function
            if not self.counts(route[-1]):
                continue
            if function is self.program.entry:
                return route
            if len(route) == 1 or function not in seen:
                seen.add(function)
                pending += ([*route, caller] for caller in self.program.callers[function])
        return None

    def _is_guard(self, function: Procedure, test: Variable) -> bool:
        return (function, test.name) in self._about_a_space

    @functools.cached_property
    def _about_a_space(self) -> set[Name]:
        asking = (
            (function, statement.target.name)
            for function in self.program.functions
            for statement, called in function.calls
            if called is is_in
        )
        # Out of calls first, and then into them, lest one call of a helper speak for the others.
        outward = self._spread(asking, self._affected, self._results)
        return self._spread(outward, self._affected, self._parameters)

    def _spread(self, sources: Iterable[Name], *rules: Rule) -> set[Name]:
        """Return `sources` and all that the `rules` derive from the statements that read them."""
        pending, found = list(sources), set[Name]()
        while pending:
            function, name = variable = pending.pop()
            held = function.specialisation.descriptor.typemap.get(name)
            if variable not in found and not isinstance(held, types.Array | types.Record):
                found.add(variable)
                for statement, rule in itertools.product(function.readers[name], rules):
                    pending += rule(self.program.site_of(function, statement), found)
        return found

    def _affected(self, site: Site, found: set[Name]) -> Iterator[Name]:
        """Yield the target of an assignment, or the variables that a branch chooses a value for."""
        yield from _target(site)
        for statement in _decided(site):
            if isinstance(statement, numba_ir.assign_types):
                name = statement.target.name
                if len(site.function.assignments[name]) > 1:
                    yield site.function, name

    def _results(self, site: Site, found: set[Name]) -> Iterator[Name]:
        """Yield the targets of the calls that this `return`, or one under this branch, ends."""
        if any(isinstance(s, numba_ir.return_types) for s in [site.statement, *_decided(site)]):
            for call in self.program.callers[site.function]:
                yield from _target(call)

    def _parameters(self, site: Site, found: set[Name]) -> Iterator[Name]:
        """Yield each parameter for which this call passes one of `found`."""
        for callee in self.program.callees.get(site, []):
            for parameter in callee.parameters:
                if any(
                    (site.function, v.name) in found for v in site.passed_for(callee, parameter)
                ):
                    yield callee, parameter.target.name


class AllGuards(Guards):
    """Every test is a guard, so what counts is what no launch can skip."""

    _past_loops = True

    def _is_guard(self, function: Procedure, test: Variable) -> bool:
        return True


class IndexGuards(Guards):
    """So is one that may go the same way in every launch, as in code for any dimension."""

    _past_loops = True

    def _is_guard(self, function: Procedure, test: Variable) -> bool:
        is_loop = expression(function.definition(test), "pair_second")
        may_be_fixed = not is_loop and (function, test.name) not in self._varying
        return may_be_fixed or super()._is_guard(function, test)

    @functools.cached_property
    def _varying(self) -> set[Name]:
        sites = [s for s in self.program.sites() if isinstance(s.statement, numba_ir.assign_types)]
        indices = (name for site in filter(_is_an_index, sites) for name in _target(site))
        inputs = (name for site in filter(self._is_an_input, sites) for name in _target(site))
        # An input is not followed into a helper, which may take it for its dimension.
        by_thread = self._spread(indices, self._computed, self._always_passed)
        return by_thread | self._spread(inputs, self._computed)

    def _is_an_input(self, site: Site) -> bool:
        """Tell whether `site` gives an argument of the kernel, or an element of no table."""
        function, statement = site.function, site.statement
        if isinstance(statement.value, numba_ir.arg_types):
            is_kernel = self.program.is_kernel and function is self.program.entry
            return is_kernel and not function.memory(statement.target)
        step = expression(statement, "iternext")
        if step and isinstance(function.type(step.value).yield_type, types.BaseTuple):
            return False  # `enumerate` pairs the element with a count, which may be fixed
        read = (function.memory(use.variable)[use.part] for use in uses(function, statement))
        return any(space_of(memory) is not AddressSpace.CONSTANT for memory in read)

    def _computed(self, site: Site, found: set[Name]) -> Iterator[Name]:
        """Yield what `site` sets or returns to, but no tuple that has a fixed item too."""
        function, statement = site.function, site.statement
        if isinstance(statement, numba_ir.return_types):
            yield from self._results(site, found)
        elif isinstance(statement, numba_ir.assign_types) and not function.memory(statement.target):
            built = expression(statement, "build_tuple")
            if not built or all((function, item.name) in found for item in built.items):
                yield from _target(site)

    def _always_passed(self, site: Site, found: set[Name]) -> Iterator[Name]:
        """Yield each parameter of this call for which every call passes only some of `found`."""
        for callee in self.program.callees.get(site, []):
            for parameter in callee.parameters:
                calls = self.program.callers[callee]
                passed = [
                    {(c.function, v.name) for v in c.passed_for(callee, parameter)} for c in calls
                ]
                if all(names and names <= found for names in passed):
                    yield callee, parameter.target.name


def _target(site: Site) -> Iterator[Name]:
    if isinstance(site.statement, numba_ir.assign_types):
        yield site.function, site.statement.target.name


def _decided(site: Site) -> Iterator[Statement]:
    """Yield the statements on just one side of `site`, if it is a branch."""
    if isinstance(site.statement, numba_ir.branch_types):
        labels = branches.decided_by(site.function, site.statement)
        yield from (s for s in site.function.statements if site.function.labels[id(s)] in labels)


def _is_an_index(site: Site) -> bool:
    """Tell whether `site` names one of the ways to ask which thread this is."""
    node = site.statement.value
    if not isinstance(node, numba_ir.expr_types):
        named = site.function.value(site.statement.target)
    elif node.op == "getattr":  # `cuda.laneid` is no constant, but its owner is
        named = getattr(site.function.value(node.value), node.attr, None)
    else:
        return False
    return any(named is index for index in _OF_A_THREAD)
