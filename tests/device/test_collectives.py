"""Reductions, scans and tiles of a warp or a block."""

import itertools
import operator

import numpy as np
import pytest
from numba import complex64, cuda, float32, float64, int8, int32, int64, uint32

import numba_addrspace as nas
from tests.support import accesses, assert_traps, build, instructions, launches
from tests.tiers import covering


def append_digits(left, right):
    """Join two numbers, each with 3 to the power of its length. This does not commute."""
    return left[0] * right[1] + right[0], left[1] * right[1]


def compose(f, g):
    """Compose maps x -> a x + b on 16 bits, each packed as (a, b). This does not commute."""
    a, b = (g >> 16) * (f >> 16), (g >> 16) * (f & 0xFFFF) + (g & 0xFFFF)
    return (a & 0xFFFF) << 16 | b & 0xFFFF


def maps(count):
    return np.random.default_rng(count).integers(0, 2**32, count, np.uint32) | np.uint32(1 << 16)


def composed(values, *init):
    return list(itertools.accumulate([*init, *values.tolist()], compose))


@cuda.jit
def rank():
    return (
        cuda.threadIdx.z * cuda.blockDim.y + cuda.threadIdx.y
    ) * cuda.blockDim.x + cuda.threadIdx.x


def folds_of(group):
    def kernel(values, count, out):
        t = rank()
        out[0, t] = group.reduce(values[t], compose)
        out[1, t] = group.reduce(values[t], compose, count=count)
        out[2, t], out[3, t] = group.inclusive_scan(values[t], compose, total=True)
        out[4, t], out[5, t] = group.exclusive_scan(values[t], compose, init=0x30005, total=True)

    return kernel


def expected_folds(values, count):
    up_to, before = composed(values), composed(values, 0x30005)
    rows = up_to[-1], up_to[count - 1], up_to, up_to[-1], before[:-1], before[-1]
    return np.array(np.broadcast_arrays(*rows))


@launches
def test_each_warp_reduces_and_scans_its_own_values_in_order():
    kernel, values = nas.jit(folds_of(nas.warp), strict=True), maps(64)
    for count in 1, 13, 32:
        kernel[1, (8, 8)](values, count, out := np.zeros((6, 64), np.uint32))
        expected = [expected_folds(part, count) for part in values.reshape(2, 32)]
        np.testing.assert_array_equal(out, np.hstack(expected))


@launches
def test_a_block_of_any_shape_keeps_the_order_even_in_a_plain_kernel():
    kernel = cuda.jit(folds_of(nas.block))
    for shape, count in [(1, 1), (31, 7), (33, 33), (96, 64), ((5, 7, 3), 70), (1024, 1000)]:
        values = maps(np.prod(shape))
        kernel[1, shape](values, count, out := np.zeros((6, len(values)), np.uint32))
        np.testing.assert_array_equal(out, expected_folds(values, count))
    for count in 2**31, 2**32 + 5, 2**63 - 1:  # as what is left of a large array may be
        kernel[1, 64](values, count, out := np.zeros((6, 64), np.uint32))
        np.testing.assert_array_equal(out, expected_folds(values[:64], 64))


@covering(most=1)
@launches
@pytest.mark.parametrize(("group", "threads"), [(nas.warp, 32), (nas.block, 70)])
def test_local_arrays_are_scanned_in_blocked_order(group, threads):
    @nas.jit(strict=True)
    def kernel(values, totals, out):
        items = nas.local.array(3, uint32)
        group.load(items, values)
        totals[0] = group.reduce(items, compose, count=50)
        group.inclusive_scan(items, compose)
        group.store(out[0], items)
        group.load(items, values)
        totals[1] = group.exclusive_scan(items, compose, init=7, total=True)
        group.store(out[1], items)

    values, totals = maps(3 * threads), np.zeros(2, np.uint32)
    kernel[1, threads](values, totals, out := np.zeros((2, 3 * threads), np.uint32))
    assert out.tolist() == [composed(values), composed(values, 7)[:-1]]
    assert totals.tolist() == [composed(values)[49], composed(values, 7)[-1]]


@launches
def test_values_keep_their_types_and_operators_take_many_forms():
    @nas.jit(int32=True, wraparound=False)
    def kernel(out):
        t = cuda.threadIdx.x
        out[0, t] = nas.block.reduce(1, threads=64)
        out[1, t] = nas.warp.inclusive_scan(int8(100))
        out[2, t] = nas.warp.reduce(float64(t), max)
        out[3, t] = nas.warp.reduce(t == 40, operator.or_)
        out[4, t] = nas.warp.exclusive_scan(complex64(1j)).imag
        out[5, t] = nas.block.inclusive_scan(t, lambda a, b: a, threads=64)
        out[6, t] = nas.warp.reduce((int64(t % 3), int64(3)), append_digits, count=5)[0]
        out[7, t] = nas.warp.shuffle((True, (float32(t), int8(1))), t + 1)[1][0]

    kernel[1, 64](out := np.zeros((8, 64)))
    t = np.arange(64)
    wrapped, digits = (100 * (t % 32 + 1)).astype(np.int8), [int("01201", 3), int("20120", 3)]
    rows = 64, wrapped, t | 31, t >= 32, t % 32, 0, np.repeat(digits, 32), t & 32 | (t + 1) % 32
    np.testing.assert_array_equal(out, np.broadcast_arrays(*rows))


