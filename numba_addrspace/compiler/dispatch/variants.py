"""The code that a kernel has for the facts of its launches. The launcher adds to it."""

from typing import Any

from numba_addrspace.lowering.link.optimising import Lowered
from numba_addrspace.optimiser import Premises


class KernelVariant:
    """A kernel's code for some of its launches. It prints what holds of those."""

    def __init__(self, heading: str, facts: Any, library: Any) -> None:
        self._heading, self.facts, self.library = heading, facts, library

    def __repr__(self) -> str:
        return "\n  ".join([f"{self._heading}:", *self.facts.lines()])

    @property
    def premises(self) -> Premises:
        """Its facts, as the optimiser takes them."""
        return self.facts.premises


class Variants:
    """Those of one signature, from the first. The disk cache keeps them with the general code."""

    def __init__(self, lowered: Lowered | None) -> None:
        self.lowered = lowered
        self.compiled: tuple[KernelVariant, ...] = ()
        self.last_run = bytearray(1)  # counted from 1, or 0 for the general code. Binders set it
