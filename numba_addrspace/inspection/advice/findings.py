"""A piece of advice, and the order and the length of a list of them."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from numba_addrspace.compiler.diagnostics.wording import listed
from numba_addrspace.types import Location

FROM_RUNS = "uncoalesced", "bank"
KINDS = "generic", "float64", "division", "local", "spill", "ptxas", "occupancy", *FROM_RUNS
_MOST_OF_A_KIND = 4  # for one kernel
_MOST_NAMED = 6  # lines or expressions, in a message


@dataclasses.dataclass(frozen=True)
class Advice:
    """One cause of slowness: where it is, what it does, and how to remove it."""

    kind: str
    file: str
    line: int
    message: str
    fix: str

    @property
    def place(self) -> str:
        """The name of the file, and the line."""
        return f"{Path(self.file).name}:{self.line}"

    @property
    def sentence(self) -> str:
        """The message, with a capital."""
        return self.message if self.kind == "ptxas" else self.message[0].upper() + self.message[1:]

    def __str__(self) -> str:
        return f"{self.place}: {self.kind}: {self.message}. Fix: {self.fix}."


class Finding(NamedTuple):
    """Advice, and a guess at what its cause costs. That is good only for putting it in order."""

    cost: float
    advice: Advice


def finding(kind: str, place: Location, cost: float, message: str, fix: str) -> Finding:
    """Return one for a line."""
    return Finding(cost, Advice(kind, place.file, place.line, message, fix))


def worst_first(*kernels: Iterable[Finding]) -> tuple[Advice, ...]:
    """Return the advice on some kernels. Past a few of a kind, the rest are only pointed to."""
    kept: list[Finding] = []
    for findings in kernels:
        by_kind = defaultdict(list)
        for each in _in_order(findings):
            by_kind[each.advice.kind].append(each)
        for same in by_kind.values():
            *worst, (cost, last) = same[:_MOST_OF_A_KIND]
            if rest := [Location(a.file, a.line) for _, a in same[_MOST_OF_A_KIND:]]:
                more = f"{last.message}. There is more of this kind on {lines(rest, last.file)}"
                last = dataclasses.replace(last, message=more)
            kept += [*worst, Finding(cost, last)]
    return tuple(dict.fromkeys(advice for _, advice in _in_order(kept)))


def _in_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: (-each.cost, each.advice.file, each.advice.line))


def at_most(names: Sequence[str]) -> list[str]:
    """Return a few of them, and then how many more there are."""
    more = len(names) - _MOST_NAMED + 1
    return [*names[: _MOST_NAMED - 1], f"{more} others"] if more > 1 else list(names)


def lines(places: Iterable[Location], home: str) -> str:
    """Return `lines 3, 4 and helpers.py:9`, for a message about the file `home`."""
    ordered = sorted(set(places), key=lambda place: (place.file != home, place))
    names = [str(n) if file == home else f"{Path(file).name}:{n}" for file, n in ordered]
    return f"{'lines' if len(names) > 1 else 'line'} {listed(at_most(names))}"


def also_on(places: Iterable[Location], place: Location) -> str:
    """Return ` (also on line 4)`, for those that are not `place`, if there are any."""
    return f" (also on {lines(others, place.file)})" if (others := {*places} - {place}) else ""


def on_lines(places: Iterable[Location], place: Location) -> str:
    """Return ` on lines 3 and 4`, or nothing if that would only repeat `place`."""
    return "" if (found := set(places)) <= {place} else f" on {lines(found, place.file)}"
