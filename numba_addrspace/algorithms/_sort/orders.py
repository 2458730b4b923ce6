"""The built-in order of keys. NaN and NaT come last in either direction."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np
from numba import int32

from numba_addrspace import device as nas
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.operators import device


def ascends(a: Any, b: Any) -> bool:
    """`a < b`, but as NumPy sorts: a NaN comes last."""
    return (not a >= b) & (a == a)


def descends(a: Any, b: Any) -> bool:
    """`a > b`, and a NaN comes last here too."""
    return (not a <= b) & (a == a)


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
        """Return a device function from a key's bits to an unsigned integer of the same order.

        For a complex number or a tuple it gives a tuple of those.
        """
        return (_ranking if is_word(self.dtype) else _ranking_parts)(*self)

    def comparison(self) -> tuple[Dtype, Any]:
        """Return what a merge takes keys for, and its `less`. That is the hardware's, if it can."""
        if is_word(self.dtype) and self.dtype.kind in "iu":
            return self.dtype, operator.gt if self.descending else operator.lt
        if is_word(self.dtype) and self.dtype in (dtypes.FLOAT32, dtypes.FLOAT64):
            return self.dtype, device(descends if self.descending else ascends)
        rank = self.ranking()
        return dtypes.each_column(dtypes.bits_of, self.dtype), device(
            lambda a, b: rank(a) < rank(b)
        )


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


@functools.cache
def _ranking_parts(dtype: Dtype, descending: bool) -> Any:
    if isinstance(dtype, tuple):
        first = Order(dtype[0], descending).ranking()
        if not dtype[1:]:
            return device(lambda key: (first(key[0]),))
        rest = _ranking_parts(dtype[1:], descending)
        return device(lambda key: (first(key[0]),) + rest(key[1:]))  # noqa: RUF005
    part = np.dtype(dtype.char.lower())
    of_bits, like = _ranking(part, descending), dtypes.bits_of(part).type(0)
    of_part = device(lambda x: of_bits(nas.from_words(nas.to_words(x), like)))

    @device
    def rank(z: Any) -> Any:
        """NumPy sorts first by which parts are NaN."""
        nans = 2 * int32(z.real != z.real) + int32(z.imag != z.imag)
        return nans, of_part(z.real), of_part(z.imag)

    return rank
