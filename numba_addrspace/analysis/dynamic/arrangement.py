"""Which array from `nas.shared.dynamic` is placed after which."""

import functools
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from numba import types

from numba_addrspace.analysis.constants import UNKNOWN
from numba_addrspace.analysis.dynamic.iterations import may_vary, outlives
from numba_addrspace.analysis.dynamic.origins import (
    DynamicArray,
    LiveCode,
    Origin,
    PassedArray,
    result_name,
    scopes,
)
from numba_addrspace.analysis.flow import Value
from numba_addrspace.analysis.program import Procedure, Program, Site
from numba_addrspace.analysis.statements import argument
from numba_addrspace.device import shared
from numba_addrspace.types import Misuse
from numba_addrspace.types.alignment import itemsize
from numba_addrspace.types.hardware import VECTOR_BYTES

_SPREAD = Misuse("nas.shared.dynamic cannot take *args", "pass its arguments one by one")
_REPEATED = Misuse(
    f"{Misuse.ARRAY} would overlap the array that this line gave in an earlier iteration, "
    "which is still in use",
    "make two arrays ahead of the loop, one after the other, and swap them in it",
)

Fault = tuple[Site, Misuse]
# What an array lies behind: another, one of some parameters, or for None nothing.
Anchor = DynamicArray | frozenset[Origin] | None


class _Placed(NamedTuple):
    after: Anchor
    nbytes: int | None  # if the shape is constant


class Arrangement:
    """A program's dynamic arrays, each with the one that it lies behind."""

    def __init__(self, program: Program) -> None:
        calls = (called for function in program.functions for _, called in function.calls)
        self._scopes = scopes(program) if any(c is shared.dynamic for c in calls) else []
        self._layouts: dict[LiveCode, _CallLayout] = {}

    def faults(self) -> Iterator[Fault]:
        """Yield each array that has no certain place, or would overlap another."""
        for layout in self._each_layout():
            yield from layout.faults

    def known_bytes(self) -> int:
        """Return how much memory those arrays need whose shapes and places are constant."""
        ends: dict[Anchor, int] = {None: 0}
        for layout in deque(self._each_layout(), maxlen=1):
            for array, (after, nbytes) in layout.arrays.items():
                if after in ends and nbytes is not None:
                    ends[array] = ends[after] + -ends[after] % VECTOR_BYTES + nbytes
        return max(ends.values())

    def _each_layout(self) -> Iterator["_CallLayout"]:
        """One at a time, since arrays that clash may double with each caller."""
        for scope in self._scopes:
            self._layouts[scope] = _CallLayout(scope, self._layouts)
            yield self._layouts[scope]


