"""What a device function cannot know of the kernel that will call it.

It tests a constant that is false, and is set in the text that a link is given.
"""

from llvmlite import ir

from numba_addrspace._numba import cgutils
from numba_addrspace.types import AddressSpace


def is_set(builder: ir.IRBuilder, name: str) -> ir.Value:
    """Return the value of the flag `name`."""
    if (flag := builder.module.globals.get(name)) is None:
        flag = ir.GlobalVariable(builder.module, cgutils.int8_t, name, AddressSpace.GLOBAL.value)
        flag.initializer, flag.linkage, flag.global_constant = cgutils.int8_t(0), "internal", True
    return cgutils.is_not_null(builder, builder.load(flag))


def with_flag(module: ir.Module, text: str, name: str) -> str:
    """Return the `text` of `module` with the flag `name` set."""
    flag = module.globals.get(name)
    return text.replace(str(flag), str(flag).replace("i8 0", "i8 1")) if flag else text
