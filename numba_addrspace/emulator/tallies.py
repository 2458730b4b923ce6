"""From the machine's tallies for a launch to the counts of a whole run."""

import math
import re
from typing import Any

import numpy as np

from numba_addrspace.compiler import concurrency
from numba_addrspace.emulator.counts import Requests
from numba_addrspace.emulator.execution import Execution
from numba_addrspace.emulator.listing import Line, Listing
from numba_addrspace.emulator.machine.state import OPERATIONS, AccessKind
from numba_addrspace.lowering.core.specialisations import location_of, specialisation_of
from numba_addrspace.types import AddressSpace

_lock = concurrency.Lock()


class Totals:
    """The sum of the launches so far. Several threads may add to it."""

    def __init__(self) -> None:
        self._sums: dict[tuple[Any, ...], tuple[int, Requests]] = {}  # with the waste of the worst

    def requests(self) -> tuple[Requests, ...]:
        with _lock():
            return tuple(requests for _, requests in self._sums.values())

    def add(self, execution: Execution, tallies: np.ndarray) -> None:
        with _lock():
            for tally in tallies:
                self._add(execution, tally)

    def _add(self, execution: Execution, tally: np.void) -> None:
        _, _, line, access, region, space, width, *counts, ways, waste, lanes = tally.item()[:-3]
        program, variable = execution.program, execution.program.variables.get(region)
        array: str | Line | None = None
        if variable and variable.line:
            array = program.lines[variable.line]
        elif name := re.search("`(.*)`", execution.names.get(region, "")):
            array = name[1]
        op = OPERATIONS[AccessKind(access)].name.lower()
        what = program.name, program.lines[line], op, AddressSpace(space), array, width

        key = *what, variable and variable.offset  # two arrays may come from one line
        if key not in self._sums:
            layout = _layout(execution.launch.kernel, array, variable.size) if variable else ()
            self._sums[key] = -1, Requests(*what, 0, 0, 0, 0, (), *layout)
        most, old = self._sums[key]
        offsets = enumerate(tally["worst"].tolist())
        worst = tuple(byte if lanes >> lane & 1 else None for lane, byte in offsets)
        self._sums[key] = (
            max(most, waste),
            old._replace(
                requests=old.requests + counts[0],
                transactions=old.transactions + counts[1],
                fewest=old.fewest + counts[2],
                adjacent=old.adjacent + int(tally["adjacent"]),
                ways=max(old.ways, ways),
                worst=worst if waste > most else old.worst,
            ),
        )


def _layout(kernel: Any, line: Any, nbytes: int) -> tuple[Any, ...]:
    """Return the shape and the item size of the static array from a line, if they are known."""
    modules = () if isinstance(kernel, Listing) or not line else kernel.library.modules
    for function in filter(None, map(specialisation_of, modules)):
        for statement, shape, itemsize in function.allocations:
            if location_of(statement) == line[:2] and 0 < math.prod(shape) * itemsize == nbytes:
                return shape, itemsize
    return ()
