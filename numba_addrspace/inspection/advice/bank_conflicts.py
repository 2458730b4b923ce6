"""Requests to shared memory whose lanes queue for a bank, and the padding that would end that.

A padding is tried on the worst request of every line that uses the array, since one that spreads a
column over the banks may make two rows collide.
"""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from numba_addrspace.emulator.counts import Requests
from numba_addrspace.emulator.listing import Line
from numba_addrspace.inspection.advice.findings import Finding, also_on, finding, lines
from numba_addrspace.inspection.advice.patterns import (
    ACCESS_OF,
    by_array,
    fills_a_vector,
    matters,
    pattern_of,
    place_of,
    waste,
)
from numba_addrspace.types import Location
from numba_addrspace.types.hardware import BANK_BYTES, BANKS, WARP_SIZE

_ROUND = BANKS * BANK_BYTES  # the bytes after which the banks come round again
_CONFLICTED = 1.5  # times the fewest passes
_NEIGHBOURS = "give neighbouring threads neighbouring elements"


class _Padding(NamedTuple):
    """A gap of `nbytes` after each `period`, which is a row or some part of a flat array."""

    period: int
    nbytes: int

    def passes(self, requests: Requests) -> list[int]:
        """Return those of the worst request, for each group of lanes that is served together."""
        together = _ROUND // max(requests.width, BANK_BYTES)
        found = []
        for first in range(0, WARP_SIZE, together):
            offsets = (
                each for each in requests.worst[first : first + together] if each is not None
            )
            words = {(each + each // self.period * self.nbytes) // BANK_BYTES for each in offsets}
            found.append(max(Counter(word % BANKS for word in words).values(), default=0))
        return found

    def ways(self, every: Sequence[Requests]) -> int:
        return max(max(self.passes(each)) for each in every)

    def cost(self, every: Sequence[Requests]) -> int:
        return sum(each.requests * sum(self.passes(each)) for each in every)


_NONE = _Padding(1, 0)


def bank_conflicts(every: Sequence[Requests]) -> Iterator[Finding]:
    """Yield one for each array on which a kernel, with these requests, has conflicts to mend."""
    for of_array in by_array(every):
        bad = [r for r in of_array if _is_conflicted(r) and not fills_a_vector(r, of_array)]
        if not (bad and matters(bad, every) and (fix := _fix(bad[0], of_array))):
            continue
        worst, place = bad[0], place_of(bad[0])
        message = (
            f"a warp's {ACCESS_OF[worst.op]} {_name(worst.array, place)} has {_ways(worst.ways)} "
            f"bank conflict, because its lanes are {pattern_of(worst).stride} bytes apart"
        )
        message += also_on(map(place_of, bad), place)
        yield finding("bank", place, waste(bad), message, fix)


def _is_conflicted(requests: Requests) -> bool:
    """No layout helps lanes that go where their data sends them."""
    is_slow = requests.transactions >= _CONFLICTED * requests.fewest
    return is_slow and pattern_of(requests).stride is not None


def _name(array: str | Line | None, place: Location) -> str:
    if not isinstance(array, Line):
        return "dynamic shared memory"
    where = lines([Location(array.file, array.line)], place.file)
    assigned = re.match(r"\s*(\w+)\s*=[^,]*\(", array.source)
    return f"`{assigned[1]}` of {where}" if assigned else f"the shared array of {where}"


def _fix(worst: Requests, every: Sequence[Requests]) -> str | None:
    """Return nothing for what is left of a conflict once the best padding is in."""
    shape, itemsize = worst.shape or (), worst.itemsize or worst.width
    unit = max(BANK_BYTES, itemsize, *(each.width for each in every))  # so that all stay aligned
    pattern = pattern_of(worst)
    if len(shape) >= 2:
        row = shape[-1] * itemsize
        paddings = (_Padding(row, n) for n in range(unit - row % unit, _ROUND + 1, unit))
        best = min(paddings, key=functools.partial(_Padding.cost, every=every))
        padded = (*shape[:-1], shape[-1] + best.nbytes // itemsize)
        if (ways := best.ways(every)) == 1:
            return f"declare it {padded}"
        if ways < worst.ways and _CONFLICTED * best.cost(every) <= _NONE.cost(every):
            return f"declare it {padded}, which leaves {_ways(ways)} conflict: no padding ends it"
    else:
        for period in sorted({_ROUND, max(pattern.stride or 0, _ROUND)}):
            if period % unit == 0 and _Padding(period, unit).ways(every) == 1:
                return f"{_NEIGHBOURS}, or {_skew(shape, period // itemsize, unit // itemsize)}"
    is_strided = pattern.nbytes == worst.width and pattern.pieces > 2
    return f"{_NEIGHBOURS}: no padding helps" if is_strided or worst.ways > 2 else None


def _skew(shape: tuple[int, ...], period: int, gap: int) -> str:
    if not shape:
        return f"leave a gap of {gap} after every {period} elements, as a longer row does"
    index = f"i + i // {period}" + f" * {gap}" * (gap > 1)
    size = shape[0] + (shape[0] - 1) // period * gap
    return f"declare it with {size} elements and put element `i` at `{index}`"


def _ways(count: int) -> str:
    return f"{'an' if count in (8, 11, 18) else 'a'} {count}-way"
