"""Operators give NumPy's values, and see what they capture as it is now."""

import itertools
import math
import operator
import sys

import numba
import numpy as np
import pytest
from numba import cuda, int64, types
from numba.cuda import extending
from numba.extending import overload, register_jitable

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.algorithms._plan import ufuncs
from tests.algorithms.support import DTYPES, assert_same
from tests.support import BUILDS, build, launches
from tests.tiers import covering, full


def edges(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        sizes = [0, limits.smallest_subnormal, limits.tiny, 0.0027, 0.1, 1, 2, 4.5, 65504]
        sizes = np.array([*sizes, limits.max, np.inf], dtype)
        return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])
    limits = np.iinfo(dtype)
    near = [0, 1, 2, 3, 7, 35, 63, 64, -1, -2, -7, limits.max // 2 + 2, limits.max - 1, limits.max]
    return np.array([n for n in near if n >= limits.min] + [limits.min] * bool(limits.min), dtype)


def pairs(first, second):
    return [axis.ravel() for axis in np.meshgrid(edges(first), edges(second))]


def assert_as_numpy(op, *operands, ulps=0):
    with np.errstate(all="ignore"):
        expected = op(*operands)
    found = algorithms.transform(op, *operands)
    if expected.dtype.kind != "f" or not ulps:
        assert_same(found, expected)
    else:
        limits = np.finfo(expected.dtype)
        tolerances = ulps * limits.eps, ulps * limits.smallest_subnormal
        np.testing.assert_allclose(found, expected, *tolerances, strict=True)
    if expected.dtype.kind == "f" and op not in (np.minimum, np.maximum):  # whose zeros are either
        assert_same(np.signbit(found[expected == 0]), np.signbit(expected[expected == 0]))


def assert_built_in(ufunc, *dtypes):
    operands = pairs(*dtypes) if ufunc.nin == 2 else [edges(dtypes[0])]
    if ufunc is np.power and operands[1].dtype.kind == "i":
        operands = [each[operands[1] >= 0] for each in operands]
    assert_as_numpy(ufunc, *operands, ulps=4 * (ufunc in (np.power, np.exp, np.expm1, np.log1p)))


@pytest.mark.gpu
@pytest.mark.parametrize("ufunc", ufuncs._BUILT_IN, ids=lambda ufunc: ufunc.__name__)
def test_every_built_in_operator_at_its_edges(ufunc):
    for dtypes in [*zip(DTYPES, DTYPES), *[("u8", "i8"), ("i8", "u8")] * (ufunc.nin == 2)]:
        try:
            ufunc.resolve_dtypes((*map(np.dtype, dtypes[: ufunc.nin]), None))
        except TypeError:
            continue
        assert_built_in(ufunc, *dtypes)


@covering(most=1)
@launches
@pytest.mark.parametrize(
    ("ufunc", "dtype"),
    [
        *itertools.product([np.power, np.floor_divide, np.left_shift, np.right_shift], ["i8"]),
        (np.remainder, "f4"),
        (np.floor_divide, "f8"),
    ],
)
def test_operators_that_numba_gets_wrong(ufunc, dtype):
    assert_built_in(ufunc, dtype, dtype)


@launches
def test_a_negative_power_of_an_integer_is_truncated():
    found = algorithms.transform(pow, np.int64([1, -1, -1, 3, 0]), np.int64([-5, -5, -4, -1, -1]))
    assert found.tolist() == [1, -1, 1, 0, 0]


def remainders(a, b, out):
    i = cuda.grid(1)
    if i < len(a):
        out[0, i], out[1, i] = a[i] // b[i], a[i] % b[i]
        out[2, i], out[3, i] = divmod(a[i], b[i])


@launches
def test_a_kernels_float_remainders_are_exact():
    a, b = pairs("f4", "f4")
    out = np.zeros((4, len(a)), "f4")
    nas.jit(remainders).forall(len(a))(a, b, out)
    with np.errstate(all="ignore"):
        assert_same(out, np.array([a // b, a % b, *divmod(a, b)]))


@pytest.mark.parametrize("options", [BUILDS["debug"], {"fastmath": True}], ids=["debug", "fast"])
def test_no_build_leaves_a_remainder_to_libnvvm(options):
    args = np.zeros(1), np.zeros(1), np.zeros((4, 1))
    assert "frem" in build(remainders, args, typed=False, **options).llvm
    assert "frem" not in build(remainders, args, **options).llvm


def mixed(u, i, which):
    """Each of these fits a `uint64`, or is wrapped into one."""
    quotient, rest = divmod(u, i or 1)
    compared = (u < i) + 2 * (u == i) + 4 * (i <= u) + 8 * (u + i > 0) + 16 * (u - i < 0)
    results = u + i, (u - i) // 4, u * i >> 64, quotient, u & i, u | i, abs(i - u) >> 1, max(u, i)
    if which < 8:
        return results[which]
    if which < 11:
        return (rest, min(u, i), i // (u or 1))[which - 8]
    return compared if which == 11 else i % (u or 1)


@full
@launches
def test_uint64_with_a_signed_integer_is_exact():
    u, i, which = (a.ravel() for a in np.meshgrid(edges("u8"), edges("i8"), np.arange(13)))
    exact = [mixed(*each) % 2**64 for each in zip(u.tolist(), i.tolist(), which.tolist())]
    assert_same(algorithms.transform(mixed, u, i, which), np.uint64(exact))


@full
@launches
def test_a_mixed_result_keeps_its_sign_where_there_is_room():
    u, i = np.uint64([3, 2**63 + 5]), np.int64([-5, -(2**63)])
    assert algorithms.transform(lambda a, b: a + b, u, i, out=np.zeros(2)).tolist() == [-2, 5]
    assert algorithms.transform(lambda a, b: a % b, u, i).tolist() == [-2, 5 - 2**63]


PRIME, HALF, LIMITS = 1_000_003, 0.5, (0.1, 0.7)


def stirred(v):
    total = 0
    for i in range(3):
        v = v * 6364136223846793005 + i * (PRIME + 1)
        total += v ^ v >> 33
    return total % (PRIME - 2) + (v > 2**63 - 1) + v // 10


def is_above(v, least=0.1):
    return v > least


@covering(most=1)
@launches
@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        (stirred, "u8"),
        (lambda v: v % 10 + v**3 + (v - 1 < 5) + divmod(v, 7)[0] + (1 << v % 64), "u8"),
        (lambda v: v ** (v & 63) + (v >> v) + v // -1, "i8"),
        (lambda v: v * HALF / 3 % (math.pi * 2), "f4"),
        (lambda v: is_above(v) ^ (v <= LIMITS[0]) ^ is_above(-v, 1 / 10) ^ (v == 0.0027), "f4"),
        (lambda v: v * np.float64(0.1), "f4"),
        (lambda v: v * 0.1, "i2"),
        (lambda v: v * 0.1 + 1, "f2"),
    ],
)
def test_python_numbers_are_weak(op, dtype):
    assert_as_numpy(op, edges(dtype), ulps=1)


@launches
def test_a_variable_takes_the_type_that_its_python_number_meets():
    x = np.float32([0.1, -2, 0.7])
    found = algorithms.transform(lambda v: max(v, 0.2) if v in LIMITS else 0, x)
    assert_same(found, np.float32([0.2, 0, 0.7]))


@launches
def test_a_uint64_stays_one_beside_python_integers():
    x = np.uint64([2**63 + 5, 4, 2**63 - 1])
    found = algorithms.transform(lambda v: 0 if v in (4, 2**63 - 1) else max(v, round(1.5)), x)
    assert_same(found, np.uint64([2**63 + 5, 0, 0]))


@full
@launches
def test_narrow_integers_widen():
    a, b = np.uint8([200, 3]), np.uint32([2**32 - 1, 7])
    assert_same(algorithms.transform(lambda v: (v + v) // 2 - 128, a), np.int64([72, -125]))
    assert algorithms.transform(lambda v: v * v % 10, b).tolist() == [5, 9]
    assert_same(algorithms.transform(lambda v: v * v, np.int8([100])), np.int64([10_000]))


def countdown(v, _):
    total = 0
    for k in range(v % 5):
        total -= k
    return total


@covering(most=1)
@launches
@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        (lambda a, b: abs(int(a) - int(b)) // 4 - int(a % 10) + (int(a) - 5 < 0), "u8"),
        (lambda a, b: int(a) * int(b) % (round(b) | 1) + math.floor(a) // 2 >> 1, "u8"),
        (lambda a, b: abs(int(a) - int(b)) + (a - b) // 2 + (a - b < 0) + -a, "u1"),
        (lambda a, b: a**2 % 1000 + a * 2654435761 % 1000 + (a * 3 - 5 < 0), "u4"),
        (lambda a, b: min(a, -1 if b else 1) + (a * (-1 if b else 1) < 0), "u8"),
        (countdown, "u8"),
        (lambda a, b: (float(a) > 0.1) + (float(a) + 1.0 > float(a)), "f4"),
    ],
)
def test_what_is_converted_or_widened_has_pythons_value(op, dtype):
    a, b = pairs(dtype, dtype)
    assert algorithms.transform(op, a, b).tolist() == list(map(op, a.tolist(), b.tolist()))


@full
@launches
def test_functions_take_python_numbers_as_operators_do():
    u, x = np.uint64([2**63 + 5, 0]), np.float32([0.25, 3])
    found = algorithms.transform(lambda v: np.maximum(v, 1) + (cuda.popc(v) - 32 < 0), u)
    assert_same(found, np.uint64([2**63 + 6, 2]))
    found = algorithms.transform(lambda v: cuda.selp(v > 0.5, v * 2.0, 0.1), x)
    assert_same(found, np.float32([0.1, 6]))


LEAST = 1


def least():
    return LEAST


def overloaded(): ...


@overload(overloaded, target="generic")
def choose_overloaded():
    if LEAST < 0:
        raise ValueError("which an operator itself could not")
    chosen = LEAST
    return lambda: jitable() + chosen - LEAST


@extending.intrinsic
def intrinsic(typing_context):
    return int64(), lambda context, *_: context.get_constant(int64, LEAST)


class Settings:
    by_name = {"least": 1}  # noqa: RUF012


@extending.overload_method(types.Boolean, "least_of_the_settings")
def choose_method(truth):
    chosen = Settings.by_name["least"]
    return lambda truth: chosen


@extending.overload(math.perm)
def choose_perm(n):
    return lambda n: LEAST


jitable = register_jitable(lambda: LEAST)
HELPERS = {
    "jitable": lambda: jitable,
    "overload": lambda: overloaded,
    "intrinsic": lambda: intrinsic,
    "method": lambda: lambda: (True).least_of_the_settings(),
    "library's": lambda: lambda: math.perm(0),
    "njit": lambda: numba.njit(least),
    "signature": lambda: nas.jit("int32()", device=True)(least),
}


@covering(most=1)
@launches
@pytest.mark.parametrize("kind", HELPERS)
def test_a_changed_global_is_seen_through_any_helper(kind, monkeypatch):
    helper, x, plans = HELPERS[kind](), np.arange(2), []
    for value in 1, 3, 1:
        monkeypatch.setattr(sys.modules[__name__], "LEAST", value if kind != "method" else 0)
        monkeypatch.setitem(Settings.by_name, "least", value)
        plans.append(algorithms.make_transform(lambda v: operator.add(v, helper()), x.dtype))
    monkeypatch.setattr(sys.modules[__name__], "LEAST", 9)
    assert [plan(x).tolist() for plan in plans] == [[1, 2], [3, 4], [1, 2]]
