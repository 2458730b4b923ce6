"""Which variant a launch runs, how few there are, and where they can be seen."""

import concurrent.futures
import contextlib
import pickle
import threading
from unittest import mock

import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from numba_addrspace.runtime.launch.variant_guards import VariantGuards
from numba_addrspace.types.hardware import most_registers
from tests.optimiser.support import ptx
from tests.runtime.test_loaded import reloaded
from tests.support import launches


def scale(out, x, factor):
    for i in range(cuda.grid(1), len(out), cuda.gridsize(1)):
        out[i] = factor * x[i]


def launch(kernel, size=8, factor=3, shape=(1, 8), start=0, in_place=False):
    """Return the number of the variant that ran, or 0 for the general code."""
    values = np.arange(start + size)
    x = cuda.to_device(values)[start:] if start else cuda.to_device(values)
    kernel[shape](out := x if in_place else cuda.device_array(size, int), x, factor)
    assert out.copy_to_host().tolist() == (int(factor) * values[start:]).tolist()
    compiled = next(iter(getattr(kernel, "overloads", {}).values()), None)
    return compiled and compiled.needs.variants.latest[0]


@launches
def test_a_variant_prints_its_facts_and_why_others_were_dropped():
    kernel = nas.jit(scale)
    assert kernel.variants == []
    launch(kernel), launch(kernel, factor=4, start=1)
    first, second = (str(variant).splitlines() for variant in kernel.variants)
    assert first[0].startswith("variant 1 of scale(array(int64, 1d, C), ")
    assert {"  out.shape[0] == 8", "  factor == 3", "  blockDim.x == 8"} <= {*first}
    assert {"  x is aligned to 16 bytes", "  out is apart from all other arrays"} <= {*first}
    assert {
        "  out.shape[0] == 8",
        "  0 <= factor <= 32768",
        "  x is aligned to 8 bytes",
        "  dropped that factor == 3: a launch had factor == 4",
    } <= {*second}
    assert (first[0].endswith("int64):"), second[0].endswith(", which ran last:")) == (True, True)
    assert len(kernel.signatures) == len(kernel.overloads) == 1


@launches
@pytest.mark.parametrize("changing", ["size", "factor"])
def test_a_thousand_values_take_few_variants_and_no_python(changing, in_python):
    kernel = nas.jit(scale)
    out, x = cuda.device_array(1000, int), cuda.to_device(np.arange(1000))
    for n in range(1, 1001):
        size, factor = (n, 5) if changing == "size" else (1000, n**3)
        kernel[1 + size // 600, 1](out[:size], x, factor)
    assert out.copy_to_host().tolist() == [factor * n for n in range(1000)]
    assert len(kernel.variants) <= 3
    assert len(in_python) <= 5


ODD = [{"size": 9}, {"factor": -1}, {"shape": (3, 5)}, {"start": 1}, {"in_place": True}]
ODD += [{"factor": 2**50}, {"size": 0}, {"shape": ((2, 1, 1), (4, 1, 1))}]


@launches
def test_a_launch_takes_the_first_variant_that_fits_whatever_came_before(in_python):
    kernel = nas.jit(scale)
    first = [launch(kernel, **each) for each in [{}, *ODD]]
    assert first == [1, 2, 3, 4, 4, 0, 0, 2, 4]
    for order in 1, -1, 1:
        del in_python[:]
        assert [launch(kernel, **each) for each in [{}, *ODD][::order]] == first[::order]
    assert (in_python, len(kernel.variants)) == ([], 4)


@launches
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint32, np.bool_])
def test_a_binder_reads_a_narrow_scalar_as_python_does(dtype, in_python):
    kernel, values = nas.jit(scale), np.array([1, 0, -1, 127, -128, -(2**31)]).astype(dtype)
    first = [launch(kernel, factor=value) for value in values]
    for _ in range(2):
        del in_python[:]
        assert [launch(kernel, factor=value) for value in values] == first
    assert in_python == []


@launches
def test_reversed_views_overlap_by_their_lowest_address():
    kernel, expected = nas.jit("void(i8[:], i8[:], i8)")(scale), np.arange(16)
    a = cuda.to_device(expected)
    for out, x in [(np.s_[7:3:-1], np.s_[11:7:-1])] * 3 + [(np.s_[7:3:-1], np.s_[8:4:-1])]:
        views = [
            cuda.devicearray.DeviceNDArray((4,), (-8,), a.dtype, gpu_data=a[s.start :].gpu_data)
            for s in (out, x)
        ]
        kernel[1, 1](*views, 2)
        for i in range(4):
            expected[out][i] = 2 * expected[x][i]
        assert a.copy_to_host().tolist() == expected.tolist()
    assert "a launch had out overlapping x" in str(kernel.variants[-1])


@launches
def test_the_whole_size_of_a_block_is_a_fact_though_one_axis_is_read():
    kernel = nas.jit(scale)
    assert [launch(kernel, shape=(1, block)) for block in (8, (8, 2), 8)] == [1, 2, 1]