class _CallLayout:
    """The arrays of one call of a function, each listed behind the one that it follows."""

    def __init__(self, scope: LiveCode, layouts: dict[LiveCode, "_CallLayout"]) -> None:
        self._scope = scope
        self.faults: list[Fault] = []
        self.arrays: dict[DynamicArray, _Placed] = {}
        self._followers: dict[Anchor, dict[DynamicArray, int | None]] = defaultdict(dict)
        for site in scope.allocations:
            self._add_own(site)
        for call, callees in scope.callees.items():
            for callee in callees:
                self._add_callees(call, layouts[callee].arrays)
        self._merge()
        self._check_loops()

    def _add_own(self, site: Site) -> None:
        function, call, array = site.function, site.statement.value, DynamicArray((site,))
        if call.vararg:
            self.faults.append((site, _SPREAD))
        elif (after := argument(call, 2, "after")) is None or not function.memory(after):
            self._followers[None][array] = _nbytes(site)
        elif isinstance(function.type(after), types.Optional):
            self._refuse(array, "an array that varies")
        else:
            self._place(array, self._scope.origins(Value(function, after)), _nbytes(site))

    def _add_callees(self, call: Site, arrays: dict[DynamicArray, _Placed]) -> None:
        scope = self._scope
        returned = {o.source for v in scope.results(call) for o in scope.assigned(call, v)}

        def as_ours(array: DynamicArray) -> DynamicArray:
            held = array.through(call, is_returned=True)
            return held if held in returned else array.through(call, is_returned=False)

        for array, (after, nbytes) in arrays.items():
            if isinstance(after, frozenset):
                self._place(as_ours(array), frozenset(self._passed(call, after)), nbytes)
            else:
                self._followers[after and as_ours(after)][as_ours(array)] = nbytes

    def _passed(self, call: Site, parameters: Iterable[Origin]) -> Iterator[Origin]:
        for parameter, is_cut in parameters:
            assert isinstance(parameter, PassedArray)
            given = self._scope.passed(call, parameter)
            origins = self._scope.origins(given) if isinstance(given, Value) else [Origin(given)]
            yield from (Origin(origin.source, origin.is_cut or is_cut) for origin in origins)

    def _place(self, array: DynamicArray, origins: frozenset[Origin], nbytes: int | None) -> None:
        sources = {origin.source for origin in origins}
        if others := sorted(result_name(s) for s in sources if isinstance(s, Site)):
            self._refuse(array, f"`{others[0]}`, which is not dynamic")
        elif not (after := next((s for s in sources if isinstance(s, DynamicArray)), None)):
            if origins:  # there are none in the result of a recursion that is not followed
                self._followers[origins][array] = nbytes
        elif len(sources) > 1 or after == array:
            self._refuse(array, "an array that varies")
        elif any(origin.is_cut for origin in origins):
            self._refuse(array, f"part of `{after.name}`")
        else:
            self._followers[after][array] = nbytes

    def _refuse(self, array: DynamicArray, what: str) -> None:
        fix = "give `after` the whole of one array from nas.shared.dynamic"
        found = Misuse(f"cannot place {Misuse.ARRAY} after {what}", fix)
        self.faults.append((array.route[0], found.named(array.name)))

    def _merge(self) -> None:
        """Fill in `arrays`, with one for all those that take turns at a place."""
        pending: deque[list[Anchor]] = deque(
            [anchor] for anchor in self._followers if not isinstance(anchor, DynamicArray)
        )
        while pending:
            anchors = pending.popleft()
            sizes = {a: n for anchor in anchors for a, n in self._followers[anchor].items()}
            for group in self._groups(sizes):
                known = [nbytes for array in group if (nbytes := sizes[array]) is not None]
                self.arrays[group[0]] = _Placed(anchors[0], max(known, default=None))
                pending.append([*group])

    def _check_loops(self) -> None:
        """An array must not be in use once it, or one ahead that can grow, has been made again."""
        scope = self._scope
        for site in (*scope.allocations, *scope.callees):
            if outlives(scope, site, site):
                self.faults.append((site, _REPEATED.named(result_name(site))))

        # Up to each array, by line.
        growing: dict[Anchor, dict[Site, DynamicArray]] = defaultdict(dict)
        for array, (after, nbytes) in self.arrays.items():
            site, growing[array] = array.route[-1], growing[after]
            for line, ahead in growing[after].items():
                if line != site and not array.is_scratch and outlives(scope, site, line):
                    problem = f"{Misuse.ARRAY} is kept while a loop resizes `{ahead.name}`"
                    found = Misuse(f"{problem}, ahead of it", "place the array that is kept first")
                    self.faults.append((site, found.named(array.name)))
            if nbytes is None and may_vary(scope, site):
                growing[array] = growing[after] | {site: array}

    def _groups(self, arrays: Iterable[DynamicArray]) -> list[list[DynamicArray]]:
        """Group arrays that start at one address by their turns. Each further group is a fault."""
        groups: list[list[DynamicArray]] = []
        for array in arrays:
            # A group's last array is the one that may be of the same call.
            if own := next((g for g in groups if self._take_turns(g[-1], array)), None):
                own.append(array)
                continue
            for rival, *_ in groups:
                problem = f"{Misuse.ARRAY} would overlap `{rival.name}` in dynamic shared memory"
                found = Misuse(problem, f"place it with after={rival.name}")
                self.faults.append((array.reach[-1], found.named(array.name)))
            groups.append([array])
        return groups

    def _take_turns(self, one: DynamicArray, other: DynamicArray) -> bool:
        """Tell whether both are one helper's scratch array, in calls that are not nested."""
        if not (one.is_scratch and other.is_scratch and one.returns == other.returns):
            return False
        keepers = one.reach[-1].function, other.reach[-1].function
        calls = functools.partial(_calls, self._scope.program)
        if one.route[-1] == other.route[-1] and (calls(*keepers) or calls(*keepers[::-1])):
            return False
        return all(
            a == b or (a.function is not b.function and a.statement.loc == b.statement.loc)
            for a, b in zip(one.reach, other.reach, strict=True)
        )


def _calls(program: Program, outer: Procedure, inner: Procedure) -> bool:
    """Tell whether `inner` may run within a call of `outer`."""
    pending, above = [inner], set[Procedure]()
    while pending:
        callers = {site.function for site in program.callers[pending.pop()]} - above
        above |= callers
        pending += callers
    return outer in above


def _nbytes(site: Site) -> int | None:
    function, statement = site.function, site.statement
    if (shape := function.value(argument(statement.value, 0, "shape"))) is UNKNOWN:
        return None
    extents = shape if isinstance(shape, tuple) else [shape]
    return math.prod(map(int, extents)) * itemsize(function.type(statement.target).dtype)
