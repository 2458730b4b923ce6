"""Kernels, device functions and operators that were written for numba-cuda-mlir."""

import ctypes
import inspect
import re
from types import ModuleType

import numba
import numpy as np
import pytest
from numba.cuda.extending import overload

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace._numba import CUDADispatcher, TypingError, bfloat16
from numba_addrspace.compiler.mlir import signature
from numba_addrspace.runtime.cache.freezing import freeze
from tests.support import launches, python, spaces
from tests.tiers import full

cuda = pytest.importorskip("numba_cuda_mlir.cuda")
types = pytest.importorskip("numba_cuda_mlir.types")
extending = pytest.importorskip("numba_cuda_mlir.extending")
tools = pytest.importorskip("numba_cuda_mlir.tools")

pytestmark = full  # which is the tier that CI runs with numba-cuda-mlir installed

FLOATS = (numba.float32[::1],)


@pytest.fixture
def their_compiler(monkeypatch):
    """Given a signature, it compiles at once, and asks for the GPU's architecture."""
    if not numba.cuda.is_available():
        chips = {str: "sm_90a", tuple: (9, 0)}
        monkeypatch.setattr(tools, "get_gpu_compute_capability", lambda kind=str: chips[kind])


def run(kernel, size=32, dtype=np.float32, threads=None):
    a = np.arange(size).astype(dtype)
    kernel[1, threads or size](a)
    return a


def assert_refused(kernel, what, source):
    """Check that the error names `what`, and the line that has `source`."""
    with pytest.raises(nas.AddressSpaceError) as error:
        nas.compile(kernel, FLOATS)
    headline, place, line, *_, fix = str(error.value).splitlines()
    assert headline == f"only numba-cuda-mlir can compile {what}"
    assert __file__ in place
    assert source in line
    assert fix.endswith("or leave this kernel to numba_cuda_mlir.cuda.jit.")


