"""`radix_sort`, `merge_sort` and `segmented_sort`."""

import itertools
import operator

import numpy as np
import pytest
from hypothesis import strategies as st
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._sort import radix_sort
from numba_addrspace.algorithms._sort.digits import Order
from numba_addrspace.algorithms._tile.look_back import PREFIX, TOTAL
from numba_addrspace.algorithms._tuning import Merging, Tile
from numba_addrspace.runtime.launch.calls import Call
from tests.algorithms.support import (
    DTYPES,
    Placed,
    assert_same,
    awkward,
    drawing,
    fetched,
    laid_out,
    sizes,
    stable_order,
)
from tests.device.test_sorts import unruly, unruly_keys
from tests.support import launches
from tests.tiers import full

I4, F2, U1, I8 = map(np.dtype, ("i4", "f2", "u1", "i8"))
SMALL_TILE, SMALL_RUNS = Tile(256, 4), Merging(3, 64, 1, 32, 1)


@pytest.fixture
def small(monkeypatch):
    """Small tiles reach many tiles and levels with few keys."""
    monkeypatch.setattr(tuning, "radix_sort", lambda *_: SMALL_TILE)
    monkeypatch.setattr(tuning, "merging", lambda *_: SMALL_RUNS)


def check_pairs(data, sort, keys, order):
    """Sort arrays of any layout, in place or into others, and hold them against `order`."""
    arrays = keys, np.arange(len(keys), dtype=I4)
    given = [Placed(data.draw(laid_out(array))) for array in arrays]
    others = [Placed(data.draw(laid_out(np.zeros_like(array)))) for array in arrays]
    out = data.draw(st.sampled_from([given, others]))
    sort(*given, out=tuple(out))
    assert_same(out[1].read(), order.astype(I4))
    assert out[0].read().tobytes() == keys[order].tobytes()
    assert out is given or given[0].read().tobytes() == keys.tobytes()


def seeds(data):
    return data.draw(st.integers(0, 100))


@launches
@drawing(10)
def test_a_radix_sort_is_stable_and_keeps_each_bit_of_its_keys(small, data):
    keys = awkward(data.draw(sizes(SMALL_TILE.per_block, 3)), F2, seeds(data))
    plan = algorithms.make_radix_sort(F2, I4, descending=True)
    check_pairs(data, plan, keys, stable_order(keys, descending=True))


@full
@launches
def test_a_single_pass_works_in_place_too():
    keys = awkward(tuning.radix_sort((9, 0), U1).per_block + 1, "i1")
    assert_same(algorithms.radix_sort(keys), np.sort(keys))
    on_device = Placed(keys)
    assert algorithms.radix_sort(on_device, out=on_device) is on_device
    assert_same(on_device.read(), np.sort(keys))


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
def test_ranks_are_in_numpys_order(dtype, descending):
    order, keys = Order(dtype, descending), awkward(300, dtype)
    rank_of, bits = order.ranking().py_func, keys.view(f"u{dtype.itemsize}")
    with np.errstate(over="ignore"):
        ranks = np.array([rank_of(each) for each in bits])
        assert rank_of(order.last) == 256**dtype.itemsize - 1 >= ranks.max()
    assert_same(np.argsort(ranks, kind="stable"), stable_order(keys, descending))


@launches
def test_a_look_back_sums_totals_up_to_a_prefix_and_waits_out_an_earlier_pass():
    look_back, epoch, tiles = radix_sort._looking_back(4), 2 * PREFIX, 12

    @nas.jit(int32=True, wraparound=False)
    def kernel(states, late, found):
        if cuda.blockIdx.x < tiles:
            return
        if cuda.threadIdx.x < 3:
            found[cuda.threadIdx.x] = look_back(states, cuda.threadIdx.x, epoch)
        elif cuda.threadIdx.x == 32:
            for _ in range(1000):
                cuda.nanosleep(100)
            nas.store(states, (6, 2), late, order="relaxed")

    def state(count, stamp):
        return np.uint64(count << radix_sort._STAMP_BITS | stamp)

    # Tile `n` has `2**n` of each digit. Their prefixes are at the last, first and third.
    states = np.array([[state(1 << n, epoch + TOTAL)] * 3 for n in range(tiles)])
    for digit, tile in enumerate([tiles - 1, 0, 2]):
        states[tile, digit] = state((1 << 40) + (2 << tile) - 1, epoch + PREFIX)
    late, states[6, 2] = states[6, 2], state(999, epoch)  # the last pass's prefix
    kernel[tiles + 1, 64](states, late, found := np.zeros(3, np.int64))
    assert found.tolist() == [(1 << 40) + (1 << tiles) - 1] * 3


