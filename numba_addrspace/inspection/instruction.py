"""An instruction, as SASS and PTX both have them."""

from typing import NamedTuple

from numba_addrspace.types import AddressSpace, Location


class Instruction(NamedTuple):
    """One instruction, such as `LDS.128` with `R4, [R2+0x10]`."""

    opcode: str
    operands: str
    row: int  # of the text that it was read from
    lines: tuple[Location, ...]  # its own if it has one, then each that it was inlined at

    @property
    def family(self) -> str:
        """The opcode without its modifiers."""
        return self.opcode.partition(".")[0]


class MemoryInstruction(NamedTuple):
    """One that loads, stores or updates memory."""

    opcode: str
    operands: str
    op: str  # "load", "store" or "atomic"
    space: AddressSpace
    width: int  # in bytes
    lines: tuple[Location, ...]
