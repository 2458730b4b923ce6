"""Scalars and captured arrays that a binder reads, and the constants that it guards."""

import collections

import ml_dtypes
import numpy as np
import pytest
from numba import cuda, from_dtype, types

from numba_addrspace._numba import bfloat16
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.launch.launcher import Launcher
from numba_addrspace.runtime.plan_binders import trace_plan
from tests.runtime.launch.tiny_plans import WARM, bound, storing
from tests.support import launches

INT64 = np.dtype(np.int64)
NUMBERS = 1, 2, -3, 0, 100
SCALARS = {
    "int": [1, 2, 0, 2**31 - 1],
    "negative": [-1, -2, -(2**63)],
    "long": [2**31, 2**40, 2**63 - 1],
    "unsigned": [2**63, 2**63 + 1, 2**64 - 1],
    "float": [1.5, 2.5, -0.0, np.inf],
    "complex": [1j, 2 - 1j, -3.5 + 0j],
    "bool": [True, True, False],
    "bool_": [np.False_, np.False_, np.True_],
    "complex64": [np.complex64(complex(n, -n - 1)) for n in NUMBERS],
    "datetime64": [np.datetime64(n, "s") for n in NUMBERS],
    **{t.__name__: list(map(t, NUMBERS)) for t in (np.int8, np.float16, ml_dtypes.bfloat16)},
}


def filler(dtype, place_of):
    """`run(None, (out,), holder)` stores the scalar that `place_of(holder)` finds."""
    kernel = storing(bfloat16 if dtype == ml_dtypes.bfloat16 else from_dtype(dtype))

    def queue(call, out, holder):
        value, place = place_of(holder)
        words = call.passes(value, dtype, place)
        call.launch(kernel, 1, [(call.changes("a0", out, dtype), [words])], threads=1)

    run = bound(queue)
    return lambda holder: run(None, (cuda.device_array(1, dtype),), holder)[0].copy_to_host()


def first_item(holder):
    return holder[0], (id(holder), 0)


@launches
@pytest.mark.parametrize("name", SCALARS)
def test_new_values_take_no_python(name, in_python):
    run = filler(np.asarray(SCALARS[name][0]).dtype, first_item)
    for value in SCALARS[name]:
        assert run((value,)).tobytes() == np.asarray(value).tobytes()
    assert len(in_python) == WARM


def calls_in_python(in_python, first, later, queue=lambda call, holder: None):
    """Count those among `later`, once there is a binder for `first`."""
    run = bound(queue)
    for _ in range(WARM):
        run(None, (), first)
    in_python.clear()
    for each in later:
        run(None, (), each)
    return len(in_python)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (1, [-1, 2**31, 2**63, 1.0, True]),
        (2**31, [2**64 + 2**31, 5]),
        (-1, [2**64 - 1, -(2**64) - 1]),
        (2**64 - 1, [-1, 2**65 - 1, 1]),
        (np.timedelta64(1, "s"), [np.timedelta64(1, "ms"), np.timedelta64(1, "2s")]),
    ],
)
@pytest.mark.parametrize("backend", ["emulator"], indirect=True)
def test_another_range_or_class_takes_another_binder(first, later, in_python, backend):
    def queue(call, holder):
        call.passes(holder[0], np.asarray(holder[0]).dtype, (id(holder), 0))

    for other in later:
        assert calls_in_python(in_python, (first,), [(first,), (other,)], queue) == 1


@pytest.mark.parametrize(
    ("first", "same", "other"),
    [
        (np.dtype("M8[s]"), np.dtype("M8[s]"), np.dtype("M8[ms]")),
        (np.dtype(ml_dtypes.bfloat16), np.dtype(ml_dtypes.bfloat16), np.dtype("f2")),
        (float, float, int),
        (0j, complex(0, 0), complex(0, -0.0)),
        (np.float32("nan"), np.float32("nan"), np.float32(1)),
    ],
)
@pytest.mark.parametrize("backend", ["emulator"], indirect=True)
def test_constants_are_guarded_by_value(first, same, other, in_python, backend):
    assert [calls_in_python(in_python, first, [each]) for each in (same, other)] == [0, 1]


@pytest.mark.gpu
def test_a_dtype_of_pytorchs_is_a_constant(torch, in_python):
    assert calls_in_python(in_python, torch.int8, [torch.int8, torch.int16]) == 1


@launches
def test_an_int_may_be_the_size_of_an_output_and_of_a_block(in_python):
    kernel = storing(types.int64)

    def queue(call, x, out, holder):
        call.reads("a0", x, INT64)
        (size,) = call.passes(holder[0], INT64, (id(holder), 0))
        call.launch(kernel, 1, call.changes("a1", out, INT64).split(size)[0], size, threads=size)

    run, x = bound(queue), cuda.device_array(1, INT64)
    for size in 2, 3, 5, 4:
        out = run(None, (x, cuda.to_device(np.zeros(6, INT64))), (size,))[1]
        assert out.copy_to_host().tolist() == [size] * size + [0] * (6 - size)
    assert len(in_python) == WARM


STEPS = 0, (0, 0)


def helper(v):
    return v + STEPS[1][0]


@launches
def test_what_an_operator_captures_is_read(in_python, monkeypatch):
    def closing(step):
        return lambda v: v + step

    def with_global(step):
        monkeypatch.setitem(globals(), "STEPS", (0, (step, 0)))
        return lambda v: helper(v)

    cases = {
        closing: lambda op: (op.__closure__[0].cell_contents, (id(op), id(op), "step")),
        lambda n: lambda v, by=n: v + by: lambda op: (op.__defaults__[0], (id(op), id(op), "by")),
        with_global: lambda op: (STEPS[1][0], (id(op), id(helper), "STEPS", 1, 0)),
    }
    for make, place_of in cases.items():
        run = filler(INT64, place_of)
        assert [run(make(step))[0] for step in range(5)] == list(range(5))
    assert len(in_python) == WARM * len(cases)


@launches
def test_a_place_that_is_not_found_has_no_binder(in_python):
    run = filler(INT64, lambda holder: (holder[0], (id(holder), 1)))
    assert ([run((7,))[0] for _ in range(4)], len(in_python)) == ([7] * 4, 4)


@launches
def test_a_tuple_that_was_given_twice_may_later_be_two():
    run = filler(INT64, lambda holder: first_item(holder[1]))
    assert [run(holder)[0] for holder in [((1,),) * 2] * 3 + [((1,), (2,))]] == [1, 1, 1, 2]


@launches
def test_a_captured_array_is_an_operand(in_python):
    kernel = storing(types.int64)

    def captured(arrays, op):
        return [op.__closure__[0].cell_contents]

    def queue(call, op):
        call.launch(kernel, 1, call.changes("a0", *captured((), op), INT64), 7, threads=1)

    def reading(table):
        return lambda i: table[i]

    run = bound(queue, captured)
    for _ in range(4):
        run(None, (), reading(table := cuda.device_array(1, INT64)))
        assert table.copy_to_host()[0] == 7
    assert len(in_python) == WARM


@launches
def test_results_may_be_nested(in_python):
    pair = collections.namedtuple("pair", "first second")

    def nest(x):
        with Call(None, x=x) as call:
            call.perform(lambda either: either.reads("x", x, INT64))
        return x, (pair(x, None),)

    launcher = Launcher(nest, trace_plan)
    for _ in range(4):
        first, (inner,) = launcher.run(x := cuda.device_array(1, INT64))
        assert (first is x, inner.first is x, inner.second) == (True, True, None)
    assert len(in_python) == WARM
