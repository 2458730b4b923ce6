"""`top_k`."""

import numpy as np
import pytest
from hypothesis import strategies as st

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._plan import plans
from numba_addrspace.algorithms._plan.dtypes import BFLOAT16
from numba_addrspace.runtime.cache.recent import Recent
from numba_addrspace.runtime.stored import kernels_in
from tests.algorithms.support import Placed, assert_same, awkward, drawing, laid_out, noise
from tests.support import accesses, launches, sass_of
from tests.tiers import covering, full

F4, MOST = np.dtype(np.float32), tuning.TOP_K_IN_BLOCK
ORDERS = {
    "random": lambda n: np.random.default_rng(n).normal(size=n).astype(F4),
    "awkward": lambda n: awkward(n, F4),
    "ties": lambda n: noise(n, F4, 3),
    "ascending": lambda n: np.arange(n, dtype=F4),
    "descending": lambda n: -np.arange(n, dtype=F4),
    "equal": lambda n: np.ones(n, F4),
    "least": lambda n: np.full(n, -np.inf, F4),
    "sawtooth": lambda n: np.arange(n, dtype=F4) % 33,
}


def best_indices(x, k, largest=True, axis=-1):
    """The greatest first is the reverse of a stable sort of the reverse."""
    columns = [each.ravel() if axis is None else each for each in (x if type(x) is tuple else [x])]
    columns = [each.astype(F4) if each.dtype == BFLOAT16 else each for each in columns]
    columns = [np.moveaxis(each, axis or 0, -1)[..., :: -1 if largest else 1] for each in columns]
    order = np.lexsort(columns[::-1]) if columns[1:] else np.argsort(columns[0], kind="stable")
    order = order.shape[-1] - 1 - order[..., ::-1] if largest else order
    return np.moveaxis(order[..., :k], -1, axis or 0)


def check(found, x, k, largest=True, axis=-1):
    order = best_indices(x, k, largest, axis)
    assert_same(found[1], order.astype(found[1].dtype))
    for values, column in zip(found[0], x, strict=True) if type(x) is tuple else [(found[0], x)]:
        expected = np.take_along_axis(column, order, axis)
        assert (values.dtype, values.tobytes()) == (expected.dtype, expected.tobytes())


def check_in_place(data, x, k, axis=-1):
    """Its outputs are strided too, and nothing around them may change."""
    (first, *rest), step = best_indices(x, k, axis=axis).shape, data.draw(st.sampled_from([1, -2]))
    out = [Placed(np.ones((abs(step) * first, *rest), dtype)[::step]) for dtype in (F4, "i8")]
    algorithms.top_k(Placed(x), k, axis=axis, out=out)
    check([each.read() for each in out], x, k, axis=axis)


@launches
@drawing(30)
def test_a_line_of_any_length_and_order(data):
    edges = [0, 1, 31, 32, 33, 511, 512, 513, 1024, 1025, 2047, 2049, 16385]
    size = data.draw(st.sampled_from(edges) | st.integers(0, 5000))
    k = min(size, data.draw(st.sampled_from([0, 1, 16, 100]) | st.integers(0, 300)))
    x = data.draw(laid_out(ORDERS[data.draw(st.sampled_from(list(ORDERS)))](size)))
    check_in_place(data, x, k)


@launches
@covering
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("size", "k"),
    [
        (tuning.TOP_K_ROOTS * 32 + 1, 9),
        (tuning.TOP_K_ALONE, 50),
        (tuning.TOP_K_ALONE + 1, 1),
        (3 * tuning.TOP_K_STRETCH - 1, 100),
        (MOST, MOST),
        (64 * MOST + 1, MOST),
    ],
)
def test_a_long_line(size, k, order):
    check(algorithms.top_k(x := ORDERS[order](size), k), x, k)


@launches
@covering(most=1)
@pytest.mark.parametrize("order", ORDERS)
def test_the_deepest_tree(order, monkeypatch):
    monkeypatch.setattr(tuning, "TOP_K_ROOTS", 1)
    x = ORDERS[order](2 * 140_001).reshape(2, -1)
    check(algorithms.make_top_k(F4, 2)(x), x, 2)


@launches
@drawing(15)
def test_any_axis_and_any_strides(data):
    shape = data.draw(st.lists(st.integers(0, 3), max_size=3))
    shape.insert(
        axis := data.draw(st.integers(0, len(shape))), data.draw(st.sampled_from([5, 1100]))
    )
    order = data.draw(st.permutations(range(len(shape))))
    steps = tuple(slice(None, None, data.draw(st.sampled_from([1, 1, -1, 2]))) for _ in shape)
    x = awkward(np.prod(shape), F4).reshape(shape)[steps].transpose(order)
    axis = order.index(axis) - data.draw(st.sampled_from([0, x.ndim]))
    check_in_place(data, x, data.draw(st.integers(0, 3)), axis)


@launches
def test_no_axis_flattens():
    x = noise((30, 50), F4).T
    found = algorithms.top_k(Placed(x), 7, axis=None)
    check([each.copy_to_host() for each in found], x, 7, axis=None)


