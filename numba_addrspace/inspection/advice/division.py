"""Division of 64-bit integers. A GPU has no instruction for it, so ptxas calls a routine."""

import itertools
import operator
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from numba import types

from numba_addrspace._numba.library import is_debug_build
from numba_addrspace.analysis.constants import UNKNOWN
from numba_addrspace.analysis.program import Site
from numba_addrspace.compiler.diagnostics.wording import listed
from numba_addrspace.inspection.advice.findings import Finding, at_most, finding, on_lines
from numba_addrspace.inspection.advice.machine_code import MachineCode
from numba_addrspace.inspection.advice.quoting import quote, quote_value
from numba_addrspace.inspection.attribution import Attributed
from numba_addrspace.types import Location

_ROUTINE = re.compile(r"__cuda_sm\d+_(?:div|rem)_[su]64")
_SPELLINGS = {operator.floordiv: "{} // {}", operator.mod: "{} % {}", divmod: "divmod({}, {})"}
_COST = 40  # in plain instructions, between that of small operands and that of the whole routine
_BY_HAND = "work out the indices yourself, with no division"


class _Division(NamedTuple):
    place: Location
    text: str
    divisor: str
    fix: str

    def is_related(self, other: "_Division") -> bool:
        is_by_same = (self.place.file, self.divisor) == (other.place.file, other.divisor)
        return is_by_same or self.place == other.place


def divisions(code: MachineCode) -> Iterator[Finding]:
    """Yield one for each set of divisions that share lines or divisors."""
    calls = [each for each in code.instructions if _divides(each)]
    sites = code.program.sites() if calls else ()
    written = {site: division for site in sites if (division := _division_at(site))}
    found: dict[_Division, list[Attributed]] = defaultdict(list)
    for call in calls:
        # A debug build drops no division, but a function that it calls may have no lines.
        is_any = not call.place and is_debug_build(code.kernel.library)
        for each in written.values() if is_any else _behind(call, written):
            found[each].append(call)

    for same in _related(list(found)):
        first, texts = same[0], list(dict.fromkeys(each.text for each in same))
        message = (
            f"{listed(at_most(texts))}{on_lines((each.place for each in same), first.place)} "
            f"{'call' if len(texts) > 1 else 'calls'} a routine for 64-bit division, which a GPU "
            "has no instruction for"
        )
        cost = _COST * code.executions({call for each in same for call in found[each]})
        yield finding("division", first.place, cost, message, first.fix)


def _related(every: list[_Division]) -> list[list[_Division]]:
    """Group them so that none shares a line or a divisor with one in another group."""
    groups: list[list[_Division]] = []
    for each in every:
        linked = [g for g in groups if any(each.is_related(other) for other in g)]
        groups = [g for g in groups if g not in linked] + [[*itertools.chain(*linked), each]]
    return [sorted(group, key=lambda each: each.place) for group in groups]


def _divides(each: Attributed) -> bool:
    instruction = each.instruction
    return instruction.family == "CALL" and bool(_ROUTINE.search(instruction.operands))


def _behind(call: Attributed, written: dict[Site, _Division]) -> list[_Division]:
    """Return those on the line of a call. One that was hoisted out of a loop has lost its line."""
    if own := [division for division in written.values() if division.place == call.place]:
        return own
    if not (call.site and call.place):
        return []
    function, position = call.site

    def distance(site: Site) -> tuple[bool, bool, int]:
        return (
            site.function is not function,
            site.position < position,
            abs(site.position - position),
        )

    if written:
        return [written[min(written, key=distance)]]
    return [_Division(call.place, "an operation of Numba's own", str(call.place), _BY_HAND)]


def _division_at(site: Site) -> _Division | None:
    body, place = site.function, site.location
    function, operands = body.operation(site.statement)
    if not (place and operands):
        return None
    is_reshape = isinstance(function, str) and function == "array.reshape"
    if is_reshape and any(body.value(each) == -1 for each in operands):
        text = quote_value(body, site.statement)
        return _Division(place, f"`{text}`", text, "give every extent, in place of -1")

    held = [body.type(each) for each in operands]
    if not isinstance(held[-1], types.Integer) or body.value(operands[-1]) is not UNKNOWN:
        return None
    *quoted, divisor = (quote(body, operand) for operand in operands)
    if function is slice and len(operands) == 3:
        return _Division(place, f"the slice with step `{divisor}`", divisor, _BY_HAND)
    if function is range and len(operands) == 3:
        fix = "write the loop with `while`"
        if not body.specialisation.typed:
            fix = f"decorate `{body.name}` with @nas.jit, or {fix}"
        return _Division(place, f"the range with step `{divisor}`", divisor, fix)

    spelling = next((text for key, text in _SPELLINGS.items() if key is function), None)
    if not (spelling and isinstance(held[0], types.Integer)) or all(map(_is_narrow, held)):
        return None
    narrow = spelling.format(*(f"uint32({each})" for each in (*quoted, divisor)))
    fix = f"if neither is negative or past 32 bits, write `{narrow}`; or divide by a constant"
    if "%" in spelling:
        fix += "; or, to wrap an index once, add or subtract the divisor under an `if`"
    return _Division(place, f"`{quote_value(body, site.statement)}`", divisor, fix)


def _is_narrow(integer: types.Integer) -> bool:
    """Numba divides any integers in 64 bits, and LLVM takes that back only for unsigned ones."""
    return integer.bitwidth <= 32 and not integer.signed
