"""mbarriers. A phase completes once no arrival is pending and no byte is outstanding.

As on a GPU, the counts are in the mbarrier's own eight bytes of shared memory.
"""

from numba_addrspace.emulator.machine.addressing import locate
from numba_addrspace.emulator.machine.async_copies import take_off
from numba_addrspace.emulator.machine.native import (
    block_at,
    native,
    pause,
    service,
    subroutine,
    suspend,
    thread_at,
    word_at,
)
from numba_addrspace.emulator.machine.state import DEFINED, AccessKind, Machine, Pause, State
from numba_addrspace.emulator.machine.synchronisation import publish
from numba_addrspace.types import AddressSpace
from numba_addrspace.types.hardware import VECTOR_BYTES

# From the lowest bit: the phase's parity, the arrivals of each phase, those that are pending, and
# the bytes that are outstanding. The last two may fall below zero.
_EXPECTED, PENDING, BYTES = 1, 21, 42
_COUNT = (1 << PENDING - _EXPECTED) - 1


@native
def offset_of(m: Machine, barrier: int, access: int) -> int:
    """Return where an mbarrier is in the block's shared memory."""
    host = locate(m, barrier, 8, 8, AddressSpace.SHARED, access, 0, DEFINED)
    if not 0 <= host - block_at(m.block).shared < m.shared_bytes:  # even with no checks
        pause(m, Pause.SPACE)
    return host - block_at(m.block).shared


@subroutine
def count_down(m: Machine, offset: int, arrivals: int, nbytes: int) -> None:
    block = block_at(m.block)
    word = word_at(block.shared + offset)
    word.value -= (arrivals << PENDING) + (nbytes << BYTES)
    if word.value >> PENDING == 0:
        word.value = word.value ^ 1 | (word.value >> _EXPECTED & _COUNT) << PENDING
        m.now += 1
        block.completed[offset >> 3] = m.now
        for number in range(m.thread_count):
            thread = block.threads[number]
            if thread.state == State.AT_MBARRIER and thread.value == offset:
                thread.state = State.READY.value


@service
def initialise_mbarrier(m: Machine, barrier: int, count: int) -> None:
    offset = offset_of(m, barrier, AccessKind.STORE)
    word_at(block_at(m.block).shared + offset).value = count << _EXPECTED | count << PENDING


@service
def expect_bytes(m: Machine, barrier: int, nbytes: int) -> None:
    count_down(m, offset_of(m, barrier, AccessKind.REDUCE), 0, -nbytes)


@service
def arrive(m: Machine, barrier: int) -> None:
    publish(m, False)
    count_down(m, offset_of(m, barrier, AccessKind.REDUCE), 1, 0)


@service
def copy_bulk(m: Machine, target: int, source: int, nbytes: int, barrier: int) -> None:
    offset = offset_of(m, barrier, AccessKind.REDUCE)
    take_off(m, target, source, nbytes, VECTOR_BYTES, offset + 1)
    publish(m, False)  # the wait that covers the bytes orders them, whoever has arrived
    count_down(m, offset, 0, nbytes)


@service
def wait_for_phase(m: Machine, barrier: int, parity: int) -> None:
    """Suspend the thread for as long as the current phase has that parity."""
    offset, block = offset_of(m, barrier, AccessKind.OBSERVE), block_at(m.block)
    thread = thread_at(m.thread)
    while word_at(block.shared + offset).value & 1 == parity:
        thread.value = offset
        suspend(m, State.AT_MBARRIER)
    block.landed[offset >> 3] = block.completed[offset >> 3]
    m.now += 1
    thread.acquired = m.now
