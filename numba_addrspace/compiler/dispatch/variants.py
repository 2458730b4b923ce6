"""The code that a kernel has for the facts of its launches. The launcher adds to it."""

from __future__ import annotations

from typing import Any

from numba_addrspace.lowering.link.optimising import Lowered
from numba_addrspace.optimiser import Premises


class KernelVariant:
    """A kernel's code for some of its launches. It prints what holds of those."""

    def __init__(self, owner: Variants, signature: str, facts: Any) -> None:
        self._owner, self._signature, self.facts = owner, signature, facts
        self.number = len(owner.compiled) + 1
        self.library: Any = None  # or else it runs the general code
        self.remarks: list[str] = []

    def __repr__(self) -> str:
        ran_last = ", which ran last" * (self._owner.latest[0] == self.number)
        heading = f"variant {self.number} of {self._signature}{ran_last}:"
        return "\n  ".join([heading, *self.facts.lines(), *self.remarks])

    @property
    def premises(self) -> Premises:
        """Its facts, as the optimiser takes them."""
        return self.facts.premises

    def give_up(self, reason: str) -> None:
        """Run the general code from now on."""
        self.library = None
        self.remarks.append(f"it runs the general code, since {reason}")


class Variants:
    """Those of one signature, from the first. The disk cache keeps them with the general code."""

    def __init__(self, lowered: Lowered | None) -> None:
        self.lowered = lowered
        self.compiled: tuple[KernelVariant, ...] = ()
        self.latest = bytearray(1)  # the number that ran, or 0 for the general code. Binders set it
