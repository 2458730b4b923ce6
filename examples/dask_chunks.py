"""A histogram of chunks on a Dask cluster. It compiles once, here, and the workers only load it."""

import contextlib

import numpy as np
from distributed import Client, LocalCluster
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms

CHUNKS, LENGTH, BINS, RANGE = 8, 20_000, 12, (-3.0, 3.0)


def read_chunk(number):
    return np.random.default_rng(number).standard_normal(LENGTH, np.float32)


def has_gpu():
    """`cuda.is_available()` would also want a compiler, which a worker need not have."""
    try:
        return len(cuda.gpus) > 0
    except cuda.CudaSupportError:
        return False


def count_chunk(number, plan, on_gpus):
    """This runs on a worker, where `plan` arrives as a pickle with its machine code."""
    with contextlib.nullcontext() if on_gpus else nas.emulate():
        return plan(read_chunk(number))


if __name__ == "__main__":
    # For workers with other GPUs than this machine's, add cc=[(8, 0), (9, 0)] or the like.
    plan = algorithms.make_histogram_even(np.float32, BINS, RANGE)

    cluster = LocalCluster(n_workers=2, threads_per_worker=2, dashboard_address="localhost:0")
    with cluster, Client(cluster) as client:
        everywhere = client.scatter(plan, broadcast=True)
        on_gpus = all(client.run(has_gpu).values())
        parts = client.map(count_chunk, range(CHUNKS), plan=everywhere, on_gpus=on_gpus)
        counts = sum(client.gather(parts))

    whole = np.concatenate([read_chunk(number) for number in range(CHUNKS)])
    np.testing.assert_array_equal(counts, np.histogram(whole, BINS, RANGE)[0])
    where = "a GPU" if on_gpus else "the emulator"
    print(f"Two workers counted {counts.sum()} samples on {where}, which matches NumPy.")
