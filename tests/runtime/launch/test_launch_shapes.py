"""Kernels that take only some grids and blocks: those with clusters, or with register budgets."""

import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from numba_addrspace.compiler import target
from numba_addrspace.runtime.backend.functions import LoadedFunction
from tests.algorithms.support import fetched
from tests.runtime.launch.tiny_plans import WARM
from tests.runtime.test_loaded import reloaded
from tests.support import launches

REFUSALS = ValueError, nas.EmulationError


@pytest.fixture(autouse=True)
def is_hopper():
    if target.usable() != (9, 0):
        pytest.skip("needs sm_90")


@nas.jit(cluster=2)
def tell_grid(out):
    if cuda.grid(1) == 0:
        out[0] = cuda.gridDim.x


@launches
def test_a_grid_is_of_whole_clusters():
    out = cuda.device_array(1, np.int32)
    for tasks, blocks in (1, 2), (64, 2), (65, 4), (129, 6):
        tell_grid.forall(tasks, 32)(out)
        assert fetched(out) == blocks
    for kernel in tell_grid, reloaded(tell_grid):
        for _ in range(WARM + 1):
            kernel[2, 32](out)
        with pytest.raises(REFUSALS, match=r"it has cluster=2, so .* a multiple of .*, not 3"):
            kernel[3, 32](out)


@nas.jit(launch_bounds=(384, 1))
def with_budgets(out):
    if nas.warpgroup.index() == 0:
        nas.warpgroup.registers(40)
    else:
        nas.warpgroup.registers(200, groups=2)
        out[cuda.threadIdx.x] = 1


@launches
def test_a_kernel_with_budgets_takes_only_the_block_of_its_bounds():
    out = cuda.device_array(384, np.int32)
    with_budgets[1, 384](out)
    for kernel in with_budgets, reloaded(with_budgets):
        for _ in range(WARM + 1):
            kernel[1, 384](out)
        with pytest.raises(REFUSALS, match="just the 384 threads of its launch_bounds, not 256"):
            kernel[1, 256](out)


@pytest.mark.gpu
def test_a_cluster_that_does_not_fit_is_refused(monkeypatch):
    """No cluster that compiles is too large for a whole H100, though one is for a part of it."""
    monkeypatch.setattr(LoadedFunction, "resident_clusters", lambda *_: 0)
    with pytest.raises(ValueError, match="no room for a cluster of 2 blocks, each with 64 threads"):
        nas.jit(cluster=2)(lambda out: None)[2, 64](cuda.device_array(1))
