"""What a call needs of the place where it runs. `gpu` and `emulated` each provide it."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from numba_addrspace.compiler.dispatch.launches import Dimensions
from numba_addrspace.compiler.dispatch.streams import canonical, handle_of
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import Shape
from numba_addrspace.runtime.backend.readback_slots import ReadbackSlots
from numba_addrspace.runtime.backend.workspaces import Workspace
from numba_addrspace.runtime.stub.bytecode import Bytecode, Word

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
    resources: Any  # the pool of a `Resources`, if scratch memory has to come from one

    def enter(self) -> bool:
        """Make this the thread's device. Return whether that has to be undone with `leave`."""

    def leave(self) -> None:
        """Go back to the device that the thread had."""

    def context(self) -> Hashable:
        """Return what tells this thread's context from any other, past or present."""

    def prepare(self, kernel: Kernel) -> None:
        """Do now what would make a kernel's first launch wait, or break a capture."""

    def check(
        self, kernel: Kernel, name: str, grid: Dimensions, block: Dimensions, shared_bytes: int
    ) -> None:
        """Refuse a launch of a user's kernel that does not fit."""

    def resident_clusters(self, kernel: Kernel, shared_bytes: int = 0) -> int:
        """Return how many clusters of a kernel's largest block can run at once. It is cached."""

    def raise_posted(self) -> None:
        """Raise what the threads of earlier launches have."""

    def launch(
        self, kernel: Kernel, shape: Shape, shared_bytes: int, stream: int, words: Sequence[Any]
    ) -> None:
        """Run a kernel. `shape` is the grid and then the block, and `words` are its flat fields."""

    def guard(self, code: Bytecode) -> None:
        """Have a binder give up in another context, or if there is something to raise."""

    def guard_memory(self, pointer: Word, size: Word | int) -> None:
        """Have it give up unless an array is empty, or is here."""

    def guard_capture(self, code: Bytecode, stream: int) -> None:
        """Have it give up unless `is_capturing` says what it does now."""

    def guard_workspace(self, code: Bytecode, stream: int) -> None:
        """Have it give up unless a stream, which is not being captured, has today's `workspace`."""

    def guard_in_order(self, code: Bytecode, stream: int, other: int) -> None:
        """Have it give up unless two different streams that `are_in_order` still are."""

    def bind(self, code: Bytecode, method: str, arguments: tuple[Any, ...]) -> None:
        """Have it take a step, on words. A launch's shape is three, and each field an address.

        That of a tensor map is a `View` of `SymbolicInt`s.
        """

    def allocate(self, nbytes: int, stream: int) -> int:
        """Return memory that is ready for what is queued next."""

    def free(self, pointer: int, stream: int) -> None:
        """Give memory back, once all that has been queued is done."""

    def workspace(self, stream: int) -> Workspace | None:
        """Return that of a stream which is not being captured, if it can have one."""

    def readback_slots(self) -> ReadbackSlots:
        """Return those of this thread's context."""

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

    def is_capturing(self, stream: int) -> bool:
        """Tell whether what is queued on a stream goes into a graph."""

    def hold(self, owners: Sequence[Any], stream: int) -> None:
        """Keep these objects alive until what has been queued is done."""

    def synchronize(self, stream: int) -> None:
        """Wait for what has been queued."""

    def borrow_stream(self, *, blocking: bool) -> Any:
        """Return a Numba stream that nobody else has. A `blocking` one waits for the default."""

    def return_stream(self, stream: Any) -> None:
        """Let others have it. It is never destroyed, since arrays may go on naming it."""


class Block:
    """Scratch memory from a device or a capture, which goes back when this is dropped."""

    __slots__ = ("_source", "_stream", "pointer")

    def __init__(self, source: Any, nbytes: int, stream: int) -> None:
        self.pointer: int = source.allocate(nbytes, stream)
        self._source, self._stream = source, stream

    def __del__(self) -> None:
        with contextlib.suppress(AttributeError, RuntimeError):  # it never was, or the GPU is lost
            self._source.free(self.pointer, self._stream)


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
