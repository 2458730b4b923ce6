"""The definitions of `nas.warpgroup` and of named barriers, by which warps take their roles."""

from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils
from numba_addrspace.device import block
from numba_addrspace.device.builtins import Emitter, defines, refuse
from numba_addrspace.device.sync import warpgroup
from numba_addrspace.device.sync.requirements import HOPPER, integer, require_count, require_typed
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.assumptions import assume_among
from numba_addrspace.lowering.core.compute_capability import architecture
from numba_addrspace.lowering.tensor import warpgroups, wgmma
from numba_addrspace.types.hardware import (
    MOST_THREADS,
    REGISTER_GRANULE,
    THREAD_REGISTERS,
    WARP_SIZE,
)
from numba_addrspace.types.tensor.fragments import WARPGROUP_SIZE

PENDING_PRODUCTS = range(8)
_BUDGETS = range(24, THREAD_REGISTERS + 1, REGISTER_GRANULE)


@defines(warpgroup.index, "warpgroup.index")
def _index() -> tuple[types.Type, Emitter]:
    return types.int32, lambda context, builder: warpgroups.warpgroup_index(builder)


@defines(warpgroup.sync, "warpgroup.sync")
def _sync() -> tuple[types.Type, Emitter]:
    return types.none, lambda context, builder: warpgroups.synchronise_group(builder, "warpgroup")


@defines(warpgroup.wait, "warpgroup.wait", "pending")
def _wait(pending: Any) -> tuple[types.Type, Emitter]:
    require_count("nas.warpgroup.wait", "pending", pending, PENDING_PRODUCTS)
    has_wgmma = architecture() == HOPPER

    def emit(context: Any, builder: ir.IRBuilder) -> None:
        if has_wgmma:
            wgmma.wait_for_products(builder, ir.VoidType(), pending=pending)

    return types.none, emit


@defines(warpgroup.registers, "warpgroup.registers", "count groups")
def _registers(count: Any, groups: Any) -> tuple[types.Type, Emitter]:
    name, function = "nas.warpgroup.registers", unit.current()
    require_typed(name)
    require_count(name, "count", count, _BUDGETS)
    require_count(name, "groups", groups, range(1, MOST_THREADS // WARPGROUP_SIZE + 1))
    if not function.is_kernel:
        fix = "call it in the kernel itself, at the top of each role's branch"
        refuse(f"{name} cannot be called from a device function", fix)
    if len(bounds := function.launch_bounds) < 2 or bounds[0] % WARPGROUP_SIZE:
        problem = f"{name} needs to know the block's size, which is whole warpgroups"
        refuse(
            problem, "give `nas.jit` the threads and the resident blocks: launch_bounds=(384, 1)"
        )
    # If each thread may have all that it can address, there is nothing to share out.
    entry = warpgroups.registers_at_entry(bounds)
    is_needed = architecture() >= HOPPER and entry % REGISTER_GRANULE == 0

    def emit(context: Any, builder: ir.IRBuilder) -> None:
        if is_needed:
            warpgroups.set_registers(builder, count, groups)

    return types.none, emit


def _named_barrier(action: str, barrier: types.Type, threads: Any) -> tuple[types.Type, Emitter]:
    name, allowed = f"nas.block.{action}", warpgroups.NAMED_BARRIERS
    as_word = integer(name, "a barrier", barrier)
    require_count(name, "threads", threads, range(WARP_SIZE, MOST_THREADS + 1, WARP_SIZE))
    if isinstance(barrier, types.IntegerLiteral):
        require_count(name, "barrier", barrier.literal_value, allowed)

    def emit(context: Any, builder: ir.IRBuilder, held: ir.Value) -> None:
        number, word = as_word(context, builder, held), cgutils.int32_t
        assume_among(builder, "barrier", number, allowed)
        warpgroups.named_barrier(builder, ir.VoidType(), number, word(threads), action=action)

    return types.none, emit


@defines(block.sync, "block.sync", "threads")
def _sync_some(barrier: types.Type, threads: Any) -> tuple[types.Type, Emitter]:
    return _named_barrier("sync", barrier, threads)


@defines(block.arrive, "block.arrive", "threads")
def _arrive(barrier: types.Type, threads: Any) -> tuple[types.Type, Emitter]:
    return _named_barrier("arrive", barrier, threads)
