"""Checking and timing one case."""

import cupy

from benchmarks.algorithms.results import OURS
from benchmarks.timing import in_turn
from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.inspection import median_ms

ROUNDS, REPEATS = 3, 15
HOPELESS = 3  # times the fastest peer's time, past which a peer is timed only once


def is_right(case, run):
    for array in case.outputs:
        array.fill(1 if array.dtype.kind == "u" else -1)
    results = run()
    results = case.outputs if results is None else results
    results = results if isinstance(results, tuple) else [results]
    return case.check(*map(cupy.from_dlpack, results))


def scratch_bytes(run):
    with launches.using(calls=(calls := [])):
        run()
    return sum(made.view.nbytes for call in calls for made in call.made if made.array is None)


def measure(case):
    """Return each contender's milliseconds, and the scratch bytes of ours and of CUB's."""
    for name, run in case.runs.items():
        assert is_right(case, run), f"{name} gives a wrong result"
    times = {name: median_ms(run, 1) for name, run in case.runs.items()}
    limit = HOPELESS * min(ms for name, ms in times.items() if name != OURS)
    rivals = [name for name, ms in times.items() if name == OURS or ms < max(limit, 0.1)]
    runs = [case.runs[name] for name in rivals]
    times |= zip(rivals, in_turn(runs, lambda run: median_ms(run, REPEATS), ROUNDS))
    assert is_right(case, case.runs[OURS]), "a call that has been repeated gives a wrong result"
    scratch = scratch_bytes(case.runs[OURS]), getattr(case.runs.get("CUB"), "scratch_bytes", 0)
    return {"ms": times, "scratch": scratch, "input": case.input_bytes}
