"""The host memory in which kernels post their exceptions, by setting the byte for a text.

It is the process's own mapping, and not the driver's, so that it outlives any context.
"""

import ctypes
import mmap

from cuda.bindings import driver

from numba_addrspace.compiler import concurrency
from numba_addrspace.compiler.dispatch.exceptions import Posted, announce
from numba_addrspace.runtime.backend.driver_calls import checked, ordinal_at
from numba_addrspace.runtime.stub.bytecode import Bytecode

_BYTES = 1 << 20
_FLAGS = driver.CU_MEMHOSTREGISTER_PORTABLE | driver.CU_MEMHOSTREGISTER_DEVICEMAP

_slots: dict[Posted, int] = {}
_used = ctypes.c_size_t(0)  # their number, where a binder can read it
_lock = concurrency.Lock()


@concurrency.once
def _mapping() -> tuple[mmap.mmap, int]:
    """A fork would share it. So it is made only once CUDA has started, which no child can use."""
    memory = mmap.mmap(-1, _BYTES)
    return memory, ctypes.addressof(ctypes.c_char.from_buffer(memory))


def slot_for(posted: Posted) -> int:
    """Return the address of a text's byte, on the current GPU."""
    _, address = _mapping()
    with _lock():
        if ordinal_at(address) is None:
            checked(driver.cuMemHostRegister(address, _BYTES, _FLAGS))
        if posted not in _slots and len(_slots) == _BYTES:
            raise RuntimeError(f"a process can load at most {_BYTES} places that raise")
        slot = _slots.setdefault(posted, len(_slots))
        _used.value = len(_slots)
    return int(checked(driver.cuMemHostGetDevicePointer(address, 0))) + slot


def raise_posted() -> None:
    """Announce what has arrived, once."""
    if _slots and (memory := _mapping()[0]).find(b"\1", 0, _used.value) >= 0:
        with _lock():
            arrived = [posted for posted, slot in _slots.items() if memory[slot]]
            for posted in arrived:
                memory[_slots[posted]] = 0
        announce(arrived)


def require_empty(code: Bytecode) -> None:
    """Have a binder give up if there is anything to announce."""
    code.native("memchr", _mapping()[1], 1, code.load(ctypes.addressof(_used))).require(0)
