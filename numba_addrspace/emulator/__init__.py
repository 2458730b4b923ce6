"""Running lowered kernels on the CPU. docs/internals.md follows a kernel through these modules."""

from __future__ import annotations

import functools
import importlib
import numbers
from collections.abc import Collection
from typing import TYPE_CHECKING

from numba_addrspace._numba import compiler_lock

if TYPE_CHECKING:
    from numba_addrspace.emulator.run import Emulator

CHECKS = (
    "space",
    "bounds",
    "alignment",
    "unwritten",
    "race",
    "barrier",
    "overflow",
    "overlap",
    "exception",
)
MAX_STEPS = 10**8


def new_emulator(
    checks: bool | Collection[str] = True, max_steps: int = MAX_STEPS, seed: int = 0
) -> Emulator:
    """Return an emulator with the options of `emulate`, or refuse them."""
    chosen = _choose_checks(checks)
    if not isinstance(max_steps, numbers.Integral) or not 0 < int(max_steps) < 1 << 62:
        raise ValueError(f"max_steps must be a positive integer below 2**62, not {max_steps!r}")
    if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 1 << 63:
        raise ValueError(f"seed must be an integer from 0 to 2**63 - 1, not {seed!r}")
    _import_machine()
    from numba_addrspace.emulator.run import Emulator

    return Emulator(chosen, int(max_steps), int(seed))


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
