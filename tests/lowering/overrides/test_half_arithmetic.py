"""`float16` and `bfloat16` in typed kernels."""

import math
import operator
import re
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from numba import cuda, float32, types
from numba.cuda import bf16

import numba_addrspace as nas
from numba_addrspace._numba import cuda_target, float16, from_dtype
from numba_addrspace.compiler import target
from numba_addrspace.lowering.core import unit
from tests.optimiser.support import launched, sass
from tests.support import accesses, build, launches
from tests.tiers import covering, full

BFLOAT16 = ml_dtypes.bfloat16
halves = pytest.mark.parametrize("half", [BFLOAT16, np.float16])
EDGES = [-np.inf, -3.3, -0.0, 0, 1e-40, 6e-8, 0.1, 1, 7, 259, 65504, 3e38, np.nan]
INTEGERS = "int8 uint8 int16 uint16 int32 uint32 int64 uint64"


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def kernel_of(expressions, names="x", **scope):
    lines = [f"out[{k}, i] = {expression}" for k, expression in enumerate(expressions)]
    header = f"def kernel(a, out):\n  i = cuda.grid(1)\n  if i >= len(a): return\n  {names}, = a[i]"
    scope = vars(types) | {"cuda": cuda, "math": math, "np": np, "bf16": bf16} | scope
    exec("\n  ".join([header, *lines]), scope := scope | {"abs": abs, "bool": bool})
    return scope["kernel"]


