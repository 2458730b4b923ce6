"""What an operator captures is passed to it, and gives the values that it would as a constant."""

import gc
import math
import types as pytypes
import weakref
from typing import NamedTuple

import numpy as np
import pytest
from numba import cuda, types
from numba.extending import register_jitable

import numba_addrspace as nas
from numba_addrspace._numba import NumbaError, TypingError, cgutils, intrinsic, typeof
from numba_addrspace.compiler.mode import OPERATOR, OPTION
from numba_addrspace.runtime.cache.freezing import freeze
from numba_addrspace.runtime.cache.lifting import MOST_WORDS, lift, operator_type
from numba_addrspace.runtime.format.stored_dtypes import BFLOAT16
from numba_addrspace.types.promotion import LONG, plain
from tests.support import launches
from tests.tiers import covering

as_operator = cuda.jit(device=True, **{OPTION: OPERATOR})


def applied(op, x, **options):
    """Return `op` of each element, from a kernel that is passed what `op` captures."""
    template, captured = lift(op, **options)
    function, values = freeze((template,)).thaw()[0], tuple(each.value for each in captured)
    wanted = types.BaseTuple.from_types([operator_type(value) for value in values])

    @intrinsic
    def convert(typing_context, given):
        def emit(context, builder, signature, args):
            triples = zip(cgutils.unpack_tuple(builder, args[0]), given, wanted)
            return context.make_tuple(builder, wanted, [context.cast(builder, *t) for t in triples])

        return wanted(given), emit

    call = as_operator((lambda c, v: function(c, v)) if values else (lambda c, v: function(v)))
    returned = call.compile_device((wanted, typeof(x).dtype)).signature.return_type
    returned = plain(LONG.get(returned, returned))

    @nas.jit
    def kernel(values, x, out):
        out[cuda.grid(1)] = call(convert(values), x[cuda.grid(1)])

    out = np.zeros(len(x), str(returned).removeprefix("__nv_").replace("boolean", "bool"))
    kernel[1, len(x)](values, x, out)
    return out


def names(op, **options):
    return [each.name for each in lift(op, **options).captured]


def times(k):
    return lambda v: v * k


def key(k):
    return lift(times(k)).template.key


def test_the_key_has_the_kind_and_not_the_value():
    kinds = [
        (1, 7),
        (-1, -7),
        (2**31, 2**31 + 5),
        (2**63, 2**64 - 1),
        (0.5, math.nan),
        (1j, 2 + 0j),
        (np.float64(1), np.float64(2)),
        (np.int32(1), np.int32(-2)),
        (np.timedelta64(1, "s"), np.timedelta64(2, "s")),
        (np.timedelta64(1, "ms"),) * 2,
        *[(each, each) for each in (True, False, 2**64, 2**65)],
    ]
    assert all(key(first) == key(second) for first, second in kinds)
    assert len({key(first) for first, _ in kinds}) == len(kinds)


def test_a_template_is_frozen_with_its_lines():
    op = times(3)
    template, (captured,) = lift(op)
    assert captured == ("k", 3, (id(op), id(op), "k"))
    assert freeze((1, template)).places == freeze(op).places
    assert (template.__name__, template) == ("<lambda>", lift(times(4)).template)
    assert template.thaw() is template.thaw()
    assert lift(np.add) == (np.add, ())
    assert lift(max) == (max, ())


class Line(NamedTuple):
    slope: float
    offset: int


PRIME, NEGATIVE, HASH, TOP, THREE, ZERO = 1_000_003, -3, 2654435761, 2**63 + 1, 3, 0
HALF, TURN, LIMITS, WEIGHTS, LINE = 0.5, 1j, (0.1, 0.7), (1, -2.5, 1), Line(0.1, 2)
SINGLE, SECOND = np.float32(0.1), np.timedelta64(1, "s")
settings = pytypes.ModuleType("settings")
settings.scale, settings.halved = 0.1, times(0.5)


def is_above(v, least=0.1):
    return v > least


def stirred(v):
    for i in range(THREE):
        v = v * 6364136223846793005 + i * (PRIME + 1)
    return v % (PRIME - 2) + v % PRIME + (v > TOP)


def weighted(v):
    total = 0
    for weight in WEIGHTS:
        total += weight * v
    return total


def with_inner(v):
    def inner(w):
        return w**THREE * HALF + LIMITS[ZERO]

    return inner(v) + inner(-v)


jitted = cuda.jit(device=True)(lambda v: v * HALF)
jitable = register_jitable(lambda v: jitted(v) + THREE)
FLOATS, WIDE = np.float32([0.1, -2, 0.7]), np.uint64([2**63 + 5, 4, 2**64 - 1])
COMPLEX, TIMES = np.complex64([1 + 2j, -0.5j]), np.array([3, -8], "m8[s]")
CASES = {
    "uint64": (stirred, WIDE, 3),
    "helpers": (lambda v: jitable(v) + jitted(v) * math.pi, FLOATS, 2),
    "defaults": (lambda v, k=0.7: is_above(v) ^ is_above(-v, least=k) ^ (v == k), FLOATS, 2),
    "tuples": (lambda v: weighted(v) + LINE.slope * v + LINE.offset + (v <= LIMITS[0]), FLOATS, 7),
    "inner": (with_inner, np.float32([1, -2]), 5),
    "module": (lambda v: settings.halved(v) * settings.scale, FLOATS, 2),
    "ufuncs": (lambda v: np.clip(v, NEGATIVE, a_max=THREE), np.int32([-5, 9]), 2),
    "stock ufunc": (lambda v: np.maximum(v, THREE), np.int64([-5, 9]), 1),
    "strong": (lambda v: v * SINGLE, np.int16([3, 5]), 1),
    "complex": (lambda v: (v * HALF + THREE) * TURN - v * 1j / 2, COMPLEX, 3),
    "real and complex": (lambda v: v * TURN + 2j * HALF, FLOATS, 2),
    "half and complex": (lambda v: v * TURN, np.float16([1, 3]), 1),
    "timedelta": (lambda v: v * THREE + SECOND + v * HALF, TIMES, 3),
    "datetime": (lambda v: v + SECOND * THREE, TIMES.view("M8[s]"), 2),
}


