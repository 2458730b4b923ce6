"""What `emulate` yields."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from numba_addrspace.compiler.dispatch.exceptions import Posted, announce
from numba_addrspace.compiler.dispatch.launches import KernelLaunch
from numba_addrspace.emulator.conflicts import BankReport, SharedAccesses
from numba_addrspace.emulator.executable import Executable
from numba_addrspace.emulator.execution import Execution
from numba_addrspace.emulator.listing import Listing
from numba_addrspace.emulator.machine.state import OPERATIONS, AccessKind, Pause
from numba_addrspace.emulator.translate import translate
from numba_addrspace.types import EmulationError

_programs: WeakKeyDictionary[Any, Executable] = WeakKeyDictionary()


class Run:
    """The launches of one `with` block."""

    def __init__(self, checks: frozenset[str], max_steps: int) -> None:
        self._checks = sum(1 << Pause[check.upper()] for check in checks)
        self._max_steps = max_steps
        self._totals: dict[tuple[str, int, str], SharedAccesses] = {}
        self._sources: dict[tuple[str, int], str] = {}
        self._posted: dict[Posted, None] = {}

    def report(self) -> BankReport:
        """Return the bank conflicts of all the launches that have finished so far."""
        return BankReport(tuple(sorted(self._totals.values())), self._sources)

    def _raise_posted(self) -> None:
        posted, self._posted = self._posted, {}
        announce(list(posted))

    def _launch(self, launch: KernelLaunch) -> None:
        if (program := _programs.get(kernel := launch.kernel)) is None:
            listing = kernel if isinstance(kernel, Listing) else translate(kernel)
            program = _programs[kernel] = Executable(listing)
        execution = Execution(launch, program, self._posted)
        try:
            tallies = execution.run(self._checks, self._max_steps)
        except EmulationError:  # a thread that raises ends there, and others may trip over that
            self._raise_posted()
            raise

        for line, access in np.argwhere(tallies["requests"]):
            place = program.lines[int(line)]
            self._sources[place.file, place.line] = place.source
            key = (place.file, place.line, OPERATIONS[AccessKind(access)].name.lower())
            requests, conflicts, ways = tallies[line, access].tolist()
            old = self._totals.get(key, SharedAccesses(*key, 0, 0, 0))
            totals = old.requests + requests, old.conflicts + conflicts, max(old.ways, ways)
            self._totals[key] = SharedAccesses(*key, *totals)
