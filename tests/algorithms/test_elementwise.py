"""`transform`, `copy` and `fill`."""

import functools
import math
import operator

import numpy as np
import pytest
from hypothesis import strategies as st

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.runtime.backend.emulated import Emulated
from tests.algorithms.support import Placed, assert_same, drawing, fetched, laid_out, noise, sizes
from tests.support import assert_traps, launches
from tests.tiers import full

I2, F4 = np.dtype(np.int16), np.dtype(np.float32)
SHAPES = st.one_of(
    st.lists(st.integers(0, 5), max_size=4),
    st.lists(st.sampled_from([2, 13, 70]), min_size=2, max_size=3).filter(lambda s: sum(s) < 150),
    st.just([2] * 8),
)


@st.composite
def arrays(draw, shape, dtype):
    """Draw a view of this shape, with its axes in any order, and each perhaps cut or reversed."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, -1, 2])) for _ in shape]
    extents = [shape[axis] * abs(step) + draw(st.booleans()) for axis, step in zip(order, steps)]
    base = noise(math.prod(extents), dtype, seed=draw(st.integers(0, 99))).reshape(extents)
    view = base[..., *(slice(None, None, step) for step in steps)]
    return view[..., *(slice(shape[axis]) for axis in order)].transpose(np.argsort(order))


def blend(a, b):
    return a - b if a > 0 else b


@launches
@drawing(12)
def test_transform_of_lines(data):
    size = data.draw(sizes(tuning.transform(F4).per_block))
    a, b = noise(size, F4), noise(size, I2, seed=1)
    if data.draw(st.booleans()):
        a, b = data.draw(laid_out(a)), data.draw(laid_out(b))
    algorithms.transform(blend, out := Placed(a), Placed(b), out=out)
    assert_same(out.read(), np.where(a > 0, a - b, b))


@launches
@drawing(15)
def test_transform_of_any_layout(data):
    shape = data.draw(SHAPES)
    a, b, out = (Placed(data.draw(arrays(shape, dtype))) for dtype in (F4, I2, F4))
    algorithms.transform(blend, a, b, out=out)
    assert_same(out.read(), np.where(a.host > 0, a.host - b.host, b.host))


@launches
def test_a_built_in_operator_has_numpys_dtypes():
    a, b = np.int8([100, -128, 7]), np.int8([100, -1, -9])
    assert_same(algorithms.transform(operator.add, a, b), a + b)


def look_past_a_tuple():
    table = 4, 5, 6
    plan = algorithms.make_transform(lambda i: table[i], np.int64)
    assert plan(np.int64([2, 0])).tolist() == [6, 4]
    plan(np.int64([2, 3]))


def test_an_operator_that_raises_traps(backend):
    assert_traps(look_past_a_tuple, "an operator raised", backend)


@full
@launches
def test_each_plan_keeps_the_value_that_its_lambda_captured():
    x, plans = np.arange(3), []
    for factor in 2, 3:
        plans.append(algorithms.make_transform(lambda v: v * factor, x.dtype))  # noqa: B023
    assert [plan(x).tolist() for plan in plans] == [[0, 2, 4], [0, 3, 6]]


@launches
@drawing(30)
def test_copy_between_any_layouts(data):
    shape = data.draw(SHAPES)
    dst, src = (Placed(data.draw(arrays(shape, F4))) for _ in range(2))
    assert algorithms.copy(dst, src) is dst
    assert_same(dst.read(), src.host)


@launches
@drawing(20)
def test_fill_of_any_layout(data):
    dst = Placed(data.draw(arrays(data.draw(SHAPES), np.float64)))
    value = data.draw(st.sampled_from([0.0, -0.0, 1.5, np.nan, np.float32(3), 7]))
    algorithms.fill(dst, value)
    assert dst.read().tobytes() == np.full(dst.host.shape, value, np.float64).tobytes()


def test_the_driver_copies_what_is_contiguous_and_tiles_what_is_crossed(monkeypatch):
    used, launch, a = [], Emulated.launch, noise((70, 70), F4)

    def spy(device, kernel, *rest):
        used.append(kernel.source.function.__name__)
        launch(device, kernel, *rest)

    monkeypatch.setattr(Emulated, "launch", spy)
    with nas.emulate() as run:
        for dst, src in (a, a), (a.T, a.T), (a[::-1], a[::-1]), (a, a.T), (a, a[::-1]):
            algorithms.copy(target := Placed(np.zeros_like(dst, order="K")), Placed(src.copy("K")))
            assert_same(target.read(), src)
        algorithms.copy(Placed(a), Placed(a[::-1]))
        algorithms.fill(Placed(np.zeros((3, 4)).T), 0)
    assert used == ["transpose", "map_strided"]
    assert run.report().conflicts == 0


@launches
def test_a_broadcast_view_can_be_read_but_not_written():
    spread = Placed(np.broadcast_to(noise(20, F4), (30, 20)))
    assert_same(algorithms.copy(np.zeros((30, 20), F4), spread), spread.host)
    with pytest.raises(ValueError, match="`dst` may overlap itself"):
        algorithms.copy(spread, np.zeros((30, 20), F4))
    assert_same(
        fetched(algorithms.transform(blend, spread, np.zeros((30, 20), I2), out=None)),
        np.maximum(spread.host, 0),
    )


@launches
def test_refusals():
    a, b = np.zeros(4, F4), np.zeros(4, I2)
    plan = algorithms.make_transform(blend, F4, I2, result_dtype=F4)
    with pytest.raises(TypeError, match="takes 2 inputs, not 1"):
        plan(a)
    with pytest.raises(ValueError, match=r"has the shape \(4,\), and `inputs\[1\]` \(1,\)"):
        plan(a, b[:1])
    with pytest.raises(ValueError, match=r"`out` has the shape \(3,\)"):
        plan(a, b, out=a[:3].copy())
    with pytest.raises(TypeError, match="returns float32, which an output of int16 cannot hold"):
        algorithms.transform(operator.neg, a, out=b)
    with pytest.raises(TypeError, match="returns int16, which an output of uint8 cannot hold"):
        algorithms.transform(operator.neg, b, out=np.zeros(4, np.uint8))
    with pytest.raises(TypeError, match="`max` takes 2 of the inputs, not 3"):
        algorithms.transform(max, a, a, a)
    with pytest.raises(TypeError, match="`divmod` has 2 results"):
        algorithms.transform(np.divmod, a, a)
    with pytest.raises(TypeError, match="which is a partial: write the operator with `def`"):
        algorithms.transform(functools.partial(blend, 1), a)
    with pytest.raises(NameError, match="captures `later`, which has no value yet"):
        later = algorithms.transform(lambda x: x + later, a)
    with pytest.raises(TypeError, match="must return a number, or a tuple of them"):
        algorithms.transform(lambda x: None, a)
    with pytest.raises(TypeError, match="from 1 to 16 inputs, and is given 17"):
        algorithms.transform(max, *[a] * 17)
    with pytest.raises(TypeError, match="`src` must have the dtype float32, and has int16"):
        algorithms.copy(a, b)
    with pytest.raises(ValueError, match=r"`dst` has the shape \(4,\), and `src` \(2, 2\)"):
        algorithms.copy(a, np.zeros((2, 2), F4))
    with pytest.raises(TypeError, match="`value` must be a real number"):
        algorithms.fill(np.zeros(1), "1")
