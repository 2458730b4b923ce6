"""`python -m benchmarks.algorithms` prints the algorithms' tables for docs/performance.md.

It leaves every contender's times, and the plot, in build/.
"""

import functools
import json
import sys
from importlib.metadata import version

from numba import cuda

if not cuda.is_available():
    sys.exit("The benchmarks need an NVIDIA GPU and its driver.")

import cupy
import torch

from benchmarks.algorithms import cases, cub, first_calls, results, sorting
from benchmarks.algorithms.measuring import measure


def measured(make_case, *arguments):
    cupy.get_default_memory_pool().free_all_blocks()
    torch.cuda.empty_cache()
    return measure(make_case(*arguments))


found = {"card": cuda.get_current_device().name, "sorting": {}, "rows": {}}
peers = f"cuda.compute {version('cuda-cccl')}, CuPy {cupy.__version__}, PyTorch {torch.__version__}"
show = functools.partial(print, sep="\n\n", end="\n\n", flush=True)
show(f"{found['card']}, CUB {cub.release()}, {peers}")

for name, (target, make_case) in sorting.ROWS.items():
    found["sorting"][name] = {"target": target, **measured(make_case)}
show(results.sorting_table(found["sorting"]))

found["first calls"] = first_calls.measure()
show(results.first_call_table(found["first calls"]))

for name, (target, make_case) in cases.ROWS.items():
    found["rows"][name] = row = {"target": target}
    for column, (power, itemsize) in results.COLUMNS.items():
        row[column] = measured(make_case, 1 << power, itemsize)
show(*results.tables(found))

(cub.BUILD / "algorithms.json").write_text(json.dumps(found))
results.plot(found, cub.BUILD / "algorithms.png")
