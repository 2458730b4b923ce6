"""Shared-memory bank conflicts by source line."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from numba_addrspace.emulator.counts import Requests
from numba_addrspace.types import AddressSpace


class SharedAccesses(NamedTuple):
    """What the loads, the stores or the atomics of one line asked of shared memory."""

    file: str
    line: int
    op: str
    requests: int  # instructions, counted once for each warp
    conflicts: int  # the passes that those took beyond the fewest possible
    ways: int  # the most words that one of them asked of one bank


class RunReport:
    """What `report` returns. It prints as a table."""

    def __init__(self, counts: Sequence[Requests]) -> None:
        totals: dict[tuple[str, int, str], SharedAccesses] = {}
        for each in (each for each in counts if each.space is AddressSpace.SHARED):
            key = each.place.file, each.place.line, each.op
            old = totals.get(key, SharedAccesses(*key, 0, 0, 0))
            conflicts = old.conflicts + each.transactions - each.fewest
            totals[key] = SharedAccesses(
                *key, old.requests + each.requests, conflicts, max(old.ways, each.ways)
            )
        self.lines = tuple(sorted(totals.values()))
        # From the listings: a blob's files are not here, and others may have their names.
        self._sources = {each.place[:2]: each.place.source for each in counts}

    @property
    def conflicts(self) -> int:
        """The total over all lines."""
        return sum(line.conflicts for line in self.lines)

    def __str__(self) -> str:
        if not self.lines:
            return "No shared memory was accessed."
        places = [f"{Path(a.file).name}:{a.line}" for a in self.lines]
        row = f"{{:<{max(map(len, places))}}}  {{:<6}}  {{:>10}}  {{:>10}}  {{:>4}}  {{}}".format
        rows = [
            row(place, *a[2:], self._sources[a.file, a.line]).rstrip()
            for place, a in zip(places, self.lines, strict=True)
        ]
        return "\n".join([row("line", *SharedAccesses._fields[2:], "source"), *rows])
