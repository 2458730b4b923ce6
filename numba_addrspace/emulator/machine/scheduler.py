"""Which thread runs when.

Blocks run one at a time, in order, so a block never waits in vain for an earlier one. Within a
block the warps take turns, and within a warp's turn the lanes do. Nothing depends on the time.
"""

from numba_addrspace.emulator.machine.banks import tally_requests
from numba_addrspace.emulator.machine.native import (
    count_steps,
    native,
    pause,
    service,
    suspend,
    switch,
)
from numba_addrspace.emulator.machine.state import QUANTUM, ROUNDS, Machine, Pause, State
from numba_addrspace.emulator.machine.synchronisation import release_block, release_lanes
from numba_addrspace.types.hardware import WARP_SIZE

CALLBACK_STEPS = 100
_UNSTARTED = -1  # in place of a thread's line


@native
def resume(m: Machine, number: int) -> None:
    thread = m.threads[number]
    m.current, m.quantum = number, QUANTUM
    if thread.line == _UNSTARTED:
        m.line = m.instance = 0
        switch(m.scheduler_context, thread.restart)
    else:
        switch(m.scheduler_context, thread.context)
    m.resumes += 1
    if m.resumes % 16384 == 0:
        pause(m, Pause.BREATH)


@native
def run_warp(m: Machine, first: int, stop: int) -> bool:
    """Give a warp its turn, and tell whether any lane could run."""
    ran = False
    for round in range(ROUNDS):
        idle = True
        for number in range(first, stop):
            if m.threads[number].state == State.READY:
                resume(m, number)
                ran, idle = True, False
        if idle:
            break
        release_lanes(m, first, stop, round == ROUNDS - 1)
    return ran


@native
def run_block(m: Machine) -> None:
    m.now += 1
    m.block_began = m.barrier_passed = m.now
    for number in range(m.thread_count):
        thread = m.threads[number]
        thread.state, thread.line = State.READY.value, _UNSTARTED
        thread.locals, thread.arena_top = 1, thread.arena
        thread.groups = thread.landed = thread.agreements = 0
    while True:
        ran = False
        for first in range(0, m.thread_count, WARP_SIZE):
            ran |= run_warp(m, first, min(first + WARP_SIZE, m.thread_count))
        if not ran:
            tally_requests(m, m.request_count)
            if not release_block(m):
                return


@service
def run_grid(m: Machine) -> None:
    for z in range(m.grid[2]):
        for y in range(m.grid[1]):
            for x in range(m.grid[0]):
                m.block_index[0], m.block_index[1], m.block_index[2] = x, y, z
                run_block(m)
    pause(m, Pause.DONE)


@service
def step(m: Machine) -> None:
    """Count an iteration or a call. A thread that spins lets the others run."""
    count_steps(m, 1)
    m.quantum -= 1
    if m.quantum <= 0:
        suspend(m, State.READY)


@service
def finish(m: Machine) -> None:
    m.steps = 0
    suspend(m, State.FINISHED)


@service
def call_python(
    m: Machine, callback: int, a: int, b: int, c: int, d: int, e: int, f: int, g: int, h: int
) -> int:
    count_steps(m, CALLBACK_STEPS)
    for place, value in enumerate((callback, a, b, c, d, e, f, g, h)):
        m.threads[m.current].details[place] = value
    pause(m, Pause.CALLBACK)
    return m.threads[m.current].details[0]


REGISTERS = ("tid", "ntid", "ctaid", "nctaid")


@service
def register(m: Machine, which: int, axis: int) -> int:
    return (m.threads[m.current].index, m.block, m.block_index, m.grid)[which][axis]


@service
def lane(m: Machine) -> int:
    return m.current % WARP_SIZE


@service
def dynamic_bytes(m: Machine) -> int:
    return m.dynamic_bytes
