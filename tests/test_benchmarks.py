"""The benchmarks' kernels, at sizes that suit a test."""

import numpy as np
import pytest

import numba_addrspace as nas
from benchmarks import pipelines
from benchmarks.workloads import WORKLOADS
from tests.corpus import Case
from tests.support import launches
from tests.tiers import covering

SIZES = {"heat": 3, "gemm": 256, "block_sort": 3, "saxpy": 1024, "tiled_matmul": 48}


@covering(most=2)
@launches
@pytest.mark.parametrize("make", WORKLOADS)
@pytest.mark.parametrize("options", [{}, {"wraparound": False, "int32": True}], ids=["", "options"])
def test_workload_matches_numpy(make, options):
    work = make(np.random.default_rng(0), SIZES[make.__name__])
    out = np.full(work.expected.shape, -1, work.inputs[0].dtype)
    args, expected = (*work.inputs, out, *work.scalars), {len(work.inputs): work.expected}
    rtol = 2e-5 if out.dtype.kind == "f" else 0
    Case(work.kernel, (work.grid, work.block), args, expected, rtol).check(nas.jit(**options))


@launches
def test_the_pipeline_matches_numpy():
    tiles = np.random.default_rng(0).integers(256, size=(9, 1024), dtype=np.uint32)
    totals = np.zeros(2 * pipelines.THREADS, np.uint32)
    pipelines.pipeline(None, 1024)[2, pipelines.THREADS](tiles, totals)
    assert totals.sum(dtype=np.uint32) == pipelines.scramble(tiles).sum(dtype=np.uint32)
