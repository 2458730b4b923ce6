"""The launches of one emulation."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from numba_addrspace.compiler.dispatch.exceptions import Posted, announce
from numba_addrspace.compiler.dispatch.launches import KernelLaunch
from numba_addrspace.emulator.counts import Requests
from numba_addrspace.emulator.executable import Executable
from numba_addrspace.emulator.execution import Execution
from numba_addrspace.emulator.listing import Listing
from numba_addrspace.emulator.machine.state import OPERATIONS, AccessKind, Pause
from numba_addrspace.emulator.translate import translate
from numba_addrspace.types import AddressSpace, EmulationError

_programs: WeakKeyDictionary[Any, Executable] = WeakKeyDictionary()


class Emulator:
    """Runs launches, and keeps their counts and the exceptions that they have posted."""

    def __init__(self, checks: frozenset[str], max_steps: int, seed: int) -> None:
        self._checks = sum(1 << Pause[check.upper()] for check in checks)
        self._max_steps, self._seed = max_steps, seed
        self._totals: dict[Any, Requests] = {}
        self.posted: dict[Posted, None] = {}

    def counts(self) -> tuple[Requests, ...]:
        """Return those of all the launches that have finished so far."""
        return tuple(self._totals.values())

    def raise_posted(self) -> None:
        posted, self.posted = self.posted, {}
        announce(list(posted))

    def launch(self, launch: KernelLaunch) -> None:
        if (program := _programs.get(kernel := launch.kernel)) is None:
            listing = kernel if isinstance(kernel, Listing) else translate(kernel)
            program = _programs[kernel] = Executable(listing)
        execution = Execution(launch, program, self.posted)
        try:
            tallies = execution.run(self._checks, self._max_steps)
        except EmulationError:  # a thread that raises ends there, and others may trip over that
            self.raise_posted()
            raise

        for line, access in np.argwhere(tallies["requests"]):
            op = OPERATIONS[AccessKind(access)].name.lower()
            key = program.name, program.lines[int(line)], op, AddressSpace.SHARED, None, 4
            requests, conflicts, ways = tallies[line, access].tolist()
            old = self._totals.get(key, Requests(*key, 0, 0, 0, 0, ()))
            totals = old.transactions + requests + conflicts, old.fewest + requests
            self._totals[key] = Requests(
                *key, old.requests + requests, *totals, max(old.ways, ways), ()
            )
