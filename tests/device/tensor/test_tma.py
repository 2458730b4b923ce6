import numpy as np
import pytest
from numba import cuda, float32

import numba_addrspace as nas
from tests.device.tensor.support import BF16, mnemonics, needs_hopper, small_integers
from tests.support import build, launches
from tests.tiers import covering

pytestmark = needs_hopper


@nas.jit
def copies(dst, to, src, at, SWIZZLED: nas.constexpr):
    if SWIZZLED:
        box = nas.shared.tile(src.box, src.dtype)
    else:
        box = nas.shared.array(src.box, src.dtype, alignment=128)
    landed = nas.shared.barriers(1, count=1)[0]
    landed.arrive(src.nbytes)
    nas.tma.load(box, src, at, landed)
    landed.wait(0)
    nas.tma.store(dst, to, box)


def window(corner, box, margin):
    return tuple(slice(margin + at, margin + at + n) for at, n in zip(corner, box))


@launches
@covering(most=3)
@pytest.mark.parametrize(
    ("dtype", "shape", "box", "swizzled", "at", "to"),
    [
        ("f4", (3, 20, 72), (2, 8, 64), True, (1, 15, 16), (0, 14, 12)),
        ("u1", (48,), (32,), False, (-16,), (32,)),
        (BF16, (20, 40), (16, 48), True, (-3, -8), (9, 0)),
        ("i8", (5, 6, 8), (2, 3, 4), False, (4, -1, 6), (1, 4, 2)),
        ("f2", (9, 32), (8, 32), True, (2, 0), (0, 8)),
    ],
)
def test_a_box_has_zeros_past_the_edges_and_is_stored_only_within_them(
    dtype, shape, box, swizzled, at, to
):
    src, dst = np.arange(np.prod(shape)).reshape(shape).astype(dtype), np.ones(shape, dtype)
    expected = np.pad(dst, 64)
    expected[window(to, box, 64)] = np.pad(src, 64)[window(at, box, 64)]
    maps = [nas.TensorMap(x, box, swizzled) for x in (dst, src)]
    copies[1, 1](maps[0], to, maps[1], at, swizzled)
    np.testing.assert_array_equal(dst, expected[window([0] * 3, shape, 64)])


@launches
def test_a_store_that_would_write_past_the_end_of_a_row_is_refused():
    src, dst = (cuda.to_device(np.full((8, 32), n, "f2")) for n in (2, 1))

    def copy(stored, loaded):
        maps = [nas.TensorMap(x, (8, 32)) for x in (dst[:, :stored], src[:, :loaded])]
        copies[1, 1](maps[0], (0, 0), maps[1], (0, 0), True)

    for _ in range(4):  # so that a binder has to refuse it too
        copy(16, 13)
    with pytest.raises(ValueError, match="`dst`, whose rows have 40 bytes, and TMA would write"):
        copy(20, 32)
    assert (dst.copy_to_host() == [2] * 13 + [0] * 3 + [1] * 16).all()


@nas.jit
def doubles(dst, src, GROUP: nas.constexpr):
    tile = nas.shared.tile(src.box, src.dtype)
    outbox = nas.shared.tile((2, dst.box[0], dst.box[1]), dst.dtype)
    ring = nas.shared.ring(1, warps=1)
    if cuda.threadIdx.x == 0:
        nas.tma.load(tile, src, (0, 0), ring.acquire(0, tile.nbytes)[1])
    ring.wait(0)
    nas.tma.store(dst, (0, src.shape[1] - 56), nas.fragment.load(tile, group=GROUP) * 2, via=outbox)


@launches
@covering(most=2)
@pytest.mark.parametrize(
    ("given", "wanted", "group"),
    [("f4", BF16, "warpgroup"), ("f2", "f4", "warp"), ("f8", "f8", "warpgroup")],
)
def test_a_tile_is_swizzled_as_fragments_read_and_write_it(given, wanted, group):
    src, dst = small_integers((60, 64), given), np.zeros((62, 64), wanted)
    maps = nas.TensorMap(dst, (64, 16)), nas.TensorMap(src, (64, 64))
    doubles[1, 32 if group == "warp" else 128](*maps, group)
    np.testing.assert_array_equal(dst, np.pad(2 * src[:, :56].astype(float), [(0, 2), (8, 0)]))


