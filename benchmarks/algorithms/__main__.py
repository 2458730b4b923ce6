"""`python -m benchmarks.algorithms` prints the algorithms' tables for docs/performance.md.

It leaves every contender's times, and the plot, in build/.
"""

import json
import sys
from importlib.metadata import version

from numba import cuda

if not cuda.is_available():
    sys.exit("The benchmarks need an NVIDIA GPU and its driver.")

import cupy
import torch

from benchmarks.algorithms import cub, host, results
from benchmarks.algorithms.cases import ROWS
from benchmarks.algorithms.measuring import measure

found = {"card": cuda.get_current_device().name, "rows": {}, "host": host.measure()}
for name, (target, make_case) in ROWS.items():
    found["rows"][name] = row = {"target": target}
    for column, (power, itemsize) in results.COLUMNS.items():
        row[column] = measure(make_case(1 << power, itemsize))
        cupy.get_default_memory_pool().free_all_blocks()
        torch.cuda.empty_cache()

peers = f"cuda.compute {version('cuda-cccl')}, CuPy {cupy.__version__}, PyTorch {torch.__version__}"
print(f"{found['card']}, CUB {cub.release()}, {peers}", *results.tables(found), sep="\n\n")
(cub.BUILD / "algorithms.json").write_text(json.dumps(found))
results.plot(found, cub.BUILD / "algorithms.png")
