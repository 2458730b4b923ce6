"""Which of some even bins a sample falls in: exactly as in NumPy, and mostly in a few instructions.

NumPy rounds each edge, to a precision that depends on the samples and the range. A bin is whatever
lies between two of those. A kernel estimates the bin as `(x - origin) * scale`. That never
decreases as `x` grows, so trying it on both sides of each edge shows how far it can be off. Only a
sample whose estimate comes that close to a whole number is held against the edges themselves.
"""

import functools
import math
import numbers
import operator
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, float64, int32

from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.format.schema import Number

MOST_BINS = 1 << 24


def estimate_dtype(dtype: np.dtype) -> np.dtype:
    """Return what estimates are made in."""
    return dtypes.FLOAT64 if dtype.itemsize == 8 else dtypes.FLOAT32


class Rounding(NamedTuple):
    """The dtypes in which NumPy works out the edges, and in which it then keeps them."""

    computed: Any  # NumPy's, or Numba's in a kernel
    kept: Any


class Binning(NamedTuple):
    """What a kernel is told of the bins."""

    lowest: Number  # the least sample that counts
    highest: Number
    origin: float
    scale: float
    trusted: float  # how far from the middle of a bin an estimate may be, and still be right
    first_edge: float
    step: float


def binning_for(dtype: np.dtype, bins: Any, extent: Any) -> tuple[Binning, Rounding]:
    """Return the binning that `np.histogram` would use, or refuse its arguments."""
    if not isinstance(bins, numbers.Integral) or isinstance(bins, bool):
        raise TypeError(f"`bins` must be an integer, not {bins!r}")
    if not 0 < int(bins) <= MOST_BINS:
        raise ValueError(f"`bins` must be from 1 to {MOST_BINS}, not {bins}")
    if not isinstance(extent, tuple | list | np.ndarray) or len(extent) != 2:
        raise TypeError(f"`range` must be the two outer edges, not {extent!r}")
    low, high = map(_outer_edge, extent)
    if not float(low) <= float(high) or not math.isfinite(float(high) - float(low)):
        raise ValueError(f"`range` must be finite and in order, not {tuple(extent)}")
    dtype = dtypes.FLOAT32 if dtype == dtypes.BFLOAT16 else dtype
    return _binning(dtype, int(bins), *((low, high) if low < high else (low - 0.5, high + 0.5)))


def _outer_edge(given: Any) -> Any:
    """Keep the type of a number if NumPy would go by it."""
    number, held = dtypes.converted("range", given, dtypes.FLOAT64), np.asarray(given)
    if held.dtype.kind not in "iuf" or held.itemsize > 8:
        return number
    return held[()] if isinstance(given, np.ndarray) else given


@functools.lru_cache(maxsize=64, typed=True)
@np.errstate(all="ignore")
def _binning(dtype: np.dtype, bins: int, low: Any, high: Any) -> tuple[Binning, Rounding]:
    computed, step = np.linspace(low, high, bins + 1, retstep=True)
    kept = np.result_type(low, high, dtype)
    rounding = Rounding(computed.dtype, kept if kept.kind == "f" else dtypes.FLOAT64)
    edges = computed.astype(rounding.kept).astype(np.float64)
    if not (np.isfinite(edges).all() and (edges[:-1] < edges[1:]).all()):
        coarser = min(rounding, key=lambda precision: precision.itemsize)
        raise ValueError(f"{coarser} cannot tell {bins} bins apart from {low} to {high}")

    # The least sample of each bin, and the greatest of the one below.
    if dtype.kind == "f":
        firsts = _rounded_up(edges[:-1], dtype)
        lasts = np.nextafter(firsts, dtype.type(-np.inf))
        lowest, highest = firsts[0].item(), -_rounded_up(-edges[-1], dtype).item()
    else:
        firsts, lasts = np.ceil(edges[:-1]), np.floor(np.nextafter(edges[:-1], -np.inf))
        outer = zip((low, high), edges[[0, -1]].tolist(), strict=True)
        ends = (int(end) if isinstance(end, numbers.Integral) else edge for end, edge in outer)
        lowest, highest = _integers_within(dtype, *ends)

    work, whole = estimate_dtype(dtype).type, np.arange(bins)
    origin, scale = work(low), work(1 / np.float64(step))
    short = np.max(whole - (firsts.astype(work) - origin) * scale)
    over = np.max((lasts[1:].astype(work) - origin) * scale - whole[1:], initial=-1)
    doubt = 0 if short <= 0 and over < 0 else max(short, over) + 4 * np.finfo(work).eps * bins
    trusted = 0.5 - doubt if np.isfinite([origin, scale, short, over]).all() else -1
    fields = map(float, (origin, scale, max(trusted, -1), low, step))
    return Binning(lowest, highest, *fields), rounding


def _rounded_up(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    nearest = values.astype(dtype)
    return np.where(nearest < values, np.nextafter(nearest, dtype.type(np.inf)), nearest)


def _integers_within(dtype: np.dtype, *ends: float) -> tuple[int, int]:
    """Return the least and the greatest integer of a dtype that is in range, in each end's type."""
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)

    def first_where(compare: Any, end: float) -> int:
        below, above = least, most + 1
        while below < above:
            middle = (below + above) // 2
            is_past = compare(type(end)(middle), end)
            below, above = (below, middle) if is_past else (middle + 1, above)
        return below

    lowest, beyond = map(first_where, (operator.ge, operator.gt), ends)
    return (lowest, beyond - 1) if lowest < beyond else (1, 0)


@device
def estimate(sample: Any, bins: int, binning: Binning, WORK: constexpr) -> tuple[int, bool]:
    """Return a sample's likely bin, and whether that is certain."""
    place = (WORK(sample) - binning.origin) * binning.scale
    whole = int32(place)
    return max(min(whole, bins - 1), 0), abs(place - WORK(whole) - WORK(0.5)) <= binning.trusted


@device
def _edge(index: int, binning: Binning, ROUNDING: constexpr) -> float:
    # A product that is rounded before the sum, as NumPy's is. A plain one would be fused.
    offset = ROUNDING.computed(cuda.fma(float64(ROUNDING.computed(index)), binning.step, 0.0))
    return float64(ROUNDING.kept(ROUNDING.computed(float64(offset) + binning.first_edge)))


@device
def settle(sample: Any, bins: int, binning: Binning, ROUNDING: constexpr) -> int:
    """Return a sample's bin by NumPy's edges."""
    x = float64(sample)
    index = int32(max(min((x - binning.first_edge) / binning.step, bins - 1), 0))
    while index > 0 and x < _edge(index, binning, ROUNDING):
        index -= 1
    while index < bins - 1 and x >= _edge(index + 1, binning, ROUNDING):
        index += 1
    return index
