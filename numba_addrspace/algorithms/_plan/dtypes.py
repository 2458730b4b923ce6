"""The dtypes that algorithms take, as NumPy and as Numba names them."""

import numbers
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from numba_addrspace._numba import bfloat16, from_dtype, mlir_objects
from numba_addrspace.runtime.cache.lifting import operator_type
from numba_addrspace.runtime.format.stored_dtypes import BFLOAT16 as BFLOAT16

# An element is a number, or a tuple with one for each column.
Dtype = np.dtype | tuple[np.dtype, ...]

BOOL, INT64, UINT64, FLOAT16, FLOAT32, FLOAT64 = map(np.dtype, ("?", "i8", "u8", "f2", "f4", "f8"))
MOST_COLUMNS = 16
WEAK = int, float, complex  # Python's numbers, which take the type of what they meet
_NUMBERS = {dtype: dtype for dtype in map(np.dtype, [*"?bhilBHILefdFD", BFLOAT16])}
_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


def checked(dtype: Any, name: str = "the dtype") -> np.dtype:
    """Return a dtype that is supported, given anything that names it in NumPy, Numba or PyTorch."""
    if dtype is None:  # which NumPy would take for float64
        raise TypeError(f"{name} must not be None")
    if isinstance(dtype, tuple):  # and a pair of dtypes for the first
        raise TypeError(f"{name} must be that of one column, not {spelled(dtype)}")
    dtype = mlir_objects.numba_type(dtype)
    is_foreign = isinstance(dtype, types.Type) or type(dtype).__module__ == "torch"
    given = np.dtype(re.sub(r"^(torch\.|__nv_)", "", str(dtype)) if is_foreign else dtype)
    if is_time(given) and given.isnative and np.datetime_data(given)[1] == 1:
        return given
    if given not in _NUMBERS:
        allowed = "bool, an integer, a float or a complex number of up to 64 bits, or a time"
        raise TypeError(f"{name} must be {allowed}, not {given}")
    return _NUMBERS[given]


def checked_columns(dtype: Any, name: str = "the dtype") -> Dtype:
    """As `checked`, for a dtype or a tuple of them."""
    if not isinstance(dtype, tuple | types.BaseTuple):
        return checked(dtype, name)
    if not 0 < len(dtype) <= MOST_COLUMNS:
        raise TypeError(f"{name} must have from 1 to {MOST_COLUMNS} columns, not {len(dtype)}")
    return tuple(checked(column, name) for column in dtype)


def optional(dtype: Any) -> Dtype | None:
    """Return the dtype that is asked of a result, if any is."""
    return None if dtype is None else checked_columns(dtype, "the result's dtype")


def filled(wanted: Any, natural: Dtype) -> Dtype:
    """Return a dtype with `natural` in place of a None, or of each in a tuple."""
    if isinstance(wanted, tuple) and isinstance(natural, tuple) and len(wanted) == len(natural):
        return tuple(map(filled, wanted, natural))  # type: ignore[arg-type]
    return natural if wanted is None else wanted


def integer(dtype: Any, name: str) -> np.dtype:
    """Return a dtype for indices or counts."""
    if (found := checked(dtype, name)).kind not in "iu":
        raise TypeError(f"{name} must be one of the integers, not {found}")
    return found


def columns(dtype: Dtype) -> tuple[np.dtype, ...]:
    """Return the dtype of each number in an element."""
    return sum(map(columns, dtype), ()) if isinstance(dtype, tuple) else (dtype,)


def each_column(function: Callable[[np.dtype], Any], dtype: Dtype) -> Any:
    """Return `function(dtype)`, or the tuple of that for each column."""
    if isinstance(dtype, tuple):
        return tuple(each_column(function, column) for column in dtype)
    return function(dtype)


def spelled(dtype: Any) -> str:
    """Return it as an error gives it."""
    return f"({', '.join(map(spelled, dtype))})" if isinstance(dtype, tuple) else str(dtype)


def itemsize(dtype: Dtype) -> int:
    """Return the bytes that an element takes in a local or a shared array, with any padding."""
    return np.dtype([("", column) for column in columns(dtype)], align=True).itemsize


