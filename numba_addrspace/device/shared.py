"""Typed arrays in shared memory."""

from typing import Any

from numba import cuda as _cuda

from numba_addrspace.device import allocation as _allocation
from numba_addrspace.device import host as _host
from numba_addrspace.types import AddressSpace as _AddressSpace

__all__ = ["array", "barriers", "dynamic", "ring", "tile"]


@_allocation.allocator(_cuda.shared.array, _AddressSpace.SHARED)
def array(shape: int | tuple[int, ...], dtype: Any, alignment: int | None = None) -> Any:
    """Allocate an array for the block. A shape of 0 gives the launch's dynamic shared memory."""
    _host.kernel_only("shared.array")


def dynamic(shape: int | tuple[int, ...], dtype: Any, after: Any = None) -> Any:
    """Return an array in dynamic shared memory: at its start, or behind the array `after`.

    It is aligned to 16 bytes, and its shape need not be a constant.
    """
    _host.kernel_only("shared.dynamic")


def tile(shape: tuple[int, ...], dtype: Any) -> Any:
    """Allocate a matrix, or a stack of them, in the swizzled layout of TMA and the tensor cores."""
    _host.kernel_only("shared.tile")


def barriers(n: int, count: int) -> Any:
    """Allocate `n` mbarriers, each for `count` arrivals a phase. It ends with a barrier."""
    _host.kernel_only("shared.barriers")


def ring(stages: int, warps: int, blocks: int = 1) -> Any:
    """Allocate the mbarriers of a pipeline. It ends with a barrier, once all `blocks` have come.

    One thread of each block fills a stage, and so many `warps` of each read it.
    """
    _host.kernel_only("shared.ring")
