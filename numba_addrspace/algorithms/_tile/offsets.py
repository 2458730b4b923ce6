"""The offsets of segments: cut down and reported by kernels, and refused by plain functions."""

from typing import Any

from numba import cuda, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._plan.plans import blocks_for, plain_function
from numba_addrspace.algorithms._plan.sources import Source, arrays_in, size_of, source_of
from numba_addrspace.algorithms._tile.intake import take
from numba_addrspace.algorithms._tile.tile_io import Array, Reader, read, reader_type
from numba_addrspace.runtime.backend.readback_slots import MOST_WORDS
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import READ_BACK, Call, survey

_THREADS, _PER_THREAD = 1024, 4
_FAULTS = (
    "`offsets[{i}]` is outside `{name}`, which has {size} elements",
    "`offsets` must not decrease, and `offsets[{i}]` is less than the one before it",
    "the segment that ends at `offsets[{i}]` is empty, and `op` has no identity: give `init`",
)
_KINDS, _NO_FAULT = len(_FAULTS), (1 << 63) - 1


def offsets_source(given: Any, views: Any = None) -> Source:
    """Describe the argument `offsets`, or its dtype."""
    source = source_of("offsets", given, views)
    if isinstance(source.element, tuple) or source.element.kind not in "iu":
        raise TypeError(f"`offsets` must be integers, not {dtypes.spelled(source.element)}")
    return source


def offsets_type(source: Source) -> Any:
    """In a recipe, return the type of a parameter whose elements are `int64`."""
    return reader_type(source, dtype=dtypes.INT64)


def segments_in(offsets: Reader) -> int:
    """Return how many segments the argument `offsets` has."""
    if len(offsets.shape) != 1 or not offsets.shape[0]:
        problem = "`offsets` must be 1-D, with one more element than there are segments"
        raise ValueError(f"{problem}, and has the shape {offsets.shape}")
    return offsets.shape[0] - 1


@device
def segment_bounds(offsets: Reader, segment: int, size: int) -> tuple[int, int, bool]:
    """Return a segment's start and length, cut down to that size, and whether it was left whole."""
    start, stop = read(offsets, segment), read(offsets, segment + 1)
    within = min(max(start, int64(0)), size)
    return (
        within,
        min(max(stop, within), size) - within,
        (start >= 0) & (start <= stop) & (stop <= size),
    )


@device
def first_offset_from(offsets: Reader, position: int, low: int, high: int) -> int:
    """Return the index of the first offset that is not before `position`, from `low` to `high`."""
    low, high = int64(low), int64(high)
    while low < high:
        middle = low + high >> 1
        low, high = (middle + 1, high) if read(offsets, middle) < position else (low, middle)
    return low


_worst = device(lambda a, b: (min(a[0], b[0]), max(a[1], b[1])))


def inspect_offsets(offsets: Reader, size: int, least: int, findings: Array) -> None:
    """Each block reports its first fault, and the length of its longest segment."""
    found = int64(_NO_FAULT), int64(0)
    first, step = int64(cuda.blockIdx.x) * _THREADS + cuda.threadIdx.x, cuda.gridDim.x * _THREADS
    for i in nas.unroll(range(first, offsets.shape[0], step), _PER_THREAD):
        offset = read(offsets, i)
        length = offset - read(offsets, max(i - 1, 0)) if i else least
        kind = 0 if not 0 <= offset <= size else 1 if length < 0 else 2
        found = _worst(
            found, (_KINDS * i + kind if kind < 2 or length < least else _NO_FAULT, length)
        )
    found = nas.block.reduce(found, _worst, threads=_THREADS)
    if cuda.threadIdx.x == 0:
        findings[2 * cuda.blockIdx.x], findings[2 * cuda.blockIdx.x + 1] = found


@recipe
def _kernel(source: Source) -> KernelSource:
    parameters = offsets_type(source), int64, int64, dtypes.array(dtypes.INT64)
    return KernelSource(inspect_offsets, parameters, _THREADS)


@plain_function
def _inspect(offsets: Any, sizes: tuple[int], least: int, stream: Any) -> Any:
    arrays = dict(arrays_in("offsets", offsets))
    cc, views = survey(stream, **arrays)
    source = offsets_source(offsets, dict(zip(arrays, views, strict=True)))

    def queue(call: Call) -> None:
        bounds = take(call, source, "offsets", offsets)
        blocks = min(blocks_for(segments_in(bounds) + 1, _THREADS * _PER_THREAD), MOST_WORDS // 2)
        findings = call.writes("findings", READ_BACK, dtypes.INT64, (2 * blocks,))
        size = call.passes(sizes[0], dtypes.INT64, (id(sizes), 0))
        call.launch(_kernel(cc, source), blocks, bounds, size, least, findings)

    with Call(stream, **arrays) as call:
        call.perform(queue)
    return call.results([READ_BACK])[0]


def check_offsets(name: str, x: Any, offsets: Any, stream: Any, *, allow_empty: bool) -> int:
    """Refuse offsets that do not cut up `x`. This waits for the stream.

    Return the logarithm of a power of two that no segment's length reaches.
    """
    size = size_of(name, x)
    findings = _inspect(offsets, (size,), int(not allow_empty), stream).tolist()
    if (fault := min(findings[::2])) != _NO_FAULT:
        i, kind = divmod(fault, _KINDS)
        raise ValueError(_FAULTS[kind].format(i=i, name=name, size=size))
    return max(findings[1::2]).bit_length()
