"""`select`, `three_way_partition` and `unique_by_key`."""

import numpy as np
import pytest
from hypothesis import strategies as st
from numba import cuda

from numba_addrspace import algorithms
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.compiler.target import HOPPER
from tests.algorithms.support import Placed, assert_same, drawing, fetched, laid_out, noise, sizes
from tests.support import launches

I4, F8 = np.dtype(np.int32), np.dtype(np.float64)


def is_negative(x):
    return x < 0


def is_even(x):
    return x % 2 == 0


@launches
@drawing(12)
def test_select_keeps_order_and_writes_no_more_than_it_keeps(data):
    size, shift = (
        data.draw(sizes(tuning.compaction(HOPPER, [I4], I4).per_block)),
        st.sampled_from([0, 95, 100, -100]),
    )
    x = data.draw(laid_out(noise(size, I4) + data.draw(shift)))
    out = Placed(data.draw(laid_out(np.full(size + 2, 7, I4))))
    _, count = algorithms.make_select(I4, is_negative)(Placed(x), out=(out, None))
    kept = x[x < 0]
    assert_same(fetched(count), np.int64(len(kept)))
    assert_same(out.read(), np.r_[kept, out.host[len(kept) :]])


@launches
def test_the_function_trims_its_result():
    x, out = noise((30, 20), I4), cuda.device_array(1000, I4)
    assert_same(algorithms.select(x, is_negative), x[x < 0])
    assert_same(fetched(algorithms.select(Placed(x.T), is_negative, out=out)), x.T[x.T < 0])
    assert_same(fetched(algorithms.select(x, is_negative, out=Placed(x.ravel()))), x[x < 0])
    assert algorithms.select(cuda.to_device(abs(x)), is_negative).shape == (0,)


@launches
@drawing(12)
def test_each_part_keeps_its_order(data):
    size, scale = (
        data.draw(sizes(tuning.compaction(HOPPER, [I4], I4, 3).per_block)),
        st.sampled_from([1, 1, 2, 0]),
    )
    x = data.draw(laid_out(noise(size, I4) * data.draw(scale)))
    parts = algorithms.three_way_partition(Placed(x), is_negative, is_even)
    part = np.select([is_negative(x), is_even(x)], [0, 1], 2)
    assert [fetched(p).tolist() for p in parts] == [x[part == n].tolist() for n in range(3)]


@launches
@drawing(12)
def test_unique_keeps_the_first_of_each_run(data):
    size = data.draw(sizes(tuning.compaction(HOPPER, [F8, I4], (F8, I4)).per_block))
    choices, run = np.array([0.0, -0.0, np.nan, np.inf]), data.draw(st.sampled_from([1, 3, 4000]))
    keys = data.draw(laid_out(choices[noise(size, int, 2)[np.arange(size) // run]]))
    values = data.draw(laid_out(np.arange(size, dtype=I4)))
    found_keys, found_values = algorithms.unique_by_key(Placed(keys), Placed(values))
    heads = np.r_[True, keys[1:] != keys[:-1]][:size]
    assert_same(fetched(found_values), values[heads])
    assert fetched(found_keys).tobytes() == keys[heads].tobytes()


@launches
def test_outputs_must_have_room_for_everything_and_be_apart():
    x, select = cuda.to_device(noise(9, I4)), algorithms.make_select(I4, is_negative)
    out = cuda.device_array(9, I4)
    with pytest.raises(ValueError, match=r"`out\[0\]` must be 1-D, with room for all 9"):
        select(x, out=(out[:8], None))
    with pytest.raises(ValueError, match=r"`out\[0\]` overlaps `x`: they must be apart"):
        select(x, out=(x, None))
    with pytest.raises(TypeError, match="`out` must be a tuple of 2 arrays"):
        select(x, out=out)
    with pytest.raises(ValueError, match=r"`out\[2\]` overlaps `out\[0\]`"):
        algorithms.three_way_partition(x, is_negative, is_even, out=(out, None, out))
    with pytest.raises(ValueError, match=r"`out\[1\]` overlaps another output"):
        algorithms.three_way_partition(x, is_negative, is_even, out=[noise(9, I4)] * 3)
    with pytest.raises(ValueError, match=r"`keys` has the shape \(3,\), and `values` \(9,\)"):
        algorithms.unique_by_key(np.zeros(3), x)


@launches
def test_a_numpy_result_has_none_of_the_pools_old_bytes():
    x = np.arange(1, 1000, dtype=I4)
    algorithms.transform(abs, x)
    kept, count = algorithms.make_select(I4, lambda v: v > 990)(x)
    assert count == 9
    assert not kept[count:].any()
