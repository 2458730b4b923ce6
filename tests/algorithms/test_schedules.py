"""The algorithms whose blocks wait for one another, on several of the emulator's schedules."""

import numpy as np
import pytest

import numba_addrspace as nas
from numba_addrspace import algorithms
from tests.tiers import covering

X = np.random.default_rng(0).integers(-99, 99, 70_001, np.int32)
CASES = {
    "scan": (algorithms.inclusive_scan, X.cumsum()),
    "select": (lambda x: algorithms.select(x, is_odd), X[X % 2 == 1]),
    "radix_sort": (algorithms.radix_sort, np.sort(X)),
    "reduce": (algorithms.reduce, X.sum()),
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
