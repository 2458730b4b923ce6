"""Shared-memory bank conflicts by source line."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class SharedAccesses(NamedTuple):
    """What the loads, the stores or the atomics of one line asked of shared memory."""

    file: str
    line: int
    op: str
    requests: int  # instructions, counted once for each warp
    conflicts: int  # the passes that those took beyond the fewest possible
    ways: int  # the most words that one of them asked of one bank


@dataclass(frozen=True)
class BankReport:
    """What `report` returns. It prints as a table."""

    lines: tuple[SharedAccesses, ...]
    # From the listings: a blob's files are not here, and others may have their names.
    _sources: Mapping[tuple[str, int], str] = field(repr=False, compare=False)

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
