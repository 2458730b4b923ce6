"""The instructions of mbarriers. Each takes a pointer in shared memory."""

from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import PrimitiveModel, cgutils, register_model
from numba_addrspace.lowering.ptx.primitives import HostBuilder, primitive
from numba_addrspace.lowering.tensor.tile_addresses import advanced
from numba_addrspace.types.tensor.barrier_types import MBARRIER_BYTES, Mbarrier, Mbarriers, Ring

# A wait that fails so often traps, so that a mistake cannot hang the card. Each try sleeps in the
# hardware for a while. Unlike a clock, a count stands still in a debugger.
MOST_TRIES = 1 << 24


class _AddressModel(PrimitiveModel):
    def __init__(self, manager: Any, held: types.Type) -> None:
        super().__init__(manager, held, cgutils.voidptr_t)


for _kind in Mbarrier, Mbarriers, Ring:
    register_model(_kind)(_AddressModel)


def mbarrier_at(builder: ir.IRBuilder, first: ir.Value, index: ir.Value) -> ir.Value:
    """Return the address of one among several."""
    return advanced(builder, first, builder.mul(index, index.type(MBARRIER_BYTES)))


@primitive("mbarrier.init.shared::cta.b64 [$0], {count};", "l,~{{memory}}")
def initialise(host: HostBuilder, barrier: ir.Value, *, count: str) -> None:
    host.service("initialise_mbarrier", barrier, int(count))


@primitive("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;", "~{{memory}}")
def publish_initialisation(host: HostBuilder) -> None:
    """The barrier that follows does all the ordering that the emulator checks."""


# With the fence above, it shows a cluster its new mbarriers. A release would take a microsecond.
@primitive("barrier.cluster.arrive.relaxed; barrier.cluster.wait;", "~{{memory}}", convergent=True)
def meet_cluster(host: HostBuilder) -> None:
    host.service("cluster_barrier")


@primitive("mbarrier.arrive.shared::cta.b64 _, [$0];", "l,~{{memory}}")
def arrive(host: HostBuilder, barrier: ir.Value) -> None:
    host.service("arrive", barrier)


@primitive("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;", "l,r,~{{memory}}")
def arrive_expecting(host: HostBuilder, barrier: ir.Value, nbytes: ir.Value) -> None:
    host.service("expect_bytes", barrier, nbytes)
    host.service("arrive", barrier)


# Arrive at the same mbarrier in the block of that rank. With the scope "cta" it publishes no stores
# to that block, and only says that this thread's reads are over.
@primitive(
    "{{ .reg .b32 at; cvt.u32.u64 at, $0; mapa.shared::cluster.u32 at, at, $1; "
    "mbarrier.arrive.release.{scope}.shared::cluster.b64 _, [at]; }}",
    "l,r,~{{memory}}",
)
def arrive_at_peer(host: HostBuilder, barrier: ir.Value, rank: ir.Value, *, scope: str) -> None:
    host.service("arrive_at_peer", barrier, rank)


# A call to `__assertfail` could say more than a trap, but would make ptxas serialise every `wgmma`.
@primitive(
    "{{ .reg .pred p; .reg .u32 tries; mov.u32 tries, 0; AGAIN: "
    "mbarrier.try_wait.parity.acquire.{scope}.shared::cta.b64 p, [$0], $1; @p bra DONE; "
    f"add.u32 tries, tries, 1; setp.lt.u32 p, tries, {MOST_TRIES}; @p bra AGAIN; trap; DONE: "
    "}}",
    "l,r,~{{memory}}",
)
def wait(host: HostBuilder, barrier: ir.Value, parity: ir.Value, *, scope: str) -> None:
    host.service("wait_for_phase", barrier, parity)
