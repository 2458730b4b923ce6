"""The built-in operators: which ufunc each stands for, and what computes it as NumPy does."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import int64

from numba_addrspace.algorithms._plan import dtypes

Operator = Callable[..., Any]


def _minimum(a: Any, b: Any) -> Any:
    return a if a < b or a != a else b


def _maximum(a: Any, b: Any) -> Any:
    return a if a > b or a != a else b


def _square(a: Any) -> Any:
    return a * a


def _sign(a: Any) -> Any:
    return (a > 0) - (a < 0) if a == a else a


_ROUNDINGS = np.floor, np.ceil, np.trunc
_IN_MATH = np.sqrt, np.exp, np.expm1, np.log1p, np.fabs, np.copysign, np.isfinite, np.isinf

_COMPARISONS: dict[np.ufunc, Operator] = {
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.greater_equal: operator.ge,
    np.greater: operator.gt,
}

# What computes each ufunc in a kernel, and what else users may call it.
_BUILT_IN: dict[np.ufunc, tuple[Operator, ...]] = {
    np.add: (operator.add,),
    np.subtract: (operator.sub,),
    np.multiply: (operator.mul,),
    np.divide: (operator.truediv,),
    np.floor_divide: (operator.floordiv,),
    np.remainder: (operator.mod,),
    np.power: (operator.pow, pow),
    np.square: (_square,),
    np.sign: (_sign,),
    np.positive: (operator.pos,),
    np.negative: (operator.neg,),
    np.absolute: (abs, operator.abs),
    np.minimum: (_minimum, min),
    np.maximum: (_maximum, max),
    np.bitwise_and: (operator.and_,),
    np.bitwise_or: (operator.or_,),
    np.bitwise_xor: (operator.xor,),
    np.invert: (operator.invert,),
    np.left_shift: (operator.lshift,),
    np.right_shift: (operator.rshift,),
    np.logical_not: (operator.not_,),
    **{ufunc: (getattr(math, ufunc.__name__),) for ufunc in _IN_MATH + _ROUNDINGS},
    **{ufunc: (ufunc, compare) for ufunc, compare in _COMPARISONS.items()},
}
_OF_TIMES: dict[np.ufunc, Operator] = {
    **_COMPARISONS,
    np.fmin: lambda a, b: a if a < b or b != b else b,
    np.fmax: lambda a, b: a if a > b or b != b else b,
    np.isnat: lambda a: a != a,
    np.isnan: lambda a: a != a,
    np.isfinite: lambda a: a == a,
}
_UFUNCS = {id(name): ufunc for ufunc, names in _BUILT_IN.items() for name in names}
ASSOCIATIVE = {np.add, np.multiply, np.minimum, np.maximum, np.fmin, np.fmax}
ASSOCIATIVE |= {
    getattr(np, f"{a}_{b}") for a in ("bitwise", "logical") for b in ("and", "or", "xor")
}


def ufunc_of(op: Any) -> np.ufunc | None:
    """Return the ufunc that an operator stands for, or None for a user's own function."""
    if not callable(op):
        raise TypeError(f"an operator must be a function, not {op!r}")
    return op if isinstance(op, np.ufunc) else _UFUNCS.get(id(op))


def loop_of(ufunc: np.ufunc, name: str, inputs: Sequence[Any]) -> list[np.dtype]:
    """Return NumPy's dtypes for the operands and the result. An input may be Python's number."""
    if ufunc.nout != 1:
        raise TypeError(f"{name} has {ufunc.nout} results, and an operator has one")
    if ufunc.nin != len(inputs):
        raise TypeError(f"{name} takes {ufunc.nin} of the inputs, not {len(inputs)}")
    if any(isinstance(each, tuple) for each in inputs):
        raise TypeError(f"{name} cannot take columns: write the operator with `def` or `lambda`")
    given = [each if isinstance(each, np.dtype) else type(each) for each in inputs]
    strong = [each for each in given if isinstance(each, np.dtype)]
    if ufunc in _COMPARISONS and all(each.kind in "biu" for each in strong):  # which are exact
        given = [
            dtypes.of_number(x) if type(x) is int else t for x, t in zip(inputs, given, strict=True)
        ]
    # bfloat16 has the rules of float16, and meets that in float32.
    half = dtypes.FLOAT32 if dtypes.FLOAT16 in strong else dtypes.FLOAT16
    stand_ins = [half if each == dtypes.BFLOAT16 else each for each in given]
    try:
        loop = [dtypes.checked(each) for each in ufunc.resolve_dtypes((*stand_ins, None))]
    except TypeError as error:
        listed = ", ".join(getattr(each, "__name__", str(each)) for each in given)
        raise TypeError(f"{name} cannot take ({listed}): {error}") from None
    is_bfloat16 = dtypes.BFLOAT16 in strong
    loop = [dtypes.BFLOAT16 if is_bfloat16 and each == dtypes.FLOAT16 else each for each in loop]
    return [*map(_as_given, given, loop), loop[-1]]


def _as_given(given: Any, operand: np.dtype) -> np.dtype:
    """Numba's own rules bring times to one unit, and `_of_times` makes one of an integer."""
    if not dtypes.is_time(operand):
        return operand
    return given if isinstance(given, np.dtype) and dtypes.is_time(given) else dtypes.INT64


def implementation(ufunc: np.ufunc, operands: Sequence[np.dtype], result: np.dtype) -> Operator:
    """Return what computes a ufunc in a kernel, for these dtypes."""
    if any(map(dtypes.is_time, operands)):
        return _of_times(ufunc, operands)
    if any(operand.kind == "c" for operand in operands):
        return ufunc
    if result.kind in "biu" and ufunc in _ROUNDINGS:  # `math` would go through a float
        return operator.pos
    return _BUILT_IN.get(ufunc, (ufunc,))[0]


def _of_times(ufunc: np.ufunc, operands: Sequence[np.dtype]) -> Operator:
    """Numba has arithmetic and comparisons of times. Adding `zero` brings one to a finer unit."""
    function = _OF_TIMES.get(ufunc) or _BUILT_IN.get(ufunc, (ufunc,))[0]
    unit, _ = np.datetime_data(np.result_type(*filter(dtypes.is_time, operands)))
    zero, one, nat = (np.timedelta64(ticks, unit) for ticks in (0, 1, "NaT"))  # type: ignore[call-overload]
    if not all(map(dtypes.is_time, operands)):
        if ufunc in (np.multiply, np.divide, np.floor_divide):
            return function
        of_two = _of_times(
            ufunc, [each if dtypes.is_time(each) else one.dtype for each in operands]
        )
        if dtypes.is_time(operands[0]):
            return lambda a, ticks: of_two(a, one * ticks)
        return lambda ticks, b: of_two(one * ticks, b)
    if ufunc in (np.minimum, np.maximum, np.fmin, np.fmax) and operands[0] != operands[1]:
        return lambda a, b: function(a + zero, b + zero)
    if ufunc is np.sign:
        return lambda a: one * _sign(int64(a))
    if ufunc not in (np.remainder, np.floor_divide):
        return function
    scale, undefined = (one, nat) if ufunc is np.remainder else (1, 0)

    def divide(a: Any, b: Any) -> Any:
        is_defined = a == a and b == b and b != zero
        return scale * function(int64(a + zero), int64(b + zero)) if is_defined else undefined

    return divide