@launches
def test_each_pass_has_stamps_of_its_own(small, monkeypatch):
    launch, epochs = Call.launch, []
    monkeypatch.setattr(Call, "launch", lambda *args: epochs.append(args[-3]) or launch(*args))
    algorithms.make_radix_sort(F2, I4, descending=True)(awkward(9, F2), np.zeros(9, I4))
    assert epochs[1:] == [0, PREFIX]


def by_last_digit(a, b):
    return a % 10 < b % 10


@launches
@drawing(12)
def test_a_merge_sort_is_stable_with_any_comparison(small, data):
    keys = awkward(data.draw(sizes(SMALL_RUNS.per_run, 9)), I8, seeds(data))
    plan = algorithms.make_merge_sort(I8, I4, less=by_last_digit)
    check_pairs(data, plan, keys, stable_order(keys % 10))


@full
@launches
def test_every_key_keeps_its_value_whatever_less_does(small):
    plan, size = algorithms.make_merge_sort("f4", I4, less=unruly), 5 * SMALL_RUNS.per_run + 5
    for keys in unruly_keys(size):
        out = Placed(np.ones(size + 64, "f4")[32:-32]), Placed(np.ones(size + 64, I4)[32:-32])
        plan(keys, np.arange(size, dtype=I4), out=out)
        assert_same(np.sort(order := out[1].read()), np.arange(size, dtype=I4))
        assert_same(out[0].read(), keys[order])


@full
@launches
def test_integers_alone_are_merged_at_full_size():
    keys = awkward(tuning.merging((9, 0), [I4], True, False).per_run + 77, I4)
    assert_same(algorithms.merge_sort(keys.reshape(1, -1), less=operator.gt), np.sort(keys)[::-1])


def order_in_segments(keys, offsets):
    order = np.arange(len(keys))
    for start, stop in itertools.pairwise(offsets):
        order[start:stop] = start + stable_order(keys[start:stop])
    return order


@full
@launches
@drawing(25)
def test_segments_of_any_lengths(small, data):
    edges = [0, 1, 2, 3, 4, SMALL_RUNS.per_tile, SMALL_RUNS.per_run, 4 * SMALL_RUNS.per_run]
    length = st.sampled_from(edges) | st.integers(0, 1000)
    groups = data.draw(st.lists(st.tuples(length, st.sampled_from([1, 1, 30])), max_size=6))
    lengths = [n for n, repeats in groups for _ in range(repeats if n < 100 else 1)]
    before, after = data.draw(st.tuples(*[st.sampled_from([0, 0, 5, 200])] * 2))
    offsets = np.cumsum([before, *lengths])
    keys = awkward(offsets[-1] + after, F2, seeds(data))
    plan = algorithms.make_segmented_sort(F2, I4)

    def sort(keys, values, out):
        plan(keys, Placed(data.draw(laid_out(offsets))), values, out=out)

    check_pairs(data, sort, keys, order_in_segments(keys, offsets))


