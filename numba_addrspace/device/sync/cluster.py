"""The blocks of a cluster, which run at the same time and can reach each other's shared memory.

`nas.jit(cluster=n)` groups a kernel's blocks by `n` along x. Without it each is a cluster of one.
"""

from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import impl_ret_borrowed
from numba_addrspace._numba.pipeline import value_of
from numba_addrspace.device.builtins import Emitter, defines, refuse
from numba_addrspace.device.host import kernel_only
from numba_addrspace.device.operands import check_array, check_clusters
from numba_addrspace.lowering.core.specialisations import refuse_at, statement_being_lowered
from numba_addrspace.lowering.ptx import clusters
from numba_addrspace.types import AddressSpace, CUDAArray, Misuse, space_of
from numba_addrspace.types.hardware import MOST_CLUSTER_BLOCKS

__all__ = ["peer", "rank", "size", "sync"]


def rank() -> int:
    """Return this block's place in its cluster, an `int32` from 0."""
    kernel_only("cluster.rank")


def size() -> int:
    """Return how many blocks the cluster has, as an `int32`."""
    kernel_only("cluster.size")


def sync() -> None:
    """Wait for every thread of the cluster. What any did before is then visible to all."""
    kernel_only("cluster.sync")


def peer(a: Any, rank: int) -> Any:
    """Return the shared array `a` of the cluster's block of that `rank`, which may be this one.

    Call `sync` before the first access, since the peer must have started, and after the last, since
    it must not have exited.
    """
    kernel_only("cluster.peer")


@defines(rank, "cluster.rank")
def _rank() -> tuple[types.Type, Emitter]:
    check_clusters("nas.cluster.rank")
    return types.int32, lambda context, builder: clusters.block_rank(builder)


@defines(size, "cluster.size")
def _size() -> tuple[types.Type, Emitter]:
    check_clusters("nas.cluster.size")
    return types.int32, lambda context, builder: clusters.block_count(builder)


@defines(sync, "cluster.sync")
def _sync() -> tuple[types.Type, Emitter]:
    check_clusters("nas.cluster.sync")
    return types.none, lambda context, builder: clusters.synchronise(builder)


@defines(peer, "cluster.peer")
def _peer(a: Any, rank: types.Type) -> tuple[types.Type, Emitter]:
    check_clusters("nas.cluster.peer")
    check_array("cluster.peer", a)
    if (space := space_of(a)) is not AddressSpace.SHARED:
        fix = "pass this block's own shared array, or a view of it"
        if space is AddressSpace.GENERIC:
            fix = "allocate it with nas.shared.array, or narrow it with nas.cast(..., nas.SHARED)"
        problem = f"nas.cluster.peer takes a SHARED array, and {Misuse.ARRAY} is {space.name}"
        refuse(problem, fix, a)
    if not isinstance(rank, types.Integer):
        problem = f"nas.cluster.peer cannot take {types.unliteral(rank)} for a rank"
        refuse(problem, "give it an integer below nas.cluster.size()")
    result = CUDAArray.of(a, addrspace=AddressSpace.CLUSTER)

    def emit(context: Any, builder: ir.IRBuilder, value: ir.Value, number: ir.Value) -> ir.Value:
        _check_rank(builder, rank)
        array = context.make_array(a)(context, builder, value)
        number = context.cast(builder, number, types.unliteral(rank), types.int32)
        array.data = clusters.in_peer(builder, array.data, number)
        return impl_ret_borrowed(context, builder, result, value_of(array))

    return result, emit


def _check_rank(builder: ir.IRBuilder, rank: types.Type) -> None:
    """Not while typing, when a loop's counter is still the constant that it starts from."""
    if not 0 <= (number := getattr(rank, "literal_value", 0)) < MOST_CLUSTER_BLOCKS:
        problem = f"nas.cluster.peer is given rank {number}, which no cluster has"
        found = Misuse(problem, "give it a rank from 0 to nas.cluster.size() - 1")
        refuse_at(statement_being_lowered(builder), found)
