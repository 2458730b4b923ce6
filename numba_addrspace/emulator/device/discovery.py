"""How numba-cuda looks for a GPU. A thread that emulates finds the emulated one, and no other."""

import contextlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from numba import cuda

from numba_addrspace._numba import ManagedDevice, seams
from numba_addrspace._numba.hooks import Hook, Seam
from numba_addrspace.compiler.dispatch.launches import is_emulating
from numba_addrspace.emulator.device.context import current_device
from numba_addrspace.types import EmulationError


def replaces(seam: Seam) -> Callable[[Hook], Hook]:
    """Have a function answer for a method while this thread emulates. It is given no `self`."""

    def decorate(answer: Hook) -> Hook:
        def emulated(stock: Callable[..., Any], owner: Any, *args: Any, **kwargs: Any) -> Any:
            return answer(*args, **kwargs) if is_emulating() else stock(owner, *args, **kwargs)

        seam(emulated)
        return answer

    return decorate


@replaces(seams.driver_is_available)
def _is_available() -> bool:
    return True


@seams.driver_error
def _no_error(stock: Callable[[], str | None]) -> str | None:
    return None if is_emulating() else stock()


@replaces(seams.get_device)
def _device(number: int | None = 0) -> Any:
    if number is not None and int(number) not in (0, -1):
        raise IndexError(f"there is no device {number}: the emulator has one, whose number is 0")
    return current_device()


@replaces(seams.get_context)
def _context(number: int | None) -> Any:
    return _device(number).primary_context


@replaces(seams.list_devices)
def _devices() -> list[Any]:
    return [ManagedDevice(current_device())]


@replaces(seams.active_context)
def _active_context() -> Any:
    handle = current_device().primary_context.handle
    return contextlib.nullcontext(SimpleNamespace(devnum=0, context_handle=handle))


@replaces(seams.close_contexts)
def _close() -> None:
    current_device().reset()


@seams.ensure_context
@contextlib.contextmanager
def _ensure_context(stock: Callable[[Any], Any], runtime: Any) -> Iterator[None]:
    try:
        with contextlib.nullcontext() if is_emulating() else stock(runtime):
            yield
    except cuda.CudaSupportError as error:
        error.add_note("The emulator, and arrays made with it, work only inside `nas.emulate()`.")
        raise


@seams.find_driver_function
def _name_what_is_missing(stock: Callable[[Any, str], Any], driver: Any, name: str) -> Any:
    try:
        return stock(driver, name)
    except cuda.CudaSupportError:
        if not (is_emulating() and name.startswith("cu")) or name == "cuInit":
            raise
    raise EmulationError(f"the emulator has nothing in place of the driver's {name}")
