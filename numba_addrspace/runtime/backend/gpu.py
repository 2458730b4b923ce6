"""A GPU, through the driver."""

from __future__ import annotations

import copy
import ctypes
import functools
import struct
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from cuda.bindings import driver

from numba_addrspace._numba import Stream
from numba_addrspace.compiler import target
from numba_addrspace.compiler.concurrency import once
from numba_addrspace.compiler.dispatch import exceptions
from numba_addrspace.compiler.dispatch.launches import Dimensions
from numba_addrspace.compiler.dispatch.streams import LEGACY, exported
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import Shape
from numba_addrspace.runtime.backend import context_memory, lifetimes, mailbox
from numba_addrspace.runtime.backend.devices import entered
from numba_addrspace.runtime.backend.driver_calls import (
    ORDINAL,
    checked,
    device_attribute,
    driver_version,
    entry_point,
    fail,
    is_capturing,
    sparing_captures,
    with_four_words,
)
from numba_addrspace.runtime.backend.functions import LoadedFunction
from numba_addrspace.runtime.backend.map_encoding import encoded, trace_encoding
from numba_addrspace.runtime.backend.pools import Pool, new_pool
from numba_addrspace.runtime.backend.readback_slots import ReadbackSlots
from numba_addrspace.runtime.backend.workspaces import Workspace
from numba_addrspace.runtime.stub.bytecode import Bytecode, Word

NO_GPU = (
    "there is no NVIDIA GPU or driver to run on. To run on the CPU, use the emulator: "
    "make the call inside `with nas.emulate():`"
)

# `CUlaunchConfig`: grid, block, dynamic shared bytes, stream, and the attributes and their number.
_CONFIGURATION = struct.Struct("7I4x3Q")
_COOPERATIVE = struct.pack("I4xi60x", driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 1)
_DEPENDENT = struct.pack(
    "I4xi60x", driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 1
)


