"""Which accesses the types leave generic, and why."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.accesses import accesses_through
from numba_addrspace.analysis.flow import Step, Value, steps, trace
from numba_addrspace.analysis.program import Program, Site
from numba_addrspace.analysis.statements import expression
from numba_addrspace.lowering.forms import location_of
from numba_addrspace.types import AddressSpace, Location, Operation

GENERIC = AddressSpace.GENERIC

# The words, with `{at}` for the places; the fix; and the places.
_Cause = tuple[str, str, Sequence[Location | None]]


class Reason(NamedTuple):
    """Why an access to `variable` is generic: the `cause`, and its `fix`."""

    operation: Operation
    variable: str
    cause: str
    fix: str

    def __str__(self) -> str:
        return f"`{self.variable}` is generic because {self.cause}"


def reasons(program: Program, route: Sequence[Site]) -> Iterator[Reason]:
    """Explain each generic access at the start of `route`, which goes on with known callers."""
    for (site, *calls), (use, is_generic) in accesses_through(program, route):
        start = Value(site.function, use.variable, use.part, tuple(calls))
        # Numba has scratch arrays of its own, as for `a.view`, which end up in registers.
        if is_generic and any(not value.function.is_numbas for value, _ in trace(program, start)):
            yield _Inquiry(program, start, use.operation).reason()


class _Inquiry:
    """The generic values behind one access, searched for each kind of cause in turn."""

    def __init__(self, program: Program, start: Value, operation: Operation) -> None:
        self._program, self._start, self._operation = program, start, operation
        self._behind = [
            (value, way, list(steps(program, value)))
            for value, way in trace(program, start, lambda value: value.space is GENERIC)
            if value.space is GENERIC
        ]

    def reason(self) -> Reason:
        cause, fix, sites = (
            self._meeting() or self._signature() or self._untyped() or self._opaque()
        )
        places = dict.fromkeys(filter(None, sites))
        where = " and ".join(f"{Path(file).name}:{line}" for file, line in places)
        cause = cause.replace("{at}", f" at {where}" if where else "")
        return Reason(self._operation, name_of(self._program, self._start), cause, fix)

    def _spaces(self, step: Step) -> frozenset[AddressSpace]:
        """Return the spaces that may arrive by `step`."""
        if step.source is None:
            return frozenset([step.space] if step.space else [])
        behind = [v for v, _ in trace(self._program, step.source, lambda v: v.space is GENERIC)]
        fresh = (s.space for v in behind if v.space is GENERIC for s in steps(self._program, v))
        return frozenset(filter(None, [*fresh, *(value.space for value in behind)]))

    def _meeting(self) -> _Cause | None:
        meetings = []
        for value, way, ways_in in self._behind:
            # Callers that pass different spaces get a form each, unless the function recurs.
            is_parameter = all(step.site.function is not value.function for step in ways_in)
            if len(ways_in) > 1 and not (is_parameter and not self._recurs(value)):
                arriving = [(step, spaces) for step in ways_in if (spaces := self._spaces(step))]
                if len({spaces for _, spaces in arriving}) > 1:
                    meetings.append((value, way, arriving))
        if not meetings:
            return None
        value, way, arriving = min(meetings, key=lambda m: max(len(s) for _, s in m[2]))
        met = sorted({space for _, spaces in arriving for space in spaces})
        # `a if c else b` meets in a temporary, so go by the variable that it ends up in.
        towards_access = [
            value,
            *(step.source for step in reversed(way) if step.source),
            self._start,
        ]
        names = (
            v.function.own_name(v.variable) for v in towards_access if not v.function.is_numbas
        )
        name = next(filter(None, names), None) or name_of(self._program, self._start)
        cause = f"{' and '.join(space.name for space in met)} meet in `{name}`{{at}}"
        fix = "give each space its own variable or call, or narrow with nas.is_in and nas.cast"
        return cause, fix, _places(step for step, _ in arriving)

    def _recurs(self, value: Value) -> bool:
        callers = self._program.callers[value.function]
        return any(site.function is value.function for site in callers)

    def _signature(self) -> _Cause | None:
        for value, _, ways_in in self._behind:
            for step in ways_in:
                if step.source is None or step.source.space is GENERIC or value.function.is_numbas:
                    continue
                function, space = value.function, step.source.space.name
                if (
                    step.site.function is not function
                    and step.source.function is step.site.function
                ):
                    what = f"its parameter `{function.spell(value.variable)}`, in the call"
                elif expression(step.site.statement, "cast"):
                    what = "its result"
                else:
                    continue
                cause = f"the plain signature of `{function.name}` erases {space} from {what}{{at}}"
                fix = f"drop the signature, or say nas.{space}(...) in it"
                return cause, fix, [step.site.location]
        return None

    def _untyped(self) -> _Cause | None:
        origins = (step for _, _, ways_in in self._behind for step in ways_in if step.space)
        origin = next((step for step in origins if not step.site.function.form.typed), None)
        if origin is None or origin.space is None:
            return None
        name, space = origin.site.function.name, origin.space.name
        cause, fix = f"`{name}` is not typed, and ", f"decorate `{name}` with @nas.jit"
        for value, _, ways_in in self._behind:
            if len(ways_in) > 1 and all(step.site.function is value.function for step in ways_in):
                cause += f"NVVM cannot see {space} past the choice of array{{at}}"
                return cause, fix, _places(ways_in)
        cause += f"NVVM loses track of the {space} array{{at}}"
        return cause, fix, [origin.site.location]

    def _opaque(self) -> _Cause:
        if not self._behind:
            cause = "an extension or a lowering that is given stock types accesses it"
            return cause, "import numba_addrspace in the extension's module", []
        ends = [s.site.location for _, _, ways_in in self._behind for s in ways_in if not s.source]
        cause = "it comes from code{at} that does not say where it lives"
        return cause, "narrow it with nas.cast", [next(filter(None, ends), None)]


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
