"""The likely statement of an instruction that has lost its line.

LLVM drops the line of an instruction that it merges from two, or makes up, as when it fills a local
array with zeros. In a disassembly such an instruction seems to belong to its neighbour's line.
"""

import functools

from llvmlite import ir

from numba_addrspace._numba.pipeline import LOCAL_SYMBOL
from numba_addrspace.analysis.accesses import accesses_through
from numba_addrspace.analysis.program import Program, Site
from numba_addrspace.inspection.instruction import MemoryInstruction
from numba_addrspace.types import AddressSpace, space_of

GENERIC, LOCAL = AddressSpace.GENERIC, AddressSpace.LOCAL


class Strays:
    """Moves an access off a line that cannot have made it, to the nearest that can."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._nearest = functools.cache(self._find_nearest)

    def home(self, site: Site, instruction: MemoryInstruction) -> Site:
        """Return the site of `instruction`, which seems to be at `site`."""
        # Any line may spill, or hand a value over through a generic pointer.
        is_zero_fill = instruction.op == "store" and (
            instruction.operands.endswith("RZ") or site.position == 0  # where one with no line is
        )
        if instruction.space is GENERIC or (instruction.space is LOCAL and not is_zero_fill):
            return site
        return self._nearest(site, instruction.op, instruction.space)

    def _find_nearest(self, site: Site, op: str, space: AddressSpace) -> Site:
        own = [other for other in self._program.sites() if other.function is site.function]
        line = [other for other in own if other.location == site.location]
        if any(self._accesses(other, op, space) or _calls_library(other) for other in line):
            return site
        if space is LOCAL:
            makers = [other for other in own if _allocates(other)]
        else:
            makers = [other for other in own if self._accesses(other, op, space)]
        return min(makers, key=lambda maker: abs(maker.position - site.position), default=site)

    def _accesses(self, site: Site, op: str, space: AddressSpace) -> bool:
        return any(
            use.operation.name.lower() in (op, "atomic")
            and space_of(route[0].function.memory(use.variable)[use.part]).contains(space)
            for route, (use, _) in accesses_through(self._program, [site])
        )


def _calls_library(site: Site) -> bool:
    """Tell whether `site` calls C or PTX, such as `sin`, which has tables of its own."""
    calls = site.function.instructions.get(id(site.statement), [])
    callees = (call.callee for call in calls if isinstance(call, ir.CallInstr))
    return any(not getattr(callee, "name", "").startswith(("llvm.", "_ZN")) for callee in callees)


def _allocates(site: Site) -> bool:
    stores = site.function.instructions.get(id(site.statement), [])
    slots = (store.operands[1] for store in stores if isinstance(store, ir.StoreInstr))
    return any(getattr(slot, "name", "").startswith(LOCAL_SYMBOL) for slot in slots)
