"""The types of arithmetic under `float32=True`, where Python's floats are weak, as in NumPy 2.

A weak number is held in both precisions, and arithmetic among weak numbers is done in both. What it
meets at last picks one, and the other is dead code. So it has all its digits against a `float64`,
and costs no FP64 instruction against a `float32`.
"""

import cmath
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numba import cuda, types

from numba_addrspace._numba import Conversion
from numba_addrspace.types.half_types import HALVES, NUMBERS
from numba_addrspace.types.int32 import and_in_place
from numba_addrspace.types.numpy_types.ufunc_loops import is_elementwise
from numba_addrspace.types.structure import parts, rebuild


class Weak(types.Type):
    """It is no `types.Number`, so that no lowering of stock's mistakes it for one."""

    def __init__(self, name: str, single: types.Number, double: types.Number) -> None:
        super().__init__(name)
        self.single, self.double = single, double

    def can_convert_to(self, context: Any, other: types.Type) -> Conversion | None:
        if isinstance(other, Weak):
            return context.can_convert(self.single, other.single)
        rating = context.can_convert(self.single, other)
        return rating and max(
            rating, Conversion.promote if other == self.single else Conversion.safe
        )

    def can_convert_from(self, context: Any, other: types.Type) -> Conversion | None:
        return context.can_convert(other, self.double) and Conversion.unsafe


PYTHON_FLOAT = Weak("weak float", types.float32, types.float64)
PYTHON_COMPLEX = Weak("weak complex", types.complex64, types.complex128)
_BY_DOUBLE = {weak.double: weak for weak in (PYTHON_FLOAT, PYTHON_COMPLEX)}

POWERS = {*and_in_place("pow"), pow}
_ARITHMETIC = {*and_in_place("add sub mul truediv floordiv mod"), *POWERS, divmod, min, max}
_ARITHMETIC |= {getattr(operator, name) for name in ("lt", "le", "eq", "ne", "ge", "gt")}
_ARITHMETIC |= {operator.neg, operator.pos, operator.abs, abs, round, float, complex, cuda.selp}
_ARITHMETIC |= {f for module in (math, cmath) for f in vars(module).values() if callable(f)}
_ARITHMETIC |= {cuda.fma, cuda.cbrt}
# The operand that stays an integer or a bool among floats.
_COUNTS = {cuda.selp: 0, np.where: 0, round: 1, np.round: 1, np.around: 1}
_COUNTS |= {math.ldexp: 1, np.ldexp: 1}


def weak_if_pythons(stock_type: types.Type, value: Any) -> types.Type:
    """Return the type of a constant, with each of Python's own floats in it weak."""
    if isinstance(stock_type, types.BaseTuple) and isinstance(value, tuple):
        return rebuild(stock_type, list(map(weak_if_pythons, stock_type, value)))
    return weak_for(stock_type) if type(value) in (float, complex) else stock_type


def _each(change: Callable[[types.Type], types.Type], given: types.Type) -> types.Type:
    inner = parts(given)
    return rebuild(given, [_each(change, part) for part in inner]) if inner else change(given)


def weak_for(given: types.Type) -> types.Type:
    """Return the type with each number of double precision in it weak."""
    return _each(lambda each: _BY_DOUBLE.get(each, each), given)


def weak_like(number: types.Type) -> types.Type:
    """Return the weak type that has this single precision, or else the type itself."""
    return next((weak for weak in _BY_DOUBLE.values() if weak.single == number), number)


def as_single(given: types.Type) -> types.Type:
    """Return the type with each weak number in it in single precision."""
    return _each(lambda each: each.single if isinstance(each, Weak) else each, given)


def as_double(given: types.Type) -> types.Type:
    """Return the type with each weak number in it in double precision."""
    return _each(lambda each: each.double if isinstance(each, Weak) else each, given)


def has_weak(*given: types.Type) -> bool:
    """Tell whether any of these is a weak number, or holds one."""
    return any(isinstance(each, Weak) or has_weak(*parts(each)) for each in given)


def has_double(*given: types.Type) -> bool:
    """Tell whether any of these is or holds a `float64` or a `complex128` of the user's."""
    held = [each for each in given if isinstance(each, types.Type)]  # and not a constant index
    elements = (getattr(each, "dtype", getattr(each, "base_type", each)) for each in held)
    return any(each in _BY_DOUBLE for each in elements) or any(has_double(*parts(t)) for t in held)


def is_arithmetic(function: Any, operands: Sequence[types.Type]) -> bool:
    """Tell whether a call makes numbers of numbers, and does nothing else."""
    is_pure = is_elementwise(function) or (
        isinstance(function, Hashable) and function in _ARITHMETIC
    )
    kinds = *NUMBERS, Weak, types.NoneType
    return is_pure and all(isinstance(each, kinds) for each in operands)


def is_inexact(given: types.Type) -> bool:
    """Tell whether it is a float or a complex number that is not weak."""
    return isinstance(given, types.Float | types.Complex) or given in HALVES


def converted(
    function: Any, operands: Sequence[types.Type], real: types.Float
) -> tuple[types.Type, ...]:
    """Return the operands of arithmetic in the precision of `real`, which integers become."""
    kept, settled = _COUNTS.get(function), as_single if real == types.float32 else as_double
    if function in POWERS and isinstance(operands[-1], types.IntegerLiteral):
        kept = 1  # which is multiplied out
    return tuple(
        real if isinstance(each, types.Integer | types.Boolean) and n != kept else settled(each)
        for n, each in enumerate(operands)
    )


def unified_with_weak(context: Any, weak: Weak, other: types.Type) -> types.Type | None:
    """Return the type of a variable that may hold either."""
    if isinstance(other, Weak):
        return PYTHON_COMPLEX if PYTHON_COMPLEX in (weak, other) else weak
    return context.unify_pairs(weak.single, other) if is_inexact(other) else weak
