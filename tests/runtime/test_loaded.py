"""`jit` kernels that have been through a blob."""

import enum
import functools
import pickle
from collections import namedtuple

import numpy as np
import pytest
from cuda.bindings import nvjitlink
from numba import cuda, float32, float64, int32, int64, types
from numba.cuda.extending import overload

import numba_addrspace as nas
from numba_addrspace._numba import typeof
from numba_addrspace.runtime import stored
from tests.algorithms.support import Placed, assert_same
from tests.runtime.stored import FIRST
from tests.runtime.test_serialization import skip_unless_hopper
from tests.support import launches


def reloaded(kernel):
    return nas.deserialize(nas.serialize(kernel))


def scale(out, x, factor):
    row, column = cuda.blockIdx.x, cuda.threadIdx.x
    out[row, column] = x[row, column] * factor


X = np.arange(8, dtype="f4").reshape(2, 4)


def store_scale():
    facts = {"addrspace": nas.GLOBAL, "shape": (2, 4), "alignment": 16, "aligned_rows": True}
    out, x = nas.CUDAArray(float32, 2, "C", **facts), types.Array(float32, 2, "F", readonly=True)
    return nas.serialize(nas.compile(scale, (out, x, int32), launch_bounds=64))


@pytest.fixture(params=[None, FIRST], ids=lambda version: version.name if version else "new")
def blob_of(request, backend):
    """Give a kernel's blob as it is made now, and as the first release wrote it."""
    if version := request.param:
        skip_unless_hopper(backend)
        return lambda name: (version / "kernels" / f"{name}.blob").read_bytes()
    return stored_now


@functools.cache
def stored_now(name):
    return globals()[f"store_{name}"]()


@pytest.fixture
def checking(blob_of):
    return blob_of("scale")


@launches
def test_arrays_of_any_kind_are_taken(checking):
    kernel, x = nas.deserialize(checking), np.asfortranarray(X)
    x.flags.writeable = False
    kernel[2, 4](on_host := np.zeros_like(X), x, 2)
    assert_same(on_host, 2 * X)
    pickle.loads(pickle.dumps(kernel))[(2,), (4, 1), cuda.stream(), 0](
        placed := Placed(on_host), cuda.to_device(x), np.int8(3)
    )
    cuda.synchronize()
    assert_same(placed.read(), 3 * X)
    kernel[2, 4](cuda.In(on_host), x, 5)
    assert_same(on_host, 2 * X)


def read_only(array):
    array.flags.writeable = False
    return array


REFUSALS = {
    "`out` must have the dtype float32, and has float64": {"out": lambda: np.zeros((2, 4))},
    r"`out` must be 2-D, and has the shape \(8,\)": {"out": lambda: cuda.device_array(8, "f4")},
    "`out` must be contiguous in C order": {"out": lambda: Placed(np.zeros((2, 8), "f4")[:, ::2])},
    "`x` must be contiguous in F order": {"x": lambda: X},
    r"promises that `out` has the shape \(2, 4\)": {"out": lambda: np.zeros((4, 2), "f4")},
    "`out` is aligned to 16 bytes, and it starts 4 past": {
        "out": lambda: Placed(np.zeros(9, "f4")[1:].reshape(2, 4))
    },
    "elements of `x` are not aligned to 4 bytes": {
        "x": lambda: Placed(np.zeros(33, "u1")[1:].view("f4").reshape(4, 2).T)
    },
    "`out` is read-only": {"out": lambda: read_only(np.zeros_like(X))},
    "`x` must be a NumPy array": {"x": lambda: 1.0},
    "`factor` must be a scalar of int32, and is of type float": {"factor": lambda: 1.5},
    "`factor` must be a scalar of int32, and is of type ndarray": {"factor": lambda: X},
    "`factor` is 2147483648, which int32 cannot hold": {"factor": lambda: 1 << 31},
    r"takes the values .out, x, factor., and was given .out, x, factor\[0\]": {
        "factor": lambda: (1,)
    },
    "takes 3 arguments, not 4": {"more": lambda: 1},
}


@launches
@pytest.mark.parametrize("message", REFUSALS)
def test_each_call_is_checked(checking, message):
    arguments = {"out": (out := np.zeros_like(X)), "x": np.asfortranarray(X), "factor": 2}
    arguments |= {name: make() for name, make in REFUSALS[message].items()}
    with pytest.raises((TypeError, ValueError), match=message):
        nas.deserialize(checking)[2, 4](*arguments.values())
    assert not out.any()


