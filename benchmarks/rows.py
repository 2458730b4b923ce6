"""`python -m benchmarks.rows`: the examples' RMSNorm and softmax against Triton's, and the n-body
kernel against its scalar form."""

import functools
import math
import statistics
import sys
import time

import numpy as np
import torch
import triton
import triton.language as tl
from numba import cuda, float32

import numba_addrspace as nas
from benchmarks.everyday.measuring import queued_ms
from benchmarks.timing import in_turn
from examples import n_body
from examples.pytorch_ops import by_rows, rms_norm_kernel, softmax_kernel

WIDTH, EPS = 4096, 1e-6
tuned = triton.autotune([triton.Config({}, num_warps=n) for n in (2, 4, 8, 16, 32)], key=["rows"])


@tuned
@triton.jit
def triton_rms_norm(out, x, gain, eps, rows, width, BLOCK: tl.constexpr):
    columns, start = tl.arange(0, BLOCK), tl.program_id(0).to(tl.int64) * width
    items = tl.load(x + start + columns, columns < width, 0).to(tl.float32)
    gains = tl.load(gain + columns, columns < width, 0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(items * items) / width + eps)
    tl.store(out + start + columns, items * scale * gains, columns < width)


@tuned
@triton.jit
def triton_softmax(out, x, rows, width, BLOCK: tl.constexpr):
    columns, start = tl.arange(0, BLOCK), tl.program_id(0).to(tl.int64) * width
    items = tl.load(x + start + columns, columns < width, -float("inf")).to(tl.float32)
    items = tl.exp(items - tl.max(items))
    tl.store(out + start + columns, items * (1 / tl.sum(items)), columns < width)


def by_triton(kernel, x, *rest):
    out, (rows, width) = x.new_empty(x.shape), x.shape
    kernel[(rows,)](out, x, *rest, rows, width, BLOCK=triton.next_power_of_2(width))
    return out


def graphed_ms(call, count=20):
    """Return a kernel's time within a graph of many, where the host takes no part."""
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(count):
            call()
    return queued_ms(graph.replay) / count


def called_ms(call, count=200):
    """Return the time for each of many calls, with the host's."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start) / count


def row_table():
    yield "| µs | rows | on the GPU | Triton | each call | Triton |\n|---|--:|--:|--:|--:|--:|"
    gain = torch.rand(WIDTH, device="cuda", dtype=torch.bfloat16)
    for rows in 32768, 64:
        x = torch.randn(rows, WIDTH, device="cuda", dtype=torch.bfloat16)
        normed = torch.nn.functional.rms_norm(x.float(), [WIDTH], gain.float(), EPS)
        for name, ours, theirs, rest, expected in [
            ("RMSNorm", rms_norm_kernel, triton_rms_norm, (gain, EPS), normed),
            ("softmax", softmax_kernel, triton_softmax, (), x.float().softmax(1)),
        ]:
            pairs = (by_rows, ours), (by_triton, theirs)
            calls = [functools.partial(*pair, x, *rest) for pair in pairs]
            for call in calls:
                torch.testing.assert_close(call().float(), expected, rtol=2**-7, atol=1e-30)
            times = [*in_turn(calls, graphed_ms), *in_turn(calls, called_ms)]
            yield f"| {name} | {rows:,} | {' | '.join(f'{1000 * ms:.2f}' for ms in times)} |"


@nas.jit((n_body.Vectors, float32[::1], n_body.Vectors), float32=True)
def scalar_gravity(pos, mass, acc):
    i = cuda.grid(1)
    if i < len(pos):
        ax = ay = az = 0.0
        for j in range(len(pos)):
            dx, dy, dz = pos[j, 0] - pos[i, 0], pos[j, 1] - pos[i, 1], pos[j, 2] - pos[i, 2]
            r2 = dx * dx + dy * dy + dz * dz + n_body.SOFTENING
            pull = mass[j] / (r2 * math.sqrt(r2))
            ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
        acc[i, 0], acc[i, 1], acc[i, 2] = ax, ay, az


def n_body_line(count=65536):
    pos, mass = torch.rand(count, 3, device="cuda"), torch.rand(count, device="cuda")
    kernels = n_body.gravity, scalar_gravity
    results = [torch.empty_like(pos) for _ in kernels]
    calls = [
        functools.partial(k[count // 128, 128], pos, mass, acc) for k, acc in zip(kernels, results)
    ]
    arrays, scalars = in_turn(calls)
    typical = statistics.fmean(np.abs(results[1].cpu().numpy()).flat)
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4 * typical)
    (compiled,) = n_body.gravity.overloads.values()
    local = f"{compiled.local_mem_per_thread} bytes of local memory"
    return f"n-body: {arrays:.3f} ms with arrays and {local}, {scalars:.3f} ms with scalars"


if __name__ == "__main__":
    if not cuda.is_available():
        sys.exit("The benchmarks need an NVIDIA GPU and its driver.")
    print(f"{cuda.get_current_device().name}, Triton {triton.__version__}\n")
    print(*row_table(), "", n_body_line(), sep="\n")
