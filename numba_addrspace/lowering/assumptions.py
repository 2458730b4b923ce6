"""What a kernel's options let it take for granted. A GPU pays nothing, and the emulator checks."""

from llvmlite import ir


class Assumption(ir.Instruction):
    """A comment in the IR, which the emulator turns into a call to its meaning."""

    def descr(self, buf: list[str]) -> None:
        operands = ", ".join(operand.get_reference() for operand in self.operands)
        buf.append(f"; {self.opname}({operands})\n")


def assume(builder: ir.IRBuilder, claim: str, *operands: ir.Value) -> None:
    """Note that `claim` holds of `operands` here. `emulator.meanings.assumptions` has the list."""
    builder._insert(Assumption(builder.block, ir.VoidType(), f"assume.{claim}", operands))