@pytest.mark.parametrize(("threads", "registers"), [(32, 255), (288, 168), (512, 128), (1024, 64)])
def test_a_larger_block_leaves_a_thread_fewer_registers(threads, registers):
    assert most_registers(threads) == registers


@launches
def test_a_binder_tests_every_bit_of_an_alignment():
    kernel, memory = nas.jit(scale), cuda.to_device(np.arange(32, dtype=np.uint8))
    for start in 0, 0, 0, 8, 8, 4, 4, 1, 16:
        kernel[1, 1](out := cuda.device_array(8, np.uint8), memory[start : start + 8], 1)
        assert out.copy_to_host().tolist() == list(range(start, start + 8))
        ran = next(each for each in kernel.variants if "ran last" in str(each))
        assert ran.number == {0: 1, 8: 2, 4: 3, 1: 4, 16: 1}[start]


@launches
def test_forall_and_brackets_share_their_variants():
    kernel, x = nas.jit(scale), cuda.to_device(np.arange(8))
    kernel.forall(8, 8)(cuda.device_array(8, int), x, 3)
    assert (kernel.signatures, len(kernel.variants)) == ([], 1)
    assert launch(kernel) == 1
    kernel.forall(8, 8)(x, x, 3)
    assert (len(kernel.variants), "ld.global.nc" in ptx(kernel)) == (2, False)
    kernel.recompile()
    assert kernel.variants == []
    launch(kernel), kernel.forall(8, 8)(x, x, 3)
    assert len(kernel.variants) == 2


@launches
def test_a_variant_that_fails_to_compile_leaves_the_launch_to_the_general_code():
    kernel = nas.jit(scale)
    broken = mock.patch(
        "numba_addrspace.optimiser.passes.raise_alignments", side_effect=KeyError(7)
    )
    with broken, pytest.warns(nas.AddressSpaceWarning, match="runs the general code.*KeyError: 7"):
        launch(kernel)
    assert "it runs the general code, since" in str(kernel.variants)


def test_the_emulator_checks_a_variants_facts():
    kernel = nas.jit(scale)
    with nas.emulate(), mock.patch.object(VariantGuards, "require"):
        launch(kernel), launch(kernel)
        with pytest.raises(
            nas.EmulationError, match="launched with factor == 4, against its facts"
        ):
            launch(kernel, factor=4)


@launches
@pytest.mark.parametrize("options", [{"specialize": False}, {"debug": True, "opt": False}])
def test_some_kernels_have_only_the_general_code(options):
    kernel = pickle.loads(pickle.dumps(nas.jit(scale, **options)))
    assert (launch(kernel), kernel.variants) == (0, [])


@launches
def test_an_installed_kernel_has_variants_and_a_plain_one_none(request):
    plain, installed = cuda.jit(scale), cuda.jit(scale)
    plain[1, 1](np.zeros(1), np.zeros(1), 1)
    request.getfixturevalue("installed")
    assert (launch(installed), len(installed.variants), plain.variants) == (1, 1, [])
    nas.install(specialize=False)
    assert (launch(general := cuda.jit(scale)), general.variants) == (0, [])


@launches
def test_inspection_shows_what_last_ran_and_a_blob_holds_the_general_code():
    kernel = nas.jit(scale)
    for in_place in False, True, False, False, True, True, False:
        launch(kernel, in_place=in_place)
        assert ("ld.global.nc" in ptx(kernel)) == (not in_place)
        assert ("invariant.load" in str(kernel.inspect_llvm())) == (not in_place)
    load = next(access for access in nas.report(kernel).accesses if access.op == "load")
    assert (load.instruction, load.line) == ("LDG.E.64.CONSTANT", scale.__code__.co_firstlineno + 2)
    assert "ld.global.nc" in str(kernel.inspect_lto_ptx())
    launch(reloaded(kernel), size=20, factor=-5, start=1, in_place=True)


@launches
def test_inspect_llvm_shows_the_lowered_functions_before_the_variant():
    twice = cuda.jit(lambda x: 2 * x, device=True)

    @nas.jit
    def kernel(out):
        out[0] = twice(len(out))

    kernel[1, 1](np.zeros(21, int))
    (text,) = kernel.inspect_llvm().values()
    lowered, variant = text.split("; The variant")
    assert (lowered.count("\ndefine "), variant.count("\ndefine ")) == (2, 1)
    assert "store i64 42" in variant


@pytest.mark.gpu
def test_the_memory_sizes_are_enough_for_the_general_code_too():
    @nas.jit
    def kernel(out, n):
        table = cuda.local.array(100, np.int64)
        for k in range(100):
            table[k] = k
        out[0] = table[n]

    kernel[1, 1](np.zeros(1), 3)
    (compiled,) = kernel.overloads.values()
    assert compiled.last_run().local_mem_per_thread == 0
    assert [*kernel.get_local_mem_per_thread().values()] == [800]


