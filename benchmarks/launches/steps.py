"""1,000 small steps of a simulation on CuPy arrays, against the same steps with RawKernels.

Particles on a line feel their neighbours. A step finds the forces, moves the particles, adds up
their energy, and damps them by it: three kernels, a `transform` and a `reduce`.
"""

import time

import cupy
import numpy as np
from numba import cuda, float32

import numba_addrspace as nas
from benchmarks.algorithms.results import markdown
from benchmarks.timing import in_turn
from numba_addrspace import algorithms

N, THREADS, STEPS, DT = 4096, 32, 1000, np.float32(0.01)
BLOCKS = N // THREADS
TWINS = cupy.RawModule(
    code=r"""
    #define KERNEL extern "C" __global__ void
    #define EACH int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n)
    KERNEL pull(const float *x, float *f, int n) {
        EACH f[i] = x[(i + n - 1) % n] + x[(i + 1) % n] - 2 * x[i];
    }
    KERNEL move(float *x, float *v, const float *f, float dt, int n) {
        EACH { v[i] += dt * f[i]; x[i] += dt * v[i]; }
    }
    KERNEL square(const float *v, float *squares, int n) { EACH squares[i] = v[i] * v[i]; }
    KERNEL add_up(const float *values, float *total, int n) {
        __shared__ float parts[32];
        float sum = 0;
        for (int i = threadIdx.x; i < n; i += 1024) sum += values[i];
        for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
        if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = sum;
        __syncthreads();
        sum = parts[threadIdx.x % 32];
        for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
        if (threadIdx.x == 0) *total = sum;
    }
    KERNEL damp(float *v, const float *energy, float dt, int n) {
        EACH v[i] /= 1 + dt * *energy / n;
    }
    """
)


def pull(x, f):
    i = cuda.grid(1)
    if i < len(x):
        f[i] = x[i - 1] + x[(i + 1) % len(x)] - float32(2) * x[i]


def move(x, v, f, dt):
    i = cuda.grid(1)
    if i < len(x):
        v[i] += dt * f[i]
        x[i] += dt * v[i]


def damp(v, energy, dt):
    i = cuda.grid(1)
    if i < len(v):
        v[i] /= float32(1) + dt * energy[()] / float32(len(v))


def in_numba(jit):
    kernels = jit(pull), jit(move), jit(damp)

    def step(x, v, f, squares, energy):
        kernels[0][BLOCKS, THREADS](x, f)
        kernels[1][BLOCKS, THREADS](x, v, f, DT)
        algorithms.transform(lambda speed: speed * speed, v, out=squares)
        algorithms.reduce(squares, out=energy)
        kernels[2][BLOCKS, THREADS](v, energy, DT)

    return step


def with_raw_kernels():
    kernels = [TWINS.get_function(name) for name in ("pull", "move", "square", "add_up", "damp")]
    grid, block, n = (BLOCKS,), (THREADS,), np.int32(N)

    def step(x, v, f, squares, energy):
        kernels[0](grid, block, (x, f, n))
        kernels[1](grid, block, (x, v, f, DT, n))
        kernels[2](grid, block, (v, squares, n))
        kernels[3]((1,), (1024,), (squares, energy, n))
        kernels[4](grid, block, (v, energy, DT, n))

    return step


def simulate(step):
    """Return the milliseconds until the last step is done, and the positions."""
    x = cupy.random.default_rng(0).random(N, np.float32)
    state = x, *(cupy.zeros(shape, np.float32) for shape in (N, N, N, ()))
    cuda.synchronize()
    start = time.perf_counter()
    for _ in range(STEPS):
        step(*state)
    cuda.synchronize()
    return (time.perf_counter() - start) * 1e3, x


def table():
    steps = {"`nas.jit`": in_numba(nas.jit), "RawKernels": with_raw_kernels()}
    steps["`cuda.jit`"] = in_numba(cuda.jit)
    first, *others = (simulate(step)[1] for step in steps.values())
    assert all(cupy.allclose(first, other, 1e-4, 1e-4) for other in others)
    times = in_turn(steps.values(), lambda step: simulate(step)[0], 11)
    rows = [(name, f"{ms:.1f}", f"{ms / times[1]:.2f}") for name, ms in zip(steps, times)]
    return markdown((f"{STEPS:,} steps with", "ms", "time / RawKernels'"), rows)