@cuda.jit
def rotate(a):
    front, back = cuda.shared.array(32, types.float32), cuda.shared.array(32, types.float32)
    i = cuda.threadIdx.x
    front[i] = a[i]
    for _ in range(a.size // 10):
        cuda.syncthreads()
        back[i] = neighbour(front, cuda.laneid)
        front, back = back, front
    a[cuda.grid(1)] = front[i]


@cuda.jit(device=True)
def neighbour(tile, i):
    return tile[(i + 1) % cuda.warpsize]


@cuda.jit(device=True)
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


@cuda.jit(device=True)
def twice(x):
    return 2 * x


@cuda.jit(device=True)
def larger(a, b):
    return cuda.selp(a > b, a, b)


# Kernels


@launches
def test_a_kernel_runs_and_the_original_is_left_alone():
    before = dict(rotate.targetoptions)
    typed = nas.jit(rotate)
    assert isinstance(typed, CUDADispatcher)
    assert run(typed).tolist() == np.roll(np.arange(32), -3).tolist()
    assert not nas.report(typed, (types.float32[::1],)).generic
    assert (rotate.targetoptions, rotate.overloads, neighbour.overloads) == (before, {}, {})
    assert rotate.py_func.__globals__["cuda"] is cuda


def test_a_swapped_buffer_stays_shared():
    code = nas.compile(rotate, types.void(types.float32[::1]), strict=True)
    assert spaces(code) == {nas.GLOBAL, nas.SHARED}


@launches
def test_only_the_decorator_need_change():
    f32, shared, popc, thread = types.float32, cuda.shared, cuda.popc, cuda.threadIdx

    @nas.jit(strict=True)
    def kernel(a):
        i = thread.x
        tile, own = shared.array((4, 4 + 4), f32), cuda.local_array(2, dtype=types.int32)
        own[0] = popc(types.uint32(i))
        tile[0, i] = cuda.libdevice.fabsf(f32(-own[0])) + cuda.float32x2(1, 2).y
        cuda.atomic.add(tile, (0, i), 10)
        a[i] = tile[0, i]

    assert run(kernel, 4).tolist() == [12, 13, 13, 14]


@launches
def test_a_type_is_translated_by_its_meaning_and_not_by_its_name():
    their = types

    @nas.jit
    def kernel(a):
        def inner(x):
            return their.u8(x)

        a[0], a[1] = types.i8(a[1] + 256), inner(a[2] + 256)

    assert run(kernel, 3, np.int64, threads=1).tolist() == [1, 2, 2]


@launches
def test_its_other_modules_are_numba_cudas():
    @nas.jit
    def kernel(a):
        a[0] = cuda.fp16.hadd(types.float16(a[1]), types.f16(a[2]))
        a[1] = cuda.const.array_like(table)[1] + cuda.ldca(a, 2)
        for x in cuda.literal_unroll((1, 2.5)):
            a[2] += x
        a[3] = types.bf16(a[3]) + cuda.random.uint64_to_unit_float32(0)

    table = np.array([5, 6])
    assert run(kernel, 4, threads=1).tolist() == [3, 8, 5.5, 3]


def test_arrays_are_aligned_as_they_would_be():
    def kernel(a):
        plain, wide = cuda.shared.array(3, types.uint8), cuda.shared.array(5, "u1", alignas=32)
        a[0] = plain[0] + wide[0]

    llvm = nas.compile(kernel, FLOATS).llvm
    found = re.findall(r"addrspace\(3\) global \[(\d) x i8\].*align (\d+)", llvm)
    assert dict(found) == {"3": "8", "5": "32"}


def test_its_device_arrays_can_be_captured():
    memory = numba.cuda.MemoryPointer(None, ctypes.c_void_p(4096), 16)
    table = cuda.DeviceNDArray((4,), (4,), np.dtype("f4"), gpu_data=memory)
    assert not nas.compile(lambda a: a.fill(table[0]), FLOATS).report().generic


def test_a_plain_kernel_is_not_translated():
    with pytest.raises(TypingError, match="Unknown attribute 'syncthreads'"):
        nas.compile(lambda a: cuda.syncthreads(), FLOATS, typed=False)
    with pytest.raises(TypeError, match="a kernel of numba-cuda-mlir's needs typed=True"):
        nas.compile(rotate, FLOATS, typed=False)


def test_the_package_is_never_imported():
    script = """
import sys, numba, numpy, numba_addrspace as nas
nas.compile(nas.jit(lambda a: None), (numba.float32[::1],))
with nas.emulate():
    nas.algorithms.reduce(numba.cuda.to_device(numpy.ones(3)), lambda a, b: a + b)
assert "numba_cuda_mlir" not in sys.modules"""
    result = python("-c", script)
    assert result.returncode == 0, result.stderr


def test_the_simulator_refuses_its_kernels():
    script = "import numba_addrspace as n, numba_cuda_mlir.cuda as c; n.jit(c.jit(lambda: None))"
    result = python("-c", script, NUMBA_ENABLE_CUDASIM="1")
    assert "a kernel of numba-cuda-mlir's needs numba-cuda's compiler" in result.stderr


# Options and signatures


def test_options_are_kept_unless_they_are_given_again():
    given = {"max_registers": 40, "launch_bounds": (64, 2), "lineinfo": True, "lto": False}
    theirs = cuda.jit(fast_math=True, opt_level=0, **given)(rotate.py_func)
    assert nas.jit(theirs).targetoptions.items() >= (given | {"fastmath": True}).items()
    assert nas.jit(theirs).targetoptions["opt"] is False
    assert nas.jit(theirs, max_registers=64).targetoptions["max_registers"] == 64
    assert nas.jit(rotate).targetoptions["lto"] == nas.jit(rotate.py_func).targetoptions["lto"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("abi", "c"),
        ("capi", True),
        ("chip", "sm_75"),
        ("dump_mlir", True),
        ("experimental_ast_transforms", True),
        ("extensions", [1]),
        ("link", [cuda.CUSource("")]),
        ("opt_level", 2),
        ("ptxas_options", "-O1"),
    ],
)
def test_an_option_that_only_it_has_is_refused(name, value):
    message = f"only numba-cuda-mlir can compile `rotate` with the option {name}={value!r}"
    with pytest.raises(TypeError, match=re.escape(message)):
        nas.jit(cuda.jit(**{name: value})(rotate.py_func))


