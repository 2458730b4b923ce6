"""Shared memory that a copy may still be writing, or that a product or a TMA store may still read.

The bytes move at once. What is checked is that the kernel could not have told: that a wait has
covered the operation, and that whoever touches the bytes next is ordered after that wait.
"""

from numba_addrspace.emulator.machine.native import (
    block_at,
    flight_at,
    horizon,
    native,
    pause,
    subroutine,
    thread_at,
)
from numba_addrspace.emulator.machine.races import distance_from
from numba_addrspace.emulator.machine.state import (
    FLIGHT,
    KEPT_GROUPS,
    WARPGROUPS,
    Block,
    GroupQueue,
    Machine,
    Pause,
)
from numba_addrspace.types.hardware import VECTOR_BYTES
from numba_addrspace.types.tensor.fragments import WARPGROUP_SIZE

_FLIGHT_BYTES = FLIGHT.itemsize
STORES = WARPGROUPS  # the plane of TMA's reads, and the first thread's queue


@native
def note_flight(m: Machine, owner: Block, host: int, size: int, barrier: int) -> None:
    """Record a copy. `barrier` is one more than its mbarrier's offset, or 0 if it joins a group."""
    m.has_flights, offset = True, host - owner.shared
    if 0 <= offset <= m.shared_bytes - size:  # with no checks, it may be anywhere
        for granule in range(offset >> m.granule, offset + size >> m.granule):
            flight = flight_at(owner.flights + granule * _FLIGHT_BYTES)
            flight.time, flight.thread, flight.line = m.now, m.current, m.line
            flight.barrier = barrier


@native
def retired_at(m: Machine, queue: GroupQueue, time: int) -> int:
    """Return when a wait covered the read that began at `time`, or 0 if none has."""
    retired = 0
    for group in range(queue.groups - 1, -1, -1):
        if queue.groups - group > KEPT_GROUPS:
            return 1
        if queue.committed[group % KEPT_GROUPS] <= time:
            break
        retired = queue.retired[group % KEPT_GROUPS]
    return retired


@subroutine
def refuse_readers(m: Machine, owner: Block, chunk: int) -> None:
    for plane in range(STORES + 1):
        read = owner.reads[plane, chunk]
        if owner.readers >> plane & 1 and read.time >= owner.began:
            queue = owner.queues[plane + (read.thread if plane == STORES else 0)]
            retired = retired_at(m, queue, read.time)
            # A warpgroup waits as one, so each of its threads knows.
            waiter = m.current if plane == m.current // WARPGROUP_SIZE else read.thread
            if not retired or (
                retired >= horizon(m) and distance_from(m, retired, owner.number, waiter)
            ):
                details = thread_at(m.thread).details
                details[6], details[7] = 2 * (plane == STORES) + (retired != 0), read.line
                details[8] = owner.number * m.thread_count + read.thread
                pause(m, Pause.STILL_READ)


@subroutine
def refuse_flights(m: Machine, owner: Block, offset: int, size: int, writes: bool) -> None:
    for granule in range(offset >> m.granule, (offset + size - 1 >> m.granule) + 1):
        flight = flight_at(owner.flights + granule * _FLIGHT_BYTES)
        if flight.time >= owner.began and flight.time >= (
            min(owner.mbarriers[flight.barrier >> 3].landed, horizon(m))
            if flight.barrier
            else owner.threads[flight.thread].landed
        ):
            details = thread_at(m.thread).details
            details[6], details[7] = flight.barrier, flight.line
            pause(m, Pause.IN_FLIGHT)
    if writes and owner.readers:
        for chunk in range(offset // VECTOR_BYTES, (offset + size - 1) // VECTOR_BYTES + 1):
            refuse_readers(m, owner, chunk)


@native
def note_read(m: Machine, plane: int, host: int) -> None:
    """Record that 16 bytes of the running block are read until a wait for the next group."""
    block = block_at(m.block)
    offset = host - block.shared
    if 0 <= offset < m.shared_bytes:
        m.has_flights, block.readers = True, block.readers | 1 << plane
        read = block.reads[plane, offset // VECTOR_BYTES]
        read.time, read.thread, read.line = m.now, m.current, m.line


@native
def commit_reads(m: Machine, queue: GroupQueue) -> None:
    m.now += 1
    queue.committed[queue.groups % KEPT_GROUPS] = m.now
    queue.retired[queue.groups % KEPT_GROUPS] = 0
    queue.groups += 1


@native
def retire_reads(m: Machine, queue: GroupQueue, pending: int) -> None:
    """Wait for all groups but the last `pending`."""
    for group in range(max(queue.groups - KEPT_GROUPS, 0), queue.groups - pending):
        if not queue.retired[group % KEPT_GROUPS]:
            queue.retired[group % KEPT_GROUPS] = m.now
