"""What a call costs the host, on 1,024 elements."""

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
from numba_addrspace.runtime.launch.replays import MOST_REPLAYS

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


def ours(make, function, *inputs, out):
    """Each has its own plan, since the third goes round more outputs than one remembers."""
    outputs = itertools.cycle([out, *(cupy.empty_like(out) for _ in range(2 * MOST_REPLAYS))])
    plan = make()
    return {
        "a plan, CuPy arrays": bind(make(), *inputs, out=out),
        "a plan, tensors": bind(make(), *map(tensor, inputs), out=tensor(out)),
        "a plan, arrays that are new to it": lambda: plan(*inputs, out=next(outputs)),
        "a plan, no `out`": bind(make(), *inputs),
        "our function, no `out`": bind(function, *inputs),
    }


def theirs(name, function, *inputs, out):
    return {name: bind(function, *inputs, out=out), f"{name}, no `out`": bind(function, *inputs)}


def cases():
    x, y = floats(N, 4), floats(N + 1, 4)[:N]
    out, total, zero = cupy.empty_like(x), cupy.empty((), x.dtype), np.zeros(1, x.dtype)
    compute = cuda.compute

    peer = prebuilt(compute.make_reduce_into, d_in=x, d_out=total.ravel(), h_init=zero)
    runs = ours(bind(algorithms.make_reduce, x.dtype), algorithms.reduce, x, out=total)
    runs |= {"cuda.compute": peer} | theirs("CuPy", x.sum, out=total)
    runs |= theirs("PyTorch", torch.sum, tensor(x), 0, out=tensor(total))
    yield "reduce", runs, x, total, x.sum

    peer = prebuilt(compute.make_inclusive_scan, d_in=x, d_out=out, init_value=None)
    make = bind(algorithms.make_inclusive_scan, x.dtype)
    runs = ours(make, algorithms.inclusive_scan, x, out=out)
    runs |= {"cuda.compute": peer} | theirs("CuPy", x.cumsum, out=out)
    runs |= theirs("PyTorch", torch.cumsum, tensor(x), 0, out=tensor(out))
    yield "inclusive scan", runs, x, out, x.cumsum

    peer = prebuilt(compute.make_binary_transform, False, d_in1=x, d_in2=y, d_out=out)
    make = bind(algorithms.make_transform, operator.add, x.dtype, y.dtype)
    runs = ours(make, bind(algorithms.transform, operator.add), x, y, out=out)
    runs |= {"cuda.compute": peer} | theirs("CuPy", cupy.add, x, y, out=out)
    runs |= theirs("PyTorch", torch.add, tensor(x), tensor(y), out=tensor(out))
    yield "transform, a + b", runs, x, out, lambda: x + y


def check(runs, x, out, expected):
    for name, run in runs.items():
        x += 1  # or new memory could hold the right answer from an earlier call
        result = run()
        found = out if name == "cuda.compute" else cupy.from_dlpack(result)
        assert is_close(found, expected()), f"{name} gives a wrong result"
        del result, found  # so that the next gets the memory that it was timed with


def measure():
    """Return the microseconds of each contender, by algorithm."""
    results = {}
    for algorithm, runs, x, out, expected in cases():
        check(runs, x, out, expected)
        results[algorithm] = dict(zip(runs, in_turn(runs.values(), microseconds, ROUNDS)))
        check(runs, x, out, expected)  # by now, ours take their short cuts
    return results
