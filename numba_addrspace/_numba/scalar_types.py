"""What numba-cuda knows of NumPy's functions of scalars."""

from collections.abc import Callable
from typing import Any

from numba import types

from numba_addrspace._numba import AbstractTemplate, typing_registry
from numba_addrspace._numba.imports import find

_ufunc_table = find("numba.cuda.ufuncs:ufunc_db")


def has_stock_loops(function: Any) -> bool:
    """Tell whether numba-cuda can lower this ufunc. It types many more."""
    return function in _ufunc_table()


def declare(function: Callable[..., Any]) -> None:
    """Give a function a type, so that a kernel can name it. It accepts no call by itself."""

    class Undefined(AbstractTemplate):
        key = function

        def generic(self, args: Any, kws: Any) -> None:
            return None

    typing_registry.register_global(function, types.Function(Undefined))
