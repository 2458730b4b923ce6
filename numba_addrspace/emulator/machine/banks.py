"""Bank conflicts.

Lanes run one after another, so their accesses are gathered back into requests: those with the same
`instance`, which stands for one instruction in one iteration of each loop and call around it.
"""

from numba_addrspace.emulator.machine.native import native
from numba_addrspace.emulator.machine.state import REQUESTS, Machine
from numba_addrspace.types.hardware import BANK_BYTES, BANKS, VECTOR_BYTES, WARP_SIZE

_WARP_KEY = 0x2545F4914F6CDD1D  # any large number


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
def slot_of(m: Machine, key: int) -> int:
    """Return the slot of the hash table that holds a request's number plus one, or else is free."""
    last = len(m.request_slots) - 1
    slot = key >> 32 & last
    while m.request_slots[slot] and m.requests[m.request_slots[slot] - 1].key != key:
        slot = slot + 1 & last
    return slot


@native
def tally_requests(m: Machine, count: int) -> None:
    """Add the oldest `count` requests to their lines' totals, and forget them."""
    for number in range(count):
        request = m.requests[number]
        tally = m.tallies[request.line, request.access]
        tally.requests += request.pieces
        together = WARP_SIZE * BANK_BYTES // max(request.width, BANK_BYTES)  # wide lanes take turns
        for first in range(0, WARP_SIZE, together):
            ways = count_ways(m, number, first, first + together)
            tally.conflicts += request.pieces * max(ways - 1, 0)
            tally.ways = max(tally.ways, ways)

    for number in range(m.request_count):
        m.request_slots[m.requests[number].slot] = 0
    m.request_count -= count
    for number in range(m.request_count):
        m.requests[number] = m.requests[count + number]
        m.requests[number].slot = slot = slot_of(m, m.requests[number].key)
        m.request_slots[slot] = number + 1


@native
def note_request(m: Machine, offset: int, size: int, align: int, access: int) -> None:
    if m.request_count == REQUESTS:
        tally_requests(m, REQUESTS // 2)
    key = m.instance + m.current // WARP_SIZE * _WARP_KEY
    slot = slot_of(m, key)
    if not m.request_slots[slot]:
        request = m.requests[m.request_count]
        request.key, request.slot, request.lanes = key, slot, 0
        request.line, request.access = m.line, access
        request.width = min(size & -size, align, VECTOR_BYTES)
        request.pieces = size // request.width
        m.request_count += 1
        m.request_slots[slot] = m.request_count
    request = m.requests[m.request_slots[slot] - 1]
    request.offsets[m.current % WARP_SIZE] = offset
    request.lanes |= 1 << m.current % WARP_SIZE
