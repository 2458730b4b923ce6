"""What a kernel's options let it take for granted. A GPU pays nothing, and the emulator checks."""

from llvmlite import ir

from numba_addrspace._numba.pipeline import insert


class Assumption(ir.Instruction):
    """A comment in the IR, which the emulator turns into a check."""

    def descr(self, buf: list[str]) -> None:
        operands = ", ".join(operand.get_reference() for operand in self.operands)
        buf.append(f"; {self.opname}({operands})\n")


def assume(builder: ir.IRBuilder, claim: str, *operands: ir.Value) -> None:
    """Note that `claim` holds of `operands` here. The emulator has a check for each claim."""
    insert(builder, Assumption(builder.block, ir.VoidType(), f"assume.{claim}", operands))
