"""The methods of `nas.block.copy_async`, in a pipeline that works on each tile of 1 GiB."""

import functools

import numpy as np
from numba import cuda, int32, uint32

import numba_addrspace as nas
from benchmarks.timing import in_turn

METHODS = ("vector", "async", "bulk")
THREADS, STAGES, SQUARINGS = 256, 3, 20


def scramble(x):
    for _ in range(SQUARINGS):
        x = x * x + uint32(12345)
    return x


def pipeline(method, tile):
    work = cuda.jit(scramble, device=True)

    @nas.jit(wraparound=False, int32=True)
    def kernel(tiles, totals):
        stages = nas.shared.array((STAGES, tile), uint32, alignment=16)
        count = int32(len(range(cuda.blockIdx.x, len(tiles), cuda.gridDim.x)))
        total = uint32(0)
        for n in range(1 - STAGES, count):
            ahead = n + STAGES - 1
            if ahead < count:
                source = nas.aligned(tiles[cuda.blockIdx.x + ahead * cuda.gridDim.x], 16)
                nas.block.copy_async(stages[ahead % STAGES], source, method=method)
            nas.block.commit()
            nas.block.wait(STAGES - 1)
            if n >= 0:
                for i in range(4 * cuda.threadIdx.x, tile, 4 * THREADS):
                    a, b, c, d = nas.load(stages[n % STAGES], i, 4)
                    total += work(a) + work(b) + work(c) + work(d)
            cuda.syncthreads()
        totals[cuda.grid(1)] = total

    return kernel


def main():
    values = np.random.default_rng(0).integers(256, size=1 << 28, dtype=np.uint32)
    expected = scramble(np.arange(256, dtype=np.uint32))[values].sum(dtype=np.uint32)
    data, device = cuda.to_device(values), cuda.get_current_device()
    print("| tile, KiB |", *(f'`"{method}"`, ms |' for method in METHODS))
    print("|--:|--:|--:|--:|")
    for kib in (4, 16, 32, 64):
        blocks = device.MULTIPROCESSOR_COUNT * min(64 // kib, 4)
        outputs = [cuda.to_device(np.zeros(blocks * THREADS, np.uint32)) for _ in METHODS]
        tiles = data.reshape(-1, 256 * kib)
        runs = [
            functools.partial(pipeline(method, 256 * kib)[blocks, THREADS], tiles, out)
            for method, out in zip(METHODS, outputs)
        ]
        times = in_turn(runs)
        assert all(out.copy_to_host().sum(dtype=np.uint32) == expected for out in outputs)
        print(f"| {kib} |", *(f"{ms:.3f} |" for ms in times))
