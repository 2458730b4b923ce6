"""The dtypes that algorithms take, as NumPy and as Numba names them."""

import numbers
import re
from typing import Any

import numpy as np
from numba import types

from numba_addrspace._numba import mlir_objects, typeof
from numba_addrspace.runtime.format.stored_dtypes import BFLOAT16

INT64, UINT64, FLOAT16, FLOAT32, FLOAT64 = map(np.dtype, ("i8", "u8", "f2", "f4", "f8"))
_SUPPORTED = {
    dtype: dtype
    for dtype in map(
        np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
    )
}


def checked(dtype: Any, name: str = "the dtype", is_only_moved: bool = False) -> np.dtype:
    """Return a dtype that is supported, given anything that names it in NumPy, Numba or PyTorch."""
    if dtype is None:  # which NumPy would take for float64
        raise TypeError(f"{name} must not be None")
    dtype = mlir_objects.numba_type(dtype)
    is_foreign = isinstance(dtype, types.Type) or type(dtype).__module__ == "torch"
    given = np.dtype(re.sub(r"^(torch\.|__nv_)", "", str(dtype)) if is_foreign else dtype)
    if given == BFLOAT16:
        if is_only_moved:
            return BFLOAT16
        raise TypeError(f"{name} is bfloat16, which only `copy` takes: convert it to float32")
    if given not in _SUPPORTED:
        raise TypeError(f"{name} must be bool, an integer or a float of up to 64 bits, not {given}")
    return _SUPPORTED[given]


def bits_of(dtype: np.dtype) -> np.dtype:
    """Return the unsigned integer of the same size. Kernels that only move elements use it."""
    return np.dtype(f"u{dtype.itemsize}")


def for_arithmetic(dtype: np.dtype) -> np.dtype:
    """Return what to compute in. As in NumPy, `float16` is only for storage."""
    return FLOAT32 if dtype == FLOAT16 else dtype


def scalar(dtype: np.dtype) -> types.Type:
    """Return Numba's type."""
    return typeof(dtype.type(0))


def array(dtype: np.dtype, ndim: int = 1, layout: str = "A") -> types.Array:
    """Return Numba's type of an array, which by default has any strides."""
    return types.Array(scalar(dtype), ndim, layout)


def converted(name: str, value: Any, dtype: np.dtype) -> Any:
    """Return a number as a Python scalar that `dtype` holds. Only floats may round it."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if not isinstance(value, numbers.Real | np.bool_):
        raise TypeError(f"`{name}` must be a real number on the host, not {type(value).__name__}")
    number: Any = value.item() if isinstance(value, np.generic) else value
    try:
        with np.errstate(over="raise", invalid="raise"):
            held = dtype.type(number if dtype.kind == "f" else int(number)).item()
        if dtype.kind == "f" or held == number:
            return held
    except (ArithmeticError, ValueError):  # it is too large, or a NaN
        pass
    raise ValueError(f"`{name}` is {value!r}, which {dtype} cannot hold")
