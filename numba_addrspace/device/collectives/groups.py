"""The threads that take part in a collective."""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import cuda, int32, types

from numba_addrspace._numba import cgutils
from numba_addrspace.device.builtins import Emitter, defines, refuse
from numba_addrspace.device.host import kernel_only
from numba_addrspace.lowering.core.assumptions import assume
from numba_addrspace.lowering.core.device_calls import inlined
from numba_addrspace.lowering.ptx.primitives import special_register
from numba_addrspace.lowering.ptx.team import Team
from numba_addrspace.types.hardware import FULL_MASK, MOST_THREADS, WARP_SIZE


class Group(NamedTuple):
    """A warp, or a block of `threads`, which is 0 if only the launch knows."""

    name: str
    threads: int

    @staticmethod
    def of(name: str, threads: Any = None) -> "Group":
        """Return the group of the function `name`, such as `block.reduce`."""
        if name.startswith("warp."):
            return Group("warp", WARP_SIZE)
        if threads is not None and (type(threads) is not int or not 0 < threads <= MOST_THREADS):
            problem = f"nas.{name} cannot run on threads={threads!r}"
            refuse(
                problem, f"give the size of the block, from 1 to {MOST_THREADS}, or leave it out"
            )
        return Group("block", threads or 0)

    def size(self, builder: ir.IRBuilder) -> ir.Value:
        """Return how many threads it has, in 64 bits."""
        if self.threads:
            return cgutils.intp_t(self.threads)
        return builder.zext(Team.of_block(builder).size, cgutils.intp_t)

    @property
    def synchronise(self) -> Any:
        """The group's barrier."""
        return _synchronise_warp if self.name == "warp" else cuda.syncthreads


@inlined
def _synchronise_warp() -> None:
    cuda.syncwarp(FULL_MASK)


@inlined
def lanes_present(rank: int, size: int) -> int:
    """Return the mask of a warp. A block's last one may be short."""
    is_whole = size % WARP_SIZE == 0 or rank | WARP_SIZE - 1 < size
    return int32(FULL_MASK if is_whole else ~(FULL_MASK << size % WARP_SIZE))


def place_in(group: str, threads: int) -> tuple[int, int]:
    """Return the running thread's rank in a group, and the group's size."""
    kernel_only("place_in")


@defines(place_in, "place_in", "group threads")
def _place_in(group: str, threads: int) -> tuple[types.Type, Emitter]:
    def emit(context: Any, builder: ir.IRBuilder) -> ir.Value:
        stated = cgutils.int32_t(threads)
        if group == "warp":
            return cgutils.pack_array(builder, [special_register(builder, "laneid"), stated])
        rank, size = Team.of_block(builder)
        if threads:
            assume(builder, "threads", size, stated)
        # The mask changes nothing, and shows that the rank is no negative index.
        rank = builder.and_(rank, rank.type(MOST_THREADS - 1))
        return cgutils.pack_array(builder, [rank, stated if threads else size])

    return types.UniTuple(types.int32, 2), emit
