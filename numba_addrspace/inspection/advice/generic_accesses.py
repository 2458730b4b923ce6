"""Accesses whose address space the GPU has to work out each time."""

from collections import defaultdict
from collections.abc import Iterator

from numba_addrspace.compiler.diagnostics.wording import counted
from numba_addrspace.inspection.advice.findings import Finding, finding, on_lines
from numba_addrspace.inspection.advice.machine_code import MachineCode
from numba_addrspace.types import Location

_COST = 4  # in plain instructions: a 64-bit address, and a longer wait


def generic_accesses(code: MachineCode) -> Iterator[Finding]:
    """Yield one for each cause. An access that no array is to blame for has no fix."""
    causes = defaultdict(list)
    for access in code.accesses:
        if access.why and access.fix and access.file and access.line:
            # One decorator mends all of a plain function, however many arrays it loses.
            is_typed = code.program.entry.specialisation.typed
            cause = access.why.partition(" because ")[2] if is_typed else ""
            causes[access.fix, cause].append((Location(access.file, access.line), access.why))

    generic = [
        each for each in code.instructions if each.instruction.family in ("LD", "ST", "ATOM")
    ]
    for (fix, _), found in causes.items():
        (place, why), places = min(found), {place for place, _ in found}
        count = counted(len(found), "instruction")
        cost = _COST * code.executions(each for each in generic if each.place in places)
        yield finding("generic", place, cost, f"{why}: {count}{on_lines(places, place)}", fix)
