"""A thread's place in its warpgroup, named barriers, and the budgets of registers."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from numba_addrspace._numba import cgutils, seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.assumptions import assume
from numba_addrspace.lowering.core.specialisations import refuse_at, statement_being_lowered
from numba_addrspace.lowering.ptx.primitives import HostBuilder, primitive
from numba_addrspace.lowering.ptx.team import Team
from numba_addrspace.types import Misuse
from numba_addrspace.types.hardware import FULL_MASK, WARP_SIZE, most_registers
from numba_addrspace.types.tensor.fragments import GROUPS, WARPGROUP_SIZE

_VOID, _I32 = ir.VoidType(), cgutils.int32_t
_BUDGETS, _INDEX = "_addrspace_register_budgets", "_addrspace_warpgroup_index"
NAMED_BARRIERS = range(1, 8)  # for users. 0 is `syncthreads`, and each warpgroup has one above


def rank_in(builder: ir.IRBuilder, group: str) -> ir.Value:
    """Return the running thread's, in its "warp" or its "warpgroup"."""
    rank, size = Team.of_block(builder)
    assume(builder, f"whole.{group}", rank, size)
    return builder.urem(rank, _I32(GROUPS[group]))


def warpgroup_index(builder: ir.IRBuilder) -> ir.Value:
    """In a kernel it comes from a shuffle, by which ptxas knows it for uniform.

    The operands of `wgmma` and of TMA must be in uniform registers. A shuffle needs the whole warp,
    and only a kernel's entry is sure to have that.
    """

    def divided() -> ir.Value:
        return builder.udiv(Team.of_block(builder).rank, _I32(WARPGROUP_SIZE))

    if not unit.current().is_kernel:
        return divided()
    if _INDEX not in vars(builder):
        with builder.goto_entry_block():
            index = builder.and_(_from_first_lane(builder, _I32, divided()), _I32(7))
        setattr(builder, _INDEX, index)
    return getattr(builder, _INDEX)


def synchronise_group(builder: ir.IRBuilder, group: str) -> None:
    """Wait for the thread's warp or warpgroup."""
    if group == "warp":
        _sync_warp(builder, _VOID)
    else:
        barrier = builder.add(warpgroup_index(builder), _I32(NAMED_BARRIERS.stop))
        named_barrier(builder, _VOID, barrier, _I32(WARPGROUP_SIZE), action="sync")


def registers_at_entry(launch_bounds: tuple[int, ...]) -> int:
    """Return how many ptxas gives each thread of a kernel that changes its budget."""
    return most_registers(launch_bounds[0] * launch_bounds[1])


def set_registers(builder: ir.IRBuilder, count: int, groups: int) -> None:
    """Change the budget of the running warpgroup, which is one of so many `groups` that do."""
    bounds = unit.current().launch_bounds
    budget = statement_being_lowered(builder), count, groups
    vars(builder).setdefault(_BUDGETS, []).append(budget)
    direction = "inc" if count > registers_at_entry(bounds) else "dec"
    _set_registers(builder, _VOID, direction=direction, count=count)


@seams.lower_body
def _check_budgets(stock: Callable[[Any], Any], lower: Any) -> Any:
    result = stock(lower)
    if budgets := vars(lower.builder).get(_BUDGETS):
        bounds = unit.current().launch_bounds
        entry, present = registers_at_entry(bounds), bounds[0] // WARPGROUP_SIZE
        last = max(budgets, key=lambda budget: budget[1])[0]
        if (named := sum(groups for *_, groups in budgets)) != present:
            problem = f"{named} warpgroups set their registers, and the block has {present}"
            fix = "give each a budget, and say in `groups` how many take each branch"
            refuse_at(last, Misuse(problem, fix))
        if (excess := sum((count - entry) * groups for _, count, groups in budgets)) > 0:
            problem = (
                f"the budgets of the {present} warpgroups come to {present * entry + excess} "
                f"registers, and they have {present * entry}, so one would wait for ever"
            )
            refuse_at(last, Misuse(problem, f"lower the budgets by {excess} in all"))
    return result


@primitive("shfl.sync.idx.b32 $0, $1, 0, 31, -1;", "=r,r,~{{memory}}", convergent=True)
def _from_first_lane(host: HostBuilder, value: ir.Value) -> ir.Value:
    return host.service("shuffle", FULL_MASK % 2**32, 0, value, 0, WARP_SIZE - 1)


@primitive("bar.warp.sync -1;", "~{{memory}}", convergent=True)
def _sync_warp(host: HostBuilder) -> None:
    host.service("syncwarp", FULL_MASK % 2**32)


# Count this thread's warp at the barrier, and with "sync" wait until so many threads have come.
@primitive("bar.{action} $0, $1;", "r,r,~{{memory}}", convergent=True)
def named_barrier(host: HostBuilder, barrier: ir.Value, threads: ir.Value, *, action: str) -> None:
    host.service("named_barrier", barrier, threads, int(action == "sync"))


# The warpgroup gives registers to the block's pool, or waits until it can take them from there.
# Each starts with `registers_at_entry`.
@primitive("setmaxnreg.{direction}.sync.aligned.u32 {count};", "~{{memory}}", convergent=True)
def _set_registers(host: HostBuilder, *, direction: str, count: str) -> None:
    host.service("set_registers", int(count))
