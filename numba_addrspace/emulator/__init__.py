"""Running lowered kernels on the CPU. docs/internals.md follows a kernel through these modules."""

from __future__ import annotations

import contextlib
import functools
import importlib
import numbers
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from numba_addrspace._numba import compiler_lock
from numba_addrspace.compiler import target
from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.lowering.core import unit

if TYPE_CHECKING:
    from numba_addrspace.emulator.run import Run

CHECKS = ("space", "bounds", "alignment", "unwritten", "race", "barrier", "overflow", "overlap")


@contextlib.contextmanager
def emulate(*, checks: bool | Collection[str] = True, max_steps: int = 10**8) -> Iterator[Run]:
    """Within the block, kernels that this thread launches run on the CPU.

    `checks` is True for all, False for none, or the names of those to make. A launch fails once
    its threads have taken `max_steps` loop iterations and calls with none of them finishing.
    """
    chosen = _choose_checks(checks)
    if not isinstance(max_steps, numbers.Integral) or not 0 < int(max_steps) < 1 << 62:
        raise ValueError(f"max_steps must be a positive integer below 2**62, not {max_steps!r}")
    _import_machine()
    from numba_addrspace.emulator import device
    from numba_addrspace.emulator.run import Run

    run, cc = Run(chosen, max_steps), target.usable()
    launches.include_plain_kernels()
    with (
        target.targeting(cc),
        unit.setting(device.current, device.new_context(cc)),
        launches.using(emulator=run),
    ):
        try:
            yield run
        except BaseException as error:
            for text, _ in run._posted:
                error.add_note(f"Before this, a kernel raised an exception: {text}")
            raise
    run._raise_posted()


@functools.cache
def _import_machine() -> None:
    """This compiles it, or loads it from Numba's cache. The lock makes a fork wait for that."""
    with compiler_lock:
        for name in ("device", "run"):
            importlib.import_module(f"{__name__}.{name}")


def _choose_checks(checks: bool | Collection[str]) -> frozenset[str]:
    if isinstance(checks, bool):
        return frozenset(CHECKS if checks else ())
    if isinstance(checks, Collection) and all(check in CHECKS for check in checks):
        return frozenset(checks)
    raise ValueError(f"checks must be True, False or a set out of {CHECKS}, not {checks!r}")


__all__ = ["emulate"]
