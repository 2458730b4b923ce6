"""Maths, float16 and the edges of integer instructions, as a GPU does them."""

import math
import operator

import numpy as np
import pytest
from numba import cuda, types
from numba.cuda import fp16, libdevice

import numba_addrspace as nas
from tests.support import launches
from tests.tiers import covering

pytestmark = launches


def apply(expressions, *operands, dtype=None, jit=nas.jit):
    """Return each of `expressions` for all `x`, `y` and `z`. One kernel does them all."""
    names = ", ".join("xyz"[: len(operands)])
    lines = [f"out[{k}, i] = {expression}" for k, expression in enumerate(expressions)]
    header = f"def kernel(a, out):\n  i = cuda.grid(1)\n  if i >= len(a): return\n  {names}, = a[i]"
    scope = {"cuda": cuda, "fp16": fp16, "libdevice": libdevice, "math": math, "np": np}
    exec("\n  ".join([header, *lines]), scope := scope | vars(types) | {"abs": abs})

    a = np.stack(np.broadcast_arrays(*operands), axis=1)
    out = np.zeros((len(expressions), len(a)), dtype or a.dtype)
    jit(scope["kernel"])[-(-len(a) // 256), 256](a, out)
    return dict(zip(expressions, out))


def pairs(values, dtype):
    values = np.array(values, dtype)
    return np.repeat(values, len(values)), np.tile(values, len(values))


def check(results, expected, **tolerance):
    compare = np.testing.assert_allclose if tolerance else np.testing.assert_array_equal
    for expression, values in expected.items():
        compare(results[expression], values, err_msg=expression, **tolerance)


UNARY = (
    "acos asin atan asinh atanh ceil cos cosh erf erfc exp exp2 expm1 fabs floor gamma lgamma log"
    " log10 log1p log2 sin sinh sqrt tan tanh trunc"
)
BINARY = "atan2 copysign fmod hypot pow remainder nextafter"


@covering(most=2)
@pytest.mark.parametrize("fastmath", [False, True], ids=["exact", "fast"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_math(dtype, fastmath):
    x, y = pairs([0.11, 0.3, 0.57, 0.9], dtype)
    expressions = [f"math.{name}(x)" for name in UNARY.split()]
    expressions += [f"math.{name}(x, y)" for name in BINARY.split()]
    expressions += ["math.acosh(1 + x)", "x ** 3", "x ** y", "x / y", "x % y", "(7 * x) // y"]
    expressions += ["round(9 * x)", "round(x, 1)", "math.ldexp(x, 3)", "abs(complex(x, y) ** 2)"]
    expressions += [f"math.{name}(-9 * x)[{k}]" for name in ("frexp", "modf") for k in (0, 1)]
    expected = {
        e: [eval(e, {"math": math, "x": float(a), "y": float(b)}) for a, b in zip(x, y)]
        for e in expressions
    }
    results = apply(expressions, x, y, jit=nas.jit(fastmath=fastmath))
    check(results, expected, rtol=1e-3 if fastmath else 1e-5 if dtype == "f4" else 1e-13)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_classes_of_floats_and_the_rest_of_libdevice(dtype):
    x, f = np.array([-np.inf, -8, -0.0, 0.25, 27, np.inf, np.nan], dtype), "f" * (dtype == "f4")
    with np.errstate(all="ignore"):
        expected = {
            "math.isnan(x)": np.isnan(x),
            "math.isinf(x)": np.isinf(x),
            "math.isfinite(x)": np.isfinite(x),
            "max(x, x * 0 + 1)": np.fmax(x, x * 0 + 1),
            "math.modf(x)[0]": np.modf(x)[0],
            "cuda.cbrt(x)": np.cbrt(x),
            "cuda.fma(x, x, x)": x * x + x,
            f"libdevice.fma{f}_rn(x, x, x)": x * x + x,
            f"libdevice.{f or 'd'}mul_rn(x, x)": x * x,
            "libdevice.max(int32(x > 0), int32(-4)) + libdevice.llabs(-2)": (x > 0) + 2,
            "libdevice.umin(int32(x > 0), int32(-4))": x > 0,
            f"libdevice.rsqrt{f}(x)": 1 / np.sqrt(x),
            f"libdevice.sincos{f}(x)[1]": np.cos(x),
            f"libdevice.signbit{f or 'd'}(x) != 0": np.signbit(x),
            "libdevice.saturatef(float32(x))": np.nan_to_num(x.clip(0, 1)),
            "libdevice.int_as_float(libdevice.float_as_int(float32(x)))": x,
        }
    check(apply(list(expected), x), expected, rtol=1e-6)


@pytest.mark.parametrize("bits", [32, 64])
def test_bits(bits):
    numbers = [0, 1, 40, 0x12345678, 2 ** (bits - 1), 2**bits - 1]
    digits = [f"{n:0{bits}b}" for n in numbers]
    expected = {
        "cuda.popc(x)": [n.bit_count() for n in numbers],
        "cuda.clz(x)": [bits - n.bit_length() for n in numbers],
        "cuda.ffs(x)": [(n & -n).bit_length() for n in numbers],
        "cuda.brev(x)": np.array([int(d[::-1], 2) for d in digits], np.uint64),
    }
    high = "libdevice.umul64hi(x, x)" if bits == 64 else "uint32(libdevice.umulhi(x, x))"
    expected[high] = np.array([n * n >> bits for n in numbers], np.uint64)
    check(apply(list(expected), np.array(numbers, f"u{bits // 8}")), expected)


def test_shifts_clamp_and_division_never_traps():
    x, y = pairs([0, 1, 5, 63, 64, 65, 1000, -1, -(2**63)], np.int64)
    counts = [min(int(count) % 2**32, 64) for count in y]
    expected = {
        "x << y": np.array([(int(a) << n) % 2**64 for a, n in zip(x, counts)], "u8").view("i8"),
        "x >> y": [int(a) >> n for a, n in zip(x, counts)],
    }
    results = apply([*expected, "x // y", "x % y"], x, y)
    check(results, expected)
    defined = (y != 0) & (x != -(2**63))
    np.testing.assert_array_equal(results["x // y"][defined], x[defined] // y[defined])


@pytest.mark.parametrize("source", ["f2", "f4", "f8"])
@pytest.mark.parametrize("name", ["int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_floats_saturate_as_integers(name, source):
    x = np.array([-np.inf, -6e4, -2.25, 0.25, 2.25, 6e4, np.inf, np.nan], source)
    limits = np.iinfo(name)
    expected = [int(min(max(float(v), limits.min), limits.max)) for v in x[:-1]]
    top_bit = limits.min or limits.max // 2 + 1
    expected.append(top_bit if source == "f8" or limits.bits == 64 else 0)
    assert apply([f"{name}(x)"], x, dtype=name)[f"{name}(x)"].tolist() == expected


def test_every_half_widens_and_every_tie_rounds_to_even():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    check(apply(["x"], halves, dtype="f8"), {"x": halves.astype("f8")})

    finite = np.append(halves[:0x7C00].astype("f8"), 65536)
    ties = (finite[1:] + finite[:-1]) / 2
    x = np.concatenate([ties, -ties * (1 + 2**-40), ties * (1 - 2**-40), [1e300, -1e-300, np.nan]])
    with np.errstate(over="ignore"):
        check(apply(["x"], x, dtype="f2"), {"x": x.astype("f2")})


def test_half_operators():
    x, y = pairs([-np.inf, -3.3, 0, 6e-8, 0.1, 7, 65504, np.nan], np.float16)
    named = {"+": "add", "-": "sub", "*": "mul", "==": "eq", "!=": "ne", "<": "lt", ">=": "ge"}
    with np.errstate(all="ignore"):
        expected = {f"x {s} y": getattr(operator, name)(x, y) for s, name in named.items()}
        expected |= {
            "-x": -x,
            "abs(x)": abs(x),
            "fp16.hadd(x, y)": x + y,
            "fp16.__hadd_sat(x, y)": np.nan_to_num((x + y).clip(0, 1)),
            "fp16.hfma(x, y, x)": (x.astype("f8") * y + x).astype("f2"),
            "fp16.hmax(x, y)": np.fmax(x, y),
            "fp16.hne(x, y)": (x < y) | (x > y),
            "fp16.__hltu(x, y)": ~(x >= y),
            "fp16.__hisnan(x)": np.isnan(x),
            "fp16.__ushort_as_half(fp16.__half_as_ushort(x))": x,
        }
    check(apply(list(expected), x, y), expected)


def test_half_functions_and_conversions():
    x, y = pairs([0.1, 0.75, 2.5, 3.5, 9.2], np.float16)
    wide = x.astype("f8")
    names = "sin cos log log2 log10 exp exp2 sqrt tanh floor ceil trunc"
    expected = {f"math.{name}(x)": getattr(np, name)(wide) for name in names.split()}
    expected |= {"x / y": wide / y, "fp16.hrsqrt(x)": wide**-0.5, "fp16.hrcp(x)": 1 / wide}
    check(apply(list(expected), x, y), expected, rtol=2e-3)

    expected = {
        "int32(x)": np.rint(wide),
        "float16(int64(x * y) - 3)": np.rint(x * y) - 3,
        "fp16.__half(int32(-2))": -2,
        "fp16.__half2int_rd(-x)": np.floor(-wide),
        "fp16.__half2uint_ru(x)": np.ceil(wide),
        "fp16.__int2half_rz(int32(-2051))": -2050,
        "fp16.__float2half_ru(float32(2048.5))": 2050,
        "fp16.__float2half_rd(float32(1e9))": 65504,
    }
    check(apply(list(expected), x, y), expected)
