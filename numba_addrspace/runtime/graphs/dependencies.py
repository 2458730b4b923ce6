"""Which calls of a graph have to wait for which, going by the memory that they touch."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from numba_addrspace.runtime.abi.views import View

T = TypeVar("T")
Span = tuple[int, int]
Spans = Sequence[Span]


class Footprint(NamedTuple):
    """The addresses between which a call reads, and writes."""

    reads: Spans
    writes: Spans

    @staticmethod
    def of(reads: Iterable[View], writes: Iterable[View]) -> "Footprint":
        """Views that interleave count as overlapping, which only costs time."""
        return Footprint(*([v.bounds() for v in views if v.size] for views in (reads, writes)))


class _Users:
    """The calls that use each span of addresses."""

    def __init__(self) -> None:
        self._calls: dict[Span, list[int]] = {}
        # Sorted, and apart by the bits in their length, which bounds how early a match can start.
        self._spans: dict[int, list[Span]] = defaultdict(list)

    def add(self, spans: Spans, call: int) -> None:
        for span in spans:
            if span not in self._calls:
                bisect.insort(self._spans[_bits(span)], span)
            self._calls.setdefault(span, []).append(call)

    def of(self, spans: Spans) -> set[int]:
        """Return the calls that use any part of `spans`."""
        return {call for span in spans for met in self._meeting(span) for call in self._calls[met]}

    def forget_within(self, spans: Spans) -> None:
        for low, high in spans:
            for span in [s for s in self._meeting((low, high)) if low <= s[0] and s[1] <= high]:
                alike = self._spans[_bits(span)]
                del alike[bisect.bisect_left(alike, span)], self._calls[span]

    def _meeting(self, span: Span) -> Iterator[Span]:
        low, high = span
        for bits, alike in self._spans.items():
            first, end = (bisect.bisect_left(alike, (at,)) for at in (low - (1 << bits), high))
            yield from (other for other in alike[first:end] if low < other[1])


def _bits(span: Span) -> int:
    return (span[1] - span[0]).bit_length()


class _Added(NamedTuple, Generic[T]):
    nodes: Sequence[T]  # that end it
    ancestors: int  # a bit for each call that it follows, directly or not


class Dependencies(Generic[T]):
    """Calls that all follow the nodes `start`. No edge is given that others imply."""

    def __init__(self, start: Sequence[T]) -> None:
        self._start, self._calls = start, list[_Added[T]]()
        self._readers, self._writers = _Users(), _Users()
        self._ends: set[int] = set()  # the calls that no other follows

    def __len__(self) -> int:
        return len(self._calls)

    def before(self, footprint: Footprint | None) -> list[T]:
        """Return the nodes that a new call must follow. With no footprint, it follows all."""
        calls = self._parents(footprint)[0] if footprint else sorted(self._ends, reverse=True)
        return [node for n in calls for node in self._calls[n].nodes] or list(self._start)

    def add(self, footprint: Footprint, nodes: Sequence[T]) -> None:
        """Note a call that follows what `before` gave, and ends in `nodes`."""
        parents, ancestors = self._parents(footprint)
        call = len(self._calls)
        self._calls.append(_Added(nodes, ancestors))
        self._ends.difference_update(parents)
        self._ends.add(call)
        # Whatever uses this memory from now on follows this call, and so all its earlier users.
        self._readers.forget_within(footprint.writes)
        self._writers.forget_within(footprint.writes)
        self._readers.add(footprint.reads, call)
        self._writers.add(footprint.writes, call)

    def _conflicting(self, footprint: Footprint) -> set[int]:
        reads, writes = footprint
        return self._writers.of([*reads, *writes]) | self._readers.of(writes)

    def _parents(self, footprint: Footprint) -> tuple[list[int], int]:
        parents, ancestors = [], 0
        for n in sorted(self._conflicting(footprint), reverse=True):
            if not ancestors >> n & 1:
                parents.append(n)
                ancestors |= self._calls[n].ancestors | 1 << n
        return parents, ancestors
