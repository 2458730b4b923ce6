"""A GPU, through the driver."""

from __future__ import annotations

import copy
import functools
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from cuda.bindings import driver

from numba_addrspace._numba import Stream
from numba_addrspace.compiler import target
from numba_addrspace.compiler.concurrency import once
from numba_addrspace.compiler.dispatch import exceptions
from numba_addrspace.compiler.dispatch.streams import LEGACY
from numba_addrspace.runtime.abi.binaries import Binary, Kernel
from numba_addrspace.runtime.abi.parameters import CONFIGURATION_BYTES
from numba_addrspace.runtime.abi.views import Shape
from numba_addrspace.runtime.backend import lifetimes
from numba_addrspace.runtime.backend.devices import entered
from numba_addrspace.runtime.backend.driver_calls import checked, is_capturing
from numba_addrspace.runtime.backend.launch_buffer import LaunchBuffer
from numba_addrspace.runtime.backend.launch_graphs import LaunchGraph
from numba_addrspace.runtime.backend.pools import Pool, new_pool
from numba_addrspace.types import FormatError
from numba_addrspace.types.hardware import PARAMETER_BYTES

_CARVEOUT = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT
_MEMSETS = {1: driver.cuMemsetD8Async, 2: driver.cuMemsetD16Async, 4: driver.cuMemsetD32Async}


class _ThreadsOwn(threading.local):
    def __init__(self) -> None:
        self.buffer = LaunchBuffer(CONFIGURATION_BYTES + PARAMETER_BYTES)


_own = _ThreadsOwn()


