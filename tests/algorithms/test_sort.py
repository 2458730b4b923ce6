"""`radix_sort`, `merge_sort`, `argsort` and `segmented_sort`."""

import itertools
import operator

import numpy as np
import pytest
from hypothesis import strategies as st
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._plan.dtypes import BFLOAT16
from numba_addrspace.algorithms._sort import onesweep
from numba_addrspace.algorithms._sort.onesweep import PREFIX, TOTAL, look_back
from numba_addrspace.algorithms._sort.orders import Order
from numba_addrspace.algorithms._tuning import ANY_SIZE, Merging, Sweeping, Tile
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


def shrink(monkeypatch, as_for_many):
    """Small tiles reach many tiles and levels with few keys."""
    sweeping = Sweeping(ANY_SIZE, SMALL_TILE, 4, 1 + as_for_many, as_for_many, Tile(256, 1, 2), 2)

    def mergings(cc, dtypes, is_built_in, *_):
        return [
            (ANY_SIZE, SMALL_RUNS._replace(launches=2 if as_for_many or not is_built_in else 1))
        ]

    monkeypatch.setattr(tuning, "sweeps", lambda *_: [sweeping])
    monkeypatch.setattr(tuning, "mergings", mergings)


@pytest.fixture
def small(monkeypatch):
    """The kernels for many keys."""
    shrink(monkeypatch, True)


@pytest.fixture
def few(monkeypatch):
    """Those for few keys."""
    shrink(monkeypatch, False)


@pytest.fixture
def launched(monkeypatch):
    """The arguments of each launch."""
    launch, seen = Call.launch, []
    monkeypatch.setattr(Call, "launch", lambda *a, **k: seen.append(a) or launch(*a, **k))
    return seen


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
    keys = awkward(3 * tuning.sweeps((9, 0), U1)[0].tile.per_block + 1, "i1")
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
    epoch, tiles = 2 * PREFIX, 12

    @nas.jit(int32=True, wraparound=False)
    def kernel(states, late, found):
        if cuda.blockIdx.x < tiles:
            return
        if cuda.threadIdx.x < 3:
            found[cuda.threadIdx.x] = look_back(states, cuda.threadIdx.x, epoch, 4)
        elif cuda.threadIdx.x == 32:
            for _ in range(1000):
                cuda.nanosleep(100)
            nas.store(states, (6, 2), late, order="relaxed")

    def state(count, stamp):
        return np.int64(count << onesweep.STAMP_BITS | stamp)

    # Tile `n` has `2**n` of each digit. Their prefixes are at the last, first and third.
    states = np.array([[state(1 << n, epoch + TOTAL)] * 3 for n in range(tiles)])
    for digit, tile in enumerate([tiles - 1, 0, 2]):
        states[tile, digit] = state((1 << 40) + (2 << tile) - 1, epoch + PREFIX)
    late, states[6, 2] = states[6, 2], state(999, epoch)  # the last pass's prefix
    kernel[tiles + 1, 64](states, late, found := np.zeros(3, np.int64))
    assert found.tolist() == [(1 << 40) + (1 << tiles) - 1] * 3


@launches
def test_each_pass_has_stamps_of_its_own(small, launched):
    algorithms.make_radix_sort(F2, I4, descending=True)(awkward(200, F2), np.zeros(200, I4))
    assert [arguments[-4] for arguments in launched[1:]] == [0, 1]


def with_some_digits(data, size):
    """Draw `int32` keys that differ only in some of their bytes."""
    mask = np.uint8(data.draw(st.lists(st.sampled_from([0, 255]), min_size=4, max_size=4)))
    return awkward(size, I4, seeds(data)) & mask.view(I4) ^ 0x01020304


@full
@launches
@drawing(16)
def test_passes_are_skipped_whichever_digits_agree(few, data):
    keys = with_some_digits(data, data.draw(st.sampled_from([193, 1030])))
    check_pairs(data, algorithms.make_radix_sort(I4, I4), keys, stable_order(keys))


@launches
def test_a_skipped_pass_writes_nothing(few):
    (sweeper,) = algorithms.make_radix_sort(I4, I4)._sorter.sweepers
    keys, states = (cuda.to_device(a) for a in (I4.type([0, 256] * 600), np.zeros((5, 256), I8)))
    with Call(None, keys=keys) as call:
        line, table = call.reads("keys", keys, I4), call.changes("states", states, I8)
        starts, stamps = table.split(4)
        call.launch(sweeper.count_digits, 1, line, starts)
        for step in 0, 2, 3:
            call.launch(sweeper.sweep, 2, [line] * 6, starts, stamps, step, False, 0, 0)
    assert fetched(states)[0, 0] == 0b10
    assert not fetched(states)[4].any()


