"""Asynchronous copies. The bytes move at once, but nobody may touch them until they have landed."""

from numba_addrspace.emulator.machine.addressing import locate
from numba_addrspace.emulator.machine.flights import note_flight
from numba_addrspace.emulator.machine.native import block_at, memmove, native, service, thread_at
from numba_addrspace.emulator.machine.state import DEFINED, AccessKind, Machine
from numba_addrspace.types import AddressSpace
from numba_addrspace.types.copies import MAX_GROUPS


@native
def take_off(m: Machine, target: int, source: int, size: int, align: int, barrier: int) -> None:
    """Start a copy. `barrier` is one more than its mbarrier's offset, or 0 if it joins a group."""
    value = locate(m, source, size, align, AddressSpace.GLOBAL, AccessKind.LOAD, 0, DEFINED)
    host = locate(m, target, size, align, AddressSpace.SHARED, AccessKind.STORE, 0, m.taint)
    memmove(host, value, size)
    note_flight(m, block_at(m.block), host, size, barrier)


@service
def copy_async(m: Machine, target: int, source: int, size: int, align: int) -> None:
    take_off(m, target, source, size, align, 0)


@service
def commit_copies(m: Machine) -> None:
    thread = thread_at(m.thread)
    m.now += 1
    thread.commits[thread.groups % MAX_GROUPS] = m.now
    thread.groups += 1


@service
def wait_for_copies(m: Machine, pending: int) -> None:
    thread = thread_at(m.thread)
    if thread.groups > pending:
        thread.landed = max(
            thread.landed, thread.commits[(thread.groups - pending - 1) % MAX_GROUPS]
        )
