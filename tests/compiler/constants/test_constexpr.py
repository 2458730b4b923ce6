"""Arguments that are constants, of kernels and of device functions."""

import collections
import enum
import math
import operator
import pickle

import numpy as np
import pytest
from numba import cuda, float32, int64, types

import numba_addrspace as nas
from numba_addrspace import constexpr
from tests.compiler.arrays.programs import function_of
from tests.support import build, instructions, launches, opcodes, python, shared_bytes
from tests.tiers import covering, full

A = np.arange(1, 9, dtype=np.float32)


def run(kernel, *constants, threads=8, **keywords):
    out = cuda.to_device(np.zeros(8))
    kernel[1, threads](cuda.to_device(A), out, *constants, **keywords)
    return out.copy_to_host()


def reverse(a, out, n: nas.constexpr = 8):
    tile = cuda.shared.array((2, n + 1), a.dtype)
    t = cuda.threadIdx.x
    if t < n:
        tile[1, t] = a[t]
    cuda.syncthreads()
    if t < n:
        out[t] = tile[1, n - 1 - t]


def reversed_to(n):
    return np.concatenate([A[:n][::-1], np.zeros(8 - n)])


@launches
def test_each_value_is_a_signature_however_it_is_given():
    kernel = nas.jit(reverse)
    for _ in range(3):  # the third round runs the binders
        for n in 4, 8, np.int32(4):
            assert np.array_equal(run(kernel, n), reversed_to(n))
        assert np.array_equal(run(kernel, n=4), reversed_to(4))
        assert np.array_equal(run(kernel), reversed_to(8))
    assert [signature[2] for signature in kernel.signatures] == [constexpr(4), constexpr(8)]
    assert "constexpr(4)" in str(kernel.variants[0])


@launches
def test_forall_tells_the_values_apart():
    @nas.jit
    def scale(a, by: nas.constexpr = 3):
        i = cuda.grid(1)
        if i < len(a):
            a[i] *= by

    a = cuda.to_device(A)
    for _ in range(3):
        scale.forall(8)(a, 2)
        scale.forall(8)(a, by=-1)
        scale.forall(8)(a)
    assert np.array_equal(a.copy_to_host(), A * -216)
    with pytest.raises(TypeError, match="compiled for by=2, and is given 5"):
        scale.specialize(a, 2)[1, 8](a, 5)


@launches
def test_values_that_python_calls_equal_are_distinct():
    @nas.jit
    def kernel(a, out, x: nas.constexpr):
        out[0] = math.copysign(1.0, x)
        out[1] = isinstance(x, float)

    for _ in range(3):
        assert [tuple(run(kernel, x)[:2]) for x in (0, 0.0, -0.0)] == [(1, 0), (1, 1), (-1, 1)]


def test_a_constant_sizes_memory_and_is_no_parameter():
    small, large = (nas.compile(reverse, (float32[::1], float32[::1], n)) for n in (4, 64))
    assert shared_bytes(large) - shared_bytes(small) == 2 * 60 * 4
    assert small.ptx.count(".param .u64") + small.ptx.count(".param .b64") < 2 * 2 * 7
    assert "_param_14" not in small.ptx
    for spelled in constexpr(4), types.literal(4):
        assert instructions(nas.compile(reverse, (float32[::1],) * 2 + (spelled,))) == instructions(
            small
        )


def test_a_constant_unrolls_a_loop():
    def kernel(a, out, n: nas.constexpr):
        window = cuda.local.array(n, float32)
        for k in nas.unroll(range(n)):
            window[k] = a[k]
        for k in nas.unroll(range(n), factor=n):
            out[k] = window[n - 1 - k]

    assert opcodes(nas.compile(kernel, (float32[::1], float32[::1], 40))) == {"LDG", "STG"}


class Side(enum.Enum):
    LEFT, RIGHT = 1, 2


Tiling = collections.namedtuple("Tiling", "rows columns")