@full
@launches
@pytest.mark.parametrize(("as_for_many", "index"), [(True, I4), (False, I8), (True, "u2")], ids=str)
@drawing(10)
def test_an_argsort_is_stable(monkeypatch, as_for_many, index, data):
    shrink(monkeypatch, as_for_many)
    monkeypatch.setattr(tuning, "NARROW_INDICES", 1500)
    keys = with_some_digits(data, data.draw(sizes(SMALL_TILE.per_block) | st.integers(0, 200)))
    out = Placed(data.draw(laid_out(np.zeros(len(keys), index))))
    plan = algorithms.make_argsort(I4, descending=True, result_dtype=index)
    assert plan(Placed(data.draw(laid_out(keys))), out=out) is out
    assert_same(out.read(), stable_order(keys, True).astype(index))


def hard_keys(dtype, size=300):
    random, dtype = np.random.default_rng(0), np.dtype(dtype)
    if dtype.kind == "c":
        parts = random.choice([0.0, -0.0, 1, -2, np.inf, np.nan], 2 * size)
        return parts.astype(dtype.char.lower()).view(dtype)
    return awkward(size, f"i{dtype.itemsize}").view(dtype)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", [BFLOAT16, np.dtype("M8[s]"), np.dtype("m8[ns]")], ids=str)
def test_nan_and_nat_rank_last(dtype, descending):
    order, keys = Order(dtype, descending), hard_keys(dtype)
    rank_of, bits = order.ranking().py_func, keys.view(f"u{dtype.itemsize}")
    with np.errstate(over="ignore"):
        ranks = np.array([rank_of(each) for each in bits])
        assert rank_of(order.last) == 256**dtype.itemsize - 1
    if dtype == BFLOAT16:
        expected = stable_order((bits.astype("u4") << 16).view("f4"), descending)
    else:
        expected = np.lexsort((~keys.view(I8) if descending else keys.view(I8), np.isnat(keys)))
    assert_same(np.argsort(ranks, kind="stable"), expected)


@full
@launches
@pytest.mark.parametrize("dtype", ["c8", "c16", "M8[s]", "?", BFLOAT16], ids=str)
def test_other_dtypes_are_in_numpys_order(dtype):
    keys = awkward(300, "?") if dtype == "?" else hard_keys(dtype)
    wide = (keys.view("u2").astype("u4") << 16).view("f4") if dtype == BFLOAT16 else keys
    assert algorithms.radix_sort(keys).tobytes() == keys[np.argsort(wide, kind="stable")].tobytes()


@st.composite
def blocks(draw, shape, dtype):
    """Draw an array of this shape, with its axes in any order in memory, and perhaps gaps."""
    axes, step = draw(st.permutations(range(len(shape)))), draw(st.sampled_from([1, 1, -1, 2]))
    extents = [shape[axis] for axis in axes]
    base = np.ones([*extents[:-1], extents[-1] * abs(step)], dtype)
    return base[..., ::step].transpose(np.argsort(axes))


SHAPES = st.tuples(st.integers(0, 3), st.sampled_from([1, 2, 50, 192, 193, 500]), st.integers(1, 3))


@full
@launches
@drawing(15)
def test_an_axis_has_any_strides(few, data):
    shape = data.draw(SHAPES)
    keys, values, *others = (data.draw(blocks(shape, I4)) for _ in range(4))
    keys[...] = awkward(keys.size, I4, seeds(data)).reshape(shape)
    values[...] = np.arange(keys.size).reshape(shape)
    given, order = (Placed(keys), Placed(values)), np.argsort(keys, 1, "stable")
    assert_same(algorithms.make_argsort(I4, axis=-2)(keys), order)
    out = data.draw(st.sampled_from([given, tuple(map(Placed, others))]))
    algorithms.make_radix_sort(I4, I4, axis=1)(*given, out=out)
    for found, array in zip(out, (keys, values), strict=True):
        assert_same(found.read(), np.take_along_axis(array, order, 1))


