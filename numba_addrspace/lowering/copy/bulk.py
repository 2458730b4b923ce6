"""TMA's bulk copies (`cp.async.bulk`, from sm_90), made to complete in groups as `cp.async` does.

A bulk copy reports to an mbarrier. So the block has a ring of them, one for each group in flight,
which its first thread alone uses. The kernel opens the ring as it starts, and drains it as it ends.

Only a kernel that reaches a bulk copy has the ring. A device function that commits or waits cannot
know whether its callers will, so it tests a flag that is settled in the text that a link is given.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from llvmlite import ir

from numba_addrspace._numba import cgutils, current_flags, seams
from numba_addrspace.lowering.copy.walks import MemRef
from numba_addrspace.lowering.core import flags
from numba_addrspace.lowering.core.specialisations import specialisation_of
from numba_addrspace.lowering.ptx import qualified
from numba_addrspace.lowering.ptx.primitives import HostBuilder, helper, primitive
from numba_addrspace.lowering.ptx.team import is_leader
from numba_addrspace.lowering.ptx.traps import device_assert
from numba_addrspace.types import AddressSpace
from numba_addrspace.types.copies import MAX_GROUPS
from numba_addrspace.types.hardware import VECTOR_BYTES

_VOID, _I8, _I32, _I64 = ir.VoidType(), cgutils.int8_t, cgutils.int32_t, cgutils.intp_t
RING, _FLAG, _OPEN, _CLOSE = (f"_addrspace_ring{part}" for part in ("", "_flag", "_open", "_close"))
_LAYOUT = ir.LiteralStructType([ir.ArrayType(_I64, MAX_GROUPS), _I32, _I32])

# On sm_120 a copy to `.shared::cluster` links a system call of the driver's. `.shared::cta` needs
# PTX 8.6, as these architectures do anyway, while a toolkit for sm_90 may be older.
_CTA_WINDOW_SINCE = (10, 0)


class _GroupRing:
    """The mbarriers, and how many groups have been committed and have been waited for."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self._builder = builder
        if RING not in builder.module.globals:
            ring = ir.GlobalVariable(builder.module, _LAYOUT, RING, AddressSpace.SHARED.value)
            ring.initializer, ring.linkage, ring.align = _LAYOUT(ir.Undefined), "linkonce_odr", 8
        self._ring = builder.module.globals[RING]
        self.committed, self.landed = (builder.gep(self._ring, [_I32(0), _I32(n)]) for n in (1, 2))

    def barrier(self, group: ir.Value) -> ir.Value:
        slot = self._builder.urem(group, _I32(MAX_GROUPS))
        return self._builder.gep(self._ring, [_I32(0), _I32(0), slot])

    def open(self) -> None:
        builder = self._builder
        for group in range(MAX_GROUPS):
            _initialise(builder, _VOID, self.barrier(_I32(group)))
        builder.store(_I32(0), self.committed)
        builder.store(_I32(0), self.landed)

    def commit(self, pending: int) -> None:
        group = self._builder.load(self.committed)
        _arrive(self._builder, _VOID, self.barrier(group))
        self._builder.store(self._builder.add(group, _I32(1)), self.committed)
        self.wait(pending)

    def wait(self, pending: int) -> None:
        builder = self._builder
        test, poll, done = (
            builder.append_basic_block(f"ring.{n}") for n in ("test", "poll", "done")
        )
        committed, first = builder.load(self.committed), builder.load(self.landed)
        entry = builder.block
        builder.branch(test)

        builder.position_at_end(test)
        landed = builder.phi(_I32)
        landed.add_incoming(first, entry)
        builder.cbranch(
            builder.icmp_unsigned(">", builder.sub(committed, landed), _I32(pending)), poll, done
        )

        builder.position_at_end(poll)
        parity = builder.and_(builder.udiv(landed, _I32(MAX_GROUPS)), _I32(1))
        has_landed = _try_wait(builder, _I32, self.barrier(landed), parity)
        landed.add_incoming(builder.add(landed, has_landed), poll)
        builder.branch(test)

        builder.position_at_end(done)
        builder.store(landed, self.landed)


