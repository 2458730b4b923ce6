"""When a plan or a plain function runs a binder, and that it then does what Python would."""

import contextlib
import gc
import math
import operator
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.runtime.launch import calls, launcher
from tests.algorithms.support import assert_same, fetched, noise
from tests.device.test_collectives import composed, maps
from tests.runtime.launch.test_calls import X, scanning
from tests.support import launches
from tests.tiers import full

WARM = 2  # the calls before there is a binder


@launches
@pytest.mark.parametrize("size", [12, 9000], ids=["alone", "with a workspace"])
def test_new_arrays_take_no_python(size, in_python):
    plan, values, kept = scanning(), maps(size), []
    for shift in range(5):
        x, out = cuda.to_device(np.roll(values, shift)), cuda.device_array_like(values)
        assert plan(x, out=out) is out
        assert fetched(out).tolist() == composed(np.roll(values, shift))
        kept += x, out
    assert len(in_python) == WARM


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
@pytest.mark.parametrize("is_on_a_side_stream", [False, True])
def test_new_sizes_take_no_python(library, is_on_a_side_stream, cupy, in_python, request):
    stream = cuda.stream() if is_on_a_side_stream else None
    plans = [
        (algorithms.make_reduce("i4"), np.sum),
        (algorithms.make_inclusive_scan("i4"), np.cumsum),
        (algorithms.make_transform(operator.neg, "i4"), np.negative),
        (algorithms.make_radix_sort("i4"), lambda values: np.sort(values, None)),
    ]
    for rows in range(3000, 3100, 7):
        values = noise((rows, 40 + rows % 3), "i4")
        x = request.getfixturevalue(library).from_dlpack(cupy.asarray(values))
        for plan, expected in plans:
            result = plan(x, stream=stream)
            cuda.synchronize()
            assert_same(cupy.from_dlpack(result).get(), expected(values))
    assert len(in_python) == WARM * len(plans)


@launches
def test_what_python_would_refuse_no_binder_takes():
    plan, whole = scanning(), cuda.to_device(np.tile(X, 4))
    for _ in range(WARM + 1):
        plan(whole[:12], out=whole[24:36])
        plan(whole[:12], out=whole[:12])
    refusals = {
        "`out` overlaps `x`": [(whole[n : n + 12], whole[12:24]) for n in (4, 8, 16, 20)],
        "must have the dtype": [(whole[:12].view("i4"), whole[24:36])],
        "must have 12 elements": [(whole[:12], whole[24:35])],
    }
    for message, refused in refusals.items():
        for x, out in refused:
            with pytest.raises((TypeError, ValueError), match=message):
                plan(x, out=out)


@launches
def test_arrays_that_only_touch_are_apart(in_python):
    plan, whole = scanning(), cuda.to_device(np.tile(X, 4))
    for x, out in [(whole[:12], whole[36:])] * WARM + [(whole[12:24], whole[:12])]:
        plan(x, out=out)
    plan(whole[12:24], out=whole[24:36])
    assert (fetched(whole)[[11, 35]].tolist(), len(in_python)) == (composed(X)[-1:] * 2, WARM)


@launches
def test_each_layout_and_alignment_gets_its_own_steps():
    plan, values = algorithms.make_transform(operator.sub, "i4", "i4"), noise((2, 3000), "i4")
    size = 1030
    views = [slice(0, size), slice(1, size + 1), slice(0, 2 * size, 2), slice(size, 0, -1)]
    for _ in range(WARM):
        for first, second in zip(views * 2, views + views[1:] + views[:1]):
            a, b = map(cuda.to_device, values)
            for right, other in (a, 0), (b, 1):  # inputs that overlap, and then that do not
                out = plan(a[first], right[second], out=cuda.device_array(size, "i4"))
                assert_same(fetched(out), values[0][first] - values[other][second])


@launches
def test_values_are_told_apart():
    fill, dst = algorithms.make_fill("f8"), cuda.to_device(np.ones(2))
    for call in fill, algorithms.fill:
        found = [np.signbit(fetched(call(dst, v))[1]) for v in (0.0, 0.0, 0.0, -0.0, 0.0)]
        assert found == [False, False, False, True, False]
    with pytest.raises(ValueError, match="which bool cannot hold"):
        [algorithms.fill(cuda.device_array(2, "?"), v) for v in (1, 1, 1, 2)]


@pytest.mark.parametrize("has_scratch", [False, True], ids=["workspace", "scratch"])
def test_outputs_and_scratch_are_the_librarys_and_new_each_time(
    has_scratch, pooling, in_python, monkeypatch
):
    if has_scratch:  # as a call has that is too large for the workspace
        monkeypatch.setattr(calls, "WORKSPACE_BYTES", 0)
    plan, values = scanning(), maps(9000)
    inputs = [pooling.asarray(np.roll(values, shift)) for shift in range(4)]
    pooling.sizes.clear()
    results = list(map(plan, inputs))
    for shift, result in enumerate(results):
        assert fetched(result.held).tolist() == composed(np.roll(values, shift))
    assert len(in_python) == WARM
    assert [size == values.nbytes for size in pooling.sizes] == [True, *[False] * has_scratch] * 4


