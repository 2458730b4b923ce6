"""A matrix product in five steps, from the naive kernel to a fast one. Usage: matmul.py [SIDE]"""

import contextlib
import functools
import itertools
import sys
import warnings

import numpy as np
from numba import cuda, float32

import numba_addrspace as nas
from numba_addrspace import algorithms

TILE, DEPTH, SHARE = 128, 8, 8  # a block's tile, how deep it reads at a time, and a thread's part
PADDED = TILE + 4  # so that a column of a slab is spread over the banks


@cuda.jit
def naive(a, b, c):
    """A thread makes one element, from two global loads for each term."""
    x, y = cuda.grid(2)
    total = float32(0)
    for k in range(len(b)):
        total += a[y, k] * b[k, x]
    c[y, x] = total


@cuda.jit
def shared_tiles(a, b, c):
    """A block loads each element once, and its threads share it."""
    left, right = cuda.shared.array((16, 16), float32), cuda.shared.array((16, 16), float32)
    (x, y), column, row = cuda.grid(2), cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for first in range(0, len(b), 16):
        left[row, column], right[row, column] = a[y, first + column], b[first + row, x]
        cuda.syncthreads()
        for k in range(16):
            total += left[row, k] * right[k, column]
        cuda.syncthreads()
    c[y, x] = total


@cuda.jit(device=True, forceinline=True)
def place(i, thread):
    """Return where a thread's row or column is in the tile. It has two groups of four."""
    return i // 4 * 64 + thread * 4 + i % 4


@cuda.jit(device=True, forceinline=True)
def multiply(sums, slab):
    """A thread reads 16 elements for 64 terms. `slab[0]` is part of `a.T`, and `slab[1]` of `b`."""
    for k in nas.unroll(range(DEPTH)):
        for i in nas.unroll(range(SHARE)):
            for j in nas.unroll(range(SHARE)):
                left = slab[0, k, place(i, cuda.threadIdx.y)]
                sums[i, j] += left * slab[1, k, place(j, cuda.threadIdx.x)]


@cuda.jit(device=True, forceinline=True)
def write(c, sums):
    top, left = cuda.blockIdx.y * TILE, cuda.blockIdx.x * TILE
    for i in nas.unroll(range(SHARE)):
        for j in nas.unroll(range(SHARE)):
            c[top + place(i, cuda.threadIdx.y), left + place(j, cuda.threadIdx.x)] = sums[i, j]


@cuda.jit(launch_bounds=(256, 2))
def register_tiles(a, b, c):
    """A thread keeps 8 x 8 sums. Two slabs save a barrier, but the swap hides their space."""
    slab = cuda.shared.array((2, DEPTH, PADDED), float32, alignment=16)
    other = cuda.shared.array((2, DEPTH, PADDED), float32, alignment=16)
    sums, thread = (
        cuda.local.array((SHARE, SHARE), float32),
        cuda.threadIdx.y * 16 + cuda.threadIdx.x,
    )
    top, left = cuda.blockIdx.y * TILE, cuda.blockIdx.x * TILE
    nas.fill(sums, 0)
    for first in range(0, len(b), DEPTH):
        for i in nas.unroll(range(0, TILE, 32)):
            slab[0, thread % 8, thread // 8 + i] = a[top + thread // 8 + i, first + thread % 8]
            slab[1, thread // 32, thread % 32 + i] = b[first + thread // 32, left + thread % 32 + i]
        cuda.syncthreads()
        multiply(sums, slab)
        slab, other = other, slab
    write(c, sums)


# The same source. Now the loads are shared ones, of 16 bytes.
typed = nas.jit(register_tiles)


@nas.jit(launch_bounds=(256, 2), int32=True, wraparound=False)
def pipelined(a, b, c):
    """The next slab arrives while this one is multiplied, and does not pass through registers."""
    slab = cuda.shared.array((2, DEPTH, PADDED), float32, alignment=16)
    other = cuda.shared.array((2, DEPTH, PADDED), float32, alignment=16)
    sums, thread = (
        cuda.local.array((SHARE, SHARE), float32),
        cuda.threadIdx.y * 16 + cuda.threadIdx.x,
    )
    top, left = cuda.blockIdx.y * TILE, cuda.blockIdx.x * TILE
    b, row, column = nas.aligned(b, 16, rows=True), thread // 32, thread % 32 * 4
    nas.fill(sums, 0)
    for first in range(0, len(b) + DEPTH, DEPTH):
        nas.block.wait()
        if first < len(b):
            for i in nas.unroll(range(0, TILE, 32)):
                y, k = thread // 8 + i, thread % 8
                nas.load_async(other, (0, k, y), a, (top + y, first + k))
            nas.load_async(other, (1, row, column), b, (first + row, left + column), 4)
        if first:
            multiply(sums, slab)
        slab, other = other, slab
    write(c, sums)


STEPS = {
    "naive": (naive, 16),
    "shared tiles": (shared_tiles, 16),
    "register tiles": (register_tiles, TILE),
    "the same, typed": (typed, TILE),
    "pipelined": (pipelined, TILE),
}


def loads_of(kernel):
    """Count the loads in the machine code, by space and width."""
    is_typed = kernel in (typed, pipelined)
    report = nas.compile(kernel, (float32[:, ::1],) * 3, typed=is_typed).report()
    loads = [f"{a.space.name} {a.width} B" for a in report.accesses if a.op != "store"]
    return ", ".join(f"{loads.count(kind)} {kind}" for kind in sorted(set(loads)))


HAS_GPU = cuda.is_available()  # inside `nas.emulate()`, the emulated one would count


def timed(launch):
    """Launch it. With a GPU, also return the median time of five more launches."""
    launch()
    if not HAS_GPU:
        return "no GPU"
    events = [cuda.event() for _ in range(6)]
    for event in events:
        event.record()
        launch()
    cuda.synchronize()
    return f"{np.median([a.elapsed_time(b) for a, b in itertools.pairwise(events)]):.3f} ms"


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*Grid size")
    side = int(sys.argv[1]) if sys.argv[1:] else 4096 if HAS_GPU else TILE
    if side <= 0 or side % TILE:
        sys.exit(f"The side must be a positive multiple of {TILE}.")
    operands = np.random.default_rng(0).integers(-8, 8, (2, side, side)).astype(np.float32)
    expected = operands[0] @ operands[1]  # whole numbers, so it is exact

    with contextlib.nullcontext() if HAS_GPU else nas.emulate():
        a, b = map(cuda.to_device, operands)
        for name, (kernel, tile) in STEPS.items():
            c = cuda.to_device(np.full_like(expected, np.nan))
            launch = functools.partial(kernel[(side // tile,) * 2, (16, 16)], a, b, c)
            print(f"{name:18}{timed(launch):>11}   loads: {loads_of(kernel)}")
            np.testing.assert_array_equal(c.copy_to_host(), expected)
        if HAS_GPU:
            launch = functools.partial(algorithms.make_matmul(float32), a, b, out=c)
            print(f"{'algorithms.matmul':18}{timed(launch):>11}")
    print("Each result matches NumPy.")
