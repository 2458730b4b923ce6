"""Copies by the Tensor Memory Accelerator, between a `nas.TensorMap` and shared memory."""

from typing import Any

from numba_addrspace.device.host import kernel_only as _kernel_only

__all__ = ["fence", "load", "store", "wait"]


def load(dst: Any, src: Any, at: Any, barrier: Any, multicast: int | None = None) -> None:
    """Start to copy the box at `at` of the map `src` to `dst`. One thread makes the call.

    Past the array's edges go zeros. All of `dst.nbytes` count at the mbarrier. `multicast` has a
    bit for each block of the cluster that gets the box, in its own `dst` and at its own barrier.
    """
    _kernel_only("tma.load")


def store(dst: Any, at: Any, src: Any, via: Any = None) -> None:
    """Start to copy `src` to the box at `at` of the map `dst`, as far as the array reaches.

    For shared memory one thread makes the call, after a barrier. For a fragment its whole group
    does, and it goes by way of the tile `via`, a box at a time. The group's first thread has then
    made the stores.
    """
    _kernel_only("tma.store")


def wait(pending: int = 0) -> None:
    """Wait until this thread's stores, but for the last `pending`, have read shared memory."""
    _kernel_only("tma.wait")


def fence() -> None:
    """Finish this thread's writes to global memory, by TMA or not, so that TMA or a thread of the
    same launch can read them. A barrier must follow, if that is another thread.
    """
    _kernel_only("tma.fence")