def test_scratch_is_dropped_while_the_stream_that_it_came_from_lives(pooling, monkeypatch):
    """CuPy's stream-ordered pool holds that weakly, and would free on the current one."""
    monkeypatch.setattr(calls, "WORKSPACE_BYTES", 0)
    plan, x = scanning(), pooling.asarray(maps(9000))
    streams, alive = weakref.WeakSet(), []

    def borrow(stream):
        streams.add(borrowed := contextlib.nullcontext())
        return borrowed

    pooling.cuda.Stream = SimpleNamespace(from_external=borrow)
    monkeypatch.setattr(pooling.ndarray, "__del__", lambda _: alive.append(bool(streams)), False)
    for _ in range(WARM + 1):
        plan(x, out=x, stream=7)
    assert alive == [True] * (WARM + 1)


def test_a_call_that_copies_a_managed_array_takes_no_binder_of_its_memorys():
    with nas.emulate():
        plan, x = scanning(), cuda.to_device(X)
        out = np.zeros_like(X).view(cuda.cudadrv.devicearray.ManagedNDArray)
        out.device_setup((alias := cuda.to_device(X)).gpu_data)
        for _ in range(WARM):
            plan(x, out=alias)
        for values in [X, X[::-1].copy()] * WARM:
            x.copy_to_device(values)
            assert plan(x, out=out).tolist() == composed(values)


def test_a_later_array_of_another_kind_gets_its_own_refusal(pooling):
    with pytest.raises(TypeError, match="`out` must have the dtype uint32, and has datetime64"):
        scanning()(pooling.asarray(X), out=np.zeros(12, "M8[s]"))


def test_a_binder_is_for_one_stream_and_one_backend(pooling, in_python, tmp_path):
    plan, x = scanning(), pooling.asarray(X)

    def streams(**options):
        in_python.clear()
        for _ in range(3):
            plan(x, out=x, **options)
        return in_python

    assert [streams()[:], streams(stream=5)[:]] == [[0, 0], [5]]
    pooling.stream.ptr = 6
    assert streams() == [6]
    for expected in [7], []:  # another context on that stream has the same binder
        with nas.Context(7):
            assert streams() == expected
    with nas.Context(7, "graph"):
        assert streams() == [7] * 3
    with nas.record(tmp_path / "log"):
        assert len(streams()) >= 3
    assert streams() == []


SCALE = 2


def scaled(v):
    return math.floor(v * SCALE)


@full
@launches
def test_a_functions_binder_sees_all_that_its_operator_captures(in_python, monkeypatch):
    x, out = cuda.to_device(np.arange(4.0)), cuda.device_array(4)
    for scale, step, default in (2, 1, 0), (3, 1, 0), (3, 2, 0), (3, 2, 5), (2, 1, 0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        for _ in range(launcher.PATIENCE + 3):
            in_python.clear()
            algorithms.transform(lambda v, more=default: scaled(v) + step + more, x, out=out)  # noqa: B023
            assert fetched(out).tolist() == [v * scale + step + default for v in range(4)]
        assert not in_python


@full
@launches
def test_what_can_change_in_place_is_read_at_each_call():
    x, out, step = cuda.to_device(X), cuda.to_device(X), np.ones(1, X.dtype)
    for step[0] in 1, 1, 1, 2, 1:
        algorithms.transform(lambda v: v ^ step[0], x, out=out)
        assert_same(fetched(out), X ^ step)
    x, out, bounds = cuda.to_device(np.arange(2)), cuda.device_array(2, "i8"), [0, 2]
    for bounds[1], counts in [(2, [1, 1])] * 3 + [(4, [2, 0])]:
        assert fetched(algorithms.histogram_even(x, 2, bounds, out=out)).tolist() == counts


@launches
def test_binders_are_few_and_keep_no_array_alive(monkeypatch, in_python):
    monkeypatch.setattr(launcher, "MOST_BINDERS", 3)
    plan, x = scanning(), cuda.to_device(X)

    def scan(rank):  # each has a binder of its own
        plan(x.reshape(*[1] * rank, len(X)), out=x)

    for rank in range(1, 13):
        scan(rank)
    in_python.clear()
    scan(5)  # the last to be traced, before it lost patience
    alive, x = weakref.ref(x), None
    gc.collect()
    assert (len(plan._launcher._state[0]), in_python, alive()) == (3, [], None)
