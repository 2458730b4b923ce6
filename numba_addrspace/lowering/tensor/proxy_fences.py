"""The fence between the threads' accesses to a tile, and those of TMA and `wgmma`.

Those go through the *async proxy*, which no barrier orders. A fragment's store has the fence at its
end. To put one after each other access would be slow, and a `cp.async` has yet to land. So a kernel
that has such accesses gets the fence later: before each product or TMA copy that they might meet.
"""

import functools
from collections.abc import Sequence

from llvmlite import ir

from numba_addrspace.lowering.core import flags
from numba_addrspace.lowering.ptx.qualified import fence_proxy

READS, WRITES = (f"_addrspace_has_unfenced_{accesses}" for accesses in ("reads", "writes"))


def note_unfenced(builder: ir.IRBuilder, accesses: str) -> None:
    """Record that the function has `READS` of a tile, or `WRITES`, with no fence."""
    setattr(builder.module, accesses, True)


def fence(builder: ir.IRBuilder) -> None:
    """Order the accesses to shared memory so far before the async proxy's."""
    fence_proxy(builder, ["shared::cta"])


def fence_after(builder: ir.IRBuilder, *accesses: str) -> None:
    """Have the fence, if any function of the kernel has left it out after such `accesses`."""
    tests = (flags.is_set(builder, each) for each in accesses)
    with builder.if_then(functools.reduce(builder.or_, tests)):
        fence(builder)


def settled(modules: Sequence[ir.Module], module: ir.Module, text: str) -> str:
    """Return the `text` of one of a kernel's `modules`, with its flags set."""
    for flag in READS, WRITES:
        if flag in module.globals and any(hasattr(each, flag) for each in modules):
            text = flags.with_flag(module, text, flag)
    return text
