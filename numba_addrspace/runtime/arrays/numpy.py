"""NumPy's arrays, which a call copies to the device and back."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from numba_addrspace._numba import seams
from numba_addrspace.runtime.abi.views import Shape, View
from numba_addrspace.runtime.arrays.interface import ArrayAdapter, Consumer, Description
from numba_addrspace.runtime.format.stored_dtypes import BFLOAT16


class NumPyAdapter(ArrayAdapter):
    def describe(self, name: str, array: Any, stream: int | None) -> Description:
        return View(0, array.shape, None, array.dtype), None, None, array.flags.writeable, None

    def layout(self, name: str, array: Any) -> tuple[View, bool]:
        return View(0, array.shape, array.strides, array.dtype), array.flags.writeable

    def allocator(self, call: Consumer, shape: Shape, dtype: np.dtype) -> functools.partial[Any]:
        return functools.partial(np.empty, shape, dtype)

    def adopt(self, call: Consumer, array: Any) -> Any:
        return array if array.ndim else array[()]


@seams.host_buffer
def _with_a_buffer(stock: Callable[[Any], Any], array: Any) -> Any:
    """Python's buffers have no bfloat16, so `cuda.to_device` and `copy_to_host` would fail."""
    is_bfloat16 = isinstance(array, np.ndarray) and array.dtype == BFLOAT16
    return array.view(np.uint16) if is_bfloat16 else stock(array)


def is_managed(array: np.ndarray | np.generic) -> bool:
    """Tell whether it is Numba's too, in memory that a GPU can reach with no copy."""
    return hasattr(type(array), "__cuda_ndarray__")


def is_masked(array_type: type) -> bool:
    """To name `np.ma` would import it, which takes longer than to load a plan and call it."""
    return issubclass(array_type, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))
