import numpy as np
import pytest
from numba import float32, float64

import numba_addrspace as nas
from numba_addrspace.compiler import target
from tests.device.tensor.support import BF16, THREADS, mnemonics, small_integers
from tests.support import launches
from tests.tiers import covering


@nas.jit(device=True)
def fetched(src, ROWS: nas.constexpr, COLUMNS: nas.constexpr, TURNED: nas.constexpr):
    if TURNED:
        tile = nas.shared.tile((COLUMNS, ROWS), src.dtype).T
    else:
        tile = nas.shared.tile((ROWS, COLUMNS), src.dtype)
    nas.block.load_async(tile, src)
    return tile


def multiplies(
    out, a, b, SIZES: nas.constexpr, TURNED: nas.constexpr, GROUP: nas.constexpr,
    HELD: nas.constexpr,
):  # fmt: skip
    rows, columns, depth = SIZES
    left = fetched(a, rows, depth, TURNED[0])
    if TURNED[1]:
        right = nas.shared.tile((columns, depth), b.dtype).T
    else:
        right = nas.shared.tile((depth, columns), b.dtype)
    nas.block.load_async(right, b)
    nas.block.wait()
    acc = nas.fragment.load(out, (rows, columns), GROUP)
    if HELD:
        acc = nas.mma(nas.fragment.load(left, group=GROUP), right, acc)
    else:
        acc = nas.mma(left, right, acc)
    nas.fragment.store(out, acc.wait())


def check_product(dtype, group, turned, sizes, held):
    rows, columns, depth = sizes
    a, b = small_integers((rows, depth), dtype, 1), small_integers((depth, columns), dtype, 2)
    a, b = (np.asfortranarray(x) if is_turned else x for x, is_turned in zip((a, b), turned))
    out = small_integers((rows, columns), "f8" if dtype == "f8" else "f4")
    expected = out + a.astype(float) @ b.astype(float)
    nas.jit(multiplies)[1, THREADS[group]](out, a, b, sizes, turned, group, held)
    np.testing.assert_array_equal(out, expected)


LAYOUTS = [(0, 0), (0, 1), (1, 0), (1, 1)]


@launches
@covering
@pytest.mark.parametrize("held", [False, True])
@pytest.mark.parametrize("turned", LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "group", "sizes"),
    [
        (BF16, "warpgroup", (64, 128, 128)),  # two slabs each way
        ("f2", "warpgroup", (128, 96, 32)),  # two bands, and the swizzle of 64 bytes
        (BF16, "warpgroup", (64, 48, 48)),  # that of 32 bytes
        ("f2", "warp", (32, 32, 64)),
        ("f8", "warpgroup", (64, 24, 32)),
    ],
)
def test_a_product_matches_numpy(dtype, group, sizes, turned, held):
    check_product(dtype, group, turned, sizes, held)


@pytest.mark.parametrize(
    ("dtype", "group", "sizes"), [(BF16, "warpgroup", (64, 32, 32)), ("f8", "warp", (32, 16, 16))]
)
def test_the_same_kernel_is_right_on_sm_80(monkeypatch, dtype, group, sizes):
    monkeypatch.setattr(target, "usable", lambda: (8, 0))
    with nas.emulate():
        check_product(dtype, group, (1, 0), sizes, held=False)


@nas.jit
def multiplies_bands(out, a, b):
    left, right = nas.shared.tile((128, 64), a.dtype), nas.shared.tile((64, 128), a.dtype)
    nas.block.load_async(left, a, threads=256)
    nas.block.load_async(right, b, threads=256)
    nas.block.wait()
    group = nas.warpgroup.index()
    for j in range(4):
        acc = nas.mma(left.rows(group, 64).columns(0, 16), right.columns(j, 32).rows(0, 16))
        for k in range(1, 4):
            band = right.rows(k, 16).columns(j, 32)
            acc = nas.mma(left.columns(k, 16).rows(group, 64), band, acc)
        nas.fragment.store(out[64 * group :, 32 * j :], acc.wait())


@launches
def test_bands_that_are_narrower_than_a_slab_multiply_and_edges_are_zeros():
    a, b = small_integers((120, 61), BF16, 1), small_integers((61, 128), BF16, 2)
    multiplies_bands[1, 256](out := np.zeros((120, 128), "f4"), a, b)
    np.testing.assert_array_equal(out, a.astype(float) @ b.astype(float))


@covering
@pytest.mark.parametrize(
    ("cc", "dtype", "group", "wanted"),
    [
        ((9, 0), nas.bfloat16, "warpgroup", {"HGMMA"}),
        ((9, 0), nas.bfloat16, "warp", {"HMMA", "LDSM"}),
        ((9, 0), float64, "warp", {"DMMA"}),
        ((8, 0), nas.bfloat16, "warpgroup", {"HMMA", "LDSM"}),
        ((8, 0), float64, "warp", {"DMMA"}),
        ((12, 0), nas.bfloat16, "warpgroup", {"HMMA", "LDSM"}),
    ],
)
def test_each_architecture_gets_its_tensor_cores(cc, dtype, group, wanted):
    if cc not in target.architectures():
        pytest.skip("the toolkit is too old")
    arrays = (float64 if dtype == float64 else float32)[:, ::1], dtype[:, ::1], dtype[:, ::1]
    constants = map(nas.constexpr, [(64, 16, 32), (0, 0), group, False])
    found = mnemonics(nas.compile(multiplies, (*arrays, *constants), cc=cc)).keys()
    assert found & {"HGMMA", "HMMA", "DMMA", "LDSM"} == wanted
    assert "LDGSTS" in found
    assert found.isdisjoint({"FFMA", "DFMA", "LDL", "STL", "LD", "ST"})
    # What the threads have put in a tile is fenced before the tensor cores read it by themselves.
    assert ("FENCE" in found) == ("HGMMA" in wanted)
