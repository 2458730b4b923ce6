"""A block that Numba's simulator is running."""

from typing import Any

from numba_addrspace._numba.imports import require

require("numba.cuda.simulator.kernelapi:FakeCUDAShared", "_allocations _dynshared")


def shared_arrays(launch: Any) -> list[Any]:
    """Return its dynamic shared memory, and its arrays from `cuda.shared.array`."""
    return [launch.shared._dynshared, *launch.shared._allocations.values()]
