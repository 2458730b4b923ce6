"""`reduce`, the scans and `segmented_reduce`."""

import itertools
import operator

import numpy as np
import pytest
from hypothesis import strategies as st
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise import surveys
from tests.algorithms.support import Placed, assert_same, drawing, fetched, laid_out, noise, sizes
from tests.device.test_collectives import compose, composed, maps
from tests.support import launches
from tests.tiers import full

U4, F8 = np.dtype(np.uint32), np.dtype(np.float64)
INIT = 0x30005


@launches
@drawing(12)
def test_reduce_keeps_the_order(data):
    size = data.draw(sizes(tuning.reduce([U4], U4).per_block, tuning.REDUCE_ALONE + 1))
    x = data.draw(laid_out(maps(size)))
    init = data.draw(st.sampled_from([INIT, None])) if size else INIT
    expected = composed(x, *[init] * (init is not None))[-1]
    assert_same(fetched(algorithms.reduce(Placed(x), compose, init=init)), np.uint32(expected))


@launches
def test_reduce_gives_blocks_several_tiles_once_there_are_many(monkeypatch):
    monkeypatch.setattr(tuning, "REDUCE_WARPS", 2 * tuning.reduce([U4], U4).warps)
    x = maps(5 * tuning.reduce([U4], U4).per_block + 9)
    assert algorithms.reduce(x, compose) == composed(x)[-1]


@full
@launches
def test_sums_of_small_integers_widen_and_any_shape_will_do():
    x = np.full((300, 200), 127, np.int8)
    assert_same(algorithms.reduce(x), x.sum())
    assert_same(fetched(algorithms.reduce(Placed(x[::2, 1:8].T), init=-5)), x[::2, 1:8].sum() - 5)
    assert_same(algorithms.reduce(x[:0]), np.int64(0))


@launches
def test_a_built_in_reduction_reads_a_transposed_array_in_place(monkeypatch):
    monkeypatch.delattr(surveys, "queue_copy")
    x = noise((30, 20), np.int8).T
    assert_same(fetched(algorithms.reduce(Placed(x))), x.sum())


@full
@launches
def test_a_logical_reduction_takes_the_truth_of_float16():
    for last in -0.0, 6e-8, -1, np.nan:
        x = np.float16([0, -0.0, last])
        assert_same(algorithms.reduce(x, np.logical_or), x.any())


@launches
def test_max_follows_numpy_on_nan_and_infinity():
    for special in np.nan, np.inf, -np.inf:
        x = noise(700, np.float32)
        x[333] = special
        assert_same(algorithms.reduce(x, max), x.max())
    with pytest.raises(ValueError, match="`x` is empty and the operator has no identity"):
        algorithms.reduce(x[:0], max)


@launches
@drawing(12)
def test_inclusive_scan_keeps_the_order(data):
    x = data.draw(laid_out(maps(data.draw(sizes(tuning.scan([U4], U4).per_block)))))
    out = Placed(data.draw(laid_out(np.zeros_like(x))))
    assert algorithms.inclusive_scan(Placed(x), compose, out=out) is out
    assert_same(out.read(), np.uint32(composed(x)))


@full
@launches
@drawing(10)
def test_exclusive_scan_keeps_the_order_and_in_place(data):
    x = Placed(data.draw(laid_out(maps(data.draw(sizes(tuning.scan([U4], U4).per_block))))))
    algorithms.exclusive_scan(x, compose, init=INIT, out=x)
    assert_same(x.read(), np.uint32(composed(x.host, INIT)[:-1]))


@full
@launches
@pytest.mark.parametrize(
    ("op", "dtype", "expected"),
    [
        (operator.mul, "i8", [1, 6, 18]),
        (operator.iand, "u1", [255, 6, 2]),
        (np.maximum, "f2", [-np.inf, 6, 6]),
        (min, "i2", [32767, 6, 3]),
    ],
)
def test_an_exclusive_scan_starts_from_the_identity(op, dtype, expected):
    assert_same(
        algorithms.exclusive_scan(np.array([6, 3, 4], dtype), op), np.array(expected, dtype)
    )


@full
@launches
def test_a_plan_reports_an_empty_segment_that_has_no_identity():
    x, offsets = np.uint64([5, 6, 7]), np.array([0, 2, 2, 3])
    with pytest.raises(nas.KernelError, match="a segment is empty, and `op` has no identity"):
        algorithms.make_segmented_reduce("u8", min)(x, offsets)
    assert_same(
        algorithms.make_segmented_reduce("u8", min, init=6)(x, offsets), np.uint64([5, 6, 6])
    )


