"""The many spellings of a dtype: Numba's, NumPy's two, and PyTorch's."""

from typing import Any

import numpy as np
from numba import types

from numba_addrspace._numba import NumbaError, as_dtype, bfloat16, from_dtype

_ABSTRACT = {np.generic, np.number, np.integer, np.signedinteger, np.unsignedinteger}
_ABSTRACT |= {np.inexact, np.floating, np.complexfloating, np.flexible, np.character}


def element_type(value: Any) -> types.Type | None:
    """Return the Numba type that `value` names, or None if it is no dtype that a kernel has."""
    if isinstance(value, types.Type):
        return value
    if (type(value).__module__, type(value).__name__) == ("torch", "dtype"):
        value = str(value).removeprefix("torch.")
    elif isinstance(value, type):
        if not issubclass(value, np.generic) or value in _ABSTRACT:
            return None
    elif not isinstance(value, np.dtype):
        return None
    try:
        return from_dtype(np.dtype(value))
    except (NumbaError, NotImplementedError, TypeError):
        return None


def comparable(value: Any) -> Any:
    """Return `value` with each dtype in it as an `np.dtype`, so that its spellings are equal."""
    if type(value) is tuple:
        return tuple(map(comparable, value))
    if (named := element_type(value)) is None:
        return value
    try:
        return np.dtype("bfloat16") if named == bfloat16 else as_dtype(named)
    except (NumbaError, NotImplementedError, TypeError):
        return named
