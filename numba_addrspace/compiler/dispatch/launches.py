"""A launch of a kernel that numba-cuda has compiled, and where this thread's launches go."""

import contextlib
import functools
import math
import numbers
import sys
from contextvars import ContextVar
from typing import Any, NamedTuple

from numba_addrspace._numba import seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.types.hardware import SPECIAL_REGISTERS

Dimensions = tuple[int, int, int]


class Words(tuple[int, ...]):
    """Arguments that are already flat: an integer for each of the compiled kernel's parameters."""

    names: dict[int, str]  # of the arrays, by their addresses
    cubin: bytes  # of a kernel that has been loaded from a blob or the cache


class KernelLaunch(NamedTuple):
    """A compiled kernel, and all that was written between its brackets and parentheses."""

    kernel: Any
    args: tuple[Any, ...]
    grid: Dimensions
    block: Dimensions
    stream: Any = 0
    shared_bytes: int = 0


@functools.lru_cache(maxsize=256, typed=True)
def wrong_size(
    grid: tuple[int, ...], block: tuple[int, ...], most_threads: int, shared_bytes: int, room: int
) -> str | None:
    """Return what a GPU would refuse in a launch's configuration, if anything."""
    sizes = {
        f"{name}.{axis}": (size, SPECIAL_REGISTERS[f"{register}.{axis}"])
        for name, register, sizes in [("gridDim", "nctaid", grid), ("blockDim", "ntid", block)]
        for axis, size in zip("xyz", sizes, strict=True)
    }
    sizes["the threads in a block"] = math.prod(block), range(1, most_threads + 1)
    sizes["the bytes of dynamic shared memory"] = shared_bytes, range(room + 1)
    for name, (size, allowed) in sizes.items():
        if not isinstance(size, numbers.Integral) or int(size) not in allowed:
            return f"{name} must be from {allowed[0]} to {allowed[-1]}, not {size}"
    return None


def wrong_grid(grid: tuple[int, ...], cluster: int) -> str | None:
    """Return why a grid is not made of whole clusters, if it is not."""
    if not grid[0] % cluster:
        return None
    return (
        f"it has cluster={cluster}, so gridDim.x must be a multiple of {cluster}, not {grid[0]}. "
        f"Round it up to {grid[0] + -grid[0] % cluster}"
    )


def wrong_block(block: tuple[int, ...], exact_threads: int | None) -> str | None:
    """Return why a kernel could hang with a block that a GPU would take, if it could."""
    if exact_threads in (None, threads := math.prod(block)):
        return None
    return (
        "its warpgroups share out the block's registers by `nas.warpgroup.registers`, so a block "
        f"must have just the {exact_threads} threads of its launch_bounds, not {threads}"
    )


class Backend(NamedTuple):
    """Where a thread's work goes. By default, that is straight to a GPU."""

    emulator: Any = None  # what `emulate` has yielded
    scopes: tuple[Any, ...] = ()  # of the open contexts, from the innermost. One may be a graph's
    calls: list[Any] | None = None  # if a launcher is watching, to write a binder for them


GPU = Backend()
_current = ContextVar("backend", default=GPU)
current = _current.get


def using(**changes: Any) -> contextlib.AbstractContextManager[None]:
    """Within the block, this thread's backend has these changes."""
    return unit.setting(_current, current()._replace(**changes))


def use_everywhere(backend: Backend) -> None:
    """Make this the backend of every thread, present or future. No launch may have been made."""
    global _current, current
    _current = ContextVar("backend", default=backend)
    current = _current.get


def include_plain_kernels() -> None:
    """From now on, plain kernels go to the current backend too. Until then, they pay nothing."""
    seams.call_kernel.activate()


def is_emulating() -> bool:
    """Tell whether this thread's work goes to the emulator."""
    return current().emulator is not None


def remedy_for_gpu_array(array: Any) -> str:
    """Return what to tell someone who gives the emulator an array that is on a real GPU."""
    remedy = "pass a NumPy array, or call `cuda.to_device` inside `emulate()`"
    for module, name, library in [("cupy", "ndarray", "CuPy"), ("torch", "Tensor", "PyTorch")]:
        if isinstance(array, getattr(sys.modules.get(module), name, ())):
            return f"the emulator cannot run {library}, so {remedy}"
    return remedy
