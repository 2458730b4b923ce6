"""A kernel on one GPU: how it is loaded, why a launch does not fit, and where it raises."""

import atexit
import contextlib
import functools
import math
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.bindings import driver

from numba_addrspace._numba import seams
from numba_addrspace.compiler.cubin import variables
from numba_addrspace.compiler.dispatch.exceptions import Posted
from numba_addrspace.compiler.dispatch.launches import Dimensions, wrong_size
from numba_addrspace.compiler.dispatch.typed_kernel import check_room
from numba_addrspace.lowering.ptx.raises import SITE, text_of
from numba_addrspace.runtime.abi.binaries import Binary, Kernel
from numba_addrspace.runtime.abi.jit_kernels import JitKernel
from numba_addrspace.runtime.backend import mailbox
from numba_addrspace.runtime.backend.driver_calls import (
    checked,
    device_attribute,
    driver_version,
    sparing_captures,
)
from numba_addrspace.types import FormatError, KernelError
from numba_addrspace.types.hardware import MOST_THREADS


class LoadedFunction:
    """The GPU with this number must have been entered."""

    def __init__(self, kernel: Kernel, ordinal: int) -> None:
        self._kernel, self._ordinal, binary = kernel, ordinal, kernel.binary
        if isinstance(kernel, JitKernel):
            self._library, self.handle, cubin = kernel.loaded_by_numba()
        else:
            self._library, self.handle = _load(binary, ordinal)
            cubin = binary.cubin
        self._static = self._attribute("SHARED_SIZE_BYTES")
        self._room = device_attribute(ordinal, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        _set(self.handle, ordinal, "MAX_DYNAMIC_SHARED_SIZE_BYTES", self._room - self._static)
        self._resident: dict[tuple[int, int], int] = {}
        self._most_threads = self._attribute("MAX_THREADS_PER_BLOCK")
        self._sites = variables(cubin, SITE) if binary.raises is None else {}
        self._armed: set[int] = set()  # each context has variables of its own

    def _attribute(self, name: str) -> int:
        return checked(driver.cuKernelGetAttribute(_named(name), self.handle, self._ordinal))

    def variable(self, symbol: bytes) -> int:
        """Return the address of a global variable, in the current context."""
        checked(found := driver.cuLibraryGetGlobal(self._library, symbol))
        return int(found[1])

    def arm(self) -> None:
        """Point each place that raises at its slot in the mailbox, unless that has been done."""
        if not self._sites or (context := checked(driver.cuCtxGetId(0))) in self._armed:
            return
        with sparing_captures(), contextlib.ExitStack() as undo:
            aside = checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
            undo.callback(driver.cuStreamDestroy, aside)
            for symbol, site in self._sites.items():
                posted = Posted(text_of(site), self._kernel.is_tolerant)
                slot = np.array([mailbox.slot_for(posted)], np.uint64)
                checked(driver.cuMemcpyHtoDAsync(self.variable(symbol), slot, slot.nbytes, aside))
            checked(driver.cuStreamSynchronize(aside))
        _watch(self._ordinal)
        self._armed.add(context)

    def resident_clusters(self, threads: int, shared_bytes: int) -> int:
        """Return how many the GPU can hold at once. A block with no cluster counts as one."""
        if (key := (threads, shared_bytes)) not in self._resident:
            with sparing_captures():
                nbytes = shared_bytes + self._kernel.binary.moved_bytes
                self._resident[key] = self._ask_occupancy(threads, nbytes)
        return self._resident[key]

    def _ask_occupancy(self, threads: int, shared_bytes: int) -> int:
        function = checked(driver.cuKernelGetFunction(self.handle))
        if (cluster := self._kernel.binary.cluster) == 1:
            occupancy = driver.cuOccupancyMaxActiveBlocksPerMultiprocessor
            each = checked(occupancy(function, threads, shared_bytes))
            return each * device_attribute(self._ordinal, "MULTIPROCESSOR_COUNT")
        launch = driver.CUlaunchConfig()  # with no cluster, since the kernel has its own
        launch.gridDimX, launch.gridDimY, launch.gridDimZ = cluster, 1, 1
        launch.blockDimX, launch.blockDimY, launch.blockDimZ = threads, 1, 1
        launch.sharedMemBytes = shared_bytes
        outcome = driver.cuOccupancyMaxActiveClusters(function, launch)
        is_too_large = outcome[0] == driver.CUresult.CUDA_ERROR_INVALID_CLUSTER_SIZE
        return 0 if is_too_large else checked(outcome)

    def check(self, name: str, grid: Dimensions, block: Dimensions, shared_bytes: int) -> None:
        """Refuse a launch that the driver would, and say why."""
        binary, threads = self._kernel.binary, math.prod(block)
        check_room(name, self._static + binary.moved_bytes, shared_bytes, self._room)
        problem = wrong_size(grid, block, self._kernel.threads, shared_bytes, self._room)
        problem = problem or self._kernel.misfit(grid + block)
        if not problem and self._most_threads < threads <= MOST_THREADS:
            problem = (
                f"each thread takes {self._attribute('NUM_REGS')} registers, so a block can have "
                f"at most {self._most_threads} threads, not {threads}. Use a smaller block, or "
                f"compile with launch_bounds={threads}"
            )
        if not problem and binary.cluster > 1 and not self.resident_clusters(threads, shared_bytes):
            nbytes = self._static + binary.moved_bytes + shared_bytes
            problem = (
                f"this GPU has no room for a cluster of {binary.cluster} blocks, each with "
                f"{threads} threads and {nbytes} bytes of shared memory. Use a smaller cluster, "
                "or smaller blocks"
            )
        if not problem and binary.cooperative:
            most = self.resident_clusters(threads, shared_bytes) * binary.cluster
            if (blocks := math.prod(grid)) > most:
                problem = f"a cooperative grid can have at most {most} such blocks, not {blocks}"
        if problem:
            raise ValueError(f"cannot launch {name}: {problem}")


@functools.cache  # nothing is unloaded, since a launch may still be queued, or be part of a graph
def _load(binary: Binary, ordinal: int) -> tuple[Any, Any]:
    if binary.toolkit[0] > (newest := driver_version())[0]:
        raise FormatError(
            f"there is no code for this GPU: this was built with CUDA {binary.toolkit[0]}, and "
            f"its driver runs none past CUDA {newest[0]}"
        )
    library = checked(driver.cuLibraryLoadData(binary.cubin, [], [], 0, [], [], 0))
    handle = checked(driver.cuLibraryGetKernel(library, binary.symbol.encode()))
    checked(driver.cuKernelGetFunction(handle))  # or the first launch would load it
    if binary.carveout is not None:
        _set(handle, ordinal, "PREFERRED_SHARED_MEMORY_CARVEOUT", binary.carveout)
    return library, handle


def _named(attribute: str) -> Any:
    return getattr(driver.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{attribute}")


def _set(handle: Any, ordinal: int, attribute: str, value: int) -> None:
    checked(driver.cuKernelSetAttribute(_named(attribute), value, handle, ordinal))


@functools.cache
def _watch(ordinal: int) -> None:
    """From now on, look in the mailbox after each of Numba's waits, and at exit."""
    for seam in seams.synchronizations:
        seam.activate()
    atexit.register(_print_posted, ordinal, os.getpid())


def _synchronize(stock: Callable[[Any], None], waited_for: Any) -> None:
    stock(waited_for)
    mailbox.raise_posted()


for _seam in seams.synchronizations:
    _seam(_synchronize)


def _print_posted(ordinal: int, process: int) -> None:
    """The driver's errors are passed over: after a fault, all its calls fail."""
    if os.getpid() != process:
        return
    if driver.cuDevicePrimaryCtxGetState(ordinal)[-1]:  # whether it is active
        driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(ordinal)[-1])
        driver.cuCtxSynchronize()
    print_announcement(mailbox.raise_posted)


def print_announcement(raise_posted: Callable[[], None]) -> None:
    """Print what kernels have posted, when it is too late for the program to catch it."""
    try:
        raise_posted()
    except (KernelError, Warning) as error:
        print(f"numba_addrspace.{type(error).__name__}: {error}", file=sys.stderr)
