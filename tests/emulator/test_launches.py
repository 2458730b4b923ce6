"""What a launch may be given, and the host's side of it."""

import collections
import enum
import gc
import pickle
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest
from llvmlite import binding, ir
from numba import cuda, float32, types
from numba.cuda.extending import intrinsic

import numba_addrspace as nas
from numba_addrspace.emulator import jit
from tests.compiler.test_jit import SIGNATURE, SOURCE, check_launch, doubles, rotate
from tests.support import launches, python
from tests.tiers import full


@nas.jit
def negate(a, out):
    for index, value in np.ndenumerate(a):
        out[index] = -value


class Foreign:
    def __init__(self, array):
        self.__cuda_array_interface__ = array.__cuda_array_interface__


VIEWS = {
    "fortran": lambda a: a.T,
    "strided": lambda a: a[::2, 1::3],
    "reversed": lambda a: a[::-1, ::-2],
    "column": lambda a: a[:, 3],
    "field": lambda a: a.view([("x", "f8"), ("y", "f8")])["y"],
    "empty": lambda a: a[2:2],
}


@pytest.mark.parametrize("view", VIEWS)
def test_any_layout_and_nothing_around_it(view):
    a, out, expected = np.arange(48.0).reshape(6, 8), np.zeros((6, 8)), np.zeros((6, 8))
    a.flags.writeable = False
    with nas.emulate():
        negate[1, 1](VIEWS[view](a), VIEWS[view](out))
    VIEWS[view](expected)[...] = -VIEWS[view](a)
    np.testing.assert_array_equal(out, expected)


def test_an_array_of_no_dimensions():
    @nas.jit
    def double(a):
        a[()] *= 2

    a = np.arange(3.0)
    with nas.emulate():
        double[1, 1](a[1, ...])
    assert a.tolist() == [0, 2, 2]


def test_a_broadcast_array():
    a, out = np.broadcast_to(np.arange(3.0), (2, 3)), np.zeros((2, 3))
    with nas.emulate():
        negate[1, 1](a, out)
    np.testing.assert_array_equal(out, -a)


@launches
def test_scalars_tuples_and_records():
    class Colour(enum.IntEnum):
        RED = 7

    @nas.jit
    def kernel(out, numbers, pair, colour, delay, record):
        out[0], out[1], out[2], out[3], out[4] = numbers[:5]
        out[5], out[6], out[7] = float32(numbers[5]), numbers[6], numbers[7]
        out[8], out[9] = pair.left[1] + pair.right, colour + np.int64(delay)
        record.n += record.x

    numbers = (
        True,
        np.int8(-3),
        np.uint64(2**63),
        -1,
        np.float32(0.5),
        np.float16(-1.5),
        1j,
        np.complex64(2 + 3j),
    )
    pair = collections.namedtuple("Pair", "left right")(np.arange(2), 0.25)
    out, records = np.zeros(10, complex), np.array([(2.0, 3)], [("x", "f8"), ("n", "i8")])
    kernel[1, 1](out, numbers, pair, Colour.RED, np.timedelta64(5, "s"), records[0])
    assert out.tolist() == [*numbers, 1.25, 12]
    assert records.tolist() == [(2.0, 5)]


@launches
def test_a_plain_kernels_numpy_arguments_are_copied_one_by_one():
    @cuda.jit
    def kernel(first, second, scratch):
        first[0] = scratch[0] = 1
        second[1] = second[0] + 2

    a, scratch = np.zeros(2), np.zeros(1)
    kernel[1, 1](a, a, cuda.In(scratch))
    assert (a.tolist(), scratch.tolist()) == ([0, 2], [0])

    on_device = cuda.to_device(np.zeros(2))
    kernel[1, 1](on_device, on_device, scratch)
    assert (on_device.copy_to_host().tolist(), scratch.tolist()) == ([1, 3], [1])


