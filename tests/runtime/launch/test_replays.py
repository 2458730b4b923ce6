"""Calls that come back often enough to become CUDA graphs."""

import operator
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from cuda.bindings import driver
from numba import cuda

from numba_addrspace import algorithms
from numba_addrspace.runtime.backend import gpu, launch_graphs
from numba_addrspace.runtime.backend.driver_calls import checked
from tests.algorithms.support import assert_same, noise
from tests.runtime.arrays.test_libraries import start_filling

pytestmark = pytest.mark.gpu
X = noise(2_000_000, np.int32)
OFFSETS = np.array([0, 5, 1000, len(X)])
WARM = 2 * launch_graphs.PAYS_OFF


@pytest.fixture
def spy(monkeypatch):
    """The driver, with a record of what graphs ask of it. There is room for two."""
    monkeypatch.setattr(launch_graphs, "MOST_GRAPHS", 2)
    monkeypatch.setattr(gpu.current(), "_graphs", defaultdict(deque))
    monkeypatch.setattr(launch_graphs, "driver", spy := mock.Mock(wraps=driver))
    spy.CUstreamCaptureMode = driver.CUstreamCaptureMode
    return spy


def warm(plan, *inputs, **options):
    for _ in range(WARM):
        plan(*inputs, **options)


CHAINS = {
    "two kernels and scratch": (lambda: algorithms.make_reduce("i4"), np.sum),
    "a memset and a kernel": (lambda: algorithms.make_inclusive_scan("i4"), np.cumsum),
    "much shared memory": (
        lambda: algorithms.make_histogram_even("i4", 20_000, (-100, 100)),
        lambda x: np.histogram(x, 20_000, (-100, 100))[0],
    ),
    "segments": (
        lambda: algorithms.make_segmented_reduce("i4"),
        lambda x: np.add.reduceat(x, OFFSETS[:-1]),
    ),
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_graph_gives_what_its_launches_do(name, cupy, spy):
    make, expected = CHAINS[name]
    plan, x, rest = make(), cupy.asarray(X), [cupy.asarray(OFFSETS)] * (name == "segments")
    warm(plan, x, *rest, out=(out := plan(x, *rest)))
    spy.reset_mock()
    x.set(other := noise(len(X), X.dtype, seed=1))
    assert_same(plan(x, *rest, out=out).get(), expected(other))
    assert spy.cuGraphLaunch.call_count == 1


def test_graphs_are_few_and_to_build_or_destroy_one_waits_for_nothing(cupy, spy):
    plan, x = algorithms.make_transform(operator.neg, "i4"), cupy.zeros(1000, "i4")
    outs = cupy.zeros((5, 1000), "i4")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        cuda.synchronize()
        start_filling(x, stream)
        for out in *outs, outs[0]:  # the first has lost its graph by then, and earns another
            warm(plan, x, out=out)
        assert not stream.done
        assert (outs.get() == -1).all()
    assert (spy.cuGraphInstantiate.call_count, spy.cuGraphExecDestroy.call_count) == (6, 4)


def test_graphs_leave_a_capture_whole(cupy, spy):
    plan, x = algorithms.make_transform(operator.neg, "i4"), cupy.ones(1000, "i4")
    captured, *others = outs = cupy.zeros((4, 1000), "i4")
    stream, aside = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    cuda.synchronize()
    with stream:
        warm(plan, x, out=captured)
        captured.fill(0)
        stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
        plan(x, out=captured)
        with aside:
            for out in others:
                warm(plan, x, out=out)
        graph = stream.end_capture()
    cuda.synchronize()
    assert (outs[:, 0].tolist(), spy.cuGraphExecDestroy.call_count) == ([0, -1, -1, -1], 2)
    graph.launch(stream)
    stream.synchronize()
    assert (captured == -1).all()


def test_threads_share_graphs_while_they_come_and_go(cupy, spy):
    plan, counts = algorithms.make_transform(lambda n: n + 1, "i8"), cupy.zeros((3, 1000), "i8")

    def work(_):
        for row in list(counts) * 10:
            warm(plan, row, out=row)
            cupy.cuda.Device().synchronize()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert (counts == 8 * 10 * WARM).all()
    assert spy.cuGraphExecDestroy.called


def test_with_no_memory_for_a_graph_the_launches_go_on(cupy, spy):
    spy.cuGraphInstantiate.return_value = driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY, None
    counts = cupy.zeros(1000, "i8")
    warm(algorithms.make_transform(lambda n: n + 1, "i8"), counts, out=counts)
    assert (counts.max(), counts.min(), spy.cuGraphInstantiate.call_count) == (WARM, WARM, 1)


def test_a_green_contexts_stream_keeps_its_kernels(cupy, spy):
    plan, counts = algorithms.make_transform(lambda n: n + 1, "i8"), cupy.zeros(1000, "i8")
    device = checked(driver.cuCtxGetDevice())
    kind = driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
    whole = checked(driver.cuDeviceGetDevResource(device, kind))
    _, parts, *_ = driver.cuDevSmResourceSplitByCount(1, whole, 0, 8)
    description = checked(driver.cuDevResourceGenerateDesc(parts, 1))
    flags = driver.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM
    green = checked(driver.cuGreenCtxCreate(description, device, int(flags)))
    flags = driver.CUstream_flags.CU_STREAM_NON_BLOCKING
    stream = checked(driver.cuGreenCtxStreamCreate(green, int(flags), 0))
    warm(plan, counts, out=counts, stream=int(stream))
    checked(driver.cuStreamSynchronize(stream))
    checked(driver.cuStreamDestroy(stream))
    checked(driver.cuGreenCtxDestroy(green))
    assert (counts.min(), spy.cuGraphLaunch.called) == (WARM, False)
