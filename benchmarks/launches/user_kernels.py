"""A launch of a kernel, brackets and all, against RawKernel's, Triton's and stock's."""

import functools
from types import SimpleNamespace

import cupy
import numpy as np
import torch
import triton
import triton.language as tl
from numba import cuda

import numba_addrspace as nas
from benchmarks.algorithms.results import markdown
from benchmarks.launches.rounds import CALLS, microseconds

BLOCKS, THREADS = 128, 32
N = BLOCKS * THREADS
EMPTY = {
    0: lambda: None,
    1: lambda a: None,
    4: lambda a, b, c, d: None,
    16: lambda a, b, c, d, e, f, g, h, i, j, k, m, n, o, p, q: None,
}
RAW = cupy.RawKernel(
    """extern "C" __global__ void fma3(float *out, const float *a, const float *b, const float *c) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        out[i] = a[i] * b[i] + c[i];
    }""",
    "fma3",
)


def fma3(out, a, b, c):
    i = cuda.grid(1)
    out[i] = a[i] * b[i] + c[i]


def touch_all(a, b, c, d):
    a[0] = b[0] = c[0] = d[0] = 0


@triton.jit
def triton_fma3(out, a, b, c, THREADS: tl.constexpr):
    i = tl.program_id(0) * THREADS + tl.arange(0, THREADS)
    tl.store(out + i, tl.load(a + i) * tl.load(b + i) + tl.load(c + i))


def bracketed(kernel, calls, stream=0):
    for arrays in calls:
        kernel[BLOCKS, THREADS, stream](*arrays)


def plain_brackets(kernel, calls):
    for arrays in calls:
        kernel[BLOCKS, THREADS](*arrays)


def for_all(kernel, calls):
    for arrays in calls:
        kernel.forall(N)(*arrays)


def raw(calls):
    for arrays in calls:
        RAW((BLOCKS,), (THREADS,), arrays)


def with_triton(calls):
    for arrays in calls:
        triton_fma3[(BLOCKS,)](*arrays, THREADS)


def within(stream, run, *args):
    with torch.cuda.stream(stream):
        run(*args)


def library_rows():
    random = cupy.random.default_rng(0)
    calls = [tuple(random.random(N, np.float32) for _ in range(4)) for _ in range(CALLS)]
    tensors = [tuple(map(torch.from_dlpack, arrays)) for arrays in calls]
    typed, stock, aside = nas.jit(fma3), cuda.jit(fma3), torch.cuda.Stream()
    loaded = nas.deserialize(
        nas.serialize(nas.compile(fma3, "void(f4[::1], f4[::1], f4[::1], f4[::1])"))
    )
    bind = functools.partial
    rows = {
        "4 CuPy arrays": (bind(plain_brackets, typed, calls), "RawKernel", bind(raw, calls)),
        "the same, against stock": (
            bind(plain_brackets, typed, calls),
            "stock",
            bind(plain_brackets, stock, calls),
        ),
        "the same, from a blob": (
            bind(plain_brackets, loaded, calls),
            "RawKernel",
            bind(raw, calls),
        ),
        "the same, with `forall`": (bind(for_all, typed, calls), "RawKernel", bind(raw, calls)),
        "4 tensors": (bind(plain_brackets, typed, tensors), "Triton", bind(with_triton, tensors)),
        "the same, on a side stream that is named": (
            bind(within, aside, bracketed, typed, tensors, aside),
            "Triton",
            bind(within, aside, with_triton, tensors),
        ),
        "the same, on a side stream that is only current": (
            bind(within, aside, plain_brackets, typed, tensors),
            "Triton",
            bind(within, aside, with_triton, tensors),
        ),
    }
    for name, (ours, peer, theirs) in rows.items():
        times = microseconds({"ours": ours, peer: theirs})
        for run in ours, theirs:
            for out, *_ in calls:
                out.fill(-1)
            cuda.synchronize()
            run()
            cuda.synchronize()
            assert all(cupy.allclose(out, a * b + c) for out, a, b, c in calls), name
        yield name, times["ours"], peer, times[peer]


def only_the_interface(size, dtype):
    array = cupy.zeros(size, dtype)
    return SimpleNamespace(array=array, __cuda_array_interface__=array.__cuda_array_interface__)


def stock_rows():
    cases = [(f"{count} of Numba's arrays", count, cuda.device_array) for count in EMPTY]
    cases += ("4 NumPy arrays", 4, np.zeros), ("4 with only the interface", 4, only_the_interface)
    for case, count, make in cases:
        kernel = EMPTY[count] if make is cuda.device_array else touch_all
        calls = [[make(8, np.float32) for _ in range(count)] for _ in range(CALLS)]
        jits = {"ours": nas.jit, "stock": cuda.jit}
        times = microseconds(
            {
                name: functools.partial(plain_brackets, jit(kernel), calls)
                for name, jit in jits.items()
            }
        )
        yield case, times["ours"], "stock", times["stock"]


def table():
    rows = [
        (name, f"{ours:.1f}", peer, f"{theirs:.1f}", f"{ours / theirs:.2f}")
        for name, ours, peer, theirs in (*library_rows(), *stock_rows())
    ]
    return markdown(("a launch with", "ours, µs", "peer", "its µs", "ours / its"), rows)
