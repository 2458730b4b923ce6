"""How one array is copied to another. It depends on their types and the architecture alone."""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

from numba import types

from numba_addrspace.types import alignment
from numba_addrspace.types.array import AddressSpace, Facts
from numba_addrspace.types.errors import Misuse
from numba_addrspace.types.hardware import VECTOR_BYTES
from numba_addrspace.types.space import space_of

METHODS = ("scalar", "vector", "async", "bulk")  # from the least preferred
SINCE = {"async": (8, 0), "bulk": (9, 0)}
NARROWEST_ASYNC = 4
MAX_GROUPS = 8  # of asynchronous copies, that can be waited for one by one
_BULK_PAYS_FROM = 16 * 1024  # bytes. Below that, the block waits on its first thread's bookkeeping.
RESHAPE = "slice, transpose or reshape one of them to the shape of the other"
_ALIGN = "allocate with alignment=16, or narrow with nas.aligned(..., 16)"


class CopyPlan(NamedTuple):
    """A copy's `method`, and its `width`: the bytes that it moves at a time."""

    method: str
    width: int


class Contiguity(enum.Enum):
    """The longest stretch that is packed in both arrays."""

    WHOLE = enum.auto()
    ROW = enum.auto()
    ELEMENT = enum.auto()


def contiguity_of(*arrays: types.Array) -> Contiguity:
    """Return how far the bytes of all of `arrays` follow one another."""
    same_rank = len({array.ndim for array in arrays}) == 1
    if all(a.is_c_contig or (a.ndim == 1 and alignment.has_packed_rows(a)) for a in arrays):
        return Contiguity.WHOLE
    if same_rank and all(array.is_f_contig for array in arrays):
        return Contiguity.WHOLE
    return (
        Contiguity.ROW
        if same_rank and all(map(alignment.has_packed_rows, arrays))
        else Contiguity.ELEMENT
    )


def is_flat(array: types.Array) -> bool:
    """Tell whether one stride leads from each element to the next in C order."""
    return array.is_c_contig or array.ndim <= 1


def run_alignment(array: types.Array, run: Contiguity) -> int:
    """Return the alignment of the start of each run."""
    return {
        Contiguity.WHOLE: alignment.start_alignment,
        Contiguity.ROW: alignment.row_alignment,
        Contiguity.ELEMENT: alignment.element_alignment,
    }[run](array)


def widest(run: Contiguity, *arrays: types.Array) -> int:
    """Return the most bytes of a run that one instruction can move in all of `arrays`."""
    # A local array is meant to end up in registers, so it need not hold the other back.
    bounding = [a for a in arrays if space_of(a) is not AddressSpace.LOCAL] or arrays
    width = min(VECTOR_BYTES, *(run_alignment(array, run) for array in bounding))
    size = alignment.itemsize(arrays[0].dtype)
    if run is Contiguity.ELEMENT:
        return math.gcd(width, size)
    for shape in filter(None, (Facts.of(array).shape for array in arrays)):
        nbytes = size * (math.prod(shape) if run is Contiguity.WHOLE else shape[-1])
        width = min(width, 1 << max(nbytes, size).bit_length() - 1)
    return width


def may_pair_off(to: Sequence[int | None], of: Sequence[int | None]) -> bool:
    """Tell whether a copy can go between these shapes, in which None is an unknown extent."""
    if len(to) == len(of):
        return all(None in pair or pair[0] == pair[1] for pair in zip(to, of, strict=True))
    return None in (*to, *of) or math.prod(n or 0 for n in to) == math.prod(n or 0 for n in of)


def mismatch(dst: types.Array, src: types.Array) -> Misuse | None:
    """Return what the types prove wrong with a copy, if anything."""
    if dst.dtype != src.dtype:
        problem = f"cannot copy an array of {src.dtype} into one of {dst.dtype}"
        return Misuse(problem, "write `dst[...] = src`, which converts each element")
    if dst.ndim != src.ndim and not (is_flat(dst) or is_flat(src)):
        problem = (
            f"cannot copy a {src.ndim}-D array into a {dst.ndim}-D one, if neither is C-contiguous"
        )
        return Misuse(problem, "index or slice them to the same shape")
    to, of = Facts.of(dst).shape, Facts.of(src).shape
    if to is None or of is None or may_pair_off(to, of):
        return None
    problem = f"cannot copy an array of shape {of} into one of shape {to}"
    return Misuse(problem, RESHAPE)


def plan(
    dst: types.Array,
    src: types.Array,
    method: str | None = None,
    async_on: tuple[int, int] | None = None,
) -> CopyPlan | Misuse:
    """Return the best plan for a copy, or the one for `method`, or else what stands in its way.

    `async_on` is the architecture, if the copy may be asynchronous. No other depends on it.
    """
    if found := mismatch(dst, src):
        return found
    run = contiguity_of(dst, src)
    scalar, width = widest(Contiguity.ELEMENT, dst, src), widest(run, dst, src)

    def obstacle(name: str) -> tuple[str, str] | None:
        """Return why the method `name` cannot work, and the remedy."""
        if name in SINCE:
            spaces = space_of(src), space_of(dst)
            if async_on is None:
                return "it is asynchronous", "call nas.block.copy_async"
            if spaces != (AddressSpace.GLOBAL, AddressSpace.SHARED):
                actual = " to ".join(space.name for space in spaces)
                return f"it goes from GLOBAL to SHARED memory, not {actual}", "leave the method out"
            if async_on < SINCE[name]:
                needs = "it needs sm_{}{}, not sm_{}{}".format(*SINCE[name], *async_on)
                return needs, "leave the method out"
        if name == "bulk" and run is not Contiguity.WHOLE:
            return "it needs two contiguous arrays", "copy each row, or leave the method out"
        if name == "vector" and run is Contiguity.ELEMENT and width < VECTOR_BYTES:
            fix = "if they are, say so with nas.aligned(..., 16, rows=True)"
            return "the types do not prove that the rows of both arrays are packed", fix
        least = {
            "vector": min(2 * scalar, VECTOR_BYTES),
            "async": NARROWEST_ASYNC,
            "bulk": VECTOR_BYTES,
        }
        if width < least.get(name, 1):
            fix = _ALIGN + (" and rows=True" if run is Contiguity.ROW else "")
            return f"it moves {least[name]} bytes or more, and the types allow {width}", fix
        return None

    shape = Facts.of(dst).shape or Facts.of(src).shape or (0,)
    is_large = math.prod(shape) * alignment.itemsize(dst.dtype) >= _BULK_PAYS_FROM
    worthwhile = (name for name in reversed(METHODS) if is_large or name != "bulk")
    chosen = method or next(name for name in worthwhile if not obstacle(name))
    if reasons := obstacle(chosen):
        return Misuse(f"cannot copy with method={chosen!r}: {reasons[0]}", reasons[1])
    return CopyPlan(chosen, scalar if chosen == "scalar" else width)


def plan_word(dst: types.Array, src: types.Array, elements: int, cc: tuple[int, int]) -> CopyPlan:
    """Return the plan for one aligned word of that many elements, which may be asynchronous."""
    width = elements * alignment.itemsize(dst.dtype)
    is_inbound = (space_of(src), space_of(dst)) == (AddressSpace.GLOBAL, AddressSpace.SHARED)
    if is_inbound and cc >= SINCE["async"] and width >= NARROWEST_ASYNC:
        return CopyPlan("async", width)
    return CopyPlan("vector" if elements > 1 else "scalar", width)
