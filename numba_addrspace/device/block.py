"""What the threads of a block do together. All of them must make the call, with the same arguments.

None of these starts with a barrier: if the block may still be using an array, synchronise first.
"""

from typing import Any

from numba_addrspace.device.host import kernel_only as _kernel_only

__all__ = ["commit", "copy", "copy_async", "fill", "wait"]


def copy(dst: Any, src: Any, *, method: str | None = None, sync: bool = True) -> None:
    """Copy the array `src` to `dst`, which it must not overlap. With `sync`, end with a barrier."""
    _kernel_only("block.copy")


def fill(dst: Any, value: Any, *, sync: bool = True) -> None:
    """Set each element of `dst` to `value`. With `sync`, end with a barrier."""
    _kernel_only("block.fill")


def copy_async(dst: Any, src: Any, *, method: str | None = None) -> None:
    """Start to copy `src` to `dst`, with no barrier. Leave both alone until a `wait` for it."""
    _kernel_only("block.copy_async")


def commit() -> None:
    """Make a group of the copies that were started since the last commit. It has no barrier."""
    _kernel_only("block.commit")


def wait(pending: int = 0) -> None:
    """Wait for all groups but the last `pending`, and end with a barrier.

    With none pending, it also waits for the copies that are in no group yet.
    """
    _kernel_only("block.wait")
