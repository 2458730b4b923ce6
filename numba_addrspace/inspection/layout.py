"""What the terminal's table and the page both show, in the order that they show it."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numba_addrspace.inspection.advice import Advice
from numba_addrspace.inspection.attribution import Access
from numba_addrspace.inspection.resources import ResourceUsage
from numba_addrspace.lowering.core.specialisations import location_of
from numba_addrspace.types import AddressSpace, Location
from numba_addrspace.types.occupancy import Occupancy

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Column(NamedTuple):
    """One build of the kernel."""

    title: str
    accesses: Sequence[Access]
    resources: ResourceUsage
    occupancy: tuple[int, Occupancy] | None  # with the block's threads, where those are known
    advice: Sequence[Advice]


class Tally(NamedTuple):
    """Instructions of one kind on one line, and the number of the note that explains them."""

    times: int
    instruction: str
    space: AddressSpace
    description: str
    note: int | None


class Row(NamedTuple):
    line: int | None
    source: str
    cells: list[list[Tally]]  # one for each column


@dataclass
class Layout:
    kernel: str
    signature: str
    target: str
    language: str
    columns: Sequence[Column]
    functions: Sequence[Any]  # the Numba IR of each

    @property
    def advice(self) -> list[tuple[str, Sequence[Advice]]]:
        """That on each build, with the build's title if there are several."""
        is_alone = len(self.columns) == 1
        return [("" if is_alone else column.title, column.advice) for column in self.columns]

    @property
    def notes(self) -> list[tuple[str, str | None]]:
        """Each reason for a generic access, once, with its fix."""
        accesses = (a for column in self.columns for a in sorted(column.accesses, key=_place))
        return list(dict.fromkeys((access.why, access.fix) for access in accesses if access.why))

    def files(self, *, whole: bool) -> Iterator[tuple[str, list[Row]]]:
        """Yield each file's lines that have accesses, or the `whole` of the functions that do."""
        numbers = {note: number for number, note in enumerate(self.notes, 1)}
        counts: dict[Location, list[Counter[Access]]] = defaultdict(
            lambda: [Counter() for _ in self.columns]
        )
        for index, column in enumerate(self.columns):
            for access in column.accesses:
                counts[_place(access)][index][access] += 1
        shown = set(counts) | (self._whole_functions(set(counts)) if whole else set())

        first = self.functions[0].loc.filename
        for file in sorted({place.file for place in shown}, key=lambda f: (f != first, not f, f)):
            places = sorted(place for place in shown if place.file == file)
            sources = [printable(place.source.expandtabs()) for place in places]
            margin = min((len(s) - len(s.lstrip()) for s in sources if s.strip()), default=0)
            rows = [
                Row(
                    place.line or None,
                    source[margin:],
                    [_groups(c, numbers) for c in counts[place]],
                )
                for place, source in zip(places, sources, strict=True)
            ]
            yield printable(file.removeprefix(os.getcwd() + os.sep)) or "no line", rows

    def _whole_functions(self, busy: set[Location]) -> set[Location]:
        lines = set()
        for function in self.functions:
            if start := location_of(function):
                last = max(line or 0 for _, _, line in function.func_id.code.co_lines())
                own = {Location(start.file, line) for line in range(start.line, last + 1)}
                lines |= own if own & busy or function is self.functions[0] else set()
        return lines

    def totals(self) -> Iterator[tuple[str, list[str]]]:
        """Yield a label, and a figure for each column."""
        for space in AddressSpace:
            counts = [sum(a.space is space for a in column.accesses) for column in self.columns]
            if any(counts) or space is AddressSpace.GENERIC:
                yield f"{space.name.lower()} accesses", list(map(str, counts))
        used = [column.resources for column in self.columns]
        yield "registers", [str(r.registers) for r in used]
        yield "static shared bytes", [str(r.shared_bytes) for r in used]
        yield "local bytes", [str(r.local_bytes) for r in used]
        yield (
            "spill bytes, stored / loaded",
            [f"{r.spill_store_bytes} / {r.spill_load_bytes}" for r in used],
        )
        if any(column.occupancy for column in self.columns):
            yield (
                "occupancy",
                [_occupancy(*c.occupancy) if c.occupancy else "" for c in self.columns],
            )


class Grid(NamedTuple):
    """A plain table of a run. Each row has some words, some figures, and a line of source."""

    title: str
    words: Sequence[str]  # these two are headings
    figures: Sequence[str]
    rows: Sequence[Sequence[str]]


def _occupancy(threads: int, found: Occupancy) -> str:
    return f"{found.fraction:.0%}: {found.blocks} x {threads} threads, limited by {found.limit}"


def printable(text: str) -> str:
    """Return a user's text without the characters that a terminal would obey."""
    return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text)


def _place(access: Access) -> Location:
    return Location(access.file or "", access.line or 0)


def _groups(counts: Counter[Access], numbers: dict[tuple[str, str | None], int]) -> list[Tally]:
    return [
        Tally(
            times,
            access.instruction,
            access.space,
            f"{access.space.name.lower()} {access.op}, {access.width} B",
            numbers.get((access.why or "", access.fix)),
        )
        for access, times in counts.items()
    ]
