"""What an array's space forbids, by each route, and the lookalikes that are no misuse."""

import pickle
import sys
from collections import Counter, namedtuple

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
N = 4
Pair = namedtuple("Pair", ["count", "items"])

READ_ONLY = (float32[::1].copy(readonly=True), float32[::1])
READ_ONLY_POINTS = (POINT[::1].copy(readonly=True), float32[::1])

refused, allowed = Cases(), Cases()
device = cuda.jit(device=True)


# Writes to constant and read-only memory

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


# Atomics and cache hints


@refused("cannot use an atomic on `mine`, which is in LOCAL memory")
def atomic_on_local(a, out):
    mine = cuda.local.array(4, float32)
    out[0] = cuda.atomic.add(mine, int(a[0]), 1)  # here


@refused("cannot use an atomic on `mine`, which is in LOCAL memory")
def atomic_with_star_args(a, out):
    mine = cuda.local.array(4, float32)
    operands = (mine, 0, 1)
    out[0] = cuda.atomic.add(*operands)  # here


@refused("cannot use an atomic on `TABLE`, which is in CONSTANT memory")
def atomic_on_constant(a, out):
    out[0] = cuda.atomic.max(TABLE, 0, 1)  # here


@refused("cannot use an atomic on `bins`, which may be in LOCAL memory")
def atomic_where_local_meets_global(a, out):
    for bins in (out, cuda.local.array(4, float32)):
        cuda.atomic.add(bins, 0, 1)  # here


@nas.jit((float32[::1],), device=True)
def count(bins):
    cuda.atomic.add(bins, 0, 1)  # here


@refused("cannot use an atomic on `bins`, which may be in LOCAL memory")
def atomic_behind_a_plain_signature(a, out):
    count(out)
    count(cuda.local.array(4, float32))  # here


@refused("cannot use a cache hint on `tile`, which is in SHARED memory")
def hint_on_shared(a, out):
    tile = cuda.shared.array(32, float32)
    tile[cuda.threadIdx.x] = a[0]
    out[0] = cuda.ldca(tile, 1)  # here


@refused("cannot use a cache hint on `mine.*`, which is in LOCAL memory")
def hint_on_local(a, out):
    mine = cuda.local.array((2, 2), float32)
    cuda.stwt(mine[1], 0, 1)  # here


@refused("cannot use a cache hint on `TABLE`, which is in CONSTANT memory")
def hint_on_constant(a, out):
    out[0] = cuda.ldcg(array=TABLE, i=1)  # here


@refused("cannot use a cache hint on `either`, which may be in SHARED memory")
def hint_where_shared_meets_global(a, out):
    either = cuda.shared.array(4, float32) if a[0] else a
    out[0] = cuda.ldcs(either, 0)  # here


# Signatures


@nas.jit((nas.SHARED(float32[::1]),), device=True)
def wants_shared(tile):
    return tile[0]


@nas.jit((nas.CUDAArray(float32, 1, "C", addrspace=nas.SHARED, shape=(4,)),), device=True)
def wants_four(tile):
    return tile[3]


@nas.jit((types.UniTuple(nas.GLOBAL(float32[::1]), 2),), device=True)
def wants_globals(both):
    return both[0][0]


external = cuda.declare_device("external", float32(nas.GLOBAL(float32[::1])))


@refused("pass `a`, which is in GLOBAL memory, to `wants_shared`, whose signature wants SHARED")
def global_for_shared(a, out):
    out[0] = wants_shared(tile=a)  # here


@refused("pass `either`, which is in GENERIC memory, to `wants_shared`")
def generic_for_shared(a, out):
    either = cuda.shared.array(4, float32) if a[0] else a
    out[0] = wants_shared(either)  # here


@refused(r"pass `tile`, .* wants array.*shape=\(4,\)\), not array.*shape=\(2,\)")
def one_shape_for_another(a, out):
    tile = cuda.shared.array(2, float32)
    out[0] = wants_four(tile)  # here


@refused(r"pass `\(a, tile\)`, which is in SHARED memory, .* wants GLOBAL")
def shared_in_a_tuple_for_global(a, out):
    tile = cuda.shared.array(2, float32)
    out[0] = wants_globals((a, tile))  # here


@refused("pass `mine`, which is in LOCAL memory, to `external`, whose signature wants GLOBAL")
def local_for_external_code(a, out):
    mine = cuda.local.array(2, float32)
    out[0] = external(mine)  # here


@refused("pass `TABLE`, which is in CONSTANT memory, to `count`, .* wants a writable array")
def constant_for_writable(a, out):
    count(TABLE)  # here


@refused("cannot cast `a`, which is in GLOBAL memory, to SHARED")
def cast_to_another_space(a, out):
    out[0] = nas.cast(a, nas.SHARED)[0]  # here


# Local arrays that outlive their function

ESCAPE = "cannot return `mine`, which is in LOCAL memory that ends with its function"


@device
def returns_local():
    mine = cuda.local.array(4, float32)
    mine[0] = 1
    return mine  # here


@device
def returns_view():
    mine = cuda.local.array((2, 2), float32)
    return mine.T[1]  # here


@device
def returns_nested(a):
    mine = cuda.local.array(4, float32)
    return a, Pair(1, mine.reshape(2, 2))  # here


