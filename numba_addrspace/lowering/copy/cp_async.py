"""`cp.async`: copies from global to shared memory that run behind the threads, in groups."""

from llvmlite import ir

from numba_addrspace._numba import cgutils
from numba_addrspace.lowering.copy import bulk
from numba_addrspace.lowering.copy.walks import MemRef, walk
from numba_addrspace.lowering.core.words import pointing_at
from numba_addrspace.lowering.ptx.primitives import HostBuilder, primitive
from numba_addrspace.lowering.ptx.team import Team, synchronise
from numba_addrspace.types.copies import SINCE
from numba_addrspace.types.hardware import VECTOR_BYTES

_VOID = ir.VoidType()


def copy(builder: ir.IRBuilder, dst: MemRef, src: MemRef, width: int, team: Team | None) -> None:
    """Start to copy a grid of words."""

    def start(target: ir.Value, source: ir.Value) -> None:
        byte = cgutils.int8_t
        copy_word(
            builder, dst.placed(builder, target, byte), src.placed(builder, source, byte), width
        )

    walk(builder, [dst, src], start, team=team)


def copy_word(builder: ir.IRBuilder, target: ir.Value, source: ir.Value, width: int) -> None:
    """Start to copy `width` bytes, given pointers in their spaces."""
    cache = "cg" if width == VECTOR_BYTES else "ca"  # only the widest can go past L1
    pointers = (pointing_at(builder, pointer, cgutils.int8_t) for pointer in (target, source))
    _copy(builder, _VOID, *pointers, cache=cache, width=width)


def commit(builder: ir.IRBuilder, cc: tuple[int, int]) -> None:
    """Make a group of the copies since the last commit."""
    if cc >= SINCE["async"]:
        _commit(builder, _VOID)
    if cc >= SINCE["bulk"]:
        bulk.commit(builder)


def wait(builder: ir.IRBuilder, cc: tuple[int, int], pending: int) -> None:
    """Wait until the whole block can see all groups but the last `pending`."""
    if cc >= SINCE["async"]:
        _wait(builder, _VOID, pending=pending)
    if cc >= SINCE["bulk"]:
        bulk.wait(builder, pending)
    synchronise(builder)


@primitive("cp.async.{cache}.shared.global [$0], [$1], {width};", "l,l,~{{memory}}")
def _copy(host: HostBuilder, target: ir.Value, source: ir.Value, *, cache: str, width: str) -> None:
    host.service("copy_async", target, source, int(width), int(width))


@primitive("cp.async.commit_group;", "~{{memory}}")
def _commit(host: HostBuilder) -> None:
    host.service("commit_copies")


@primitive("cp.async.wait_group {pending};", "~{{memory}}")
def _wait(host: HostBuilder, *, pending: str) -> None:
    host.service("wait_for_copies", int(pending))
