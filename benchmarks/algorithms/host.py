"""What a call costs the host, on 1,024 elements and with its output given."""

import functools
import itertools
import operator
import time

import cuda.compute
import cupy
import numpy as np
import torch

from benchmarks.algorithms.cases import floats, is_close, tensor
from benchmarks.timing import in_turn
from numba_addrspace import algorithms
from numba_addrspace.runtime.replays import MOST_REPLAYS

N, CALLS, ROUNDS = 1024, 200, 41
bind = functools.partial


def microseconds(run):
    """Time one round, which is too short to fill the driver's queue."""
    cupy.cuda.Device().synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        run()
    return (time.perf_counter() - start) / CALLS * 1e6


def prebuilt(make, has_scratch=True, **arguments):
    arguments["op"] = cuda.compute.OpKind.PLUS
    run = bind(make(**arguments), **arguments, num_items=N)
    return (
        bind(run, temp_storage=cupy.empty(run(temp_storage=None), np.uint8)) if has_scratch else run
    )


def ours(plan, *inputs, out):
    """The last has too many outputs for a plan to remember, and one of them is checked."""
    outputs = itertools.cycle([out, *(cupy.empty_like(out) for _ in range(2 * MOST_REPLAYS))])
    return {
        "ours, CuPy arrays": bind(plan, *inputs, out=out),
        "ours, tensors": bind(plan, *map(tensor, inputs), out=tensor(out)),
        "ours, arrays that are new to the plan": lambda: plan(*inputs, out=next(outputs)),
    }


def cases():
    x, y = floats(N, 4), floats(N + 1, 4)[:N]
    out, total, zero = cupy.empty_like(x), cupy.empty((), x.dtype), np.zeros(1, x.dtype)
    compute = cuda.compute
    runs = ours(algorithms.make_reduce(x.dtype), x, out=total) | {
        "cuda.compute": prebuilt(
            compute.make_reduce_into, d_in=x, d_out=total.ravel(), h_init=zero
        ),
        "CuPy": bind(x.sum, out=total),
        "PyTorch": bind(torch.sum, tensor(x), 0, out=tensor(total)),
    }
    yield "reduce", runs, total, x.sum()
    runs = ours(algorithms.make_inclusive_scan(x.dtype), x, out=out) | {
        "cuda.compute": prebuilt(compute.make_inclusive_scan, d_in=x, d_out=out, init_value=None),
        "CuPy": bind(x.cumsum, out=out),
        "PyTorch": bind(torch.cumsum, tensor(x), 0, out=tensor(out)),
    }
    yield "inclusive scan", runs, out, x.cumsum()
    runs = ours(algorithms.make_transform(operator.add, x.dtype, y.dtype), x, y, out=out) | {
        "cuda.compute": prebuilt(compute.make_binary_transform, False, d_in1=x, d_in2=y, d_out=out),
        "CuPy": bind(cupy.add, x, y, out=out),
        "PyTorch": bind(torch.add, tensor(x), tensor(y), out=tensor(out)),
    }
    yield "transform, a + b", runs, out, x + y


def measure():
    """Return the microseconds of each contender, by algorithm."""
    results = {}
    for algorithm, runs, out, expected in cases():
        for name, run in runs.items():
            out.fill(-1)
            run()
            assert is_close(out, expected), f"{name} gives a wrong result"
        results[algorithm] = dict(zip(runs, in_turn(runs.values(), microseconds, ROUNDS)))
    return results