class Gpu:
    """See `Device`. It works in the GPU's current context, or else in its primary one."""

    context = staticmethod(functools.partial(driver.cuCtxGetId, driver.CUcontext(0)))

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self._handle = ordinal, checked(driver.cuDeviceGet(ordinal))
        self.cc = self._ask("COMPUTE_CAPABILITY_MAJOR"), self._ask("COMPUTE_CAPABILITY_MINOR")
        self.name = checked(driver.cuDeviceGetName(256, self._handle)).partition(b"\0")[0].decode()
        self.multiprocessors = self._ask("MULTIPROCESSOR_COUNT")
        self.l2_bytes = self._ask("L2_CACHE_SIZE")
        # Nothing is unloaded, since a launch may still be queued, or be part of a graph.
        self._functions: dict[Hashable, tuple[Any, Any]] = {}  # each with its library
        self._graphs: dict[Hashable, deque[LaunchGraph]] = defaultdict(deque)  # by context
        self._idle_streams: dict[Hashable, list[Any]] = defaultdict(list)
        self._pool = new_pool(ordinal)

    def _ask(self, attribute: str) -> int:
        name = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{attribute}")
        return checked(driver.cuDeviceGetAttribute(name, self._handle))

    @functools.cached_property
    def _primary_context(self) -> Any:
        return checked(driver.cuDevicePrimaryCtxRetain(self._handle))

    def enter(self) -> bool:
        if _current_ordinal() != self.ordinal:
            checked(driver.cuCtxPushCurrent(self._primary_context))
            return True
        return False

    def leave(self) -> None:
        checked(driver.cuCtxPopCurrent())

    def load(self, binary: Binary) -> Any:
        """Return a kernel's handle. The GPU must have been entered."""
        return self._loaded(binary)[0]

    def _loaded(self, binary: Binary) -> tuple[Any, Any]:
        key = binary.cubin, binary.symbol, binary.carveout
        return self._functions.get(key) or self._functions.setdefault(key, self._load(binary))

    def _load(self, binary: Binary) -> tuple[Any, Any]:
        if binary.toolkit[0] > (newest := driver_version())[0]:
            raise FormatError(
                f"there is no code for this GPU: this was built with CUDA {binary.toolkit[0]}, and "
                f"its driver runs none past CUDA {newest[0]}"
            )
        library = checked(driver.cuLibraryLoadData(binary.cubin, [], [], 0, [], [], 0))
        handle = checked(driver.cuLibraryGetKernel(library, binary.symbol.encode()))
        checked(driver.cuKernelGetFunction(handle))  # or the first launch would load it
        self._allow_all_shared_memory(handle)
        if binary.carveout is not None:
            checked(driver.cuKernelSetAttribute(_CARVEOUT, binary.carveout, handle, self._handle))
        return driver.CUfunction(int(handle)), library

    def _allow_all_shared_memory(self, handle: Any) -> None:
        names = driver.CUfunction_attribute
        static, dynamic = (
            getattr(names, f"CU_FUNC_ATTRIBUTE_{kind}SHARED_SIZE_BYTES")
            for kind in ("", "MAX_DYNAMIC_")
        )
        room = self._ask("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        room -= checked(driver.cuKernelGetAttribute(static, handle, self._handle))
        checked(driver.cuKernelSetAttribute(dynamic, room, handle, self._handle))

    def launch(
        self, kernel: Kernel, shape: Shape, shared_bytes: int, stream: int, words: Sequence[Any]
    ) -> None:
        buffer, binary = _own.buffer, kernel.binary
        buffer.fill(kernel, shape, shared_bytes, stream, words)
        function, launch = self.load(binary), buffer.launch
        if binary.cooperative:
            launch = buffer.launch_cooperatively
        if binary.raises is None:
            launch(function)
        else:
            self._debug(binary, functools.partial(launch, function), stream)

    def _debug(self, binary: Binary, launch: Callable[[], None], stream: int) -> None:
        """Run a debug build to its end, and raise what it has."""

        def address(name: str) -> int:
            _, library = self._loaded(binary)
            symbol = exceptions.variable_name(binary.symbol, name).encode()
            checked(found := driver.cuLibraryGetGlobal(library, symbol))
            return int(found[1])

        def read(name: str) -> int:
            self.download(value := np.zeros(1, np.int32), address(name), stream)
            return value.item()

        self.set(address("errcode"), bytes(4), 1, stream)
        launch()
        exceptions.raise_any(read, functools.partial(exceptions.look_up, binary.raises))

    def bind(self, launches: Sequence[tuple[Any, ...]], stream: int) -> Callable[[], None]:
        laid_out = []
        for kernel, *rest in launches:
            buffer = LaunchBuffer(kernel.layout.size)
            buffer.fill(kernel, *rest)
            # A graph wants the handle for this context alone, and it saves a launch a look-up.
            function = checked(driver.cuKernelGetFunction(int(self.load(kernel.binary))))
            laid_out.append((buffer, function))
        return LaunchGraph(laid_out, stream, self._graphs[self.context()]).queue

    def with_pool(self, pool: Pool) -> Gpu:
        """Return this GPU, but for where its scratch memory comes from."""
        twin = copy.copy(self)
        twin._pool = pool
        return twin

    def prepare(self, binary: Binary) -> None:
        """Do now what would make the first call wait, or break a capture."""
        with entered(self):
            self.load(binary)

    def allocate(self, nbytes: int, stream: int) -> int:
        return self._pool.allocate(nbytes, stream)

    def free(self, pointer: int, stream: int) -> None:
        self._pool.free(pointer, stream)

    def set(self, pointer: int, pattern: bytes, count: int, stream: int) -> None:
        checked(_MEMSETS[len(pattern)](pointer, int.from_bytes(pattern, "little"), count, stream))

    def copy(self, dst: int, src: int, nbytes: int, stream: int) -> None:
        checked(driver.cuMemcpyAsync(dst, src, nbytes, stream))

    def upload(self, dst: int, src: np.ndarray, stream: int) -> None:
        checked(driver.cuMemcpyHtoDAsync(dst, src.ctypes.data, src.nbytes, stream))
        checked(driver.cuStreamSynchronize(stream))  # pinned memory is read only later

    def download(self, dst: np.ndarray, src: int, stream: int) -> None:
        checked(driver.cuMemcpyDtoHAsync(dst.ctypes.data, src, dst.nbytes, stream))
        checked(driver.cuStreamSynchronize(stream))

    def order(self, earlier: int, later: int) -> None:
        if is_capturing(earlier) != is_capturing(later):
            return  # a graph has no edge to what is outside it
        event = checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        try:
            checked(driver.cuEventRecord(event, earlier))
            checked(driver.cuStreamWaitEvent(later, event, 0))
        finally:
            driver.cuEventDestroy(event)

    def are_in_order(self, stream: int, other: int) -> bool:
        if stream == other or LEGACY not in (stream, other):
            return stream == other
        flags = checked(driver.cuStreamGetFlags(other if stream == LEGACY else stream))
        return not flags & driver.CUstream_flags.CU_STREAM_NON_BLOCKING

    def hold(self, owners: Sequence[Any], stream: int) -> None:
        if not is_capturing(stream):  # or else the graph's owner keeps its memory, as ever
            lifetimes.hold(owners, stream)

    def synchronize(self, stream: int) -> None:
        checked(driver.cuStreamSynchronize(stream))

    def borrow_stream(self, *, blocking: bool) -> Any:
        idle = self._idle_streams[self.context(), blocking]
        try:
            return idle.pop()
        except IndexError:
            stream = Stream(int(checked(driver.cuStreamCreate(int(not blocking)))), external=True)
            stream.idle = idle
            return stream

    def return_stream(self, stream: Any) -> None:
        stream.idle.append(stream)


@functools.cache
def _start_driver() -> None:
    if not target.has_gpu():
        raise RuntimeError(
            "there is no NVIDIA GPU or driver to run on. To run on the CPU, use the emulator: "
            "make the call inside `with nas.emulate():`"
        )


@once
def numbered(ordinal: int) -> Gpu:
    """Return the GPU with this number."""
    _start_driver()
    return Gpu(ordinal)


def current() -> Gpu:
    """Return the GPU of this thread's context, or else the first."""
    _start_driver()
    return numbered(_current_ordinal() or 0)


def _current_ordinal() -> int | None:
    """To ask for the device of no context is an error, which compute-sanitizer would report."""
    status, context = driver.cuCtxGetCurrent()
    if status or not int(context):
        return None
    status, ordinal = driver.cuCtxGetDevice()
    return None if status else int(ordinal)


def driver_version() -> tuple[int, int]:
    """Return the newest CUDA that the driver supports."""
    major, rest = divmod(checked(driver.cuDriverGetVersion()), 1000)
    return major, rest // 10


def ordinal_at(pointer: int) -> int | None:
    """Return the GPU that an address belongs to, if the driver knows it."""
    _start_driver()
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, ordinal = driver.cuPointerGetAttribute(attribute, pointer)
    return None if status else int(ordinal)
