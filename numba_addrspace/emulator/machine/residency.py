"""Which blocks are resident, and which of them runs next.

Blocks start in the order of their indices, as a look-back needs. One that keeps to itself runs to
its end. One that does an atomic in global memory makes way for a random other, so blocks really do
wait for one another. If all of them wait, more become resident, up to what a GPU would hold.
The blocks of a cluster come and go together, and take turns warp by warp.
"""

from numba_addrspace.emulator.machine.native import (
    block_at,
    checking,
    history_at,
    memset,
    native,
    pause,
    service,
    subroutine,
    thread_at,
    turn_to,
)
from numba_addrspace.emulator.machine.peers import settle_cluster
from numba_addrspace.emulator.machine.requests import tally_requests
from numba_addrspace.emulator.machine.scheduler import UNSTARTED, draw, run_block
from numba_addrspace.emulator.machine.state import NEVER_WRITTEN, RESIDENT, Machine, Pause, State
from numba_addrspace.emulator.machine.synchronisation import open_barrier
from numba_addrspace.types.hardware import WARP_SIZE

_PATIENCE = 8  # the turns that each block may spend waiting, before more are let in


@native
def has_room(m: Machine) -> bool:
    return m.resident < m.room and m.started < m.block_count


@subroutine
def admit_block(m: Machine) -> None:
    """Make the grid's next block resident."""
    if m.resident == m.made:
        pause(m, Pause.NEW_BLOCK)
    block, rest = block_at(m.blocks[m.resident]), m.started
    block.number, block.state = m.started, State.READY.value
    m.started, m.resident, m.now = m.started + 1, m.resident + 1, m.now + 1
    for axis in range(3):
        rest, block.index[axis] = divmod(rest, m.grid_shape[axis])
    block.began = block.barrier_passed = history_at(block.history).since = m.now
    block.steps = block.acquired = block.idle_warps = block.has_communicated = 0
    block.cluster_passed = block.published = block.readers = block.spare_registers = 0
    block.first_mbarrier, block.last_mbarrier = m.shared_bytes, -1
    block.registers[:] = m.registers
    for barrier in block.named_barriers:
        barrier.arrived = barrier.waiting = 0
    block.warp = draw(m, -(-m.thread_count // WARP_SIZE)) if m.seed else 0
    memset(block.marks, NEVER_WRITTEN, m.shared_bytes)
    for number in range(m.thread_count):
        thread = block.threads[number]
        thread.state, thread.line = State.READY.value, UNSTARTED
        thread.locals, thread.arena_top = 1, thread.arena
        thread.groups = thread.landed = thread.agreements = 0
        thread.acquired = thread.has_fenced = thread.tiles = 0
        thread.polls[:] = 0


@subroutine
def admit(m: Machine) -> None:
    """Make the grid's next cluster resident."""
    first = m.resident
    for _ in range(m.cluster):
        admit_block(m)
    for rank in range(m.cluster):
        block = block_at(m.blocks[first + rank])
        block.rank = rank
        for other in range(m.cluster):
            block.peers[other] = m.blocks[first + other]


@native
def retire(m: Machine, place: int) -> None:
    """Free the blocks of the cluster that begins there."""
    for _ in range(m.cluster):
        free = m.blocks[place]
        m.resident -= 1
        for later in range(place, m.resident):
            m.blocks[later] = m.blocks[later + 1]
        m.blocks[m.resident] = free


@native
def open_grid_barrier(m: Machine) -> None:
    absent = m.block_count
    for place in range(m.resident - 1, -1, -1):
        if block_at(m.blocks[place]).state != State.FINISHED:
            absent, m.block = absent - 1, m.blocks[place]
    if absent and checking(m, Pause.BARRIER):
        turn_to(m, 0)
        thread_at(m.thread).details[0] = absent
        pause(m, Pause.GRID_BARRIER)
    for place in range(m.resident):
        m.block = m.blocks[place]
        open_barrier(m, State.AT_GRID_BARRIER)
        block_at(m.block).state = State.READY.value
    m.grid_passed, m.steps = m.now, 0  # no block is stuck, so each has only its own limit


@native
def next_ready(m: Machine, start: int) -> int:
    """Return the place of the first block from `start` that can run. A new one follows the last."""
    places = m.resident + has_room(m)
    for ahead in range(places):
        place = (start + ahead) % places
        if place == m.resident:
            admit(m)
        if block_at(m.blocks[place]).state == State.READY:
            return place
    open_grid_barrier(m)
    return start % places


@service
def run_grid(m: Machine) -> None:
    place = 0
    while m.resident or has_room(m):
        while m.seed and m.resident < RESIDENT and has_room(m):
            admit(m)
        if m.seed or m.is_yielding or m.has_communicated:
            place = draw(m, m.resident + has_room(m))
        place = next_ready(m, place)
        m.block = m.blocks[place]
        run_block(m)

        if block_at(m.block).state != State.READY and settle_cluster(m):
            place -= block_at(m.block).rank
            retire(m, place)
        else:
            place += 1
        m.stalls += m.is_waiting
        if m.stalls > _PATIENCE * m.room:
            m.stalls, m.room = 0, min(2 * m.room, m.capacity)
    tally_requests(m, m.request_count)
    pause(m, Pause.DONE)
