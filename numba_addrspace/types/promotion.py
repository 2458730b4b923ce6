"""The types of arithmetic in an algorithm's operator, where Numba's would not give NumPy's values.

Python's own numbers are weak, as in NumPy 2 (NEP 50): they take the type of what they meet. And
no 64-bit type holds both a `uint64` and a negative number, so the two meet in 128 bits.
"""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import cuda, types

from numba_addrspace._numba import Conversion, bfloat16
from numba_addrspace.types.half_types import HALVES, NUMBERS, widened
from numba_addrspace.types.int32 import and_in_place
from numba_addrspace.types.numpy_types.ufunc_loops import bounds_of, is_elementwise, is_stocks
from numba_addrspace.types.structure import rebuild
from numba_addrspace.types.weak import PYTHON_FLOAT, Weak


class Marked(types.Number):
    """A number that Numba's own rules take for `plain`."""

    def __init__(self, name: str, plain: types.Number, bitwidth: int = 64) -> None:
        types.Number.__init__(self, name)
        self.plain, self.bitwidth, self.signed = plain, bitwidth, getattr(plain, "signed", True)

    def can_convert_to(self, context: Any, other: types.Type) -> Any:
        """Never exact, so that a function compiled for `plain` does not stand in for its own."""
        rating = context.can_convert(self.plain, other)
        return rating and max(rating, Conversion.promote)

    def can_convert_from(self, context: Any, other: types.Type) -> Any:
        return context.can_convert(other, self.plain) and Conversion.unsafe


class MarkedInteger(Marked, types.Integer):
    """An integer of that kind."""


class MarkedFloat(Marked, types.Float):
    """A float of that kind."""


class MarkedComplex(Marked, types.Complex):
    """A complex number of that kind."""

    def __init__(self, name: str, plain: types.Complex, part: MarkedFloat) -> None:
        super().__init__(name, plain, plain.bitwidth)
        self.underlying_float = part


class BoundedInteger(MarkedInteger):
    """A Python integer that is passed at the launch. It has the rules of a literal in its range."""

    def __init__(self, least: int, most: int) -> None:
        super().__init__(f"int from {least}", types.uint64 if least >= 2**63 else types.int64)
        self.bounds = least, most


WEAK_FLOAT = MarkedFloat("float", types.float64)
WEAK_COMPLEX = MarkedComplex("complex", types.complex128, WEAK_FLOAT)
# The rules for a literal change at these values. NumPy's functions of 8 or 16 bits have more.
_STEPS = -(2**63), -(2**31), 0, 2**31, 2**32, 2**63, 2**64
_BOUNDED = [BoundedInteger(least, end - 1) for least, end in itertools.pairwise(_STEPS)]
# Python's integers. NumPy refuses a negative one beside a `uint64`, so we expect one there only if
# it comes from a negative constant.
WEAK_INT, WEAK_NEGATIVE = (MarkedInteger(name, types.int64) for name in ("int", "signed int"))
# Those that come from `int` of a `uint64`.
NATURAL, WHOLE = (
    MarkedInteger("long uint", types.uint64, 128),
    MarkedInteger("long int", types.int64, 128),
)
EXACT = MarkedInteger("int128", types.int64, 128)
# Numba widens narrow unsigned integers to this. It has room for a sign, so `r + g - 255` has one.
WIDENED = MarkedInteger("widened uint", types.uint64)

_WEAK = WEAK_FLOAT, WEAK_COMPLEX, WEAK_INT, WEAK_NEGATIVE, NATURAL, WHOLE
# What each type of 128 bits is returned as, since no dtype holds all that it can.
LONG = {NATURAL: types.uint64, WHOLE: types.int64, EXACT: types.uint64}