@full
@launches
def test_a_crowd_of_empty_segments_and_offsets_that_are_junk(small):
    plan, random = algorithms.make_segmented_sort(F2, I4), np.random.default_rng(0)
    keys, values = awkward(1000, F2), np.arange(1000, dtype=I4)
    offsets = np.repeat([0, 50, 100, 700, 1000], [1, 4000, 1, 4000, 1])
    assert_same(plan(keys, offsets, values)[1], order_in_segments(keys, offsets).astype(I4))

    for spread in 1000, 2000, 2**62:
        out = Placed(np.zeros(1064, F2)[32:-32]), Placed(np.zeros(1064, I4)[32:-32])
        with pytest.raises(nas.KernelError, match="`offsets` must not decrease, or lie outside"):
            (
                plan(keys, random.integers(-spread // 2, spread, 9), values, out=out),
                cuda.synchronize(),
            )
        assert [len(each.read()) for each in out] == [1000, 1000]  # `read` checks their margins
    for size, wrong in (1000, 1), (1000, 6000), (1000, -1), (0, -1):
        bad = np.minimum(offsets, size)
        bad[wrong] = 1001
        with pytest.raises(nas.KernelError, match="`offsets` must not decrease, or lie outside"):
            plan(keys[:size], bad, values[:size]), cuda.synchronize()


@full
@launches
def test_the_function_checks_offsets_and_sorts_either_way():
    keys, offsets = awkward(9000, "u4"), np.r_[0:8000:16, 9000].astype(np.uint16)
    parts = [np.sort(keys[a:b])[::-1] for a, b in itertools.pairwise(offsets)]
    found = algorithms.segmented_sort(cuda.to_device(keys), offsets, descending=True)
    assert_same(fetched(found), np.concatenate(parts))
    with pytest.raises(ValueError, match=r"`offsets\[500\]` is outside `keys`, which has 8999"):
        algorithms.segmented_sort(keys[1:], offsets)


@launches
def test_refusals_write_nothing(small):
    pairs, alone = algorithms.make_radix_sort(F2, I4, descending=True), algorithms.make_radix_sort
    keys, values = cuda.to_device(F2.type([2, 1, 3])), cuda.to_device(I4.type([0, 2, 3]))
    with pytest.raises(TypeError, match="this plan needs `values` of int32"):
        pairs(keys)
    with pytest.raises(ValueError, match=r"`keys` has the shape \(3,\), and `values` \(2,\)"):
        pairs(keys, values[:2])
    with pytest.raises(ValueError, match=r"`out\[1\]` must have 3 elements, and has 2"):
        pairs(keys, values, out=(keys, cuda.device_array(2, I4)))
    with pytest.raises(ValueError, match=r"`out\[0\]` overlaps `keys`: they must be the very same"):
        pairs(keys[:2], values[:2], out=(keys[1:], None))
    with pytest.raises(TypeError, match="`descending` must be True or False, not 'no'"):
        alone(I4, descending="no")
    with pytest.raises(TypeError, match="`less` must be a strict order, and `le` is not"):
        algorithms.merge_sort(keys, less=operator.le)
    with pytest.raises(TypeError, match="`less` returns float64 for two of float64, and must"):
        algorithms.make_merge_sort("f8", less=lambda a, b: a - b)
    with pytest.raises(TypeError, match="not complex64"):
        algorithms.radix_sort(keys, np.zeros(3, np.complex64))
    assert (fetched(keys).tolist(), fetched(values).tolist()) == ([2, 1, 3], [0, 2, 3])


@full
@launches
def test_an_output_may_be_an_input_but_not_the_other_output_or_the_offsets(small):
    plan = algorithms.make_segmented_sort(I4, I4, offset_dtype=I4)
    keys, values, offsets = (cuda.to_device(I4.type(a)) for a in ([2, 1], [7, 8], [0, 2]))
    with pytest.raises(ValueError, match=r"`out\[1\]` overlaps `out\[0\]`: they must be apart"):
        plan(keys, offsets, values, out=(keys, keys))
    with pytest.raises(ValueError, match="`out` overlaps `offsets`"):
        plan(keys, offsets, values, out=(offsets, None))
    plan(keys, offsets, values, out=(values, keys))
    assert (fetched(values).tolist(), fetched(keys).tolist()) == ([1, 2], [8, 7])


@launches
def test_a_plan_for_keys_alone_takes_no_values():
    with pytest.raises(TypeError, match="this plan sorts keys alone"):
        algorithms.make_radix_sort("i1")(np.int8([1]), np.int8([1]))
