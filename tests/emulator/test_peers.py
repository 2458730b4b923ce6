"""What the emulator finds in a cluster."""

import numpy as np
import pytest
from numba import cuda, int32

import numba_addrspace as nas
from numba_addrspace.compiler import target

RIGHT, NO_START, NO_ORDER, NO_END, LATE, DESERTS, MIXED, NO_RANK, RETURNS, SIGNALS = range(10)


@pytest.fixture(autouse=True)
def hopper(monkeypatch):
    monkeypatch.setattr(target, "usable", lambda: (9, 0))


@nas.jit(cluster=2, specialize=False)
def swap(out, flaw):
    inbox, flag = cuda.shared.array(64, int32), cuda.shared.array(1, int32)
    rank, t = nas.cluster.rank(), cuda.threadIdx.x
    if t == 0:
        flag[0] = 0
    if flaw == DESERTS and rank == 1:
        return
    if flaw == MIXED and t == 63:
        cuda.syncthreads()
    if flaw != NO_START:
        nas.cluster.sync()
    if flaw == LATE:
        for _ in range(5000 * rank):
            pass
        if rank == 0:
            return
    nas.cluster.peer(inbox, 2 if flaw == NO_RANK else 1 - rank)[t] = cuda.grid(1)
    if flaw == NO_END:
        return
    if flaw == NO_ORDER:
        cuda.syncthreads()
    elif flaw == SIGNALS:
        nas.atomic.add(nas.cluster.peer(flag, 1 - rank), 0, 1, order="release", scope="cluster")
        while nas.load(flag, 0, order="acquire", scope="cluster") < 64:
            pass
    elif flaw == RETURNS and t >= 32:
        return
    else:
        nas.cluster.sync()
    out[cuda.grid(1)] = inbox[t]


def run(flaw, blocks=12, **options):
    out = np.zeros(64 * blocks, np.int32)
    with nas.emulate(**options):
        swap[blocks, 64](out, flaw)
    return out.reshape(-1, 2, 64)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("flaw", "threads"), [(RIGHT, 64), (SIGNALS, 64), (RETURNS, 32)])
def test_a_barrier_or_a_flag_orders_the_blocks(flaw, threads, seed):
    expected = np.arange(12 * 64).reshape(-1, 2, 64)[:, ::-1]
    np.testing.assert_array_equal(run(flaw, seed=seed)[..., :threads], expected[..., :threads])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("flaw", "kind", "message", "source"),
    [
        (NO_START, "race", r"in block \(\d+, 0, 0\), which may not have started", "peer(inbox"),
        (
            NO_ORDER,
            "race",
            "with no barrier of the cluster since a (store|load) by thread",
            "inbox",
        ),
        (NO_END, "race", "which (may have|has) exited", "peer(inbox"),
        (LATE, "race", "store .* of the shared array .* which has exited", "peer(inbox"),
        (DESERTS, "barrier", r"block \(\d+, 0, 0\) has exited without it", "cluster.sync"),
        (
            MIXED,
            "deadlock",
            r"never end: .* thread \(63, 0, 0\) waits at a barrier",
            "cluster.sync",
        ),
        (NO_RANK, "bounds", "no block has rank 2 in a cluster of 2", "peer(inbox"),
    ],
)
def test_faults(flaw, kind, message, source, seed):
    with pytest.raises(nas.EmulationError, match=message) as caught:
        run(flaw, seed=seed)
    assert (caught.value.kind, caught.value.file) == (kind, __file__)
    assert source in str(caught.value).rpartition("\n")[2]


@pytest.mark.parametrize("flaw", [NO_START, NO_END, DESERTS])
def test_the_checks_can_be_switched_off(flaw):
    run(flaw, checks=False)


@nas.jit(cluster=2, specialize=False)
def meets(out, leaves):
    cells = nas.shared.dynamic(2, int32)
    cells[nas.cluster.rank()] = cuda.blockIdx.x
    if cuda.blockIdx.x == leaves:
        return
    cuda.cg.this_grid().sync()
    out[cuda.blockIdx.x] = nas.cluster.peer(cells, 0)[0] + nas.cluster.peer(cells, 1)[1]
    cuda.cg.this_grid().sync()


def test_the_grids_barrier_orders_a_cluster_and_its_dynamic_arrays():
    out = np.zeros(6, np.int32)
    with nas.emulate():
        meets[6, 1, 0, 8](out, -1)
        with pytest.raises(nas.EmulationError, match="grid's barrier: 1 finished without it"):
            meets[6, 1, 0, 8](out, 2)
    assert out.tolist() == [1, 1, 5, 5, 9, 9]


def test_the_grid_is_a_multiple_of_the_cluster():
    with pytest.raises(nas.EmulationError, match=r"cluster=2.* multiple of that, not 3") as caught:
        run(RIGHT, blocks=3)
    assert caught.value.kind == "launch"
