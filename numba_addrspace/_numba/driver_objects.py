"""numba-cuda's wrapper of the driver, and its pointers, as the emulator takes their place."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from numba_addrspace._numba import HostBuffer, driver
from numba_addrspace._numba.hooks import Hook
from numba_addrspace._numba.imports import find


class HostVisiblePointer(driver.MemoryPointer, HostBuffer):
    """Mapped or managed memory: a device's pointer, and a buffer at another address on the host."""

    def __init__(self, context: Any, address: int, on_host: int, size: int, owner: Any) -> None:
        super().__init__(context, ctypes.c_void_p(address), size, owner=owner)
        self.host_pointer = self._bufptr_ = on_host
        self._buflen_ = size


@functools.cache
def _stock(name: str) -> Callable[..., Any]:
    """`Driver` sets each function on itself as it finds it, so a twin of it does the finding."""
    driver.driver.ensure_initialized()
    twin = object.__new__(driver.Driver)
    vars(twin).update(vars(driver.driver))
    return twin.__getattr__(name)


def divert(names: str, is_ours: Callable[..., bool]) -> Callable[[Hook], Hook]:
    """Have a function take numba-cuda's calls to these of the driver, if `is_ours(*arguments)`."""

    def decorate(ours: Hook) -> Hook:
        def call(name: str, *args: Any) -> Any:
            return ours(*args) if is_ours(*args) else _stock(name)(*args)

        for name in names.split():
            find(f"cuda.bindings.driver:{name}")
            setattr(driver.driver, name, functools.partial(call, name))
        return ours

    return decorate
