"""`cluster=`, and a peer's shared memory."""

import re

import numpy as np
import pytest
from numba import cuda, float32, float64, int32

import numba_addrspace as nas
from numba_addrspace.compiler import target
from tests.support import build, launches, skip_if_older
from tests.tiers import covering

SIZE, THREADS = 4, 32
ROWS = (int32[:, ::1],)


@pytest.fixture(autouse=True)
def hopper(monkeypatch):
    skip_if_older((9, 0))
    if not cuda.is_available():
        monkeypatch.setattr(target, "usable", lambda: (9, 0))


@nas.jit(device=True)
def next_rank():
    return (nas.cluster.rank() + 1) % nas.cluster.size()


@nas.jit(cluster=SIZE, strict=True)
def neighbours(out):
    mine, inbox = cuda.shared.array((2, THREADS), int32, 16), cuda.shared.array(THREADS, int32, 16)
    block, t = cuda.blockIdx.x + cuda.gridDim.x * cuda.blockIdx.y, cuda.threadIdx.x
    mine[0, t], mine[1, t] = 100 * block + t, 0
    nas.cluster.sync()
    theirs = nas.cluster.peer(mine, next_rank())
    out[block, t] = theirs[0, ::-1][t]
    if t % 4 == 0:
        nas.store(nas.cluster.peer(inbox, next_rank()), t, nas.load(theirs, (0, t), 4))
    cuda.atomic.add(theirs, (1, 0), 1)
    nas.atomic.max(theirs[1], 1, mine[0, t], order="acq_rel", scope="cluster")
    nas.cluster.sync()
    out[block, THREADS + t], out[block, 2 * THREADS + t] = inbox[t], mine[1, t]
    nas.cluster.sync()
    nas.block.copy(theirs[1], inbox)
    nas.cluster.sync()
    out[block, 3 * THREADS + t] = mine[1, t]


@launches
def test_loads_stores_copies_and_atomics_reach_a_peer():
    own = (100 * np.arange(16)[:, None] + np.arange(THREADS)).reshape(-1, SIZE, THREADS)
    before, atomics = np.roll(own, 1, axis=1), np.zeros_like(own)
    atomics[..., 0], atomics[..., 1] = THREADS, before[..., -1]
    expected = np.dstack([np.roll(own, -1, axis=1)[..., ::-1], own, atomics, before])
    for _ in range(3):  # until a variant runs
        out = np.zeros((16, 4 * THREADS), np.int32)
        neighbours[(2 * SIZE, 2), THREADS](out)
        np.testing.assert_array_equal(out.reshape(expected.shape), expected)
    (kernel,) = neighbours.overloads.values()
    assert kernel.last_run().premises
    assert ".reqnctapercluster 4, 1, 1" in kernel.last_run().library.get_asm_str()


def test_the_report_names_the_space():
    code = nas.compile(neighbours, ROWS, cc=(9, 0))
    assert ".reqnctapercluster 4, 1, 1" in code.ptx
    assert "atom.acq_rel.cluster.max" in code.ptx
    report = code.report()
    found = {(a.op, a.width) for a in report.accesses if a.space is nas.CLUSTER}
    assert found >= {("load", 4), ("load", 16), ("store", 16), ("atomic", 4)}
    assert not report.generic
    assert not [a for a in report.ptx if a.space is nas.GENERIC]
    assert "cluster accesses" in str(report)


@nas.jit(cluster=2)
def adds_to_first(values, out):
    cells = cuda.shared.array(4, values.dtype)
    nas.block.fill(cells, 0)
    nas.cluster.sync()
    first, value = nas.cluster.peer(cells, 0), values[cuda.grid(1)]
    cuda.atomic.add(first, 0, value)
    cuda.atomic.max(first, 1, value)
    nas.atomic.sub(first, 2, value, scope="cluster")
    nas.atomic.cas(first, 3, 0, 7, scope="cluster")
    nas.cluster.sync()
    if cuda.grid(1) < 4:
        out[cuda.grid(1)] = cells[cuda.grid(1)]


@launches
@covering(most=1)
@pytest.mark.parametrize("dtype", ["f4", "f2", "f8", "i8"])
def test_atomics_that_shared_memory_does_by_a_loop(dtype):
    values, out = (np.arange(64) % 5).astype(dtype), np.zeros(4, dtype)
    adds_to_first[2, 32](values, out)
    assert out.tolist() == [126, 4, -126, 7]


@nas.jit
def alone(out, rank):
    mine = cuda.shared.array(8, int32)
    same = nas.cluster.peer(mine, rank)
    mine[0] = 1
    same[0] = 2
    out[0] = mine[0]
    mine[0] = 3
    out[1] = same[0]
    for i in range(8):
        mine[i] = i
    same[1:] = mine[:-1]
    out[2:10] = mine
    out[10] = nas.cluster.size()
    nas.cluster.sync()


