"""Copies by the Tensor Memory Accelerator, between a `nas.TensorMap` and shared memory."""

from typing import Any

from numba_addrspace.device.host import kernel_only as _kernel_only

__all__ = ["load", "store", "wait"]


def load(dst: Any, src: Any, at: Any, barrier: Any, multicast: int | None = None) -> None:
    """Start to copy the box at `at` of the map `src` to `dst`. One thread makes the call.

    Past the array's edges go zeros. All of `dst.nbytes` count at the mbarrier. `multicast` has a
    bit for each block of the cluster that gets the box, in its own `dst` and at its own barrier.
    """
    _kernel_only("tma.load")


def store(dst: Any, at: Any, src: Any, via: Any = None) -> None:
    """Start to copy `src` to the box at `at` of the map `dst`, as far as the array reaches.

    For shared memory one thread makes the call, after a barrier. For a fragment its whole group
    does, and it goes by way of the tile `via`, a box at a time.
    """
    _kernel_only("tma.store")


def wait(pending: int = 0) -> None:
    """Wait until this thread's stores, but for the last `pending`, have read shared memory."""
    _kernel_only("tma.wait")
