"""What a warp's accesses cost: sectors in global memory, and passes over the banks in shared.

Lanes run one after another, so their accesses are gathered back into requests: those with the same
`instance`, which stands for one instruction in one iteration of each loop and call around it.
"""

from numba_addrspace.emulator.machine.native import MIXER, block_at, native, subroutine
from numba_addrspace.emulator.machine.state import REQUESTS, TALLIES, Machine
from numba_addrspace.types import AddressSpace
from numba_addrspace.types.hardware import (
    BANK_BYTES,
    BANKS,
    MOST_THREADS,
    SECTOR_BYTES,
    VECTOR_BYTES,
    WARP_SIZE,
)

_ALL_LANES = (1 << WARP_SIZE) - 1


@native
def count_ways(m: Machine, number: int, first: int, stop: int) -> int:
    """Return the most words that these lanes of a request ask of any one bank."""
    request, ways = m.requests[number], 0
    for bank in range(BANKS):
        m.banks[bank, 0] = 0  # how many words follow
    for lane in range(first, stop):
        if request.lanes >> lane & 1:
            word = request.offsets[lane] // BANK_BYTES
            bank = word % BANKS
            count, place = m.banks[bank, 0], 1
            while place <= count and m.banks[bank, place] != word:
                place += 1
            m.banks[bank, place], m.banks[bank, 0] = word, max(count, place)
            ways = max(ways, place)
    return ways


@native
def sort_lanes(m: Machine, number: int) -> int:
    """Put a request's addresses in `m.sorted`, and return how many. Most come in order."""
    request, count = m.requests[number], 0
    for lane in range(WARP_SIZE):
        if request.lanes >> lane & 1:
            place = count
            while place and m.sorted[place - 1] > request.offsets[lane]:
                m.sorted[place] = m.sorted[place - 1]
                place -= 1
            m.sorted[place], count = request.offsets[lane], count + 1
    return count


@native
def count_distinct(m: Machine, count: int, unit: int) -> int:
    """Return in how many units of that many bytes the sorted addresses lie."""
    distinct = 1
    for place in range(1, count):
        distinct += m.sorted[place] // unit != m.sorted[place - 1] // unit
    return distinct


@native
def tally_for(m: Machine, number: int) -> int:
    """Return the number of the tally to which a request belongs, or -1 if there are too many."""
    request, last = m.requests[number], len(m.tally_slots) - 1
    key = ((request.line << 20 | request.region) << 8 | request.access) << 8 | request.width
    slot = key * MIXER >> 32 & last
    while m.tally_slots[slot] and m.tallies[m.tally_slots[slot] - 1].key != key:
        slot = slot + 1 & last
    if not m.tally_slots[slot] and m.tally_count < TALLIES:
        tally = m.tallies[m.tally_count]
        tally.key, tally.slot, tally.line, tally.access = key, slot, request.line, request.access
        tally.region, tally.space, tally.width = request.region, request.space, request.width
        tally.requests = tally.transactions = tally.fewest = tally.ways = tally.adjacent = 0
        tally.waste = tally.end = -1
        m.tally_count += 1
        m.tally_slots[slot] = m.tally_count
    return m.tally_slots[slot] - 1


@subroutine
def tally_request(m: Machine, number: int) -> None:
    request, transactions, fewest, most_ways = m.requests[number], 0, 0, 0
    if request.space == AddressSpace.SHARED:
        together = WARP_SIZE * BANK_BYTES // max(request.width, BANK_BYTES)  # wide lanes take turns
        for first in range(0, WARP_SIZE, together):
            ways = count_ways(m, number, first, first + together)
            transactions, fewest = transactions + ways, fewest + (ways > 0)
            most_ways = max(most_ways, ways)
    else:
        count = sort_lanes(m, number)
        transactions = count_distinct(m, count, SECTOR_BYTES)
        nbytes = count_distinct(m, count, 1) * request.width * request.pieces
        fewest = min(-(-nbytes // SECTOR_BYTES), transactions)

    found = tally_for(m, number)
    if found >= 0:
        tally = m.tallies[found]
        tally.requests += request.pieces
        tally.transactions += request.pieces * transactions
        tally.fewest += request.pieces * fewest
        tally.ways = max(tally.ways, most_ways)
        leader = 0
        while not request.lanes >> leader & 1:
            leader += 1
        tally.adjacent += request.pieces - (request.offsets[leader] != tally.end)
        tally.end = request.offsets[leader] + request.pieces * request.width
        waste = 2 * (transactions - fewest) + (request.lanes == _ALL_LANES)
        if waste > tally.waste:
            tally.waste, tally.lanes = waste, request.lanes
            for lane in range(WARP_SIZE):
                tally.worst[lane] = request.offsets[lane] - request.base


@native
def slot_of(m: Machine, key: int) -> int:
    """Return the slot of the hash table that holds a request's number plus one, or else is free."""
    last = len(m.request_slots) - 1
    slot = key >> 32 & last
    while m.request_slots[slot] and m.requests[m.request_slots[slot] - 1].key != key:
        slot = slot + 1 & last
    return slot


@subroutine
def tally_requests(m: Machine, count: int) -> None:
    """Add the oldest `count` requests to their tallies, and forget them."""
    for number in range(count):
        tally_request(m, number)
    for number in range(m.request_count):
        m.request_slots[m.requests[number].slot] = 0
    m.request_count -= count
    for number in range(m.request_count):
        m.requests[number] = m.requests[count + number]
        m.requests[number].slot = slot = slot_of(m, m.requests[number].key)
        m.request_slots[slot] = number + 1


@native
def note_request(
    m: Machine, region: int, space: int, base: int, offset: int, size: int, align: int, access: int
) -> None:
    if m.request_count == REQUESTS:
        tally_requests(m, REQUESTS // 2)
    warp = (block_at(m.block).number * MOST_THREADS + m.current) // WARP_SIZE
    # A copy is one instruction with two requests, and so is a generic access to two spaces.
    key = m.instance + (warp << 8 | space << 4 | access) * MIXER
    slot = slot_of(m, key)
    if not m.request_slots[slot]:
        request = m.requests[m.request_count]
        request.key, request.slot, request.lanes = key, slot, 0
        request.line, request.access = m.line, access
        request.region, request.space, request.base = region, space, base
        request.width = min(size & -size, align, VECTOR_BYTES)
        request.pieces = size // request.width
        m.request_count += 1
        m.request_slots[slot] = m.request_count
    request, lane = m.requests[m.request_slots[slot] - 1], m.current & WARP_SIZE - 1
    request.offsets[lane] = base + offset
    request.lanes |= 1 << lane