def keys_of(dtype, size):
    if dtype == BFLOAT16:
        return (awkward(size, F4).view(np.uint32) >> 16).astype(np.uint16).view(dtype)
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        parts = np.array([0.0, -0.0, 1, -1, np.inf, np.nan], f"f{dtype.itemsize // 2}")
        return np.random.default_rng(0).choice(parts, 2 * size).view(dtype)
    return awkward(size, "i8").view(dtype) if dtype.kind in "mM" else awkward(size, dtype)


@full
@launches
@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize(
    "dtype",
    ["M8[s]", "f2", "?", "i1", "u2", "i4", "u4", "i8", "u8", "f4", "f8", "m8[ns]", BFLOAT16],
)
def test_every_dtype_has_numpys_order(dtype, largest):
    x = keys_of(dtype, 3 * 2501).reshape(3, -1)
    for k in 20, 2000:
        check(algorithms.top_k(x, k, largest=largest), x, k, largest)


@full
@launches
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("shape", [(2, 19_001), (3, 1099), (2, 20), (1, 301), (19_001,)])
def test_a_large_k_sorts_a_shortlist(shape, order, monkeypatch):
    """The groups have 32 elements, or fewer, or the whole line is sorted."""
    monkeypatch.setattr(tuning, "TOP_K_IN_BLOCK", 16)
    monkeypatch.setattr(plans, "_plans", Recent(1))
    x = ORDERS[order](np.prod(shape)).reshape(shape)
    check(algorithms.top_k(x, 17), x, 17)


@launches
@full
@pytest.mark.parametrize(("dtype", "largest"), [("f4", True), ("i8", False), ("u1", True)])
@pytest.mark.parametrize("shape", [(40_001,), (40_001, 2)])
def test_more_than_a_block_selects(shape, dtype, largest):
    x = keys_of(dtype, np.prod(shape)).reshape(shape)
    check(algorithms.top_k(x, MOST + 1, largest=largest, axis=0), x, MOST + 1, largest, 0)


@launches
@full
@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("is_complex", [False, True])
def test_complex_numbers_and_columns_are_sorted(is_complex, largest):
    columns = noise((3, 200), "i2", 2), awkward(600, F4).reshape(3, -1)
    x = keys_of("c8", 600) if is_complex else columns
    check(algorithms.top_k(x, 150, largest=largest), x, 150, largest)


def distance(i, middle):
    return abs(i - middle)


@full
@launches
def test_a_lazy_input_and_narrow_indices():
    x = algorithms.mapped(distance, algorithms.counting(3000), 1234)
    found = algorithms.top_k(x, 6, largest=False, out=(None, np.zeros(6, np.int16)))
    assert found[1].dtype == np.int16
    check(found, distance(np.arange(3000), 1234), 6, largest=False)


@launches
@pytest.mark.parametrize(
    ("k", "options", "error", "message"),
    [
        (301, {}, ValueError, "`k` is 301, and `x` has only 300"),
        (3, {"axis": 0}, ValueError, "`k` is 3, and `x` has only 2"),
        (-1, {}, ValueError, "`k` must be from 0 to the length of the axis, not -1"),
        (1.0, {}, TypeError, "`k` must be an integer, not 1.0"),
        (True, {}, TypeError, "`k` must be an integer, not True"),
        (1, {"axis": 2}, np.exceptions.AxisError, "axis 2 is out of bounds"),
        (1, {"axis": (0, 1)}, TypeError, "`axis` must be an integer or None"),
        (1, {"out": np.zeros((2, 1), F4)}, TypeError, "`out` must be a tuple of 2 arrays"),
        (1, {"out": (np.zeros(2, F4), None)}, ValueError, r"`out\[0\]` must have the shape"),
        (1, {"out": (np.zeros((2, 1)), None)}, TypeError, "must have the dtype float32"),
        (1, {"out": (None, np.zeros((2, 1)))}, TypeError, "must be one of the integers"),
        (1, {"out": (None, np.zeros((2, 1), "u1"))}, ValueError, "may have to hold 299"),
    ],
)
def test_refusals(k, options, error, message):
    with pytest.raises(error, match=message):
        algorithms.top_k(np.zeros((2, 300), F4), k, **options)


@launches
def test_it_cannot_work_in_place():
    x = Placed(noise(10, F4))
    with pytest.raises(ValueError, match=r"`out\[0\]` overlaps `x`"):
        algorithms.top_k(x, 10, out=(x, None))


@launches
@pytest.mark.parametrize("k", [5, pytest.param(MOST + 1, marks=full)])
def test_a_plan_is_stored_and_loaded(k):
    plan, x = nas.deserialize(nas.serialize(algorithms.make_top_k(F4, k))), ORDERS["ties"](40_000)
    assert (plan.k, plan.result_dtype) == (k, np.int64)
    check(plan(x), x, k)


def test_one_kernel_serves_every_small_k_with_vectors_and_no_spill():
    (kernel,), (other,) = (kernels_in(algorithms.make_top_k(F4, k, cc=(9, 0))) for k in (1, MOST))
    assert kernel.binary.cubin == other.binary.cubin
    found = accesses(kernel.binary)
    assert "LDG.128" in found
    assert not {"LDL", "STL", "LD", "ST"} & {access.partition(".")[0] for access in found}
    assert "BRA.DIV" not in sass_of(kernel.binary)
