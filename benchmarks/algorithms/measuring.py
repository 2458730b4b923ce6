"""Checking and timing one row. To tune one, with no peers:

from benchmarks.algorithms.measuring import case_of, is_right, time_ours

case = case_of("sizes/reduce/2^20")
print(is_right(case, case.ours), time_ours(case))
"""

import gc
import math
import statistics
from importlib.metadata import version
from pathlib import Path

import cupy
import torch

import numba_addrspace
from benchmarks.algorithms import cases, cub
from benchmarks.algorithms.data import Deferred, floats, ordered, segments, tensor
from benchmarks.algorithms.results import OURS
from benchmarks.algorithms.rows import ROWS
from benchmarks.timing import in_turn
from numba_addrspace.compiler.dispatch import launches

ROUNDS = 7
BATCH_US = 1000  # between two events, so that the cost of recording them is lost in it
HOPELESS, HOPELESS_US = 3, 1000  # a peer over both, times the fastest and us, is timed only once
SETTLING = 3  # calls, after which ours has its binder


def case_of(key):
    torch.manual_seed(0)
    return ROWS[key].make()


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple) else (results,)


def is_right(case, run, expected=None):
    for array in case.outputs:
        tensor(array).fill_(-1)
    results = run()
    results = case.outputs if results is None else as_tuple(results)
    found = as_tuple(case.read(*map(ordered, results)))
    expected = expected or as_tuple(case.expected())

    def agree(a, b):
        if a.shape != b.shape:
            return False
        if case.tolerance and b.is_floating_point():
            return torch.allclose(a.to(b.dtype), b, case.tolerance, case.tolerance)
        return bool((a == b).all())

    return len(found) == len(expected) and all(map(agree, found, expected))


def batch_us(run, calls, leading=1):
    """Return the time of a call among others: the host's or the GPU's, whichever is longer."""
    start, end = cupy.cuda.Event(), cupy.cuda.Event()
    gc.disable()
    try:
        for _ in range(leading):
            run()
        start.record()
        for _ in range(calls):
            run()
        end.record()
        end.synchronize()
    finally:
        gc.enable()
    return 1000 * cupy.cuda.get_elapsed_time(start, end) / calls


def timer(run):
    calls = math.ceil(BATCH_US / max(batch_us(run, 2), 5))
    return lambda: batch_us(run, calls)


def time_ours(case, rounds=ROUNDS):
    """Return the median microseconds of our call, in a case or in the row of that name."""
    case = case_of(case) if isinstance(case, str) else case
    batch_us(case.ours, SETTLING)
    time = timer(case.ours)
    return statistics.median(time() for _ in range(rounds))


def scratch_bytes(run):
    with launches.using(calls=(calls := [])):
        run()
    return sum(made.view.nbytes for call in calls for made in call.made if made.array is None)


def measure(key, rounds=ROUNDS):
    """Return each contender's microseconds, and what went wrong. A peer that fails is left out."""
    case = case_of(key)
    expected, runs, errors = as_tuple(case.expected()), {}, []
    if not is_right(case, case.ours, expected):
        return {"errors": ["ours gives a wrong result"]}
    for name, run in case.peers.items():
        try:
            run = run() if isinstance(run, Deferred) else run
            if is_right(case, run, expected):
                runs[name] = run
            else:
                errors.append(f"{name} gives a wrong result")
        except Exception as error:
            errors.append(f"{name}: {error!r}")

    times = {name: batch_us(run, 1, leading=0) for name, run in runs.items()}
    limit = max(HOPELESS * min(times.values(), default=0), HOPELESS_US)
    batch_us(case.ours, SETTLING)
    rivals = {OURS: case.ours} | {name: run for name, run in runs.items() if times[name] < limit}
    times |= zip(rivals, in_turn(list(map(timer, rivals.values())), lambda time: time(), rounds))
    if not is_right(case, case.ours, expected):
        return {"errors": [*errors, "ours gives a wrong result once it has been repeated"]}

    found = {"us": times, "errors": errors}
    if key.startswith("large/"):
        theirs = getattr(runs.get("CUB"), "scratch_bytes", 0)
        found |= {"scratch": [scratch_bytes(case.ours), theirs], "input": case.input_bytes}
    return found


def warm(key):
    """Leave in the disk caches what we and CuPy compile for a row."""
    case = case_of(key)
    case.ours()
    if run := case.peers.get("CuPy"):
        run()


def prepare(keys):
    """Build what the peers keep only in memory, and return the names of all that is measured."""
    for itemsize in {ROWS[k].options.get("itemsize", 4) for k in keys if "segmented_reduce" in k}:
        try:
            cases.by_cuda_compute(floats(64, itemsize), segments(64, 16), floats(4, itemsize))
        except Exception:  # each row that needs it will report that
            break
    peers = f"cuda.compute {version('cuda-cccl')}, CuPy {cupy.__version__}"
    peers = f"CUB {cub.release()}, {peers}, PyTorch {torch.__version__}"
    return f"{torch.cuda.get_device_name()}, {peers}", str(Path(numba_addrspace.__file__).parent)


def total_bytes():
    return torch.cuda.mem_get_info()[1]


def release():
    """Give back the last row's memory. This raises if a kernel has broken the context."""
    torch.cuda.synchronize()
    cupy.get_default_memory_pool().free_all_blocks()
    torch.cuda.empty_cache()
