"""What a launch through the driver needs, whether it stands alone or is part of a graph."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cuda.bindings import driver

from numba_addrspace.compiler.streams import LEGACY

if TYPE_CHECKING:
    from numba_addrspace.runtime.binaries import Kernel
    from numba_addrspace.runtime.views import Shape

# `CUlaunchConfig`: the grid, the block, dynamic shared memory, the stream, and no attributes.
CONFIGURATION = "7I4xQ16x"
CONFIGURATION_BYTES = struct.calcsize(CONFIGURATION)
MOST_WORDS = 512  # the 4 KiB of parameters that every driver takes


def checked(outcome: tuple[Any, ...]) -> Any:
    """Return what a call of the driver gave, or raise its error."""
    if status := outcome[0]:
        kind = MemoryError if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY else RuntimeError
        raise kind(f"{status.name}: {driver.cuGetErrorString(status)[1].decode()}")
    return outcome[-1]


def is_capturing(stream: int) -> bool:
    """The legacy stream never is, and to ask about it during a capture can be an error."""
    return stream != LEGACY and bool(checked(driver.cuStreamIsCapturing(stream)))


class Frame:
    """Where a launch is laid out. The driver has copied it by the time that it returns."""

    def __init__(self, nbytes: int) -> None:
        self._memory = ctypes.create_string_buffer(nbytes)
        start = ctypes.addressof(self._memory)
        words = range(start + CONFIGURATION_BYTES, start + nbytes, 8)
        self._table = (ctypes.c_void_p * len(words))(*words)
        self._configuration = driver.CUlaunchConfig(_ptr=start)
        self._parameters = ctypes.addressof(self._table)

    def fill(
        self, kernel: Kernel, shape: Shape, shared_bytes: int, stream: int, words: Sequence[Any]
    ) -> None:
        """Lay out a launch, with one `pack_into`."""
        shared_bytes += kernel.binary.moved_bytes
        kernel.frame.pack_into(self._memory, 0, *shape, shared_bytes, stream, *words)

    def launch(self, function: Any) -> None:
        """Queue it."""
        checked(driver.cuLaunchKernelEx(self._configuration, function, self._parameters, 0))

    def launch_cooperatively(self, function: Any) -> None:
        """Queue it so that its blocks can wait for each other."""
        *shape, stream = struct.unpack_from(CONFIGURATION, self._memory)
        checked(driver.cuLaunchCooperativeKernel(function, *shape, stream, self._parameters))

    def as_node(self, function: Any) -> Any:
        """Return it as the parameters of a graph's kernel node."""
        node = driver.CUDA_KERNEL_NODE_PARAMS()
        node.func, node.kernelParams = function, self._parameters
        for name in "sharedMemBytes", *(f"{of}Dim{x}" for of in ("grid", "block") for x in "XYZ"):
            setattr(node, name, getattr(self._configuration, name))
        return node