@launches
def test_an_arm_that_is_not_taken_need_not_type():
    @nas.jit
    def kernel(a, out, how: nas.constexpr, n: nas.constexpr):
        is_wide = n % 4 == 0 and n > 4
        size = n * 2 if is_wide else math.isqrt(n) + n.bit_length()
        scratch = cuda.local.array(size, float32)
        out[0] = len(scratch)
        if how in ("sum", "add"):
            out[1] = a[0] + a[1]
        elif how is None or how == Side.LEFT:
            out[1] = -1
        elif how.startswith("ma"):
            out[1] = max(a[0], a[1])
        else:
            out[1] = a.no_such_thing

    for how, n, wanted in ("sum", 8, [16, 3]), ("max", 9, [7, 2]), (None, 4, [5, -1]):
        assert list(run(kernel, how, n)[:2]) == wanted
    assert run(kernel, Side.LEFT, 4)[1] == -1
    with pytest.raises(Exception, match="no_such_thing"):
        run(kernel, "other", 4)


@covering(most=2)
@pytest.mark.parametrize(
    "shape",
    [
        "(*tile, 2)",
        "(n,) * 2",
        "int(np.ceil(n / 2)) + int(np.log2(n)) * int(np.sqrt(n))",
        "np.prod(tile) + round(n / 2)",
        "np.zeros(tile, np.int16).nbytes",
    ],
)
def test_shapes_are_worked_out_as_python_does(shape):
    body = f"out[0] = cuda.local.array({shape}, np.float32).size"
    with nas.emulate():
        function = function_of(body, ["out", "n: nas.constexpr", "tile: nas.constexpr"])
        nas.jit(function)[1, 1](out := np.zeros(1), 5, (2, 3))
    assert out[0] == np.prod(eval(shape, {"np": np, "n": 5, "tile": (2, 3)}))


@launches
@pytest.mark.parametrize("float32", [False, True])
def test_an_index_that_the_types_know_picks_an_item_as_it_is(float32):
    @nas.jit(float32=float32)
    def kernel(a, factors: nas.constexpr):
        a[0] *= factors[len(a.shape) - 1]

    kernel[1, 1](a := np.array([2**55 + 1]), (3, 0.5))
    assert a[0] == 3 * (2**55 + 1)


@launches
def test_a_loop_takes_weights_of_which_some_are_integers():
    @nas.jit
    def kernel(a, out, weights: nas.constexpr):
        for k in range(len(weights)):
            out[0] += weights[k] * a[k]
        for weight in weights:
            out[1] += weight
        out[2] = cuda.local.array(weights[0], float32).size
        for k, weight in enumerate(weights):
            out[3] += k * weight
        for weight, x in zip(weights, a):
            out[4] += weight * x

    assert list(run(kernel, (4, -2.5, 1), threads=1)[:5]) == [2, 2.5, 4, -0.5, 2]


@launches
def test_a_mixed_tuple_is_indexed_by_a_special_register():
    @nas.jit
    def kernel(a, out, weights: nas.constexpr):
        out[cuda.threadIdx.x] = weights[cuda.threadIdx.x]

    assert list(run(kernel, (4, -2.5), threads=2)[:2]) == [4, -2.5]


@launches
def test_tuples():
    @nas.jit
    def kernel(a, out, tiling: nas.constexpr, weights: nas.constexpr):
        rows, columns = tiling
        tile = cuda.shared.array(tiling, float32)
        flat = cuda.local.array(math.prod(tiling) + tiling.rows + len(weights), float32)
        out[0], out[1], out[2] = tile.size, len(flat), rows * columns
        for k, weight in enumerate(weights):
            out[3] += weight * a[k]

    assert list(run(kernel, Tiling(2, 3), (0.5, 2.0), threads=1)[:4]) == [6, 10, 6, 4.5]


