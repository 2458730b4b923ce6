"""Which array from `nas.shared.dynamic` is placed after which."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from numba import types

from numba_addrspace.analysis import branches
from numba_addrspace.analysis.constants import UNKNOWN
from numba_addrspace.analysis.flow import Step, Value, steps, trace
from numba_addrspace.analysis.program import Procedure, Program, Site
from numba_addrspace.analysis.statements import argument, expression
from numba_addrspace.device import shared
from numba_addrspace.types import Misuse
from numba_addrspace.types.alignment import WIDEST, itemsize

_WHOLE = "give `after` the whole of one array from nas.shared.dynamic"
_SPREAD = Misuse("nas.shared.dynamic cannot take *args", "pass its arguments one by one")


class _Array(NamedTuple):
    """What a call to `dynamic` makes while `calls` are in progress, innermost first."""

    site: Site
    calls: tuple[Site, ...]
    returns: int = 0  # how many of those calls may return it

    @property
    def reach(self) -> tuple[Site, ...]:
        """The call to `dynamic`, and each call that may return the array."""
        return self.site, *self.calls[: self.returns]

    @property
    def name(self) -> str:
        return self.reach[-1].function.result_name(self.reach[-1].statement)

    @property
    def nbytes(self) -> int | None:
        """The size, if the shape is constant."""
        function, statement = self.site.function, self.site.statement
        if (shape := function.value(argument(statement.value, 0, "shape"))) is UNKNOWN:
            return None
        extents = shape if isinstance(shape, tuple) else [shape]
        return math.prod(map(int, extents)) * itemsize(function.type(statement.target).dtype)

    def takes_turns_with(self, other: "_Array") -> bool:
        """Tell whether both are one helper's scratch array, in calls that are not nested."""
        outer, inner = sorted((a.calls[a.returns :] for a in (self, other)), key=len)
        is_nested = len(outer) < len(inner) and inner[len(inner) - len(outer) :] == outer
        if is_nested or self.returns != other.returns:
            return False
        return all(
            a == b or (a.function is not b.function and a.statement.loc == b.statement.loc)
            for a, b in zip(self.reach, other.reach, strict=True)
        )


class Arrangement:
    """A program's dynamic arrays, each with the one that it lies behind."""

    def __init__(self, program: Program) -> None:
        self._program = program
        sites = (
            program.site_of(function, statement)
            for function in program.functions
            for statement, called in function.calls
            if called is shared.dynamic
        )
        self._arrays = [
            _Array(site, calls, self._returns(site, calls))
            for site in filter(_may_run, sites)
            for calls in self._routes(site.function, ())
        ]
        self._before = {array: self._predecessor(array) for array in self._arrays}

    def faults(self) -> Iterator[tuple[Site, Misuse]]:
        """Yield each array that has no certain place, or would overlap another."""
        followers: dict[_Array | None, list[_Array]] = defaultdict(list)
        for array, before in self._before.items():
            if isinstance(before, Misuse):
                yield array.site, before.named(array.name)
                continue
            for rival in (a for a in followers[before] if not array.takes_turns_with(a)):
                problem = f"{Misuse.ARRAY} would overlap `{rival.name}` in dynamic shared memory"
                found = Misuse(problem, f"place it with after={rival.name}")
                yield array.reach[-1], found.named(array.name)
            followers[before].append(array)

    def known_bytes(self) -> int:
        """Return how much memory those arrays need whose shapes and places are constant."""
        return max(filter(None, map(self._end, self._arrays)), default=0)

    def _end(self, array: _Array) -> int | None:
        if isinstance(before := self._before[array], Misuse):
            return None
        start = 0 if before is None else self._end(before)
        if start is None or array.nbytes is None:
            return None
        return start + -start % WIDEST + array.nbytes

    def _routes(self, function: Procedure, calls: tuple[Site, ...]) -> Iterator[tuple[Site, ...]]:
        if function is self._program.entry:
            yield calls
        for call in self._program.callers[function]:
            if call not in calls and _may_run(call):
                yield from self._routes(call.function, (*calls, call))

    def _returns(self, site: Site, calls: tuple[Site, ...]) -> int:
        for depth, call in enumerate(calls):
            result = call.statement.target if expression(call.statement, "call") else None
            parts = range(len(call.function.memory(result)) if result else 0)
            results = (Value(call.function, result, part, calls[depth + 1 :]) for part in parts)
            route = calls[: depth + 1]
            if not any(
                step.site == site and value.calls[: len(route)] == route[: len(value.calls)]
                for start in results
                for value, step in self._arisings(start)
            ):
                return depth
        return len(calls)

    def _arisings(self, start: Value) -> list[tuple[Value, Step]]:
        behind = (value for value, _ in trace(self._program, start))
        return [
            (v, step) for v in behind for step in steps(self._program, v) if _may_run(step.site)
        ]

    def _predecessor(self, array: _Array) -> _Array | Misuse | None:
        def refusal(what: str) -> Misuse:
            return Misuse(f"cannot place {Misuse.ARRAY} after {what}", _WHOLE)

        function, call = array.site.function, array.site.statement.value
        if call.vararg:
            return _SPREAD
        if (after := argument(call, 2, "after")) is None or not function.memory(after):
            return None
        arisings = self._arisings(Value(function, after, calls=array.calls))
        origins: set[_Array] = set()
        for value, step in arisings:
            if step.source is None:
                # A value forgets the outermost calls of a long route.
                known = (step.site, value.calls)
                alike = {a for a in self._arrays if (a.site, a.calls[: len(value.calls)]) == known}
                if not alike:
                    return refusal(f"`{_Array(*known).name}`, which is not dynamic")
                origins |= alike
        if (
            len(origins) != 1
            or array in origins
            or isinstance(function.type(after), types.Optional)
        ):
            return refusal("an array that varies")
        (origin,) = origins
        return refusal(f"part of `{origin.name}`") if any(_cuts(s) for _, s in arisings) else origin


def _may_run(site: Site) -> bool:
    return branches.counts(site.function, site.statement)


def _cuts(step: Step) -> bool:
    if not (node := expression(step.site.statement, "getitem", "static_getitem", "iternext")):
        return False
    owner = step.site.function.type(node.value)
    return isinstance(getattr(owner, "array_type", owner), types.Array)
