"""Constant indices outside a static shape, and those that only look so."""

import numpy as np
import pytest
from numba import cuda, float32, int32

from tests.analysis.refusals import (
    GRID,
    OTHER_BUILDS,
    POINTS,
    TABLE,
    Cases,
    assert_allowed,
    assert_refused,
)

N = 4

refused, allowed = Cases(), Cases()
device = cuda.jit(device=True)


@refused(r"index 4 is outside axis 0 of `tile`, which is a SHARED array of shape \(4,\)")
def index_past_the_end(a, out):
    tile = cuda.shared.array(N, float32)
    if cuda.grid(1) < len(a):
        out[0] = tile[N]  # here


@refused(r"index -5 is outside axis 1 of `mine`, which is a LOCAL array of shape \(2, 4\)")
def index_before_the_start(a, out):
    mine = cuda.local.array((2, N), float32)
    mine[cuda.threadIdx.x, -N - 1] = 1  # here


@refused(r"index 8 is outside axis 0 of `TABLE`, which is a CONSTANT")
def index_by_the_length(a, out):
    out[0] = TABLE[len(TABLE)]  # here


@refused(r"index 4 is outside axis 1 of `GRID`")
def index_after_an_ellipsis(a, out):
    out[0] = GRID[..., GRID.shape[1]][0]  # here


@refused(r"index 3 is outside axis 0 of `row`, .* shape \(3,\)")
def index_of_a_view(a, out):
    row = GRID[cuda.threadIdx.x, 1:]
    out[0] = row[3]  # here


@refused(r"index 2 is outside axis 0 of `POINTS\[...\].v`")
def index_of_a_nested_array(a, out):
    out[0] = POINTS[0].v[2]  # here


@refused(r"index 2 is outside axis 1 of `tile`")
def index_of_an_atomic(a, out):
    tile = cuda.shared.array((2, 2), int32)
    cuda.atomic.add(tile, (0, 2), 1)  # here


@refused(r"index 4 is outside axis 0 of `GRID\[...\]`")
def index_of_a_threads_row(a, out):
    for i in range(len(a)):
        out[i] = GRID[cuda.threadIdx.x][int32(4)]  # here


@refused(r"index 8 is outside axis 0 of `GRID.flat`")
def index_of_flat(a, out):
    if a[0] > 0:
        out[0] = GRID.flat[8]  # here


@refused(r"index 4 is outside axis 0 of `TABLE.reshape")
def index_of_a_reshaped_array(a, out):
    out[0] = TABLE.reshape((4, 2))[4, 0]  # here


@refused(r"index 4 is outside axis 0 of `TABLE.reshape.* shape \(4, 2\)")
def index_of_an_inferred_extent(a, out):
    out[0] = TABLE.reshape(-1, 2)[4, 0]  # here


@refused(r"index 2 is outside axis 1 of `GRID.transpose")
def index_of_a_transpose(a, out):
    out[0] = GRID.transpose()[0, 2]  # here


@refused(r"index 4 is outside axis 0 of `row`")
def index_of_each_row(a, out):
    for row in GRID:
        out[0] += row[4]  # here


@device
def item(vector, index):
    return vector[index]  # here


@refused(r"index 2 is outside axis 0 of `vector`")
def index_passed_to_a_callee(a, out):
    out[0] = item(cuda.local.array(2, float32), 2)  # here


@device
def norm(v, dimensions):
    total = v[0] + v[1]
    if len(v) > 2:
        total += v[2]
    if dimensions > 3:
        total += v[3]
    return total


@allowed("")
def an_index_that_the_shape_or_the_caller_rules_out(a, out):
    out[0] = norm(cuda.local.array(2, float32), len(a))


@device
def accumulate(total, atomic=False):
    if atomic:
        cuda.atomic.add(total, 0, 1)


@allowed("")
def code_for_any_dimension(a, out):
    v = cuda.local.array((N, 2), float32)[1]
    accumulate(v)
    if len(v) > 2 or a.itemsize == 8 or out.shape[0] > 2:
        out[0] = v[2]
    for k in range(2):
        if k == 2:
            out[1] = v[2]
    for _ in range(len(v) - 2):
        out[2] = v[2]
    for _ in v[2:]:
        out[2] = v[2]
    out[3] = v[: N / 2][0]


@allowed("")
def the_first_and_last_index_and_a_long_slice(a, out):
    out[0] = GRID[-2, 3] + GRID.T[3, 1] + GRID[:, 2:99][1, 1] + GRID[1][3]
    out[1] = GRID.transpose()[3, 1] + GRID.reshape(len(a), -1)[0, 7] + GRID.reshape(-1)[7]


@allowed("")
def an_index_that_wraps_around(a, out):
    out[0] = TABLE[(np.uint64(12345) * np.uint64(0x1E3779B97F4A7C15)) >> np.uint64(61)]
    out[1] = TABLE[~np.uint32(0xFFFFFFF8)]


@allowed("")
def a_shape_that_the_loop_changes(a, out):
    row = cuda.shared.array(2, float32)
    for i in range(len(a)):
        if i:
            out[i] = item(row, 5)
        row = cuda.shared.array(8, float32)


test_refused = refused.each(assert_refused)
test_allowed = allowed.each(assert_allowed)


@pytest.mark.parametrize("build", OTHER_BUILDS)
def test_refused_in_every_build(build):
    assert_refused(*refused["index_of_a_view"], **build)
