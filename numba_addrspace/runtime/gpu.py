"""A GPU, through the driver. A launch here is the short way: one `pack_into` and one call."""

from __future__ import annotations

import ctypes
import functools
import struct
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from cuda.bindings import driver
from numba import cuda

if TYPE_CHECKING:
    from numba_addrspace.runtime.kernels import Binary, Kernel

# `CUlaunchConfig`: the grid, the block, dynamic shared memory, the stream, and no attributes.
CONFIGURATION = "7I4xQ16x"
CONFIGURATION_BYTES = struct.calcsize(CONFIGURATION)
MOST_WORDS = 512  # the 4 KiB of parameters that every driver takes

_KEPT_BYTES = 64 << 20  # of freed scratch memory, past which the pool shrinks at a synchronisation
_MEMSETS = {1: driver.cuMemsetD8Async, 2: driver.cuMemsetD16Async, 4: driver.cuMemsetD32Async}


def _checked(outcome: tuple[Any, ...]) -> Any:
    if status := outcome[0]:
        kind = MemoryError if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY else RuntimeError
        raise kind(f"{status.name}: {driver.cuGetErrorString(status)[1].decode()}")
    return outcome[-1]


class _Frame:
    """Where a launch is laid out. The driver has copied it by the time that it returns."""

    def __init__(self, nbytes: int) -> None:
        self.memory = ctypes.create_string_buffer(nbytes)
        start = ctypes.addressof(self.memory)
        words = range(start + CONFIGURATION_BYTES, start + nbytes, 8)
        self._table = (ctypes.c_void_p * len(words))(*words)
        self.configuration = driver.CUlaunchConfig(_ptr=start)
        self.parameters = ctypes.addressof(self._table)

    def fill(
        self, kernel: Kernel, blocks: int, shared_bytes: int, stream: int, words: Sequence[Any]
    ) -> None:
        shape = blocks, 1, 1, kernel.threads, 1, 1
        kernel.frame.pack_into(self.memory, 0, *shape, shared_bytes, stream, *words)


class _ThreadsOwn(threading.local):
    def __init__(self) -> None:
        self.frame = _Frame(CONFIGURATION_BYTES + 8 * MOST_WORDS)


_own = _ThreadsOwn()


