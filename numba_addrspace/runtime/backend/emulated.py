"""The emulator as a device. Work is done by the time that it has been queued."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numba import cuda

from numba_addrspace.compiler import target
from numba_addrspace.compiler.concurrency import once
from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.compiler.dispatch.launches import Dimensions, wrong_block, wrong_size
from numba_addrspace.emulator.arguments import is_emulated
from numba_addrspace.emulator.memory import Allocation, aligned_bytes, aligned_copy, transfer
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.jit_kernels import JitKernel
from numba_addrspace.runtime.abi.parameters import Parameter
from numba_addrspace.runtime.abi.views import Shape, View
from numba_addrspace.runtime.backend.devices import EMULATED
from numba_addrspace.runtime.backend.map_encoding import emulated_map
from numba_addrspace.runtime.backend.readback_slots import ReadbackSlots
from numba_addrspace.runtime.backend.workspaces import WORKSPACE_BYTES, Workspace
from numba_addrspace.runtime.dynamo import untraced
from numba_addrspace.runtime.stub.bytecode import Bytecode, Word
from numba_addrspace.types import EmulationError
from numba_addrspace.types.hardware import MOST_SHARED_BYTES


class Emulated:
    """See `Device`."""

    name, ordinal, multiprocessors, l2_bytes = "emulator", EMULATED, 2, 1 << 16
    resources = None

    def __init__(self) -> None:
        self.cc = target.current()
        self._allocations: dict[int, Allocation] = {}

    def enter(self) -> bool:
        return False

    def leave(self) -> None:
        """It is never entered."""

    def context(self) -> None:
        """It has only the one."""

    def prepare(self, kernel: Kernel) -> None:
        """It translates a kernel at its first launch."""

    def check(
        self, kernel: Kernel, name: str, grid: Dimensions, block: Dimensions, shared_bytes: int
    ) -> None:
        if isinstance(kernel, JitKernel):  # whose launch raises `EmulationError` for all else
            if problem := wrong_block(block, kernel.binary.exact_threads):
                raise EmulationError(f"cannot launch {name}: {problem}", "launch")
            return
        if problem := _wrong_launch(kernel, grid + block, shared_bytes):
            raise ValueError(f"cannot launch {name}: {problem}")

    def resident_clusters(self, kernel: Kernel, shared_bytes: int = 0) -> int:
        return self.multiprocessors

    def raise_posted(self) -> None:
        if emulator := launches.current().emulator:
            emulator.raise_posted()

    def launch(
        self, kernel: Kernel, shape: Shape, shared_bytes: int, stream: int, words: Sequence[Any]
    ) -> None:
        fields = struct.unpack(f"{len(words)}q", kernel.layout.packed(words))
        _run(kernel, shape, shared_bytes, fields, {at: words[at] for at in kernel.layout.maps})

    def guard(self, code: Bytecode) -> None:
        code.call(launches.current).attribute("emulator").attribute("posted").length().require(0)

    def guard_memory(self, pointer: Word, size: Word | int) -> None:
        ((pointer.code.call(is_emulated, pointer).integer() < 1) * size).require(0)

    def guard_capture(self, code: Bytecode, stream: int) -> None:
        """No other library can capture it."""

    def guard_workspace(self, code: Bytecode, stream: int) -> None:
        """It has only the one."""

    def guard_in_order(self, code: Bytecode, stream: int, other: int) -> None:
        code.call(self.are_in_order, stream, other).require_is(True)

    def bind(self, code: Bytecode, method: str, arguments: tuple[Any, ...]) -> None:
        code.commit()
        if method == "launch":
            kernel, shape, shared_bytes, _, table = arguments
            table = [
                code.memory([x.pointer, *x.shape, *x.strides]) if isinstance(x, View) else x
                for x in table
            ]
            where = code.memory(shape), shared_bytes, code.memory(table)
            code.call(untraced, _run_in_place, kernel, *where).require_is(True)
        else:
            code.call(getattr(self, method), *arguments)

    def allocate(self, nbytes: int, stream: int) -> int:
        memory = Allocation(nbytes)
        self._allocations[memory.pointer] = memory
        return memory.pointer

    def free(self, pointer: int, stream: int) -> None:
        del self._allocations[pointer]

    def workspace(self, stream: int) -> Workspace | None:
        return _workspace()

    def readback_slots(self) -> ReadbackSlots:
        return _readback_slots

    def set(self, pointer: int, pattern: bytes, count: int, stream: int) -> None:
        self.upload(pointer, np.frombuffer(pattern * count, np.uint8), stream)

    def copy(self, dst: int, src: int, nbytes: int, stream: int) -> None:
        transfer(_checked(dst, nbytes), _checked(src, nbytes), nbytes)

    def upload(self, dst: int, src: np.ndarray, stream: int) -> None:
        transfer(_checked(dst, src.nbytes), src.ctypes.data, src.nbytes)

    def download(self, dst: np.ndarray, src: int, stream: int) -> None:
        transfer(dst.ctypes.data, _checked(src, dst.nbytes), dst.nbytes)

    def order(self, earlier: int, later: int) -> None:
        """Everything is in order."""

    def are_in_order(self, stream: int, other: int) -> bool:
        return stream == other

    def is_capturing(self, stream: int) -> bool:
        return False

    def hold(self, owners: Sequence[Any], stream: int) -> None:
        """Everything is done."""

    def synchronize(self, stream: int) -> None:
        """Everything is done."""

    def borrow_stream(self, *, blocking: bool) -> Any:
        return cuda.default_stream()

    def return_stream(self, stream: Any) -> None:
        """All its streams are one."""


_lasting: list[Allocation] = []  # for the whole process, since binders outlive an `emulate()`


def _map_lasting(nbytes: int) -> tuple[np.ndarray, int]:
    """All of it counts as written, so that what one launch leaves is no fault of the next."""
    _lasting.append(memory := Allocation(aligned_bytes(nbytes)))
    return memory.bytes, memory.pointer


_readback_slots = ReadbackSlots(_map_lasting)


@once
def _workspace() -> Workspace:
    """One launch runs at a time, so it serves all streams and threads."""
    return Workspace(_map_lasting(WORKSPACE_BYTES)[1])


def _wrong_launch(kernel: Kernel, shape: Shape, shared_bytes: int) -> str | None:
    problem = wrong_size(shape[:3], shape[3:], kernel.threads, shared_bytes, MOST_SHARED_BYTES)
    return problem or kernel.misfit(shape)


def _run(
    kernel: Kernel, shape: Shape, shared_bytes: int, words: Sequence[int], mapped: dict[int, View]
) -> None:
    """`mapped` has the array of each tensor map, by its position among the words."""
    if had := kernel.breach(words, shape):
        raise EmulationError(f"a variant is launched with {had}, against its facts", "launch")
    maps = {
        at: Allocation(aligned_copy(emulated_map(parameter, mapped[at])), is_private=True)
        for at, parameter in kernel.layout.maps.items()
    }
    arguments = launches.Words(maps[at].pointer if at in maps else x for at, x in enumerate(words))
    fields = (mapped[at].pointer if at in maps else x for at, x in enumerate(words))
    arguments.names = {}
    if not isinstance(kernel, JitKernel):
        arguments.cubin = kernel.binary.cubin
    for parameter in kernel.parameters:
        own = [next(fields) for _ in parameter.fields]
        if parameter.is_passed_by_address and is_emulated(pointer := own[parameter.data_field]):
            arguments.names[pointer] = parameter.name.partition("[")[0]
    grid, block = cast(tuple[Dimensions, Dimensions], (shape[:3], shape[3:]))
    launch = launches.KernelLaunch(kernel.listing, arguments, grid, block, 0, shared_bytes)
    launches.current().emulator.launch(launch)


def _run_in_place(kernel: Kernel, shape: int, shared_bytes: int, table: int) -> bool:
    """Read a binder's launch as the driver would, and decline one of a size that it would."""
    sizes = tuple((ctypes.c_uint32 * 6).from_address(shape))
    if _wrong_launch(kernel, sizes, shared_bytes):
        return False
    fields = (ctypes.c_size_t * len(kernel.layout.offsets)).from_address(table)
    words = [ctypes.c_int64.from_address(at).value for at in fields]
    mapped = {at: _view_at(fields[at], parameter) for at, parameter in kernel.layout.maps.items()}
    _run(kernel, sizes, shared_bytes, words, mapped)
    return True


def _view_at(address: int, parameter: Parameter) -> View:
    ndim = parameter.map_type.ndim
    pointer, *axes = (ctypes.c_int64 * (1 + 2 * ndim)).from_address(address)
    return View(pointer, (*axes[:ndim],), (*axes[ndim:],), parameter.dtype)


def _checked(pointer: int, nbytes: int) -> int:
    if nbytes and not is_emulated(pointer):
        raise EmulationError(f"the {nbytes} bytes at {pointer:#x} are in no array", "bounds")
    return pointer
