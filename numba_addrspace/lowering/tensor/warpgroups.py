"""A thread's place in its warpgroup, named barriers, and the budgets of registers."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from numba_addrspace._numba import cgutils, seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.specialisations import refuse_at, statement_being_lowered
from numba_addrspace.lowering.ptx.primitives import HostBuilder, primitive
from numba_addrspace.lowering.ptx.team import Team
from numba_addrspace.types import Misuse
from numba_addrspace.types.hardware import FULL_MASK, WARP_SIZE, most_registers
from numba_addrspace.types.tensor.fragments import GROUPS, WARPGROUP_SIZE

_VOID, _I32 = ir.VoidType(), cgutils.int32_t
_BUDGETS = "_addrspace_register_budgets"
NAMED_BARRIERS = range(1, 8)  # for users. 0 is `syncthreads`, and each warpgroup has one above


def rank_in(builder: ir.IRBuilder, group: str) -> ir.Value:
    """Return the running thread's, in its "warp" or its "warpgroup"."""
    return builder.urem(Team.of_block(builder).rank, _I32(GROUPS[group]))


def warpgroup_index(builder: ir.IRBuilder) -> ir.Value:
    """It goes through a shuffle, by which ptxas knows it for uniform, and so what follows from it.

    The operands of `wgmma` and of TMA must be in uniform registers.
    """
    own = builder.udiv(Team.of_block(builder).rank, _I32(WARPGROUP_SIZE))
    return builder.and_(_from_first_lane(builder, _I32, own), _I32(7))


def synchronise_group(builder: ir.IRBuilder, group: str) -> None:
    """Wait for the thread's warp or warpgroup."""
    if group == "warp":
        _sync_warp(builder, _VOID)
    else:
        barrier = builder.add(warpgroup_index(builder), _I32(NAMED_BARRIERS.stop))
        named_barrier(builder, _VOID, barrier, _I32(WARPGROUP_SIZE), action="sync")


def check_within(builder: ir.IRBuilder, what: str, index: ir.Value, allowed: range) -> None:
    """Have the emulator check the number of a "barrier" or of a "band".

    A trap on the GPU can make ptxas 13 hold a role to the registers that it had at its entry.
    """
    _check_within(builder, _VOID, index, what=what, first=allowed[0], last=allowed[-1])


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
        if (named := sum(groups for *_, groups in budgets)) > present:
            problem = f"{named} warpgroups set their registers, and the block has {present}"
            refuse_at(last, Misuse(problem, "say in `groups` how many take each branch"))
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


@primitive("// {what} from {first} to {last}", "r,~{{memory}}")
def _check_within(host: HostBuilder, index: ir.Value, *, what: str, first: str, last: str) -> None:
    def fail(execution: Any, number: int) -> None:
        problem = f"there is no {what} {number}: give a number from {first} to {last}"
        raise execution.error("bounds", problem)

    past_first = host.sub(index, _I32(int(first)))
    with host.if_then(host.icmp_unsigned(">", past_first, _I32(int(last) - int(first)))):
        host.python(fail, host.sext(index, cgutils.intp_t))