def words(dtype: Dtype) -> int:
    """Return how many registers an element takes."""
    return sum(-(-column.itemsize // 4) for column in columns(dtype))


def is_time(dtype: np.dtype) -> bool:
    """Tell whether it is a `datetime64` or a `timedelta64`."""
    return dtype.kind in "mM"


def can_hold(target: Dtype, given: Dtype) -> bool:
    """Tell whether a conversion keeps the kind of each number, if not all its bits or its sign."""
    if isinstance(target, tuple) and isinstance(given, tuple):
        return len(target) == len(given) and all(map(can_hold, target, given))
    if isinstance(target, tuple) or isinstance(given, tuple):
        return False
    if is_time(target) or is_time(given):
        return target == given
    return _RANKS[for_arithmetic(given).kind] <= _RANKS[for_arithmetic(target).kind]


def bits_of(dtype: np.dtype) -> np.dtype:
    """Return what a kernel that only moves elements takes them for.

    That is the unsigned integer of their size, but a complex number is less aligned than that.
    """
    return dtype if dtype.kind == "c" else np.dtype(f"u{dtype.itemsize}")


def for_arithmetic(dtype: Dtype) -> Any:
    """Return what to compute in. As in NumPy, a float of 16 bits is only for storage."""
    return each_column(lambda one: FLOAT32 if one in (FLOAT16, BFLOAT16) else one, dtype)


def scalar(dtype: Dtype) -> types.Type:
    """Return Numba's type."""
    if isinstance(dtype, tuple):
        return tuple_of(*map(scalar, dtype))
    return bfloat16 if dtype == BFLOAT16 else from_dtype(dtype)


def tuple_of(*items: types.Type) -> types.Type:
    """Return Numba's type of a tuple."""
    return types.BaseTuple.from_types(items)


def named(fields: type, *items: types.Type) -> types.Type:
    """Return Numba's type of a named tuple."""
    return types.BaseTuple.from_types(items, fields)


def array(dtype: np.dtype, ndim: int = 1, layout: str = "A") -> types.Array:
    """Return Numba's type of an array, which by default has any strides."""
    return types.Array(scalar(dtype), ndim, layout)


def is_number(value: Any) -> bool:
    """Tell whether this is a scalar on the host."""
    return isinstance(value, int | float | complex | np.generic) and not isinstance(value, str)


def of_number(value: Any) -> np.dtype:
    """Return the dtype in which a scalar is passed to a kernel."""
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise ValueError(f"no dtype can hold an integer of {value.bit_length()} bits")
    return checked(np.asarray(value).dtype, "the dtype of a scalar")


def of_its_class(number: Any) -> Any:
    """Return a number that stands for all of Python's that an operator takes for the same type."""
    of_number(number)
    return operator_type(number).bounds[0] if type(number) is int else type(number)()


def converted(name: str, value: Any, dtype: Dtype) -> Any:
    """Return a number as NumPy's scalar of `dtype`, or a tuple of those. Only floats may round."""
    if isinstance(dtype, tuple):
        if not isinstance(value, tuple) or len(value) != len(dtype):
            raise TypeError(f"`{name}` must be a tuple of {len(dtype)} numbers, not {value!r}")
        return tuple(converted(name, *each) for each in zip(value, dtype, strict=True))
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(value, BFLOAT16.type):
        value = float(value)
    if is_time(dtype):
        return _time(name, value, dtype)
    kind, noun = (numbers.Complex, "") if dtype.kind == "c" else (numbers.Real, "real ")
    if not isinstance(value, kind | np.bool_) or isinstance(value, np.timedelta64):
        raise TypeError(f"`{name}` must be a {noun}number on the host, not {type(value).__name__}")
    number: Any = value.item() if isinstance(value, np.generic) else value
    try:
        with np.errstate(over="raise", invalid="raise"):
            if dtype.kind not in "biu":
                return dtype.type(float(number) if dtype == BFLOAT16 else number)
            if (held := dtype.type(int(number))).item() == number:
                return held
    except (ArithmeticError, ValueError):  # it is too large, or a NaN
        pass
    raise ValueError(f"`{name}` is {value!r}, which {dtype} cannot hold")


def _time(name: str, value: Any, dtype: np.dtype) -> Any:
    if dtype.kind == "m" and type(value) is int and not value:
        value = np.zeros((), dtype)[()]
    if not isinstance(value, dtype.type):
        raise TypeError(f"`{name}` must be a np.{dtype.type.__name__}, not {type(value).__name__}")
    if (held := value.astype(dtype)) != value and not np.isnat(value):
        raise ValueError(f"`{name}` is {value!r}, which {dtype} cannot hold")
    return held
