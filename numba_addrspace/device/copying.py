"""Copying and filling by one thread, and the definitions that `nas.block` shares with them."""

from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace.device import operands
from numba_addrspace.device.builtins import Does, Emitter, choice, defines
from numba_addrspace.device.host import kernel_only
from numba_addrspace.lowering.copy import transfers
from numba_addrspace.lowering.copy.walks import MemRef
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.assumptions import assume
from numba_addrspace.lowering.core.compute_capability import architecture
from numba_addrspace.lowering.ptx.space_tests import allows
from numba_addrspace.lowering.ptx.team import Team, synchronise
from numba_addrspace.types import Misuse, Operation
from numba_addrspace.types.copies import METHODS, plan

FILLS = [Does(Operation.STORE, "dst")]
COPIES = [*FILLS, Does(Operation.LOAD, "src")]


def copy(dst: Any, src: Any, *, method: str | None = None) -> None:
    """Copy the array `src` to `dst`, which it must not overlap. The calling thread does it all."""
    kernel_only("copy")


def fill(dst: Any, value: Any) -> None:
    """Set each element of `dst` to `value`. The calling thread does it all."""
    kernel_only("fill")


@defines(copy, "copy", "method", COPIES)
def _copy(dst: Any, src: Any, method: Any) -> tuple[types.Type, Emitter]:
    return define_copy("copy", dst, src, method)


@defines(fill, "fill", does=FILLS)
def _fill(dst: Any, value: types.Type) -> tuple[types.Type, Emitter]:
    return define_fill("fill", dst, value)


def define_copy(
    name: str, dst: Any, src: Any, method: Any, sync: Any = False
) -> tuple[types.Type, Emitter]:
    """Define the copy that users know as `name`."""
    _check(name, sync, dst, src)
    choice(name, "method", method, [None, *METHODS])
    chosen = plan(dst, src, method, architecture() if name.endswith("_async") else None)
    if isinstance(chosen, Misuse):
        unit.refuse(chosen)

    def emit(context: Any, builder: ir.IRBuilder, *arrays: ir.Value) -> None:
        views = [
            MemRef.of(context, builder, *pair) for pair in zip((dst, src), arrays, strict=True)
        ]
        team = _team(builder, name, *views)
        transfers.copy(builder, *transfers.conform(builder, name, *views), chosen, team)
        if sync:
            synchronise(builder)

    return types.none, emit


def define_fill(
    name: str, dst: Any, value: types.Type, sync: Any = False
) -> tuple[types.Type, Emitter]:
    """Define the fill that users know as `name`."""
    _check(name, sync, dst)
    operands.check_value(name, dst, value)

    def emit(context: Any, builder: ir.IRBuilder, array: ir.Value, given: ir.Value) -> None:
        view = MemRef.of(context, builder, dst, array)
        element = operands.as_element(context, builder, given, value, dst)
        transfers.fill(context, builder, view, element, _team(builder, name, view))
        if sync:
            synchronise(builder)

    return types.none, emit


def _check(name: str, sync: Any, dst: Any, *sources: Any) -> None:
    for array in (dst, *sources):
        operands.check_array(name, array)
    operands.check_writable(dst)
    choice(name, "sync", sync, [True, False])


def _team(builder: ir.IRBuilder, name: str, *views: MemRef) -> Team | None:
    if not name.startswith("block."):
        return None
    if not all(allows(builder, Operation.COLLECTIVE, view.type) for view in views):
        return None
    for view in views:
        assume(builder, "uniform", view.data, *view.extents, *view.strides)
    return Team.of_block(builder)