@launches
@pytest.mark.parametrize("spell", [np.dtype, lambda name: getattr(np, name), vars(types).get])
def test_a_dtype_needs_no_annotation(spell):
    @nas.jit
    def kernel(a, out, dtype):
        tile = cuda.shared.array(16 // dtype.itemsize, dtype)
        tile[0] = 2.5
        out[0], out[1], out[2] = tile[0], len(tile), dtype(3.5)
        out[3] = 1 if dtype == np.float32 else 2
        out[4] = np.issubdtype(dtype, np.integer)

    assert list(run(kernel, spell("float32"), threads=1)[:5]) == [2.5, 4, 3.5, 1, 0]
    assert list(run(kernel, spell("int16"), threads=1)[:5]) == [2, 8, 3, 2, 1]


def shifted_by(k):
    return lambda x: x + k


@cuda.jit(device=True)
def doubled(x):
    return 2 * x


@nas.jit(device=True)
def twice(f: nas.constexpr, x):
    return f(f(x))


@launches
def test_functions():
    @nas.jit
    def kernel(a, out, f: nas.constexpr):
        t = cuda.threadIdx.x
        out[t] = f(a[t]) + twice(f, a[t])

    for f in doubled, shifted_by(1), shifted_by(2), operator.neg, math.sqrt, shifted_by(1):
        host = np.vectorize(getattr(f, "py_func", f))
        for _ in range(2):
            assert np.allclose(run(kernel, f), host(A) + host(host(A)))
    assert len(kernel.signatures) == 5  # an equal closure is compiled once


def cubed(x):
    return x * x * x


@launches
@pytest.mark.parametrize("inline", ["never", "always"])
def test_device_functions(inline):
    @cuda.jit(device=True, inline=inline)
    def reduced(a, n: nas.constexpr, how: nas.constexpr = "sum", dtype: nas.constexpr = float32):
        copy = cuda.local.array(n, dtype)
        for k in range(n):
            copy[k] = a[k] + 0.5
        if how == "sum":
            return copy.sum()
        return copy[n - 1]

    @nas.jit
    def kernel(a, out, n: nas.constexpr):
        tile = cuda.local.array(3, float32)
        out[0] = reduced(a, n + 1)
        out[1] = reduced(a, how="last", n=2)
        out[2] = reduced(a, len(tile), "sum", np.int32)
        out[3] = twice(cubed, a[1])
        out[4] = twice(lambda x: x + n, a[0])

    assert list(run(kernel, 3, threads=1)[:5]) == [12, 2.5, 6, 512, 7]


def test_a_variable_is_refused_for_a_constant():
    @nas.jit(device=True)
    def helper(n: nas.constexpr):
        return n

    def kernel(out, n):
        out[0] = helper(n)

    with pytest.raises(nas.AddressSpaceError) as error:
        nas.compile(kernel, (float32[:], int64))
    assert "`n` of helper is a constexpr, and is given a variable of type int64" in str(error.value)
    assert "out[0] = helper(n)" in str(error.value)


@launches
@pytest.mark.parametrize(
    ("constants", "keywords", "message"),
    [
        ([[4]], {}, "`n` is a constant, and a constexpr is a number, .* of type list"),
        ([A], {}, "`n` is a constant, .* of type ndarray"),
        ([4], {"n": 4}, "reverse is given `n` twice"),
        ([], {"m": 4}, "reverse has no parameter `m`"),
    ],
)
def test_bad_arguments(constants, keywords, message):
    with pytest.raises(TypeError, match=message):
        run(nas.jit(reverse), *constants, **keywords)


@launches
def test_explicit_signatures():
    kernel = nas.jit([(float32[::1], types.float64[::1], n) for n in (2, 4)])(reverse)
    assert np.array_equal(run(kernel, 4), reversed_to(4))
    with pytest.raises(TypeError, match="compiled for n=4, and is given 8"):
        run(kernel, 8)


@launches
@pytest.mark.parametrize("options", [{"debug": True, "opt": False}, {"lineinfo": True}])
def test_debug_builds(options):
    assert np.array_equal(run(nas.jit(reverse, **options), 4), reversed_to(4))


@launches
def test_under_install_and_as_a_string(installed):
    @cuda.jit
    def kernel(a, out, n: "nas.constexpr"):
        out[0] = len(cuda.local.array(n, float32))

    assert run(kernel, 5)[0] == 5


@launches
def test_a_blob_has_each_value():
    @nas.jit
    def kernel(a, out, f: nas.constexpr, n: nas.constexpr = 2):
        out[0] = f(a[n])

    for constants in (cubed,), (cubed, 3), (shifted_by(1), 3):
        run(kernel, *constants)
    loaded = nas.deserialize(nas.serialize(kernel))
    for _ in range(3):
        assert run(loaded, cubed)[0] == 27
        assert run(loaded, cubed, n=3)[0] == 64
        assert run(loaded, shifted_by(1), 3)[0] == 5
        assert run(loaded, constexpr(cubed).text, 3)[0] == 64
    for constants in (cubed, 4), (shifted_by(2), 3):
        with pytest.raises(TypeError, match=r"no signature of .*kernel fits"):
            run(loaded, *constants)


def test_types_pickle():
    for value in 4, (1.5, "x", np.float32), shifted_by(1), Side.LEFT, Tiling(1, 2):
        assert pickle.loads(pickle.dumps(constexpr(value))) == constexpr(value)


def test_a_report_is_of_one_value():
    with nas.emulate():
        run(kernel := nas.jit(reverse), 4)
        assert "tile[1, t] = a[t]" in str(nas.report(kernel))
    assert "STS" in opcodes(build(reverse, (A, A, constexpr(4))))


LOGGED = """
import sys, numpy as np, numba_addrspace as nas
@nas.jit
def kernel(out, f: nas.constexpr, sizes: nas.constexpr, dtype):
    out[0] = dtype(f(sizes[1]))
with nas.emulate(), nas.record(sys.argv[1]):
    kernel[1, 1](np.zeros(1), lambda x: x * 1.5, (1, 5), np.int32)
"""


@full
def test_a_logged_launch_replays(tmp_path):
    (tmp_path / "program.py").write_text(LOGGED)
    log, script = tmp_path / "log.jsonl", tmp_path / "again.py"
    assert not python(tmp_path / "program.py", log).returncode
    assert not python("-m", "numba_addrspace", "repro", log, "-o", script).returncode
    assert "out = [7.]" in python(script, "--emulate").stdout


CACHED = """
import sys, numpy as np, numba_addrspace as nas
K = int(sys.argv[1])
@nas.jit(cache=True)
def kernel(out, f: nas.constexpr, n: nas.constexpr):
    out[0] = f(n)
with nas.emulate():
    for n in 2, 3:
        kernel[1, 1](out := np.zeros(1), lambda x: x * K, n)
        print(int(out[0]), end=" ")
print(sum(kernel.stats.cache_hits.values()))
"""


@full
def test_the_disk_cache_goes_by_what_a_function_does(tmp_path):
    (tmp_path / "program.py").write_text(CACHED)
    printed = [python(tmp_path / "program.py", k).stdout.strip() for k in (5, 5, 7)]
    assert printed == ["10 15 0", "10 15 2", "14 21 0"]


def stored(kernel, *constants, dtype=float, **keywords):
    kernel[1, 1](out := np.zeros(1, dtype), *constants, **keywords)
    return out[0]


@launches
def test_a_plain_function_is_taken_with_what_it_captures_now():
    @nas.jit
    def kernel(out, f):
        out[0] = f(1)

    def scaled(x):
        return x * factor

    for dtype in "f8", "f4":
        for factor in 2, 3, 4, 2:
            assert stored(kernel, lambda x: x * factor, dtype=dtype) == factor  # noqa: B023
            out = cuda.to_device(np.zeros(1, dtype))
            kernel[1, 1](out, scaled)
            assert out.copy_to_host()[0] == factor


@launches
@pytest.mark.parametrize(
    "value", [2, np.uint64(2), np.uint64(2**63 + 1), np.float32(0.1)], ids=repr
)
def test_a_constant_computes_and_branches_as_a_variable_does(value):
    def body(out, n):
        out[0] = np.uint64(2**63 + 5) % n
        out[1] = 1 if n * 6364136223846793005 < 0 else 2
        out[2] = 1 if n**-1 > 0 else 2
        out[3] = 1 if n - n - n > 0 else 2
        out[4] = 1 if n * 1 == 0.1 else 2

    results = np.zeros((2, 5))
    nas.jit(body)[1, 1](results[0], value)
    body.__annotations__["n"] = nas.constexpr
    nas.jit(body)[1, 1](results[1], value)
    np.testing.assert_array_equal(*results)


def halved(x):
    return x / 2


@launches
def test_functions_in_tuples_in_tests_and_of_cuda():
    @cuda.jit(device=True)
    def apply(f: nas.constexpr, x):
        return f(x)

    @nas.jit
    def kernel(out, update, pair, last: nas.constexpr = None, *, n: nas.constexpr = 1):
        x = apply(halved, pair[0](16.0) + pair[1](0.0))
        update(out, 0, last(x) * n if last else x)

    pair = math.sqrt, math.exp
    assert stored(kernel, cuda.atomic.add, pair) == 2.5
    assert stored(kernel, cuda.atomic.sub, pair, math.floor, n=3) == -6
