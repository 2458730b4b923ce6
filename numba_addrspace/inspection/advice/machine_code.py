"""What the rules may know of one build of a kernel."""

import functools
import math
from collections.abc import Iterable
from typing import Any

from numba_addrspace._numba.library import target_of, with_register_limit
from numba_addrspace.compiler.dispatch.launches import KernelLaunch
from numba_addrspace.compiler.dispatch.typed_kernel import TypedKernel
from numba_addrspace.compiler.kernels import max_threads_of
from numba_addrspace.inspection.attribution import SASS, Attributed, Attribution
from numba_addrspace.inspection.resources import ResourceUsage, assemble, resources
from numba_addrspace.inspection.sass import loop_depths
from numba_addrspace.lowering.link.relocation import relocation_of
from numba_addrspace.types import Location
from numba_addrspace.types.occupancy import Occupancy, occupancy

_TRIPS, _DEEPEST = 8, 3  # a guess at a loop's, and the nesting beyond which it would be absurd


class MachineCode:
    """A compiled `kernel`, and the same with its modules. Use it while targeting its GPU."""

    def __init__(self, kernel: Any, source: Any, launch: KernelLaunch | None) -> None:
        self._block = launch and math.prod(launch.block)
        self.kernel, self.cc = kernel, target_of(kernel.library)
        self.attribution = Attribution(kernel.library, source.library)
        self.program = self.attribution.program
        self.accesses = self.attribution.accesses(SASS)
        used, self.warnings = assemble(kernel.library)
        moved = relocation_of(source.library).nbytes
        self.resources = used._replace(shared_bytes=used.shared_bytes + moved)
        self.dynamic_bytes = kernel.needs.dynamic_bytes if isinstance(kernel, TypedKernel) else 0
        self.dynamic_bytes = max(self.dynamic_bytes, launch.shared_bytes if launch else 0)

    @property
    def definition(self) -> Location:
        """The first line of the kernel."""
        loc = self.program.entry.func_ir.loc
        return Location(loc.filename, loc.line)

    @functools.cached_property
    def instructions(self) -> list[Attributed]:
        """Those of the SASS."""
        return self.attribution.instructions(SASS)

    @functools.cached_property
    def _depths(self) -> list[int]:
        return loop_depths(self.attribution.code(SASS))

    def executions(self, instructions: Iterable[Attributed]) -> int:
        """Guess how many of these a thread runs, from the loops that they are in."""
        depths = (self._depths[each.instruction.row] for each in instructions)
        return sum(_TRIPS ** min(depth, _DEEPEST) for depth in depths)

    @property
    def threads(self) -> int | None:
        """The block of the launch or of this variant, or else the largest that is declared."""
        if self._block:
            return self._block
        premises = getattr(self.kernel, "premises", None)
        sizes = [premises.ranges.get(f"ntid.{axis}") if premises else None for axis in "xyz"]
        exact = [size.low for size in sizes if size and size.low == size.high]
        return math.prod(exact) if len(exact) == len(sizes) else max_threads_of(self.kernel)

    def occupancy(self, threads: int, asked: int = 0) -> Occupancy:
        """Return that of a launch that has `asked` for so much dynamic shared memory."""
        used, dynamic = self.resources, max(asked, self.dynamic_bytes)
        return occupancy(self.cc, used.registers, used.shared_bytes, threads, dynamic)

    def with_registers(self, limit: int) -> ResourceUsage:
        """Return what the kernel would take with `max_registers=limit`."""
        return resources(with_register_limit(self.kernel.library, limit))
