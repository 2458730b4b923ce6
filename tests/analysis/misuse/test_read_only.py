"""Writes to constant and read-only memory, by each route, and the lookalikes that are allowed."""

import pickle
import sys

import numpy as np
import pytest
from numba import cuda, float32, from_dtype, types
from numba.cuda.extending import intrinsic

import numba_addrspace as nas
from numba_addrspace import _numba
from tests.analysis.refusals import (
    GRID,
    OTHER_BUILDS,
    POINTS,
    TABLE,
    TWO_ARRAYS,
    Cases,
    assert_allowed,
    assert_refused,
)

TABLES = (TABLE, TABLE + 1)
POINT = from_dtype(POINTS.dtype)
THIS_MODULE = sys.modules[__name__]

READ_ONLY = (float32[::1].copy(readonly=True), float32[::1])
READ_ONLY_POINTS = (POINT[::1].copy(readonly=True), float32[::1])

refused, allowed = Cases(), Cases()
device = cuda.jit(device=True)

CONSTANT = r"cannot store to `{}.*`, which is in CONSTANT memory".format


@refused(CONSTANT("TABLE"))
def store(a, out):
    TABLE[cuda.threadIdx.x] = 1  # here


@refused(CONSTANT("table"))
def store_through_array_like(a, out):
    table = cuda.const.array_like(TABLE)
    table[0] += 1  # here


@refused(CONSTANT("TABLE"))
def store_to_a_slice(a, out):
    TABLE[2:][:] = 0  # here


@refused(CONSTANT("GRID"))
def store_through_flat(a, out):
    GRID.flat[3] = 0  # here


@refused(CONSTANT("flat"))
def store_through_ravel(a, out):
    flat = GRID.ravel()
    flat[0] = 1  # here


@refused(CONSTANT("TABLE"))
def store_through_view(a, out):
    TABLE.view(np.int32)[0] = 1  # here


@refused(CONSTANT("row"))
def store_while_iterating(a, out):
    for row in GRID:
        row[0] = 1  # here


@refused(CONSTANT("item"))
def store_through_nditer(a, out):
    for item in np.nditer(TABLE):
        item[()] = 1  # here


@refused(CONSTANT("TABLES"))
def store_in_a_tuple(a, out):
    TABLES[1][0] = 1  # here


@refused(CONSTANT("THIS_MODULE.TABLE"))
def store_to_a_modules_table(a, out):
    THIS_MODULE.TABLE[0] = 1  # here


@refused(CONSTANT("TABLE"))
def fill(a, out):
    TABLE.fill(0)  # here


@refused(CONSTANT("THIS_MODULE.TABLE"))
def fill_a_modules_table(a, out):
    THIS_MODULE.TABLE[1:].fill(0)  # here


@refused(CONSTANT("table"))
def update_in_place(a, out):
    table = TABLE
    table += 1  # here


@refused(CONSTANT("TABLE"))
def ufunc_output(a, out):
    np.sin(a, TABLE)  # here


@refused(CONSTANT("POINTS"))
def store_to_a_field(a, out):
    POINTS[0].x = 1  # here


@refused(CONSTANT("point"))
def store_to_a_field_by_name(a, out):
    point = POINTS[1]
    point["x"] = 1  # here


@refused(CONSTANT("POINTS"))
def store_to_a_nested_array(a, out):
    POINTS[0].v[1] = 1  # here


@device
def clear(target):
    target[0] = 0  # here


@device
def clear_tail(array):
    clear(array[1:])  # here


@refused(CONSTANT("target"))
def store_two_calls_down(a, out):
    clear_tail(out)
    clear_tail(TABLE)  # here


@nas.jit((POINT,), device=True)
def clear_point(point):
    point.x = 0  # here


@refused("cannot store to `point`, which may be in CONSTANT memory")
def store_behind_a_plain_signature(a, out):
    clear_point(POINTS[0])  # here