@launches
def test_the_configuration_is_checked(checking):
    kernel, arguments = nas.deserialize(checking), (X.copy(), np.asfortranarray(X), 2)
    wrong = {
        "threads in a block must be from 1 to 64, not 65": (2, 65),
        "gridDim.y must be from 1 to 65535, not 0": ((2, 0), 4),
        "dynamic shared memory must be from 0 to": (2, 4, 0, -1),
        r"launch it as scale\[blocks, threads": 2,
    }
    for message, configuration in wrong.items():
        with pytest.raises(ValueError, match=message):
            kernel[configuration](*arguments)


def is_packed(array): ...


@overload(is_packed)
def _is_packed(array):
    answer = array.layout == "C"
    return lambda array: answer


@launches
def test_the_signature_that_fits_best_is_chosen():
    @nas.jit([(float64[:], float64), (float64[::1], float64), (float64[::1], int64)])
    def tell(out, value):
        out[0] = 10 * isinstance(value, int) + is_packed(out)

    kernel, x = reloaded(tell), np.zeros(6)
    for out, value in (x[:2], 1), (x[1:3], 1.0), (x[2::2], 1):
        kernel[1, 1](out, value)
    assert x[:3].tolist() == [11, 1, 0]
    with pytest.raises(TypeError, match=r"no signature of .*tell fits: `out` must have the dtype"):
        kernel[1, 1](X, 1)


class Colour(enum.IntEnum):
    RED = 3


Pair = namedtuple("Pair", ["z", "when"])
POINT = np.dtype([("id", "u1"), ("at", "f8", (2,)), ("z", "c8")], align=True)


@nas.jit
def spread(points, times, pair, colour, flag, half, big):
    points[1].at[1], points[1].z, points[1].id = half + big % 7, pair.z, colour.value + flag
    times[0] = pair.when


def spread_arguments():
    arrays = np.zeros(2, POINT), np.zeros(1, "M8[s]")
    pair = Pair(np.complex64(1 - 2j), np.datetime64(99, "s"))
    return *arrays, pair, Colour.RED, True, np.float32(0.5), np.uint64(2**64 - 1)


def store_spread():
    return nas.serialize(nas.compile(spread, tuple(map(typeof, spread_arguments()))))


def test_each_kind_of_argument_arrives(blob_of):
    spread[1, 1](*(expected := spread_arguments()))
    nas.deserialize(blob_of("spread"))[1, 1](*(found := spread_arguments()))
    assert expected[0][1]["z"] == 1 - 2j
    for n in range(2):
        assert_same(found[n], expected[n])


def test_a_date_is_never_rounded(blob_of):
    points, times, pair, *others = spread_arguments()
    pair = pair._replace(when=np.datetime64(1999, "ms"))
    with pytest.raises(ValueError, match=r"`pair\[1\]` is .* which datetime64\[s\] cannot hold"):
        nas.deserialize(blob_of("spread"))[1, 1](points, times, pair, *others)


class OwnError(Exception):
    pass


def refuse(x):
    if x[0] == 1:
        raise KeyError("one")
    if x[0] == 2:
        raise OwnError("two")


def store_refuse():
    return nas.serialize(nas.compile(refuse, (int64[::1],), debug=True, opt=False))


def test_a_debug_build_still_raises(blob_of):
    kernel = nas.deserialize(blob_of("refuse"))
    with pytest.raises(KeyError, match=r"line \d+, tid=\[0, 0, 0\] ctaid=\[0, 0, 0\]: one"):
        kernel[1, 1](np.array([1]))
    with pytest.raises(RuntimeError, match="OwnError: two"):
        kernel[1, 1](np.array([2]))
    kernel[1, 1](np.array([0]))


def reverse(x):
    tile = nas.shared.array(15_000, int32)
    more = nas.shared.dynamic(64, int32)
    tile[14_999 - cuda.threadIdx.x], more[cuda.threadIdx.x] = x[cuda.threadIdx.x], 1
    cuda.syncthreads()
    x[cuda.threadIdx.x] = tile[14_936 + cuda.threadIdx.x] + more[63 - cuda.threadIdx.x]


def store_reverse():
    compiled = nas.compile(reverse, (int32[::1],), shared_memory_carveout="maxshared")
    return nas.serialize(compiled, cc=[(8, 0), (9, 0)])


def test_a_kernel_is_built_for_each_architecture_with_the_room_that_it_needs(blob_of, request):
    is_by_cuda_12 = "new" in request.node.callspec.id and nvjitlink.version() < (13, 0)
    variants = stored.load(blob := blob_of("reverse"))._variants
    binaries = [variants[cc]._signatures[0].binary for cc in [(8, 0), (9, 0)]]
    assert [(b.moved_bytes, b.dynamic_bytes, b.carveout) for b in binaries] == [
        (60_000, 256, 100),
        (60_000 if is_by_cuda_12 else 0, 256, 100),
    ]
    nas.deserialize(blob)[1, 64](x := np.arange(64, dtype="i4"))
    assert_same(x, np.arange(64, 0, -1, dtype="i4"))


