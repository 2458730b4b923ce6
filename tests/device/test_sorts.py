"""`nas.block.sort`, `nas.block.merge` and `nas.warp.match`."""

import itertools
import operator

import numpy as np
import pytest
from numba import cuda, float32, int16, int32, uint8

import numba_addrspace as nas
from tests.support import accesses, assert_traps, build, instructions, launches
from tests.tiers import full


def by_tens(a, b):
    return a // 10 < b // 10


def stable_order(keys, starts=(0,)):
    segments = itertools.pairwise([*starts, len(keys)])
    return np.concatenate([a + np.argsort(keys[a:b], kind="stable") for a, b in segments])


def sort_whole_rows(rows):
    tile = nas.shared.array(1024, int32)
    nas.block.copy(tile, rows[cuda.blockIdx.x])
    nas.block.sort(tile, threads=128)
    nas.block.copy(rows[cuda.blockIdx.x], tile)


@launches
def test_a_shared_array_is_sorted_in_place():
    rows = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 1024), np.int32)
    rows[1, ::3] = 2**31 - 1  # which is also what pads a thread's items
    expected = np.sort(rows)
    nas.jit(sort_whole_rows, strict=True)[2, 128](rows)
    np.testing.assert_array_equal(rows, expected)


def test_it_stays_in_registers_and_shared_memory():
    code = build(sort_whole_rows, (np.zeros((1, 1), np.int32),), int32=True, wraparound=False)
    assert {access.partition(".")[0] for access in accesses(code)} == {"LDG", "STG", "LDS", "STS"}


def sort_segments(keys, values, heads):
    count = len(keys)
    own_keys = cuda.shared.array(400, int16)
    own_values = cuda.shared.array(400, float32)
    nas.block.copy(own_keys[:count], keys)
    nas.block.copy(own_values[:count], values)
    nas.block.sort(own_keys[:count], own_values, less=by_tens, heads=heads, items=4)
    nas.block.copy(keys, own_keys[:count])
    nas.block.copy(values, own_values[:count])


