"""The identities of the built-in operators, in each spelling."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

_LEAST, _GREATEST = range(2)


def _extreme(end: int) -> Callable[[np.dtype], Any]:
    def of(dtype: np.dtype) -> Any:
        if dtype.kind in "iu":
            return (np.iinfo(dtype).min, np.iinfo(dtype).max)[end]
        infinity = (-math.inf, math.inf)[end]
        return {"b": bool(end), "c": complex(infinity, infinity)}.get(dtype.kind, infinity)

    return of


def _all_bits(dtype: np.dtype) -> Any:
    return np.invert(dtype.type(0)).item()


_IDENTITIES: list[tuple[Callable[[np.dtype], Any], tuple[Any, ...]]] = [
    (lambda _: 0, (operator.add, operator.iadd, np.add, math.hypot, np.hypot)),
    (lambda _: 0, (operator.or_, operator.ior, np.bitwise_or, np.logical_or)),
    (lambda _: 0, (operator.xor, operator.ixor, np.bitwise_xor, np.logical_xor)),
    (lambda _: 0, (operator.ne, np.not_equal)),  # of truth values, as are the last two below
    (lambda _: 1, (operator.mul, operator.imul, np.multiply, np.logical_and)),
    (lambda _: 1, (operator.eq, np.equal)),
    (_all_bits, (operator.and_, operator.iand, np.bitwise_and)),
    (_extreme(_GREATEST), (min, np.minimum, np.fmin)),
    (_extreme(_LEAST), (max, np.maximum, np.fmax)),
]


def identity(op: Any, dtype: np.dtype) -> Any:
    """Return the Python number that `op` leaves a `dtype` unchanged with, or None if unknown."""
    found = (of(dtype) for of, spellings in _IDENTITIES if any(op is each for each in spellings))
    return next(found, None)
