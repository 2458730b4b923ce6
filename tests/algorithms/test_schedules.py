"""The algorithms whose blocks wait for one another, on several of the emulator's schedules."""

import numpy as np
import pytest

import numba_addrspace as nas
from numba_addrspace import algorithms
from tests.algorithms.support import heads_of
from tests.tiers import covering, full

X = np.random.default_rng(0).integers(-99, 99, 70_001, np.int32)
CASES = {
    "scan": (algorithms.inclusive_scan, X.cumsum()),
    "select": (lambda x: algorithms.select(x, is_odd), X[X % 2 == 1]),
    "radix_sort": (algorithms.radix_sort, np.sort(X)),
    "reduce": (algorithms.reduce, X.sum()),
    "runs": (lambda x: algorithms.reduce_by_key(x > 0, x)[1], np.add.reduceat(X, heads_of(X > 0))),
}


def is_odd(v):
    return v % 2 == 1


@covering(most=1)
@pytest.mark.parametrize("name", CASES)
def test_no_schedule_changes_the_result_or_finds_a_race(name):
    function, expected = CASES[name]
    for seed in range(1, 5):
        with nas.emulate(seed=seed):
            np.testing.assert_array_equal(function(X), expected)


@full
def test_no_schedule_changes_the_bits_of_a_float_scan(small_tiles):
    x = np.random.default_rng(0).normal(size=140 * small_tiles.per_block).astype(np.float32)
    results = set()
    for seed in range(8):
        with nas.emulate(seed=seed):
            results.add((found := algorithms.inclusive_scan(x)).tobytes())
    assert len(results) == 1
    np.testing.assert_allclose(found, x.cumsum(dtype=np.float64), atol=1e-3)