class Gpu:
    """See `Device`. It works in the GPU's current context, or else in its primary one."""

    context = staticmethod(functools.partial(driver.cuCtxGetId, driver.CUcontext(0)))
    is_capturing, raise_posted = staticmethod(is_capturing), staticmethod(mailbox.raise_posted)
    resources: Pool | None = None
    _retained: Any = None

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self._handle = ordinal, checked(driver.cuDeviceGet(ordinal))
        ask = functools.partial(device_attribute, ordinal)
        self.cc = ask("COMPUTE_CAPABILITY_MAJOR"), ask("COMPUTE_CAPABILITY_MINOR")
        self.name = checked(driver.cuDeviceGetName(256, self._handle)).partition(b"\0")[0].decode()
        self.multiprocessors, self.l2_bytes = ask("MULTIPROCESSOR_COUNT"), ask("L2_CACHE_SIZE")
        self._idle_streams: dict[Hashable, list[Any]] = defaultdict(list)
        self._pool = new_pool(ordinal, is_shared=True)
        self._launch = with_four_words("cuLaunchKernelEx")

    @property
    def _primary_context(self) -> Any:
        """After a reset, it has to be retained again."""
        if not (self._retained and checked(driver.cuDevicePrimaryCtxGetState(self._handle))):
            self._retained = checked(driver.cuDevicePrimaryCtxRetain(self._handle))
        return self._retained

    def enter(self) -> bool:
        if (current := _current_ordinal()) == self.ordinal:
            return False
        if current is None and self.ordinal == 0:  # which any library would give the thread
            checked(driver.cuCtxSetCurrent(self._primary_context))
            return False
        checked(driver.cuCtxPushCurrent(self._primary_context))
        return True

    def leave(self) -> None:
        checked(driver.cuCtxPopCurrent())

    def load(self, kernel: Kernel) -> LoadedFunction:
        """Return a kernel on this GPU, which must have been entered."""
        if not (function := kernel.functions.get(self.ordinal)):
            with sparing_captures():  # a first launch may come in the midst of one
                function = LoadedFunction(kernel, self.ordinal)
            function = kernel.functions.setdefault(self.ordinal, function)
        function.arm()
        return function

    def prepare(self, kernel: Kernel) -> None:
        with entered(self):
            self.load(kernel)

    def check(
        self, kernel: Kernel, name: str, grid: Dimensions, block: Dimensions, shared_bytes: int
    ) -> None:
        self.load(kernel).check(name, grid, block, shared_bytes)

    def resident_clusters(self, kernel: Kernel, shared_bytes: int = 0) -> int:
        with entered(self):
            return self.load(kernel).resident_clusters(kernel.threads, shared_bytes)

    def launch(
        self, kernel: Kernel, shape: Shape, shared_bytes: int, stream: int, words: Sequence[Any]
    ) -> None:
        function, fields = self.load(kernel), kernel.layout.packed(words)
        start, rest = _address_of(fields), _rest_of_configuration(kernel, shared_bytes, stream)
        addresses, maps = [start + at for at in kernel.layout.offsets], list[Any]()
        for at, parameter in kernel.layout.maps.items():
            addresses[at] = encoded(parameter, words[at], self.cc, maps)
        table = struct.pack(f"{len(words)}Q", *addresses)

        def launch() -> None:
            configuration = _CONFIGURATION.pack(*shape, *rest)
            if status := self._launch(configuration, int(function.handle), table, None):
                fail(status)

        if kernel.binary.raises is None:
            launch()
        else:
            self._debug(kernel, launch, stream)

    def _debug(self, kernel: Kernel, launch: Callable[[], None], stream: int) -> None:
        """Run a debug build to its end, and raise what it has."""

        def address(name: str) -> int:
            symbol = exceptions.variable_name(kernel.binary.symbol, name)
            return self.load(kernel).variable(symbol.encode())

        def read(name: str) -> int:
            self.download(value := np.zeros(1, np.int32), address(name), stream)
            return value.item()

        self.set(address("errcode"), bytes(4), 1, stream)
        launch()
        exceptions.raise_any(read, kernel.exception)

    def guard(self, code: Bytecode) -> None:
        """To ask for the id of no context is an error, which compute-sanitizer would report."""
        answer = code.memory([0])
        code.native(entry_point("cuCtxGetCurrent"), answer)
        answer.load().require_any()
        code.native(entry_point("cuCtxGetId"), 0, answer)
        answer.require_at(0, checked(self.context()))
        mailbox.require_empty(code)

    def guard_memory(self, pointer: Word, size: Word | int) -> None:
        code = pointer.code
        ordinal = code.memory([0xFFFF_FFFF])
        asked = 1, code.memory([int(ORDINAL)]), code.memory([ordinal]), pointer
        code.native(entry_point("cuPointerGetAttributes"), *asked)
        ((ordinal.load() - self.ordinal).is_nonzero() * size).require(0)

    def guard_capture(self, code: Bytecode, stream: int) -> None:
        if stream != LEGACY:
            status = _ask_of_stream(code, "cuStreamIsCapturing", stream)
            status.is_nonzero().require(is_capturing(stream))

    def guard_workspace(self, code: Bytecode, stream: int) -> None:
        if stream != LEGACY:  # of which a context has just one
            _ask_of_stream(code, "cuStreamGetId", stream).require(context_memory.stream_id(stream))

    def guard_in_order(self, code: Bytecode, stream: int, other: int) -> None:
        flags = _ask_of_stream(code, "cuStreamGetFlags", other if stream == LEGACY else stream)
        (flags & int(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)).require(0)

    def bind(self, code: Bytecode, method: str, arguments: tuple[Any, ...]) -> None:
        words: list[Any]
        match method, arguments:
            case "launch", (kernel, shape, shared_bytes, stream, table):
                function = checked(driver.cuKernelGetFunction(self.load(kernel).handle))
                code.object(kernel)  # so that it stays loaded
                table = list(table)
                for at, parameter in kernel.layout.maps.items():
                    table[at], status = trace_encoding(code, parameter, table[at], self.cc)
                    _require_success(code, status)
                rest = _rest_of_configuration(kernel, shared_bytes, stream)
                # Our own graphs take no binder, and an older driver could not capture this.
                if kernel.binary.dependent and driver_version() >= (12, 3):
                    rest[-2:] = _address_of(_DEPENDENT), 1
                name, words = "cuLaunchKernelEx", [code.memory([*shape, *rest]), int(function)]
                words += code.memory(table), 0
            case "set", (pointer, pattern, count, stream):
                value = int.from_bytes(pattern, "little")
                name, words = _memset(pattern), [pointer, value, count, exported(stream)]
            case "copy", (*operands, stream):
                name, words = "cuMemcpyAsync", [*operands, exported(stream)]
            case _:
                code.call(getattr(self, method), *arguments)
                return
        _require_success(code, _call_without_gil(code, name, *words))
        code.commit()

    def with_pool(self, pool: Pool) -> Gpu:
        """Return this GPU, but for where its scratch memory comes from."""
        twin = copy.copy(self)
        twin._pool = twin.resources = pool
        return twin

    def allocate(self, nbytes: int, stream: int) -> int:
        return self._pool.allocate(nbytes, stream)

    def free(self, pointer: int, stream: int) -> None:
        self._pool.free(pointer, stream)

    def workspace(self, stream: int) -> Workspace | None:
        return context_memory.of_current_context().workspace(stream)

    def readback_slots(self) -> ReadbackSlots:
        return context_memory.of_current_context().readback_slots

    def set(self, pointer: int, pattern: bytes, count: int, stream: int) -> None:
        memset = getattr(driver, _memset(pattern))
        checked(memset(pointer, int.from_bytes(pattern, "little"), count, stream))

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


