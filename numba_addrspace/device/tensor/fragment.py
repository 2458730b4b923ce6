"""Matrices in registers. All the threads of a fragment's `group` must make each call."""

from typing import Any

from numba_addrspace.device.host import kernel_only as _kernel_only

__all__ = ["full", "load", "store", "zeros"]


def zeros(shape: tuple[int, int], dtype: Any, group: str = "warpgroup") -> Any:
    """Return a matrix of zeros, spread over the registers of a "warpgroup" or of a "warp"."""
    _kernel_only("fragment.zeros")


def full(shape: tuple[int, int], value: Any, dtype: Any, group: str = "warpgroup") -> Any:
    """Return one that is filled with `value`."""
    _kernel_only("fragment.full")


def load(src: Any, shape: tuple[int, int] | None = None, group: str = "warpgroup") -> Any:
    """Return a tile, or the top left corner of a 2-D array, with zeros past the array's edges."""
    _kernel_only("fragment.load")


def store(dst: Any, fragment: Any) -> None:
    """Write it to a tile, or as much as fits to a 2-D array, in their dtype. It has no barrier."""
    _kernel_only("fragment.store")
