import contextlib
import pickle
import sys
from pathlib import Path

import numpy as np
from numba import cuda

import numba_addrspace as nas
from benchmarks.shipping.catalogue import CASES
from tests.cli.test_repro import overrunning
from tests.runtime import test_loaded

directory = Path(sys.argv[1])
(directory / "kernels").mkdir(parents=True)
for name, case in CASES.items():
    made = case.make(cc=[(8, 0), (9, 0)] if name == "fill" else (9, 0))
    (directory / f"{name}.blob").write_bytes(nas.serialize(made))
for name in "scale", "spread", "refuse", "reverse", "rotate":
    (directory / "kernels" / f"{name}.blob").write_bytes(test_loaded.stored_now(name))

fill, kernel = CASES["fill"].make(cc=(9, 0)), CASES["kernel"].make(cc=(9, 0))
(directory / "fill.pickle").write_bytes(pickle.dumps(fill))

log = directory / "launches.jsonl"
with nas.emulate():
    with nas.record(log, data=True):
        fill(*CASES["fill"].on_device(), 1.5)
        CASES["kernel"].call(kernel, *CASES["kernel"].on_device())
    with nas.record(log):
        points, *others = test_loaded.spread_arguments()
        test_loaded.spread[1, 1](cuda.In(points), *others)
        with nas.Context(7, "graph"):
            fill(*CASES["fill"].on_device(), 2)
        nas.jit(lambda x: None)[1, 1](np.broadcast_to(np.zeros(1), 1))
        nas.jit(lambda record: None)[1, 1](points[0])
    with nas.record(log):
        for size in 4, 3:  # two builds of one code
            with contextlib.suppress(nas.EmulationError):
                overrunning(size)[1, 1](np.ones(2))
