"""The values of TMA's copies and of the tensor cores' products. A GPU must give the same."""

import ml_dtypes
import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from numba_addrspace.compiler import target
from tests.support import launches, skip_if_older
from tests.tiers import covering

BFLOAT16 = ml_dtypes.bfloat16


def integers(shape, dtype, seed=0):
    """Their products are exact, whatever the order of the sums."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


def multiplies(a, b, out, DEPTH: nas.constexpr, COLUMNS: nas.constexpr, HOW: nas.constexpr):
    if HOW == "turned":
        left = nas.shared.tile((DEPTH, 64), a.dtype).T
        right = nas.shared.tile((COLUMNS, DEPTH), a.dtype).T
    else:
        left = nas.shared.tile((64, DEPTH), a.dtype)
        right = nas.shared.tile((DEPTH, COLUMNS), a.dtype)
    nas.block.load_async(left, a)
    nas.block.load_async(right, b)
    nas.block.wait()
    if HOW == "registers":
        once = nas.mma(nas.fragment.load(left), right)
    else:
        once = nas.mma(left, right)
    nas.fragment.store(out, nas.mma(left, right, once).wait())


def check_product(dtype, depth, columns, how):
    a, b = integers((64, depth), dtype), integers((depth, columns), dtype, 1)
    out = np.zeros((64, columns), np.float64 if dtype == "f8" else np.float32)
    nas.jit(multiplies, specialize=False)[1, 128](a, b, out, depth, columns, how)
    np.testing.assert_array_equal(out, 2 * a.astype(float) @ b.astype(float))


@launches
@covering(most=3)
@pytest.mark.parametrize("how", ["tiles", "turned", "registers"])
@pytest.mark.parametrize(
    ("dtype", "depth", "columns"),
    [("f2", 16, 32), (BFLOAT16, 32, 16), (BFLOAT16, 64, 128), ("f8", 16, 16)],
)
def test_products(dtype, depth, columns, how):
    skip_if_older((8, 0))
    check_product(dtype, depth, columns, how)


@covering(most=2)
@pytest.mark.parametrize("how", ["turned", "registers", "tiles"])
@pytest.mark.parametrize("dtype", ["f2", "f8", BFLOAT16])
def test_products_of_sm_80(monkeypatch, dtype, how):
    monkeypatch.setattr(target, "usable", lambda: (8, 0))
    with nas.emulate():
        check_product(dtype, 32, 16, how)


@launches
def test_subnormal_and_infinite_halves():
    skip_if_older((8, 0))
    special = np.float16([6e-8, -6e-5, 65504, -1 / 3, np.inf, -np.inf, np.nan])
    a, out = np.zeros((64, 16), np.float16), np.zeros((64, 32), np.float32)
    a[: len(special), 0] = special
    nas.jit(multiplies, specialize=False)[1, 128](a, np.ones((16, 32), "f2"), out, 16, 32, "tiles")
    np.testing.assert_array_equal(out[:, 0], 2 * a[:, 0].astype(np.float32))


@nas.jit(specialize=False)
def moves_box(source, target, seen, y, x, to_y, to_x):
    tile, landed = nas.shared.tile(source.box, source.dtype), nas.shared.barriers(1, 1)[0]
    landed.arrive(source.nbytes)
    nas.tma.load(tile, source, (y, x), landed)
    landed.wait(0)
    for row in range(seen.shape[0]):
        for column in range(seen.shape[1]):
            seen[row, column] = tile[row, column]
    nas.tma.store(target, (to_y, to_x), tile)


@launches
@covering(most=2)
@pytest.mark.parametrize(("dtype", "box"), [("f4", (16, 64)), ("i2", (8, 16)), ("i2", (16, 32))])
def test_a_box_has_zeros_past_the_edges_and_stores_nothing_there(dtype, box):
    skip_if_older((9, 0))
    whole = np.arange(1, 1 + 24 * 80).astype(dtype).reshape(24, 80)
    source, padded = cuda.to_device(whole)[:20, :72], np.pad(whole[:20, :72], 64)
    for y, x in (0, 0), (-3, -8), (15, 64), (20, -64):
        target, seen = cuda.to_device(np.full_like(whole, -1)), np.zeros(box, dtype)
        maps = nas.TensorMap(source, box), nas.TensorMap(target[:20, :72], box)
        moves_box[1, 1](*maps, seen, y, x, 14, 64)
        np.testing.assert_array_equal(seen, padded[64 + y :, 64 + x :][: box[0], : box[1]])
        expected = np.full_like(whole, -1)
        expected[14:20, 64:72] = seen[:6, :8]
        np.testing.assert_array_equal(target.copy_to_host(), expected)


@pytest.mark.parametrize(
    ("corners", "kind", "message"),
    [
        ((0, 2, 0, 0), "alignment", "begins at 2 on the last axis, which is no multiple of 4 el"),
        ((0, 0, -1, 0), "bounds", "a TMA store's corner is negative"),
    ],
)
def test_corners_that_a_gpu_traps_on(monkeypatch, corners, kind, message):
    monkeypatch.setattr(target, "usable", lambda: (9, 0))
    a, box = np.zeros((16, 64), "f4"), (16, 64)
    with nas.emulate(), pytest.raises(nas.EmulationError, match=message) as caught:
        moves_box[1, 1](nas.TensorMap(a, box), nas.TensorMap(a.copy(), box), a.copy(), *corners)
    assert (caught.value.kind, caught.value.file) == (kind, __file__)
