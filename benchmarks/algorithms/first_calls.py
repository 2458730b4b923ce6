"""The seconds that an algorithm's first call takes, in a new process that has started CUDA."""

import functools
import operator
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

N = 4096


def above(threshold):
    return lambda v: v > threshold


# Each takes our `algorithms` and the arrays, so that a release need only have what is asked for.
OURS = {
    "reduce": lambda f, a: f.reduce(a.x),
    "segmented_reduce": lambda f, a: f.segmented_reduce(a.x, a.ends),
    "scan": lambda f, a: f.exclusive_scan(a.x),
    "transform": lambda f, a: f.transform(operator.add, a.x, a.y),
    "histogram": lambda f, a: f.histogram_even(a.x, 256, (0, 256)),
    "select": lambda f, a: f.select(a.x, lambda v: v > 1),
    "three_way_partition": lambda f, a: f.three_way_partition(a.x, lambda v: v > 1, abs),
    "unique_by_key": lambda f, a: f.unique_by_key(a.x, a.z),
    "radix_sort": lambda f, a: f.radix_sort(a.x),
    "merge_sort": lambda f, a: f.merge_sort(a.x),
    "segmented_sort": lambda f, a: f.segmented_sort(a.x, a.ends),
    "lower_bound": lambda f, a: f.lower_bound(a.x, a.y),
    "copy": lambda f, a: f.copy(a.y, a.x),
    "matmul": lambda f, a: f.matmul(a.square, a.square),
    "another_threshold": lambda f, a: f.select(a.x, above(7)),
    "dot": lambda f, a: f.reduce(f.mapped(operator.mul, a.x, a.y)),
    "argmin": lambda f, a: f.argmin(a.x),
    "argsort": lambda f, a: f.argsort(a.x),
    "top_k": lambda f, a: f.top_k(a.x, 100),
    "reduce_by_key": lambda f, a: f.reduce_by_key(a.x, a.z),
    "run_length_encode": lambda f, a: f.run_length_encode(a.x),
}
BEFORE = {"another_threshold": lambda f, a: f.select(a.x, above(5))}  # untimed

# These take `cuda.compute`, and are those for which its built-in operators do.
THEIRS = {
    "reduce": lambda f, a: f.reduce_into(**a.unary, num_items=N, op=f.OpKind.PLUS, h_init=a.zero),
    "segmented_reduce": lambda f, a: f.segmented_reduce(
        **a.unary, **a.cut, op=f.OpKind.PLUS, h_init=a.zero
    ),
    "scan": lambda f, a: f.exclusive_scan(
        **a.unary, op=f.OpKind.PLUS, init_value=a.zero, num_items=N
    ),
    "transform": lambda f, a: f.binary_transform(
        d_in1=a.x, d_in2=a.y, d_out=a.z, op=f.OpKind.PLUS, num_items=N
    ),
    "histogram": lambda f, a: f.histogram_even(
        d_samples=a.x, d_histogram=a.y, num_output_levels=257, num_samples=N, **a.levels
    ),
    "unique_by_key": lambda f, a: f.unique_by_key(
        **a.keys, d_in_items=a.z, d_out_items=a.w, d_out_num_selected=a.wide, op=f.OpKind.EQUAL_TO
    ),
    "radix_sort": lambda f, a: f.radix_sort(**a.keys, order=f.SortOrder.ASCENDING),
    "merge_sort": lambda f, a: f.merge_sort(**a.keys, op=f.OpKind.LESS),
    "segmented_sort": lambda f, a: f.segmented_sort(**a.keys, **a.cut, order=f.SortOrder.ASCENDING),
    "lower_bound": lambda f, a: f.lower_bound(
        d_data=a.x, num_items=N, d_values=a.y, num_values=N, d_out=a.wide
    ),
}


def _seconds(name, contender):
    import cupy
    import numpy as np

    a = SimpleNamespace(**{name: cupy.zeros(N, "u4") for name in "xyzw"}, zero=np.zeros(1, "u4"))
    a.wide, a.ends, a.square = cupy.zeros(N, "u8"), cupy.array([0, N]), cupy.zeros((64, 64), "f4")
    a.unary = {"d_in": a.x, "d_out": a.y}
    a.keys = {"d_in_keys": a.x, "d_out_keys": a.y, "num_items": N}
    a.cut = {"num_segments": 1, "start_offsets_in": a.ends[:1], "end_offsets_in": a.ends[1:]}
    a.levels = {"lower_level": np.uint32(0), "upper_level": np.uint32(256)}
    if contender == "cuda.compute":
        import cuda.compute as library
    else:
        from numba_addrspace import algorithms as library

        BEFORE.get(name, lambda f, a: None)(library, a)
    call = (THEIRS if contender == "cuda.compute" else OURS)[name]
    cupy.cuda.Device().synchronize()
    start = time.perf_counter()
    call(library, a)
    cupy.cuda.Device().synchronize()
    return time.perf_counter() - start


def _each_way(name, is_quick):
    """Each process finds all caches empty, but for what an earlier one here has left in ours."""
    contenders = ["ours", "cached", *["cuda.compute"] * (name in THEIRS)]
    seconds = {}
    with tempfile.TemporaryDirectory() as cache:
        caches = dict.fromkeys(["XDG_CACHE_HOME", "NUMBA_ADDRSPACE_CACHE_DIR"], cache)
        caches |= {"CUDA_CACHE_DISABLE": "1"}
        for contender in contenders[:1] if is_quick else contenders:
            command = [sys.executable, "-m", __name__, name, contender]
            options = {"env": os.environ | caches, "stderr": subprocess.PIPE, "timeout": 90}
            try:
                seconds[contender] = float(subprocess.check_output(command, **options))
            except subprocess.SubprocessError as error:
                reason = (error.stderr or b"").decode().strip().splitlines() or [error]
                failure = {"errors": [f"{contender}: {reason[-1]}"]}
                return failure | {"s": seconds} if seconds else failure
    return {"s": seconds, "errors": []}


def measure(names, is_quick):
    """Yield each one's figures. Half of the cores stay idle, so that none slows another."""
    with ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) // 2, 1)) as pool:
        yield from pool.map(functools.partial(_each_way, is_quick=is_quick), names)


if __name__ == "__main__":
    print(_seconds(*sys.argv[1:]))
