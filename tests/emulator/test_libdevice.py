"""All of libdevice, against exact arithmetic. On a GPU, this checks the expectations themselves."""

import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from numba import cuda
from numba.cuda import bf16, fp16, libdevice
from numba.cuda.libdevicefuncs import functions

import numba_addrspace as nas
from numba_addrspace.emulator.implementations.builder import find
from tests.emulator.test_arithmetic import apply, check, pairs
from tests.support import launches, python
from tests.tiers import covering, full

MODES = "rn", "rz", "rd", "ru"
WIDTHS = pytest.mark.parametrize("dtype", ["f4", "f8"])
INTEGERS = {"int": "i4", "uint": "u4", "ll": "i8", "ull": "u8"}


def test_every_function_has_a_host_implementation():
    assert len(functions) > 300
    assert [name for name in functions if not find(name)] == []


def rounded(exact, mode, dtype):
    """Round a fraction that is not zero, by comparing it with the floats on either side."""
    kind, most = np.dtype(dtype).type, np.finfo(dtype).max
    if exact < 0:
        return -rounded(-exact, {"rd": "ru", "ru": "rd"}.get(mode, mode), dtype)
    below = kind(float(min(exact, Fraction(float(most)))))
    if Fraction(float(below)) > exact:
        below = np.nextafter(below, kind(0))
    with np.errstate(over="ignore"):
        above = np.nextafter(below, kind(np.inf))
    past = exact - Fraction(float(below))
    if not past or mode in ("rz", "rd"):
        return below
    gap = Fraction(float(above - below if below < most else most - np.nextafter(most, kind(0))))
    is_odd = int(below.view(f"u{below.itemsize}")) % 2
    return above if mode == "ru" or (2 * past, is_odd) > (gap, 0) else below


def floats(dtype):
    info, random = np.finfo(dtype), np.random.default_rng(0)
    edges = [1, -3, 1 + info.eps, info.eps / 2, info.max, -info.max, 3 * info.smallest_subnormal]
    return np.array([*edges, *random.normal(0, 100, 5)], dtype)


def root(x):
    """Return a fraction that is closer to the square root than any float is, unless it is one."""
    return Fraction(math.isqrt(int(abs(x) * 4**1200)), 2**1200)


@launches
@WIDTHS
def test_arithmetic_in_each_rounding_mode(dtype):
    letter, suffix = ("f", "f") if dtype == "f4" else ("d", "")
    operations = {
        f"{letter}add_{{}}(x, y)": operator.add,
        f"{letter}mul_{{}}(x, y)": operator.mul,
        f"{letter}div_{{}}(x, y)": operator.truediv,
        f"{letter}rcp_{{}}(x)": lambda x, y: 1 / x,
        f"{letter}sqrt_{{}}(abs(x))": lambda x, y: root(x),
        f"fma{suffix}_{{}}(x, y, x)": lambda x, y: x * y + x,
        **({"fsub_{}(x, y)": operator.sub} if dtype == "f4" else {}),
    }
    x, y = pairs(floats(dtype), dtype)
    expected = {}
    for (call, operation), mode in itertools.product(operations.items(), MODES):
        exact = (operation(Fraction(float(a)), Fraction(float(b))) for a, b in zip(x, y))
        zero = -0.0 if mode == "rd" else 0.0
        values = [rounded(each, mode, dtype) if each else zero for each in exact]
        expected[f"libdevice.{call.format(mode)}"] = np.array(values, dtype)
    with np.errstate(all="ignore"):
        expected["x / y"] = x / y  # which comes last, and must be rounded to the nearest again
    results = apply(list(expected), x, y)
    check(results, expected)
    assert all((np.signbit(results[e]) == np.signbit(expected[e])).all() for e in expected)


@launches
def test_constants_are_not_folded_in_the_wrong_mode():
    expected = {
        "libdevice.dadd_ru(1.0, 1e-30)": np.nextafter(1, 2),
        "libdevice.drcp_ru(3.0)": np.nextafter(1 / 3, 1),
    }
    check(apply(list(expected), np.zeros(1)), expected)


@launches
def test_narrowing():
    x = np.append(floats("f8"), [1 + 2.0**-24, 1 + 3 * 2.0**-24, 1e-45, 65519, 65520])
    expected = {
        f"libdevice.double2float_{mode}(x)": [rounded(Fraction(each), mode, "f4") for each in x]
        for mode in MODES
    }
    with np.errstate(over="ignore"):
        half = x.astype("f4").astype("f2")
    expected["libdevice.half2float(libdevice.float2half_rn(float32(x)))"] = half
    expected["libdevice.float2half_rn(float32(x))"] = half.view("i2")
    expected["libdevice.double2hiint(x)"] = x.view("i4")[1::2]
    expected["libdevice.double2loint(x)"] = x.view("i4")[::2]
    expected["libdevice.hiloint2double(libdevice.double2hiint(x), libdevice.double2loint(x))"] = x
    expected["libdevice.frsqrt_rn(float32(i + 1))"] = np.float32(np.arange(1, len(x) + 1) ** -0.5)
    check(apply(list(expected), x), expected)