def test_a_pointer_must_lead_into_an_array_that_the_emulator_knows():
    @nas.jit((types.CPointer(float32), float32[::1]))
    def kernel(pointer, a):
        pointer[1] = a[0]

    a, other = np.float32([5, 0, 0]), np.zeros(3, np.float32)
    with nas.emulate():
        kernel[1, 1](a[1:].ctypes.data, a)
        for address in (other.ctypes.data, 0, 2**64 - 8):
            with pytest.raises(nas.EmulationError, match="in none of the kernel's arrays"):
                kernel[1, 1](address, a)
    assert (a.tolist(), other.any()) == ([5, 0, 5], False)


@launches
def test_device_arrays_and_streams():
    stream, pinned = cuda.stream(), cuda.pinned_array(6)
    pinned[:] = range(6)
    a, out = cuda.to_device(pinned, stream=stream), cuda.device_array((2, 6))
    with stream.auto_synchronize():
        negate[1, 1, stream](a, out[0])
    out[1].copy_to_device(a)
    out[1, 2:4] = 9
    cuda.synchronize()
    assert out.copy_to_host().tolist() == [[0, -1, -2, -3, -4, -5], [0, 1, 9, 9, 4, 5]]
    assert out[0, 3] == -3


@launches
def test_an_object_with_the_array_interface():
    out = cuda.device_array(2)
    negate[1, 1](np.ones(2), Foreign(out))
    assert out.copy_to_host().tolist() == [-1, -1]


@launches
def test_forall_chooses_a_block():
    @nas.jit(launch_bounds=64)
    def number(a):
        if cuda.grid(1) < len(a):
            a[cuda.grid(1)] = cuda.grid(1)

    a = np.zeros(1000)
    number.forall(len(a))(a)
    np.testing.assert_array_equal(a, np.arange(1000))


def test_memory_that_nothing_wrote_is_not_zero():
    @nas.jit
    def kernel(out):
        out[0] = cuda.shared.array(2, float32)[1]

    with nas.emulate(checks=False):
        out = cuda.device_array(2)
        kernel[1, 1](out)
        assert np.isnan(out.copy_to_host()).all()