@full
@launches
def test_short_rows_and_short_segments_take_one_launch(launched):
    keys = awkward(9990, "u4")
    assert_same(algorithms.radix_sort(keys.reshape(-1, 30), axis=1), np.sort(keys.reshape(-1, 30)))
    assert len(launched) == 1
    for lengths in [0, 0, 7, 31], [1000, 3, 0], [2047]:
        offsets = 100 + np.cumsum([0, *lengths * (9000 // sum(lengths))])
        launched.clear()
        algorithms.segmented_sort(placed := Placed(keys), offsets, out=placed)
        assert_same(placed.read(), keys[order_in_segments(keys, offsets)])
        assert len(launched) <= 2  # and one checks the offsets


@full
@launches
@drawing(8)
def test_tuples_sort_lexicographically_and_in_place(few, data):
    size = data.draw(sizes(SMALL_RUNS.per_run, 4))
    arrays = awkward(size, U1, seeds(data)) % 3, awkward(size, F2), np.arange(size) * 1j
    a, b, values = (Placed(data.draw(laid_out(array))) for array in arrays)
    algorithms.make_merge_sort((U1, F2), "c16")((a, b), values, out=((a, b), values))
    order = np.lexsort((arrays[1].astype("f4"), arrays[0]))
    for found, array in zip((a, b, values), arrays, strict=True):
        assert found.read().tobytes() == array[order].tobytes()


@full
@launches
def test_lazy_inputs_and_what_less_captures(launched):
    def nearest(centre):
        return lambda a, b: abs(a[0] + a[1] - centre) < abs(b[0] + b[1] - centre)

    x, kernels = np.random.default_rng(0).integers(0, 100, 300), set()
    keys = x, algorithms.mapped(operator.floordiv, x, 7)
    for centre in 20, 70:
        found, order = algorithms.merge_sort(keys, algorithms.counting(300), less=nearest(centre))
        assert_same(order, stable_order(abs(x + x // 7 - centre)))
        assert_same(found[1], x[order] // 7)
        kernels.add(tuple(arguments[1] for arguments in launched))
        launched.clear()
    assert len(kernels) == 1
    offsets = algorithms.mapped(operator.mul, algorithms.counting(4), 100)
    found = algorithms.segmented_sort(algorithms.mapped(operator.neg, x), offsets)
    assert_same(found, np.sort(-x.reshape(3, 100)).ravel())


@full
@launches
def test_each_row_keeps_its_keys_whatever_less_does(small):
    plan = algorithms.make_merge_sort("f4", I4, less=unruly, axis=1)
    values = np.arange(3 * 450, dtype=I4).reshape(3, -1)
    for keys in unruly_keys(values.size):
        found, order = plan(keys.reshape(3, -1), values)
        assert_same(np.sort(order), values)
        assert_same(found, keys[order])


@launches
def test_a_binder_serves_other_sizes_and_chooses_kernels_by_them(few, monkeypatch):
    plan, calls, enter = algorithms.make_radix_sort(I4, I4), [], Call.__enter__
    monkeypatch.setattr(Call, "__enter__", lambda call: calls.append(call) or enter(call))
    for size in 1100, 1101, 1102, 1103, 2100, 100:
        keys = awkward(size, I4)
        given = cuda.to_device(keys), cuda.to_device(np.arange(size, dtype=I4))
        calls.clear()
        assert_same(fetched(plan(*given, out=given)[1]), I4.type(stable_order(keys)))
        assert size not in (1103, 2100) or not calls


@full
@launches
def test_a_plan_is_stored(small):
    plan = nas.deserialize(nas.serialize(algorithms.make_argsort(F2, axis=0, result_dtype=I4)))
    keys = awkward(900, F2).reshape(-1, 2)
    assert_same(plan(keys), np.argsort(keys.astype("f4"), 0, "stable").astype(I4))
    plan = nas.deserialize(nas.serialize(algorithms.make_radix_sort(F2, I4, descending=True)))
    assert_same(
        plan(keys.ravel(), np.arange(900, dtype=I4))[1], I4.type(stable_order(keys.ravel(), True))
    )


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
def test_integers_alone_are_merged_at_full_size(monkeypatch):
    keys = awkward(tuning.merging((9, 0), [I4], True, True).per_run + 77, I4)
    assert_same(algorithms.merge_sort(keys.reshape(1, -1), less=operator.gt), np.sort(keys)[::-1])
    monkeypatch.setattr(tuning, "SMALL_MERGES", dict.fromkeys([True, False], (1, (512, 9))))
    plan = algorithms.make_segmented_sort(I4, descending=True)
    assert_same(plan(keys, np.array([0, len(keys)])), np.sort(keys)[::-1])


@full
@launches
@pytest.mark.parametrize("n", [1, 2])
def test_the_larger_tiles_at_full_size(monkeypatch, n):
    shape = tuning.sweeps((9, 0), I4, I4)[n]._replace(most=ANY_SIZE)
    monkeypatch.setattr(tuning, "sweeps", lambda *_: [shape])
    keys = awkward(shape.tile.per_block + 77, "f4")
    assert_same(algorithms.make_argsort("f4", result_dtype=I4)(keys), I4.type(stable_order(keys)))


def order_in_segments(keys, offsets):
    order = np.arange(len(keys))
    for start, stop in itertools.pairwise(offsets):
        order[start:stop] = start + stable_order(keys[start:stop])
    return order


@full
@launches
@pytest.mark.parametrize("as_for_many", [False, True])
@drawing(15)
def test_segments_of_any_lengths(monkeypatch, as_for_many, data):
    shrink(monkeypatch, as_for_many)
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
    with pytest.raises(nas.KernelError, match="`offsets` must not decrease, or lie outside"):
        plan(keys[:99], np.array([-1, 2**32 - 5000, 0]), values[:99]), cuda.synchronize()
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
    with pytest.raises(TypeError, match="the dtype of `values` must be bool, an integer"):
        alone(I4, "S3")
    with pytest.raises(TypeError, match="the dtype of `out` must be one of the integers"):
        algorithms.argsort(values, out=keys)
    with pytest.raises(ValueError, match="`out` has the dtype uint8, and may have to hold 256"):
        algorithms.argsort(np.zeros(257, I4), out=np.zeros(257, U1))
    with pytest.raises(ValueError, match="`out` overlaps `keys`"):
        algorithms.argsort(values, out=values)
    with pytest.raises(np.exceptions.AxisError):
        algorithms.radix_sort(keys, axis=1)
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
