"""Thread block clusters: a kernel's cluster size, a block's rank, the barrier and `mapa`.

libNVVM 13.0 rejects `addrspace(7)` and the `mapa` intrinsics. So a peer's array has a generic
address, which comes out of inline PTX. Neither libNVVM nor our optimiser can see through that, so
both take it that the address may be of any memory, the block's own included.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from numba_addrspace._numba import cgutils, seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.ptx.primitives import HostBuilder, primitive

_INT = cgutils.int32_t


@primitive("mov.u32 $0, %cluster_ctarank;", "=r")
def _rank(host: HostBuilder) -> ir.Value:
    return host.service("cluster_rank")


@primitive("mov.u32 $0, %cluster_nctarank;", "=r")
def _size(host: HostBuilder) -> ir.Value:
    return host.service("cluster_size")


@primitive("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;", "~{{memory}}")
def _barrier(host: HostBuilder) -> None:
    host.service("cluster_barrier")


@primitive("mapa.u64 $0, $1, $2;", "=l,l,r")
def _map_address(host: HostBuilder, pointer: ir.Value, rank: ir.Value) -> ir.Value:
    return host.service("map_to_peer", pointer, rank)


def block_rank(builder: ir.IRBuilder) -> ir.Value:
    """Return the running block's place in its cluster, as an `i32`."""
    return _rank(builder, _INT)


def block_count(builder: ir.IRBuilder) -> ir.Value:
    """Return how many blocks the cluster has, as an `i32`. In a kernel it is a constant."""
    function = unit.current()
    return _INT(function.cluster) if function.is_kernel else _size(builder, _INT)


def synchronise(builder: ir.IRBuilder) -> None:
    """Wait for all threads of the cluster, and order their accesses."""
    _barrier(builder, ir.VoidType()).attributes.add("convergent")


def in_peer(builder: ir.IRBuilder, pointer: ir.Value, rank: ir.Value) -> ir.Value:
    """Return the generic address of the same shared memory in the block of an `i32` rank."""
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    return builder.bitcast(_map_address(builder, address.type, address, rank), pointer.type)


@seams.annotate_kernel
def _annotate_cluster(stock: Callable[..., None], kernel: ir.Function, launch_bounds: Any) -> None:
    """The size is then part of the cubin, so that any launch has it, with no attribute."""
    stock(kernel, launch_bounds)
    if (blocks := unit.requested().cluster) > 1:
        module = kernel.module
        annotations = cgutils.get_or_insert_named_metadata(module, "nvvm.annotations")
        for axis, extent in zip("xyz", (blocks, 1, 1), strict=True):
            name = ir.MetaDataString(module, f"cluster_dim_{axis}")
            annotations.add(module.add_metadata((kernel, name, _INT(extent))))