@full
@pytest.mark.parametrize("build", ["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_print(build):
    result = python(
        "-c",
        textwrap.dedent(f"""
        import contextlib, numpy as np, numba_addrspace as nas
        from numba import cuda

        @nas.jit
        def kernel(n):
            print("5% @nas.region.2048 addrspace(3) é", -1, n, 0.5, n > 0, (1, 2.0), cuda.blockDim)

        with nas.emulate() if {build == "emulator"} else contextlib.nullcontext():
            kernel[1, (1, 1, 1)](np.uint64(2**64 - 1))
            cuda.synchronize()
    """),
    )
    numbers = "-1 18446744073709551615 0.500000 True (1, 2.000000) (1, 1, 1)"
    assert result.stdout == f"5% @nas.region.2048 addrspace(3) é {numbers}\n", result.stderr


def test_a_launch_from_inside_a_launch_is_refused(monkeypatch):
    kernel = nas.jit(lambda: print(1))[1, 1]
    monkeypatch.setattr("sys.stdout", SimpleNamespace(write=lambda text: kernel()))
    with nas.emulate(), pytest.raises(nas.EmulationError, match="in the middle of another"):
        kernel()


@launches
def test_a_debug_build_raises_from_the_right_thread_each_time():
    @nas.jit(debug=True, opt=False)
    def kernel(a):
        if a[cuda.grid(1)]:
            raise ValueError("not zero")
        cuda.syncthreads()

    with pytest.raises(ValueError, match=r"line \d+, tid=\[0, 0, 2\] ctaid=\[0, 0, 1\]: not zero"):
        kernel[2, 4](np.arange(8) == 6)
    kernel[2, 4](np.zeros(8, bool))


@launches
def test_stock_reshapes():
    @cuda.jit
    def kernel(a, out):
        out[0] = a.reshape(2, 3, 2)[1, 0, 1]

    out = np.zeros(1)
    kernel[1, 1](np.arange(12.0).reshape(3, 4), out)
    assert out[0] == 7


@launches
def test_the_heap_is_reused(monkeypatch):
    monkeypatch.setattr("numba.cuda.core.config.CUDA_ENABLE_NRT", True)

    @nas.jit
    def kernel(a):
        for _ in range(300):  # 19 MiB in all
            a[0] += a.copy()[1]

    a = np.ones(8192)
    kernel[1, 1](a)
    assert a[0] == 301


def test_a_kernel_is_made_anywhere_and_emulated_only_inside():
    outside = nas.jit(SIGNATURE)(rotate)
    with nas.emulate() as run:
        inside = cuda.jit(SIGNATURE)(rotate)
        for kernel in (outside, inside, pickle.loads(pickle.dumps(outside))):
            check_launch(kernel[1, 32])
    requests = run.report().lines

    for kernel in (outside, inside):
        if cuda.is_available():
            check_launch(kernel[1, 32])
        else:
            with pytest.raises(cuda.CudaSupportError):
                check_launch(kernel[1, 32])
    assert run.report().lines == requests != ()


@pytest.mark.skipif(cuda.is_available(), reason="needs a machine with no GPU")
def test_an_array_used_after_its_block_points_back_to_it():
    with nas.emulate():
        a = cuda.device_array(2)
    with pytest.raises(cuda.CudaSupportError, match=r"only inside `nas.emulate\(\)`"):
        a.copy_to_host()


@full
def test_with_numbas_cpu_compiler_switched_off(tmp_path):
    script = """
        import numba, numpy as np, numba_addrspace as nas
        from tests.emulator.test_launches import negate

        with nas.emulate():
            negate[1, 1](np.ones(1), out := np.zeros(1))
        print(out, numba.njit(negate.py_func) is negate.py_func)
    """
    environment = {"NUMBA_DISABLE_JIT": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    result = python("-c", textwrap.dedent(script), **environment)
    assert result.stdout == "[-1.] True\n", result.stderr


def test_a_kernel_from_the_disk_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.cuda.core.config.CACHE_DIR", str(tmp_path))
    for hits in (0, 1):
        with nas.emulate() as run:
            check_launch((kernel := nas.jit(rotate, cache=True))[1, 32])
        assert sum(kernel.stats.cache_hits.values()) == hits
        assert len(run.report().lines) == 4


@pytest.mark.gpu
def test_arrays_do_not_cross_between_the_gpu_and_the_emulator():
    on_gpu, plain = cuda.to_device(np.ones(2)), cuda.jit(negate.py_func)
    with nas.emulate():
        with pytest.raises(nas.EmulationError, match="the GPU memory of this DeviceNDArray"):
            plain[1, 1](on_gpu, np.zeros(2))
        with pytest.raises(ValueError, match="`a` is not in the emulator's memory"):
            negate[1, 1](on_gpu, np.zeros(2))
        assert on_gpu.copy_to_host().all()
        emulated = cuda.device_array(2)
    with pytest.raises(nas.EmulationError, match="cannot be used on a GPU"):
        plain[1, 1](on_gpu, emulated)
    for _ in range(3):
        negate[1, 1](on_gpu, on_gpu)
    with pytest.raises(ValueError, match="`out` is on memory that no GPU can reach"):
        negate[1, 1](on_gpu, emulated)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ((0, 1), "gridDim.x must be from 1 to 2147483647, not 0"),
        (((1, 65536), 1), "gridDim.y must be from 1 to 65535"),
        ((1, (1, 1, 65)), "blockDim.z must be from 1 to 64"),
        ((1, (16, 17)), "the threads in a block must be from 1 to 256, not 272"),
        ((1, 32, 0, 1.5), r"dynamic shared memory must be from 0 to \d+, not 1.5"),
        ((1, 32, 0, -1), "dynamic shared memory must be from 0"),
    ],
)
def test_a_launch_that_a_gpu_refuses(config, message):
    with nas.emulate(), pytest.raises(nas.EmulationError, match=message) as caught:
        check_launch(nas.jit(rotate, launch_bounds=256)[config])
    assert caught.value.kind == "launch"


def test_a_plain_kernel_does_not_opt_in_to_more_shared_memory():
    with nas.emulate(), pytest.raises(nas.EmulationError, match="from 0 to 48896, not 49152"):
        check_launch(cuda.jit(rotate)[1, 32, 0, 48 * 1024])


@full
def test_a_kernel_past_a_limit():
    table = np.zeros(8193)

    def shared(a):
        a[0] = cuda.shared.array(2**28, float32)[0]

    def constant(a):
        a[0] = table[int(a[0])]

    def local(a):
        a[0] = cuda.local.array(2**18, float32)[int(a[0])]

    for kernel in (shared, constant, local):
        with (
            nas.emulate(),
            pytest.raises(nas.EmulationError, match=f"of .*{kernel.__name__} memory"),
        ):
            cuda.jit(kernel)[1, 1](np.zeros(1))  # typed, it would not compile


def test_a_module_in_a_cycle_goes_before_its_context(monkeypatch):
    """A kept traceback can make such a cycle, and the other order frees it twice."""
    gc.collect()
    cycle, order = [jit.parse("")], []
    cycle.append(cycle)
    for kind in binding.ModuleRef, binding.ContextRef:
        monkeypatch.setattr(kind, "_dispose", lambda disposed: order.append(type(disposed)))
    del cycle
    gc.collect()
    assert order == [binding.ModuleRef, binding.ContextRef]


def test_a_large_local_array_and_a_large_record():
    """Not on a GPU, which would set this much aside for every thread that it can hold."""
    wide = np.dtype([("values", "f4", 100)])

    @nas.jit
    def kernel(a, last):
        mine = cuda.local.array(2**16, float32)
        mine[last] = 7
        a[0].values[99] = mine[2**16 - 1]
        a[1] = a[0]

    a = np.zeros(2, wide)
    with nas.emulate():
        kernel[1, 1](a, 2**16 - 1)
    assert a["values"].sum(axis=1).tolist() == [7, 7]


def test_a_record_too_large_to_copy_at_once():
    @nas.jit
    def kernel(a):
        a[1] = a[0]

    with nas.emulate(), pytest.raises(nas.EmulationError, match="record of more than 2048 bytes"):
        kernel[1, 1](np.zeros(2, [("values", "u1", 2049)]))


def test_arguments_that_do_not_fit_a_signature():
    with nas.emulate(), pytest.raises(TypeError, match="arguments of rotate do not fit"):
        cuda.jit(SIGNATURE)(rotate)[1, 32](np.zeros((32, 1), np.float32), 1)


@intrinsic
def clock(context):
    def lower(context, builder, signature, args):
        return builder.asm(
            ir.FunctionType(ir.IntType(32), []), "mov.u32 $0, %clock;", "=r", [], True
        )

    return types.uint32(), lower


def reads_the_clock(a):
    if a[0]:
        a[0] = clock()


@pytest.mark.parametrize(
    ("kernel", "feature"),
    [
        (reads_the_clock, r"the inline PTX `mov.u32 \$0, %clock;`"),
        (doubles, "the external function twice"),
    ],
)
def test_what_it_cannot_run_is_named(kernel, feature):
    with nas.emulate(), pytest.raises(nas.EmulationError, match=f"cannot run {feature}") as caught:
        nas.jit(kernel, link=[cuda.CUSource(SOURCE)])[1, 1](np.ones(1, np.float32))
    assert (caught.value.kind, caught.value.file) == ("unsupported", kernel.__code__.co_filename)


def test_what_it_cannot_run_is_no_trouble_until_it_is_reached():
    a = np.zeros(1)
    with nas.emulate():
        nas.jit(reads_the_clock)[1, 1](a)
    assert a[0] == 0
