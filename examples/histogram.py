"""Bins in shared memory if they fit, else in global memory: one test, and no generic atomic."""

import contextlib

import numpy as np
from numba import cuda, int32

import numba_addrspace as nas

CAPACITY = 4096


@cuda.jit(device=True)
def count(values, bins):
    for i in range(cuda.grid(1), len(values), cuda.gridsize(1)):
        cuda.atomic.add(bins, values[i], 1)


@nas.jit
def histogram(values, totals):
    private = cuda.shared.array(CAPACITY, int32)
    mine = range(cuda.threadIdx.x, min(len(totals), CAPACITY), cuda.blockDim.x)
    for i in mine:
        private[i] = 0
    cuda.syncthreads()

    bins = private if len(totals) <= CAPACITY else totals  # two spaces meet, so it is generic
    if nas.is_in(bins, nas.SHARED):
        count(values, nas.cast(bins, nas.SHARED))
    else:
        count(values, nas.cast(bins, nas.GLOBAL))
    cuda.syncthreads()

    for i in mine:
        cuda.atomic.add(totals, i, private[i])


if __name__ == "__main__":
    report = nas.compile(histogram, (int32[::1], int32[::1])).report()
    print("Atomics:", *sorted({a.space.name for a in report.accesses if a.op == "atomic"}))

    with contextlib.nullcontext() if cuda.is_available() else nas.emulate():
        for size in (256, 100_000):
            values = np.random.default_rng(0).integers(size, size=1 << 20, dtype=np.int32)
            totals = cuda.to_device(np.zeros(size, np.int32))
            histogram[256, 256](cuda.to_device(values), totals)
            np.testing.assert_array_equal(
                totals.copy_to_host(), np.bincount(values, minlength=size)
            )
    print("The result matches NumPy.")