def rotate(x, y):
    x[cuda.grid(1)] = cuda.grid(1)
    cuda.cg.this_grid().sync()
    y[cuda.grid(1)] = x[len(x) - 1 - cuda.grid(1)]


def store_rotate():
    return nas.serialize(nas.compile(rotate, (int64[::1],) * 2), emulator=False)


@pytest.mark.parametrize("backend", [pytest.param("gpu", marks=pytest.mark.gpu)])
def test_a_cooperative_kernel_is_launched_as_one(blob_of):
    nas.deserialize(blob_of("rotate"))[8, 32](np.zeros(256, "i8"), y := np.zeros(256, "i8"))
    assert_same(y, np.arange(256)[::-1])


@launches
def test_a_kernel_from_the_disk_cache_is_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(cuda.config, "CACHE_DIR", str(tmp_path))
    for _ in range(2):
        kernel = nas.jit(scale, cache=True, launch_bounds=32)
        kernel[2, 4](X.copy(), X, 2)
    assert kernel.stats.cache_hits
    reloaded(kernel)[2, 4](out := np.zeros_like(X), X, 2)
    assert_same(out, 2 * X)


def test_what_cannot_be_stored_says_why():
    def nothing(x):
        pass

    with pytest.raises(ValueError, match="nothing is not compiled yet"):
        nas.serialize(nas.jit(nothing))
    with pytest.raises(TypeError, match="nothing is a device function"):
        nas.serialize(nas.jit(nothing, device=True))
    with pytest.raises(TypeError, match=r"nothing: `x` is of type float32\*"):
        nas.serialize(nas.compile(nothing, (types.CPointer(float32),)))
    with pytest.raises(TypeError, match="it has `extensions`"):
        nas.serialize(nas.compile(nothing, (int32,), extensions=[object()]))


@launches
def test_a_kernel_with_float16_arithmetic_is_stored():
    def multiply(a):
        a[0] = a[1] * a[2]

    reloaded(nas.compile(multiply, "void(float16[::1])"))[1, 1](a := np.float16([0, 1.5, 3]))
    assert a[0] == 4.5


@cuda.jit(device=True)
def bump(array, depth):
    if depth:
        bump(array, depth - 1)
    array[0] += 1


def writes_in_every_way(z, read, pair, summed, chosen, other, copied, staged, called):
    tile = nas.shared.array(256, int32, alignment=16)
    nas.block.copy_async(tile, nas.aligned(staged, 16))
    nas.block.commit()
    nas.block.wait()
    pair[1][read[0]] = pair[0][0] + int32(z.real)
    cuda.atomic.add(summed, 0, tile[1])
    (chosen if read[1] else other)[0] = 1
    nas.block.copy(nas.aligned(copied, 16), tile)
    bump(called, read[2])


@pytest.mark.parametrize("cc", [(7, 5), (9, 0), (10, 0)], ids=str)
def test_only_an_array_that_the_code_writes_has_to_be_writable(cc):
    line = int32[::1]
    signature = types.complex64, line, types.UniTuple(line, 2), *[line] * 6
    code = nas.compile(writes_in_every_way, signature, cc=cc)
    (kernel,) = stored.load(nas.serialize(code, emulator=False))._signatures
    assert [p.name for p in kernel.parameters if p.readonly] == ["read", "pair[0]", "staged"]


@launches
def test_an_immutable_array_is_taken_as_an_input_where_that_is_not_known():
    options = {"debug": True, "opt": False}
    kernel = reloaded(nas.jit("void(f4[:, :], f4[:, :], i4)", **options)(scale))
    out, x = np.zeros_like(X), read_only(X.copy())
    with pytest.raises(ValueError, match="`x` is read-only"):
        kernel[2, 4](out, x, 2)
    kernel[2, 4](out, cuda.In(x), 2)
    assert_same(out, 2 * X)


def test_the_architectures_of_a_blob_agree_on_a_global_that_has_changed():
    def kernel(out):
        out[0] = value

    value = 1
    compiled = nas.compile(kernel, "void(i8[::1])", cc=(9, 0))
    value = 2
    with nas.emulate():
        loaded = nas.deserialize(nas.serialize(compiled, cc=[(8, 0), (9, 0)]))
        for cc in (8, 0), (9, 0):
            nas.deserialize(nas.serialize(loaded, cc=cc))[1, 1](out := np.zeros(1, "i8"))
            assert out == 2
