"""The order in which NumPy sorts. In either direction, a NaN or a NaT comes last."""

from typing import Any

import numpy as np

from numba_addrspace.algorithms._plan.ufuncs import Operator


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