_TESTS = {getattr(operator, name) for name in ("lt", "le", "eq", "ne", "ge", "gt", "not_")}
_POWERS, _SHIFTS = {*and_in_place("pow"), pow}, {*and_in_place("lshift rshift")}
_QUOTIENTS, _REMAINDERS = {*and_in_place("floordiv")}, {*and_in_place("mod")}
_PRODUCTS, _DIFFERENCES = {*and_in_place("mul")}, {*and_in_place("sub"), operator.neg}
_MODULAR = {*and_in_place("add sub mul and or xor")}  # whose low bits do not depend on signs
ON_INTEGERS = _MODULAR | _POWERS | _SHIFTS | _QUOTIENTS | _REMAINDERS | _TESTS
ON_INTEGERS |= {operator.neg, operator.pos, operator.invert, abs, min, max, divmod}
_RAISING = {*_POWERS, *and_in_place("lshift")}  # which can make any size of their left operand
ROUNDINGS = {int, round, math.floor, math.ceil, math.trunc}
_ARITHMETIC = ON_INTEGERS | {*and_in_place("truediv")}
_IN_MATH = {*filter(callable, vars(math).values()), float}
_COUNTS = {cuda.popc, cuda.clz, cuda.ffs}


def type_of_python_number(value: Any) -> types.Type | None:
    """Return the type of one that is passed at the launch, or None if there is none for it."""
    if type(value) is int:
        return next((t for t in _BOUNDED if t.bounds[0] <= value <= t.bounds[1]), None)
    return {float: WEAK_FLOAT, complex: WEAK_COMPLEX}.get(type(value))


def weakened(stock_type: types.Type, value: Any) -> types.Type:
    """Return the type of a constant, with each of Python's own numbers in it weak."""
    if isinstance(stock_type, types.BaseTuple) and isinstance(value, tuple):
        return rebuild(stock_type, list(map(weakened, stock_type, value)))
    if isinstance(value, np.integer) and value.dtype.kind != "m":  # a literal would be weak
        return getattr(types, value.dtype.name)
    if type(value) is complex:
        return _weak(stock_type)
    return _weak(stock_type, value < 0) if type(value) in (int, float) else stock_type


def _weak(given: types.Type, is_negative: bool = False) -> types.Type:
    if isinstance(given, types.BaseTuple):
        return rebuild(given, [_weak(item, is_negative) for item in given])
    integer = WEAK_NEGATIVE if is_negative else WEAK_INT
    weak = {types.int64: integer, types.float64: WEAK_FLOAT, types.complex128: WEAK_COMPLEX}
    return weak.get(given, given)


def plain(given: types.Type) -> types.Type:
    """Return the type as Numba's own rules know it."""
    return given.plain if isinstance(given, Marked) else given


def _is_weak(given: types.Type) -> bool:
    return given in _WEAK or bounds_of(given) is not None


def _is_negative(given: types.Type) -> bool:
    return bounds[0] < 0 if (bounds := bounds_of(given)) else given in (WEAK_NEGATIVE, WHOLE)


def _has_sign(given: types.Type) -> bool:
    return bounds[0] < 0 if (bounds := bounds_of(given)) else getattr(given, "signed", False)


def _are_real(operands: Sequence[types.Type]) -> bool:
    return _are_numbers(operands) and not any(isinstance(t, types.Complex) for t in operands)


def _are_numbers(operands: Sequence[types.Type]) -> bool:
    return all(isinstance(t, NUMBERS) for t in operands)


def _is_float(given: types.Type) -> bool:
    return isinstance(given, types.Float) or given == bfloat16


def _is_uint64(given: types.Type) -> bool:
    return bounds[0] >= 2**63 if (bounds := bounds_of(given)) else given == types.uint64


def _is_mixed(operands: Sequence[types.Type]) -> bool:
    """Tell whether these are integers that no one type of Numba's holds."""
    if not all(isinstance(t, types.Integer | types.Boolean) for t in operands):
        return False
    is_signed = any(getattr(t, "signed", True) for t in operands)  # as Numba takes a bool to be
    return any(t in LONG for t in operands) or (is_signed and any(map(_is_uint64, operands)))


def _long_of_pythons(operands: Sequence[types.Type]) -> types.Type | None:
    """Return what holds mixed integers, if all that are too long for `int64` are Python's."""
    if not {NATURAL, WHOLE} & set(operands) or {types.uint64, EXACT} & set(operands):
        return None
    return WHOLE if any(map(_has_sign, operands)) else NATURAL


def _wraps(operands: Sequence[types.Type]) -> bool:
    """Tell whether all that has a sign is Python's own, which NumPy would make unsigned."""
    return all(_is_weak(t) and not _is_negative(t) for t in operands if _has_sign(t))


