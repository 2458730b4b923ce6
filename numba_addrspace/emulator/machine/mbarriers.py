"""mbarriers. A phase completes once no arrival is pending and the expected bytes have been copied.

The counts lie beside shared memory, where the mbarrier's own eight bytes serve to find races.
"""

from numba_addrspace.emulator.machine.addressing import locate
from numba_addrspace.emulator.machine.async_copies import take_off
from numba_addrspace.emulator.machine.native import (
    blame,
    block_at,
    checking,
    horizon,
    pause,
    service,
    subroutine,
    suspend,
    thread_at,
)
from numba_addrspace.emulator.machine.peers import in_peer, owner_of
from numba_addrspace.emulator.machine.state import DEFINED, AccessKind, Block, Machine, Pause, State
from numba_addrspace.emulator.machine.synchronisation import publish
from numba_addrspace.types import AddressSpace
from numba_addrspace.types.hardware import VECTOR_BYTES


@subroutine
def offset_of(m: Machine, barrier: int, access: int) -> int:
    """Return where an mbarrier is in its block's shared memory."""
    thread, owner = thread_at(m.thread), owner_of(m, barrier)
    acquired = thread.acquired
    space = AddressSpace.SHARED.value if owner == m.block else AddressSpace.CLUSTER.value
    offset = locate(m, barrier, 8, 8, space, access, 0, DEFINED) - block_at(owner).shared
    thread.acquired = acquired  # a wait orders us only after its phase
    if not 0 <= offset < m.shared_bytes:  # even with no checks
        pause(m, Pause.SPACE)
    return offset


@subroutine
def advance(m: Machine, owner: Block, offset: int) -> None:
    """Complete the phase, if nothing is missing."""
    barrier = owner.mbarriers[offset >> 3]
    if barrier.pending or barrier.expected != barrier.copied:
        return
    m.now += 1
    barrier.completed, barrier.pending, barrier.parity = m.now, barrier.count, barrier.parity ^ 1
    barrier.last_expected, barrier.last_copied = barrier.expected, barrier.copied
    barrier.expected = barrier.copied = 0
    for number in range(m.thread_count):
        thread = owner.threads[number]
        if thread.state == State.AT_MBARRIER and thread.value == offset:
            thread.state = owner.state = State.READY.value
            owner.idle_warps = 0


@subroutine
def count_copy(m: Machine, owner: Block, offset: int, nbytes: int) -> None:
    """Count the bytes that the running thread has copied.

    If it cannot know that the last phase is over, they were meant for that one, which expected too
    few. The report waits for the next fault or phase, so that it can say how many came in all.
    """
    barrier = owner.mbarriers[offset >> 3]
    is_unopened = barrier.pending == barrier.count and not barrier.expected
    is_late = is_unopened and barrier.completed > horizon(m)
    if is_late and not m.overrun and checking(m, Pause.RACE):
        m.overrun = owner.mbarriers.ctypes.data + (offset >> 3) * owner.mbarriers.itemsize
        blame(m, block_at(m.block).number, m.current, m.line)
    barrier.copy_time, barrier.copy_block = m.now, block_at(m.block).number
    barrier.copy_thread, barrier.copy_line = m.current, m.line
    publish(m, False)  # the wait that covers the bytes orders them, whoever has arrived
    barrier.copied += nbytes
    advance(m, owner, offset)


@subroutine
def count_arrival(m: Machine, pointer: int, arrivals: int, nbytes: int) -> None:
    offset, owner = offset_of(m, pointer, AccessKind.REDUCE), block_at(owner_of(m, pointer))
    if m.overrun == owner.mbarriers.ctypes.data + (offset >> 3) * owner.mbarriers.itemsize:
        pause(m, Pause.BYTE_COUNT)
    if arrivals:
        publish(m, False)
    barrier = owner.mbarriers[offset >> 3]
    barrier.line = m.line if nbytes or not barrier.expected else barrier.line
    barrier.pending, barrier.expected = barrier.pending - arrivals, barrier.expected + nbytes
    advance(m, owner, offset)


@service
def initialise_mbarrier(m: Machine, pointer: int, count: int) -> None:
    block, place = block_at(m.block), offset_of(m, pointer, AccessKind.STORE) >> 3
    block.first_mbarrier = min(block.first_mbarrier, place)
    block.last_mbarrier = max(block.last_mbarrier, place)
    barrier, m.has_handovers = block.mbarriers[place], True
    barrier.count = barrier.pending = count
    barrier.parity = barrier.expected = barrier.copied = barrier.completed = 0


@service
def expect_bytes(m: Machine, pointer: int, nbytes: int) -> None:
    count_arrival(m, pointer, 0, nbytes)


@service
def arrive(m: Machine, pointer: int) -> None:
    count_arrival(m, pointer, 1, 0)


@service
def arrive_at_peer(m: Machine, pointer: int, rank: int) -> None:
    count_arrival(m, in_peer(m, pointer, rank), 1, 0)


@service
def copy_bulk(m: Machine, target: int, source: int, nbytes: int, pointer: int) -> None:
    offset = offset_of(m, pointer, AccessKind.REDUCE)
    take_off(m, target, source, nbytes, VECTOR_BYTES, offset + 1)
    count_copy(m, block_at(m.block), offset, nbytes)


@service
def wait_for_phase(m: Machine, pointer: int, parity: int) -> None:
    """Suspend the thread for as long as the current phase has that parity."""
    offset, thread = offset_of(m, pointer, AccessKind.OBSERVE), thread_at(m.thread)
    barrier = block_at(m.block).mbarriers[offset >> 3]
    while barrier.parity == parity & 1:
        thread.value = offset
        suspend(m, State.AT_MBARRIER)
    barrier.landed = max(barrier.landed, barrier.completed)
    thread.acquired = max(thread.acquired, barrier.completed)
