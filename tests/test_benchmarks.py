"""The benchmarks' kernels, at sizes that suit a test."""

import numpy as np
import pytest

import numba_addrspace as nas
from benchmarks import pipelines
from benchmarks.algorithms import results, rows
from benchmarks.tensor_cores import table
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


def test_an_algorithm_is_judged_against_its_fastest_peer_and_its_baseline():
    def row(ours, target=None):
        return {"target": target, "us": {"ours": ours, "CUB": 10, "CuPy": 30}, "errors": []}

    baseline, key = {"large/reduce/2^28": row(5)}, "large/reduce/2^28"
    found = {
        key: results.against(baseline, key, row(6)),
        "sizes/reduce/50001": row(20, 0.95),
        "sizes/reduce/2^20": row(5, 0.95),
        "sizes/select,plan/2^20": row(100),
        "sizes/select/2^20": {"target": 0.95, "errors": ["ours gives a wrong result"]},
    }
    assert found.keys() <= rows.ROWS.keys()
    assert list(results.summary(found)) == [
        "large: 1 of 1 missed; minimum 1.67 (reduce/2^28); geometric mean 1.67",
        "sizes: 1 of 2 missed; minimum 0.50 (reduce/50001); geometric mean 1.00 (1.1, missed)",
    ]


def test_a_product_is_judged_against_cublas_and_the_best_of_triton():
    times = {"ours": 200, "cuBLAS": 190, "Triton 1": 300, "Triton 2": 220}
    calls = {"ours": 50, "cuBLAS": 60}
    found = {
        "large/float16/4096^3": {"us": times, "calls": {}, "errors": []},
        "shapes/float32/1024^3": {"us": {"ours": 50, "cuBLAS": 40}, "calls": calls, "errors": []},
        "shapes/float32/4097^3": {"us": {"cuBLAS": 40}, "errors": ["ours gives a wrong result"]},
    }
    assert list(table.markdown(found))[2:] == [
        "| large/float16/4096^3 | 200.0 | 687.2 | cuBLAS | 190.0 | 0.95 | 0.98, missed | 1.10 |  |",
        "| shapes/float32/1024^3 | 50.0 | 42.9 | cuBLAS | 40.0 | 0.80 | 0.7 |  | 1.20 |",
        "| shapes/float32/4097^3 | failed | | | | | | | |",
        "",
        "- shapes/float32: geometric mean 0.80 of 1 rows (0.9, missed)",
        "- shapes/float32/4097^3: ours gives a wrong result",
    ]
