"""An ordinary double-buffered scan, typed by changing its decorator."""

import contextlib

import numpy as np
from numba import cuda, int32

import numba_addrspace as nas

THREADS = 256


@nas.jit  # was @cuda.jit
def prefix_sums(rows):
    src = cuda.shared.array(THREADS, int32)
    dst = cuda.shared.array(THREADS, int32)
    t, row = cuda.threadIdx.x, rows[cuda.blockIdx.x]
    src[t] = row[t]
    step = 1
    while step < cuda.blockDim.x:
        cuda.syncthreads()
        dst[t] = src[t] + src[t - step] if t >= step else src[t]
        src, dst = dst, src  # here stock forgets that these are shared
        step *= 2
    row[t] = src[t]


if __name__ == "__main__":
    with contextlib.nullcontext() if cuda.is_available() else nas.emulate():
        rows = np.random.default_rng(0).integers(100, size=(1024, THREADS), dtype=np.int32)
        on_device = cuda.to_device(rows)
        prefix_sums[len(rows), THREADS](on_device)
        np.testing.assert_array_equal(on_device.copy_to_host(), rows.cumsum(axis=1))
    print("The result matches NumPy.")

    for typed in (False, True):
        report = nas.compile(prefix_sums, (int32[:, ::1],), cc=(9, 0), typed=typed).report()
        print(f"typed={typed}: {len(report.generic)} generic accesses of {len(report.accesses)}")