def copy(builder: ir.IRBuilder, dst: MemRef, src: MemRef) -> None:
    """Start to copy a row of 16-byte words."""
    problem = "a bulk copy needs a kernel that Numba has compiled: pass method='async'"
    device_assert(builder, flags.is_set(builder, _FLAG), problem)
    nbytes = builder.mul(builder.trunc(dst.size(builder), _I32), _I32(VECTOR_BYTES))
    with builder.if_then(builder.and_(is_leader(builder), cgutils.is_not_null(builder, nbytes))):
        ring = _GroupRing(builder)
        barrier = ring.barrier(builder.load(ring.committed))
        qualified.fence_proxy(builder)  # it orders the opening of the ring, too
        _expect(builder, _VOID, barrier, nbytes)
        pointers = (view.placed(builder, view.data, _I8) for view in (dst, src))
        _copy(builder, _VOID, *pointers, nbytes, barrier, window=shared_window())


def shared_window() -> str:
    """Return how a TMA load names the block's own shared memory."""
    return "cta" if current_flags().compute_capability[:2] >= _CTA_WINDOW_SINCE else "cluster"


def commit(builder: ir.IRBuilder) -> None:
    """End a group. The next needs a free mbarrier, and so may have to wait for the oldest."""
    with _as_leader(builder) as ring:
        ring.commit(pending=MAX_GROUPS - 1)


def wait(builder: ir.IRBuilder, pending: int) -> None:
    """Have the first thread wait for all groups but the last `pending`."""
    with _as_leader(builder) as ring:
        ring.wait(pending)


def settled(modules: Sequence[ir.Module], module: ir.Module, text: str) -> str:
    """Return the `text` of one of a kernel's `modules`, with the flag set or the ring gone."""
    if RING not in module.globals:
        return text
    if _OPEN not in modules[0].globals:
        ring = module.globals[RING]
        return text.replace(str(ring), "").replace(ring.get_reference(), "null")
    return flags.with_flag(module, text, _FLAG)


@seams.mark_kernel
def _give_ring(stock: Callable[[ir.Function], None], kernel: ir.Function) -> None:
    specialisation = specialisation_of(kernel.module)
    modules = specialisation.library.modules if specialisation else ()
    specialisations = filter(None, map(specialisation_of, modules))
    if any(plan.method == "bulk" for each in specialisations for _, plan in each.copies):
        # Shared memory goes to another block when this one ends, so no copy may outlast it.
        steps = {_OPEN: _GroupRing.open, _CLOSE: lambda ring: ring.commit(pending=0)}
        opening, closing = (_for_leader(kernel.module, *step) for step in steps.items())
        builder = ir.IRBuilder()
        builder.position_at_start(kernel.entry_basic_block)
        builder.call(opening, [])
        for block in kernel.blocks:
            if isinstance(block.terminator, ir.Ret):
                builder.position_before(block.terminator)
                builder.call(closing, [])
    stock(kernel)


def _for_leader(module: ir.Module, name: str, step: Callable[[_GroupRing], None]) -> ir.Function:
    builder = helper(module, name)
    with builder.if_then(is_leader(builder)):
        step(_GroupRing(builder))
    builder.ret_void()
    return builder.function


@contextlib.contextmanager
def _as_leader(builder: ir.IRBuilder) -> Iterator[_GroupRing]:
    with builder.if_then(builder.and_(flags.is_set(builder, _FLAG), is_leader(builder))):
        yield _GroupRing(builder)


@primitive("mbarrier.init.shared.b64 [$0], 1;", "l,~{{memory}}")
def _initialise(host: HostBuilder, barrier: ir.Value) -> None:
    host.service("initialise_mbarrier", barrier, 1)


@primitive("mbarrier.expect_tx.shared.b64 [$0], $1;", "l,r,~{{memory}}")
def _expect(host: HostBuilder, barrier: ir.Value, nbytes: ir.Value) -> None:
    host.service("expect_bytes", barrier, nbytes)


@primitive("mbarrier.arrive.shared.b64 _, [$0];", "l,~{{memory}}")
def _arrive(host: HostBuilder, barrier: ir.Value) -> None:
    host.service("arrive", barrier)


@primitive(
    "{{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [$1], $2; selp.u32 $0, 1, 0, p; }}",
    "=r,l,r,~{{memory}}",
)
def _try_wait(host: HostBuilder, barrier: ir.Value, parity: ir.Value) -> ir.Value:
    host.service("wait_for_phase", barrier, parity)  # a GPU's may time out, and is tried again
    return _I32(1)


@primitive(
    "cp.async.bulk.shared::{window}.global.mbarrier::complete_tx::bytes [$0], [$1], $2, [$3];",
    "l,l,r,l,~{{memory}}",
)
def _copy(
    host: HostBuilder,
    target: ir.Value,
    source: ir.Value,
    nbytes: ir.Value,
    barrier: ir.Value,
    *,
    window: str,
) -> None:
    host.service("copy_bulk", target, source, nbytes, barrier)
