"""stumpy's `gpu_stump`, unedited, under `python` and under `numba-addrspace run`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.algorithms.results import markdown

PROGRAM = """
import statistics, sys, time
import numpy as np

vars(np).setdefault("row_stack", np.vstack)  # stock cannot compile on NumPy 2.5 without it
import stumpy

series, times = np.random.default_rng(0).normal(size=8192).cumsum(), []
for _ in range(6):  # the first compiles stumpy's functions for the CPU
    start = time.perf_counter()
    profile = stumpy.gpu_stump(series, 50)
    times.append(time.perf_counter() - start)
np.save(sys.argv[1], profile.astype(float))
print(statistics.median(times[1:]))
"""


def table():
    with tempfile.TemporaryDirectory() as folder:
        (program := Path(folder, "profile_a_series.py")).write_text(PROGRAM)
        results = [Path(folder, f"{name}.npy") for name in ("stock", "typed")]
        stock, typed = (
            float(subprocess.check_output([sys.executable, *way, program, out]))
            for way, out in zip([[], ["-m", "numba_addrspace", "run"]], results)
        )
        assert np.array_equal(*map(np.load, results))
    row = f"{stock:.3f}", f"{typed:.3f}", f"{stock / typed:.1f}"
    return markdown(
        ("`gpu_stump`", "stock, s", "under `run`, s", "stock / ours"), [("8,192 points", *row)]
    )