def apply(expressions, *operands, dtype=None, jit=nas.jit, **scope):
    """Return each of `expressions` for all `x` and `y`. One kernel does them all."""
    a = np.stack(operands, axis=1)
    out = np.zeros((len(expressions), len(a)), dtype or a.dtype)
    kernel = kernel_of(expressions, ", ".join("xy"[: len(operands)]), **scope)
    jit(kernel)[-(-len(a) // 256), 256](cuda.to_device(a), out)
    return out


def check(expected, *operands, rtol=0, **options):
    found = apply(list(expected), *operands, dtype="f8", **options)
    for (expression, values), row in zip(expected.items(), found):
        wanted = np.broadcast_to(np.asarray(values).astype("f8"), row.shape)
        np.testing.assert_allclose(row, wanted, rtol=rtol, err_msg=expression)


def pairs(values, half):
    values = np.array(values).astype(half)
    return np.repeat(values, len(values)), np.tile(values, len(values))


def round_floats(half):
    """Try ties and their neighbours. Those of `float64` would be ties again in `float32`."""
    top = int(np.array(np.inf, half).view(np.uint16))
    bits = np.unique([*range(0, top, 13), 1, top - 1]).astype(np.uint16)
    low, high = bits.view(half).astype("f8"), (bits + 1).view(half).astype("f8")
    high[-1] = 2.0 ** ml_dtypes.finfo(half).maxexp
    wanted = np.concatenate([bits, bits + bits % 2, bits + 1])
    wanted = np.concatenate([wanted, wanted | 0x8000, [top, top, 0x8000]])
    for dtype in np.float32, np.float64:
        ties, limits = ((low + high) / 2).astype(dtype), np.finfo(dtype)
        x = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
        x = np.concatenate([x, -x, dtype([np.inf, limits.max, -limits.smallest_subnormal, np.nan])])
        (found,) = apply(["x"], x, dtype=half)
        np.testing.assert_array_equal(found[:-1].view(np.uint16), wanted)
        assert np.isnan(found[-1])


def do_operators(half):
    x, y = pairs(EDGES, half)
    names = ["add", "sub", "mul", "truediv", "eq", "ne", "lt", "le", "gt", "ge"]
    symbols = zip(["+", "-", "*", "/", "==", "!=", "<", "<=", ">", ">="], names)
    expected = {f"x {symbol} y": getattr(operator, name)(x, y) for symbol, name in symbols}
    expected |= {"-x": -x, "+x": x, "abs(x)": abs(x), "bool(x)": x != 0, "not x": x == 0}
    expected |= {"max(x, y)": np.where(y > x, y, x), "min(x, y)": np.where(y < x, y, x)}
    expected |= {"x if y else -x": np.where(y != 0, x, -x), "math.isnan(x)": np.isnan(x)}
    expected |= {"math.copysign(1, x * y) * (x * y == 0)": np.copysign(x * y == 0, x * y)}
    check(expected, x, y)


@launches
@halves
def test_floats_round_to_the_nearest(half):
    round_floats(half)


@launches
@halves
def test_operators(half):
    do_operators(half)


@covering(most=1)
@pytest.mark.parametrize("cc", [(7, 5), (8, 0)], ids=str)
def test_bfloat16_is_the_same_on_older_gpus(cc, monkeypatch):
    monkeypatch.setattr(target, "usable", lambda: cc)
    with nas.emulate():
        round_floats(BFLOAT16)
        do_operators(BFLOAT16)
    a = np.zeros((1, 2), BFLOAT16)
    code = build(kernel_of(["x * y", "x / y", "x * 0.1"], "x, y"), (a, a), cc=cc)
    assert ("BF16" in code.sass) == (cc >= (8, 0))


def test_a_helper_that_rounds_is_compiled_for_each_architecture():
    inner = cuda.jit(lambda x: nas.bfloat16(x), device=True)
    outer = cuda.jit(lambda x: inner(x), device=True)
    kernel, a = kernel_of(["outer(x)"], outer=outer), np.zeros((1, 1), np.float32)
    found = ["bf16" in build(kernel, (a, a), cc=cc).ptx for cc in ((9, 0), (7, 5), (8, 0))]
    assert found == [True, False, True]


@launches
def test_each_quotient_of_bfloat16_is_rounded_as_numpy_does():
    x, y = pairs([*range(128, 256), 3e38, 2.0**126, 1e-38, 1e20, 0, np.inf], BFLOAT16)
    is_normal = ~(abs(x.astype("f8") / y.astype("f8")) < 2.0**-126)
    check({"x / y": (x / y)[is_normal]}, x[is_normal], y[is_normal])


def nearest_bfloat16(n):
    unit = 2 ** max(abs(n).bit_length() - 8, 0)
    return round(Fraction(n, unit)) * unit


@launches
@covering(most=2)
@pytest.mark.parametrize("name", ["int64", "uint32", *INTEGERS.split()[:5], "uint64"])
def test_integers_round_once(name):
    limits = np.iinfo(name)
    near = [(tie << shift) + d for tie in (257, 259) for shift in range(56) for d in (-1, 0, 1)]
    numbers = [0, 1, -1, 100, limits.min, limits.max, *near, *(-n for n in near)]
    x = np.array([n for n in numbers if limits.min <= n <= limits.max], name)
    expected = {"B(x)": [float(nearest_bfloat16(int(n))) for n in x], "H(x)": x.astype("f2")}
    check(expected | {"B(x > 0)": x > 0, "H(x > 0)": x > 0}, x, B=nas.bfloat16, H=float16)


@launches
@halves
def test_casts_and_constants(half):
    x = np.array([-300, -2.75, -0.0, 0.5, 1.5, 2.5, 100, 300]).astype(half)
    wide = x.astype("f8")
    whole = np.trunc(wide) if half is BFLOAT16 else np.rint(wide)  # as stock has it
    expected = {f"{n}(x)": whole.clip(*limits_of(n)) for n in INTEGERS.split() if n[0] != "u"}
    expected |= {"uint8(x)": whole.clip(0, 255), "uint32(abs(x))": abs(whole), "int(x)": whole}
    expected |= {
        "float(x.real + x.imag)": x,
        "complex(x).real": x,
        "complex64(x).real": x,
        "boolean(x)": x != 0,
    }
    expected |= {"(x * complex64(2j)).imag": 2 * wide, "B(x)": x, "np.float16(x)": x}
    expected |= {"T(3)": 3, "T(-0.1)": half(-0.1), "T(True)": 1, "TENTH": half(0.1)}
    expected |= {"a.dtype.type(0.1)": half(0.1), "TABLE[1] * x": half(0.3) * x}
    scope = {"T": half, "B": nas.bfloat16, "TENTH": half(0.1), "TABLE": np.array([1, 0.3], half)}
    check(expected, x, **scope)


def limits_of(name):
    return np.iinfo(name).min, np.iinfo(name).max


@launches
@covering(most=1)
@halves
def test_maths_and_mixed_operands(half):
    x, y = pairs([0.1, 0.75, 2.5, 9.2], half)
    u, v = x.astype("f8"), y.astype("f8")
    names = "sin cos tan log log2 log10 log1p exp exp2 sqrt tanh floor ceil trunc fabs"
    expected = {f"math.{name}(x)": getattr(np, name)(u) for name in names.split()}
    expected |= {"x**2": u**2, "x**y": u**v, "x % y": u % v, "math.hypot(x, y)": np.hypot(u, v)}
    check(
        expected | {"round(x)": np.rint(u), "x // y": u // v},
        x,
        y,
        rtol=float(ml_dtypes.finfo(half).eps),
    )

    expected = {"x * 0.1": u * 0.1, "1 - x": 1 - u, "x + float32(0.1)": x + np.float32([0.1])}
    expected |= {"max(x, 1.1)": np.maximum(u, 1.1), "min(x, 1, y)": np.minimum(u, v).clip(0, 1)}
    expected |= {
        "x if y > 1 else 0.1": np.where(v > 1, u, 0.1),
        "cuda.selp(i % 2 == 1, x, y)": np.where(np.arange(16) % 2, u, v),
    }
    check(expected, x, y)


@launches
@covering(most=1)
@halves
def test_a_sum_accumulates_in_float32(half):
    @nas.jit
    def kernel(a, out):
        out[0], out[1] = a.sum(), np.sum(a[:, ::2])

    kernel[1, 1](np.ones((2, 2048), half), out := np.zeros(2))
    assert out.tolist() == [4096, 2048]


@launches
def test_the_product_and_mean_of_bfloat16():
    x, y = pairs([-3.3, 0.1, 7], BFLOAT16)
    mean = ((x.astype("f4") + y.astype("f4")) / 2).astype(BFLOAT16)
    check(
        {"a[i].prod()": x * y, "np.prod(a[i])": x * y, "a[i].mean()": mean, "np.mean(a[i])": mean},
        x,
        y,
    )


def test_bfloat16_unifies_as_float16_does():
    numbers = [types.boolean, types.literal(0), *types.number_domain]
    unify = cuda_target.typing_context.unify_pairs
    with unit.setting(unit._current, unit.Unit(typed=True)):
        for other in numbers:
            wanted = nas.bfloat16 if unify(float16, other) == float16 else unify(float16, other)
            assert unify(nas.bfloat16, other) == unify(other, nas.bfloat16) == wanted
        assert unify(nas.bfloat16, float16) == float32


@launches
@covering(most=1)
@halves
def test_arrays_in_every_space_and_loops(half):
    numba_type, dtype, table = (
        from_dtype(np.dtype(half)),
        np.dtype(half),
        np.arange(32).astype(half),
    )

    @nas.jit
    def kernel(a, out):
        t = cuda.threadIdx.x
        tile, mine = cuda.shared.array(32, numba_type), cuda.local.array(2, half)
        other, rest = nas.shared.array((2, 16), dtype), nas.shared.dynamic(32, a.dtype)
        mine[:] = 0.5
        mine[1] += cuda.const.array_like(table)[t]
        tile[t], other[t // 16, t % 16], rest[t] = a[t], mine[1], t
        cuda.syncthreads()
        total, largest = 0.0, -math.inf
        for x in tile:
            total += x
            largest = max(largest, x)
        out[0, t], out[1, t], out[2, t], out[3, t] = total, largest, other[1, 15], rest[31 - t]

    a, out = np.linspace(-3, 40, 32).astype(half), np.zeros((4, 32))
    kernel[1, 32, 0, 64](a, out)
    assert out[:3, 0].tolist() == [a.astype("f8").sum(), 40, 31.5]
    assert out[3].tolist() == list(range(32))[::-1]


@launches
@covering(most=1)
@halves
def test_collectives_and_shuffles(half):
    @nas.jit
    def kernel(a, out):
        t = cuda.threadIdx.x
        keys, x = cuda.shared.array(64, half), a[t]
        out[0, t] = nas.block.reduce(x)
        out[1, t] = nas.warp.exclusive_scan(x, max)
        out[2, t] = nas.warp.shuffle(x, 3)
        out[3, t] = cuda.shfl_xor_sync(-1, x, 1) * cuda.shfl_sync(-1, x, 0)
        keys[t] = x
        cuda.syncthreads()
        nas.block.sort(keys, threads=64)
        out[4, t] = keys[t]

    a = (np.random.default_rng(0).integers(-6, 7, 64) / 2).astype(half)
    kernel[1, 64](a, out := np.zeros((5, 64), half))
    warps, out = a.astype("f8").reshape(2, 32), out.astype("f8").reshape(5, 2, 32)
    assert (out[0] == warps.sum()).all()
    assert (out[1] == np.maximum.accumulate(np.insert(warps, 0, -np.inf, 1), 1)[:, :-1]).all()
    assert (out[2] == warps[:, 3:4]).all()
    assert (out[3] == warps[:, np.arange(32) ^ 1] * warps[:, :1]).all()
    assert (out[4].ravel() == np.sort(warps, None)).all()


def scale(a, out, s):
    i = cuda.grid(1) * 8
    p, q, r, t, u, v, w, x = nas.load(nas.aligned(a, 16), i, 8)
    nas.store(nas.aligned(out, 16), i, (p * s, q * s, r * s, t * s, u * s, v * s, w * s, x * s))


@launches
@covering(most=1)
@halves
def test_eight_move_at_once_and_round_in_pairs(half):
    a, s = np.linspace(-9, 9, 256).astype(half), np.float32(0.3)
    nas.jit(scale)[1, 32](a, out := np.zeros_like(a), s)
    assert out.tobytes() == (a.astype("f4") * s).astype(half).tobytes()
    code = build(scale, (a, out, s))
    assert accesses(code) == {"LDG.128", "STG.128"}
    assert len(re.findall(r"\bF2F\w*", code.sass)) == code.sass.count("PACK_AB") == 4


@launches
@covering(most=1)
@halves
def test_a_loop_over_a_row_is_vectorised(half):
    def double(a, out):
        i = cuda.grid(1)
        for j in range(a.shape[1]):
            out[i, j] = a[i, j] * float32(2)

    a = np.linspace(-9, 9, 256).astype(half).reshape(32, 8)
    kernel, (_, out) = launched(double, (1, 32), a, np.zeros_like(a))
    assert (out == a + a).all()
    assert {*re.findall(r"\b(?:LDG|STG)[\w.]*", sass(kernel))} <= {
        f"{access}.E.{bits}{cache}"
        for access, cache in (("LDG", ".CONSTANT"), ("STG", ""))
        for bits in (64, 128)
    }


@halves
def test_nothing_is_linked(half):
    expressions = ["x * y - x / y", "-abs(x)", "x < y", "math.exp(x)", "int8(x)", "i", "max(x, y)"]
    a = np.zeros((1, 2), half)
    assert not re.search(
        "_nbst|__nv_bfloat16__", build(kernel_of(expressions, "x, y"), (a, a)).llvm
    )


@launches
def test_numba_cudas_own_functions_of_bfloat16():
    x, y = pairs([-3.3, 0.1, 2.5, 259], BFLOAT16)
    u = x.astype("f8")
    expected = {
        "bf16.hadd(x, y)": x + y,
        "bf16.hfma(x, y, x)": (u * y.astype("f8") + u).astype(BFLOAT16),
    }
    expected |= {"bf16.hmax(x, y)": np.fmax(x, y), "bf16.hlt(x, y)": x < y}
    expected |= {"bf16.bfloat16_to_int32_rd(x)": np.floor(u), "bf16.bfloat16_to_float32(x)": u}
    expected |= {"bf16.float32_to_bfloat16_ru(float32(256.5))": 258}
    expected |= {"bf16.int32_to_bfloat16_rz(int32(-259))": -258}
    check(expected | {"bf16.bfloat16_as_uint16(x)": x.view(np.uint16)}, x, y)


@full
@launches
@halves
def test_values_are_those_of_a_plain_kernel(half):
    x, y = pairs(EDGES, half)
    expressions = ["x + y", "x - y", "x * y", "x / y", "x < y", "x != y", "-x", "abs(x)", "x + 1"]
    expressions += ["max(x, y)", "x * 0.1", "int32(x)", "uint16(x)", "int64(x)", "math.sqrt(x)"]
    ours, stocks = (apply(expressions, x, y, dtype="f8", jit=jit) for jit in (nas.jit, cuda.jit))
    np.testing.assert_array_equal(ours, stocks)


@launches
@halves
def test_a_half_is_a_scalar_argument(half, tmp_path):
    @nas.jit
    def kernel(out, x, pair):
        out[0] = x * pair[0]

    out = cuda.to_device(np.zeros(1))
    for value in 1.5, 2.5, -3:
        kernel[1, 1](out, half(value), (half(2), 1))
        assert out.copy_to_host()[0] == 2 * value
    with nas.record(log := tmp_path / "log.jsonl"):
        nas.deserialize(nas.serialize(kernel))[1, 1](out, 0.25, (4, 1))
    assert out.copy_to_host()[0] == 1
    assert '"value":"0.25"' in log.read_text()
