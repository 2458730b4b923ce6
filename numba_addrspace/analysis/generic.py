"""Which accesses the types leave generic, and why."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.accesses import accesses_through
from numba_addrspace.analysis.flow import Step, Value, sources, steps, trace
from numba_addrspace.analysis.program import Program, Site
from numba_addrspace.analysis.statements import expression
from numba_addrspace.analysis.summaries import Match, Summary, nearest, union
from numba_addrspace.lowering.core.specialisations import location_of
from numba_addrspace.types import AddressSpace, Location, Operation

GENERIC = AddressSpace.GENERIC

_Cause = tuple[str, str]  # and its fix


class Reason(NamedTuple):
    """Why an access to `variable` is generic: the `cause`, and its `fix`."""

    operation: Operation
    variable: str
    cause: str
    fix: str

    def __str__(self) -> str:
        return f"`{self.variable}` is generic because {self.cause}"


class Explainer:
    """Searches the generic values behind an access for each kind of cause in turn."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._steps = functools.cache(lambda value: list(steps(program, value)))
        self._is_the_users = union(
            functools.partial(sources, program), lambda value: [not value.function.is_numbas]
        )
        self._spaces = union(self._sources, self._own_spaces)
        self._arrivals = functools.cache(self._meeting_in)
        self._where_they_meet = functools.cache(lambda value: _at(_places(self._arrivals(value))))
        self._where_chosen = functools.cache(lambda value: _at(_places(self._steps(value))))

        self._meetings = nearest(self._sources, self._mixedness)
        self._erasures = self._nearest(self._erasure)
        self._untyped_origins = self._nearest(self._untyped_origin)
        self._choices = self._nearest(self._is_choice)
        self._ends = self._nearest(self._end)

    def reasons(self, route: Sequence[Site]) -> Iterator[Reason]:
        """Explain each generic access at the start of `route`, which goes on with known callers."""
        for (site, *calls), (use, is_generic) in accesses_through(self._program, route):
            start = Value(site.function, use.variable, use.part, tuple(calls))
            # Numba has scratch arrays of its own, as for `a.view`, which end up in registers.
            if is_generic and any(self._is_the_users(start)):
                name = name_of(self._program, start)
                cause = self._meeting(start, name) or self._signature(start) or self._untyped(start)
                yield Reason(use.operation, name, *(cause or self._opaque(start)))

    def _ways_in(self, value: Value) -> list[Step]:
        """A search ends where the type knows the space."""
        return self._steps(value) if value.space is GENERIC else []

    def _sources(self, value: Value) -> list[Value]:
        return [step.source for step in self._ways_in(value) if step.source]

    def _nearest(self, test: Callable[[Value], object]) -> Summary[Match | None]:
        return nearest(self._sources, lambda value: 0 if test(value) else None)

    def _own_spaces(self, value: Value) -> Iterable[AddressSpace]:
        return filter(None, [value.space, *(step.space for step in self._ways_in(value))])

    def _arriving(self, step: Step) -> frozenset[AddressSpace]:
        """Return the spaces that may arrive by `step`."""
        return self._spaces(step.source) if step.source else frozenset(filter(None, [step.space]))

    def _meeting_in(self, value: Value) -> list[Step]:
        """Return the steps that bring `value` a space, if they do not all bring the same."""
        ways_in = self._ways_in(value)
        # Callers that pass different spaces get a specialisation each, unless the function recurs.
        is_parameter = all(step.site.function is not value.function for step in ways_in)
        if len(ways_in) < 2 or (is_parameter and not self._recurs(value)):
            return []
        arrivals = list(filter(self._arriving, ways_in))
        return arrivals if len(set(map(self._arriving, arrivals))) > 1 else []

    def _mixedness(self, value: Value) -> int | None:
        """The meeting to blame is that of arrays which were not generic already."""
        return max((len(self._arriving(step)) for step in self._arrivals(value)), default=None)

    def _recurs(self, value: Value) -> bool:
        callers = self._program.callers[value.function]
        return any(site.function is value.function for site in callers)

    def _meeting(self, start: Value, name: str) -> _Cause | None:
        if not (match := self._meetings(start)):
            return None
        met = {space for step in self._arrivals(match.value) for space in self._arriving(step)}
        spaces = " and ".join(space.name for space in sorted(met))
        # `a if c else b` meets in a temporary, so go by the variable that it ends up in.
        cause = f"{spaces} meet in `{match.name or name}`{self._where_they_meet(match.value)}"
        return (
            cause,
            "give each space its own variable or call, or narrow with nas.is_in and nas.cast",
        )

    def _signature(self, start: Value) -> _Cause | None:
        return self._erasure(match.value) if (match := self._erasures(start)) else None

    def _erasure(self, value: Value) -> _Cause | None:
        for step in self._ways_in(value):
            if step.source is None or step.source.space is GENERIC or value.function.is_numbas:
                continue
            function, space = value.function, step.source.space.name
            if step.site.function is not function and step.source.function is step.site.function:
                what = f"its parameter `{function.spell(value.variable)}`, in the call"
            elif expression(step.site.statement, "cast"):
                what = "its result"
            else:
                continue
            cause = f"the plain signature of `{function.name}` erases {space} from {what}"
            fix = f"drop the signature, or say nas.{space}(...) in it"
            return cause + _at([step.site.location]), fix
        return None

    def _untyped(self, start: Value) -> _Cause | None:
        match = self._untyped_origins(start)
        if not (match and (origin := self._untyped_origin(match.value)) and origin.space):
            return None
        name, space = origin.site.function.name, origin.space.name
        if choice := self._choices(start):
            loss = f"cannot see {space} past the choice of array{self._where_chosen(choice.value)}"
        else:
            loss = f"loses track of the {space} array{_at([origin.site.location])}"
        return f"`{name}` is not typed, and NVVM {loss}", f"decorate `{name}` with @nas.jit"

    def _untyped_origin(self, value: Value) -> Step | None:
        origins = (step for step in self._ways_in(value) if step.space)
        return next((step for step in origins if not step.site.function.specialisation.typed), None)

    def _is_choice(self, value: Value) -> bool:
        ways_in = self._ways_in(value)
        return len(ways_in) > 1 and all(step.site.function is value.function for step in ways_in)

    def _opaque(self, start: Value) -> _Cause:
        if start.space is not GENERIC:
            cause = "an extension or a lowering that is given stock types accesses it"
            return cause, "import numba_addrspace in the extension's module"
        where = _at([self._end(match.value)]) if (match := self._ends(start)) else ""
        cause = f"it comes from code{where} that does not say where it lives"
        return cause, "narrow it with nas.cast"

    def _end(self, value: Value) -> Location | None:
        ends = (step.site.location for step in self._ways_in(value) if not step.source)
        return next(filter(None, ends), None)


