"""A launch, laid out for the driver, whether it stands alone or is part of a graph."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

from cuda.bindings import driver

from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.parameters import CONFIGURATION, CONFIGURATION_BYTES
from numba_addrspace.runtime.abi.views import Shape
from numba_addrspace.runtime.backend.driver_calls import checked


class LaunchBuffer:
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
        kernel.layout.pack_into(self._memory, 0, *shape, shared_bytes, stream, *words)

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