class Gpu:
    """See `Device`. It works in the GPU's current context, or else in its primary one."""

    context = staticmethod(functools.partial(driver.cuCtxGetId, driver.CUcontext(0)))

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self._handle = ordinal, _checked(driver.cuDeviceGet(ordinal))
        self.cc = self._ask("COMPUTE_CAPABILITY_MAJOR"), self._ask("COMPUTE_CAPABILITY_MINOR")
        self.multiprocessors = self._ask("MULTIPROCESSOR_COUNT")
        self.l2_bytes = self._ask("L2_CACHE_SIZE")
        # Nothing is unloaded, since a launch may still be queued, or be part of a graph.
        self._functions: dict[bytes, Any] = {}
        self._pool = self._create_pool()

    def _ask(self, attribute: str) -> int:
        name = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{attribute}")
        return _checked(driver.cuDeviceGetAttribute(name, self._handle))

    @functools.cached_property
    def _primary_context(self) -> Any:
        return _checked(driver.cuDevicePrimaryCtxRetain(self._handle))

    def enter(self) -> bool:
        status, current = driver.cuCtxGetDevice()
        if status or int(current) != self.ordinal:
            _checked(driver.cuCtxPushCurrent(self._primary_context))
            return True
        return False

    def leave(self) -> None:
        _checked(driver.cuCtxPopCurrent())

    def load(self, binary: Binary) -> Any:
        """Return a kernel's handle. The GPU must have been entered."""
        if binary.cubin not in self._functions:
            if not self.can_run(binary):
                built, have = ("{}.{}".format(*cc) for cc in (binary.cc, self.cc))
                raise ValueError(
                    f"this plan was made for compute capability {built}, and GPU {self.ordinal} "
                    f"has {have}: make it with cc={self.cc}"
                )
            library = _checked(driver.cuLibraryLoadData(binary.cubin, [], [], 0, [], [], 0))
            handle = _checked(driver.cuLibraryGetKernel(library, binary.name.encode()))
            _checked(driver.cuKernelGetFunction(handle))  # or the first launch would load it
            self._allow_all_shared_memory(handle)
            self._functions[binary.cubin] = driver.CUfunction(int(handle))
        return self._functions[binary.cubin]

    def can_run(self, binary: Binary) -> bool:
        """From 9.0 on, kernels are built for one architecture alone, as numba-cuda's are."""
        is_family = self.cc[0] == binary.cc[0] < 9 and self.cc >= binary.cc
        return self.cc == binary.cc or is_family

    def _allow_all_shared_memory(self, handle: Any) -> None:
        names = driver.CUfunction_attribute
        static, dynamic = (
            getattr(names, f"CU_FUNC_ATTRIBUTE_{kind}SHARED_SIZE_BYTES")
            for kind in ("", "MAX_DYNAMIC_")
        )
        room = self._ask("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        room -= _checked(driver.cuKernelGetAttribute(static, handle, self._handle))
        _checked(driver.cuKernelSetAttribute(dynamic, room, handle, self._handle))

    def launch(
        self, kernel: Kernel, blocks: int, shared_bytes: int, stream: int, words: Sequence[Any]
    ) -> None:
        function, frame = self.load(kernel.binary), _own.frame
        frame.fill(kernel, blocks, shared_bytes, stream, words)
        _checked(driver.cuLaunchKernelEx(frame.configuration, function, frame.parameters, 0))

    def bind(self, method: str, *arguments: Any) -> Callable[[], None]:
        if method != "launch":
            return functools.partial(getattr(self, method), *arguments)
        kernel = arguments[0]
        # The handle for this context alone saves the driver a look-up.
        function = _checked(driver.cuKernelGetFunction(int(self.load(kernel.binary))))
        frame = _Frame(kernel.frame.size)
        frame.fill(*arguments)

        def launch() -> None:
            outcome = driver.cuLaunchKernelEx(frame.configuration, function, frame.parameters, 0)
            if outcome[0]:
                _checked(outcome)

        return launch

    def _create_pool(self) -> Any:
        """A pool of our own, so that setting it up changes nobody else's."""
        properties, names = driver.CUmemPoolProps(), driver.CUmemPool_attribute
        properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.ordinal
        pool = _checked(driver.cuMemPoolCreate(properties))
        settings = {
            names.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD: driver.cuuint64_t(_KEPT_BYTES),
            # It would make one stream wait for another, to reuse what that has freed.
            names.CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES: 0,
        }
        for name, value in settings.items():
            _checked(driver.cuMemPoolSetAttribute(pool, name, value))
        return pool

    def prepare(self, binary: Binary) -> None:
        """Do now what would make the first call wait, or break a capture."""
        has_entered = self.enter()
        try:
            self.load(binary)
        finally:
            if has_entered:
                self.leave()

    def allocate(self, nbytes: int, stream: int) -> int:
        return int(_checked(driver.cuMemAllocFromPoolAsync(nbytes, self._pool, stream)))

    def free(self, pointer: int, stream: int) -> None:
        _checked(driver.cuMemFreeAsync(pointer, stream))

    def set(self, pointer: int, pattern: bytes, count: int, stream: int) -> None:
        _checked(_MEMSETS[len(pattern)](pointer, int.from_bytes(pattern, "little"), count, stream))

    def copy(self, dst: int, src: int, nbytes: int, stream: int) -> None:
        _checked(driver.cuMemcpyAsync(dst, src, nbytes, stream))

    def upload(self, dst: int, src: np.ndarray, stream: int) -> None:
        _checked(driver.cuMemcpyHtoDAsync(dst, src.ctypes.data, src.nbytes, stream))
        _checked(driver.cuStreamSynchronize(stream))  # pinned memory is read only later

    def download(self, dst: np.ndarray, src: int, stream: int) -> None:
        _checked(driver.cuMemcpyDtoHAsync(dst.ctypes.data, src, dst.nbytes, stream))
        _checked(driver.cuStreamSynchronize(stream))

    def order(self, earlier: int, later: int) -> None:
        if _is_capturing(earlier) != _is_capturing(later):
            return  # a graph has no edge to what is outside it
        event = _checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        try:
            _checked(driver.cuEventRecord(event, earlier))
            _checked(driver.cuStreamWaitEvent(later, event, 0))
        finally:
            driver.cuEventDestroy(event)


def _is_capturing(stream: int) -> bool:
    """The legacy stream never is, and to ask about it during a capture can be an error."""
    return bool(stream and _checked(driver.cuStreamIsCapturing(stream)))


@functools.cache
def _start_driver() -> None:
    if not cuda.is_available():
        raise RuntimeError(
            "there is no NVIDIA GPU or driver to run on. To run on the CPU, use the emulator: "
            "make the call inside `with nas.emulate():`"
        )


@functools.cache
def numbered(ordinal: int) -> Gpu:
    """Return the GPU with this number."""
    _start_driver()
    return Gpu(ordinal)


def current() -> Gpu:
    """Return the GPU of this thread's context, or else the first."""
    _start_driver()
    status, ordinal = driver.cuCtxGetDevice()
    return numbered(0 if status else int(ordinal))


def ordinal_at(pointer: int) -> int | None:
    """Return the GPU that an address belongs to, if the driver knows it."""
    _start_driver()
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, ordinal = driver.cuPointerGetAttribute(attribute, pointer)
    return None if status else int(ordinal)