@launches
def test_the_disk_cache_keeps_the_variants(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.cuda.core.config.CACHE_DIR", str(tmp_path))
    first, second, third = (nas.jit(scale, cache=True) for _ in range(3))
    assert [launch(first), launch(first, size=9)] == [1, 2]
    with mock.patch("numba_addrspace.runtime.launch.variant_choice._compile") as compiled:
        second.compile(first.signatures[0])
        assert "ld.global.nc" not in ptx(second)
        assert [launch(second), launch(second, size=10)] == [1, 2]
        assert (str(second.variants), compiled.called) == (str(first.variants), False)
    assert launch(second, factor=0) == 3
    assert nas.report(second).accesses
    assert launch(third, factor=1) == 3
    assert sum(third.stats.cache_misses.values()) == 0

    full = mock.patch("numba_addrspace.compiler.kernels.save_again", side_effect=OSError("full"))
    with full, pytest.warns(RuntimeWarning, match="a variant of scale is not cached: full"):
        assert launch(third, in_place=True) == 4


@pytest.mark.parametrize("backend", ["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_threads_compile_each_variant_once(backend):
    kernel, start = nas.jit(scale), threading.Barrier(4)

    def work(n):
        with nas.emulate() if backend == "emulator" else contextlib.nullcontext():
            start.wait()
            for step in range(6):
                launch(kernel, size=8 + n, factor=step)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert 2 <= len({str(each.premises) for each in kernel.variants}) == len(kernel.variants) <= 4


@launches
def test_a_graph_keeps_the_variants_that_it_captured():
    kernel, x = nas.jit(scale), cuda.to_device(np.arange(8))
    outs = [cuda.device_array(size, int) for size in (8, 5)]
    with nas.Context(backend="graph") as context:
        for factor, out in enumerate(outs, 2):
            kernel[1, 8](out, x, factor)
    launch(kernel, in_place=True)
    x.copy_to_device(np.full(8, 10))
    context.replay()
    cuda.synchronize()
    assert [out.copy_to_host().tolist() for out in outs] == [[20] * 8, [30] * 5]


@pytest.mark.gpu
def test_a_variant_can_be_compiled_while_a_library_captures(cupy):
    kernel, x, out = nas.jit(scale), cupy.arange(8), cupy.zeros(8, int)
    kernel[1, 8](out, x, 2)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        kernel[1, 8](out, x, 3)
        stream.end_capture().launch()
        stream.synchronize()
    assert (out.tolist(), len(kernel.variants)) == ((3 * x).tolist(), 2)


COUNTER = """__device__ int calls;
extern "C" __device__ int count(int* result) { *result = ++calls; return 0; }"""
DOUBLER = 'extern "C" __device__ int count(int* result) { *result = 2; return 0; }'


TABLE = """__constant__ int table[2];
extern "C" __device__ int count(int* result) { *result = table[threadIdx.x]; return 0; }"""


@pytest.mark.parametrize(
    ("link", "reason"),
    [
        (cuda.CUSource(COUNTER), "all its launches have to share the variable calls"),
        (cuda.CUSource(TABLE), "all its launches have to share the variable table"),
        (
            cuda.CUSource(DOUBLER, setup_callback=print),
            "the code that it links has Python callbacks",
        ),
    ],
)
def test_a_kernel_whose_module_has_state_gets_no_facts(link, reason):
    counted = cuda.declare_device("count", "int32()", link=link)

    @nas.jit
    def kernel(out):
        out[0] = counted()

    with nas.emulate(), pytest.raises(nas.EmulationError, match="external function"):
        kernel[1, 1](np.zeros(1))
    assert f"no facts, since {reason}" in str(kernel.variants)


@pytest.mark.gpu
@pytest.mark.parametrize(("source", "expected"), [(COUNTER, [1, 4, 9]), (DOUBLER, [2, 4, 6])])
def test_linked_code_keeps_its_state_from_launch_to_launch(source, expected):
    counted = cuda.declare_device("count", "int32()", link=cuda.CUSource(source))

    @nas.jit
    def kernel(out, n):
        out[n - 1] = n * counted()

    out = cuda.device_array(3, int)
    for n in 1, 2, 3:
        kernel[1, 1](out, n)
    assert out.copy_to_host().tolist() == expected
    assert ("have to share the variable calls" in str(kernel.variants)) == (source == COUNTER)


@pytest.mark.gpu
def test_a_variant_that_wants_more_registers_still_fits_the_block():
    @nas.jit
    def correlate(out, a, n):
        t = cuda.threadIdx.x
        for _ in range(out.shape[0]):
            for k in range(n):
                out[0, t] += a[k, t] * out[0, t]

    a, out = cuda.to_device(np.zeros((60, 1024))), cuda.to_device(np.ones((200, 1024)))
    correlate[1, 32](out, a, 60)
    (compiled,) = correlate.overloads.values()
    assert compiled.last_run().max_threads_per_block < compiled.max_threads_per_block == 1024
    roomy = nas.jit(correlate.py_func)
    roomy[1, 1024](out, a, 60)
    assert (out.copy_to_host() == 1).all()
    (registers,) = roomy.get_regs_per_thread().values()
    assert compiled.library.get_cufunc().attrs.regs < registers <= 64
