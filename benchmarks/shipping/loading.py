"""How long a new process takes to load a blob and get its first result."""

import json
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numba_addrspace as nas
from benchmarks.shipping.catalogue import CASES

REPEATS, AT_A_TIME = 3, 3


def write(path):
    path.write_bytes(nas.serialize(CASES[path.stem].make()))


def load_afresh(path):
    command = [sys.executable, "-m", "benchmarks.shipping.bare", path]
    return json.loads(subprocess.check_output(command))[path.stem]


def main():
    print("| | blob, KiB | load, ms | load and first call, ms |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{name}.blob") for name in CASES]
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            list(pool.map(write, paths))
        with ThreadPoolExecutor(AT_A_TIME) as pool:
            times = list(pool.map(load_afresh, paths * REPEATS))
        for n, path in enumerate(paths):
            own = times[n :: len(paths)]
            load, both = statistics.median(t[0] for t in own), statistics.median(map(sum, own))
            print(f"| `{path.stem}` | {path.stat().st_size >> 10} | {load:.1f} | {both:.1f} |")
