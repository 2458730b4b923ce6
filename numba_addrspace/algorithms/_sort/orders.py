"""The built-in order of keys. NaN and NaT come last in either direction."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np

from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.operators import device
from numba_addrspace.algorithms._plan.sort_order import lexicographic, order_of


def is_word(dtype: Dtype) -> bool:
    """Tell whether an element moves as one unsigned integer. Such a key has one for a rank."""
    return not isinstance(dtype, tuple) and dtype.kind != "c"


class Order(NamedTuple):
    """How keys of `dtype` are sorted. Kernels hold a key as its bits, and never change it."""

    dtype: Any
    descending: bool

    @property
    def last(self) -> Any:
        """The bits of a key that no other comes after."""
        bits = dtypes.bits_of(self.dtype)
        if self.dtype.kind not in "biu":
            return bits.type((1 << 8 * bits.itemsize - 1) - (not dtypes.is_time(self.dtype)))
        limits = np.iinfo(bits if self.dtype.kind == "b" else self.dtype)
        return np.array(limits.min if self.descending else limits.max, limits.dtype).view(bits)[()]

    def ranking(self) -> Any:
        """Return a device function from a key's bits to an unsigned integer of the same order."""
        return _ranking(*self)

    def comparison(self) -> tuple[Any, Any]:
        """Return what a merge takes keys for, and its `less`. That is the hardware's, if it can."""
        dtype, descending = self
        if isinstance(dtype, tuple):
            columns = (Order(column, descending).comparison() for column in dtype)
            held, orders = zip(*columns, strict=True)
            return held, lexicographic(orders, device)
        if dtype.kind in "iu":
            return dtype, operator.gt if descending else operator.lt
        if dtype.kind in "fc" and dtype.itemsize >= 4:
            return dtype, device(order_of(dtype, descending))
        rank = self.ranking()
        return dtypes.bits_of(dtype), device(lambda a, b: rank(a) < rank(b))


@functools.cache
def _ranking(dtype: np.dtype, descending: bool) -> Any:
    size = dtype.itemsize
    word = np.uint64 if size == 8 else np.uint32
    sign, ones = word(1 << 8 * size - 1), word((1 << 8 * size) - 1)
    if dtypes.is_time(dtype) and not descending:  # NaT is the least integer, and wraps around
        return device(lambda bits: (word(bits) ^ sign) + ones)
    if dtypes.for_arithmetic(dtype).kind != "f":
        flipped = ones ^ word(Order(dtype, descending).last)
        return device(lambda bits: word(bits) ^ flipped)
    infinity = word(0x7F80 if dtype == dtypes.BFLOAT16 else dtype.type(np.inf).view(f"u{size}"))

    @device
    def rank(bits: Any) -> Any:
        """Both zeros have one rank, and so have all NaNs."""
        magnitude = word(bits) & ~sign
        is_low = (word(bits) >= sign) != descending
        below, above = sign - magnitude, sign + magnitude
        return (below if is_low else above) | (ones if magnitude > infinity else word(0))

    return rank
