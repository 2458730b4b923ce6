"""The threads of a block, when they work together."""

from typing import NamedTuple

from llvmlite import ir

from numba_addrspace._numba import cgutils
from numba_addrspace.lowering.ptx.primitives import HostBuilder, primitive, special_register


class Team(NamedTuple):
    """A thread's `rank` in its block, counted as warps are formed, and the block's `size`."""

    rank: ir.Value
    size: ir.Value

    @staticmethod
    def of_block(builder: ir.IRBuilder) -> "Team":
        """Return the running thread's place in a block of any shape."""
        rank, size = cgutils.int32_t(0), cgutils.int32_t(1)
        for axis in "zyx":
            extent = special_register(builder, f"ntid.{axis}")
            rank = builder.add(builder.mul(rank, extent), special_register(builder, f"tid.{axis}"))
            size = builder.mul(size, extent)
        return Team(rank, size)


def is_leader(builder: ir.IRBuilder) -> ir.Value:
    """Return whether the running thread is the first of its block."""
    return cgutils.is_null(builder, Team.of_block(builder).rank)


def synchronise(builder: ir.IRBuilder) -> None:
    """Do what `cuda.syncthreads` does."""
    _barrier(builder, ir.VoidType())


@primitive("llvm.nvvm.barrier0")
def _barrier(host: HostBuilder) -> None:
    host.service("barrier", 0)
