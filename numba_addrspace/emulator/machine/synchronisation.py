"""Barriers, fences and warp collectives: how a thread waits, and when it may go on."""

from numba_addrspace.emulator.machine.frames import local_region
from numba_addrspace.emulator.machine.native import (
    block_at,
    checking,
    history_at,
    native,
    pause,
    service,
    subroutine,
    suspend,
    thread_at,
    turn_to,
    word_at,
)
from numba_addrspace.emulator.machine.races import published_at
from numba_addrspace.emulator.machine.state import AGREEMENTS, Machine, Pause, State
from numba_addrspace.types.hardware import WARP_SIZE

SHUFFLE_INDEX, SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_XOR = range(4)
VOTE_ALL, VOTE_ANY, VOTE_EQUAL, VOTE_BALLOT = range(4)
PREDICATE_BIT = 32  # in a result that is a word and a predicate


@service
def barrier(m: Machine, vote: int) -> int:
    """Wait for the block, and return how many of its threads voted."""
    thread_at(m.thread).value = vote != 0
    suspend(m, State.AT_BARRIER)
    return block_at(m.block).votes


@service
def grid_barrier(m: Machine) -> None:
    suspend(m, State.AT_GRID_BARRIER)


@native
def at_same_place(m: Machine, one: int, other: int) -> bool:
    """Tell whether two threads wait at one statement, which the same calls led them to."""
    a, b = block_at(m.block).threads[one], block_at(m.block).threads[other]
    same = a.state == b.state and a.line == b.line and a.locals == b.locals
    for number in range(a.locals if same else 0):
        same &= local_region(m, a, number).line == local_region(m, b, number).line
    return same


@subroutine
def open_barrier(m: Machine, state: int) -> None:
    """Let the block's threads that are in that state go on."""
    block = block_at(m.block)
    m.now += 1
    block.barrier_passed, block.votes = m.now, 0
    if m.cluster == 1:  # or else a peer may yet race with what came before
        history_at(block.history).since = m.now
    for number in range(m.thread_count):
        thread = block.threads[number]
        block.acquired = max(block.acquired, thread.acquired)
        if thread.state == state:
            thread.state = State.READY.value
            block.votes += thread.value


@subroutine
def release_block(m: Machine) -> None:
    """With no thread ready, open the barrier. Or else the block has the state of its threads."""
    block, waiting, state = block_at(m.block), -1, State.FINISHED.value
    is_mixed = False
    for number in range(m.thread_count):
        own = block.threads[number].state
        if own != State.FINISHED:
            is_mixed |= waiting >= 0 and own != state
            waiting, state = number if waiting < 0 else waiting, max(state, own)
    if state > State.AT_BARRIER:
        is_whole = state == State.AT_CLUSTER_BARRIER and not is_mixed
        block.state = state if is_whole else State.STALLED.value
        return
    for number in range(m.thread_count if waiting >= 0 and checking(m, Pause.BARRIER) else 0):
        if not at_same_place(m, waiting, number):
            turn_to(m, waiting)
            block.threads[waiting].details[0] = number
            pause(m, Pause.BARRIER)
    if state == State.AT_BARRIER:
        open_barrier(m, state)
    else:
        block.state = state


