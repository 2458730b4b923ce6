"""What a kernel takes for granted. A GPU pays nothing, and the emulator checks.

What plain kernels assume too is a note on an instruction, so that their IR's text stays as it is.
"""

from collections.abc import Sequence
from typing import NamedTuple

from llvmlite import ir

from numba_addrspace._numba.pipeline import insert

_SUBSCRIPT, _EXCEPTION = "_addrspace_subscript", "_addrspace_exception"


class Assumption(ir.Instruction):
    """A comment in the IR, which the emulator turns into a check."""

    def descr(self, buf: list[str]) -> None:
        operands = ", ".join(operand.get_reference() for operand in self.operands)
        buf.append(f"; {self.opname}({operands})\n")


def assume(builder: ir.IRBuilder, claim: str, *operands: ir.Value) -> None:
    """Note that `claim` holds of `operands` here. The emulator has a check for each claim."""
    insert(builder, Assumption(builder.block, ir.VoidType(), f"assume.{claim}", operands))


def assume_among(builder: ir.IRBuilder, what: str, number: ir.Value, allowed: range) -> None:
    """Note that a signed number, such as that of a "barrier", is in a range.

    To trap instead can make ptxas 13 hold a warpgroup to the registers that it had at its entry.
    """
    assume(builder, f"among.{what}", number, number.type(allowed[0]), number.type(allowed[-1]))


class AxisIndex(NamedTuple):
    """It and the `width - 1` after it are within the axis, once a negative one has wrapped."""

    axis: int
    value: ir.Value
    extent: ir.Value
    wraps: bool
    width: int = 1


class Subscript(NamedTuple):
    """The integer indices that led to `pointer`."""

    pointer: ir.Instruction
    indices: Sequence[AxisIndex]


def note_subscript(pointer: ir.Value, subscript: Subscript | None) -> ir.Value:
    """Return `pointer`, which is that of the subscript or a copy of it."""
    if subscript and subscript.indices:
        setattr(pointer, _SUBSCRIPT, subscript)
    return pointer


def subscript_of(pointer: ir.Value) -> Subscript | None:
    return vars(pointer).get(_SUBSCRIPT)


def note_exception(block: ir.Block, exception: str) -> None:
    """Record that a block returns because it raises. A kernel's `ret` is replaced later."""
    setattr(block, _EXCEPTION, (exception, block.terminator))


def exception_in(block: ir.Block) -> tuple[str, ir.Instruction] | None:
    """Return its text, and the `ret` as it was lowered."""
    return vars(block).get(_EXCEPTION)
