"""What would be a wrong number or a hang in C++ does not compile."""

import functools

import pytest
from numba import cuda, float32, float64, int32

import numba_addrspace as nas
from numba_addrspace._numba import float16
from tests.analysis.refusals import Cases, assert_refused

HALF = nas.bfloat16
SIGNATURE = float32[:, ::1], nas.TensorMap[HALF, (64, 64)], int32
CASES = Cases()
refused = functools.partial(CASES, signature=SIGNATURE)


@refused("repeats after 8 rows, and this has 12")
def odd_rows(out, m, n):
    nas.shared.tile((12, 64), HALF)  # here


@refused("a multiple of 32 bytes, and these have 40")
def odd_columns(out, m, n):
    nas.shared.tile((8, 20), HALF)  # here


@refused("the shape must be a constant")
def variable_shape(out, m, n):
    nas.shared.tile((n, 64), HALF)  # here


@refused("takes 524288 bytes, and a block has 232448")
def huge_tile(out, m, n):
    nas.shared.tile((8, 128, 256), HALF)  # here


@refused(r"cannot index tile\(bfloat16, \(8, 64\), swizzle=128\) with slice")
def slices_a_tile(out, m, n):
    nas.shared.tile((8, 64), HALF)[1:]  # here


@refused("the index 4 is outside tile")
def stage_past_the_end(out, m, n):
    nas.shared.tile((4, 8, 64), HALF)[4]  # here


@refused("the index 64 is outside tile")
def element_past_the_end(out, m, n):
    nas.shared.tile((8, 64), HALF)[0, 64] = 1  # here


@refused("an array of mbarriers cannot take index=2")
def barrier_past_the_end(out, m, n):
    nas.shared.barriers(2, 1)[2].wait(0)  # here


@refused("a band of 4 rows would cut the swizzle")
def thin_band(out, m, n):
    nas.shared.tile((8, 64), HALF).rows(0, 4)  # here


@refused("a band of 48 columns would cut the swizzle")
def band_across_slabs(out, m, n):
    nas.shared.tile((8, 192), HALF).columns(n, 48)  # here


@refused("nas.mma takes a tile, not array")
def multiplies_a_plain_array(out, m, n):
    nas.mma(nas.shared.tile((64, 64), HALF), nas.shared.array((64, 64), HALF))  # here


@refused("takes one matrix, not tile")
def multiplies_all_stages(out, m, n):
    tiles = nas.shared.tile((2, 64, 64), HALF)
    nas.mma(tiles[0], tiles)  # here


@refused("cannot multiply bfloat16 by float16")
def mixes_halves(out, m, n):
    nas.mma(nas.shared.tile((64, 64), HALF), nas.shared.tile((64, 64), float16))  # here


@refused("cannot multiply float32 by float32")
def would_lose_precision(out, m, n):
    tile = nas.shared.tile((64, 64), float32)
    nas.mma(tile, tile)  # here


@refused(r"cannot multiply the shapes \(64, 32\) and \(64, 32\)")
def forgets_to_transpose(out, m, n):
    tile = nas.shared.tile((64, 32), HALF)
    nas.mma(tile, tile)  # here


@refused(r"a warpgroup cannot hold a fragment of the shape \(32, 32\)")
def too_few_rows(out, m, n):
    tile = nas.shared.tile((32, 32), HALF)
    nas.mma(tile, tile)  # here


@refused(r"cannot add this product to fragment\(float64, \(64, 64\), warpgroup\)")
def wrong_sums(out, m, n):
    tile = nas.shared.tile((64, 64), HALF)
    nas.mma(tile, tile, nas.fragment.zeros((64, 64), float64))  # here


@refused("would take 256 registers of each thread's 255")
def too_many_sums(out, m, n):
    nas.fragment.zeros((128, 256), float32)  # here


@refused("cannot read .* pending.*, since the tensor cores may still be writing it")
def stores_before_the_wait(out, m, n):
    tile = nas.shared.tile((64, 64), HALF)
    nas.fragment.store(out, nas.mma(tile, tile))  # here


@refused("cannot read .* pending")
def scales_what_the_last_iteration_left_pending(out, m, n):
    tile, acc = nas.shared.tile((64, 64), HALF), nas.fragment.zeros((64, 64), float32)
    for _ in range(n):
        halved = acc * 0.5  # here
        acc = nas.mma(tile, tile, halved)


@refused("cannot read .* pending")
def waits_on_one_path(out, m, n):
    tile = nas.shared.tile((64, 64), HALF)
    acc = nas.mma(tile, tile)
    if n:
        acc = acc.wait()
    acc.row_max()  # here


@refused("cannot combine fragments of bfloat16, float32")
def adds_two_dtypes(out, m, n):
    nas.fragment.zeros((64, 8), float32) + nas.fragment.zeros((64, 8), HALF)  # here


@refused("do not go together")
def adds_two_groups(out, m, n):
    nas.fragment.zeros((64, 8), float32) + nas.fragment.zeros((64, 8), float32, "warp")  # here


@refused("`row_sum` would round at each step in bfloat16")
def sums_halves(out, m, n):
    nas.fragment.zeros((64, 8), HALF).row_sum()  # here


