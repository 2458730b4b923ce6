"""What whole warps and warpgroups do as one: named barriers, and the pool of registers.

The last thread to arrive does the work for all of them.
"""

from numba_addrspace.emulator.machine.native import (
    block_at,
    native,
    service,
    subroutine,
    suspend,
    thread_at,
)
from numba_addrspace.emulator.machine.state import NAMED_BARRIERS, WARPS, Machine, State
from numba_addrspace.types.hardware import WARP_SIZE
from numba_addrspace.types.tensor.fragments import WARPGROUP_SIZE


@subroutine
def gather(m: Machine, size: int, operand: int) -> bool:
    """Tell whether we are the last of our warp or warpgroup. The others wait here for that one."""
    threads, first = block_at(m.block).threads, m.current & -size
    state = State.AT_WARP_INSTRUCTION if size == WARP_SIZE else State.AT_WARPGROUP_INSTRUCTION
    threads[m.current].value = operand
    for number in range(first + size - 1, first - 1, -1):
        other = threads[number]
        if number != m.current and (other.state != state.value or other.line != m.line):
            suspend(m, state.value)
            return False
    return True


@subroutine
def dismiss(m: Machine, size: int) -> None:
    """Let the threads go on that have waited in `gather`."""
    first = m.current & -size
    for number in range(first, first + size):
        block_at(m.block).threads[number].state = State.READY.value


@service
def exchange(m: Machine, operand: int) -> None:
    """Wait for all lanes of the warp. Each can then ask for the operand of any."""
    if gather(m, WARP_SIZE, operand):
        block, first = block_at(m.block), m.current & -WARP_SIZE
        for number in range(first, first + WARP_SIZE):
            block.posted[number] = block.threads[number].value
        dismiss(m, WARP_SIZE)


@service
def operand_of(m: Machine, lane: int) -> int:
    return block_at(m.block).posted[(m.current & -WARP_SIZE) + lane % WARP_SIZE]


@native
def is_last_lane(m: Machine, number: int) -> bool:
    """Tell whether our warp's other lanes are at that named barrier, or have finished."""
    first = m.current & -WARP_SIZE
    for lane in range(min(first + WARP_SIZE, m.thread_count) - 1, first - 1, -1):
        other = block_at(m.block).threads[lane]
        is_here = other.state == State.AT_NAMED_BARRIER and other.value == number
        if not (is_here or lane == m.current or other.state == State.FINISHED):
            return False
    return True


@subroutine
def wake_warp(m: Machine, warp: int, acquired: int) -> None:
    for number in range(warp * WARP_SIZE, min((warp + 1) * WARP_SIZE, m.thread_count)):
        thread = block_at(m.block).threads[number]
        if thread.state != State.FINISHED:
            thread.state, thread.acquired = State.READY.value, max(thread.acquired, acquired)


@service
def named_barrier(m: Machine, number: int, wanted: int, waits: int) -> None:
    """It counts whole warps. Those that wait learn all that any of them knew when it arrived."""
    block, us, warp = block_at(m.block), thread_at(m.thread), m.current // WARP_SIZE
    us.value = number = number % NAMED_BARRIERS
    us.state = State.AT_NAMED_BARRIER.value
    if is_last_lane(m, number):
        barrier, m.has_handovers = block.named_barriers[number], True
        if not barrier.arrived:
            barrier.acquired, barrier.met[:] = 0, 0
        for lane in range(warp * WARP_SIZE, min((warp + 1) * WARP_SIZE, m.thread_count)):
            barrier.acquired = max(barrier.acquired, block.threads[lane].acquired)
        for other in range(WARPS):
            barrier.met[other] = max(barrier.met[other], block.met[warp, other])
        m.now += 1
        barrier.met[warp], barrier.wanted = m.now, wanted
        barrier.arrived += WARP_SIZE
        barrier.waiting |= waits << warp
        if not waits:
            wake_warp(m, warp, 0)

        for waiter in range(WARPS if barrier.arrived >= wanted else 0):
            if barrier.waiting >> waiter & 1:
                wake_warp(m, waiter, barrier.acquired)
                for other in range(WARPS):
                    block.met[waiter, other] = max(block.met[waiter, other], barrier.met[other])
        if barrier.arrived >= wanted:
            barrier.arrived = barrier.waiting = 0
    suspend(m, us.state)


@service
def set_registers(m: Machine, count: int) -> None:
    """Give the warpgroup's spare registers to the block's pool, or wait to take more from there."""
    if not gather(m, WARPGROUP_SIZE, count):
        return
    block, group = block_at(m.block), m.current // WARPGROUP_SIZE
    while count - block.registers[group] > block.spare_registers:
        suspend(m, State.AT_REGISTER_POOL)
    block.spare_registers -= count - block.registers[group]
    block.registers[group] = count
    dismiss(m, WARPGROUP_SIZE)
    for number in range(m.thread_count):
        if block.threads[number].state == State.AT_REGISTER_POOL:
            block.threads[number].state = State.READY.value