@full
@launches
def test_a_scan_of_doubles_carries_infinity_and_nan():
    x = noise(2 * tuning.scan([F8], F8).per_block + 99, F8) * 2**30 + 0.5
    x[[len(x) * 2 // 3, -50]] = np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        assert_same(algorithms.inclusive_scan(x), x.cumsum())


LENGTHS = st.sampled_from([0, 1, 16, 64, 65, 1000, 4095, 4096, 8191, 13000]) | st.integers(0, 99)


@launches
@drawing(10)
def test_segments_of_every_length_keep_their_order(data):
    offsets = np.cumsum(data.draw(st.lists(LENGTHS, min_size=1, max_size=9)), dtype=np.int32)
    x = data.draw(laid_out(maps(offsets[-1] + 3)))
    found = algorithms.segmented_reduce(Placed(x), Placed(offsets), compose, init=INIT)
    expected = [composed(x[a:b], INIT)[-1] for a, b in itertools.pairwise(offsets)]
    assert_same(fetched(found), np.uint32(expected))


@launches
def test_many_short_segments():
    offsets = np.cumsum(np.abs(noise(700, np.int32, 20)) + 1, dtype=np.int32)
    x = maps(offsets[-1])
    expected = [composed(x[a:b])[-1] for a, b in itertools.pairwise(offsets)]
    assert_same(algorithms.segmented_reduce(x, offsets, compose), np.uint32(expected))


BAD_OFFSETS = {
    r"`offsets\[1\]` is outside `x`, which has 9000": [0, 9001, 5],
    r"`offsets\[0\]` is outside": [-(2**31), 2**31 - 1],
    r"`offsets\[2\]` is less than the one before": [0, 9000, 0, 8500, 100, 9000],
    r"ends at `offsets\[2\]` is empty": [0, 4, 4],
}


@launches
def test_bad_offsets_are_refused_by_the_function_and_reported_by_a_plan():
    x, plan = maps(9000), algorithms.make_segmented_reduce(U4, compose, offset_dtype=np.int32)
    for message, offsets in BAD_OFFSETS.items():
        out = Placed(np.zeros(20, U4)[4:][: len(offsets) - 1])
        with pytest.raises(ValueError, match=message):
            algorithms.segmented_reduce(x, np.int32(offsets), compose, out=out)
        assert not out.read().any()
        with pytest.raises(nas.KernelError, match=r"must not decrease, or lie outside|is empty"):
            plan(x, np.int32(offsets), out=out), cuda.synchronize()
        out.read()
    assert plan(x, np.int32([0, 9000]))[0] == composed(x)[-1]


@pytest.mark.gpu
def test_float_reductions_give_the_same_bits_every_time():
    x = cuda.to_device(np.random.default_rng(0).normal(size=10**7).astype(np.float32))
    offsets = cuda.to_device(np.array([0, 17, 5000, 10**6, 10**7]))
    whole, parts = algorithms.make_reduce(x.dtype), algorithms.make_segmented_reduce(x.dtype)
    assert len({fetched(whole(x)).tobytes() for _ in range(50)}) == 1
    assert len({fetched(parts(x, offsets)).tobytes() for _ in range(50)}) == 1


def fussy(x):
    if x < 0:
        raise ValueError
    return x


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: algorithms.make_reduce("S4"), TypeError, r"not \|S4"),
        (lambda: algorithms.make_reduce(">f4"), TypeError, "not >f4"),
        (lambda: algorithms.make_reduce("f4", "+"), TypeError, "must be a function"),
        (lambda: algorithms.make_reduce("f4", operator.sub), TypeError, "`sub` is not among"),
        (lambda: algorithms.make_reduce("f4", operator.xor), TypeError, "cannot reduce.*float32"),
        (lambda: algorithms.make_reduce("f4", compose), TypeError, "cannot compile `compose`"),
        (lambda: algorithms.make_reduce("f4", lambda a: a), TypeError, "cannot compile"),
        (lambda: algorithms.make_reduce("f4", lambda a, b: fussy(a)), TypeError, "`fussy` has a"),
        (lambda: algorithms.make_reduce("f4", lambda a, b, *, c=1: c), TypeError, "keyword-only"),
        (lambda: algorithms.make_reduce("i4", lambda a, b: a / b), TypeError, "returns float64"),
        (lambda: algorithms.make_reduce("u1", max, init=256), ValueError, "uint8 cannot hold"),
        (lambda: algorithms.make_reduce("i4", init=0.5), ValueError, "int64 cannot hold"),
        (lambda: algorithms.make_segmented_reduce("f4", offset_dtype="f4"), TypeError, "integers"),
    ],
)
def test_an_invalid_combination_fails_when_the_plan_is_made(make, error, message):
    with pytest.raises(error, match=message):
        make()
