"""An adapter for each library's arrays: how to describe one, and how to make another like it."""

import functools
import sys
from typing import Any

import numpy as np

from numba_addrspace.runtime.arrays.cupy import CuPyAdapter
from numba_addrspace.runtime.arrays.dlpack import DLPackAdapter, JaxAdapter
from numba_addrspace.runtime.arrays.interface import NUMBA, ArrayAdapter
from numba_addrspace.runtime.arrays.numpy import NumPyAdapter, is_masked
from numba_addrspace.runtime.arrays.torch import TorchAdapter

HOST, _INTERFACE, _DLPACK, _JAX = NumPyAdapter(), ArrayAdapter(), DLPackAdapter(), JaxAdapter()


def is_array(value: Any) -> bool:
    """Tell whether `adapter_of` knows it."""
    return bool(adapter_for_type(value.__class__)) or hasattr(value, "__cuda_array_interface__")


def adapter_of(name: str, array: Any) -> ArrayAdapter:
    """Return how to treat the argument `name`."""
    if adapter := adapter_for_type(array.__class__):
        return adapter
    if hasattr(array, "__cuda_array_interface__"):
        return _INTERFACE
    raise TypeError(
        f"`{name}` must be a NumPy array, or have DLPack or the CUDA array interface, "
        f"and is of type {type(array).__name__}"
    )


@functools.lru_cache(maxsize=64)
def adapter_for_type(array_type: type) -> ArrayAdapter | None:
    """Return how to treat the arrays of a type, if the type alone says."""
    for module, name, adapter in (
        ("cupy", "ndarray", CuPyAdapter),
        ("torch", "Tensor", TorchAdapter),
    ):
        if issubclass(array_type, getattr(sys.modules.get(module), name, ())):
            return adapter(sys.modules[module])
    if issubclass(array_type, getattr(sys.modules.get("jax"), "Array", ())):
        return _JAX
    if is_masked(array_type):
        raise TypeError("masked arrays are not supported: pass `.compressed()` or `.filled()`")
    if issubclass(array_type, np.ndarray):
        return HOST
    if hasattr(array_type, "__cuda_ndarray__"):
        return NUMBA
    return _DLPACK if hasattr(array_type, "__dlpack__") else None
