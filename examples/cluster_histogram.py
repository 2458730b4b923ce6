"""A histogram with too many bins for one block: each block of a cluster keeps a share of them."""

import contextlib

import numpy as np
from numba import cuda, int32

import numba_addrspace as nas

BLOCKS, SHARE = 4, 32_768  # 512 KiB of bins, where a block can have 227


@nas.jit(cluster=BLOCKS, strict=True)
def histogram(values, totals):
    bins = nas.shared.array(SHARE, int32)
    mine = range(cuda.threadIdx.x, SHARE, cuda.blockDim.x)
    for i in mine:
        bins[i] = 0
    nas.cluster.sync()  # every peer has started, and has cleared its bins

    for i in range(cuda.grid(1), len(values), cuda.gridsize(1)):
        owner, place = divmod(values[i], SHARE)
        cuda.atomic.add(nas.cluster.peer(bins, owner), place, 1)
    nas.cluster.sync()  # every count is in, so a block may read its bins, and exit

    first = nas.cluster.rank() * SHARE
    for i in mine:
        if bins[i]:
            cuda.atomic.add(totals, first + i, bins[i])


if __name__ == "__main__":
    values = np.random.default_rng(0).integers(BLOCKS * SHARE, size=1 << 20, dtype=np.int32)
    with contextlib.nullcontext() if cuda.is_available() else nas.emulate():
        totals = cuda.to_device(np.zeros(BLOCKS * SHARE, np.int32))
        histogram[32 * BLOCKS, 512](cuda.to_device(values), totals)
        counted = totals.copy_to_host()
    np.testing.assert_array_equal(counted, np.bincount(values, minlength=BLOCKS * SHARE))
    print("The result matches NumPy.")

    report = nas.compile(histogram, (int32[::1], int32[::1]), cc=(9, 0)).report()
    print("Atomics:", *sorted({a.space.name for a in report.accesses if a.op == "atomic"}))