@covering(most=1)
@launches
@pytest.mark.parametrize("group", [nas.warp, nas.block], ids=["warp", "block"])
def test_an_exclusive_scan_and_an_empty_reduction_start_from_the_identity(group):
    @nas.jit
    def kernel(a, halves, none, out):
        t = cuda.threadIdx.x
        out[0, t] = group.exclusive_scan(a[t], operator.mul)
        out[1, t] = group.exclusive_scan(a[t], np.bitwise_and, init=None)
        out[2, t] = group.exclusive_scan(int8(a[t]), min)
        out[3, t] = group.exclusive_scan(float32(a[t]), np.maximum)
        out[4, t] = group.exclusive_scan(a[t] > 0, np.logical_and)
        out[5, t] = group.exclusive_scan(complex64(a[t]), operator.imul).real
        out[6, t] = group.exclusive_scan(a[t], lambda a, b: b)
        out[7, t] = group.reduce(a[t], operator.mul, count=none)
        halves[t] = group.exclusive_scan(halves[t], operator.mul)

    a = np.arange(3, 35, dtype=np.uint32)
    kernel[1, 32](a, halves := np.full(32, -1, np.float16), 0, out := np.zeros((8, 32)))
    assert halves[:3].tolist() == [1, -1, 1]
    assert out[:, 0].tolist() == [1, 2**32 - 1, 127, -np.inf, 1, 1, 0, 1]
    assert out[:, 2].tolist() == [12, 0, 3, 4, 1, 12, 4, 1]


def reduce_nothing():
    nas.jit(folds_of(nas.warp))[1, 32](maps(32), 0, np.zeros((6, 32), np.uint32))


def test_an_empty_reduction_with_no_identity_traps(backend):
    assert_traps(reduce_nothing, "`count` is less than 1, and `op` has no known identity", backend)


def layouts_of(group):
    def kernel(src, seen, dst):
        line, rows = nas.local.array(8, float32), nas.local.array((2, 4), float32)
        nas.fill(line, -1)
        group.load(line, src)
        nas.copy(seen[0, rank()], line)
        group.store(dst[0], line)
        group.load(line, src, order="striped", cache="streaming")
        nas.copy(seen[1, rank()], line)
        nas.fill(rows, -1)
        group.load(rows, src, order="striped")
        nas.copy(seen[2, rank()], rows)
        group.store(dst[1], rows, order="striped", cache="l2")

    return kernel


@covering(most=1)
@launches
@pytest.mark.parametrize(("group", "threads"), [(nas.warp, 32), (nas.block, 40)])
def test_tiles_are_blocked_or_striped_and_end_with_their_array(group, threads):
    kernel, tile = nas.jit(layouts_of(group), strict=True), 8 * threads
    index = np.arange(tile)
    orders = index.reshape(-1, 8), index.reshape(8, -1).T, index.reshape(2, -1, 4).swapaxes(0, 1)
    orders = np.array([order.reshape(-1, 8) for order in orders])
    values = cuda.to_device(np.arange(tile + 9, dtype=np.float32))
    for start, length in (0, tile + 9), (1, tile), (0, tile - 1), (4, 3):
        seen, dst = np.zeros((3, threads, 8), np.float32), np.zeros((2, length), np.float32)
        kernel[1, threads](values[start : start + length], seen, dst)
        np.testing.assert_array_equal(seen[orders < length], start + orders[orders < length])
        assert (seen[0][orders[0] >= length] == -1).all()
        assert (dst[:, :tile] == start + index[:length]).all()
        assert not dst[:, tile:].any()


def reorder(src, blocked, striped):
    scratch, items = nas.shared.array(4 * 64, int32), nas.local.array(4, int32)
    nas.block.load(items, src, order="striped")
    nas.block.to_blocked(items, scratch)
    nas.copy(blocked[rank()], items)
    nas.block.to_striped(items, scratch)
    nas.copy(striped[rank()], items)


@launches
def test_items_change_order_through_scratch():
    kernel = nas.jit(reorder, strict=True)
    for threads in 64, 43:
        src = np.arange(4 * threads, dtype=np.int32)
        kernel[1, threads](src, *(out := np.zeros((2, threads, 4), np.int32)))
        np.testing.assert_array_equal(out, [src.reshape(-1, 4), src.reshape(4, -1).T])


