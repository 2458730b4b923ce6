"""The types of arithmetic in an algorithm's operator, where Numba's would not give NumPy's values.

Python's own numbers are weak, as in NumPy 2 (NEP 50): they take the type of what they meet. And
no 64-bit type holds both a `uint64` and a negative number, so the two meet in 128 bits.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types

from numba_addrspace._numba import Conversion
from numba_addrspace.types.structure import rebuild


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


WEAK_INT = MarkedInteger("int", types.int64)
WEAK_FLOAT = MarkedFloat("float", types.float64)
EXACT = MarkedInteger("int128", types.int64, 128)
# Numba widens narrow unsigned integers to this. It has room for a sign, so `r + g - 255` has one.
WIDENED = MarkedInteger("widened uint", types.uint64)


def _and_in_place(names: str) -> set[Any]:
    spellings = (f"__{prefix}{name}__" for name in names.split() for prefix in ("", "i"))
    return {getattr(operator, spelling) for spelling in spellings}


_TESTS = {getattr(operator, name) for name in ("lt", "le", "eq", "ne", "ge", "gt", "not_")}
_POWERS, _SHIFTS = _and_in_place("pow") | {pow}, _and_in_place("lshift rshift")
_QUOTIENTS, _REMAINDERS = _and_in_place("floordiv"), _and_in_place("mod")
_GROWING = _and_in_place("mul lshift") | _POWERS
_MODULAR = _and_in_place("add sub mul and or xor")  # whose low bits do not depend on signs
ON_INTEGERS = _MODULAR | _POWERS | _SHIFTS | _QUOTIENTS | _REMAINDERS | _TESTS
ON_INTEGERS |= {operator.neg, operator.pos, operator.invert, abs, min, max, divmod}
_RATIOS = _and_in_place("truediv")
_ARITHMETIC = ON_INTEGERS | _RATIOS
_IN_MATH = {*filter(callable, vars(math).values()), float}


def weakened(stock_type: types.Type, value: Any) -> types.Type:
    """Return the type of a constant, with each of Python's own numbers in it weak."""
    if isinstance(stock_type, types.BaseTuple) and isinstance(value, tuple):
        return rebuild(stock_type, list(map(weakened, stock_type, value)))
    if isinstance(value, np.integer):  # a literal would be weak
        return getattr(types, value.dtype.name)
    return _weak(stock_type) if type(value) in (int, float) else stock_type


def _weak(given: types.Type) -> types.Type:
    if isinstance(given, types.BaseTuple):
        return rebuild(given, list(map(_weak, given)))
    return {types.int64: WEAK_INT, types.float64: WEAK_FLOAT}.get(given, given)


def plain(given: types.Type) -> types.Type:
    """Return the type as Numba's own rules know it."""
    return given.plain if isinstance(given, Marked) else given


def _is_weak(given: types.Type) -> bool:
    return given in (WEAK_INT, WEAK_FLOAT) or isinstance(given, types.IntegerLiteral)


def _is_negative(given: types.Type) -> bool:
    return isinstance(given, types.IntegerLiteral) and given.literal_value < 0


def _are_real(operands: Sequence[types.Type]) -> bool:
    return all(isinstance(t, types.Integer | types.Float | types.Boolean) for t in operands)


def _is_uint64(given: types.Type) -> bool:
    return types.unliteral(given) == types.uint64


def _is_mixed(operands: Sequence[types.Type]) -> bool:
    """Tell whether these are integers that no one type of Numba's holds."""
    if not all(isinstance(t, types.Integer | types.Boolean) for t in operands):
        return False
    is_signed = any(getattr(t, "signed", True) for t in operands)  # as Numba takes a bool to be
    return EXACT in operands or (is_signed and any(map(_is_uint64, operands)))


def _wraps(operands: Sequence[types.Type]) -> bool:
    """Tell whether all that has a sign is Python's own, which NumPy would make unsigned."""
    signed = [t for t in operands if getattr(t, "signed", False)]
    return all(_is_weak(t) and not _is_negative(t) for t in signed)


def _widest_float(operands: Sequence[types.Type]) -> types.Type | None:
    floats = [t for t in operands if isinstance(t, types.Float) and t != WEAK_FLOAT]
    return max(floats, key=lambda t: t.bitwidth, default=None)


