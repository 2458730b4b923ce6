"""`matmul`."""

import math

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._matmul import schedules
from numba_addrspace.algorithms._matmul.batching import Extents, MatrixBatch, swapped
from numba_addrspace.algorithms._matmul.matmul import _design
from numba_addrspace.algorithms._matmul.realignment import Realigner, has_aligned_rows
from numba_addrspace.algorithms._plan.dtypes import BFLOAT16, FLOAT16, FLOAT32
from numba_addrspace.algorithms._tuning import Pace, Product, TensorProduct
from numba_addrspace.compiler import target
from numba_addrspace.compiler.dispatch.launches import using
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import united
from tests.algorithms.support import Placed, assert_same, drawing, fetched, noise
from tests.cli.test_repro import replay
from tests.support import launches, python, tool
from tests.tiers import covering, full

SMALL = Product((32, 64), (4, 8), 4, 8, 3, 1)


@pytest.fixture
def small_tiles(monkeypatch):
    """One kernel that is quick to compile, and so slow by its pace that any split is worth it."""
    pace = Pace(SMALL.tile, 10**7, 0, 0, least_part=64)
    monkeypatch.setattr(tuning, "products", lambda *_: [(SMALL, pace)])

    def tma_products(dtype):
        shape = TensorProduct((64, 64), (1, 1), 32, 2, cluster=2)
        return [(shape, pace._replace(tile=shape.tile))]

    monkeypatch.setattr(tuning, "tma_products", tma_products)


