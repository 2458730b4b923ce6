"""What warps have asked of global and shared memory."""

from typing import NamedTuple

from numba_addrspace.emulator.listing import Line
from numba_addrspace.types import AddressSpace


class Requests(NamedTuple):
    """The loads, the stores or the atomics of one line on one array, of one width.

    A request is one instruction of one warp. It takes *transactions*: 32-byte sectors in global
    memory, and passes over the banks in shared memory.
    """

    kernel: str
    place: Line
    op: str  # "load", "store" or "atomic"
    space: AddressSpace
    array: str | Line | None  # the kernel's parameter, or the line that allocates it
    width: int  # in bytes, for each lane
    requests: int
    transactions: int
    fewest: int  # the transactions, had each request asked for its distinct bytes side by side
    ways: int  # the most words that one request asked of one bank; 0 in global memory
    worst: tuple[int | None, ...]  # each lane's byte in the array, in the most wasteful request
    shape: tuple[int, ...] | None = None  # these two are known for a static shared array
    itemsize: int | None = None
    adjacent: int = 0  # the requests whose first lane went on from where it had just stopped
