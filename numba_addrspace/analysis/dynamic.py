"""Which array from `nas.shared.dynamic` is placed after which."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from numba import types

from numba_addrspace.analysis.constants import UNKNOWN
from numba_addrspace.analysis.flow import Step, Value, steps, trace
from numba_addrspace.analysis.program import Procedure, Program, Site
from numba_addrspace.analysis.statements import argument, expression
from numba_addrspace.device import shared
from numba_addrspace.types import Misuse
from numba_addrspace.types.alignment import WIDEST, itemsize

_WHOLE = "give `after` the whole of one array from nas.shared.dynamic"


class _Array(NamedTuple):
    """What a call to `dynamic` makes while `calls` are in progress, innermost first."""

    site: Site
    calls: tuple[Site, ...]

    @property
    def type(self) -> Any:
        return self.site.function.type(self.site.statement.target)

    @property
    def reach(self) -> list[Site]:
        """The call to `dynamic`, and each call that may return the array."""
        returning = itertools.takewhile(_returns_memory, self.calls)
        return [self.site, *returning]

    @property
    def name(self) -> str:
        return self.reach[-1].function.result_name(self.reach[-1].statement)

    @property
    def nbytes(self) -> int | None:
        """The size, if the shape is constant."""
        shape = self.site.function.value(argument(self.site.statement.value, 0, "shape"))
        if shape is UNKNOWN:
            return None
        extents = shape if isinstance(shape, tuple) else [shape]
        return math.prod(map(int, extents)) * itemsize(self.type.dtype)

    def is_same(self, other: "_Array") -> bool:
        """A helper's own scratch array is one, however often and in whichever form it runs."""
        return len(self.reach) == len(other.reach) and all(
            a == b or (a.function is not b.function and a.statement.loc == b.statement.loc)
            for a, b in zip(self.reach, other.reach, strict=True)
        )


class Arrangement:
    """A program's dynamic arrays, each with the one that it lies behind."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._arrays = [
            _Array(program.site_of(function, statement), calls)
            for function in program.functions
            for statement, called in function.calls
            if called is shared.dynamic
            for calls in self._routes(function, ())
        ]
        self._before = {array: self._predecessor(array) for array in self._arrays}

    def faults(self) -> Iterator[tuple[Site, Misuse]]:
        """Yield each array that has no certain place, or would overlap another."""
        followers: dict[_Array | None, _Array] = {}
        for array, before in self._before.items():
            if isinstance(before, Misuse):
                yield array.site, before.named(array.name)
            elif not array.is_same(rival := followers.setdefault(before, array)):
                problem = f"{Misuse.ARRAY} would overlap `{rival.name}` in dynamic shared memory"
                found = Misuse(problem, f"place it with after={rival.name}")
                yield array.reach[-1], found.named(array.name)

    def known_bytes(self) -> int:
        """Return how much memory those arrays need whose shapes and places are constant."""
        return max(filter(None, map(self._end, self._arrays)), default=0)

    def _end(self, array: _Array) -> int | None:
        before = self._before[array]
        start = self._end(before) if isinstance(before, _Array) else None if before else 0
        if start is None or array.nbytes is None:
            return None
        return start + -start % WIDEST + array.nbytes

    def _routes(self, function: Procedure, calls: tuple[Site, ...]) -> Iterator[tuple[Site, ...]]:
        if function is self._program.entry:
            yield calls
        for call in self._program.callers[function]:
            if call not in calls:
                yield from self._routes(call.function, (*calls, call))

    def _predecessor(self, array: _Array) -> _Array | Misuse | None:
        def refusal(what: str) -> Misuse:
            return Misuse(f"cannot place {Misuse.ARRAY} after {what}", _WHOLE)

        function, after = array.site.function, argument(array.site.statement.value, 2, "after")
        if after is None or not function.memory(after):
            return None
        behind = trace(self._program, Value(function, after, calls=array.calls))
        arisings = [(value, step) for value, _ in behind for step in steps(self._program, value)]
        origins: set[_Array] = set()
        for value, step in arisings:
            if step.source is None:
                # A value forgets the outermost calls of a long route.
                known = (step.site, value.calls)
                alike = {a for a in self._arrays if (a.site, a.calls[: len(value.calls)]) == known}
                if not alike:
                    return refusal(f"`{_Array(*known).name}`, which is not dynamic")
                origins |= alike
        if len(origins) != 1 or array in origins:
            return refusal("an array that varies")
        (origin,) = origins
        return refusal(f"part of `{origin.name}`") if any(_cuts(s) for _, s in arisings) else origin


def _returns_memory(call: Site) -> bool:
    return bool(expression(call.statement, "call") and call.function.memory(call.statement.target))


def _cuts(step: Step) -> bool:
    if not (node := expression(step.site.statement, "getitem", "static_getitem", "iternext")):
        return False
    owner = step.site.function.type(node.value)
    return isinstance(getattr(owner, "array_type", owner), types.Array)