@st.composite
def arrays(draw, values):
    """Draw a view of `values`: its axes in any order, perhaps padded, strided or reversed."""
    axes = list(range(values.ndim))
    order = draw(st.sampled_from([axes, axes[:-2] + axes[-2:][::-1]]) | st.permutations(axes))
    shape, cuts = [], []
    for axis in order:
        extent, is_last = values.shape[axis], axis == order[-1]
        start = draw(st.sampled_from([0, 0, 1, 4] if is_last else [0, 0, 0, 1]))
        step = draw(st.sampled_from([1, 1, 1, 1, 2, -1]))
        padding = draw(st.sampled_from([8, 8, 1])) if is_last else 1
        shape.append(-(-(start + extent * abs(step)) // padding) * padding)
        cuts.append((slice(start, start + extent * abs(step)), slice(None, None, step)))
    view = np.full(shape, np.nan, values.dtype)
    for n in range(2):
        view = view[(*(cut[n] for cut in cuts), ...)]
    view = view.transpose(np.argsort(order))
    view[...] = values
    return view


def product(a, b):
    """Exact for whole numbers, but for one rounding."""
    return np.asarray(a.astype("f8") @ b.astype("f8")).astype(a.dtype)


def check(plan, data, a, b):
    expected = product(a, b)
    a, b, out = (Placed(data.draw(arrays(x))) for x in (a, b, np.full_like(expected, np.nan)))
    assert plan(a, b, out=out) is out
    assert_same(out.read(), expected)


def launches_of(plan, *arrays, **keywords):
    with using(calls=(calls := [])):
        result = plan(*arrays, **keywords)
    return result, sum(method == "launch" for method, _ in calls[0].steps)


@covering(most=2)
@launches
@pytest.mark.parametrize("dtype", ["f4", "f2", "f8"])
@drawing(25)
def test_any_sizes_and_layouts(dtype, small_tiles, data):
    m, n = (data.draw(st.sampled_from([64, 68, 65, 63, 32, 31, 1, 0])) for _ in "mn")
    k = data.draw(st.sampled_from([8, 33, 32, 9, 7, 1, 0, 135]))
    a, b = noise((m, k), dtype, 20), noise((k, n), dtype, 20, seed=1)
    check(algorithms.make_matmul(dtype), data, a, b)


@covering(most=2)
@launches
@pytest.mark.parametrize(
    ("dtype", "sides"), [("f4", [3, 2, 1]), ("f4", [24, 25]), ("f2", [24, 25]), ("f8", [3, 1, 0])]
)
@drawing(30)
def test_batches_and_vectors_are_numpys(dtype, sides, small_tiles, data):
    batches = data.draw(mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=3))
    m, n, k = (data.draw(st.sampled_from(sides)) for _ in "mnk")
    shapes = (*batches.input_shapes[0], m, k), (*batches.input_shapes[1], k, n)
    shapes = [data.draw(st.sampled_from([shape, shape, shape, (k,)])) for shape in shapes]
    a, b = (noise(shape, dtype, 20, seed) for seed, shape in enumerate(shapes))
    check(algorithms.make_matmul(dtype), data, a, b)


def on_the_tensor_cores(monkeypatch, dtype, tile, orders, parts):
    """Check one kernel on two ragged matrices, for an output that TMA can take and two others."""
    a, b = noise((2, 264, 136), dtype, 9), noise((2, 136, 296), dtype, 9, seed=1)
    a, b = (x if o == "C" else swapaxes(swapaxes(x).copy()) for x, o in zip((a, b), orders))
    schedule = schedules.Schedule(tile, schedules.part_length(136, parts))
    monkeypatch.setattr(schedules, "fastest", lambda *_: schedule)
    plan = united({target.usable(): _design(target.usable(), np.dtype(dtype))})
    for cut in np.s_[:, :, :296], np.s_[:, :, 1:297], np.s_[:, :, :293]:
        whole = np.ones((2, 264, 304), dtype)
        expected, out = whole.copy(), cuda.to_device(whole)
        right = b[:, :, : expected[cut].shape[2]]
        expected[cut] = product(a, right)
        plan(Placed(a), Placed(right), out=out[cut])
        assert_same(out.copy_to_host(), expected)


def swapaxes(x):
    return x.swapaxes(-1, -2)


HOPPERS = [
    ("f2", 0, "CC", 1),
    ("f2", 0, "FF", 2),
    ("f2", 1, "CF", 1),
    ("f2", 2, "FC", 1),
    ("f8", 0, "CC", 2),
    ("f8", 1, "FF", 1),
]


@launches
@covering(most=1)
@pytest.mark.parametrize(("dtype", "tile", "orders", "parts"), HOPPERS)
def test_each_tile_of_hoppers(monkeypatch, dtype, tile, orders, parts):
    if target.usable() != (9, 0):
        pytest.skip("needs sm_90")
    on_the_tensor_cores(monkeypatch, dtype, tile, orders, parts)


def check_hoppers():
    for case in HOPPERS:
        on_the_tensor_cores(pytest.MonkeyPatch(), *case)


@full
@pytest.mark.gpu
@pytest.mark.parametrize("check", ["memcheck", "racecheck", "synccheck", "initcheck"])
def test_compute_sanitizer_finds_nothing_in_hoppers(check):
    if target.usable() != (9, 0):
        pytest.skip("needs sm_90")
    sanitizer = [tool("compute-sanitizer"), "--tool", check, "--error-exitcode", "1"]
    result = python("-c", f"import {__name__} as tests; tests.check_hoppers()", under=sanitizer)
    assert result.returncode == 0, result.stdout[:3000] + result.stderr
    assert "SUMMARY: 0 " in result.stdout


@full
@pytest.mark.parametrize(
    ("cc", "dtype", "orders", "parts"),
    [((8, 0), "f2", "CF", 1), ((8, 6), "f2", "FC", 2), ((8, 0), "f8", "CC", 1)],
)
def test_other_architectures_in_the_emulator(monkeypatch, cc, dtype, orders, parts):
    monkeypatch.setattr(target, "usable", lambda: cc)
    with nas.emulate():
        on_the_tensor_cores(monkeypatch, dtype, 0, orders, parts)


@full
def test_sm_75_converts_halves_for_want_of_tensor_cores(monkeypatch, small_tiles):
    monkeypatch.setattr(target, "usable", lambda: (7, 5))
    a, b = noise((30, 70), BFLOAT16, 9), noise((70, 41), BFLOAT16, 9, seed=1)
    with nas.emulate():
        assert_same((plan := algorithms.make_matmul(BFLOAT16))(a, b), product(a, b))
    assert plan._by_fma


def stack(*shape):
    return noise(shape, "f4", 20)


@launches
@pytest.mark.parametrize(
    ("a", "b", "count"),
    [
        (stack(2, 3, 5, 4), stack(2, 3, 4, 2), 1),
        (stack(2, 3, 5, 4), stack(4, 30), 1),
        (stack(30, 4), stack(40, 4, 1), 1),
        (stack(3, 24, 4)[::-1], np.broadcast_to(stack(4, 24), (3, 4, 24)), 1),
        (np.broadcast_to(stack(1, 1), (24, 5)), np.broadcast_to(stack(24), (5, 24)), 1),
        (stack(20, 1, 2, 3), stack(30, 3, 2), 3),
        (stack(9, 1, 3, 1, 2, 1, 2, 3), stack(3, 1, 3, 1, 3, 3, 2), 4),
        (stack(2, 1, 3, 0), stack(4, 0, 3), 1),
        (stack(0, 3, 3), stack(3, 3), 0),
        (stack(7), stack(7), 1),
        (stack(0), stack(0), 1),
    ],
    ids=lambda x: "x".join(map(str, np.shape(x))),
)
def test_a_batch_takes_few_launches(a, b, count, small_tiles):
    found, launched = launches_of(algorithms.make_matmul("f4"), Placed(a), Placed(b))
    assert_same(fetched(found), product(a, b))
    assert launched == count


@full
@launches
@pytest.mark.parametrize(
    ("left", "right"),
    [((30, 300), (300, 41)), ((2, 12, 300), (300, 41)), ((5, 9000), (9000,)), ((40_000,),) * 2],
)
@drawing(4)
def test_a_split_gives_the_same_bits_on_each_run_and_layout(left, right, small_tiles, data):
    random, plan = np.random.default_rng(0), algorithms.make_matmul("f4")
    a, b = (random.standard_normal(shape, "f4") for shape in (left, right))
    first, launched = launches_of(plan, a, b)
    assert launched == 2
    np.testing.assert_allclose(first, product(a, b), atol=1e-5 * math.sqrt(len(b)))
    a, b, out = (Placed(data.draw(arrays(x))) for x in (a, b, np.zeros_like(first)))
    assert_same(plan(a, b, out=out).read(), first)


@covering(most=1)
@launches
@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=str)
def test_halves_are_summed_in_float32_and_rounded_once(dtype, small_tiles):
    for m, k, n in (24, 300, 25), (24, 60, 25), (3, 100, 1), (1, 40_000, 1):
        a, b = noise((m, k), dtype, 9), noise((k, n), dtype, 9, seed=1)
        a[:, 0], a[:, -1], b[0], b[-1] = 256, -256, 4096, 4096  # a half's sum would lose the rest
        assert_same(algorithms.make_matmul(dtype)(a, b), product(a, b))


