"""The host side of a GPU, as far as tests need one: device arrays, streams and synchronising.

Importing this wraps the driver's entry points. They do as before for threads that do not emulate.
"""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from numba import cuda

from numba_addrspace._numba import MemoryPointer, Stream, device_pointer, host_pointer, seams
from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.compiler.target import ComputeCapability
from numba_addrspace.emulator.arguments import ArrayArgument
from numba_addrspace.emulator.machine.state import region_of
from numba_addrspace.emulator.memory import Allocation, host_address, machine
from numba_addrspace.types import EmulationError

_FORALL_THREADS = 128


def _synchronize() -> None:
    if run := launches.current().emulator:
        run.raise_posted()


class _Stream(Stream):
    """Work is done by the time that it has been queued."""

    def synchronize(self) -> None:
        _synchronize()

    def __getattribute__(self, name: str) -> Any:
        if name in ("add_callback", "async_done"):
            raise EmulationError("the emulator cannot run stream callbacks")
        return super().__getattribute__(name)


class _MissingError(EmulationError, AttributeError):
    """So that `hasattr` works."""


class _Partial(SimpleNamespace):
    def __getattr__(self, name: str) -> NoReturn:
        raise _MissingError(f"the emulator has nothing in place of the driver's `{name}`")


def new_context(cc: ComputeCapability) -> Any:
    """Return what stands in for numba-cuda's context."""

    def allocate(size: int) -> Any:
        memory = Allocation(size)
        return MemoryPointer(context, ctypes.c_void_p(memory.pointer), size, owner=memory)

    def pin(size: int, mapped: bool = False, **options: bool) -> np.ndarray:
        if mapped:
            raise EmulationError("the emulator has no mapped memory")
        return np.zeros(size, np.uint8)

    context = _Partial(
        device=_Partial(id=-1, name="emulator", compute_capability=cc),
        memalloc=allocate,
        memhostalloc=pin,
        create_stream=lambda: _Stream(0),
        get_default_stream=lambda: _Stream(0),
        synchronize=_synchronize,
    )
    return context


current: ContextVar[Any] = ContextVar("emulated_context", default=None)


@seams.get_context
def _get_context(stock: Callable[..., Any], runtime: Any, number: int | None) -> Any:
    return current.get() or stock(runtime, number)


@seams.ensure_context
@contextlib.contextmanager
def _ensure_context(stock: Callable[[Any], Any], runtime: Any) -> Iterator[None]:
    try:
        with contextlib.nullcontext() if current.get() else stock(runtime):
            yield
    except cuda.CudaSupportError as error:
        error.add_note("The emulator, and arrays made with it, work only inside `nas.emulate()`.")
        raise


@seams.transpose
def _transpose(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Stock's goes round the context, straight to the driver."""
    if current.get():
        raise EmulationError("the emulator cannot transpose a device array: transpose it in NumPy")
    return stock(*args, **kwargs)


@seams.wrap_argument
def _wrap_argument(stock: Callable[..., Any], value: Any) -> Any:
    if current.get():
        return ArrayArgument(value)
    if _is_emulated(value):
        raise EmulationError("an array that was made inside `emulate()` cannot be used on a GPU")
    return stock(value)


@seams.choose_block
def _emulated_block(stock: Callable[..., int], forall: Any, dispatcher: Any) -> int:
    if forall.thread_per_block or not current.get():
        return stock(forall, dispatcher)
    bound = np.ravel(dispatcher.targetoptions["launch_bounds"] or _FORALL_THREADS)[0]
    return min(int(bound), _FORALL_THREADS)


def _is_emulated(memory: Any) -> bool:
    return hasattr(memory, "__cuda_memory__") and region_of(device_pointer(memory) or 0) != 0


def _host_address(memory: Any, size: int, readonly: bool) -> int:
    if not hasattr(memory, "__cuda_memory__"):
        return host_pointer(memory, readonly)
    pointer = device_pointer(memory)
    address = host_address(machine["regions"][region_of(pointer)], pointer, size)
    if address is None:
        raise EmulationError(
            f"cannot copy {size} bytes at {pointer:#x}: they are in no emulated array"
        )
    return address


def _transfer(stock: Callable[..., None], dst: Any, src: Any, size: int, **stream: Any) -> None:
    if _is_emulated(dst) or _is_emulated(src):
        ctypes.memmove(_host_address(dst, size, False), _host_address(src, size, True), size)
    else:
        stock(dst, src, size, **stream)


for transfer in seams.transfers:
    transfer(_transfer)
