"""The operations of `cuda.atomic`, with an order and a scope. Each returns the old value."""

from typing import Any

from numba_addrspace.device.host import kernel_only as _kernel_only
from numba_addrspace.device.ordering import atomic as _atomic

__all__ = [
    "add",
    "and_",
    "cas",
    "compare_and_swap",
    "dec",
    "exch",
    "inc",
    "max",
    "min",
    "nanmax",
    "nanmin",
    "or_",
    "sub",
    "xor",
]


@_atomic
def add(ary: Any, idx: Any, val: Any, *, order: str = "relaxed", scope: str = "device") -> Any:
    """Add `val` to `ary[idx]`."""
    _kernel_only("atomic.add")


@_atomic
def sub(ary: Any, idx: Any, val: Any, *, order: str = "relaxed", scope: str = "device") -> Any:
    """Subtract `val` from `ary[idx]`."""
    _kernel_only("atomic.sub")


@_atomic
def and_(ary: Any, idx: Any, val: Any, *, order: str = "relaxed", scope: str = "device") -> Any:
    """Do `ary[idx] &= val`."""
    _kernel_only("atomic.and_")


@_atomic
def or_(ary: Any, idx: Any, val: Any, *, order: str = "relaxed", scope: str = "device") -> Any:
    """Do `ary[idx] |= val`."""
    _kernel_only("atomic.or_")


@_atomic
def xor(ary: Any, idx: Any, val: Any, *, order: str = "relaxed", scope: str = "device") -> Any:
    """Do `ary[idx] ^= val`."""
    _kernel_only("atomic.xor")


@_atomic
def inc(ary: Any, idx: Any, val: Any, *, order: str = "relaxed", scope: str = "device") -> Any:
    """Add 1 to `ary[idx]`, or start again from 0 if it has reached `val`."""
    _kernel_only("atomic.inc")


@_atomic
def dec(ary: Any, idx: Any, val: Any, *, order: str = "relaxed", scope: str = "device") -> Any:
    """Subtract 1 from `ary[idx]`, or start again from `val` if it is 0 or above `val`."""
    _kernel_only("atomic.dec")


@_atomic
def exch(ary: Any, idx: Any, val: Any, *, order: str = "relaxed", scope: str = "device") -> Any:
    """Replace `ary[idx]` with `val`."""
    _kernel_only("atomic.exch")


@_atomic
def max(ary: Any, idx: Any, val: Any, *, order: str = "relaxed", scope: str = "device") -> Any:
    """Raise `ary[idx]` to `val`. A NaN in the array stays."""
    _kernel_only("atomic.max")


@_atomic
def min(ary: Any, idx: Any, val: Any, *, order: str = "relaxed", scope: str = "device") -> Any:
    """Lower `ary[idx]` to `val`. A NaN in the array stays."""
    _kernel_only("atomic.min")


@_atomic
def nanmax(ary: Any, idx: Any, val: Any, *, order: str = "relaxed", scope: str = "device") -> Any:
    """Raise `ary[idx]` to `val`, which also replaces a NaN."""
    _kernel_only("atomic.nanmax")


@_atomic
def nanmin(ary: Any, idx: Any, val: Any, *, order: str = "relaxed", scope: str = "device") -> Any:
    """Lower `ary[idx]` to `val`, which also replaces a NaN."""
    _kernel_only("atomic.nanmin")


@_atomic
def cas(
    ary: Any, idx: Any, old: Any, val: Any, *, order: str = "relaxed", scope: str = "device"
) -> Any:
    """Replace `ary[idx]` with `val` if it has the bits of `old`."""
    _kernel_only("atomic.cas")


@_atomic
def compare_and_swap(
    ary: Any, old: Any, val: Any, *, order: str = "relaxed", scope: str = "device"
) -> Any:
    """Do `cas` on the first element of a 1-D array."""
    _kernel_only("atomic.compare_and_swap")