@launches
@drawing(15)
def test_an_operand_is_copied_only_if_tma_could_not_read_it(data):
    shape = [data.draw(st.sampled_from(each)) for each in ([1, 2], [1, 3, 8], [1, 8, 25, 777])]
    values = data.draw(arrays(noise(shape, FLOAT16)))
    values = np.broadcast_to(values, (2, *shape[1:]))
    given, out = Placed(values), Placed(np.zeros(values.shape, FLOAT16))
    copy = algorithms.make_copy(FLOAT16)
    with Call(None, given=given) as call:
        realigner = Realigner.build(call.device.cc, FLOAT16, FLOAT16)
        view = realigner.aligned(call, call.reads("given", given, FLOAT16))
        assert has_aligned_rows(view) or has_aligned_rows(swapped(view))
        assert (view.strides[0] == 0) == (shape[0] == 1)
        if min(shape[1:]) > 1:
            assert realigner.aligned(call, view).pointer == view.pointer
        copy._strided.queue(call, [call.changes("out", out, FLOAT16), view])
    assert_same(out.read(), values)


@pytest.mark.parametrize(("matrices", "left"), [(2**20 - 1, 1), (2**20, 2**20)])
def test_a_batch_joins_the_rows_only_as_far_as_a_tensor_map_reaches(matrices, left):
    rows = View(0, (matrices, 2**11, 8), (2**15, 16, 2), FLOAT16)
    shared = View(0, (matrices, 8, 8), (0, 16, 2), FLOAT16)
    assert MatrixBatch(rows, shared, rows).folded().out.shape[0] == left


