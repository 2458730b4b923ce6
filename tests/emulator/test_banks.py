"""Bank conflicts. `python -m tests.emulator.test_banks NAME` runs a case on the GPU."""

import csv
import sys

import numpy as np
import pytest
from numba import cuda, float32

import numba_addrspace as nas
from tests.support import python, tool


def transpose(padding):
    def kernel(a, out):
        tile = cuda.shared.array((32, 32 + padding), float32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        left, top = 32 * cuda.blockIdx.x, 32 * cuda.blockIdx.y
        for row in range(y, 32, cuda.blockDim.y):
            tile[row, x] = a[top + row, left + x]
        cuda.syncthreads()
        for row in range(y, 32, cuda.blockDim.y):
            out[left + row, top + x] = tile[x, row]

    a = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    out = np.zeros_like(a)
    nas.jit(kernel)[(2, 2), (32, 8)](a, out)
    np.testing.assert_array_equal(out, a.T)


def gather(dtype, indices):
    def kernel(indices, out):
        tile, t = cuda.shared.array(1024, dtype), cuda.threadIdx.x
        for i in range(t, 1024, cuda.blockDim.x):
            tile[i] = indices[t]
        cuda.syncthreads()
        if indices[t] >= 0:
            out[t] = tile[indices[t]]

    nas.jit(kernel)[1, 32](indices, np.zeros(32, dtype))


LANES = np.arange(32)
# The launch, and the conflicts among its loads. Its stores have none.
CASES = {
    "unpadded": (lambda: transpose(0), 128 * 31),
    "padded": (lambda: transpose(1), 0),
    "broadcast": (lambda: gather(np.float32, 0 * LANES), 0),
    "stride-2": (lambda: gather(np.float32, 2 * LANES), 1),
    "two-words-for-all": (lambda: gather(np.float32, 32 * (LANES % 2)), 1),
    "five-lanes": (lambda: gather(np.float32, np.where(LANES < 5, 32 * LANES, -1)), 4),
    "bytes": (lambda: gather(np.int8, LANES), 0),
    "bytes-stride-32": (lambda: gather(np.int8, 32 * LANES), 7),
    "doubles": (lambda: gather(np.float64, LANES), 0),
    "doubles-stride-2": (lambda: gather(np.float64, 2 * LANES), 2),
}


def conflicts(report, op):
    return sum(line.conflicts for line in report.lines if line.op == op)


@pytest.mark.parametrize("name", CASES)
def test_conflicts(name):
    launch, expected = CASES[name]
    with nas.emulate() as run:
        launch()
    assert (conflicts(run.report(), "load"), conflicts(run.report(), "store")) == (expected, 0)


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_nsight_compute_agrees(name):
    metrics = {
        op: f"l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{op}.sum" for op in ("ld", "st")
    }
    profiler = [
        tool("ncu"),
        "--clock-control=none",
        "--csv",
        f"--metrics={','.join(metrics.values())}",
    ]
    result = python("-m", __name__, name, under=profiler)
    rows = csv.DictReader(line for line in result.stdout.splitlines() if line.startswith('"'))
    counted = {row["Metric Name"]: int(row["Metric Value"].replace(",", "")) for row in rows}
    assert counted == {metrics["ld"]: CASES[name][1], metrics["st"]: 0}, result.stdout


def test_the_report_is_by_line_and_adds_up_launches():
    with nas.emulate(checks=False) as run:
        assert str(run.report()) == "No shared memory was accessed."
        transpose(0)
        transpose(0)
    store, load = run.report().lines
    first = transpose.__code__.co_firstlineno
    assert store == (__file__, first + 6, "store", 256, 0, 1)
    assert load == (__file__, first + 9, "load", 256, 256 * 31, 32)
    assert run.report().conflicts == load.conflicts
    *_, row = str(run.report()).splitlines()
    assert row.split()[:5] == [f"test_banks.py:{load.line}", "load", "256", "7936", "32"]
    assert row.endswith("= tile[x, row]")


def test_lanes_make_one_request_only_in_the_same_iteration_and_call():
    @cuda.jit(device=True)
    def put(tile, t):
        tile[t, 0] = t

    @nas.jit
    def kernel():
        tile, t = cuda.shared.array((32, 32), float32), cuda.threadIdx.x
        for i in range(32):
            if i == t:
                tile[t, 1] = i
        for _ in range(2):
            for i in range(5 * t):  # the lanes leave at different times, and meet again below
                tile[t, t] = i
            tile[t, 2] = t
        if t < 8:
            put(tile, t)
        else:
            put(tile, t)

    with nas.emulate() as run:
        kernel[1, 32]()
    counts = [(line.requests, line.conflicts) for line in run.report().lines]
    assert counts == [(2, 7 + 23), (32, 0), (2 * 5 * 31, 0), (2, 2 * 31)]


@pytest.mark.parametrize("rounds", [1, 40_000])
def test_lanes_that_drift_apart_still_make_one_request(rounds):
    @nas.jit
    def kernel(rounds, delay):
        tile, t = cuda.shared.array((64, 32), float32), cuda.threadIdx.x
        for _ in range(100 * t):
            pass
        for i in range(rounds):
            for _ in range(delay * (t % 2) * (i % 16 == 0)):
                pass
            tile[t, 0] = i

    with nas.emulate() as run:
        kernel[1, 64](rounds, 2)
    assert run.report().lines[0][3:] == (2 * rounds, 2 * rounds * 31, 32)


if __name__ == "__main__":
    CASES[sys.argv[1]][0]()
