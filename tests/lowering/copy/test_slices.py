"""`dst[...] = src` gives NumPy's result, however the two overlap."""

import itertools

import numpy as np
import pytest
from numba import cuda, float32, int32

import numba_addrspace as nas
from tests.analysis.refusals import Cases, assert_refused
from tests.support import BUILDS, accesses, assert_traps, build, launches
from tests.tiers import covering, full

POINT = np.dtype([("x", "f4"), ("n", "i2")], align=True)


def assignments(a, out, tile, own, points):
    tile[...] = a[...]
    own[:] = tile[1, ::-1]
    out[0] = tile
    out[1, :, :] = own  # along the rows
    out[2] = a[:, 2:3]  # along the columns
    out[3, 1] = a[None, None, 3]
    out[3, ::2, 1::2] = tile.T[:2, :2]
    out[4, :0] = a[:0]
    own[1:] = own[:-1]
    own[:] = own[::-1]
    out[4, 2] = own
    points[:2] = points[1:]


@covering(most=1)
@launches
@pytest.mark.parametrize("options", BUILDS.values(), ids=BUILDS)
def test_broadcasting_and_conversion_between_spaces(options):
    assign = cuda.jit(assignments, device=True, **options)

    @nas.jit(**options)
    def kernel(a, out, points):
        assign(a, out, cuda.shared.array((4, 4), int32, 16), cuda.local.array(4, int32), points)

    a, points = np.arange(16, dtype=np.int32).reshape(4, 4), np.arange(3).astype(POINT)
    out, expected, moved = np.zeros((5, 4, 4)), np.zeros((5, 4, 4)), points.copy()
    assignments(a, expected, np.empty_like(a), np.empty_like(a[0]), moved)
    kernel[1, 1](a, out, points)
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(points, moved)


@nas.jit
def assign_within(a, d, s):
    a[d[0] : d[1] : d[2], d[3] : d[4] : d[5]] = a[s[0] : s[1] : s[2], s[3] : s[4] : s[5]]


CUTS = [(0, 3, 1), (1, 4, 1), (3, 6, 1), (0, 6, 2), (1, 6, 2), (4, 1, -1), (5, 2, -1)]


@full
@launches
@pytest.mark.parametrize("order", "CF")
def test_slices_of_one_array(order):
    everything = list(itertools.product(CUTS, CUTS, [*CUTS, (2, 3, 1)], [*CUTS, (4, 5, 1)]))
    for chosen in np.random.default_rng(0).permutation(len(everything))[:400]:
        cuts, a = everything[chosen], np.arange(36).reshape(6, 6).copy(order)
        expected, slices = a.copy(), [slice(*c) for c in cuts]
        expected[*slices[:2]] = a[*slices[2:]]
        assign_within[1, 1](a, cuts[0] + cuts[1], cuts[2] + cuts[3])
        np.testing.assert_array_equal(a, expected)


def tangles(a, cube, points):
    a[:] = a.T
    a[::-1, ::-1] = a.T
    a[:, 2] = a[3]
    a[1:4] = a[2]
    a[:] = a[:, 3:4]
    cube[:] = cube.T[::-1]
    points[:] = points[::-1]


@full
@launches
@pytest.mark.parametrize(
    "options", [*BUILDS.values(), {"int32": True, "wraparound": False}], ids=[*BUILDS, "as in C"]
)
def test_transposes_reversals_and_broadcasts(options):
    assign = nas.jit(tangles, device=True, **options)

    @nas.jit(**options)
    def kernel(a, cube, points):
        tile = cuda.shared.array((5, 5), int32)
        tile[:] = a
        assign(tile, cube, points)
        a[:] = tile

    given = (
        np.arange(25).reshape(5, 5),
        np.arange(27.0).reshape(3, 3, 3),
        np.arange(7).astype(POINT),
    )
    expected = [each.copy() for each in given]
    tangles(*expected)
    kernel[1, 1](*given)
    for pair in zip(given, expected):
        np.testing.assert_array_equal(*pair)


@cuda.jit(device=True)
def conversions(wide, narrow, halves):
    wide[:] = narrow[::-1][3 : 3 + len(wide)]
    narrow[::-1][: len(wide)] = wide
    halves[1 : 1 + len(wide)] = wide[::-1]


@nas.jit
def convert(a):
    conversions(a.view(np.int64), a, a.view(np.int16))


@full
@launches
@pytest.mark.parametrize("length", [5, 256])
def test_views_of_one_memory_as_several_dtypes(length):
    expected = (a := np.arange(2 * length, dtype=np.int32)).copy()
    conversions.py_func(expected.view(np.int64), expected, expected.view(np.int16))
    convert[1, 1](a)
    np.testing.assert_array_equal(a, expected)


@launches
def test_a_field_is_assigned_from_a_wider_one_of_other_records():
    def mirror(a):
        a["y"][:] = a["x"][::-1]

    given = np.arange(300).astype([("x", "f8"), ("y", "f4")])
    nas.jit(mirror)[1, 1](given)
    np.testing.assert_array_equal(given["y"], given["x"][::-1])


def long_narrowing():
    convert[1, 1](np.arange(2 * 257, dtype=np.int32))


def misfit():
    assign_within[1, 1](np.zeros((6, 6), np.int64), (0, 3, 1) * 2, (4, 6, 1) * 2)


@pytest.mark.parametrize(
    ("launch", "message"),
    [(long_narrowing, "overlaps in this way: copy it first"), (misfit, "does not broadcast")],
)
def test_what_cannot_be_done_traps(launch, message, backend):
    assert_traps(launch, message, backend)


@launches
@pytest.mark.usefixtures("installed")
def test_a_debug_build_raises_as_in_stock():
    @cuda.jit(debug=True, opt=False)
    def assign(a):
        a[:3] = a[4:]

    with pytest.raises(ValueError, match="does not broadcast"):
        assign[1, 1](np.zeros(6))


def test_it_is_a_vector_copy_that_needs_no_nrt():
    def kernel(a, out):
        tile, own = cuda.shared.array((32, 4), float32, 16), cuda.local.array(4, float32)
        t = cuda.threadIdx.x
        tile[t, :] = a[t]
        cuda.syncthreads()
        own[...] = tile[31 - t]
        own[:] = own[::-1]
        out[t] = own[:]

    rows = nas.CUDAArray(float32, 2, "C", shape=(32, 4), alignment=16)
    code = nas.compile(kernel, (rows, rows), cc=(9, 0))
    assert accesses(code) == {"LDG.128", "STS.128", "LDS.128", "STG.128"}
    assert "NRT" not in code.llvm


@full
def test_the_rare_path_costs_no_registers():
    def kernel(a, b):
        a[cuda.threadIdx.x, :] = b[cuda.threadIdx.x]

    code = nas.compile(kernel, "void(f4[:, ::1], f4[:, ::1])", cc=(9, 0))
    assert "rearrange" in code.ptx
    assert code.report().registers <= 32  # which lets a multiprocessor hold all its threads


def test_a_plain_kernel_is_left_to_stock():
    def kernel(a, out):
        out[:] = a

    with pytest.raises(Exception, match="NRT"):
        build(kernel, (np.zeros(2), np.zeros(2)), typed=False)


refused = Cases()


@refused(r"cannot copy an array of shape \(3, 4\) into `dst`, where the shape is \(4, 3\)")
def transposed_shape(a, out):
    dst, src = cuda.shared.array((4, 3), float32), cuda.shared.array((3, 4), float32)
    dst[...] = src[...]  # here


test_refusals = refused.each(assert_refused)
