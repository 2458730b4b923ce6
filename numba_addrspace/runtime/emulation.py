"""Sending launches to the emulator."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from numba_addrspace.compiler import target
from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.emulator import MAX_STEPS, new_emulator
from numba_addrspace.inspection.run_report import RunReport
from numba_addrspace.lowering.core import unit

if TYPE_CHECKING:
    from numba_addrspace.emulator.run import Emulator


class Run:
    """What `emulate` yields."""

    def __init__(self, emulator: Emulator) -> None:
        self._emulator = emulator

    def report(self) -> RunReport:
        """Return what the launches that have finished so far asked of memory."""
        return RunReport(self._emulator.counts())


@contextlib.contextmanager
def emulate(
    *, checks: bool | Collection[str] = True, max_steps: int = MAX_STEPS, seed: int = 0
) -> Iterator[Run]:
    """Within the block, kernels that this thread launches run on the CPU.

    `checks` is True for all, False for none, or the names of those to make. A launch fails once
    its threads have taken `max_steps` loop iterations and calls with none of them finishing. Each
    `seed` gives a schedule of its own, which is the same on every run.
    """
    emulator, cc = new_emulator(checks, max_steps, seed), target.usable()
    from numba_addrspace.emulator import device

    launches.include_plain_kernels()
    with (
        target.targeting(cc),
        unit.setting(device.current, device.new_context(cc)),
        launches.using(emulator=emulator),
    ):
        try:
            yield Run(emulator)
        except BaseException as error:
            for text, _ in emulator.posted:
                error.add_note(f"Before this, a kernel raised an exception: {text}")
            raise
    emulator.raise_posted()
