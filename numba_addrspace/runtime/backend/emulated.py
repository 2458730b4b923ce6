"""The emulator as a device. Work is done by the time that it has been queued."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numba import cuda

from numba_addrspace.compiler import target
from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.compiler.dispatch.launches import Dimensions
from numba_addrspace.emulator.machine.state import region_of
from numba_addrspace.emulator.memory import Allocation, host_address, machine
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.parameters import CONFIGURATION_BYTES
from numba_addrspace.runtime.abi.views import Shape
from numba_addrspace.runtime.backend.devices import EMULATED
from numba_addrspace.types import EmulationError


class Emulated:
    """See `Device`."""

    name, ordinal, multiprocessors, l2_bytes = "emulator", EMULATED, 2, 1 << 16

    def __init__(self) -> None:
        self.cc = target.current()
        self._allocations: dict[int, Allocation] = {}

    def enter(self) -> bool:
        return False

    def leave(self) -> None:
        """It is never entered."""

    def context(self) -> None:
        """It has only the one."""

    def launch(
        self, kernel: Kernel, shape: Shape, shared_bytes: int, stream: int, words: Sequence[Any]
    ) -> None:
        packed = kernel.layout.pack(*[0] * 8, *words)[CONFIGURATION_BYTES:]
        arguments = launches.Words(np.frombuffer(packed, np.int64).tolist())
        grid, block = cast(tuple[Dimensions, Dimensions], (shape[:3], shape[3:]))
        launches.divert(
            launches.KernelLaunch(kernel.listing, arguments, grid, block, 0, shared_bytes)
        )

    def bind(self, launches: Sequence[tuple[Any, ...]], stream: int) -> Callable[[], None]:
        def queue() -> None:
            for arguments in launches:
                self.launch(*arguments)

        return queue

    def allocate(self, nbytes: int, stream: int) -> int:
        memory = Allocation(nbytes)
        self._allocations[memory.pointer] = memory
        return memory.pointer

    def free(self, pointer: int, stream: int) -> None:
        del self._allocations[pointer]

    def set(self, pointer: int, pattern: bytes, count: int, stream: int) -> None:
        ctypes.memmove(
            _address(pointer, len(pattern) * count), pattern * count, len(pattern) * count
        )

    def copy(self, dst: int, src: int, nbytes: int, stream: int) -> None:
        ctypes.memmove(_address(dst, nbytes), _address(src, nbytes), nbytes)

    def upload(self, dst: int, src: np.ndarray, stream: int) -> None:
        ctypes.memmove(_address(dst, src.nbytes), src.ctypes.data, src.nbytes)

    def download(self, dst: np.ndarray, src: int, stream: int) -> None:
        ctypes.memmove(dst.ctypes.data, _address(src, dst.nbytes), dst.nbytes)

    def order(self, earlier: int, later: int) -> None:
        """Everything is in order."""

    def are_in_order(self, stream: int, other: int) -> bool:
        return stream == other

    def hold(self, owners: Sequence[Any], stream: int) -> None:
        """Everything is done."""

    def synchronize(self, stream: int) -> None:
        """Everything is done."""

    def borrow_stream(self, *, blocking: bool) -> Any:
        return cuda.stream()

    def return_stream(self, stream: Any) -> None:
        """All its streams are one."""


def owns(pointer: int) -> bool:
    """Tell whether an address is the emulator's."""
    return region_of(pointer) != 0


def _address(pointer: int, nbytes: int) -> int:
    address = host_address(machine["regions"][region_of(pointer)], pointer, nbytes)
    if address is None:
        raise EmulationError(f"the {nbytes} bytes at {pointer:#x} are in no array", "bounds")
    return address
