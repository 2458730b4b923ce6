"""A kernel's binder takes what Python would take, and nothing that it would refuse or type anew."""

import enum
import itertools
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
from cuda.bindings import driver
from numba import cuda, float32, int32
from numba.cuda import launchconfig
from numba.cuda.extending import intrinsic

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace._numba import typeof
from numba_addrspace.runtime.backend.driver_calls import checked
from tests.algorithms.support import assert_same, fetched
from tests.runtime.test_loaded import reloaded
from tests.support import launches
from tests.tiers import covering

WARM = 2  # the calls before there is a binder


def axpy(out, x, factor):
    for i in range(cuda.grid(1), len(out), cuda.gridsize(1)):
        out[i] += factor * x[i]


@launches
@pytest.mark.parametrize("origin", ["jit", "signature", "install", "blob"])
def test_any_sizes_addresses_and_scalars_take_no_python(origin, in_python, request):
    if origin == "install":
        request.getfixturevalue("installed")
    kernel = {"jit": nas.jit, "install": cuda.jit}.get(origin, nas.jit("f8[:], f8[:], f8"))(axpy)
    kernel = reloaded(kernel) if origin == "blob" else kernel
    for size in 5, 6, 0, 1, 300, 7:
        out, x = cuda.to_device(np.ones(size)), cuda.to_device(np.arange(size + 1.0))
        kernel[1 + size % 3, 1 + size % 5](out, x[1:], size / 2)
        assert_same(fetched(out), 1 + size / 2 * np.arange(1, size + 1))
    assert len(in_python) == WARM + 1  # for the empty array, whose stride is 0


def tell_sizes(sizes, x):
    sizes[0], sizes[1], sizes[2] = cuda.gridDim.x, cuda.blockDim.x, x


