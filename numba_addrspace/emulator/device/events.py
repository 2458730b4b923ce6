"""Events. Work is done by the time that it has been queued, so each holds only a time."""

import itertools
import time
from dataclasses import dataclass
from typing import Any

from numba_addrspace._numba import driver

_HANDLES = itertools.count(1, 2)  # the driver's are addresses, and so never odd


@dataclass
class _Stamp:
    has_timing: bool
    seconds: float | None = None


_stamps: dict[int, _Stamp] = {}


def new_event(timing: bool) -> Any:
    """Return one of numba-cuda's events, with a handle of the emulator's."""
    _stamps[handle := next(_HANDLES)] = _Stamp(timing)
    return driver.Event(driver.binding.CUevent(handle), finalizer=lambda: _stamps.pop(handle))


def is_emulated_event(handle: Any) -> bool:
    return int(handle) in _stamps


def record(handle: int) -> None:
    _stamps[handle].seconds = time.perf_counter()


def milliseconds_between(*handles: int) -> float:
    """Return the host's time from one event to another, or raise what the driver would."""
    match [_stamps.get(handle) for handle in handles]:
        case [_Stamp(True, float(start)), _Stamp(True, float(end))]:
            return 1e3 * (end - start)
    code = driver.binding.CUresult.CUDA_ERROR_INVALID_HANDLE
    problem = "both events must be the emulator's, have timing=True, and have been recorded"
    raise driver.CudaAPIError(code, f"{code.name}: {problem}")
