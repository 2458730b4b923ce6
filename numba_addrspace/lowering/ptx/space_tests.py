"""Run-time tests of where a generic pointer points."""

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils
from numba_addrspace.lowering.core.compute_capability import architecture
from numba_addrspace.lowering.ptx import primitives
from numba_addrspace.types import AddressSpace, Operation, space_of
from numba_addrspace.types.hardware import FIRST_WITH_CLUSTERS
from numba_addrspace.types.space import LEGAL


def points_into(builder: ir.IRBuilder, pointer: ir.Value, space: AddressSpace) -> ir.Value:
    """Return whether the generic `pointer` falls in the window of `space`.

    Not `llvm.nvvm.isspacep`: after tests for several spaces, libNVVM 13.0 folds a repeated one to
    false in the very branch where it was true.
    """
    if space is AddressSpace.CLUSTER and architecture() < FIRST_WITH_CLUSTERS:
        space = AddressSpace.SHARED  # each block is all of its cluster
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    inside = primitives.isspacep(
        builder, cgutils.int32_t, address, window=primitives.WINDOWS[space]
    )
    return cgutils.is_not_null(builder, inside)


def hide_origin(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    """Return `pointer`, with NVVM none the wiser about where it points.

    A cast in a branch that `points_into` rules out may name a space that NVVM knows to be wrong.
    It would then fold the address to a constant that ptxas rejects.
    """
    return primitives.move(builder, pointer.type, pointer)


def trap_unless(builder: ir.IRBuilder, condition: ir.Value) -> None:
    """Trap if `condition` is false.

    An exception would not do: outside a debug build it ends the thread, and nobody is told.
    """
    with cgutils.if_unlikely(builder, builder.not_(condition)):
        primitives.trap(builder, ir.VoidType())
        builder.unreachable()


def allows(builder: ir.IRBuilder, operation: Operation, memory: types.Type) -> bool:
    """Tell whether `operation` is legal in the space of `memory`, and if not, trap.

    Such an operation is under a guard that rules it out, or else the program is refused later.
    """
    if not (is_legal := space_of(memory) in LEGAL[operation]):
        trap_unless(builder, cgutils.false_bit)
    return is_legal