@launches
@pytest.mark.parametrize("jit", [nas.jit, cuda.jit])
def test_forall_takes_no_python_and_keeps_to_each_block_and_type(jit, installed, in_python):
    kernel, sizes, most = jit(launch_bounds=64)(tell_sizes), cuda.device_array(3), 64
    for tasks in 1, 100, 3000, 2, 99, 3000:
        if tasks == 2:  # by when it has all its variants
            del in_python[:]
        for tpb, x in [(0, 1), (0, 1), (32, 2), (8, 3), (8, 0.5)]:
            kernel.forall(tasks, tpb)(sizes, x)
            assert fetched(sizes).tolist() == [-(-tasks // (tpb or most)), tpb or most, x]
    assert in_python == []
    kernel.forall(0)(sizes, 7)
    assert fetched(sizes)[2] == 0.5


@launches
@pytest.mark.parametrize("other", ["NumPy's", "a record"])
def test_launches_that_can_have_no_binder_keep_no_others_from_one(other, in_python):
    kernel, bound = nas.jit(lambda x: None), cuda.device_array(1)
    unbound = np.zeros(1) if other == "NumPy's" else cuda.to_device(np.zeros(1, "f4, f4")[0])
    for _ in range(400):
        del in_python[:]
        kernel[1, 1](bound), kernel[1, 1](unbound)
        if len(in_python) == 1:
            break
    assert len(in_python) == 1


@launches
def test_an_unsigned_count_and_an_edited_configuration_keep_their_meaning():
    kernel, sizes = nas.jit(tell_sizes), cuda.device_array(3)
    configured = kernel[1, 32]
    for _ in range(WARM + 1):
        configured(sizes, 0), kernel.forall(np.uint8(64), 32)(sizes, 0)
    assert fetched(sizes)[0] == 2
    configured.griddim = 5, 1, 1
    configured(sizes, 0)
    assert fetched(sizes)[0] == 5


@launches
def test_an_array_with_only_the_interface_takes_no_more_than_that(in_python):
    def bare(array, **changes):
        interface = array.__cuda_array_interface__ | changes
        return SimpleNamespace(array=array, __cuda_array_interface__=interface)

    kernel = nas.jit("f8[:], f8[:], f8")(axpy)
    for size in range(3, 8):
        out, x = cuda.to_device(np.ones(size)), cuda.to_device(np.arange(size + 0.0))
        kernel[1, 2](bare(out), bare(x), 2.0)
        assert_same(fetched(out), 1 + 2.0 * np.arange(size))
    assert len(in_python) == WARM
    pointer, _ = out.__cuda_array_interface__["data"]
    for change in {"typestr": "<i8"}, {"data": (pointer, True)}, {"shape": (1, 7), "strides": None}:
        with pytest.raises((TypeError, ValueError), match="`out`"):
            kernel[1, 2](bare(out, **change), bare(x), 2.0)


@pytest.mark.gpu
def test_one_binder_serves_any_stream_that_is_named(in_python):
    kernel, ones = nas.jit(axpy), cuda.to_device(np.ones(4))
    for factor in np.arange(100.0):
        out = cuda.to_device(np.ones(4), stream := cuda.stream())
        kernel[1, 4, stream](out, ones, factor)
        found = out.copy_to_host(stream=stream)
        stream.synchronize()
        assert found.tolist() == [1 + factor] * 4
    assert len(in_python) == WARM


@pytest.fixture
def green_stream():
    """A stream of a green context, which has only a few of the multiprocessors."""
    device = cuda.current_context().device.id
    kind = driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
    whole = checked(driver.cuDeviceGetDevResource(device, kind))
    _, parts, *_ = driver.cuDevSmResourceSplitByCount(1, whole, 0, 8)
    description = checked(driver.cuDevResourceGenerateDesc(parts, 1))
    flags = driver.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM
    green = checked(driver.cuGreenCtxCreate(description, device, int(flags)))
    flags = driver.CUstream_flags.CU_STREAM_NON_BLOCKING
    stream = checked(driver.cuGreenCtxStreamCreate(green, int(flags), 0))
    yield cuda.external_stream(int(stream))
    checked(driver.cuStreamDestroy(stream))
    checked(driver.cuGreenCtxDestroy(green))


@pytest.mark.gpu
def test_binders_launch_on_a_green_contexts_stream(green_stream, in_python):
    kernel, scan = nas.jit(axpy), algorithms.make_inclusive_scan("f8")
    ones, sums, out = (cuda.to_device(np.full(9000, value)) for value in (1.0, 0.0, 0.0))
    cuda.synchronize()
    for _ in range(5):
        scan(ones, out=sums, stream=green_stream)
        kernel[64, 32, green_stream](out, sums, 2.0)
    green_stream.synchronize()
    assert_same(fetched(out), 10 * np.arange(1.0, 9001))
    assert len(in_python) == 2 * WARM


@launches
def test_a_kernel_that_is_compiled_for_its_configuration_keeps_to_that():
    @intrinsic
    def block_when_compiled(typing_context):
        def emit(context, builder, signature, args):
            configuration = launchconfig.ensure_current_launch_config()
            configuration.dispatcher.mark_launch_config_sensitive()
            return context.get_constant(int32, configuration.blockdim[0])

        return int32(), emit

    @nas.jit
    def kernel(found):
        found[0] = block_when_compiled()

    found = cuda.device_array(1)
    for threads in 1, 1, 1, 2, 2, 2, 1:
        kernel[1, threads](found)
        assert fetched(found)[0] == threads


@launches
@pytest.mark.parametrize("is_compiled_ahead", [True, False])
def test_a_later_signature_that_fits_better_is_used(is_compiled_ahead):
    @nas.jit(["f8[:], f4", "i8[:], i8"])
    def kernel(found, x):
        found[0] = x

    found = cuda.device_array(1)
    for _ in range(WARM + 1):
        kernel[1, 1](found, 0.1)
    kernel.disable_compile(False)
    if is_compiled_ahead:
        kernel.compile("f8[:], f8")
        kernel.disable_compile()
    kernel[1, 1](found, 0.1)
    assert fetched(found)[0] == 0.1


def tell_layout(a, found):
    found[0], found[1] = a.size, a[-1, 1]


@launches
def test_each_layout_gets_the_kernel_that_stock_would_choose():
    kernel, values, found = (
        nas.jit(tell_layout),
        np.arange(24.0).reshape(4, 6),
        cuda.device_array(2),
    )
    whole, fortran, chosen = cuda.to_device(values), cuda.to_device(values.T), []
    views = [np.s_[:], np.s_[::2], np.s_[:, :3], np.s_[1:3], np.s_[:, 1:3]]
    arrays = [
        (d[view], h[view]) for view in views for d, h in [(whole, values), (fortran, values.T)]
    ]
    for array, on_host in arrays * 3:
        kernel[1, 1](array, found)
        assert fetched(found).tolist() == [on_host.size, on_host[-1, 1]]
        chosen.append(typeof(array))
    assert [signature[0] for signature in kernel.signatures] == list(dict.fromkeys(chosen))


class Colour(enum.IntEnum):
    RED, BLUE = 3, 4


Pair = namedtuple("Pair", ["a", "b"])
SCALARS = {
    "int": [1, -(2**63), 2**63 - 1, 2**64 - 1, 7],
    "narrow": [np.int8(-1), np.int8(127), np.uint16(65535), np.int8(3)],
    "float": [0.5, -0.0, np.float32(0.1), np.float16(0.1), np.inf, np.float32(2)],
    "bool": [True, False, np.True_, 2],
    "complex": [1 - 2j, 3j, np.complex64(0.1 + 1j)],
    "date": [np.datetime64(5, "s"), np.datetime64(5, "D")],
}


@covering(most=2)
@launches
@pytest.mark.parametrize("kind", SCALARS)
def test_a_scalar_arrives_with_its_own_type_and_bits(kind):
    @nas.jit
    def store(out, value):
        out[0] = value

    for value in SCALARS[kind] * 3:
        expected = np.array([value])
        store[1, 1](out := cuda.device_array(1, expected.dtype), value)
        assert fetched(out).tobytes() == expected.tobytes()


@launches
def test_tuples_hints_and_enums(in_python):
    @nas.jit
    def gather(out, pair, colour):
        out[0] = pair.a[0] + pair.b[0] * pair.b[1] + colour.value

    for n, colour in zip(range(5), itertools.cycle(Colour)):
        out, a = cuda.device_array(1), cuda.to_device(np.full(1, 100.0 * n))
        gather[1, 1](cuda.InOut(out), Pair(a, (n, 0.5)), colour)
        assert fetched(out) == 100.5 * n + colour
    assert len(in_python) == WARM


def line(dtype=np.float32, size=16):
    return cuda.to_device(np.zeros(size, dtype))


ROWS = nas.CUDAArray(float32, 2, "A", alignment=16, aligned_rows=True, shape=(2, 4))
REFUSALS = {
    "`a` must have the dtype float32, and has float64": lambda: {"a": line(np.float64)},
    r"`a` must be 1-D, and has the shape \(4, 4\)": lambda: {"a": line().reshape(4, 4)},
    r"`a` must be contiguous in C order, and has .* strides \(8,\)": lambda: {"a": line()[::2]},
    "the elements of `a` are not aligned to 4": lambda: {"a": line("u1", 17)[1:].view("f4")},
    "`a` must be a NumPy array, or have DLPack": lambda: {"a": 1.5},
    r"promises that `rows` has the shape \(2, 4\)": lambda: {"rows": line().reshape(4, 4)},
    "`rows` is aligned to 16 bytes": lambda: {"rows": line().reshape(2, 8)[:, 1:5]},
    r"has packed rows .* \(32, 8\)": lambda: {"rows": line().reshape(2, 8)[:, ::2]},
    r"has packed rows .* \(20, 4\)": lambda: {"rows": line(size=10).reshape(2, 5)[:, :4]},
    "`n` is 2147483648, which int32 cannot hold": lambda: {"n": 2**31},
    "`n` must be a scalar of int32, and is of type float": lambda: {"n": 1.0},
    r"takes 3 arguments, not 4": lambda: {"more": 1},
}


@launches
def test_a_signature_is_checked_before_and_after_there_is_a_binder():
    @nas.jit((float32[::1], ROWS, int32))
    def count(a, rows, n):
        a[0] += n

    for launches_before in 0, WARM + 1:
        good = {"a": line(), "rows": line().reshape(2, 8)[:, :4], "n": 1}
        for _ in range(launches_before):
            count[1, 1](*good.values())
        for message, change in REFUSALS.items():
            with pytest.raises((TypeError, ValueError), match=message):
                count[1, 1](*(good | change()).values())
        assert fetched(good["a"])[0] == launches_before


@launches
def test_dynamic_shared_memory_is_what_is_asked_for_or_needed(in_python):
    @nas.jit
    def measure(out):
        nas.shared.dynamic(16, float32)[0] = 1
        out[0] = cuda.shared.array(0, np.uint8).size

    out = cuda.device_array(1)
    for asked in 0, 0, 8, 64, 100_000, 128, 63, 0:
        measure[1, 1, 0, asked](out)
        assert fetched(out) == max(asked, 64)
    assert len(in_python) == WARM + 1


@launches
def test_a_size_that_cannot_be_is_refused_after_a_binder_too(backend):
    kernel, x = nas.jit(axpy, launch_bounds=64), cuda.to_device(np.zeros(1))
    for _ in range(WARM + 1):
        kernel[1, 1](x, x, 0.0)
    wrong = {
        "threads in a block must be from 1 to 64, not 65": (1, 65),
        "gridDim.x must be from 1 to 2147483647, not 4294967297": (2**32 + 1, 1),
        "gridDim.y must be from 1 to 65535, not 0": ((1, 0), 1),
        "it wants 300000 bytes of shared memory": (1, 1, 0, 300_000),
        "dynamic shared memory must be from 0": (1, 1, 0, -1),
    }
    for message, configuration in wrong.items():
        with pytest.raises((ValueError, nas.EmulationError), match=message):
            kernel[configuration](x, x, 0.0)


@launches
def test_a_callback_is_called_at_each_launch():
    configured, x, seen = nas.jit(axpy)[1, 1], cuda.to_device(np.zeros(1)), []
    for _ in range(WARM + 1):
        configured(x, x, 0.0)
    configured.pre_launch_callbacks.append(lambda _, launch: seen.append(launch.args[2]))
    for factor in 1.0, 2.0, 3.0:
        configured(x, x, factor)
    assert seen == [1, 2, 3]
