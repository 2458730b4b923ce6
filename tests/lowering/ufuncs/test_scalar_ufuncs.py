import itertools
import re

import numpy as np
import pytest
from numba import cuda, types

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace._numba import from_dtype
from numba_addrspace._numba.scalar_types import has_stock_loops
from tests.support import build, launches
from tests.tiers import covering, full

UFUNCS = sorted(
    {f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature} - {np.isnat},
    key=str,
)
REALS = [0.0, -0.0, 0.1, 0.5, 1, -1, 1.5, -2.5, 3, -7, 80.25, 1e-30, np.inf, -np.inf, np.nan]
PARTS = [0.0, -0.0, 0.25, -0.75, 2, -3]


def samples(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        return np.array([complex(*z) for z in itertools.product(PARTS, PARTS)], dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        numbers = [0, 1, 2, 3, 6, 7, 64, 100, -1, -2, -7, limits.min, limits.max]
        return np.array([n for n in numbers if n >= limits.min], dtype)
    return np.array(REALS if dtype.kind == "f" else [False, True], dtype)


def pairs(first, second):
    return [axis.ravel() for axis in np.meshgrid(samples(first), samples(second))]


def kernel_of(expressions, **options):
    """Return a kernel that stores each expression of `x` and `y` in an array of its own."""
    lines = ["def kernel(a, b, outs):", "i = cuda.grid(1)", "x, y = a[i], b[i]"]
    lines += [f"outs[{k}][i] = r{k} = {each}" for k, each in enumerate(expressions)]
    exec("\n    ".join(lines), scope := {"np": np, "cuda": cuda})
    return nas.jit(scope["kernel"], **options)


def check(expressions, x, y, checks_types=True, **options):
    """Compare values, the signs of real zeros, and types with NumPy's."""
    with np.errstate(all="ignore"):
        expected = [eval(each, {"np": np, "x": x, "y": y}) for each in expressions]
    outs = tuple(cuda.to_device(np.zeros_like(each)) for each in expected)
    kernel = kernel_of(expressions, **options)
    kernel[len(x), 1](cuda.to_device(x), cuda.to_device(y), outs)
    (compiled,) = kernel.overloads.values()
    typemap = compiled._type_annotation.typemap
    for k, (expression, out, wanted) in enumerate(zip(expressions, outs, expected)):
        found = out.copy_to_host()
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(found, wanted, expression)
        else:
            finite, close = np.isfinite(wanted), 16 * np.finfo(wanted.dtype).eps
            if wanted.dtype.kind == "c":
                found, wanted = found[finite], wanted[finite]
            slack = close if wanted.dtype.kind == "c" else 0
            np.testing.assert_allclose(found, wanted, close, slack, err_msg=expression)
        if wanted.dtype.kind == "f" and not re.search("max|min|clip", expression):
            zeros = wanted == 0
            assert (np.signbit(found) == np.signbit(wanted))[zeros].all(), expression
        if checks_types and (wanted.dtype != "f2" or x.dtype == "f2"):
            assert typemap[f"r{k}"] == from_dtype(wanted.dtype), expression


def calls(ufuncs, x, y):
    """Yield a call of each ufunc that NumPy has for these operands, once for each result."""
    for ufunc in ufuncs:
        exponent = "np.bitwise_and(y, y > 0)" if ufunc is np.power and y.dtype.kind == "i" else "y"
        is_undefined = ufunc is np.reciprocal and x.dtype.kind in "iu"  # at 0, in NumPy
        first = "np.bitwise_or(x, np.equal(x, 0))" if is_undefined else "x"
        call = f"np.{ufunc.__name__}({', '.join([first, exponent][: ufunc.nin])})"
        try:
            ufunc.resolve_dtypes((x.dtype, y.dtype)[: ufunc.nin] + (None,) * ufunc.nout)
        except TypeError:
            continue
        yield from [call] if ufunc.nout == 1 else [f"{call}[0]", f"{call}[1]"]


@launches
@pytest.mark.parametrize(
    "dtype",
    [
        "f4",
        "i2",
        *(
            pytest.param(t, marks=full)
            for t in ["?", "i1", "u1", "i4", "u4", "i8", "u8", "f8", "c8", "c16"]
        ),
    ],
)
def test_each_ufunc_that_stock_lacks_has_numpys_type_and_value(dtype):
    x, y = pairs(dtype, dtype)
    ufuncs = [ufunc for ufunc in UFUNCS if not has_stock_loops(ufunc)]
    if x.dtype.itemsize == 1:  # whose results are float32 here, and float16 in NumPy
        ufuncs = [ufunc for ufunc in ufuncs if ufunc not in (np.spacing, np.nextafter)]
    check(list(calls(ufuncs, x, y)), x, y)


@full
@launches
@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_the_other_ufuncs_have_numpys_values_under_float32(dtype):
    x, y = pairs(dtype, dtype)
    check(list(calls(filter(has_stock_loops, UFUNCS), x, y)), x, y, float32=True)


@launches
@covering(most=1)
@pytest.mark.parametrize("dtypes", ["f4 i4", "i1 u1", "i8 u8", "f4 i2", "? u2", "c8 f8", "f8 i8"])
def test_mixed_operands_are_promoted_as_in_numpy(dtypes):
    x, y = pairs(*dtypes.split())
    ufuncs = [np.add, np.multiply, np.floor_divide, np.remainder, np.ldexp, np.copysign, np.gcd]
    check([*calls(ufuncs, x, y), "np.where(x, x, y)"], x, y)


COMPOSITES = [
    "np.where(x == y, x, 1)",
    "np.round(x)",
    "np.round(x, 1)",
    "np.around(np.where(np.abs(x / 2) < 999, x, 15), decimals=-1)",  # which must not overflow
    "np.isclose(x, y)",
    "np.isclose(x, y, atol=1, equal_nan=True)",
    "np.nan_to_num(x)",
    "np.nan_to_num(x, nan=3, neginf=-4)",
    "np.isreal(x)",
    "np.iscomplex(x)",
    "np.power(x, 2)",
    "np.add(3, x)",
]
OF_REALS = ["np.clip(x, -1, 2)", "np.clip(x, y, None)", "np.clip(x, None, a_max=y)", "np.fix(x)"]
OF_REALS += ["np.isposinf(x)", "np.isneginf(x)"]


@launches
@covering(most=1)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "c16"])
def test_where_clip_round_and_their_kin(dtype):
    check(COMPOSITES + OF_REALS * (dtype != "c16"), *pairs(dtype, dtype))


