"""The fence between ordinary writes to a tile, and what TMA and `wgmma` then do with it.

Those go through the *async proxy*, which no barrier orders. A fragment's store has the fence at its
end. To put one after each store of an element would be slow, and a `cp.async` has yet to land. So
in a kernel that has either, the fence comes before each product and each TMA copy.
"""

from collections.abc import Sequence

from llvmlite import ir

from numba_addrspace.lowering.core import flags
from numba_addrspace.lowering.ptx.qualified import fence_proxy

_FLAG = "_addrspace_has_unfenced_tiles"


def note_unfenced_write(builder: ir.IRBuilder) -> None:
    """Record that the function writes to a tile, and leaves the fence to its readers."""
    setattr(builder.module, _FLAG, True)


def fence(builder: ir.IRBuilder) -> None:
    """Order this thread's writes to shared memory before the async proxy's accesses."""
    fence_proxy(builder, ["shared::cta"])


def fence_if_needed(builder: ir.IRBuilder) -> None:
    """Have the fence, if any function of the kernel has left it to the readers."""
    with builder.if_then(flags.is_set(builder, _FLAG)):
        fence(builder)


def settled(modules: Sequence[ir.Module], module: ir.Module, text: str) -> str:
    """Return the `text` of one of a kernel's `modules`, with its flag set if need be."""
    is_needed = _FLAG in module.globals and any(hasattr(each, _FLAG) for each in modules)
    return flags.with_flag(module, text, _FLAG) if is_needed else text
