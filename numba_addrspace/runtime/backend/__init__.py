"""Where work runs: a GPU through the driver, or the emulator."""

import functools
from types import ModuleType

from numba_addrspace._numba import compiler_lock
from numba_addrspace.compiler.dispatch.launches import is_emulating
from numba_addrspace.runtime.backend import gpu
from numba_addrspace.runtime.backend.devices import EMULATED, Device


def device_numbered(ordinal: int | None) -> Device:
    """Return the emulator if it is on, or else that GPU. None is the current one."""
    if is_emulating():
        return emulation().Emulated()
    assert ordinal != EMULATED
    return gpu.current() if ordinal is None else gpu.numbered(ordinal)


@functools.cache
def emulation() -> ModuleType:
    """Return `emulated`. To import it compiles the emulator, and the lock makes a fork wait."""
    with compiler_lock:
        from numba_addrspace.runtime.backend import emulated, emulated_functions

    return emulated
