"""Sending launches to the emulator."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing.util
import os
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from numba_addrspace.compiler import target
from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.emulator import MAX_STEPS, new_emulator
from numba_addrspace.inspection.run_report import RunReport
from numba_addrspace.runtime.backend import emulation
from numba_addrspace.runtime.backend.functions import print_announcement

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
    _wrap_numba_cuda()
    with target.targeting(cc), launches.using(emulator=emulator):
        try:
            yield Run(emulator)
        except BaseException as error:
            for text, _ in emulator.posted:
                error.add_note(f"Before this, a kernel raised an exception: {text}")
            raise
    emulator.raise_posted()


def emulate_process(
    *, checks: bool | Collection[str] = True, max_steps: int = MAX_STEPS, seed: int = 0
) -> Emulator:
    """From now on, all threads' kernels run on an emulated H100, and so do those of a fork.

    It never starts the driver, so a program does the same on any machine. Exceptions that nothing
    has waited for are printed at exit, as they are on a GPU.
    """
    emulator = new_emulator(checks, max_steps, seed)
    _wrap_numba_cuda()
    target.target_everywhere(target.HOPPER)
    launches.use_everywhere(launches.Backend(emulator))

    os.register_at_fork(after_in_child=lambda: emulator.posted.clear())  # they are the parent's
    _print_posted_at_exit(emulator)
    multiprocessing.util.register_after_fork(emulator, _print_posted_at_exit)
    return emulator


def _wrap_numba_cuda() -> None:
    emulation()
    launches.include_plain_kernels()


def _print_posted_at_exit(emulator: Emulator) -> None:
    """The forks of `multiprocessing` skip `atexit`, and its own finalizers run in any process."""
    announce = functools.partial(print_announcement, emulator.raise_posted)
    multiprocessing.util.Finalize(None, announce, exitpriority=-1)
