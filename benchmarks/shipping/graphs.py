"""Twenty small calls, one by one and as a graph. Each time is up to the end of the last."""

import functools
import operator
import time

import cupy
import numpy as np

import numba_addrspace as nas
from benchmarks.timing import in_turn
from numba_addrspace import algorithms

N, CALLS, REPEATS, ROUNDS = 1024, 20, 50, 21

bind = functools.partial
# A function, its plan, and what NumPy says. Each takes one array, and gives N elements or else one.
ALGORITHMS = [
    (algorithms.inclusive_scan, lambda: algorithms.make_inclusive_scan("i8"), np.cumsum),
    (
        bind(algorithms.transform, operator.neg),
        lambda: algorithms.make_transform(operator.neg, "i8"),
        np.negative,
    ),
    (
        algorithms.exclusive_scan,
        lambda: algorithms.make_exclusive_scan("i8"),
        lambda x: np.cumsum(x) - x,
    ),
    (
        bind(algorithms.histogram_even, bins=N, range=(-N, N)),
        lambda: algorithms.make_histogram_even("i8", N, (-N, N)),
        lambda x: np.histogram(x, N, (-N, N))[0],
    ),
    (algorithms.reduce, lambda: algorithms.make_reduce("i8"), np.sum),
]


def calls(chain):
    """Return the input, and calls of which each `chain` in a row feed one another."""
    first, listed = cupy.empty(N, "i8"), []
    for n in range(CALLS):
        kinds = ALGORITHMS if chain <= len(ALGORITHMS) else ALGORITHMS[:3]
        function, make, expected = kinds[n % len(kinds)]
        x = listed[-1][-1] if n % chain else first
        listed.append(
            (function, make(), expected, x, cupy.empty(() if expected is np.sum else N, "i8"))
        )
    return first, listed


def check(run, first, listed, seed):
    first.set(np.random.default_rng(seed).integers(-9, 9, N))
    run()
    for *_, expected, x, out in listed:
        np.testing.assert_array_equal(out.get(), expected(x.get()))


def measure(chain):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        first, listed = calls(chain)

        def functions():
            for function, _, _, x, out in listed:
                function(x, out=out)

        def plans():
            for _, plan, _, x, out in listed:
                plan(x, out=out)

        with nas.Context(stream, "graph") as graph:
            plans()

        def microseconds(run):
            start = time.perf_counter()
            for _ in range(REPEATS):
                run()
                stream.synchronize()
            return (time.perf_counter() - start) / REPEATS * 1e6

        runs = functions, plans, graph.replay
        times = in_turn(runs, microseconds, ROUNDS)
        for seed, run in enumerate(runs):
            check(run, first, listed, seed)
    return times


def main():
    print(
        "| µs for 20 calls | functions | plans | `replay()` | of the functions' | of the plans' |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for name, chain in {"independent": 1, "four chains of five": 5, "one chain": CALLS}.items():
        functions, plans, graph = measure(chain)
        shares = f"{graph / functions:.2f} | {graph / plans:.2f}"
        print(f"| {name} | {functions:.0f} | {plans:.0f} | {graph:.1f} | {shares} |")