def exact_signature(function: Any, operands: Sequence[types.Type]) -> Any:
    """Return the signature of an operation that needs 128 bits, or None for any other call."""
    if function is int and EXACT in operands:
        return EXACT(EXACT)
    if function not in ON_INTEGERS or not _is_mixed(operands) or _is_unsigned(function, operands):
        return None
    first, last = operands[0], operands[-1]
    if function in _SHIFTS | _POWERS:
        is_signed = getattr(first, "signed", False) and not _wraps([first])
        result = first if first == EXACT else types.int64 if is_signed else types.uint64
        return result(result, EXACT)

    def is_small(given: types.Type) -> bool:
        return given != EXACT and getattr(given, "signed", False)

    if function in _TESTS:
        result = types.boolean
    elif _wraps(operands):
        result = types.uint64
    elif (function in _REMAINDERS and is_small(last)) or (
        function in _QUOTIENTS and is_small(first)
    ):
        result = types.int64
    else:
        result = types.int64 if function is min and EXACT not in operands else EXACT
    return (types.UniTuple(result, 2) if function is divmod else result)(*[EXACT] * len(operands))


def _is_unsigned(function: Any, operands: Sequence[types.Type]) -> bool:
    """Tell whether mixed integers can all be `uint64`. A variable of Python's may be negative."""
    if function not in ON_INTEGERS - _SHIFTS - _POWERS or not _is_mixed(operands):
        return False
    return _wraps(operands) and (function in _MODULAR or WEAK_INT not in operands)


def arguments(function: Any, operands: Sequence[types.Type]) -> tuple[types.Type, ...]:
    """Return the types to put to Numba's own rule for `function`."""
    if _is_unsigned(function, operands):
        return (types.uint64,) * len(operands)
    is_search = function is operator.contains and isinstance(operands[0], types.BaseTuple)
    if is_search and _is_mixed([*operands[0], operands[1]]):
        return types.UniTuple(EXACT, len(operands[0])), EXACT
    is_arithmetic = function in _ARITHMETIC or isinstance(function, np.ufunc)
    if not (_are_real(operands) and (is_arithmetic or function in _IN_MATH)):
        return tuple(map(plain, operands))
    common = _widest_float(operands) if is_arithmetic else None

    def argument(position: int, given: types.Type) -> types.Type:
        is_exponent = position and function in _POWERS and isinstance(given, types.Integer)
        if common and _is_weak(given) and not is_exponent:
            return common
        return types.float64 if given == EXACT else plain(given)

    return tuple(argument(*each) for each in enumerate(operands))


def result(function: Any, operands: Sequence[types.Type], stock_type: types.Type) -> types.Type:
    """Return the type of a call's result, given what Numba's own rule says."""
    if function == "iternext" and isinstance(operands[0], types.RangeIteratorType):
        return types.Pair(_weak(stock_type.first_type), stock_type.second_type)
    if function in (len, int):
        return _weak(stock_type)
    if not (_are_real(operands) and (function in _ARITHMETIC | _IN_MATH or function is round)):
        return stock_type
    if all(map(_is_weak, operands)):
        return _weak(stock_type)
    is_full = function in _GROWING and types.uint32 in operands
    is_narrow = not is_full and not any(map(_is_uint64, operands))
    return WIDENED if stock_type == types.uint64 and is_narrow else stock_type


def unified(first: types.Type, second: types.Type) -> types.Type | None:
    """Return the type of a variable that may hold either, or None if they unify as `plain`."""
    both = first, second
    if first == second or not _are_real(both):
        return None
    if all(map(_is_weak, both)) and not any(map(_is_uint64, both)):
        return WEAK_FLOAT if WEAK_FLOAT in both else WEAK_INT
    if _is_mixed(both):
        return types.uint64 if _wraps(both) else EXACT
    if WIDENED in both and not _widest_float(both) and WEAK_FLOAT not in both:
        other = second if first == WIDENED else first
        is_signed = getattr(other, "signed", False)
        return types.int64 if is_signed else types.uint64 if _is_uint64(other) else WIDENED
    return _widest_float(both) if any(map(_is_weak, both)) else None


def of_one_type(context: Any, given: types.Type) -> types.Type:
    """Give one type to a tuple such as `(v, 0.5)`, so that it can be iterated as in stock."""
    items = list(given) if isinstance(given, types.BaseTuple) else []
    if not (_are_real(items) and any(isinstance(item, Marked) for item in items)):
        return given
    return rebuild(given, [context.unify_types(*items)] * len(items))
