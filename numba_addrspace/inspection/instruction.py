"""A load, store or atomic, as SASS and PTX both have them."""

from typing import NamedTuple

from numba_addrspace.types import AddressSpace, Location


class MemoryInstruction(NamedTuple):
    """One instruction, such as `LDS.128` with `R4, [R2+0x10]`."""

    opcode: str
    operands: str
    op: str  # "load", "store" or "atomic"
    space: AddressSpace
    width: int  # in bytes
    lines: tuple[Location, ...]  # its own if it has one, then each that it was inlined at