def _require_success(code: Bytecode, status: Word) -> None:
    if code.is_committed:
        with code.unless(status, 0):
            code.call(fail, status)
    else:  # nothing has been queued, so Python can try again, and say why it fails
        status.require(0)


def _call_without_gil(code: Bytecode, name: str, *words: Word | int) -> Word:
    """A full queue makes the driver wait, perhaps for a callback that needs the GIL."""
    thread = code.native("PyEval_SaveThread")
    status = code.status(entry_point(name), *words)
    code.native("PyEval_RestoreThread", thread)
    return status


def _ask_of_stream(code: Bytecode, name: str, stream: int) -> Word:
    """Have a binder call a function that takes a stream, and the address for its answer."""
    answer = code.memory([0])
    _call_without_gil(code, name, exported(stream), answer).require(0)
    return answer.load()


def _address_of(contents: bytes) -> int:
    return ctypes.cast(ctypes.c_char_p(contents), ctypes.c_void_p).value or 0


def _rest_of_configuration(kernel: Kernel, shared_bytes: Any, stream: Any) -> list[Any]:
    """Return the fields that follow the grid and the block."""
    attributes = (_address_of(_COOPERATIVE), 1) if kernel.binary.cooperative else (0, 0)
    handle = stream if isinstance(stream, Word) else exported(stream)
    return [shared_bytes + kernel.binary.moved_bytes, handle, *attributes]


def _memset(pattern: bytes) -> str:
    return f"cuMemsetD{8 * len(pattern)}Async"


@functools.cache
def start_driver() -> None:
    """Refuse to go on if there is no GPU."""
    if not target.has_gpu():
        raise RuntimeError(NO_GPU)


@once
def numbered(ordinal: int) -> Gpu:
    """Return the GPU with this number."""
    start_driver()
    return Gpu(ordinal)


def current() -> Gpu:
    """Return the GPU of this thread's context, or else the first."""
    start_driver()
    return numbered(_current_ordinal() or 0)


def _current_ordinal() -> int | None:
    """To ask for the device of no context is an error, which compute-sanitizer would report."""
    status, context = driver.cuCtxGetCurrent()
    if status or not int(context):
        return None
    status, ordinal = driver.cuCtxGetDevice()
    return None if status else int(ordinal)