@subroutine
def publish_handovers(m: Machine, to_grid: bool) -> None:
    """Publish what named barriers, mbarriers and the cluster's barrier have ordered before us."""
    block, acquired = block_at(m.block), thread_at(m.thread).acquired
    for number in range(m.thread_count):
        thread, until = (
            block.threads[number],
            block.met[m.current // WARP_SIZE, number // WARP_SIZE],
        )
        thread.published = max(thread.published, until)
        if to_grid:
            word = word_at(published_at(m, block.number, number))
            word.value = max(word.value, until, min(thread.published, acquired))
    for rank in range(m.cluster if to_grid else 0):
        word = word_at(published_at(m, block.number - block.rank + rank, m.thread_count))
        word.value = max(word.value, block.cluster_passed)


@subroutine
def publish(m: Machine, to_grid: bool) -> None:
    """Publish this thread's accesses, and those of its block that are ordered before them."""
    m.now += 1
    block, first = block_at(m.block), m.current & -WARP_SIZE
    for number in range(first, min(first + WARP_SIZE, m.thread_count)):
        until = m.now if number == m.current else thread_at(m.thread).known[number - first]
        block.threads[number].published = max(block.threads[number].published, until)
        if to_grid and until > block.barrier_passed:
            word = word_at(published_at(m, block.number, number))
            word.value = max(word.value, until)
    if to_grid:
        word_at(published_at(m, block.number, m.thread_count)).value = block.barrier_passed
    block.published = block.barrier_passed
    if m.has_handovers:
        publish_handovers(m, to_grid)


@service
def release(m: Machine, to_grid: int) -> None:
    """What an access with that order does first."""
    publish(m, to_grid != 0)


@service
def fence(m: Machine, to_grid: int) -> None:
    publish(m, to_grid != 0)
    thread_at(m.thread).has_fenced = True


@subroutine
def order_lanes(m: Machine, first: int, lanes: int) -> None:
    """After a syncwarp, each of `lanes` is ordered after all that any of them was."""
    m.now += 1
    threads, leader = block_at(m.block).threads, -1
    for direction in range(2):  # gather into the leader, then hand back
        for lane in range(WARP_SIZE):
            if lanes >> lane & 1:
                leader = first + lane if leader < 0 else leader
                giver = threads[leader if direction else first + lane]
                taker = threads[first + lane if direction else leader]
                giver.known[lane] = m.now
                taker.acquired = max(taker.acquired, giver.acquired)
                for other in range(WARP_SIZE):
                    taker.known[other] = max(taker.known[other], giver.known[other])


@native
def let_go(m: Machine, first: int, lanes: int) -> None:
    """Let `lanes` go on, each able to see the operands of all."""
    for lane in range(WARP_SIZE):
        if lanes >> lane & 1:
            thread = block_at(m.block).threads[first + lane]
            thread.state, thread.mask = State.READY.value, lanes
            block_at(m.block).posted[first + lane] = thread.value


@subroutine
def release_lanes(m: Machine, first: int, stop: int, turn_is_over: bool) -> None:
    """Release each collective that all its living lanes have reached."""
    threads, living, ready, earliest = block_at(m.block).threads, 0, False, -1
    for number in range(first, stop):
        living |= (threads[number].state != State.FINISHED) << number - first
    for number in range(first, stop):
        thread = threads[number]
        if State.AT_BARRIER < thread.state < State.AT_ACTIVEMASK:
            arrived = 0
            for other in range(first, stop):
                same = threads[other].state == thread.state
                arrived |= (same and threads[other].mask == thread.mask) << other - first
            if arrived == thread.mask & living:
                if thread.state == State.AT_SYNCWARP:
                    order_lanes(m, first, arrived)
                let_go(m, first, arrived)
        ready |= thread.state == State.READY
        asks = thread.state == State.AT_ACTIVEMASK
        if asks and (earliest < 0 or thread.line < threads[earliest].line):
            earliest = number

    # The active lanes are those that get there together. As on a GPU, those that are behind go
    # first and catch up, but none waits for good on a lane that spins.
    for number in range(first, stop):
        asks = threads[number].state == State.AT_ACTIVEMASK
        if asks and (turn_is_over or (number == earliest and not ready)):
            active = 0
            for other in range(first, stop):
                same = threads[other].instance == threads[number].instance
                active |= (same and threads[other].state == State.AT_ACTIVEMASK) << other - first
            let_go(m, first, active)


@subroutine
def meet(m: Machine, state: int, mask: int, operand: int) -> int:
    """Wait for the lanes in `mask`, and return those that took part."""
    thread, own = thread_at(m.thread), 1 << m.current % WARP_SIZE
    if not mask & own and checking(m, Pause.BARRIER):
        thread.details[0] = mask
        pause(m, Pause.MASK)
    thread.mask, thread.value = mask | own, operand
    suspend(m, state)
    return thread.mask


@native
def lanes_with(m: Machine, lanes: int, operand: int) -> int:
    found = 0
    for lane in range(WARP_SIZE):
        found |= (block_at(m.block).posted[(m.current & -WARP_SIZE) + lane] == operand) << lane
    return found & lanes


@service
def syncwarp(m: Machine, mask: int) -> None:
    meet(m, State.AT_SYNCWARP, mask, 0)


@service
def activemask(m: Machine) -> int:
    return meet(m, State.AT_ACTIVEMASK, -1, 0)


@service
def shuffle(m: Machine, mask: int, mode: int, value: int, distance: int, clamp: int) -> int:
    """`clamp` holds the last lane that may be read, and above it a mask that cuts up the warp."""
    lanes, lane = meet(m, State.AT_SHUFFLE, mask, value), m.current % WARP_SIZE
    distance, segment = distance % WARP_SIZE, clamp >> 8 & WARP_SIZE - 1
    limit = lane & segment | clamp % WARP_SIZE & ~segment
    indexed = lane & segment | distance & ~segment
    source = (indexed, lane - distance, lane + distance, lane ^ distance)[mode & 3]
    if source < limit if mode == SHUFFLE_UP else source > limit:
        return value
    read = block_at(m.block).posted[m.current - lane + source] if lanes >> source & 1 else 0
    return read | 1 << PREDICATE_BIT


@service
def vote(m: Machine, mask: int, mode: int, predicate: int) -> int:
    lanes = meet(m, State.AT_VOTE, mask, predicate)
    ayes = lanes_with(m, lanes, 1)
    if mode == VOTE_BALLOT:
        return ayes
    return (ayes == lanes, ayes != 0, ayes == lanes or ayes == 0)[mode % 3] << PREDICATE_BIT


@service
def match_any(m: Machine, mask: int, value: int) -> int:
    return lanes_with(m, meet(m, State.AT_MATCH, mask, value), value)


@service
def match_all(m: Machine, mask: int, value: int) -> int:
    lanes = meet(m, State.AT_MATCH, mask, value)
    return lanes | 1 << PREDICATE_BIT if lanes_with(m, lanes, value) == lanes else 0


@service
def agree(m: Machine, digest: int) -> int:
    """Tell whether the block's other threads have had this `digest`, at the same call of this."""
    number = thread_at(m.thread).agreements
    thread_at(m.thread).agreements += 1
    block = block_at(m.block)
    first = block.agreements[number % AGREEMENTS]
    if first.time != block.began or first.number < number:
        first.time, first.number, first.digest = block.began, number, digest
    return first.number > number or first.digest == digest
