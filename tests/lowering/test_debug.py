import numpy as np
from numba import cuda, float32

import numba_addrspace as nas
from tests.corpus import Case
from tests.support import BUILDS, build, launches

DEBUG = BUILDS["debug"]


def swaps_two_shapes(out, n):
    x, y = cuda.shared.array(4, float32), cuda.shared.array(8, float32)
    x[0], y[0] = 1, 2
    for i in range(n):
        x, y = y, x
        out[i] = 10 * x[0] + y[0]


CASE = Case(swaps_two_shapes, (1, 1), (np.zeros(3), 3), {0: np.array([21, 12, 21])})


def test_versions_of_a_variable_do_not_share_a_union():
    assert "DW_TAG_union_type" not in (llvm := build(CASE.kernel, CASE.args, **DEBUG).llvm)
    assert "DW_TAG_variant_part" not in llvm
    assert 'name: "x"' in llvm


@launches
def test_a_swap_of_two_shapes_matches():
    CASE.check(nas.jit(**DEBUG))
