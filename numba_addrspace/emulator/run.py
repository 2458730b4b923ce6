"""The launches of one emulation."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from numba_addrspace.compiler.dispatch.exceptions import announce
from numba_addrspace.compiler.dispatch.launches import KernelLaunch
from numba_addrspace.emulator.counts import Requests
from numba_addrspace.emulator.executable import Executable
from numba_addrspace.emulator.execution import Execution, Mailbox
from numba_addrspace.emulator.listing import Listing
from numba_addrspace.emulator.machine.state import Pause
from numba_addrspace.emulator.tallies import Totals
from numba_addrspace.emulator.translate import translate
from numba_addrspace.types import EmulationError, KernelError

_programs: WeakKeyDictionary[Any, Executable] = WeakKeyDictionary()


class Emulator:
    """Runs launches, and keeps their counts and the exceptions that they have posted."""

    def __init__(self, checks: frozenset[str], max_steps: int, seed: int) -> None:
        self._options = sum(1 << Pause[check.upper()] for check in checks), max_steps, seed
        self._totals = Totals()
        self.posted: Mailbox = {}
        # It is given each launch that finishes, with the counts of that one alone.
        self.watcher: Callable[[KernelLaunch, tuple[Requests, ...]], None] | None = None

    def counts(self) -> tuple[Requests, ...]:
        """Return those of all the launches that have finished so far."""
        return self._totals.requests()

    def raise_posted(self) -> None:
        """Raise what a GPU would, with the thread that it cannot name."""
        # In place: another thread's launch may be about to post.
        posted = {key: first for key in list(self.posted) if (first := self.posted.pop(key, None))}
        try:
            announce(list(posted))
        except KernelError as error:
            vars(error).update(vars(next(iter(posted.values()))))
            for first in posted.values():
                error.add_note(f"First raised {str(first).partition(chr(10))[2]}")
            raise

    def launch(self, launch: KernelLaunch) -> None:
        if (program := _programs.get(kernel := launch.kernel)) is None:
            listing = kernel if isinstance(kernel, Listing) else translate(kernel)
            program = _programs[kernel] = Executable(listing)
        execution = Execution(launch, program, self.posted)
        try:
            tallies = execution.run(*self._options)
        except EmulationError:  # a thread that raises ends there, and others may trip over that
            self.raise_posted()
            raise
        self._totals.add(execution, tallies)
        if self.watcher:
            (own := Totals()).add(execution, tallies)
            self.watcher(launch, own.requests())