@launches
def test_a_peers_array_may_be_the_blocks_own():
    out = np.zeros(11, np.int32)
    alone[1, 1](out, 0)
    assert out.tolist() == [2, 3, 0, 0, 1, 2, 3, 4, 5, 6, 1]


@nas.jit(cluster=2)
def asks(out, is_global):
    mine, rank = cuda.shared.array(1, int32), nas.cluster.rank()
    mine[0] = 10 + rank
    nas.cluster.sync()
    first = nas.cluster.peer(mine, 0)
    either = out[rank] if is_global else first
    out[rank, 0], out[rank, 1] = nas.is_in(first, nas.SHARED), nas.is_in(mine, nas.CLUSTER)
    out[rank, 2], out[rank, 3] = nas.is_in(either, nas.CLUSTER), nas.is_in(either, nas.GLOBAL)
    if nas.is_in(either, nas.CLUSTER):
        out[rank, 4] = nas.cast(either, nas.CLUSTER)[0]
    if nas.is_in(first, nas.SHARED):
        out[rank, 5] = nas.cast(first, nas.SHARED)[0]
    nas.cluster.sync()


@launches
@pytest.mark.parametrize("is_global", [False, True])
def test_is_in_and_cast(is_global):
    out = np.zeros((2, 6), np.int32)
    asks[2, 1](out, is_global)
    either = [0, 1, 0] if is_global else [1, 0, 10]
    assert out.tolist() == [[1, 1, *either, 10], [0, 1, *either, 0]]


def test_a_peers_array_keeps_its_facts_and_unifies_with_a_shared_one():
    @nas.jit(device=True)
    def look(a):
        a[0, 0] = 1

    def kernel(flag):
        tile = cuda.shared.array((4, 8), float32, 16)
        look(tile if flag else nas.cluster.peer(tile, 1))

    build(kernel, (True,), cluster=2, strict=True)
    facts = {"addrspace": nas.CLUSTER, "shape": (4, 8), "alignment": 16}
    assert (nas.CUDAArray(float32, 2, "C", **facts),) in look.overloads


def of_global(a):
    nas.cluster.peer(a, 0)


def of_a_float(a):
    nas.cluster.peer(cuda.shared.array(4, float64), 0.5)


def of_no_rank(a):
    nas.cluster.peer(cuda.shared.array(4, float64), -1)


def hinted(a):
    a[0] = cuda.ldcg(nas.cluster.peer(cuda.shared.array(4, float64), 0), 0)


def within_the_block(a):
    theirs = nas.cluster.peer(cuda.shared.array(4, float64), 0)
    nas.atomic.add(theirs, 0, 1, scope="block")


def asynchronously(a):
    nas.block.copy_async(nas.cluster.peer(cuda.shared.array(4, float64), 0), a, method="async")


def ranked(a):
    a[0] = nas.cluster.rank()


def scoped(a):
    nas.atomic.add(a, 0, 1, scope="cluster")


@pytest.mark.parametrize(
    ("kernel", "options", "message"),
    [
        (of_global, {}, "takes a SHARED array, and `a` is GLOBAL"),
        (of_a_float, {}, "cannot take float64 for a rank"),
        (of_no_rank, {}, "rank -1, which no cluster has"),
        (hinted, {}, "cannot use a cache hint on .* in CLUSTER memory"),
        (within_the_block, {}, "scope='block', and `theirs` may be another block's"),
        (asynchronously, {}, "from GLOBAL to SHARED memory, not GLOBAL to CLUSTER"),
        (ranked, {"cc": (8, 0)}, "nas.cluster.rank needs sm_90 or later, and the target is sm_80"),
        (scoped, {"cc": (8, 0)}, "scope='cluster' needs sm_90"),
        (scoped, {"cc": (8, 0), "cluster": 2}, "cluster=2 needs sm_90"),
    ],
)
def test_refusals(kernel, options, message):
    with pytest.raises(nas.AddressSpaceError, match=message) as caught:
        build(kernel, (np.zeros(4),), **options)
    assert re.search(r'test_clusters\.py", line \d+(?s:.*)Fix: ', str(caught.value))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": 0}, "1 to 8 blocks for cluster, not 0"),
        ({"cluster": 9}, "1 to 8 blocks for cluster, not 9"),
        ({"cluster": (2, 1, 1)}, r"a number of blocks along x for cluster, not \(2, 1, 1\)"),
        ({"cluster": True}, "a number of blocks along x for cluster, not True"),
        ({"cluster": 2, "device": True}, "a device function cannot have cluster=2"),
        ({"cluster": 2, "launch_bounds": (32, 1, 2)}, "leave out the third bound"),
    ],
)
def test_a_bad_option(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nas.jit(ranked, **options)


def test_stock_has_no_clusters():
    with pytest.raises(TypeError, match="cluster= needs typed=True"):
        build(ranked, (np.zeros(4),), typed=False, cluster=2)