@launches
def test_each_warp_reorders_in_its_own_scratch():
    @nas.jit(strict=True)
    def kernel(src, dst):
        scratch, items = nas.shared.array((2, 96), float64), nas.local.array(3, float64)
        warp = cuda.threadIdx.x // 32
        nas.warp.load(items, src[warp], order="striped")
        nas.warp.to_blocked(items, scratch[warp])
        nas.warp.inclusive_scan(items)
        nas.warp.to_striped(items, scratch[warp])
        nas.warp.store(dst[warp], items, order="striped")

    src = np.arange(192, dtype=np.int16).reshape(2, 96)
    kernel[1, 64](src, dst := np.zeros((2, 96)))
    np.testing.assert_array_equal(dst, src.cumsum(1))


def test_reordering_has_no_bank_conflicts():
    with nas.emulate() as run:
        nas.jit(reorder)[1, 64](np.zeros(256, np.int32), *np.zeros((2, 64, 4), np.int32))
    assert run.report().lines
    assert run.report().conflicts == 0


def outgrow_the_scratch():
    nas.jit(reorder)[1, 65](np.zeros(260, np.int32), *np.zeros((2, 65, 4), np.int32))


def test_a_short_scratch_traps(backend):
    assert_traps(outgrow_the_scratch, "the scratch array is shorter than the tile", backend)


def test_the_emulator_checks_a_stated_block_size():
    @nas.jit
    def kernel(out):
        out[0] = nas.block.reduce(1, threads=64)

    with nas.emulate(), pytest.raises(nas.EmulationError, match=r"has 96 threads.*threads=64"):
        kernel[1, 96](np.zeros(1))


def test_a_tile_scan_is_vectors_and_shuffles_in_registers():
    def kernel(a):
        a, items = nas.aligned(a, 16, False), nas.local.array(8, float32)
        nas.block.load(items, a, threads=128)
        nas.block.inclusive_scan(items, threads=128)
        nas.block.store(a, items, threads=128)

    code = build(kernel, (np.zeros(1, np.float32),), strict=True)
    assert {"LDG.128", "STG.128", "STS"} <= accesses(code)
    assert not {"LDL", "STL", "LD", "ST"} & {access.partition(".")[0] for access in accesses(code)}
    opcodes = [line.split()[line[0] == "@"].partition(".")[0] for line in instructions(code)]
    assert (opcodes.count("SHFL"), opcodes.count("BAR"), opcodes.count("CALL")) == (6, 2, 0)


def test_tests_of_the_lane_do_not_split_the_warp_across_shuffles():
    def kernel(a):
        items = nas.local.array((4, 2), float64)
        nas.warp.load(items, a, order="striped")
        for row in nas.unroll(range(4)):
            nas.warp.inclusive_scan(items[row])
        if cuda.laneid == 0:
            items[0, 0] = items[3, 1]
        nas.warp.store(a, items, order="striped")

    code = build(kernel, (np.zeros(1),), int32=True, wraparound=False)
    assert code.ptx.count("shfl.sync") == 4 * 6 * 2  # rows, shuffles of each, words


TABLE = np.arange(64, dtype=np.int32)
REFUSALS = {
    "cannot take .* for a value": lambda a: nas.warp.reduce("text"),
    "items in a 1-D local array": lambda a: nas.block.inclusive_scan(a),
    "cannot take int32 for an operator": lambda a: nas.warp.reduce(a[0], a[1]),
    "makes float64 out of two of int32": lambda a: nas.warp.reduce(a[0], operator.truediv),
    "cannot compile its operator for float64": lambda a: nas.warp.reduce(0.5, compose),
    "cannot start int32 from float64": lambda a: nas.warp.exclusive_scan(a[0], init=0.5),
    "cannot take float64 for a count": lambda a: nas.warp.reduce(a[0], count=0.5),
    "cannot take float64 for a lane": lambda a: nas.warp.shuffle(a[0], 0.5),
    "cannot run on threads=2000": lambda a: nas.block.reduce(a[0], threads=2000),
    "threads must be a constant": lambda a: nas.block.reduce(a[0], threads=a[1]),
    "has no order='rows'": lambda a: nas.warp.load(nas.local.array(2, int32), a, order="rows"),
    "takes a 1-D array": lambda a: nas.warp.load(nas.local.array(2, int32), a[None]),
    "in CONSTANT memory": lambda a: nas.warp.store(TABLE, nas.local.array(2, int32)),
    "cannot pass int64 through": lambda a: nas.warp.to_blocked(nas.local.array(2, int64), a),
    "needs 64 elements, and .* has 63": lambda a: nas.warp.to_striped(
        nas.local.array(2, int32), nas.shared.array(63, int32)
    ),
    "in LOCAL memory": lambda a: nas.warp.to_striped(
        nas.local.array(1, int32), nas.local.array(32, int32)
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises(nas.AddressSpaceError, match=message):
        build(REFUSALS[message], (TABLE,))
