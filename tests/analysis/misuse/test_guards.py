"""Which tests excuse the statement under them, and which only look as if they did."""

import enum

import numpy as np
from numba import cuda, float32, int32
from numba.cuda import grid as position

import numba_addrspace as nas
from tests.analysis.refusals import Cases, assert_allowed, assert_refused

POINTS = (float32[:, ::1], float32[::1])
OVERRUN = "index 2 is outside axis 0 of `v`"

refused, allowed = Cases(), Cases()
device = cuda.jit(device=True)


@device
def add(total, is_private):
    if is_private:
        total[0] += 1
    else:
        cuda.atomic.add(total, 0, 1)  # here


@device
def is_local(array):
    return nas.is_in(array, nas.LOCAL)


@device
def owners(array):
    if nas.is_in(array, nas.LOCAL):
        return 1
    return cuda.blockDim.x


@allowed("")
def is_in_as_an_argument(a, out):
    mine = cuda.local.array(2, float32)
    add(is_private=nas.is_in(mine, nas.LOCAL), total=mine)


@allowed("")
def is_in_as_a_result(a, out):
    mine = cuda.local.array(2, float32)
    if not is_local(mine):
        cuda.atomic.add(mine, 0, 1)


@allowed("")
def is_in_chooses_a_result(a, out):
    mine = cuda.local.array(2, float32)
    if owners(mine) > 1:
        cuda.atomic.add(mine, 0, 1)


@allowed("")
def is_in_sets_a_flag(a, out):
    mine, is_contended = cuda.local.array(2, float32), True
    if nas.is_in(mine, nas.LOCAL):
        is_contended = False
    if is_contended:
        cuda.atomic.add(mine, 0, 1)


@refused("atomic on `total`")
def is_in_decides_something_else(a, out):
    mine = cuda.local.array(2, float32)
    if is_local(mine):
        out[0] = 1
    add(mine, a[0] > 0)  # here


@allowed("")
def is_in_travels_with_its_array(a, out):
    mine = cuda.local.array(2, float32)
    job = (mine, nas.is_in(mine, nas.LOCAL))
    add(*job)


@allowed("")
def is_in_in_a_kernel_that_never_ends(a, out):
    mine = cuda.local.array(2, float32)
    while True:
        if not is_local(mine):
            cuda.atomic.add(mine, 0, 1)


@allowed("")
def is_in_ends_a_loop(a, out):
    total = cuda.local.array(2, float32)
    while nas.is_in(total, nas.LOCAL):
        total = out
    cuda.atomic.add(total, 0, 1)


@allowed("")
def is_in_replaces_an_array(a, out):
    total = cuda.local.array(2, float32) if a[0] else a
    if nas.is_in(total, nas.LOCAL):
        total = out
    cuda.atomic.add(total, 0, 1)


@refused("atomic on `total`")
def an_element_replaces_an_array(a, out):
    total = cuda.local.array(2, float32)
    if a[0]:
        total = out
    cuda.atomic.add(total, 0, 1)  # here


@device
def share(total, parts):
    return total // parts


@refused("atomic on `mine`")
def is_in_reaches_another_call_of_a_helper(a, out):
    mine = cuda.local.array(2, float32)
    out[0] = share(len(a), 1 + is_local(mine))
    if cuda.grid(1) < share(len(out), len(a)):
        cuda.atomic.add(mine, 0, 1)  # here


class Mode(enum.Enum):
    PRIVATE, CONTENDED = 1, 2


MODE, NAME = Mode.PRIVATE, "private"


@allowed("")
def an_enum_or_a_string_rules_it_out(a, out):
    if MODE == Mode.CONTENDED or NAME in ("shared", "global"):
        cuda.atomic.add(cuda.local.array(2, float32), 0, 1)


@device
def z(v):
    return v[2]  # here


@allowed("", POINTS)
def the_dimension_guards_a_call(points, out):
    if points.shape[1] == 3:
        out[0] = z(cuda.local.array(2, float32))


@allowed("", POINTS)
def the_dimension_is_that_of_a_threads_row(points, out):
    v, row = cuda.local.array(2, float32), points[cuda.grid(1)]
    if len(row) == 3:
        v[2] = row[2]
    for k, x in enumerate(row):
        if k == 2:
            v[2] = x


@device
def thread_and_dimension(points):
    return cuda.grid(1), points.shape[1]


@allowed("", POINTS)
def the_dimension_comes_in_a_tuple(points, out):
    i, dimension = thread_and_dimension(points)
    while dimension > 2:
        out[i] = z(cuda.local.array(2, float32))
        dimension -= 1


DIMENSIONS = np.array([2, 2])


@device
def z_if_any(v, dimension):
    return v[2] if dimension == 3 else 0


@allowed("", (float32[::1], int32))
def the_dimension_is_in_a_table_or_passed_on(out, dimension):
    v = cuda.local.array(2, float32)
    out[0] = z_if_any(v, dimension)
    for each in DIMENSIONS:
        if each == 3:
            out[1] = v[2]


@refused(OVERRUN)
def after_a_loop_that_is_the_same_in_every_launch(a, out):
    v, t, step = cuda.shared.array(2, float32), cuda.threadIdx.x, cuda.blockDim.x
    while step > 1 and len(a) > 1:
        step //= 2
        if t < step:
            v[t] += v[t + step]
    if t == 0:
        out[0] = v[2]  # here


@device
def thread():
    return position(1), cuda.threadIdx.y


@device
def store_z(out, i, v):
    if i < len(out):
        out[i] = z(v)  # here


@refused(OVERRUN)
def under_a_thread_index_from_the_caller(a, out):
    store_z(out, cuda.grid(1), cuda.local.array(2, float32))  # here


@refused(OVERRUN)
def under_a_thread_index_from_a_helper(a, out):
    if thread()[0] < len(out):
        out[0] = z(cuda.local.array(2, float32))  # here


@refused(OVERRUN)
def under_a_lane(a, out):
    if cuda.laneid == 0:
        out[0] = z(cuda.local.array(2, float32))  # here


@refused(OVERRUN)
def under_each_element(a, out):
    v = cuda.local.array(2, float32)
    for x in a:
        if x > 0:
            out[0] = v[2]  # here


test_refused = refused.each(assert_refused)
test_allowed = allowed.each(assert_allowed)