def _is_unsigned(function: Any, operands: Sequence[types.Type]) -> bool:
    """Tell whether mixed integers can all be `uint64`. A variable of Python's may be negative."""
    if not _is_mixed(operands) or not _wraps(operands) or _long_of_pythons(operands):
        return False
    if function in _MODULAR or isinstance(function, np.ufunc):
        return True
    return function in ON_INTEGERS - _SHIFTS - _POWERS and WEAK_INT not in operands


def widest_float(operands: Sequence[types.Type]) -> types.Type | None:
    """Return the float that the weak ones among these operands turn into, if there is one."""
    floats = [t for t in operands if _is_float(t) and t != WEAK_FLOAT]
    if all(half in floats for half in HALVES):
        floats.append(types.float32)
    return max(floats, key=lambda t: t.bitwidth, default=None)


def _among_complex(operands: Sequence[types.Type]) -> tuple[types.Type, ...]:
    """Return numbers of which one is complex, with the weak ones in the others' precision."""
    parts = [widened(getattr(t, "underlying_float", t)) for t in operands]
    is_single = widest_float(parts) == types.float32
    common = types.complex64 if is_single else types.complex128
    return tuple(plain(widened(t)) for t in with_weak_as(common, operands))


def own_signature(function: Any, operands: Sequence[types.Type]) -> Any:
    """Return the signature of an operation on integers that Numba has no rule for, or None."""
    if function in ROUNDINGS and len(operands) == 1 and isinstance(operands[0], types.Integer):
        (given,) = operands
        whole = _weak(types.int64, _is_negative(given))
        kept = given if given in LONG else NATURAL if _is_uint64(given) else whole
        return kept(kept)
    if function not in ON_INTEGERS or not _is_mixed(operands) or _is_unsigned(function, operands):
        return None
    if function in _SHIFTS | _POWERS:
        first = operands[0]
        result = types.uint64 if _wraps([first]) else types.int64
        result = first if first in LONG else _long_of_pythons(operands) or result
        return result(result, EXACT)
    working = _long_of_pythons(operands) or EXACT
    if working == NATURAL and function in _DIFFERENCES | {operator.invert}:
        working = WHOLE
    result = types.boolean if function in _TESTS else _fitting(function, operands, working)
    return (types.UniTuple(result, 2) if function is divmod else result)(*[working] * len(operands))


def _fitting(function: Any, operands: Sequence[types.Type], working: types.Type) -> types.Type:
    """Return a type of 64 bits if that is sure to hold the result, and otherwise `working`."""
    bound = operands[-1] if function in _REMAINDERS else operands[0]
    if working != EXACT:
        return working
    if function is min and not any(t in LONG for t in operands):
        return types.int64
    if _wraps(operands):
        return types.uint64
    is_bounded = function in _REMAINDERS | _QUOTIENTS and bound not in LONG and _has_sign(bound)
    return types.int64 if is_bounded else working


def arguments(function: Any, operands: Sequence[types.Type]) -> tuple[types.Type, ...]:
    """Return the types to put to Numba's own rule for `function`."""
    if _is_unsigned(function, operands) or _fills_uint64(function, operands):
        return (types.uint64,) * len(operands)
    if function in _DIFFERENCES and _are_narrow_and_unsigned(operands):
        return (types.int64,) * len(operands)
    is_search = function is operator.contains and isinstance(operands[0], types.BaseTuple)
    if is_search and _is_mixed([*operands[0], operands[1]]):
        return types.UniTuple(EXACT, len(operands[0])), EXACT
    is_arithmetic = function in _ARITHMETIC or isinstance(function, np.ufunc)
    if is_arithmetic and _are_numbers(operands) and not _are_real(operands):
        return _among_complex(operands)
    if not (_are_real(operands) and (is_arithmetic or function in _IN_MATH)):
        return plain_for(function, operands)
    if function is float:
        return (types.float64,) * len(operands)
    strong = with_weak_as(widest_float(operands) if is_arithmetic else None, operands)
    if function in _POWERS and isinstance(operands[-1], types.Integer):
        strong = *strong[:-1], operands[-1]
    return plain_for(function, [types.float64 if t in LONG else t for t in strong])


