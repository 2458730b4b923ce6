"""What the emulator finds in pipelines. A flaw is an argument, so each kernel compiles once."""

import enum

import numpy as np
import pytest
from numba import cuda, float32, int32

import numba_addrspace as nas
from numba_addrspace.compiler import target

STEPS, STAGES = 5, 2
Flaw = enum.IntEnum(
    "Flaw",
    "NONE THREAD_READS PRODUCT_READS SECOND_READS STORE_READS RELEASES_EARLY THREAD_WRITES "
    "STORE_UNWAITED WAITS_LATE TOO_FEW FAR_TOO_FEW TOO_MANY NO_RELEASE PARTIAL NO_LAST_SYNC "
    "EXTRA_COPY NO_START PEER_GONE OTHER_BARRIER NO_ARRIVAL OWN_ARRAY OWN_TILE",
)
seeds = pytest.mark.parametrize("seed", range(3))


@pytest.fixture(autouse=True)
def hopper(monkeypatch):
    monkeypatch.setattr(target, "usable", lambda: (9, 0))


def check_fault(launch, kind, message, source):
    with pytest.raises(nas.EmulationError, match=message) as caught:
        launch()
    assert (caught.value.kind, caught.value.file) == (kind, __file__)
    assert source in str(caught.value).rpartition("\n")[2]


@nas.jit(cluster=2, specialize=False)
def pipeline(a, b, out, flaw):
    """Each block has two consumers, and fetches half of `b` for both blocks."""
    lefts = nas.shared.tile((STAGES, 128, 16), a.dtype)
    rights = nas.shared.tile((STAGES, 16, 16), a.dtype)
    outbox = nas.shared.tile((2, 64, 16), float32)
    ring = nas.shared.ring(STAGES, warps=8, blocks=2)
    group, rank, t = nas.warpgroup.index(), nas.cluster.rank(), cuda.threadIdx.x % 128

    if group == 2 and t == 0:
        nbytes = a.nbytes + 2 * b.nbytes + 16 * (flaw == Flaw.TOO_MANY)
        nbytes -= 16 * (flaw == Flaw.TOO_FEW) + 2 * b.nbytes * (flaw == Flaw.FAR_TOO_FEW)
        for n in range(STEPS + (flaw == Flaw.EXTRA_COPY)):
            s, landed = ring.acquire(n, nbytes)
            nas.tma.load(lefts[s], a, (128 * rank, 16 * n), landed)
            nas.tma.load(rights[s].rows(rank, 8), b, (16 * n + 8 * rank, 0), landed, multicast=3)
            if flaw == Flaw.STORE_READS:
                nas.tma.store(a, (0, 0), lefts[s])
    elif group < 2:
        acc = nas.fragment.zeros((64, 16), float32)
        for n in range(STEPS):
            s = n % STAGES
            if flaw == Flaw.THREAD_READS and lefts[s][t, 0] > 9:
                return
            if flaw != Flaw.PRODUCT_READS and (flaw != Flaw.SECOND_READS or group == 0):
                ring.wait(n)
            if flaw == Flaw.PARTIAL and t >= 96:
                break
            acc = nas.mma(lefts[s].rows(group, 64), rights[s], acc)
            if flaw == Flaw.RELEASES_EARLY:
                ring.release(n)
            if flaw == Flaw.THREAD_WRITES and t == 0:
                lefts[s][64 * group, 0] = 9
            nas.warpgroup.wait()
            if flaw != Flaw.RELEASES_EARLY and (flaw != Flaw.NO_RELEASE or group == 0):
                ring.release(n)
        result, own = acc.wait(), outbox[group]
        for turn in range(2):
            nas.fragment.store(own, result * float32(turn))
            nas.warpgroup.sync()
            if t == 0:
                nas.tma.store(out, (128 * rank + 64 * group, 16 * turn), own)
                if flaw != Flaw.STORE_UNWAITED and flaw != Flaw.WAITS_LATE:
                    nas.tma.wait()
            nas.warpgroup.sync()
            if flaw == Flaw.WAITS_LATE:
                nas.tma.wait()
                for _ in range(5000):  # so that the wait does come first
                    pass
    if flaw != Flaw.NO_LAST_SYNC:
        nas.cluster.sync()


