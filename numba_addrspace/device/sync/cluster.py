"""The blocks of a cluster, which run at the same time and can reach each other's shared memory.

`nas.jit(cluster=n)` groups a kernel's blocks by `n` along x. Without it each is a cluster of one.
"""

from numba import types as _types

from numba_addrspace.device import builtins as _builtins
from numba_addrspace.device.host import kernel_only as _kernel_only
from numba_addrspace.lowering.core.compute_capability import architecture as _architecture
from numba_addrspace.lowering.ptx import clusters as _clusters
from numba_addrspace.types import hardware as _hardware

__all__ = ["rank", "size", "sync"]


def rank() -> int:
    """Return this block's place in its cluster, an `int32` from 0."""
    _kernel_only("cluster.rank")


def size() -> int:
    """Return how many blocks the cluster has, as an `int32`."""
    _kernel_only("cluster.size")


def sync() -> None:
    """Wait for every thread of the cluster. What any did before is then visible to all."""
    _kernel_only("cluster.sync")


def check_architecture(what: str) -> None:
    """Refuse `what` if the target has no clusters."""
    if (cc := _architecture()) < _hardware.FIRST_WITH_CLUSTERS:
        _builtins.refuse(
            f"{what} needs sm_90 or later, and the target is sm_{cc[0]}{cc[1]}",
            "compile for a GPU that has clusters, or let the blocks meet in global memory",
        )


@_builtins.defines(rank, "cluster.rank")
def _rank() -> tuple[_types.Type, _builtins.Emitter]:
    check_architecture("nas.cluster.rank")
    return _types.int32, lambda context, builder: _clusters.block_rank(builder)


@_builtins.defines(size, "cluster.size")
def _size() -> tuple[_types.Type, _builtins.Emitter]:
    check_architecture("nas.cluster.size")
    return _types.int32, lambda context, builder: _clusters.block_count(builder)


@_builtins.defines(sync, "cluster.sync")
def _sync() -> tuple[_types.Type, _builtins.Emitter]:
    check_architecture("nas.cluster.sync")
    return _types.none, lambda context, builder: _clusters.synchronise(builder)
