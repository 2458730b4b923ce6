"""What an emulated run asked of memory, by source line: sectors, bank conflicts, and advice."""

import dataclasses
import functools
import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from numba_addrspace._numba import PACKAGE_FOLDER
from numba_addrspace.emulator.counts import Requests
from numba_addrspace.inspection import page
from numba_addrspace.inspection.advice.bank_conflicts import bank_conflicts
from numba_addrspace.inspection.advice.coalescing import uncoalesced
from numba_addrspace.inspection.advice.findings import Advice, Finding, worst_first
from numba_addrspace.inspection.advice.patterns import average, waste
from numba_addrspace.inspection.layout import Grid
from numba_addrspace.types import AddressSpace

Key = TypeVar("Key", bound=Hashable)
_RULES = {AddressSpace.GLOBAL: uncoalesced, AddressSpace.SHARED: bank_conflicts}


class SharedAccesses(NamedTuple):
    """What the loads, the stores or the atomics of one line asked of shared memory."""

    file: str
    line: int
    op: str
    requests: int  # instructions, counted once for each warp
    conflicts: int  # the passes that those took beyond the fewest possible
    ways: int  # the most words that one of them asked of one bank


class GlobalAccesses(NamedTuple):
    """What the loads, the stores or the atomics of one line asked of one global array."""

    file: str
    line: int
    op: str
    array: str  # the kernel's parameter, or nothing if it is none
    requests: int
    sectors: int  # of 32 bytes, counted once for each request
    fewest: int  # the sectors, had each request's bytes lain side by side

    @property
    def sectors_per_request(self) -> float:
        """It is 4 if each lane of a full warp takes the next `float32`, and 32 at the worst."""
        return self.sectors / self.requests


class RunReport:
    """What `report` returns. It shows as tables, in a terminal or a notebook."""

    def __init__(self, counts: Sequence[Requests]) -> None:
        self._counts = counts
        spaces = _grouped(counts, lambda each: each.space)
        shared = _grouped(spaces[AddressSpace.SHARED], lambda each: (*each.place[:2], each.op))
        self.lines = tuple(sorted(_of_shared(same) for same in shared.values()))
        arrays = _grouped(
            spaces[AddressSpace.GLOBAL], lambda each: (*each.place[:2], each.op, each.array)
        )
        self.global_lines = tuple(sorted(_of_global(same) for same in arrays.values()))

    @property
    def conflicts(self) -> int:
        """The total over all lines."""
        return sum(line.conflicts for line in self.lines)

    @functools.cached_property
    def advice(self) -> tuple[Advice, ...]:
        """The accesses that waste sectors or passes and can be mended, worst first."""
        # Our own lines are not for users to edit.
        users = (each for each in self._counts if not each.place.file.startswith(PACKAGE_FOLDER))
        kernels = _grouped(users, lambda each: each.kernel)
        return worst_first(*map(_findings, kernels.values()))

    def to_json(self) -> str:
        """Return all that the report holds."""
        data = {
            "advice": list(map(dataclasses.asdict, self.advice)),
            "conflicts": self.conflicts,
            "lines": [line._asdict() for line in self.lines],
            "global_lines": [line._asdict() for line in self.global_lines],
        }
        return json.dumps(data, indent=2)

    def to_html(self) -> str:
        """Return a page that needs no other file, and runs no script."""
        return page.document(page.of_run(self.advice, self._grids()))

    def _repr_html_(self) -> str:
        return page.fragment(page.of_run(self.advice, self._grids()))

    def __rich__(self) -> Any:
        # Here, so that a program that only launches kernels does not pay to import rich.
        from numba_addrspace.inspection.terminal import RunTables

        return RunTables(self.advice, self._grids())

    def __str__(self) -> str:
        is_empty = not (self.lines or self.global_lines)
        return "No shared memory was accessed." if is_empty else str(self.__rich__())

    def __repr__(self) -> str:
        return f"<RunReport: {self.conflicts} bank conflicts, {len(self.advice)} pieces of advice>"

    def _grids(self) -> list[Grid]:
        # From the listings: a blob's files are not here, and others may have their names.
        sources = {each.place[:2]: each.place.source.strip() for each in self._counts}

        def row(line: SharedAccesses | GlobalAccesses, *cells: object) -> list[str]:
            place = f"{Path(line.file).name}:{line.line}"
            return [place, line.op, *map(str, cells), sources[line.file, line.line]]

        sectors = [
            row(
                a,
                a.array,
                a.requests,
                average(a.sectors, a.requests),
                average(a.fewest, a.requests),
            )
            for a in self.global_lines
        ]
        conflicts = [row(a, a.requests, a.conflicts, a.ways) for a in self.lines]
        grids = [
            Grid(
                "Global memory",
                ("line", "op", "array"),
                ("requests", "sectors/request", "fewest"),
                sectors,
            ),
            Grid("Shared memory", ("line", "op"), ("requests", "conflicts", "ways"), conflicts),
        ]
        return [grid for grid in grids if grid.rows]


def _grouped(
    counts: Iterable[Requests], key: Callable[[Requests], Key]
) -> dict[Key, list[Requests]]:
    groups = defaultdict(list)
    for each in counts:
        groups[key(each)].append(each)
    return groups


def _findings(of_kernel: Sequence[Requests]) -> Iterator[Finding]:
    for space, rule in _RULES.items():
        yield from rule([each for each in of_kernel if each.space is space])


def _of_shared(same: Sequence[Requests]) -> SharedAccesses:
    (file, line, _), op = same[0].place, same[0].op
    requests, ways = sum(each.requests for each in same), max(each.ways for each in same)
    return SharedAccesses(file, line, op, requests, waste(same), ways)


def _of_global(same: Sequence[Requests]) -> GlobalAccesses:
    (file, line, _), op, array = same[0].place, same[0].op, same[0].array
    totals = map(
        sum, zip(*((each.requests, each.transactions, each.fewest) for each in same), strict=True)
    )
    return GlobalAccesses(file, line, op, array if isinstance(array, str) else "", *totals)