def plain_for(function: Any, operands: Sequence[types.Type]) -> tuple[types.Type, ...]:
    """Return them as `plain`, except for the integers whose bounds our own ufunc loops go by."""
    is_ours = is_elementwise(function) and not is_stocks(function)
    return tuple(t if is_ours and bounds_of(t) else plain(t) for t in operands)


def with_weak_as(
    common: types.Type | None, operands: Sequence[types.Type]
) -> tuple[types.Type, ...]:
    """Return `operands` with `common`, if there is one, in place of each that is weak."""
    return tuple(common if common and _is_weak(t) else t for t in operands)


def _are_narrow_and_unsigned(operands: Sequence[types.Type]) -> bool:
    return all(t in (types.uint8, types.uint16, types.uint32, WIDENED) for t in operands)


def _fills_uint64(function: Any, operands: Sequence[types.Type]) -> bool:
    """Tell whether a `uint32` may grow past `int64`, as in a square or a multiplicative hash."""
    if types.uint32 not in operands or any(
        _has_sign(t) or not isinstance(t, types.Integer) for t in operands
    ):
        return False
    if function in _RAISING:
        return operands[0] == types.uint32
    is_large = (t in (types.uint32, WIDENED) or (bounds_of(t) or [0])[0] >> 31 for t in operands)
    return function in _PRODUCTS and all(is_large)


def result(function: Any, operands: Sequence[types.Type], stock_type: types.Type) -> types.Type:
    """Return the type of a call's result, given what Numba's own rule says."""
    if function == "iternext" and isinstance(operands[0], types.RangeIteratorType):
        is_wide = stock_type.first_type.bitwidth == 64
        return types.Pair(WEAK_INT, types.boolean) if is_wide else stock_type
    if function in (len, int, float, complex):
        return _weak(stock_type)
    if function in _COUNTS and stock_type == types.uint64:
        return WIDENED
    if not (_are_numbers(operands) and function in _ARITHMETIC | _IN_MATH | ROUNDINGS):
        return stock_type
    if all(map(_is_weak, operands)):
        return _weak(stock_type, function is operator.neg or any(map(_is_negative, operands)))
    is_narrow = not any(map(_is_uint64, operands)) and not _fills_uint64(function, operands)
    return WIDENED if stock_type == types.uint64 and is_narrow else stock_type


def unified(first: types.Type, second: types.Type) -> types.Type | None:
    """Return the type of a variable that may hold either, or None if they unify as `plain`."""
    both = first, second
    if first == second or not _are_numbers(both):
        return None
    if not _are_real(both):
        if all(map(_is_weak, both)):
            return WEAK_COMPLEX
        ours = [t for t, given in zip(_among_complex(both), both, strict=True) if _is_weak(given)]
        is_inexact = not any(isinstance(t, types.Integer) and not _is_weak(t) for t in both)
        return ours[0] if ours and is_inexact else None
    if _is_mixed(both):
        return _long_of_pythons(both) or (types.uint64 if _wraps(both) else EXACT)
    if all(map(_is_weak, both)) and WEAK_FLOAT in both:
        return WEAK_FLOAT
    if all(map(_is_weak, both)) and not any(map(_is_uint64, both)):
        return _weak(types.int64, any(map(_is_negative, both)))
    if WIDENED in both and not any(map(_is_float, both)):
        other = second if first == WIDENED else first
        is_signed = getattr(other, "signed", False)
        return types.int64 if is_signed else types.uint64 if _is_uint64(other) else WIDENED
    return widest_float(both) if any(map(_is_weak, both)) else None


def of_one_type(context: Any, given: types.Type) -> types.Type:
    """Give one type to a tuple such as `(v, 0.5)`, so that it can be iterated as in stock."""
    items = list(given) if isinstance(given, types.BaseTuple) else []
    are_numbers = _are_numbers([item for item in items if item != PYTHON_FLOAT])
    has_integer = any(isinstance(item, types.Integer) for item in items)
    ours: Any = Marked if has_integer else Marked | Weak  # stock refuses `(i, 0.5)` too
    if not (are_numbers and any(isinstance(item, ours) for item in items)):
        return given
    return rebuild(given, [context.unify_types(*items)] * len(items))
