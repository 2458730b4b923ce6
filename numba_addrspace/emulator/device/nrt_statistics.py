"""`rtsys`, which reads the NRT's counters by launching kernels of C++. These are done in Python."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from numba_addrspace._numba import seams
from numba_addrspace.emulator.device.discovery import replaces
from numba_addrspace.emulator.implementations.libraries import heap_statistics
from numba_addrspace.emulator.memory import transfer


@replaces(seams.allocate_nrt)
@replaces(seams.initialize_nrt)
def _start(stream: Any = None) -> None:
    """The counters are always there."""


@replaces(seams.launch_nrt)
def _launch(module: Any, stream: Any, name: str, params: Sequence[Any] = ()) -> None:
    counts = heap_statistics.counts
    match name.removeprefix("NRT_MemSys_").split("_", 1):
        case ["enable" | "disable" as verb, "stats"]:
            heap_statistics.choice = verb == "enable"
        case ["stats", "enabled"]:
            _answer(params[0], np.array([heap_statistics.is_enabled]))
        case ["read", *one]:
            _answer(params[0], np.array([counts[key] for key in one or counts], np.uint64))
        case ["print"]:
            for key, number in {"enabled": int(heap_statistics.is_enabled), **counts}.items():
                print(f"TheMSys->stats.{key} {number}")


def _answer(pointer: Any, values: np.ndarray) -> None:
    transfer(pointer.value, values.ctypes.data, values.nbytes)