def _at(places: Iterable[Location | None]) -> str:
    lines = dict.fromkeys(filter(None, places))
    where = " and ".join(f"{Path(file).name}:{line}" for file, line in lines)
    return f" at {where}" if where else ""


def name_of(program: Program, start: Value) -> str:
    """Return what the user calls `start`, which may be a variable of Numba's own Python."""
    value = next(
        (value for value, _ in trace(program, start) if not value.function.is_numbas), start
    )
    # Of a tuple, a zip or a method, name the one array.
    arrays = (v for v, _ in trace(program, value) if _is_memory(v.function.type(v.variable)))
    value = next(arrays, value)
    return value.function.spell(value.variable)


def _is_memory(numba_type: types.Type) -> bool:
    return isinstance(numba_type, types.Array | types.Record | types.Optional | types.NumpyFlatType)


def _places(ways_in: Iterable[Step]) -> list[Location]:
    """Return the lines that assign or return a value, and not the copies where paths join."""
    lines, seen = set(), set()
    pending = [(step.site.function, step.site.statement, step.source) for step in ways_in]
    while pending:
        function, statement, source = pending.pop()
        if source and source.function is not function and not source.function.is_numbas:
            function, earlier = source.function, source.variable  # the result of a call
        else:
            earlier = getattr(statement, "value", None)
            name = isinstance(earlier, numba_ir.var_types) and function.own_name(earlier)
            if not (name and name == function.own_name(statement.target)):
                if not isinstance(earlier, numba_ir.arg_types):  # whose line is the decorator's
                    lines.add(location_of(statement))
                continue
        if (function, earlier.name) not in seen:
            seen.add((function, earlier.name))
            pending += (
                (function, assignment, None) for assignment in function.assignments[earlier.name]
            )
    return sorted(filter(None, lines))
