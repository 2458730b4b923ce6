"""What the rules for a run share: the pattern of a request, and whether its waste matters."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from numba_addrspace.emulator.counts import Requests
from numba_addrspace.types import Location
from numba_addrspace.types.hardware import VECTOR_BYTES

ACCESS_OF = {"load": "load from", "store": "store to", "atomic": "atomic on"}
_REGULAR = 0.75  # of the gaps, which have to be equal
_MANY_REQUESTS, _MUCH_WASTE = 1 / 10, 1 / 3  # of all that a kernel asks of one space


class Pattern(NamedTuple):
    """The bytes of a request, as `pieces` that are each contiguous."""

    pieces: int
    nbytes: int  # of the longest
    stride: int | None  # from the start of one to the next, if that is mostly the same


def pattern_of(requests: Requests) -> Pattern:
    """Return that of the worst request."""
    offsets = {offset for offset in requests.worst if offset is not None}
    starts = sorted(offset for offset in offsets if offset - requests.width not in offsets)
    ends = sorted(
        offset + requests.width for offset in offsets if offset + requests.width not in offsets
    )
    longest = max((end - start for start, end in zip(starts, ends, strict=True)), default=0)
    gaps = Counter(second - first for first, second in itertools.pairwise(starts))
    stride = next((gap for gap, times in gaps.items() if times >= _REGULAR * gaps.total()), None)
    return Pattern(len(starts), longest, stride)


def fills_a_vector(requests: Requests, of_array: Sequence[Requests]) -> bool:
    """Tell whether each lane goes on to take all of a short stride, as of a complex number.

    The emulator sees those accesses one by one, where the compiler can make one vector of them.
    """
    stride = pattern_of(requests).stride
    if not stride or VECTOR_BYTES % stride:
        return False
    taken: dict[int, float] = {}  # bytes, by where in the stride they start
    for each in of_array:
        if each.op == requests.op != "atomic" and pattern_of(each).stride == stride:
            start = next(offset for offset in each.worst if offset is not None) % stride
            in_a_row = each.requests / max(each.requests - each.adjacent, 1)
            taken[start] = max(taken.get(start, 0), each.width * in_a_row)
    return sum(taken.values()) >= stride


def place_of(requests: Requests) -> Location:
    """Return their line."""
    return Location(requests.place.file, requests.place.line)


def waste(some: Iterable[Requests]) -> int:
    """Return the transactions that they took beyond the fewest."""
    return sum(each.transactions - each.fewest for each in some)


def matters(some: Sequence[Requests], every: Sequence[Requests]) -> bool:
    """Tell whether `some` are more than a trifle among `every`, as the halo of a tile is not."""
    requests, all_requests = (sum(each.requests for each in group) for group in (some, every))
    all_transactions = sum(each.transactions for each in every)
    return (
        requests >= _MANY_REQUESTS * all_requests or waste(some) >= _MUCH_WASTE * all_transactions
    )


def by_array(every: Iterable[Requests]) -> list[list[Requests]]:
    """Group them, with the most wasteful first in each group."""
    groups = defaultdict(list)
    for each in sorted(every, key=lambda each: (each.fewest - each.transactions, each.place)):
        groups[each.array, each.shape, each.itemsize].append(each)
    return list(groups.values())


def average(transactions: int, requests: int) -> str:
    """Return `4`, or `4.9`."""
    return f"{transactions / requests:.1f}".removesuffix(".0")
