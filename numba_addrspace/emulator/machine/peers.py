"""Clusters: a block's way into its peers, their barrier, and what a block may leave behind.

A peer's shared memory exists only while the peer runs. So an access to it must be ordered after the
peer's start and before its exit, whatever this schedule happens to do.
"""

from numba_addrspace.emulator.machine import state
from numba_addrspace.emulator.machine.native import (
    blame,
    block_at,
    checking,
    history_at,
    horizon,
    native,
    pause,
    service,
    subroutine,
    suspend,
    thread_at,
    turn_to,
)
from numba_addrspace.emulator.machine.state import (
    LOCAL_REGIONS,
    PEER_REGIONS,
    AccessKind,
    Agent,
    Machine,
    Pause,
    State,
)
from numba_addrspace.emulator.machine.synchronisation import open_barrier
from numba_addrspace.types import AddressSpace

_region_of, _peer_region = native(state.region_of), native(state.peer_region)


@service
def cluster_rank(m: Machine) -> int:
    return block_at(m.block).rank


@service
def cluster_size(m: Machine) -> int:
    return m.cluster


@service
def cluster_barrier(m: Machine) -> None:
    suspend(m, State.AT_CLUSTER_BARRIER)


@subroutine
def in_peer(m: Machine, pointer: int, rank: int) -> int:
    """Return a pointer to the same shared memory in another block. Any other stays as it is."""
    if not 0 <= rank < m.cluster:
        thread_at(m.thread).details[0] = rank
        pause(m, Pause.RANK)
    number = _region_of(pointer)
    if m.regions[number].space != AddressSpace.SHARED or rank == block_at(m.block).rank:
        return pointer
    return pointer - m.regions[number].start + m.regions[_peer_region(number, rank)].start


@service
def map_to_peer(m: Machine, pointer: int, rank: int) -> int:
    return in_peer(m, pointer, rank)


@native
def owner_of(m: Machine, pointer: int) -> int:
    """Return the address of the block whose shared memory that is."""
    rank = (_region_of(pointer) - PEER_REGIONS) // LOCAL_REGIONS
    return block_at(m.block).peers[rank] if 0 <= rank < m.cluster else m.block


@subroutine
def visit(m: Machine, number: int, access: int) -> int:
    """Begin an access to a peer's region, and return the address of that block."""
    block = block_at(m.block)
    address = block.peers[(number - PEER_REGIONS) // LOCAL_REGIONS]
    peer = block_at(address)
    if checking(m, Pause.RACE):
        has_signalled = peer.published != 0 and peer.began < horizon(m)
        if not (block.cluster_passed or has_signalled or peer.began < m.grid_passed):
            pause(m, Pause.PEER_UNSTARTED)
        if peer.state == State.FINISHED:
            pause(m, Pause.PEER_EXITED)
    latest = peer.visits[block.rank]
    latest.time, latest.thread, latest.line = m.now, m.current, m.line
    latest.is_signal = access > AccessKind.STORE or thread_at(m.thread).agent == Agent.TMA
    return address


@subroutine
def check_exit(m: Machine) -> None:
    """Refuse to let the running block go while a copy or a peer may still reach into it."""
    block = block_at(m.block)
    for place in range(block.first_mbarrier, block.last_mbarrier + 1):
        barrier = block.mbarriers[place]
        if barrier.copy_time >= max(block.began, barrier.landed):
            blame(m, barrier.copy_block, barrier.copy_thread, barrier.copy_line)
            pause(m, Pause.STILL_LANDING)

    acquired = 0
    for number in range(m.thread_count if m.cluster > 1 else 0):
        acquired = max(acquired, block.threads[number].acquired)
    for rank in range(m.cluster):
        latest, peer = block.visits[rank], block_at(block.peers[rank])
        if latest.time >= max(block.began, block.cluster_passed, m.grid_passed):
            published = max(peer.published, peer.threads[latest.thread].published)
            if latest.time >= (acquired if latest.is_signal else min(acquired, published)):
                blame(m, peer.number, latest.thread, latest.line)
                pause(m, Pause.PEER_MAY_EXIT)


@subroutine
def open_cluster_barrier(m: Machine) -> None:
    """As on a GPU, it does not wait for threads that have finished. A whole block is suspect."""
    running, peers, acquired, absent = m.block, block_at(m.block).peers, 0, -1
    for rank in range(m.cluster):
        if block_at(peers[rank]).state == State.FINISHED:
            absent = rank
        else:
            m.block = peers[rank]
    if absent >= 0 and checking(m, Pause.BARRIER):
        m.blamed[3] = block_at(peers[absent]).number
        pause(m, Pause.CLUSTER_BARRIER)

    for rank in range(m.cluster):
        m.block = peers[rank]
        open_barrier(m, State.AT_CLUSTER_BARRIER)
        acquired = max(acquired, block_at(m.block).acquired)
    for rank in range(m.cluster):
        block = block_at(peers[rank])
        block.cluster_passed = block.barrier_passed = history_at(block.history).since = m.now
        block.acquired = acquired
        if block.state != State.FINISHED:
            block.state = State.READY.value
    m.block, m.has_handovers = running, m.has_handovers or m.cluster > 1


@subroutine
def settle_cluster(m: Machine) -> bool:
    """The running block cannot go on. See that its cluster can, and tell whether that is over."""
    block, states = block_at(m.block), 0
    if block.state == State.FINISHED and checking(m, Pause.RACE):
        check_exit(m)
    for rank in range(m.cluster):
        states |= 1 << block_at(block.peers[rank]).state
    states &= ~(1 << State.FINISHED.value)
    if states == 1 << State.AT_CLUSTER_BARRIER.value:
        open_cluster_barrier(m)
    elif states & ~(1 << State.AT_GRID_BARRIER.value) and not states >> State.READY.value & 1:
        turn_to(m, 0)
        pause(m, Pause.DEADLOCK)
    return states == 0
