"""`python -m benchmarks.emulator`: the emulator against Numba's simulator. It needs no GPU.

Each measurement has a process of its own, since the simulator is chosen at import and peak memory
never comes down.
"""

import contextlib
import json
import os
import platform
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np

SIZE, TILE = 256, 16
REPEATS = 3


def measure(rows, launches):
    """Return the seconds of each launch, the first with all its compiling, and the peak bytes."""
    from numba import cuda

    import numba_addrspace as nas
    from benchmarks.kernels import tiled_matmul

    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    a, b = rng.random((rows, SIZE), np.float32), rng.random((SIZE, SIZE), np.float32)
    launch, seconds = nas.jit(tiled_matmul)[(SIZE // TILE, rows // TILE), (TILE, TILE)], []
    results = [np.full_like(a, np.nan) for _ in range(2)]
    for number in range(launches):
        (c := results[number > 0]).fill(np.nan)
        start = time.perf_counter()
        with contextlib.nullcontext() if cuda.config.ENABLE_CUDASIM else nas.emulate():
            launch(a, b, c, SIZE)
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    for c in results[:launches]:
        np.testing.assert_allclose(c, a @ b, rtol=1e-5)
    return seconds, peak


def in_a_new_process(rows=SIZE, launches=1, **environment):
    command = [sys.executable, "-m", __spec__.name, str(rows), str(launches)]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


def first_launch(**environment):
    return in_a_new_process(**environment)[0][0]


def first_ever():
    with tempfile.TemporaryDirectory() as empty:
        return first_launch(NUMBA_CACHE_DIR=empty)


def main():
    print(f"{platform.machine()}, {len(os.sched_getaffinity(0))} cores, Python {sys.version[:4]}\n")
    first_launch()  # fills Numba's cache
    scaling = {rows: in_a_new_process(rows, 1 + REPEATS) for rows in (SIZE, 10 * SIZE)}
    warm = {rows: statistics.median(seconds[1:]) for rows, (seconds, _) in scaling.items()}

    def median(measurement):
        return statistics.median(measurement() for _ in range(REPEATS))

    simulator = first_launch(NUMBA_ENABLE_CUDASIM="1")  # once, since it takes minutes
    times = {
        "`NUMBA_ENABLE_CUDASIM=1`": simulator,
        "emulator, later launches": warm[SIZE],
        "emulator, first launch in a process": median(first_launch),
        "emulator, first launch after installing": median(first_ever),
    }
    print("| 256 x 256 product | seconds | simulator / this |\n|---|--:|--:|")
    for name, seconds in times.items():
        print(f"| {name} | {seconds:.2f} | {simulator / seconds:.0f} |")

    print("\n| blocks | seconds | peak memory of the process, MiB |\n|--:|--:|--:|")
    for rows, (_, peak) in scaling.items():
        print(f"| {rows * SIZE // TILE**2} | {warm[rows]:.2f} | {peak / 2**20:.0f} |")


if __name__ == "__main__":
    print(json.dumps(measure(*map(int, sys.argv[1:])))) if sys.argv[1:] else main()
