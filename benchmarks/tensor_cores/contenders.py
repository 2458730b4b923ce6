"""Each row's random data, its reference, and the calls that are checked and timed."""

import gc
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import triton
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from benchmarks.tensor_cores import triton_product
from benchmarks.tensor_cores.table import OURS, ROWS
from benchmarks.timing import in_turn
from numba_addrspace import algorithms

ROUNDS = 7
BATCH_US = 10_000  # of calls between two events
SHORT_US, IN_A_GRAPH = 50, 50  # a shorter call may wait for the host, so graphs time it too
SETTLING = 3  # calls, after which ours has its binder
BACKENDS = {
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}

torch.backends.cuda.matmul.allow_tf32 = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False


class Case(NamedTuple):
    """Each of the `runs` returns its result: in `out`, or else in a new tensor like it."""

    runs: dict
    out: torch.Tensor
    expected: Callable
    tolerance: float  # absolute, on top of the result's own rounding


def normals(shape, dtype):
    return torch.randn(shape, dtype=dtype, device="cuda")


def precise_product(a, b):
    if a.dtype != torch.float64:
        return a.double() @ b.double()
    # On so coarse a grid the first product is exact, and the others are too small to matter.
    coarse_a, coarse_b = ((x * 2**16).round() / 2**16 for x in (a, b))
    return coarse_a @ coarse_b + (coarse_a @ (b - coarse_b) + (a - coarse_a) @ b)


def product(dtype, sizes, t="", with_triton=False):
    """`t` names the operands that are transposed. A product in TF32 would fail the check."""
    count, m, n, k = sizes
    batch = (count,) * (count > 1)
    a = normals((*batch, k, m), dtype).mT if "a" in t else normals((*batch, m, k), dtype)
    b = normals((*batch, n, k), dtype).mT if "b" in t else normals((*batch, k, n), dtype)
    if n == 1:  # so that PyTorch calls gemv, or dot
        a, b = a[0] if m == 1 else a, b[:, 0]
    out = a.new_empty((*a.shape[:-1], *b.shape[1:][-1:]))
    runs = {
        OURS: partial(algorithms.matmul, a, b, out=out),
        "cuBLAS": partial(torch.matmul, a, b, out=out),
    }
    if with_triton:
        multiprocessors = torch.cuda.get_device_properties(a.device).multi_processor_count
        for each in triton_product.CONFIGURATIONS:
            runs[f"Triton {tuple(each)}"] = triton_product.prepared(
                each, a, b, out, multiprocessors
            )
    sums = torch.promote_types(dtype, torch.float32)
    tolerance = 8 * torch.finfo(sums).eps * (k + 16) + torch.finfo(dtype).eps * math.sqrt(k) / 4
    return Case(runs, out, partial(precise_product, a, b), tolerance)


def example_product(dtype, sizes):
    from examples import tensor_matmul

    case = product(dtype, sizes)
    a, b = case.runs[OURS].args
    runs = {OURS: partial(tensor_matmul.matmul, a, b, case.out), "cuBLAS": case.runs["cuBLAS"]}
    return case._replace(runs=runs)


def attention(dtype, sizes, causal):
    from examples import attention as example

    q, k, v = (normals(sizes, dtype) for _ in "qkv")

    def by(backend, *tensors):
        with sdpa_kernel(backend):
            return scaled_dot_product_attention(*tensors, is_causal=causal)

    def expected():
        one_by_one = zip(*(x.float().split(1) for x in (q, k, v)))
        return torch.cat([by(SDPBackend.MATH, *each) for each in one_by_one])

    runs = {name: partial(by, backend, q, k, v) for name, backend in BACKENDS.items()}
    runs[OURS] = partial(example.attention, q, k, v, causal)
    return Case(runs, torch.empty_like(q), expected, 0.015)  # all round the weights to `dtype`


def case_of(key):
    torch.manual_seed(0)
    row = ROWS[key]
    return globals()[row.case](getattr(torch, row.dtype), row.sizes, **row.options)


def is_right(case, run, expected):
    case.out.fill_(math.nan)
    torch.full_like(case.out, math.nan)  # which is freed at once, for a new result to take
    found, rounding = run(), torch.finfo(case.out.dtype).eps
    if (found.shape, found.dtype) != (case.out.shape, case.out.dtype):
        return False
    return torch.allclose(found.to(expected.dtype), expected, rounding, case.tolerance)


def batch_us(run, calls):
    """Return the time of a call among others: the host's or the GPU's, whichever is longer."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    gc.disable()
    try:
        run()
        start.record()
        for _ in range(calls):
            run()
        end.record()
        end.synchronize()
    finally:
        gc.enable()
    return 1000 * start.elapsed_time(end) / calls


def timer(run):
    batch_us(run, SETTLING)
    return partial(batch_us, run, math.ceil(BATCH_US / max(batch_us(run, 2), 5)))


def graph_timer(run):
    """A call's time within a CUDA graph, which leaves out the host's."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(IN_A_GRAPH):
            run()
    replays = timer(graph.replay)
    return lambda: replays() / IN_A_GRAPH


def medians(timers):
    return dict(zip(timers, in_turn(list(timers.values()), lambda time: time(), ROUNDS)))


def measure(key):
    """Return each contender's microseconds, and what went wrong. One that fails is left out."""
    case = case_of(key)
    expected, timers, errors = case.expected(), {}, []
    for name, run in case.runs.items():
        try:
            if is_right(case, run, expected):
                timers[name] = timer(run)
            else:
                errors.append(f"{name} gives a wrong result")
        except Exception as error:
            errors.append(f"{name}: {error!r:.300}")
    times, calls = medians(timers), {}
    if min(times.values(), default=0) < SHORT_US:
        calls, times = times, medians({name: graph_timer(case.runs[name]) for name in timers})
    if OURS in times and not is_right(case, case.runs[OURS], expected):
        errors.append("ours gives a wrong result once it has been repeated")
        del times[OURS]
    return {"us": times, "calls": calls, "errors": errors}


def warm(key, number):
    """Leave in the disk caches what is compiled for ours, or for Triton's nth configuration."""
    runs = case_of(key).runs
    compiled = [OURS, *(name for name in runs if name.startswith("Triton"))]
    runs[compiled[number]]()
    torch.cuda.synchronize()
    del runs
    torch.cuda.empty_cache()


def machine():
    versions = f"PyTorch {torch.__version__}, Triton {triton.__version__}"
    return f"{torch.cuda.get_device_name()}, {versions}"
