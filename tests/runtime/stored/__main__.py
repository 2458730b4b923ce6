"""Write the fixtures of the newest version to a new directory."""

import pickle
import sys
from pathlib import Path

import numpy as np
from numba import cuda

import numba_addrspace as nas
from benchmarks.shipping.catalogue import CASES
from numba_addrspace import algorithms
from numba_addrspace.compiler.target import targeting
from numba_addrspace.runtime.format import container

directory = Path(sys.argv[1])
directory.mkdir(parents=True)
for name, case in CASES.items():
    blob = nas.serialize(case.make(cc=(9, 0)))
    if container.version_of(memoryview(blob)) == container.VERSION:
        (directory / f"{name}.blob").write_bytes(blob)
(directory / "fill.pickle").write_bytes(pickle.dumps(CASES["fill"].make(cc=(9, 0))))

with targeting((9, 0)), nas.emulate(), nas.record(directory / "launches.jsonl", data=True):
    x, table, scale = cuda.to_device(np.arange(5, dtype="i4")), cuda.to_device(np.ones(5)), 0.5
    inputs = x, algorithms.counting(5), 3
    algorithms.reduce(algorithms.mapped(lambda v, i, n: (v + n) * table[i] * scale, *inputs))
