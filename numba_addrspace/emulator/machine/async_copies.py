"""Asynchronous copies. The bytes move at once, but nobody may touch them until they have landed."""

from numba_addrspace.emulator.machine.addressing import locate
from numba_addrspace.emulator.machine.native import memmove, service
from numba_addrspace.emulator.machine.state import AccessKind, Machine
from numba_addrspace.types import AddressSpace
from numba_addrspace.types.copies import MAX_GROUPS


@service
def copy_async(m: Machine, target: int, source: int, size: int, align: int) -> None:
    value = locate(m, source, size, align, AddressSpace.GLOBAL, AccessKind.LOAD, 0)
    host = locate(m, target, size, align, AddressSpace.SHARED, AccessKind.STORE, 0)
    memmove(host, value, size)
    offset = host - m.shared
    if 0 <= offset <= m.shared_bytes - size:  # with no checks, it may be anywhere
        for granule in range(offset >> m.granule, offset + size >> m.granule):
            flight = m.flights[granule]
            flight.time, flight.thread, flight.line = m.now, m.current, m.line


@service
def commit_copies(m: Machine) -> None:
    thread = m.threads[m.current]
    m.now += 1
    thread.commits[thread.groups % MAX_GROUPS] = m.now
    thread.groups += 1


@service
def wait_for_copies(m: Machine, pending: int) -> None:
    thread = m.threads[m.current]
    if thread.groups > pending:
        thread.landed = max(
            thread.landed, thread.commits[(thread.groups - pending - 1) % MAX_GROUPS]
        )
