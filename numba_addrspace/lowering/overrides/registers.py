"""The ranges of thread and block indices.

Every signed index costs a test for wraparound. Once NVVM knows that these registers are small and
never negative, it drops that test from most indices that are made from them.
"""

from collections.abc import Callable

from llvmlite import ir

from numba_addrspace._numba import seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.types.hardware import SPECIAL_REGISTERS


@seams.read_special_register
def _read(stock: Callable[..., ir.CallInstr], builder: ir.IRBuilder, name: str) -> ir.Value:
    value = stock(builder, name)
    if name in SPECIAL_REGISTERS and unit.current().typed:
        values = SPECIAL_REGISTERS[name]
        bounds = [value.type(values.start), value.type(values.stop)]
        value.set_metadata("range", builder.module.add_metadata(bounds))
    return value
