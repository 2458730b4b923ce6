"""Requests to global memory that fetch many more sectors than their bytes would fill."""

from collections.abc import Iterator, Sequence

from numba_addrspace.emulator.counts import Requests
from numba_addrspace.inspection.advice.findings import Finding, also_on, finding
from numba_addrspace.inspection.advice.patterns import (
    ACCESS_OF,
    Pattern,
    average,
    by_array,
    fills_a_vector,
    matters,
    pattern_of,
    place_of,
    waste,
)
from numba_addrspace.types.hardware import SECTOR_BYTES, WARP_SIZE

_WASTEFUL = 1.75  # times the fewest sectors, so that a stride of 2 counts though its tail is ragged
_FEWEST_PIECES = 8  # fewer are the rows of a narrow block, or the odd thread at an edge
_SCATTERED = 0.8 * WARP_SIZE  # sectors for a request. A table that gives fewer stays in the cache
_STRUCT_BYTES = 32


def uncoalesced(every: Sequence[Requests]) -> Iterator[Finding]:
    """Yield one for each array that a kernel, with these requests, accesses badly."""
    for of_array in by_array(every):
        bad = [r for r in of_array if _is_uncoalesced(r) and not fills_a_vector(r, of_array)]
        if not (bad and matters(bad, every)):
            continue
        worst, place, pattern = bad[0], place_of(bad[0]), pattern_of(bad[0])
        array = f"`{worst.array}`" if isinstance(worst.array, str) else "a global array"
        apart = f"{pattern.stride} bytes apart" if pattern.stride else "scattered"
        nbytes = pattern.nbytes if pattern.stride else worst.width
        taken, fewest = (average(n, worst.requests) for n in (worst.transactions, worst.fewest))
        message = (
            f"a warp's {ACCESS_OF[worst.op]} {array} takes {taken} sectors where {fewest} would "
            f"do, because its lanes ask for {nbytes}-byte pieces that are {apart}"
        )
        message += also_on(map(place_of, bad), place)
        fix = _fix(worst, pattern, array, [each for each in every if each not in bad])
        yield finding("uncoalesced", place, waste(bad), message, fix)


def _is_uncoalesced(requests: Requests) -> bool:
    """A piece of a sector or more may straddle two, but then its neighbours use the rest."""
    pattern = pattern_of(requests)
    if requests.transactions < _WASTEFUL * requests.fewest or pattern.pieces < _FEWEST_PIECES:
        return False
    if pattern.stride:
        return pattern.nbytes < SECTOR_BYTES
    return requests.op != "atomic" and requests.transactions >= _SCATTERED * requests.requests


def _fix(worst: Requests, pattern: Pattern, array: str, others: Sequence[Requests]) -> str:
    if not pattern.stride:
        return (
            "sort the indices, or renumber the data, so that neighbouring threads take neighbours"
        )
    if pattern.stride <= _STRUCT_BYTES:
        return (
            f"give neighbouring threads neighbouring elements of {array}: let cuda.threadIdx.x "
            "run along its last axis in steps of one, or keep each field or column in an array of "
            "its own"
        )
    if any(_runs_along_rows(each) and 2 * each.requests >= worst.requests for each in others):
        # To swap the indices would only move the fault to that access.
        return (
            f"lay {array} out transposed, or stage a tile in shared memory so that "
            "cuda.threadIdx.x runs along the last axis of every array"
        )
    return f"let cuda.threadIdx.x run along the last axis of {array}, or lay it out transposed"


def _runs_along_rows(requests: Requests) -> bool:
    return pattern_of(requests).nbytes >= _FEWEST_PIECES * requests.width