@refused("which differ in shape")
def stores_to_a_smaller_tile(out, m, n):
    nas.fragment.store(nas.shared.tile((64, 32), HALF), nas.fragment.zeros((64, 64), HALF))  # here


@refused(r"has a box of \(64, 64\), and shared memory of the shape \(128, 64\)")
def wrong_box(out, m, n):
    nas.tma.store(m, (0, 0), nas.shared.tile((128, 64), HALF))  # here


@refused("cannot convert")
def wrong_dtype(out, m, n):
    nas.tma.store(m, (0, 0), nas.shared.tile((64, 64), float16))  # here


@CASES("differ in swizzle", (nas.TensorMap[HALF, (64, 32)],))
def wrong_swizzle(m):
    nas.tma.store(m, (0, 0), nas.shared.tile((64, 64), HALF).columns(1, 32))  # here


@refused("is a plain array, with no swizzle")
def unswizzled(out, m, n):
    nas.tma.store(m, (0, 0), nas.shared.array((64, 64), HALF, alignment=1024))  # here


@CASES("aligned to 128 bytes, and its type proves only 16", (nas.TensorMap[HALF, (8,), False],))
def wrong_alignment(m):
    nas.tma.store(m, 0, nas.shared.array(8, HALF, alignment=16))  # here


@refused("cannot transpose")
def copies_a_transpose(out, m, n):
    nas.tma.store(m, (0, 0), nas.shared.tile((64, 64), HALF).T)  # here


@refused("is given 3 coordinates")
def wrong_rank(out, m, n):
    nas.tma.store(m, (0, 0, 0), nas.shared.tile((64, 64), HALF))  # here


@refused("cannot start at column 4")
def misaligned_corner(out, m, n):
    nas.tma.store(m, (n, 4), nas.shared.tile((64, 64), HALF))  # here


@refused("cannot start at -1")
def stores_before_the_array(out, m, n):
    nas.tma.store(m, (-1, n), nas.shared.tile((64, 64), HALF))  # here


@refused("needs a tile by which the fragment can leave")
def has_no_way_out(out, m, n):
    nas.tma.store(m, (0, 0), nas.fragment.zeros((64, 64), HALF))  # here


@refused(r"takes an mbarrier, not ring\(2")
def loads_on_a_ring(out, m, n):
    nas.tma.load(nas.shared.tile((64, 64), HALF), m, (0, 0), nas.shared.ring(2, 4))  # here


@refused("multicast=0b11, and the kernel has cluster=1")
def multicasts_to_nobody(out, m, n):
    landed = nas.shared.barriers(1, 1)[0]
    nas.tma.load(nas.shared.tile((64, 64), HALF), m, (0, 0), landed, 0b11)  # here


@refused("is for 2 blocks, and the kernel's cluster has 1")
def ring_waits_for_nobody(out, m, n):
    nas.shared.ring(2, 4, blocks=2)  # here


@refused("cannot take count=0")
def barrier_for_nobody(out, m, n):
    nas.shared.barriers(1, 0)  # here


@refused("cannot take barrier=0")
def takes_the_blocks_barrier(out, m, n):
    nas.block.sync(0, 64)  # here


@refused("cannot take threads=48")
def half_a_warp(out, m, n):
    nas.block.arrive(1, 48)  # here


@refused("needs to know the block's size")
def budget_of_unknown_pool(out, m, n):
    nas.warpgroup.registers(40)  # here


test_a_mistake_is_refused_with_its_line_and_fix = CASES.each(assert_refused)


def overspends(out):
    if nas.warpgroup.index() == 2:
        nas.warpgroup.registers(40)
    else:
        nas.warpgroup.registers(240, groups=2)  # here


def test_budgets_that_would_hang_are_refused():
    problem = "come to 520 registers, and they have 504, so one would wait for ever"
    assert_refused(overspends, problem, SIGNATURE[:1], launch_bounds=(384, 1))
    problem = "3 warpgroups set their registers, and the block has 2"
    assert_refused(overspends, problem, SIGNATURE[:1], launch_bounds=(256, 2))
    problem = "3 warpgroups set their registers, and the block has 4"
    assert_refused(overspends, problem, SIGNATURE[:1], launch_bounds=(512, 1))


def holds_sums(out):
    nas.fragment.zeros((64, 8), float32)  # here


def has_a_ring(out):
    nas.shared.ring(2, 4)  # here


def test_an_older_gpu_is_told_what_it_lacks():
    assert_refused(holds_sums, "needs sm_80 or later, .* for sm_75", SIGNATURE[:1], cc=(7, 5))
    assert_refused(has_a_ring, "needs sm_90 or later, .* for sm_86", SIGNATURE[:1], cc=(8, 6))


def test_a_plain_kernel_is_told_to_be_typed():
    with pytest.raises(nas.AddressSpaceError, match=r"(?s)needs a typed kernel.*@nas\.jit"):
        nas.compile(cuda.jit(holds_sums), SIGNATURE[:1], typed=False)


def takes_a_tile_for_an_array(out):
    nas.copy(out, nas.shared.tile((8, 64), float32))


def test_a_tile_is_no_array():
    with pytest.raises(nas.AddressSpaceError, match=r"takes an array, not tile\(float32"):
        nas.compile(takes_a_tile_for_an_array, SIGNATURE[:1])