def run_pipeline(flaw, seed):
    rng, out = np.random.default_rng(0), np.zeros((256, 32), np.float32)
    a, b = (rng.integers(-4, 5, x).astype("f2") for x in [(256, 16 * STEPS), (16 * STEPS, 16)])
    with nas.emulate(seed=seed):
        maps = nas.TensorMap(a, (128, 16)), nas.TensorMap(b, (8, 16)), nas.TensorMap(out, (64, 16))
        pipeline[2, 288](*maps, flaw.value)
    np.testing.assert_array_equal(out[:, 16:], a.astype(float) @ b.astype(float))


@pytest.mark.parametrize("seed", range(8))
def test_a_correct_pipeline_passes(seed):
    run_pipeline(Flaw.NONE, seed)


UNCOVERED = r"where no wait has covered the asynchronous copy on line \d+. Wait for its mbarrier"
PRODUCT, STORE = (rf"which the {x} on line \d+ may still read: " for x in ("product", "TMA store"))
COUNTS = r"the mbarrier expects {} bytes, by the arrival on line \d+, and its copies bring {}"
PIPELINE_FAULTS = {
    Flaw.THREAD_READS: ("race", f"2-byte load at .*{UNCOVERED}", "lefts[s][t, 0]"),
    Flaw.PRODUCT_READS: ("race", f"load by a product .*{UNCOVERED}", "nas.mma"),
    Flaw.SECOND_READS: ("race", f"load by a product .*{UNCOVERED}", "nas.mma"),
    Flaw.STORE_READS: ("race", f"load by TMA .*{UNCOVERED}", "nas.tma.store(a"),
    Flaw.RELEASES_EARLY: ("race", f"store by TMA .*{PRODUCT}.*warpgroup [01]", "nas.tma.load"),
    Flaw.THREAD_WRITES: ("race", f"{PRODUCT}warpgroup [01] has not waited", "= 9"),
    Flaw.STORE_UNWAITED: ("race", rf"{STORE}thread \(\d+, 0, 0\) has not waited", "store(own"),
    Flaw.WAITS_LATE: ("race", f"{STORE}nothing orders this after the wait", "store(own"),
    Flaw.TOO_FEW: ("deadlock", f"never end: {COUNTS.format(4592, 4608)}", "ring.wait"),
    Flaw.FAR_TOO_FEW: ("race", f"byte count: {COUNTS.format(4096, '(4608|4352)')}", "nas.tma.load"),
    Flaw.TOO_MANY: ("deadlock", f"never end: {COUNTS.format(4624, 4608)}", "ring.wait"),
    Flaw.NO_RELEASE: ("deadlock", "has had 8 arrivals and needs 16", "ring.acquire"),
    Flaw.PARTIAL: ("deadlock", r"only part of the warpgroup .* thread \(96, 0, 0\)", "nas.mma"),
    Flaw.NO_LAST_SYNC: ("race", r"block \(\d, 0, 0\), which (may have|has) exited", "ring.release"),
    Flaw.EXTRA_COPY: ("race", "exits while this copy may be landing in it", "nas.tma.load"),
}


@seeds
@pytest.mark.parametrize("flaw", PIPELINE_FAULTS, ids=lambda flaw: flaw.name)
def test_a_flawed_pipeline_is_reported(flaw, seed):
    check_fault(lambda: run_pipeline(flaw, seed), *PIPELINE_FAULTS[flaw])


