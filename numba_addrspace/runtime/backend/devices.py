"""What a call needs of the place where it runs. `gpu` and `emulated` each provide it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from numba_addrspace.compiler.dispatch.streams import canonical, handle_of
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import Shape

EMULATED = -1  # the ordinal of the emulator
_TEGRAS = {(7, 2), (8, 7), (8, 8)}  # of those before 9.0


# The name of a method of `Device`, and its arguments.
Step = tuple[str, tuple[Any, ...]]


class Device(Protocol):
    """Everything that takes a `stream` is queued on it, and returns at once unless it says so."""

    name: str
    ordinal: int
    cc: tuple[int, int]
    multiprocessors: int
    l2_bytes: int

    def enter(self) -> bool:
        """Make this the thread's device. Return whether that has to be undone with `leave`."""

    def leave(self) -> None:
        """Go back to the device that the thread had."""

    def context(self) -> Hashable:
        """Return what tells this thread's context from any other, past or present."""

    def launch(
        self, kernel: Kernel, shape: Shape, shared_bytes: int, stream: int, words: Sequence[Any]
    ) -> None:
        """Run a kernel. `shape` is the grid and then the block, and `words` are its flat fields."""

    def bind(self, launches: Sequence[tuple[Any, ...]], stream: int) -> Callable[[], None]:
        """Return the quickest way to repeat these calls of `launch`, in this context."""

    def allocate(self, nbytes: int, stream: int) -> int:
        """Return memory that is ready for what is queued next."""

    def free(self, pointer: int, stream: int) -> None:
        """Give memory back, once all that has been queued is done."""

    def set(self, pointer: int, pattern: bytes, count: int, stream: int) -> None:
        """Write `count` copies of 1, 2 or 4 bytes."""

    def copy(self, dst: int, src: int, nbytes: int, stream: int) -> None:
        """Copy within the device."""

    def upload(self, dst: int, src: np.ndarray, stream: int) -> None:
        """Copy a contiguous array from the host, and wait until that has been read."""

    def download(self, dst: np.ndarray, src: int, stream: int) -> None:
        """Copy to a contiguous array on the host, and wait for it."""

    def order(self, earlier: int, later: int) -> None:
        """Make the stream `later` wait for what has been queued on `earlier`."""

    def are_in_order(self, stream: int, other: int) -> bool:
        """Tell whether two streams wait for each other unasked, as the legacy one and most do."""

    def hold(self, owners: Sequence[Any], stream: int) -> None:
        """Keep these objects alive until what has been queued is done."""

    def synchronize(self, stream: int) -> None:
        """Wait for what has been queued."""

    def borrow_stream(self, *, blocking: bool) -> Any:
        """Return a Numba stream that nobody else has. A `blocking` one waits for the default."""

    def return_stream(self, stream: Any) -> None:
        """Let others have it. It is never destroyed, since arrays may go on naming it."""


@contextlib.contextmanager
def entered(device: Device) -> Iterator[None]:
    """Within the block, `device` is the thread's."""
    has_entered = device.enter()
    try:
        yield
    finally:
        if has_entered:
            device.leave()


def stream_handle(stream: Any) -> int:
    """Return the driver's handle of a stream, with 0 for either name of the default one."""
    return canonical(handle_of(stream))


def can_run(have: tuple[int, int], built: tuple[int, int]) -> bool:
    """From 9.0 on, kernels are built for one architecture alone, as numba-cuda's are.

    Code for a Tegra runs on no other GPU, and a Tegra runs no other code.
    """
    is_later = have[0] == built[0] < 9 and have > built
    return have == built or (is_later and _TEGRAS.isdisjoint((have, built)))


def name_of(ordinal: int) -> str:
    """Return how an error refers to a device."""
    return "the emulator" if ordinal == EMULATED else f"GPU {ordinal}"