@nas.jit
def counts_up(x, mapped):
    """Each round the threads add one, and TMA moves the result down by a box."""
    tile, landed = nas.shared.tile((8, 32), float32), nas.shared.barriers(1, 1)[0]
    row, column = divmod(cuda.threadIdx.x, 32)
    for n in range(len(x) // 8 - 1):
        x[8 * n + row, column] += 1
        nas.tma.fence()
        cuda.syncthreads()
        if cuda.threadIdx.x == 0:
            landed.arrive(tile.nbytes)
            nas.tma.load(tile, mapped, (8 * n, 0), landed)
            landed.wait(n)
            nas.tma.store(mapped, (8 * n + 8, 0), tile)
            nas.tma.fence()
        cuda.syncthreads()


@launches
def test_a_fence_passes_global_memory_between_the_threads_and_tma():
    x = cuda.to_device(np.zeros((80, 32), "f4"))
    counts_up[1, 256](x, nas.TensorMap(x, (8, 32)))
    assert (np.repeat([*range(1, 10), 9], 8) == x.copy_to_host().T).all()


@nas.jit
def stores_by_turns(dst):
    outbox, ones = (
        nas.shared.tile((2, 16, 8), float32),
        nas.fragment.full((16, 16), 1, float32, "warp"),
    )
    nas.tma.store(dst, (0, 0), (ones + 1).columns(0, 8), via=outbox[0])
    nas.tma.store(dst, (0, 8), ones, via=outbox)


@launches
def test_a_fragment_waits_for_whichever_store_last_used_its_tile():
    stores_by_turns[1, 32](nas.TensorMap(out := np.zeros((16, 24), "f4"), (16, 8)))
    assert (out == [2] * 8 + [1] * 16).all()


@nas.jit(cluster=2)
def sums_rows(out, src):
    """The blocks share each tile. Three stages make the ring go round at no power of two."""
    tiles, ring = nas.shared.tile((3, 16, 32), float32), nas.shared.ring(3, warps=1, blocks=2)
    rank, steps, total = nas.cluster.rank(), len(range(0, src.shape[0], 16)), float32(0)
    if cuda.threadIdx.x == 32:
        for n in range(steps):
            s, landed = ring.acquire(n, tiles[0].nbytes)
            nas.tma.load(tiles[s].rows(rank, 8), src, (16 * n + 8 * rank, 0), landed, 0b11)
    elif cuda.threadIdx.x < 32:
        for n in range(steps):
            tile = tiles[ring.wait(n)]
            for row in range(16):
                total += tile[row, cuda.threadIdx.x]
            ring.release(n)
        out[cuda.blockIdx.x, cuda.threadIdx.x] = total
    nas.cluster.sync()


@launches
def test_a_ring_goes_round_and_a_multicast_reaches_both_blocks():
    x, out = small_integers((150, 32), "f4"), np.zeros((4, 32), "f4")
    sums_rows[4, 64](out, nas.TensorMap(x, (8, 32)))
    np.testing.assert_array_equal(out, [x.sum(0)] * 4)


def test_the_copies_are_tmas_and_a_block_waits_for_its_stores():
    maps = [nas.TensorMap[float32, (8, 64)]] * 2
    pair = nas.constexpr((0, 0))
    code = nas.compile(copies, (maps[0], pair, maps[1], pair, nas.constexpr(True)), cc=(9, 0))
    found = mnemonics(code)
    assert (found["UTMALDG"], found["UTMASTG"], found["STL"], found["LDG"]) == (2, 2, 0, 0)
    assert code.ptx.count("cp.async.bulk.wait_group.read 0") == 1
    assert found["BPT"], "a wait for an mbarrier ends in a trap, and not in a hang"


def test_a_refill_is_fenced_only_from_threads_that_read_the_tile_themselves():
    def fences(kernel, *signature):
        return nas.compile(kernel, signature, cc=(9, 0)).ptx.count("fence.proxy.async")

    box, corner = nas.TensorMap[float32, (8, 32)], nas.constexpr((0, 0))
    assert fences(copies, box, corner, box, corner, nas.constexpr(True)) == 1  # of the mbarrier
    assert fences(sums_rows, float32[:, ::1], box) > 1


@nas.jit(cluster=2)
def passes_on(out):
    """Each round, every thread writes to the peer, and the peer's mbarrier says when."""
    inbox, arrived = nas.shared.array((3, 32), float32), nas.shared.barriers(2, count=32)
    lane, other = cuda.threadIdx.x, 1 - nas.cluster.rank()
    value = float32(100 * cuda.blockIdx.x + lane)
    nas.cluster.sync()
    for turn in range(3):
        nas.cluster.peer(inbox, other)[turn, lane] = value
        arrived[turn % 2].arrive(rank=other)
        arrived[turn % 2].wait(turn // 2)
        value = inbox[turn, (lane + 1) % 32]
    out[cuda.blockIdx.x, lane] = value
    nas.cluster.sync()


@launches
def test_an_arrival_at_a_peers_mbarrier_publishes_what_was_written():
    passes_on[2, 32](out := np.zeros((2, 32)))
    np.testing.assert_array_equal(out, np.roll(np.arange(32), -3) + np.array([[100], [0]]))


@nas.jit(launch_bounds=(384, 1))
def takes_roles(out):
    handed, own = nas.shared.array(128, float32), nas.shared.array((2, 128), float32)
    group, rank = nas.warpgroup.index(), cuda.threadIdx.x % 128
    if group == 2:
        nas.warpgroup.registers(40)
        handed[rank] = rank
        nas.block.arrive(1, 384)
    else:
        nas.warpgroup.registers(232, groups=2)
        nas.block.sync(1, 384)
        own[group, rank] = handed[127 - rank] + 1000 * group
        nas.warpgroup.sync()
        out[group, rank] = own[group, (rank + 50) % 128]


@launches
def test_warpgroups_take_roles_and_meet_at_named_barriers():
    takes_roles[1, 384](out := np.zeros((2, 128)))
    expected = np.roll(np.arange(128)[::-1], -50) + np.array([[0], [1000]])
    np.testing.assert_array_equal(out, expected)


@nas.jit(device=True)
def own_warpgroup():
    return nas.warpgroup.index()


@nas.jit
def asks_apart(out):
    if cuda.threadIdx.x % 32 == 5:
        out[cuda.threadIdx.x // 32] = nas.warpgroup.index(), own_warpgroup()


@launches
def test_a_thread_may_ask_for_its_warpgroup_alone():
    asks_apart[1, 200](out := np.full((7, 2), -1))
    assert out.T.tolist() == [[0, 0, 0, 0, 1, 1, 1]] * 2


def test_registers_are_shared_out_only_where_the_hardware_can():
    new, old = (build(takes_roles, (np.zeros((2, 128)),), cc=cc) for cc in ((9, 0), (8, 0)))
    assert (mnemonics(new)["USETMAXREG"], mnemonics(old)["USETMAXREG"]) == (2, 0)