@nas.jit(cluster=2, specialize=False)
def broadcasts(a, out, flaw):
    tile, landed = nas.shared.tile((8, 8), int32), nas.shared.barriers(1, 1)[0]
    rank = nas.cluster.rank()
    if flaw != Flaw.NO_START:
        nas.cluster.sync()
    if flaw == Flaw.PEER_GONE:
        for _ in range(0 if rank else 50_000):
            pass
        if rank:
            return
    if cuda.threadIdx.x == 0:
        landed.arrive(a.nbytes)
        if rank == 0:
            nas.tma.load(tile, a, (0, 0), landed, multicast=3)
    landed.wait(0)
    out[rank, cuda.threadIdx.x] = tile[cuda.threadIdx.x // 8, cuda.threadIdx.x % 8]


def run_broadcast(flaw, seed):
    a, out = np.arange(64, dtype=np.int32), np.zeros((2, 64), np.int32)
    with nas.emulate(seed=seed):
        broadcasts[2, 64](nas.TensorMap(a.reshape(8, 8), (8, 8)), out, flaw.value)
    assert (out == a).all()


@seeds
def test_a_multicast_needs_a_peer_that_is_there(seed):
    run_broadcast(Flaw.NONE, seed)  # the wait for its bytes keeps the peer there
    for flaw, message in (Flaw.NO_START, "may not have started"), (Flaw.PEER_GONE, "has exited"):
        where = rf"by TMA .* in block \(1, 0, 0\), which {message}"
        check_fault(lambda flaw=flaw: run_broadcast(flaw, seed), "race", where, "multicast")


@nas.jit(specialize=False)
def hands_over(out, total, flaw):
    """Warp 0 gives to warp 1, which tells warp 2 by an mbarrier. That tells the other block."""
    cells, told = cuda.shared.array(32, int32), nas.shared.barriers(1, 32)[0]
    warp, lane = divmod(cuda.threadIdx.x, 32)
    if warp == 0:
        cells[lane] = out[cuda.blockIdx.x, lane] = lane
        if flaw == Flaw.OTHER_BARRIER:
            nas.block.sync(2, 32)
        elif flaw != Flaw.NO_ARRIVAL:
            nas.block.arrive(1, 64)
    elif warp == 1:
        if flaw == Flaw.OTHER_BARRIER:
            nas.block.sync(1, 32)
        else:
            nas.block.sync(1, 64)
        cells[31 - lane] += 1
        told.arrive()
    else:
        told.wait(0)
        if cuda.threadIdx.x == 64 and nas.atomic.add(total, 0, 1, order="acq_rel") == 1:
            total[1] = out.sum() + cells.sum()


def run_handover(flaw, seed):
    total = np.zeros(2, np.int32)
    with nas.emulate(seed=seed):
        hands_over[2, 128](np.zeros((2, 32), np.int32), total, flaw.value)
    assert total[1] == 3 * sum(range(32)) + 32


@seeds
def test_a_named_barrier_orders_only_its_own_warps(seed):
    run_handover(Flaw.NONE, seed)
    check_fault(lambda: run_handover(Flaw.OTHER_BARRIER, seed), "race", "no barrier since", "cells")
    never = (
        r"named barrier 1 has had 32 of its 64 threads.*thread \(64, 0, 0\) waits at an mbarrier"
    )
    check_fault(lambda: run_handover(Flaw.NO_ARRIVAL, seed), "deadlock", never, "sync(1, 64)")


@nas.jit(launch_bounds=(384, 1), specialize=False)
def budgets(out, gives):
    if nas.warpgroup.index() < 2:
        nas.warpgroup.registers(232, groups=2)
    elif gives:
        nas.warpgroup.registers(40)
    out[cuda.threadIdx.x] = 1


@seeds
def test_registers_come_from_what_other_warpgroups_give_up(seed):
    out = np.zeros(384, np.int32)
    with nas.emulate(seed=seed):
        budgets[1, 384](out, True)
        never = "has 168 registers a thread and asks for 232, but the others have given up only 0"
        check_fault(lambda: budgets[1, 384](out, False), "deadlock", never, "registers(232")
    assert out.all()


@nas.jit(specialize=False)
def half_a_warp(out):
    tile = nas.shared.tile((16, 16), out.dtype)
    if cuda.threadIdx.x < 16:
        nas.fragment.store(tile, nas.fragment.zeros((16, 16), out.dtype, "warp"))


def test_a_warps_instruction_needs_all_its_lanes():
    message = r"only part of the warp reaches this .*thread \(16, 0, 0\) has finished"
    with nas.emulate():
        out = np.zeros(1, "f2")
        check_fault(lambda: half_a_warp[1, 32](out), "deadlock", message, "fragment.store")


@nas.jit(specialize=False)
def squares(a, out, flaw):
    tiles = nas.shared.tile((2, 64, 16), a.dtype)
    own = cuda.threadIdx.x // 64
    if flaw == Flaw.NO_ARRIVAL:
        nas.warpgroup.wait()
    if flaw == Flaw.PARTIAL:
        nas.fragment.store(out, nas.fragment.zeros((64, 16), float32))
    nas.block.load_async(tiles[0], a[own * (flaw == Flaw.OWN_ARRAY) :], threads=128)
    nas.block.load_async(tiles[1], a)
    nas.block.wait()
    left = tiles[own * (flaw == Flaw.OWN_TILE)]
    nas.fragment.store(out, nas.mma(left, tiles[0].rows(0, 16)).wait())


@pytest.mark.parametrize(
    ("flaw", "threads", "kind", "message", "source"),
    [
        (Flaw.NONE, 256, "barrier", "has 256 threads, .* given threads=128", "threads=128"),
        (Flaw.OWN_ARRAY, 128, "barrier", "give this call different arrays", "threads=128"),
        (Flaw.OWN_TILE, 128, "barrier", "give this product different tiles", "nas.mma"),
        (Flaw.PARTIAL, 32, "barrier", "all 128 threads of its warpgroup, .* only 32", "zeros"),
        (Flaw.NO_ARRIVAL, 32, "deadlock", "only 32 of its 128", "warpgroup.wait"),
    ],
)
def test_the_threads_of_a_group_must_be_there_and_agree(flaw, threads, kind, message, source):
    a, out = np.ones((64, 16), "f2"), np.zeros((64, 16), "f4")
    with nas.emulate():
        squares[1, 128](a, out, Flaw.NONE.value)
        check_fault(lambda: squares[1, threads](a, out, flaw.value), kind, message, source)
    assert (out == 16).all()


@nas.jit(specialize=False)
def goes_round(x, mapped, fences, row, ranks):
    """The thread writes, TMA copies that to the next rows, and the thread reads it there."""
    tile, landed = nas.shared.tile((8, 8), float32), nas.shared.barriers(1, 1)[0]
    x[0, 0] = 5
    if fences > 0:
        nas.tma.fence()
    landed.arrive(tile.nbytes)
    nas.tma.load(tile, mapped, (row, 0), landed, multicast=ranks)
    landed.wait(0)
    nas.tma.store(mapped, (8, 0), tile)
    nas.tma.wait()
    if fences > 1:
        nas.tma.fence()
    x[0, 1] = x[8, 0]


def go_round(fences=2, row=0, ranks=1):
    with nas.emulate():
        x = cuda.to_device(np.zeros((16, 8), "f4"))
        goes_round[1, 1](x, nas.TensorMap(x, (8, 8)), fences, row, ranks)
        return x.copy_to_host()


def test_threads_and_tma_need_a_fence_between_them_in_global_memory():
    assert go_round()[0, 1] == 5
    since = r"with no nas.tma.fence\(\) since a {}store on line"
    check_fault(lambda: go_round(0), "race", "load by TMA .*" + since.format(""), "tma.load")
    check_fault(lambda: go_round(1), "race", since.format("TMA "), "x[8, 0]")


def test_a_coordinate_or_a_mask_that_tma_cannot_take():
    check_fault(lambda: go_round(row=2**32), "bounds", "no coordinate 4294967296", "tma.load")
    check_fault(lambda: go_round(ranks=0), "bounds", "no multicast 0: .* from 1", "tma.load")


@nas.jit(specialize=False)
def doubles(a, out, x, y):
    tile, landed = nas.shared.tile((64, 16), a.dtype), nas.shared.barriers(1, 1)[0]
    if cuda.threadIdx.x == 0:
        landed.arrive(a.nbytes)
        nas.tma.load(tile, a, (0, x), landed)
    landed.wait(0)
    nas.fragment.store(out, nas.mma(tile.rows(0, 64), tile.rows(3, 16)).wait())
    if cuda.threadIdx.x == 0:
        nas.tma.store(a, (y, 0), tile)


def run_doubles(a, x=0, y=0):
    with nas.emulate():
        doubles[1, 128](nas.TensorMap(a, (64, 16)), out := np.zeros((64, 16), np.float32), x, y)
    return out


def test_a_product_takes_subnormal_and_infinite_halves():
    a = np.zeros((64, 16), np.float16)
    a[:7, 0], a[48] = [6e-8, -6e-5, 65504, -1 / 3, np.inf, -np.inf, np.nan], 2
    np.testing.assert_array_equal(run_doubles(a)[:48, 0], 2 * a[:48, 0].astype(np.float32))


def test_corners_that_a_gpu_refuses():
    a, misaligned = np.zeros((64, 16), np.float16), "begins at 2 .* no multiple of 8 elements"
    check_fault(lambda: run_doubles(a, x=2), "alignment", misaligned, "tma.load")
    check_fault(lambda: run_doubles(a, y=-1), "bounds", "store's corner is negative", "tma.store")


def test_the_report_has_the_copies_of_tma():
    run_doubles(np.zeros((64, 16), np.float16))
    report = nas.report(doubles)
    for accesses, word in (report.accesses, "UTMA"), (report.ptx, "tensor"):
        found = [(each.op, each.space) for each in accesses if word in each.instruction]
        assert found == [("load", nas.GLOBAL), ("store", nas.GLOBAL)]