@launches
def test_the_places_to_round_to_may_be_known_only_at_run_time():
    @nas.jit
    def kernel(x, n, places):
        i = cuda.grid(1)
        x[i], n[i] = np.round(x[i], places[i]), np.round(n[i], places[i])

    places = np.arange(-3, 4)
    x, n = np.full(7, 1234.56789), np.array([2500, -250, 35, 7, 7, 7, 7])
    expected = [[np.round(v, p) for v, p in zip(each, places)] for each in (x, n)]
    kernel[1, 7](x, n, places)
    assert [x.tolist(), n.tolist()] == expected


@full
@launches
def test_a_half_computes_in_float32_and_rounds_back():
    x, y = pairs("f2", "f2")
    ufuncs = [np.sqrt, np.exp, np.sin, np.add, np.maximum, np.isnan, np.modf, np.less, np.negative]
    check(
        [*calls(ufuncs, x, y), "np.clip(x, 0, 1)", "np.nan_to_num(x)", "np.spacing(abs(x))"], x, y
    )
    out = np.zeros_like(x)
    kernel_of(["np.nextafter(x, y)"])[len(x), 1](x, y, (out,))
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(out, np.nextafter(x, y))


def test_a_float32_meets_no_float64():
    x = np.zeros(1, "f4")
    expressions = list(calls([np.sqrt, np.exp, np.abs, np.cbrt, np.logaddexp2, np.divmod], x, x))
    kernel = kernel_of([*expressions, "np.round(x, 2)", "np.clip(x, 0, 1)"])
    assert ".f64" not in build(kernel, (x, x, (x,) * (len(expressions) + 2))).ptx


@launches
def test_what_stock_compiles_keeps_stocks_types():
    def kernel(x, n, out):
        out[0], out[1] = np.left_shift(n[0], 4), np.arctan2(x[0], out.size)

    results = [np.zeros(2), np.zeros(2)]
    for jit, out in zip((cuda.jit, nas.jit), results):
        jit(kernel)[1, 1](np.float32([1]), np.uint8([200]), out)
    assert results[0].tolist() == results[1].tolist()


def test_a_ufunc_refuses_what_numpys_does():
    def kernel(x):
        x[0] = np.gcd(x[0], x[1])

    with pytest.raises(Exception, match="gcd"):
        nas.compile(kernel, (types.float32[::1],), cc=(9, 0))


@launches
@covering(most=1)
@pytest.mark.parametrize("ufunc", [np.cbrt, np.heaviside, np.logaddexp, np.exp2, np.rint, np.fmod])
def test_an_algorithm_takes_a_ufunc_or_an_operator_that_calls_one(ufunc):
    operands = [np.float32([0.5, 2, 7]), np.float32([3, 1, 2])][: ufunc.nin]
    np.testing.assert_allclose(algorithms.transform(ufunc, *operands), ufunc(*operands), 1e-6)
    found = algorithms.transform(lambda x: np.sqrt(x * 0.5) + np.abs(-x), x := operands[0])
    np.testing.assert_allclose(found, np.sqrt(x * 0.5) + x, 1e-6, strict=True)
