"""Checking and timing one kernel, as several decorators build it and as C++."""

import functools
import itertools
import statistics
import time
import warnings
from typing import NamedTuple

import numpy as np
from numba import cuda

import numba_addrspace as nas
from benchmarks.everyday import WORKS
from benchmarks.everyday.works import OTHER_SHAPES
from benchmarks.timing import in_turn

CXX, STOCK, MANY_SHAPES = "C++", "stock", "many shapes"
# Each must also take a signature, so options are bound with `partial`.
CONTENDERS = {
    STOCK: cuda.jit,
    "specialize=False": functools.partial(nas.jit, specialize=False),
    "one shape": nas.jit,
    MANY_SHAPES: nas.jit,
}
FLOAT32 = {
    name: functools.partial(jit, float32=True) for name, jit in CONTENDERS.items() if name != STOCK
}

# Compilers differ in which multiplies and adds they fuse.
TOLERANCES = {np.dtype(np.float32): 2e-5, np.dtype(np.float64): 1e-11}
CXX_SCALARS = {bool: np.bool_, int: np.int32, float: np.float64}
STALL = """extern "C" __global__ void stall(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;);}"""


class Result(NamedTuple):
    ms: dict[str, float]  # by contender, and for the C++
    has_stocks_bits: bool | None  # None if stock did not take part
    faults: list[str]


def measure(work, contenders=CONTENDERS, many_shapes=(MANY_SHAPES,), rounds=3, scale=1):
    """Check and time `work` under each of `contenders`, a dict of decorators, and as C++.

    The contenders named in `many_shapes` are first launched with other shapes. All but the one
    named "stock" must give the same bits.
    """
    kernels = {name: work.dispatcher(jit) for name, jit in contenders.items()}
    for name in kernels.keys() & many_shapes:
        launch_other_shapes(work, kernels[name])

    # All share one set of buffers, so that none is luckier in its addresses.
    grid, block, initial = work.make(scale, 0)
    arguments = to_device(initial)
    twin = functools.partial(raw_kernel(work.source, work.name), grid, block, packed(arguments))
    launches = {CXX: twin}
    for name, kernel in kernels.items():
        launches[name] = functools.partial(kernel[grid, block], *arguments)

    outputs = {}
    for name, launch in launches.items():
        for n in work.outputs:
            arguments[n].copy_to_device(initial[n])
        launch()
        cuda.synchronize()
        outputs[name] = [arguments[n].copy_to_host() for n in work.outputs]
    times = in_turn(list(launches.values()), queued_ms, rounds)
    return Result(dict(zip(launches, times)), *compare(outputs))


def measure_by_name(name, float32=False):
    """For a worker process, which cannot import what a package's `__main__` defines."""
    warnings.filterwarnings("ignore", ".*Grid size")  # as the small shapes are meant to be
    return measure(WORKS[name]._replace(wide="float"), FLOAT32) if float32 else measure(WORKS[name])


def launch_other_shapes(work, kernel):
    for scale, pad in OTHER_SHAPES:
        grid, block, initial = work.make(scale, pad)
        arguments = to_device(initial)
        kernel[grid, block](*arguments)
        cuda.synchronize()


def to_device(arguments):
    return [cuda.to_device(a) if isinstance(a, np.ndarray) else a for a in arguments]


@functools.cache
def raw_kernel(source, name):
    import cupy  # which the tests do without

    return cupy.RawKernel(source, name)


def packed(arguments):
    """Return a twin's arguments, each with its exact size, since CuPy checks none of them."""
    values = []
    for a in arguments:
        if type(a) in CXX_SCALARS:
            values.append(CXX_SCALARS[type(a)](a))
        else:
            values += [np.uint64(a.__cuda_array_interface__["data"][0]), *map(np.int32, a.shape)]
    return tuple(values)


def queued_ms(launch, repeats=9):
    """Return a kernel's median time, with every launch queued before the first one starts.

    Back-to-back launches alone would count the host's time whenever that exceeds the kernel's.
    """
    for cycles in (10**7, 10**8):
        stalled, released, *events = (cuda.event() for _ in range(repeats + 3))
        began = time.perf_counter()
        stalled.record()
        raw_kernel(STALL, "stall")((1,), (1,), (np.int64(cycles),))
        released.record()
        for event in events:
            launch()
            event.record()
        host_ms = 1000 * (time.perf_counter() - began)
        events[-1].synchronize()
        if host_ms < stalled.elapsed_time(released):
            break
    else:
        warnings.warn(f"{launch} waits for the GPU, so its time includes the host's", stacklevel=1)
    return statistics.median(start.elapsed_time(end) for start, end in itertools.pairwise(events))


def same_bits(these, those):
    return all(np.array_equal(a.view(np.uint8), b.view(np.uint8)) for a, b in zip(these, those))


def mismatches(a, b):
    """Count the elements that differ. A sum that cancels is judged by the size of a typical one."""
    if a.dtype not in TOLERANCES:
        return np.count_nonzero(a != b)
    differs = a != b
    typical, a, b = abs(b).mean(), a[differs], b[differs]
    return np.count_nonzero(~(abs(a - b) <= TOLERANCES[a.dtype] * (abs(b) + typical)))


def compare(outputs):
    """Return whether our builds have stock's bits, and what is wrong with any of the results."""
    references = [name for name in (CXX, STOCK) if name in outputs]
    ours = [name for name in outputs if name not in references]
    odd = [name for name in ours[1:] if not same_bits(outputs[name], outputs[ours[0]])]
    faults = [f"{name} lacks the bits of {ours[0]}" for name in odd]
    for reference, name in itertools.combinations([*references, *ours[:1], *odd], 2):
        if reference in references:
            count = sum(map(mismatches, outputs[name], outputs[reference]))
            faults += [f"{name} differs from {reference} in {count} elements"] if count else []
    if STOCK not in outputs or not ours:
        return None, faults
    return not odd and same_bits(outputs[ours[0]], outputs[STOCK]), faults