@launches
@pytest.mark.usefixtures("their_compiler")
def test_explicit_signatures_are_kept():
    @cuda.jit("int32(int32)", device=True, inline="never")
    def truncated(x):
        return x

    @cuda.jit(["void(float32[::1])", "void(float64[:])"])
    def kernel(a):
        a[1] = truncated(types.int32(a[1])) + 0.5

    typed = nas.jit(kernel)
    assert typed.signatures == [FLOATS, (numba.float64[:],)]
    assert run(typed, 2, threads=1).tolist() == [0, 1.5]
    with pytest.raises(TypeError, match="No matching definition"):
        run(typed, dtype=np.int32)

    @nas.jit
    def caller(a):
        a[1] = truncated(a[1] + 1.5)

    assert run(caller, 2, threads=1).tolist() == [0, 2]


def test_its_types_make_signatures_and_annotations():
    def annotated(a: types.float32[::1]):
        pass

    assert nas.jit(annotated).signatures == [FLOATS]
    assert nas.jit(types.void(types.float32[::1]))(lambda a: None).signatures == [FLOATS]
    assert nas.CUDAArray(types.float32, 1, "C") == nas.CUDAArray(numba.float32, 1, "C")


def test_each_kind_of_type_is_translated():
    record = np.dtype([("x", "f4"), ("y", "i2", 3)], align=True)
    kinds = [
        lambda t: t.Array(t.int16, 2, "F", readonly=True),
        lambda t: t.CPointer(t.complex64),
        lambda t: t.Tuple([t.boolean, t.UniTuple(t.float16, 2)]),
        lambda t: t.NPDatetime("s"),
    ]
    theirs = [*(kind(types) for kind in kinds), types.bf16, cuda.typing.typeof.typeof(record).dtype]
    ours = [*(kind(numba.types) for kind in kinds), bfloat16, numba.from_dtype(record)]
    assert signature(tuple(theirs)) == tuple(ours)


@pytest.mark.parametrize(
    ("given", "name"),
    [(types.tf32[:], "tf32"), (types.CUTensorMap, r"CUTensorMapStorage\* with .*llvm.align")],
)
def test_a_type_that_only_it_has_is_refused_in_a_signature(given, name):
    with pytest.raises(TypeError, match=f"only numba-cuda-mlir can compile the type {name}"):
        nas.jit((given,))


def test_a_report_needs_our_kernel():
    with pytest.raises(TypeError, match=r"compiles rotate: launch nas.jit\(rotate\)"):
        nas.report(rotate)


# Device functions


@launches
@pytest.mark.filterwarnings("ignore:First-class function type")
def test_device_functions_are_found_wherever_they_are():
    library, pair = ModuleType("library"), (twice, 3)

    @extending.register_jitable(typing_registry=extending.typing_registry)
    def jitable(x):
        return types.int32(x) + 1

    @nas.jit
    def kernel(a):
        a[0], a[1], a[2] = library.inner.twice(5), pair[0](pair[1]), factorial(a.size)
        a[3], a[4] = later(1), jitable(7)

    @cuda.jit(device=True)
    def later(x, function=twice):
        return function(total(x, x))

    @cuda.jit(device=True)
    def total(*terms):
        return terms[0] + terms[1]

    library.inner = ModuleType("inner")
    library.inner.twice = twice
    assert run(kernel, 5, np.int64, threads=1).tolist() == [10, 6, 120, 4, 8]


@launches
def test_a_small_function_is_inlined_as_it_would_be():
    @cuda.jit(device=True)
    def allocate(size):
        return cuda.shared.array(size, types.float32)

    @nas.jit
    def kernel(a):
        first, second = allocate(2), allocate(2)
        first[0], second[0] = 1, 2
        a[0] = first[0]

    assert run(kernel, 1).tolist() == [1]


# Operators


@launches
def test_a_device_function_is_an_operator_of_a_collective():
    @nas.jit
    def kernel(a):
        a[cuda.laneid] = nas.warp.reduce(a[cuda.laneid], larger)

    assert run(kernel).tolist() == [31] * 32


@launches
def test_a_device_function_is_an_operator_of_an_algorithm():
    x = numba.cuda.to_device(np.arange(5, dtype=np.int32))
    assert algorithms.transform(twice, x).copy_to_host().tolist() == [0, 2, 4, 6, 8]


