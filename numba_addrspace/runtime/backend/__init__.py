"""Where work runs: a GPU through the driver, or the emulator."""

from numba_addrspace.compiler.dispatch.launches import is_emulating
from numba_addrspace.runtime.backend import gpu
from numba_addrspace.runtime.backend.devices import EMULATED, Device


def device_numbered(ordinal: int | None) -> Device:
    """Return the emulator if it is on, or else that GPU. None is the current one."""
    if is_emulating():
        from numba_addrspace.runtime.backend import emulated  # importing it compiles the emulator

        return emulated.Emulated()
    assert ordinal != EMULATED
    return gpu.current() if ordinal is None else gpu.numbered(ordinal)