@full
@launches
@pytest.mark.parametrize("jit", [nas.jit, cuda.jit], ids=["typed", "plain"])
def test_ties_keep_their_order_and_segments_their_place_in_a_block_of_any_shape(jit):
    kernel, random = jit(sort_segments), np.random.default_rng(0)
    for count, density in (400, 0), (399, 0.02), (397, 0.3), (400, 1), (5, 0), (1, 0), (0, 0):
        keys, heads = random.integers(0, 200, count, np.int16), random.random(count) < density
        order = stable_order(keys // 10, np.flatnonzero(np.r_[True, heads[1:]]))
        found, values = keys.copy(), np.arange(count, dtype=np.float32)
        kernel[1, (10, 5, 2)](found, values, heads)
        assert (found.tolist(), values.tolist()) == (keys[order].tolist(), order.tolist())


def merge_descending(keys, middle):
    nas.block.merge(keys, middle, less=np.greater, items=3)


@launches
def test_a_merge_puts_nans_last_and_keeps_the_signs_of_zeros():
    kernel, random = nas.jit(merge_descending), np.random.default_rng(0)
    for middle in 0, 1, 40, 95, 96:
        keys = random.choice([np.nan, 0.0, -0.0, 1, -np.inf], 96)
        keys = keys[stable_order(-keys, (0, middle))]
        expected = keys[stable_order(-keys)]
        kernel[1, 32](keys, middle)
        assert keys.tobytes() == expected.tobytes()


def unruly(a, b):
    """An order of keys below 10,000, but for NaNs. Each later 10,000 have another fault."""
    fault = max(a, b) // 10_000
    if fault == 1:
        return True
    if fault == 2:  # not transitive
        return (a - b) % 3 == 1
    if fault == 3:  # no two threads agree
        return (int(a) * 7 + int(b) + cuda.threadIdx.x * 13) % 5 < 2
    return a < b


def unruly_keys(size):
    keys = np.random.default_rng(0).permutation(size).astype(np.float32)
    yield np.where(np.arange(size) == size // 2, np.float32("nan"), keys)
    yield np.where(keys % 9 == 0, np.float32("nan"), keys)
    yield from (keys + 10_000 * fault for fault in (1, 2, 3))


def sort_and_merge_unruly(keys, values, heads, middle):
    if middle:
        nas.block.merge(keys, middle, values, less=unruly, items=3)
    else:
        nas.block.sort(keys, values, less=unruly, heads=heads, items=3)


@full
@launches
def test_every_key_keeps_its_value_whatever_less_does():
    kernel = nas.jit(sort_and_merge_unruly)
    for threads, size, middle in (20, 59, 0), (150, 449, 0), (20, 59, 31), (150, 400, 170):
        for keys in unruly_keys(size):
            found, values = keys.copy(), np.arange(size)
            kernel[1, threads](found, values, np.zeros(size, bool), middle)
            assert sorted(values) == list(range(size))
            np.testing.assert_array_equal(found, keys[values])

    keys = next(unruly_keys(449))
    kernel[1, 150](keys, np.arange(449), np.arange(449) == 200, 0)
    assert (np.diff(keys[:200]) > 0).all(), "a NaN has spoilt another segment"


@launches
def test_a_merge_of_unsorted_runs_keeps_every_key_and_one_run_needs_no_middle():
    kernel, keys = nas.jit(merge_descending), np.random.default_rng(0).permutation(190) * 1.0
    kernel[1, 64](keys, 70)
    assert sorted(keys) == list(range(190))
    for middle in -3, 191, 2**40:
        kernel[1, 64](keys := -np.arange(190.0), middle)
        assert (keys == -np.arange(190)).all()


def middle_before_the_keys():
    nas.jit(merge_descending)[1, 32](np.array([9.0, 7, 5, 3, 1, 6, 4, 2]), -3)


def middle_after_the_keys():
    nas.jit(merge_descending)[1, 32](np.array([9.0, 7, 5, 8]), 5)


@pytest.mark.parametrize("launch", [middle_before_the_keys, middle_after_the_keys])
def test_a_middle_outside_two_runs_traps(launch, backend):
    assert_traps(launch, "`middle` is outside the keys, which are not one sorted run", backend)


def too_many_keys():
    nas.jit(merge_descending)[1, 32](np.zeros(97), 1)


def too_few_values():
    nas.jit(lambda a: nas.block.merge(a, 1, a[1:], items=1))[1, 32](np.zeros(2))


@launches
def test_arrays_that_do_not_fit_trap(backend):
    assert_traps(too_many_keys, "there are more keys than `items` for each thread", backend)
    assert_traps(too_few_values, "there are fewer values than keys", backend)


def match_lanes(bytes_, words, out):
    t = cuda.threadIdx.x
    out[0, t], out[1, t] = nas.warp.match(bytes_[t]), nas.warp.match(words[t])


@launches
def test_lanes_find_those_with_the_same_value():
    bytes_ = np.r_[0, 1 << np.arange(8), np.random.default_rng(0).choice([0, 7, 200, 255], 55)]
    words, out = bytes_ << 30, np.zeros((2, 64), np.uint32)
    nas.jit(match_lanes)[1, 64](bytes_.astype(np.int8), words, out)
    warps = bytes_.reshape(2, 32)
    masks = (warps[:, :, None] == warps[:, None]) @ (1 << np.arange(32))
    np.testing.assert_array_equal(out, [masks.ravel()] * 2)


def test_bytes_are_matched_by_ballots():
    def kernel(a):
        a[0] = nas.warp.match(uint8(a[cuda.laneid]))

    text = " ".join(instructions(build(kernel, (np.zeros(1, np.uint32),))))
    assert (text.count("VOTE"), text.count("R2P"), text.count("MATCH")) == (8, 2, 0)


TABLE = np.arange(64, dtype=np.int32)
REFUSALS = {
    "does not know the size of `a`": lambda a: nas.block.sort(a, threads=32),
    "does not know the size of the block": lambda a: nas.block.sort(nas.shared.array(9, int32)),
    "cannot give each thread 65 keys": lambda a: nas.block.sort(a, items=65),
    "has room for 64 keys, and .* has 65": lambda a: nas.block.sort(
        nas.shared.array(65, int32), items=2, threads=32
    ),
    "makes int64 out of two of int32": lambda a: nas.block.sort(a, less=operator.sub, items=1),
    "takes a 1-D array": lambda a: nas.block.sort(a, heads=a[None], items=1),
    "in CONSTANT memory": lambda a: nas.block.sort(a, TABLE, items=1),
    "in LOCAL memory": lambda a: nas.block.merge(nas.local.array(2, int32), 1, items=1),
    "cannot take float64 for the middle": lambda a: nas.block.merge(a, 0.5, items=1),
    "match cannot take float64": lambda a: nas.warp.match(a[0] / 2),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises(nas.AddressSpaceError, match=message):
        build(REFUSALS[message], (TABLE,))
