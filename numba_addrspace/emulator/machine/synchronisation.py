"""Barriers, fences and warp collectives: how a thread waits, and when it may go on."""

from numba_addrspace.emulator.machine.native import checking, native, pause, service, suspend
from numba_addrspace.emulator.machine.state import AGREEMENTS, Machine, Pause, State
from numba_addrspace.types.hardware import WARP_SIZE

SHUFFLE_INDEX, SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_XOR = range(4)
VOTE_ALL, VOTE_ANY, VOTE_EQUAL, VOTE_BALLOT = range(4)
PREDICATE_BIT = 32  # in a result that is a word and a predicate


@service
def barrier(m: Machine, vote: int) -> int:
    """Wait for the block, and return how many of its threads voted."""
    m.threads[m.current].value = vote != 0
    suspend(m, State.AT_BARRIER)
    return m.votes


@native
def at_same_place(m: Machine, one: int, other: int) -> bool:
    """Tell whether two threads wait on one line, which the same calls led them to."""
    a, b = m.threads[one], m.threads[other]
    same = a.state == b.state and a.line == b.line and a.locals == b.locals
    for number in range(a.locals if same else 0):
        same &= a.regions[number].line == b.regions[number].line
    return same


@native
def release_block(m: Machine) -> bool:
    """With no thread ready, open the barrier. Return False if all have finished."""
    waiting = -1
    for number in range(m.thread_count - 1, -1, -1):
        if m.threads[number].state != State.FINISHED:
            waiting = number
    if waiting < 0:
        return False

    m.votes = 0
    for number in range(m.thread_count):
        if m.threads[number].state > State.AT_BARRIER:
            m.current, m.line = number, m.threads[number].line
            pause(m, Pause.DEADLOCK)
    for number in range(m.thread_count):
        if checking(m, Pause.BARRIER) and not at_same_place(m, waiting, number):
            m.current, m.line = waiting, m.threads[waiting].line
            m.threads[waiting].details[0] = number
            pause(m, Pause.BARRIER)
    for number in range(m.thread_count):
        if m.threads[number].state == State.AT_BARRIER:
            m.threads[number].state = State.READY.value
            m.votes += m.threads[number].value
    m.now += 1
    m.barrier_passed = m.now
    return True


@service
def fence(m: Machine) -> None:
    """Publish this thread's accesses, and those of its warp that are ordered before them."""
    m.now += 1
    us, first = m.threads[m.current], m.current & -WARP_SIZE
    us.published = m.now
    for lane in range(WARP_SIZE):
        m.threads[first + lane].published = max(m.threads[first + lane].published, us.known[lane])


@native
def order_lanes(m: Machine, first: int, lanes: int) -> None:
    """After a syncwarp, each of `lanes` is ordered after all that any of them was."""
    m.now += 1
    leader = -1
    for direction in range(2):  # gather into the leader, then hand back
        for lane in range(WARP_SIZE):
            if lanes >> lane & 1:
                leader = first + lane if leader < 0 else leader
                giver = m.threads[leader if direction else first + lane]
                taker = m.threads[first + lane if direction else leader]
                giver.known[lane] = m.now
                taker.acquired = max(taker.acquired, giver.acquired)
                for other in range(WARP_SIZE):
                    taker.known[other] = max(taker.known[other], giver.known[other])


@native
def release(m: Machine, first: int, lanes: int) -> None:
    """Let `lanes` go on, each able to see the operands of all."""
    for lane in range(WARP_SIZE):
        if lanes >> lane & 1:
            thread = m.threads[first + lane]
            thread.state, thread.mask = State.READY.value, lanes
            m.posted[first + lane] = thread.value


@native
def release_lanes(m: Machine, first: int, stop: int, turn_is_over: bool) -> None:
    """Release each collective that all its living lanes have reached."""
    living, ready, earliest = 0, False, -1
    for number in range(first, stop):
        living |= (m.threads[number].state != State.FINISHED) << number - first
    for number in range(first, stop):
        thread = m.threads[number]
        if State.AT_BARRIER < thread.state < State.AT_ACTIVEMASK:
            arrived = 0
            for other in range(first, stop):
                same = m.threads[other].state == thread.state
                arrived |= (same and m.threads[other].mask == thread.mask) << other - first
            if arrived == thread.mask & living:
                if thread.state == State.AT_SYNCWARP:
                    order_lanes(m, first, arrived)
                release(m, first, arrived)
        ready |= thread.state == State.READY
        asks = thread.state == State.AT_ACTIVEMASK
        if asks and (earliest < 0 or thread.line < m.threads[earliest].line):
            earliest = number

    # The active lanes are those that get there together. As on a GPU, those that are behind go
    # first and catch up, but none waits for good on a lane that spins.
    for number in range(first, stop):
        asks = m.threads[number].state == State.AT_ACTIVEMASK
        if asks and (turn_is_over or (number == earliest and not ready)):
            active = 0
            for other in range(first, stop):
                same = m.threads[other].instance == m.threads[number].instance
                active |= (same and m.threads[other].state == State.AT_ACTIVEMASK) << other - first
            release(m, first, active)


@native
def meet(m: Machine, state: int, mask: int, operand: int) -> int:
    """Wait for the lanes in `mask`, and return those that took part."""
    thread, own = m.threads[m.current], 1 << m.current % WARP_SIZE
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
        found |= (m.posted[(m.current & -WARP_SIZE) + lane] == operand) << lane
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
    read = m.posted[m.current - lane + source] if lanes >> source & 1 else 0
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
    number = m.threads[m.current].agreements
    m.threads[m.current].agreements += 1
    first = m.agreements[number % AGREEMENTS]
    if first.time != m.block_began or first.number < number:
        first.time, first.number, first.digest = m.block_began, number, digest
    return first.number > number or first.digest == digest