@covering(most=4)
@launches
@pytest.mark.parametrize("case", CASES)
def test_values_and_dtypes_are_numpys(case, monkeypatch):
    op, x, count = CASES[case]
    assert len(names(op)) == count
    found = applied(op, x)
    monkeypatch.setitem(globals(), "jitted", jitted.py_func)
    np.testing.assert_array_equal(found, op(x), strict=True)


@launches
def test_the_range_of_an_integer_counts_as_a_literals_value_does():
    narrow = np.uint32([2**32 - 1, 7])
    assert applied(lambda v: v * HASH % 1000, narrow).tolist() == [
        v * HASH % 1000 for v in narrow.tolist()
    ]
    assert applied(lambda v: v % NEGATIVE, WIDE).tolist() == [v % -3 for v in WIDE.tolist()]
    function = lift(lambda v: v % PRIME).template.thaw()
    compiled = function.compile_device((types.UniTuple(operator_type(PRIME), 1), types.uint64))
    assert " i128" not in compiled.library.get_llvm_str()


@launches
def test_bfloat16_stays_beside_python_numbers():
    x = np.array([1, -3], BFLOAT16)
    found = applied(lambda v: (v * HALF + THREE) * 2.0 if v > ZERO else 0.25, x)
    assert (found.dtype, found.astype("f4").tolist()) == (BFLOAT16, [7, 0.25])


@launches
def test_a_variable_that_meets_a_python_number_stays_complex64():
    found = applied(lambda v: TURN if v == 1 + 2j else v if v.real == 0 else THREE, COMPLEX)
    np.testing.assert_array_equal(found, np.complex64([1j, -0.5j]), strict=True)


@launches
@pytest.mark.parametrize("k", [0, 2])
def test_a_branch_on_a_captured_number_waits_for_the_launch(k):
    found = applied(lambda v: (v + 1 if k else v) * (10 if k == 0 else 1), np.int64([5]))
    assert found.tolist() == [6 if k else 50]


def factorial(n):
    return THREE if n <= 1 else n * factorial(n - 1)


def twice(function, v):
    return function(function(v))


@covering(most=1)
@launches
@pytest.mark.parametrize(
    ("op", "lifted"),
    [
        (lambda v: twice(jitted, v) + twice(lambda w: w * HALF, v) + THREE, ["THREE"]),
        (lambda v: factorial(v), ["THREE"]),
        (lambda v, f=is_above: f(v), ["least"]),
    ],
)
def test_a_helper_is_lifted_where_it_is_called_by_name(op, lifted, monkeypatch):
    assert names(op) == lifted
    found = applied(op, np.int64([4]))
    monkeypatch.setitem(globals(), "jitted", jitted.py_func)
    assert found.tolist() == [op(4)]


@covering(most=1)
@launches
@pytest.mark.parametrize(
    "op", [lambda v: np.clip(v, THREE, 9), lambda v: cuda.local.array(THREE, np.int8).size + v]
)
def test_an_integer_that_must_be_a_constant_is_refused_until_it_is_compiled_in(op):
    with pytest.raises((TypingError, NumbaError)):
        applied(op, np.int8([0]))
    assert applied(op, np.int8([0]), integers=False).tolist() == [3]


def lookup(table):
    return lambda v: table.ravel()[v] * HALF


@launches
def test_a_device_array_is_passed_and_not_kept():
    table = cuda.to_device(np.float32([[2, 4], [6, 8]]))
    template = lift(lookup(table)).template
    assert freeze(template).is_portable
    assert template == lift(lookup(cuda.to_device(np.zeros((3, 5), "f4")))).template
    assert template != lift(lookup(table[:, :1])).template
    assert applied(lookup(table), np.int64([3, 0])).tolist() == [4, 1]

    def op(v, default=table):
        return helper(v) + default[0, 0]

    other = cuda.to_device(np.zeros(2))
    helper, alive = lookup(other), [weakref.ref(other), weakref.ref(op)]
    template = lift(op).template
    template.thaw()
    other = helper = op = None
    gc.collect()
    assert [each() for each in alive] == [None, None]


@launches
def test_what_does_not_fit_is_compiled_in_and_arrays_come_first():
    a, b, table = (1.0,) * (MOST_WORDS - 1), (2.0,) * (MOST_WORDS + 1), cuda.to_device(np.zeros(1))
    assert len(names(lambda v: a[v] + b[v])) == len(a)
    assert names(lambda v: a[v] + table[v] + HALF) == ["HALF", "table"]