@pytest.mark.parametrize(
    ("extents", "is_split"),
    [((1, 4096, 4096, 4096), False), ((64, 512, 512, 512), False), ((1, 256, 256, 65536), True)],
)
def test_an_h100_is_kept_busy(extents, is_split):
    paces = [pace for _, pace in tuning.products((9, 0), FLOAT32)]
    kernel, length = schedules.fastest(paces, Extents(*extents), 4, 132)
    assert (length < extents[3]) == is_split
    assert math.prod(extents) // math.prod(paces[kernel].tile) // length >= 120


@full
@launches
def test_a_plan_is_stored_and_its_calls_are_replayed(small_tiles, tmp_path, monkeypatch):
    a, b = stack(2, 1, 24, 200), stack(2, 200, 25)
    plan = nas.deserialize(nas.serialize(algorithms.make_matmul("f4")))
    monkeypatch.chdir(tmp_path)
    with nas.record("first.jsonl", data=True):
        assert_same(plan(a, b), product(a, b))
    assert_same(replay()["result"], product(a, b))


@full
@launches
def test_an_infinity_reaches_only_its_own_row_in_any_tile():
    for m, n in (70, 130), (256, 256), (260, 60):  # the emulator has two multiprocessors
        a, b = noise((m, 5), "f4"), abs(noise((5, n), "f4", seed=1)) + 1
        a[-1, -1] = np.inf
        with np.errstate(invalid="ignore"):
            assert_same(algorithms.matmul(a, b), np.einsum("ik,kj", a, b))


@full
@launches
@drawing(5)
def test_a_lazy_operand_is_computed_first(data):
    m, k, n = (data.draw(st.integers(1, 40)) for _ in "mkn")
    a, b = Placed(data.draw(arrays(noise((m, k), "f4")))), noise((k, n), "f4", seed=1)
    found = algorithms.matmul(algorithms.mapped(abs, a), algorithms.mapped(abs, Placed(b)))
    assert_same(fetched(found), abs(a.host) @ abs(b))


@launches
def test_refusals():
    a = Placed(np.ones((3, 3), np.float32))
    with pytest.raises(ValueError, match=r"\(3, 3\) and `b` \(2, 3\): .* the last but one of `b`"):
        algorithms.matmul(a, a.host[:2])
    with pytest.raises(ValueError, match=r"\(2,\): the last axis of `a` .* the only one of `b`"):
        algorithms.matmul(a, a.host[0, :2])
    with pytest.raises(ValueError, match=r"`b` \(\): each needs an axis. .* use `transform`"):
        algorithms.matmul(a, np.ones((), np.float32))
    with pytest.raises(ValueError, match="batch axes of 2 and 4 must be equal, or one of them 1"):
        algorithms.matmul(stack(2, 3, 3), stack(5, 4, 3, 3))
    with pytest.raises(ValueError, match=r"`out` must have the shape \(3, 3\), and has \(9,\)"):
        algorithms.matmul(a, a, out=np.zeros(9, np.float32))
    with pytest.raises(ValueError, match="`out` overlaps `a`: they must be apart"):
        algorithms.matmul(a, a, out=a)
    with pytest.raises(TypeError, match="`b` must have the dtype float32, and has float64"):
        algorithms.matmul(a, np.ones((3, 3)))
    with pytest.raises(
        TypeError, match="matmul takes float16, bfloat16, float32 or float64, not int64"
    ):
        algorithms.matmul(np.ones((3, 3), int), a)
