"""Facts about all that lies behind a value, worked out once for each value of a program.

To trace each access afresh would take the square of the kernel's length, or worse.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

from numba_addrspace.analysis.flow import Value

T = TypeVar("T")
Sources = Callable[[Value], Iterable[Value]]


class Summary(Generic[T]):
    """The least solution of `fact = combine(value, the facts of its sources)`, on demand."""

    def __init__(self, sources: Sources, combine: Callable[[Value, list[T]], T]) -> None:
        self._sources, self._combine = sources, combine
        self._facts: dict[Value, T] = {}

    def __call__(self, value: Value) -> T:
        if value not in self._facts:
            self._solve(self._unsolved(value))
        return self._facts[value]

    def _unsolved(self, start: Value) -> dict[Value, list[Value]]:
        """Return the new values behind `start`, each after its sources unless they form a loop."""
        entered: dict[Value, list[Value]] = {}
        finished, pending = {}, [(start, False)]
        while pending:
            value, is_finished = pending.pop()
            if is_finished:
                finished[value] = entered[value]
            elif value not in entered and value not in self._facts:
                entered[value] = list(self._sources(value))
                pending += [(value, True), *((source, False) for source in entered[value])]
        return finished

    def _solve(self, graph: dict[Value, list[Value]]) -> None:
        users = defaultdict(list)
        for value, sources in graph.items():
            for source in sources:
                users[source].append(value)
        pending, waiting = deque(graph), set(graph)
        while pending:
            waiting.remove(value := pending.popleft())
            known = [self._facts[source] for source in graph[value] if source in self._facts]
            fact = self._combine(value, known)
            if value not in self._facts or fact != self._facts[value]:
                self._facts[value] = fact
                again = [user for user in dict.fromkeys(users[value]) if user not in waiting]
                waiting.update(again)
                pending += again


def union(sources: Sources, own: Callable[[Value], Iterable[T]]) -> Summary[frozenset[T]]:
    """Gather what `own` gives for a value and for all behind it."""
    return Summary(sources, lambda value, known: frozenset(own(value)).union(*known))


class Match(NamedTuple):
    """A value that was looked for, `distance` steps behind the one asked about."""

    rank: int
    distance: int
    value: Value
    name: str | None  # of the first of the user's variables on the way forward from it


def nearest(sources: Sources, rank: Callable[[Value], int | None]) -> Summary[Match | None]:
    """Find the nearest value of the lowest rank. Those with no rank do not match."""

    def combine(value: Value, known: list[Match | None]) -> Match | None:
        matches = [match._replace(distance=match.distance + 1) for match in known if match]
        if (own := rank(value)) is not None:
            matches.append(Match(own, 0, value, None))
        best = min(matches, key=lambda match: (match.rank, match.distance), default=None)
        if best is None or best.name or value.function.is_numbas:
            return best
        return best._replace(name=value.function.own_name(value.variable))

    return Summary(sources, combine)