@launches
@covering
@pytest.mark.parametrize("name", INTEGERS)
def test_from_integers(name):
    info = np.iinfo(INTEGERS[name])
    values = [0, 1, info.min, info.min + 1, info.max, info.max - 200, 2**24 + 1, info.max // 3]
    calls = {f"{name}2float_{mode}": (mode, "f4") for mode in MODES}
    calls |= {f"{name}2double_{mode}": (mode, "f8") for mode in MODES}
    expected = {
        f"libdevice.{call}(x)": [rounded(Fraction(n), *how) if n else 0 for n in values]
        for call, how in calls.items()
        if hasattr(libdevice, call)
    }
    results = apply(
        list(expected), np.array(values, info.dtype).view(f"i{info.bits // 8}"), dtype="f8"
    )
    check(results, expected)
    assert not any(np.signbit(each[0]) for each in results.values())


@launches
@covering
@WIDTHS
@pytest.mark.parametrize("name", INTEGERS)
def test_to_integers(dtype, name):
    x = np.array([0.5, 1.5, 2.5, -0.5, -1.7, 3e9, -3e9, 1e19, 1e30, -1e30], dtype)
    info, source = np.iinfo(INTEGERS[name]), "float" if dtype == "f4" else "double"
    expected = {
        f"libdevice.{source}2{name}_{mode}(x)": np.array(
            [min(max(whole(float(each)), info.min), info.max) for each in x], info.dtype
        ).view(f"i{info.bits // 8}")
        for mode, whole in zip(MODES, [round, math.trunc, math.floor, math.ceil])
    }
    check(apply(list(expected), x, dtype="i8"), expected)


@launches
def test_integer_functions():
    values = [0, 1, -1, 2**31 - 1, -(2**31), 0x00876543, 0x12345678, 0x7E5A]
    x, y, z = np.array(list(itertools.product(values, repeat=3)), "i4").T
    signed, unsigned = [n.astype("i8") for n in (x, y)], [n.view("u4").astype("i8") for n in (x, y)]
    source = np.stack([x, y], axis=1).view("u1")
    picks = z[:, None] >> 4 * np.arange(4) & 7
    exact = {"byte_perm(x, y, z)": np.take_along_axis(source, picks, 1).view("i4")[:, 0]}
    for u, (a, b) in {"": signed, "u": unsigned}.items():
        low = [n & 0xFFFFFF if u else n << 40 >> 40 for n in (a, b)]
        exact[f"{u}hadd(x, y)"], exact[f"{u}rhadd(x, y)"] = a + b >> 1, a + b + 1 >> 1
        exact[f"{u}mul24(x, y)"], exact[f"{u}sad(x, y, z)"] = low[0] * low[1], abs(a - b) + z
    expected = {f"libdevice.{call}": value.astype("i4") for call, value in exact.items()}
    check(apply(list(expected), x, y, z), expected)


@launches
@pytest.mark.parametrize("half", [fp16, bf16], ids=["float16", "bfloat16"])
def test_halves_that_keep_nan(half):
    prefix = "__" if half is fp16 else ""
    names = "hmax_nan", "hmin_nan", "hfma_relu", "hisinf"
    larger, smaller, fma_relu, is_infinite = (getattr(half, prefix + name) for name in names)
    narrow = getattr(fp16, "__float2half") if half is fp16 else bf16.float32_to_bfloat16
    widen = getattr(fp16, "__half2float") if half is fp16 else bf16.bfloat16_to_float32

    @cuda.jit
    def kernel(a, b, out):
        i = cuda.grid(1)
        x, y = narrow(a[i]), narrow(b[i])
        out[0, i], out[1, i] = widen(larger(x, y)), widen(smaller(x, y))
        out[2, i], out[3, i] = widen(fma_relu(x, y, x)), is_infinite(x)

    x, y = pairs([-np.inf, -3, 0.5, 2, np.inf, np.nan], "f4")
    kernel[1, len(x)](x, y, out := np.zeros((4, len(x)), "f4"))
    with np.errstate(invalid="ignore"):
        relu, infinite = np.maximum(x * y + x, 0), np.where(np.isinf(x), np.sign(x), 0)
    np.testing.assert_array_equal(out, [np.maximum(x, y), np.minimum(x, y), relu, infinite])


def shift_on_the_heap():
    def kernel(a):
        for _ in range(200):  # more than the heap, unless each copy is freed
            a[1:] = a[:-1]
        a[0] = [3, 4, 5][int(a[1]) + 1]

    for jit in cuda.jit, nas.jit:
        with nas.emulate():
            jit(kernel)[1, 1](a := np.arange(6000.0))
        assert a.tolist() == [4, *[0] * 200, *range(1, 5800)]


@full
def test_the_nrt_assigns_overlapping_slices_and_makes_lists(monkeypatch):
    """In another process, since a helper that is compiled with the NRT needs it from then on."""
    monkeypatch.setenv("NUMBA_CUDA_ENABLE_NRT", "1")
    result = python("-c", f"import numba_addrspace, {__name__} as t; t.shift_on_the_heap()")
    assert result.returncode == 0, result.stderr


def test_a_breakpoint_is_a_trap():
    @cuda.jit
    def kernel():
        breakpoint()

    with nas.emulate(), pytest.raises(nas.EmulationError, match="has no debugger") as caught:
        kernel[1, 1]()
    assert caught.value.kind == "trap"
