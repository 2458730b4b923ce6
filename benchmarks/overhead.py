"""The time that a compile takes."""

import functools
import statistics
import time

from numba import cuda, float32, int32

import numba_addrspace as nas
from benchmarks import kernels

SIGNATURES = {
    kernels.heat: (float32[:, :, ::1],) * 2 + (int32,),
    kernels.gemm: (float32[:, ::1],) * 3 + (int32,),
    kernels.block_sort: (int32[:, ::1],) * 2,
    kernels.saxpy: (float32[::1],) * 3 + (int32,),
    kernels.tiled_matmul: (float32[:, ::1],) * 3 + (int32,),
}


def compare(stock, typed, rounds):
    """Return the median seconds for a call of each. They take turns, after an untimed round."""

    def seconds(call):
        cuda.synchronize()
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    times = [(seconds(stock), seconds(typed)) for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*times[1:])]


def many_spaces():
    """Return a kernel whose new helpers each see several spaces: the worst case for compiling."""

    @cuda.jit(device=True)
    def dot(a, b):
        return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]

    @cuda.jit(device=True)
    def subtract(a, b, out):
        for k in range(3):
            out[k] = a[k] - b[k]

    def kernel(points, out):
        i = cuda.grid(1)
        tile, mine = cuda.shared.array((32, 3), float32), cuda.local.array(3, float32)
        subtract(points[i], points[0], tile[i % 32])
        cuda.syncthreads()
        subtract(tile[0], points[i], mine)
        subtract(mine, tile[1], mine)
        out[i] = dot(mine, mine) + dot(mine, tile[2]) + dot(points[i], tile[3])

    return kernel, (float32[:, ::1], float32[::1])


def compile_afresh(jit, make):
    kernel, signature = make()
    jit(kernel).compile(signature)


def main():
    print("| kernel compiled | stock, ms | typed, ms | typed / stock |\n|---|--:|--:|--:|")
    makers = {item[0].__name__: lambda item=item: item for item in SIGNATURES.items()}
    for name, make in (makers | {"many_spaces": many_spaces}).items():
        calls = (functools.partial(compile_afresh, jit, make) for jit in (cuda.jit, nas.jit))
        stock, typed = compare(*calls, rounds=7)
        print(f"| `{name}` | {stock * 1e3:.0f} | {typed * 1e3:.0f} | {typed / stock:.2f} |")