@device
def returns_optional(a):
    mine = cuda.local.array(4, float32)
    return mine if a[0] else None  # here


@device
def returns_record():
    mine = cuda.local.array(4, POINT)
    return mine[0]  # here


@device
def same(array):
    return array


@device
def returns_laundered(a):
    mine = cuda.local.array(4, float32)
    return (same(mine) if a[0] else a,)  # here


@refused(ESCAPE)
def local_returned(a, out):
    out[0] = returns_local()[0]  # here


@refused(ESCAPE)
def local_returned_as_a_view(a, out):
    out[0] = returns_view()[0]  # here


@refused(ESCAPE)
def local_returned_in_tuples(a, out):
    out[0] = returns_nested(a)[1].items[0, 0]  # here


@refused(ESCAPE)
def local_returned_or_none(a, out):
    out[0] = returns_optional(a)[0]  # here


@refused(ESCAPE)
def local_record_returned(a, out):
    out[0] = returns_record().x  # here


@refused(ESCAPE)
def local_returned_as_generic(a, out):
    out[0] = returns_laundered(a)[0][0]  # here


test_refused = refused.each(assert_refused)


@pytest.mark.parametrize("build", OTHER_BUILDS)
@pytest.mark.parametrize("name", ["store_to_a_field", "local_returned_in_tuples"])
def test_refused_in_every_build(name, build):
    assert_refused(*refused[name], **build)


def test_a_result_in_another_space_than_the_signature_says():
    with pytest.raises(nas.AddressSpaceError, match=r"return `a`, .* GLOBAL .* wants SHARED"):
        nas.jit(nas.SHARED(float32[::1])(nas.GLOBAL(float32[::1])), device=True)(lambda a: a)


def test_a_plain_kernel_is_checked_only_for_its_typed_arrays():
    def kernel(a, out):
        mine = nas.local.array(4, float32)
        cuda.atomic.add(mine, 0, 1)  # here

    assert_refused(kernel, "atomic on `mine`", typed=False)
    assert nas.compile(atomic_on_local, TWO_ARRAYS, typed=False).cubin


def test_an_error_stands_alone_and_pickles():
    with pytest.raises(nas.AddressSpaceError) as error:
        nas.compile(store_two_calls_down, TWO_ARRAYS)
    assert error.value.__cause__ is None
    assert error.value.__suppress_context__
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)


# No misuse


@allowed("")
def a_branch_that_constants_rule_out(a, out):
    mine = cuda.local.array(N, float32)
    bins = out
    if N * 2 > 8:
        mine[N] = 1
        bins = mine
    cuda.atomic.add(bins, 0, 1)


@device
def halves(array):
    scratch = cuda.local.array(2, float32)
    scratch[0] = array[0]
    return (array[:1], scratch)[0], scratch[0]


@cuda.jit(device=True, inline="always")
def inlined_allocation():
    return cuda.local.array(2, float32)


@allowed("")
def local_arrays_that_stay_alive(a, out):
    mine = inlined_allocation()
    out[0] = same(mine)[0] + halves(mine)[0][0]


@nas.jit(float32[::1](float32[::1]), device=True)
def same_but_generic(array):
    return array


@allowed("")
def a_helper_that_also_sees_local_arrays(a, out):
    out[0] = same_but_generic(cuda.local.array(2, float32))[0]
    cuda.atomic.add(same_but_generic(out), 0, 1)


@allowed("")
def the_writable_one_of_a_pair(a, out):
    for source, target in zip(GRID, out.reshape(2, -1)):
        target[0] = source[0]
    for _, (source, target) in enumerate(((TABLE, out), (TABLE, a))):
        target[0] = source[0]


@allowed("")
def an_atomic_that_is_in_guards(a, out):
    for bins in (out, cuda.local.array(4, float32)):
        if not nas.is_in(bins, nas.LOCAL):
            count(bins)


@allowed("")
def a_copy_of_a_constant_record(a, out):
    mine = cuda.local.array(1, POINT)
    mine[0] = POINTS[0]
    mine[0].x = 1
    cuda.atomic.add(out, mine[0].x > 0, 1)


def test_a_callee_that_fails_is_compiled_no_more_often_than_in_stock(monkeypatch):
    def calling(inner):
        return lambda a: inner(a)

    stock, counts = _numba.CUDADispatcher.compile_device, Counter()
    monkeypatch.setattr(
        _numba.CUDADispatcher,
        "compile_device",
        lambda *args: counts.update([typed]) or stock(*args),
    )
    for typed in (False, True):
        chain = device(lambda a: a.shap)
        for _ in range(3):
            chain = device(calling(chain))
        with pytest.raises(_numba.NumbaError, match="shap"):
            nas.compile(calling(chain), (float32[::1],), typed=typed)
    assert 0 < counts[True] <= counts[False]


def test_a_copy_of_a_table_is_writable(monkeypatch):
    monkeypatch.setattr("numba.cuda.core.config.CUDA_ENABLE_NRT", True)

    def kernel(a, out):
        copy = TABLE.copy()
        copy[0] = 1
        out[0] = copy[int(a[0])]

    assert nas.compile(kernel, TWO_ARRAYS).cubin


test_allowed = allowed.each(assert_allowed)
