"""Typed arrays in shared memory."""

from typing import Any

from numba import cuda as _cuda

from numba_addrspace.device import allocation as _allocation
from numba_addrspace.device import host as _host
from numba_addrspace.types import AddressSpace as _AddressSpace

__all__ = ["array", "dynamic"]


@_allocation.allocator(_cuda.shared.array, _AddressSpace.SHARED)
def array(shape: int | tuple[int, ...], dtype: Any, alignment: int | None = None) -> Any:
    """Allocate an array for the block. A shape of 0 gives the launch's dynamic shared memory."""
    _host.kernel_only("shared.array")


def dynamic(shape: int | tuple[int, ...], dtype: Any, after: Any = None) -> Any:
    """Return an array in dynamic shared memory: at its start, or behind the array `after`.

    It is aligned to 16 bytes, and its shape need not be a constant.
    """
    _host.kernel_only("shared.dynamic")
