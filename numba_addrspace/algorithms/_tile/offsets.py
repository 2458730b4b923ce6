"""The offsets of segments: cut down and reported by kernels, and refused by plain functions."""

from typing import Any

import numpy as np
from numba import cuda, int64

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._plan.plans import blocks_for
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.cache.recipes import Source, recipe
from numba_addrspace.runtime.launch.calls import Call, survey

_THREADS = 256
_FAULTS = (
    "`offsets[{i}]` is outside `{name}`, which has {size} elements",
    "`offsets` must not decrease, and `offsets[{i}]` is less than the one before it",
    "the segment that ends at `offsets[{i}]` is empty, and `op` has no identity: give `init`",
)
_KINDS = len(_FAULTS)


@device
def segment_bounds(offsets: Any, segment: int, size: int) -> tuple[int, int]:
    """Return the start and the length of a segment, cut down to an array of that size."""
    start = min(max(int64(offsets[segment]), int64(0)), size)
    return start, min(max(int64(offsets[segment + 1]), start), size) - start


@device
def is_segment(offsets: Any, segment: int, size: int) -> bool:
    """Tell whether its bounds are in order, and within an array of that size."""
    start, stop = int64(offsets[segment]), int64(offsets[segment + 1])
    return (start >= 0) & (start <= stop) & (stop <= size)


@device
def first_offset_from(offsets: Any, position: int) -> int:
    """Return the index of the first offset that is not before `position`."""
    low, high = int64(0), len(offsets)
    while low < high:
        middle = low + high >> 1
        low, high = (middle + 1, high) if int64(offsets[middle]) < position else (low, middle)
    return low


def offset_dtype_of(dtype: Any) -> np.dtype:
    """Return a dtype that offsets may have."""
    if (checked := dtypes.checked(dtype, "the dtype of `offsets`")).kind not in "iu":
        raise TypeError(f"`offsets` must be integers, not {checked}")
    return checked


@recipe
def _kernel(dtype: np.dtype) -> Source:
    def find_fault(offsets: Any, size: int, least: int, first_fault: Any) -> None:
        i = int64(cuda.blockIdx.x) * _THREADS + cuda.threadIdx.x
        if i >= len(offsets):
            return
        offset = int64(offsets[i])
        length = offset - int64(offsets[i - 1]) if i else least
        if not 0 <= offset <= size:
            nas.atomic.min(first_fault, 0, _KINDS * i)
        elif length < least:
            nas.atomic.min(first_fault, 0, _KINDS * i + (1 if length < 0 else 2))

    parameters = dtypes.array(dtype), int64, int64, dtypes.array(dtypes.INT64)
    return Source(find_fault, parameters, _THREADS)


def take_offsets(call: Call, offsets: Any, dtype: np.dtype) -> View:
    """Take in the argument `offsets`."""
    bounds = call.reads("offsets", offsets, dtype)
    if len(bounds.shape) != 1 or not bounds.size:
        problem = "`offsets` must be 1-D, with one more element than there are segments"
        raise ValueError(f"{problem}, and has the shape {bounds.shape}")
    return bounds


def check_offsets(name: str, x: Any, offsets: Any, stream: Any, *, allow_empty: bool) -> np.dtype:
    """Refuse offsets that do not cut up `x`, and return their dtype. This waits for the stream."""
    arrays = {name: x, "offsets": offsets}
    cc, (items, bounds) = survey(stream, **arrays)
    dtype, none = offset_dtype_of(bounds.dtype), _KINDS * bounds.size
    if len(bounds.shape) != 1 or not bounds.size:
        return dtype  # the plan refuses it

    kernel, fault = _kernel(cc, dtype), np.array([none], dtypes.INT64)
    with Call(stream, **arrays) as call:
        bounds = call.reads("offsets", offsets, dtype)
        found = call.changes("fault", fault, fault.dtype)
        blocks = blocks_for(bounds.size, _THREADS)
        call.launch(kernel, blocks, bounds, items.size, int(not allow_empty), found)
    if fault[0] != none:
        i, kind = divmod(int(fault[0]), _KINDS)
        raise ValueError(_FAULTS[kind].format(i=i, name=name, size=items.size))
    return dtype
