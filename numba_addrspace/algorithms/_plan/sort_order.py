"""The order in which NumPy sorts. In either direction, a NaN or a NaT comes last."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._plan.ufuncs import Operator

_UNEVEN_UNITS = {"Y", "M", "generic"}  # which are no fixed multiple of another


def ascends(a: Any, b: Any) -> bool:
    """`a < b`, for real numbers and times."""
    return (not a >= b) & (a == a)


def descends(a: Any, b: Any) -> bool:
    """`a > b`, for real numbers and times."""
    return (not a <= b) & (a == a)


# Complex numbers go first by which of their parts are NaN, and then by the other parts.
def _complex_ascends(a: Any, b: Any) -> bool:
    p, q, r, s = a.real, a.imag, b.real, b.imag
    own, other = 2 * (p != p) + (q != q), 2 * (r != r) + (s != s)
    return (own < other) | (own == other) & ((p < r) | (not p > r) & (q < s))


def _complex_descends(a: Any, b: Any) -> bool:
    p, q, r, s = a.real, a.imag, b.real, b.imag
    own, other = 2 * (p != p) + (q != q), 2 * (r != r) + (s != s)
    return (own < other) | (own == other) & ((p > r) | (not p < r) & (q > s))


def order_of(dtype: np.dtype, descending: bool = False) -> Operator:
    """Return the Python function that tells whether one element of `dtype` sorts before another."""
    if dtype.kind == "c":
        return _complex_descends if descending else _complex_ascends
    return descends if descending else ascends


def lexicographic(orders: Sequence[Any], wrap: Any = lambda function: function) -> Any:
    """Return the order of tuples, given each column's. `wrap` may make it a device function."""
    first = orders[0]
    if not orders[1:]:
        return wrap(lambda a, b: first(a[0], b[0]))
    rest = lexicographic(orders[1:], wrap)
    return wrap(lambda a, b: first(a[0], b[0]) | (not first(b[0], a[0])) & rest(a[1:], b[1:]))


@functools.cache
def on_device(dtype: Dtype) -> Any:
    """Return the ascending order as a device function. Of columns, the first to differ decides."""
    if not isinstance(dtype, tuple):
        return device(order_of(dtype))
    return lexicographic([on_device(column) for column in dtype], device)


@functools.cache
def first_extreme(dtype: tuple[Any, ...], is_greatest: bool) -> Operator:
    """Return `min` or `max` of tuples, by the columns that `dtype` has. There a NaN always wins."""
    if len(dtype) == 1 and dtype[0].kind != "c":  # with no helper, a hit on disk is far quicker
        if is_greatest:
            return lambda a, b: b if (not b[0] <= a[0]) & (a[0] == a[0]) else a
        return lambda a, b: b if (not b[0] >= a[0]) & (a[0] == a[0]) else a
    beats = _beating(dtype, is_greatest)
    return lambda a, b: b if beats(b, a) else a


def _is_below(a: Any, b: Any) -> bool:
    return (not a >= b) & (b == b)


def _is_above(a: Any, b: Any) -> bool:
    return (not a <= b) & (b == b)


def _beating(dtype: Dtype, is_greatest: bool) -> Operator:
    if not isinstance(dtype, tuple):
        if dtype.kind != "c":
            return _is_above if is_greatest else _is_below
        has_better_parts = _beating((dtypes.FLOAT64,) * 2, is_greatest)
        return lambda a, b: (
            (b == b) & (a != a or has_better_parts((a.real, a.imag), (b.real, b.imag)))
        )
    return lexicographic([_beating(column, is_greatest) for column in dtype])


def compared(a: Dtype, b: Dtype) -> tuple[Any, ...]:
    """Return the dtypes in which to compare elements of two. Times keep their own units."""
    problem = f"cannot compare {dtypes.spelled(a)} with {dtypes.spelled(b)}"
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return tuple(zip(*map(compared, a, b), strict=True))
    if isinstance(a, tuple) or isinstance(b, tuple):
        raise TypeError(f"{problem}: both must have the same number of columns")
    if not (dtypes.is_time(a) or dtypes.is_time(b)):
        return (np.result_type(*dtypes.for_arithmetic((a, b))),) * 2
    if a.kind == b.kind and (
        a == b or not _UNEVEN_UNITS & {np.datetime_data(t)[0] for t in (a, b)}
    ):
        with contextlib.suppress(OverflowError):  # the ratio of the units
            np.result_type(a, b)
            return a, b
    raise TypeError(f"{problem}: convert one to the dtype of the other")
