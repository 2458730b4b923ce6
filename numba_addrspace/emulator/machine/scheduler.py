"""Which thread of a block runs when.

The warps take turns, and within a warp's turn the lanes do. Nothing depends on the time: with a
seed of 0 they go in order, and with any other as its random numbers say.
"""

from numba_addrspace.emulator.machine.native import (
    MIXER,
    block_at,
    count_steps,
    native,
    pause,
    service,
    subroutine,
    suspend,
    switch,
    thread_at,
    turn_to,
)
from numba_addrspace.emulator.machine.requests import tally_requests
from numba_addrspace.emulator.machine.state import (
    QUANTUM,
    RESIDENT,
    ROUNDS,
    TIME_SLICE,
    Machine,
    Pause,
    State,
)
from numba_addrspace.emulator.machine.synchronisation import release_block, release_lanes
from numba_addrspace.types.hardware import WARP_SIZE

CALLBACK_STEPS = 100
UNSTARTED = -1  # in place of a thread's line


@native
def draw(m: Machine, count: int) -> int:
    """Return a random number below `count`."""
    m.random += 1
    mixed = (m.random + m.seed * MIXER) * MIXER
    return ((mixed ^ mixed >> 32) * MIXER >> 32 & 0xFFFFFFFF) * count >> 32


@native
def resume(m: Machine, number: int) -> None:
    turn_to(m, number)
    thread = thread_at(m.thread)
    m.quantum = QUANTUM - draw(m, QUANTUM // 2) if m.seed else QUANTUM
    if thread.line == UNSTARTED:
        m.line = m.instance = 0
        switch(m.scheduler_context, thread.restart)
    else:
        switch(m.scheduler_context, thread.context)
    m.resumes += 1
    if m.resumes % 16384 == 0:
        pause(m, Pause.BREATH)


@subroutine
def run_warp(m: Machine, first: int, stop: int) -> bool:
    """Give a warp its turn, and tell whether any lane could run."""
    threads, scramble = block_at(m.block).threads, draw(m, WARP_SIZE) if m.seed else 0
    for round in range(ROUNDS):
        idle = True
        for lane in range(WARP_SIZE):
            number = first + (lane ^ scramble)
            if number < stop and threads[number].state == State.READY:
                resume(m, number)
                idle = False
                if m.is_yielding:
                    return True
        if idle:
            return round > 0
        release_lanes(m, first, stop, round == ROUNDS - 1 or m.is_waiting != 0)
        if m.is_waiting:
            break
    return True


@native
def limit_steps(m: Machine) -> None:
    """Blocks that wait for one another share a limit, so that more of them take no longer."""
    block = block_at(m.block)
    if block.steps_since != m.finishes:
        block.steps, block.steps_since = 0, m.finishes
    m.step_limit = min(m.steps + m.max_steps - block.steps, RESIDENT * m.max_steps)


@subroutine
def run_block(m: Machine) -> None:
    """Give the block its turn, which lasts until it cannot go on or another should."""
    block, warps = block_at(m.block), -(-m.thread_count // WARP_SIZE)
    m.preempted -= block.is_preempted
    m.is_yielding = m.has_communicated = m.is_waiting = block.is_preempted = False
    limit_steps(m)
    left = min(TIME_SLICE, m.max_steps // 8)
    while block.state == State.READY and not block.is_preempted:
        first, before = block.warp * WARP_SIZE, m.steps
        ran = run_warp(m, first, min(first + WARP_SIZE, m.thread_count))
        if block.steps_since != m.finishes:
            block.steps, block.steps_since, before = 0, m.finishes, 0
        block.steps, left = block.steps + m.steps - before, left - (m.steps - before)

        block.idle_warps = 0 if ran else block.idle_warps + 1
        block.warp = (block.warp + (not m.is_yielding)) % warps
        if block.idle_warps == warps:
            if not m.preempted:  # or else some lanes have yet to join their requests
                tally_requests(m, m.request_count)
            release_block(m)
            block.idle_warps, block.warp = 0, draw(m, warps) if m.seed else 0
        elif ran:
            takes_turns = m.seed or m.cluster > 1 or m.has_communicated
            block.is_preempted = m.is_yielding or takes_turns or left < 0
    block.is_preempted = block.is_preempted != 0
    m.preempted += block.is_preempted


@service
def step(m: Machine) -> None:
    """Count an iteration or a call. A thread that spins lets the others run."""
    count_steps(m, 1)
    m.quantum -= 1
    if m.quantum <= 0:
        suspend(m, State.READY)


@service
def finish(m: Machine) -> None:
    m.steps, m.step_limit, m.stalls = 0, m.max_steps, 0
    m.finishes += 1
    suspend(m, State.FINISHED)


@service
def call_python(
    m: Machine, callback: int, a: int, b: int, c: int, d: int, e: int, f: int, g: int, h: int
) -> int:
    count_steps(m, CALLBACK_STEPS)
    details = thread_at(m.thread).details
    for place, value in enumerate((callback, a, b, c, d, e, f, g, h)):
        details[place] = value
    pause(m, Pause.CALLBACK)
    return details[0]


REGISTERS = ("tid", "ntid", "ctaid", "nctaid")


@service
def register(m: Machine, which: int, axis: int) -> int:
    indices = thread_at(m.thread).index, m.block_shape, block_at(m.block).index, m.grid_shape
    return indices[which][axis]


@service
def lane(m: Machine) -> int:
    return m.current % WARP_SIZE


@service
def dynamic_bytes(m: Machine) -> int:
    return m.dynamic_bytes
