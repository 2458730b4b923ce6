"""Which calls of a graph have to wait for which, going by the memory that they touch."""

from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from numba_addrspace.runtime.views import View

T = TypeVar("T")
Spans = Sequence[tuple[int, int]]


class Footprint(NamedTuple):
    """The addresses between which a call reads, and writes."""

    reads: Spans
    writes: Spans

    @staticmethod
    def of(reads: Iterable[View], writes: Iterable[View]) -> "Footprint":
        """Views that interleave count as overlapping, which only costs time."""
        return Footprint(*([v.bounds() for v in views if v.size] for views in (reads, writes)))

    def conflicts(self, other: "Footprint") -> bool:
        """Tell whether the order of the two matters."""
        return _meet(self.writes, [*other.reads, *other.writes]) or _meet(self.reads, other.writes)


def _meet(ours: Spans, theirs: Spans) -> bool:
    return any(low < end and start < high for low, high in ours for start, end in theirs)


class _Added(NamedTuple, Generic[T]):
    footprint: Footprint
    nodes: Sequence[T]  # that end it
    ancestors: int  # a bit for each call that it follows, directly or not


class Dependencies(Generic[T]):
    """Calls that all follow the nodes `start`. No edge is given that others imply."""

    def __init__(self, start: Sequence[T]) -> None:
        self._start, self._calls = start, list[_Added[T]]()

    def __len__(self) -> int:
        return len(self._calls)

    def before(self, footprint: Footprint | None) -> list[T]:
        """Return the nodes that a new call must follow. With no footprint, it follows all."""
        return self._find(footprint)[0]

    def add(self, footprint: Footprint, nodes: Sequence[T]) -> None:
        """Note a call that follows what `before` gave, and ends in `nodes`."""
        self._calls.append(_Added(footprint, nodes, self._find(footprint)[1]))

    def _find(self, footprint: Footprint | None) -> tuple[list[T], int]:
        nodes, ancestors = list[T](), 0
        for n, call in reversed(list(enumerate(self._calls))):
            if not ancestors >> n & 1 and (not footprint or footprint.conflicts(call.footprint)):
                nodes += call.nodes
                ancestors |= call.ancestors | 1 << n
        return nodes or list(self._start), ancestors
