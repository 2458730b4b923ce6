"""Sectors of global memory. `python -m tests.emulator.test_sectors NAME` runs a case on the GPU."""

import csv
import sys

import numpy as np
import pytest
from numba import cuda, float32

import numba_addrspace as nas
from numba_addrspace.compiler.dispatch import launches
from tests.support import python, tool

# The dtype, the index that thread `i` of 128 reads, and the sectors of each warp's request.
PATTERNS = {
    "coalesced": (np.float32, lambda i: i, 4),
    "shifted": (np.float32, lambda i: i + 1, 5),
    "stride-2": (np.float32, lambda i: 2 * i, 8),
    "column": (np.float32, lambda i: 64 * i, 32),
    "broadcast": (np.float32, lambda i: i // 32, 1),
    "permuted": (np.float32, lambda i: i & -32 | 13 * i & 31, 4),
    "doubles": (np.float64, lambda i: i, 8),
    "bytes": (np.uint8, lambda i: i, 1),
}


def gather(name):
    dtype, index, _ = PATTERNS[name]
    place = cuda.jit(device=True)(index)

    @nas.jit
    def kernel(a, out):
        out[cuda.grid(1)] = a[place(cuda.grid(1))]

    a = np.arange(8192).astype(dtype)
    out = cuda.device_array(128, dtype)
    kernel[2, 64](cuda.to_device(a), out)
    np.testing.assert_array_equal(out.copy_to_host(), a[index(np.arange(128))])


def emulated(name):
    with nas.emulate():
        gather(name)
        return {each.op: each for each in launches.current().emulator.counts()}


@pytest.mark.parametrize("name", PATTERNS)
def test_sectors(name):
    dtype, index, sectors = PATTERNS[name]
    load, size = emulated(name)["load"], np.dtype(dtype).itemsize
    assert (load.array, load.requests, load.transactions) == ("a", 4, 4 * sectors)
    assert load.fewest == 4 * (1 if name == "broadcast" else size)
    assert load.worst == tuple(size * index(np.arange(32)))


@pytest.mark.gpu
@pytest.mark.parametrize("name", PATTERNS)
def test_nsight_compute_agrees(name):
    ours = {
        f"l1tex__t_{unit}_pipe_lsu_mem_global_op_{spelled}.sum": getattr(counts, field)
        for (op, counts) in emulated(name).items()
        for spelled in [{"load": "ld", "store": "st"}[op]]
        for unit, field in [("requests", "requests"), ("sectors", "transactions")]
    }
    profiler = [tool("ncu"), "--clock-control=none", "--csv", f"--metrics={','.join(ours)}"]
    result = python("-m", __name__, name, under=profiler)
    rows = csv.DictReader(line for line in result.stdout.splitlines() if line.startswith('"'))
    assert {row["Metric Name"]: int(row["Metric Value"]) for row in rows} == ours, result.stdout


def test_a_warp_makes_one_request_though_other_blocks_run_between_its_lanes():
    @nas.jit
    def kernel(a, counter):
        for k in range(8):
            cuda.atomic.add(counter, 0, 1)
            a[k, cuda.grid(1)] = k
            cuda.syncthreads()

    for seed in range(3):
        with nas.emulate(seed=seed):
            kernel[6, 64](np.zeros((8, 384), np.float32), np.zeros(1))
            counts = {each.op: each[6:8] for each in launches.current().emulator.counts()}
        assert counts == {"atomic": (96, 96), "store": (96, 4 * 96)}


def test_an_asynchronous_copy_is_a_request_to_each_space():
    @nas.jit
    def kernel(a):
        tile, t = nas.shared.array(64, float32), cuda.threadIdx.x
        nas.load_async(tile, 2 * t, a, t)
        nas.block.wait()

    with nas.emulate() as run:
        kernel[1, 32](np.zeros(32, np.float32))
    assert [line.sectors for line in run.report().global_lines] == [4]
    assert run.report().conflicts == 1


if __name__ == "__main__":
    gather(sys.argv[1])
