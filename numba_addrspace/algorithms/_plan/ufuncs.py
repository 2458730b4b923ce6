"""The built-in operators: which ufunc each stands for, and what computes it as NumPy does."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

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
    **{
        ufunc: (ufunc, getattr(operator, name))
        for name, ufunc in zip(
            ("lt", "le", "eq", "ne", "ge", "gt"),
            (np.less, np.less_equal, np.equal, np.not_equal, np.greater_equal, np.greater),
            strict=True,
        )
    },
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


def implementation(ufunc: np.ufunc, result: np.dtype) -> Operator:
    """Return what computes a ufunc in a kernel, for a result of this dtype."""
    if result.kind != "f" and ufunc in _ROUNDINGS:  # `math` would go through a float
        return operator.pos
    return _BUILT_IN.get(ufunc, (ufunc,))[0]
