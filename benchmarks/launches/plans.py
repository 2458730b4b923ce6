"""A call of a plan or of a plain function, on 1,024 elements."""

import operator

import cuda.compute as compute
import cupy
import numpy as np
import torch

from benchmarks.algorithms.results import markdown
from benchmarks.launches.rounds import CALLS, microseconds
from numba_addrspace import algorithms

N, F4, PLUS = 1024, np.float32, compute.OpKind.PLUS
PEERS = "cuda.compute", "CuPy", "PyTorch"


def with_scratch(make, **fixed):
    """Return cuda.compute's call, which is built and has its scratch memory in advance."""
    x, out = cupy.empty(N, F4), cupy.empty(N, F4)
    run = make(d_in=x, d_out=out, op=PLUS, **fixed)
    scratch = cupy.empty(
        run(temp_storage=None, d_in=x, d_out=out, op=PLUS, num_items=N, **fixed), "u1"
    )
    return lambda x, out: run(
        temp_storage=scratch, d_in=x, d_out=out, op=PLUS, num_items=N, **fixed
    )


def reductions():
    plan = algorithms.make_reduce(F4)
    return {
        "plan": lambda x, out: plan(x, out=out),
        "function": lambda x, out: algorithms.reduce(x),
        "cuda.compute": with_scratch(compute.make_reduce_into, h_init=np.zeros(1, F4)),
        "CuPy": lambda x, out: x.sum(out=out),
        "PyTorch": lambda x, out: torch.sum(x, 0, out=out),
        "PyTorch, no `out`": lambda x, out: torch.sum(x),
    }


def scans():
    plan = algorithms.make_inclusive_scan(F4)
    return {
        "plan": lambda x, out: plan(x, out=out),
        "function": lambda x, out: algorithms.inclusive_scan(x),
        "cuda.compute": with_scratch(compute.make_inclusive_scan, init_value=None),
        "CuPy": lambda x, out: x.cumsum(out=out),
        "PyTorch": lambda x, out: torch.cumsum(x, 0, out=out),
        "PyTorch, no `out`": lambda x, out: torch.cumsum(x, 0),
    }


def sums():
    plan, x = algorithms.make_transform(operator.add, F4, F4), cupy.empty(N, F4)
    run = compute.make_binary_transform(d_in1=x, d_in2=x, d_out=x, op=PLUS)
    return {
        "plan": lambda x, y, out: plan(x, y, out=out),
        "function": lambda x, y, out: algorithms.transform(operator.add, x, y),
        "cuda.compute": lambda x, y, out: run(d_in1=x, d_in2=y, d_out=out, op=PLUS, num_items=N),
        "CuPy": lambda x, y, out: cupy.add(x, y, out=out),
        "PyTorch": lambda x, y, out: torch.add(x, y, out=out),
        "PyTorch, no `out`": lambda x, y, out: torch.add(x, y),
    }


CASES = {  # with the number of inputs, the result's shape, and the right result
    "reduce": (reductions, 1, (), cupy.sum),
    "inclusive scan": (scans, 1, N, cupy.cumsum),
    "transform, a + b": (sums, 2, N, cupy.add),
}


def each_call(call, calls):
    def run():
        for arrays in calls:
            call(*arrays)

    return run


def measure(make, inputs, shape, expected):
    random, found = cupy.random.default_rng(0), make()
    calls = [
        [*(random.random(N, F4) for _ in range(inputs)), cupy.empty(shape, F4)]
        for _ in range(CALLS)
    ]
    tensors = [list(map(torch.from_dlpack, arrays)) for arrays in calls]
    uneven = [[a[: N - n] if a.ndim else a for a in arrays] for n, arrays in enumerate(calls)]
    contenders = {
        "a plan, CuPy arrays": (found["plan"], calls),
        "a plan, tensors": (found["plan"], tensors),
        f"a plan, CuPy arrays of {CALLS} sizes": (found["plan"], uneven),
        **{peer: (found[peer], tensors if peer == "PyTorch" else calls) for peer in PEERS},
        "our function, CuPy arrays, no `out`": (found["function"], calls),
        "our function, tensors, no `out`": (found["function"], tensors),
        "PyTorch, no `out`": (found["PyTorch, no `out`"], tensors),
    }
    times = microseconds({name: each_call(*each) for name, each in contenders.items()})
    for name, (call, given) in contenders.items():
        for arrays, (*sources, out) in list(zip(given, uneven if given is uneven else calls))[::20]:
            out.fill(-1)
            result = call(*arrays)
            result = out if name == "cuda.compute" else cupy.from_dlpack(result)
            assert cupy.allclose(result, expected(*sources), 1e-4), f"{name} gives a wrong result"
    return times


def table():
    columns = [measure(*case) for case in CASES.values()]
    rows = [(name, *(f"{times[name]:.1f}" for times in columns)) for name in columns[0]]

    def ratios(ours, peers):
        for times in columns:
            slower = max(us for name, us in times.items() if name.startswith(ours))
            yield f"{slower / min(times[peer] for peer in peers):.2f}"

    rows.append(("the slower plan / the fastest peer", *ratios("a plan", PEERS)))
    rows.append(("the slower function / PyTorch", *ratios("our function", ["PyTorch, no `out`"])))
    return markdown(("µs for a call", *CASES), rows)
