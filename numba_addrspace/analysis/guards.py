"""The tests that excuse a statement, told by what they depend on anywhere in the program."""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from numba import cuda, types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis import branches
from numba_addrspace.analysis.program import Procedure, Program, Site
from numba_addrspace.analysis.statements import Variable, expression
from numba_addrspace.analysis.uses import uses
from numba_addrspace.device import is_in

Scalar = tuple[Procedure, str]  # a variable that holds no array

_OF_A_THREAD = (cuda.threadIdx, cuda.blockIdx, cuda.laneid, cuda.grid)


class Guards:
    """A test that depends on `is_in` is a guard."""

    def __init__(self, program: Program) -> None:
        self.program = program

    def counts(self, site: Site) -> bool:
        """Tell whether `site` counts within its function."""
        is_guard = functools.partial(self._is_guard, site.function)
        return branches.counts(site.function, site.statement, is_guard)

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
    def _about_a_space(self) -> set[Scalar]:
        asking = (
            self.program.site_of(function, statement)
            for function in self.program.functions
            for statement, called in function.calls
            if called is is_in
        )
        return self._spread(asking, self._influence)

    def _spread(
        self, sources: Iterable[Site], onward: Callable[[Site, str], Iterable[Scalar]]
    ) -> set[Scalar]:
        """Return all that `sources` set, and all that `onward` says a reader of those sets."""
        pending = [scalar for site in sources for scalar in self._set_by(site)]
        found: set[Scalar] = set()
        while pending:
            if (scalar := pending.pop()) not in found:
                found.add(scalar)
                function, name = scalar
                for statement in function.readers[name]:
                    pending += onward(self.program.site_of(function, statement), name)
        return found

    def _set_by(self, site: Site) -> Iterator[Scalar]:
        """Yield the target of an assignment, or those of the calls that a `return` ends."""
        is_return = isinstance(site.statement, numba_ir.return_types)
        for setter in self.program.callers[site.function] if is_return else [site]:
            function, statement = setter.function, setter.statement
            is_assignment = isinstance(statement, numba_ir.assign_types)
            if is_assignment and not function.memory(statement.target):
                yield function, statement.target.name

    def _influence(self, site: Site, name: str) -> Iterator[Scalar]:
        """Yield what reading `name` at `site` affects: as data, as an argument or as a test."""
        function = site.function
        yield from self._set_by(site)
        for callee in self.program.callees.get(site, []):
            for parameter in callee.parameters:
                if any(given.name == name for given in site.passed_for(callee, parameter)):
                    yield callee, parameter.target.name
        if isinstance(site.statement, numba_ir.branch_types):
            for label in branches.decided_by(function, site.statement):
                block = function.func_ir.blocks[label]
                assignments = block.find_insts(numba_ir.assign_types)
                choices = [a for a in assignments if len(function.assignments[a.target.name]) > 1]
                for choice in [*choices, block.terminator]:
                    yield from self._set_by(self.program.site_of(function, choice))


class IndexGuards(Guards):
    """So is one that may go the same way in every launch, as in code for any dimension."""

    def _is_guard(self, function: Procedure, test: Variable) -> bool:
        is_loop = expression(function.definition(test), "pair_second")
        may_be_fixed = not is_loop and (function, test.name) not in self._varying
        return may_be_fixed or super()._is_guard(function, test)

    @functools.cached_property
    def _varying(self) -> set[Scalar]:
        # Not through a tuple or an argument, where a value that varies mixes with fixed ones.
        def onward(site: Site, name: str) -> Iterable[Scalar]:
            return () if expression(site.statement, "build_tuple") else self._set_by(site)

        return self._spread(filter(self._varies, self.program.sites()), onward)

    def _varies(self, site: Site) -> bool:
        """Tell whether `site` gives a thread's index, an element or an argument of the kernel."""
        function, statement = site.function, site.statement
        if not isinstance(statement, numba_ir.assign_types):
            return False
        if isinstance(statement.value, numba_ir.arg_types):
            return self.program.is_kernel and function is self.program.entry
        if step := expression(statement, "iternext"):  # `zip` and `enumerate` give tuples
            is_plain = not isinstance(function.type(step.value).yield_type, types.BaseTuple)
            return is_plain and bool(uses(function, statement))
        if expression(statement, "getattr") or not isinstance(statement.value, numba_ir.expr_types):
            named = function.value(statement.target)
            if any(named is index for index in _OF_A_THREAD):
                return True
        return bool(uses(function, statement))
