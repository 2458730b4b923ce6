"""numba-cuda's wrapper of the driver, and its pointers, as the emulator takes their place."""

import ctypes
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


class _Diverted:
    """A function of `Driver`, which finds each at its first use and then sets it on itself."""

    def __init__(self, name: str, is_ours: Callable[..., bool], ours: Callable[..., Any]) -> None:
        self._name, self._is_ours, self._ours = name, is_ours, ours
        self._stock: Callable[..., Any] | None = None

    def __get__(self, instance: Any, owner: type) -> "_Diverted":
        return self

    def __set__(self, instance: Any, function: Callable[..., Any]) -> None:
        self._stock = function

    def __call__(self, *args: Any) -> Any:
        if self._is_ours(*args):
            return self._ours(*args)
        return (self._stock or driver.driver.__getattr__(self._name))(*args)


def divert(names: str, is_ours: Callable[..., bool]) -> Callable[[Hook], Hook]:
    """Have a function take numba-cuda's calls to these of the driver, if `is_ours(*arguments)`."""

    def decorate(ours: Hook) -> Hook:
        for name in names.split():
            find(f"cuda.bindings.driver:{name}")
            setattr(driver.Driver, name, _Diverted(name, is_ours, ours))
        return ours

    return decorate