@intrinsic
def poke(context, array):
    def lower(context, builder, signature, args):
        data = context.make_array(array)(context, builder, args[0]).data
        _numba.array_lowering.store_item(context, builder, array, data.type.pointee(1), data)

    return types.void(array), lower


@refused(CONSTANT("TABLE"))
def store_in_an_intrinsic(a, out):
    poke(TABLE)  # here


@refused("`target`, which is a read-only GENERIC array, since it may be `TABLE`, in CONSTANT")
def store_in_a_callee_where_constant_meets_global(a, out):
    either = TABLE if a[0] else out
    clear(either)  # here


@refused(CONSTANT("POINTS"))
def store_beside_an_unrelated_is_in(a, out):
    if nas.is_in(out, nas.GLOBAL) and cuda.grid(1) < len(a):
        POINTS[0].x = 1  # here


@refused(CONSTANT("operands"))
def ufunc_output_in_star_args(a, out):
    operands = (a, TABLE)
    np.sin(*operands)  # here


@refused("`either`, which is a read-only GENERIC array, since it may be `TABLE`")
def store_where_constant_meets_global(a, out):
    either = TABLE if a[0] else out
    either[0] = 1  # here


@device
def clear_one(first, second, choice):
    chosen = second
    if choice:
        chosen = first
    chosen[0] = 0  # here


@refused("`chosen`, which is a read-only GENERIC array, since it may be `first`")
def store_where_two_arguments_meet(a, out):
    clear_one(TABLE, out, a[0] > 0)  # here


@refused("cannot store to `a`, which is a read-only GLOBAL array", READ_ONLY)
def store_to_a_read_only_argument(a, out):
    a[0] = 1  # here


@refused("cannot store to `a.ravel.*`, which is a read-only GLOBAL array", READ_ONLY)
def store_to_a_read_only_argument_flattened(a, out):
    a.ravel()[0] = 1  # here


@refused("cannot store to `a", READ_ONLY)
def hinted_store_to_a_read_only_argument(a, out):
    cuda.stcg(a, 0, 1)  # here


@refused("cannot use an atomic on `a`, which is a read-only", READ_ONLY)
def atomic_on_a_read_only_argument(a, out):
    cuda.atomic.add(a, 0, 1)  # here


@refused("cannot store to `point`, which is a read-only GLOBAL", READ_ONLY_POINTS)
def store_to_a_read_only_record(a, out):
    for point in a:
        point.x = 1  # here


test_refused = refused.each(assert_refused)


@pytest.mark.parametrize("build", OTHER_BUILDS)
def test_refused_in_every_build(build):
    assert_refused(*refused["store_to_a_field"], **build)


def test_an_error_stands_alone_and_pickles():
    with pytest.raises(nas.AddressSpaceError) as error:
        nas.compile(store_two_calls_down, TWO_ARRAYS)
    assert error.value.__cause__ is None
    assert error.value.__suppress_context__
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)


# No misuse


@allowed("")
def the_writable_one_of_a_pair(a, out):
    for source, target in zip(GRID, out.reshape(2, -1)):
        target[0] = source[0]
    for _, (source, target) in enumerate(((TABLE, out), (TABLE, a))):
        target[0] = source[0]


@allowed("")
def a_copy_of_a_constant_record(a, out):
    mine = cuda.local.array(1, POINT)
    mine[0] = POINTS[0]
    mine[0].x = 1
    cuda.atomic.add(out, mine[0].x > 0, 1)


def test_a_copy_of_a_table_is_writable(monkeypatch):
    monkeypatch.setattr("numba.cuda.core.config.CUDA_ENABLE_NRT", True)

    def kernel(a, out):
        copy = TABLE.copy()
        copy[0] = 1
        out[0] = copy[int(a[0])]

    assert nas.compile(kernel, TWO_ARRAYS).cubin


test_allowed = allowed.each(assert_allowed)