@launches
def test_an_operator_may_use_its_intrinsics_and_types():
    x, popc = numba.cuda.to_device(np.array([3, 263, 7], np.int32)), cuda.popc
    bits = algorithms.transform(lambda v: twice(popc(types.u8(v))) + cuda.clz(v) // 32, x)
    assert bits.copy_to_host().tolist() == [4, 6, 6]
    assert algorithms.reduce(x, larger).copy_to_host() == 263


def test_an_operators_key_follows_what_it_captures():
    def scaling(factor):
        return cuda.jit(device=True)(lambda x: types.float32(cuda.popc(x)) * factor)

    first, same, other = (freeze(scaling(factor)) for factor in (2, 2, 3))
    assert first.key == same.key != other.key
    assert first.is_portable


def test_an_operator_that_only_it_can_compile_is_refused():
    ptx = cuda.inline_ptx
    with pytest.raises(TypeError, match="only numba-cuda-mlir can compile `inline_ptx`"):
        freeze(lambda x: ptx("exit;"))
    with nas.emulate(), pytest.raises(TypeError, match=r"can compile `\S+.cuda.inline_ptx`"):
        algorithms.transform(lambda x: cuda.inline_ptx("exit;"), numba.cuda.device_array(1))


# What only that compiler has


@pytest.mark.parametrize(
    ("kernel", "what"),
    [
        (lambda a: cuda.inline_ptx("exit;"), "`numba_cuda_mlir.cuda.inline_ptx`"),
        (lambda a: cuda.vector.load(a, 0, 4), "`numba_cuda_mlir.cuda.vector.load`"),
        (lambda a: cuda.intrin.breakpoint(), "`numba_cuda_mlir.cuda.intrin`"),
        (lambda a: cuda.experimental.consteval(1), "`numba_cuda_mlir.cuda.experimental`"),
        (lambda a: cuda.half2(1, 2), "the type float16x2"),
        (lambda a: cuda.local.array(1, types.f8E5M2), "the type f8E5M2"),
    ],
    ids=["inline_ptx", "vector", "intrin", "experimental", "half2", "fp8"],
)
def test_an_intrinsic_that_only_it_has_is_refused(kernel, what):
    assert_refused(kernel, what, inspect.getsource(kernel).strip())


def test_a_refusal_in_a_callee_gives_the_callees_line():
    @cuda.jit(device=True, inline="never")
    def callee():
        cuda.inline_ptx("exit;")

    assert_refused(lambda a: callee(), "`numba_cuda_mlir.cuda.inline_ptx`", '"exit;"')


def test_a_callees_option_is_refused_at_the_call():
    callee = cuda.jit(device=True, abi="c")(twice.py_func)
    assert_refused(lambda a: callee(1), "`twice` with the option abi='c'", "callee(1)")


def test_a_branch_that_a_constant_rules_out_is_not_refused():
    use_ptx = False

    def kernel(a):
        if use_ptx:
            cuda.inline_ptx("exit;")

    nas.compile(kernel, FLOATS)


def test_a_shared_array_of_a_size_known_only_at_run_time_is_refused():
    def kernel(a):
        a[0] = cuda.shared.array(a.size, types.float32)[0]

    with pytest.raises(TypingError, match=r"(?s)constant.*cuda.shared.array\(a.size"):
        nas.compile(kernel, FLOATS)


def test_its_extensions_are_refused():
    def helper(x):
        return x

    extending.overload(helper, typing_registry=extending.typing_registry)(lambda x: lambda x: -x)
    intrinsic = extending.intrinsic(lambda context: None)
    external = cuda.declare_device("external", "void()")
    assert_refused(lambda a: helper(1), "`helper`, which has its @overload", "helper(1)")
    assert_refused(lambda a: intrinsic(), "`intrinsic`, which is its Intrinsic", "intrinsic()")
    assert_refused(lambda a: external(), "`external`, which is its ExternFunction", "external()")
    with pytest.raises(TypeError, match="`helper`, which has its @overload: give it one from"):
        freeze(helper)

    overload(helper)(lambda x: lambda x: -x)
    nas.compile(lambda a: a.fill(helper(1)), FLOATS)


@launches
def test_its_types_are_the_algorithms_dtypes():
    assert algorithms.make_fill(types.float32)(np.zeros(2, "f4"), 3).tolist() == [3, 3]


@pytest.mark.gpu
def test_its_device_arrays_and_streams_are_taken():
    @nas.jit
    def double(a):
        a[cuda.threadIdx.x] *= 2

    a, stream = cuda.to_device(np.ones(32, np.float32)), cuda.stream()
    for _ in range(4):
        double[1, 32, stream](a)
    stream.synchronize()
    assert a.copy_to_host().tolist() == [16] * 32
