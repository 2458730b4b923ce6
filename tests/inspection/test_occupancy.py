"""Occupancy, against the toolkit's calculator and against the driver."""

import ctypes
import itertools
import subprocess

import numpy as np
import pytest
from cuda.bindings import driver
from cuda.pathfinder import find_nvidia_header_directory
from numba import cuda, float32

import numba_addrspace as nas
from numba_addrspace._numba.dispatcher import compiled_kernels
from numba_addrspace._numba.library import entry_of
from numba_addrspace.compiler import target
from numba_addrspace.compiler.dispatch.typed_kernel import TypedKernel
from numba_addrspace.runtime.backend.driver_calls import checked
from numba_addrspace.types.hardware import most_registers, multiprocessor
from numba_addrspace.types.occupancy import occupancy
from tests.corpus import CASES
from tests.support import tool
from tests.tiers import covering

HOPPER = (9, 0)
BLOCKS = 1, 32, 33, 64, 96, 100, 128, 192, 256, 384, 640, 672, 1000, 1024

CALCULATOR = """
#include <cuda_occupancy.h>
extern "C" int blocks(int major, int minor, int warps, int room, int registers, int fixed,
                      int threads, int dynamic) {
    cudaOccDeviceProp gpu;
    gpu.computeMajor = major, gpu.computeMinor = minor, gpu.numSms = 1, gpu.warpSize = 32;
    gpu.maxThreadsPerBlock = 1024, gpu.maxThreadsPerMultiprocessor = 32 * warps;
    gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536;
    gpu.sharedMemPerBlock = 48 * 1024, gpu.sharedMemPerMultiprocessor = room;
    gpu.reservedSharedMemPerBlock = major >= 8 ? 1024 : 0;
    gpu.sharedMemPerBlockOptin = room - gpu.reservedSharedMemPerBlock;
    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = 1024, kernel.numRegs = registers, kernel.sharedSizeBytes = fixed;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    kernel.maxDynamicSharedSizeBytes = gpu.sharedMemPerBlockOptin - fixed;
    cudaOccDeviceState state;
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, threads, dynamic))
        return -1;
    return result.activeBlocksPerMultiprocessor;
}
"""


@pytest.fixture(scope="module")
def calculator(tmp_path_factory):
    headers = find_nvidia_header_directory("cudart") or pytest.skip("needs the CUDA headers")
    library = tmp_path_factory.mktemp("occupancy") / "calculator.so"
    command = [tool("g++"), "-shared", "-fPIC", "-I", headers, "-o", library, "-x", "c++", "-"]
    subprocess.run(command, input=CALCULATOR, text=True, check=True)
    return ctypes.CDLL(str(library)).blocks


@pytest.mark.parametrize("cc", target.architectures(), ids=str)
def test_the_toolkits_calculator_agrees(cc, calculator):
    room = multiprocessor(cc)
    if calculator(*cc, room.warps, room.shared_bytes, 32, 0, 32, 0) < 0:
        pytest.skip("the headers are older than the compiler")
    registers = 0, 1, 24, 32, 33, 40, 41, 64, 65, 72, 96, 97, 128, 129, 168, 169, 255
    dynamic = 0, 1, 3000, 6272, 6273, 50_000, room.block_shared_bytes, room.block_shared_bytes + 1
    for launch in itertools.product(registers, (0, 4, 4224, 49152), BLOCKS, dynamic):
        expected = calculator(*cc, room.warps, room.shared_bytes, *launch)
        assert occupancy(cc, *launch).blocks == expected, launch


@pytest.mark.parametrize(
    ("registers", "shared_bytes", "threads", "expected"),
    [
        (32, 0, 256, (8, 64, 1.0, "warps")),
        (32, 0, 32, (32, 32, 0.5, "blocks")),
        (128, 0, 256, (2, 16, 0.25, "registers")),
        (32, 48 * 1024, 128, (4, 16, 0.25, "shared")),
        (65, 0, 1024, (0, 0, 0.0, "registers")),
    ],
)
def test_it_names_the_limit(registers, shared_bytes, threads, expected):
    assert occupancy(HOPPER, registers, shared_bytes, threads) == expected


@pytest.mark.parametrize("threads", BLOCKS)
def test_a_block_fits_with_the_most_registers_and_no_more(threads):
    most = most_registers(threads)
    assert occupancy(HOPPER, most, 0, threads).blocks
    assert most == 255 or not occupancy(HOPPER, most + 1, 0, threads).blocks


def staged(a):
    fixed, rest = cuda.shared.array(4096, float32), nas.shared.dynamic(8192, float32)
    i = cuda.threadIdx.x
    fixed[i], rest[i] = a[i], a[i + 1]
    cuda.syncthreads()
    a[i] = fixed[i ^ 1] + rest[i ^ 1]


@pytest.fixture(scope="module")
def report():
    return nas.compile(staged, "void(float32[::1])", cc=HOPPER).report()


def test_a_report_counts_the_shared_memory_that_a_launch_would_get(report):
    assert report.occupancy(128) == report.occupancy(128, 32768) == (4, 16, 0.25, "shared")
    assert report.occupancy((16, 8)) == report.occupancy(np.int32(128))
    assert report.occupancy(128, shared_bytes=90_000).blocks == 2
    assert report.occupancy(128, shared_bytes=220_000) == (0, 0, 0.0, "shared")


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ((0,), ValueError, "threads must be at least 1, not 0"),
        ((1025,), ValueError, "at most 1024 threads, not 1025"),
        (((64, 32),), ValueError, r"at most 1024 threads, not \(64, 32\)"),
        (((),), ValueError, "1 to 3 dimensions"),
        ((128.0,), TypeError, "threads must be an integer, not 128.0"),
        ((True,), TypeError, "threads must be an integer, not True"),
        ((128, -1), ValueError, "shared_bytes must be at least 0, not -1"),
        ((128, "1"), TypeError, "shared_bytes must be an integer, not '1'"),
    ],
)
def test_a_report_refuses_what_is_no_launch(report, args, error, message):
    with pytest.raises(error, match=message):
        report.occupancy(*args)


def as_the_driver_loads(kernel):
    """Return the code that last ran, opted in to all shared memory, and how much that leaves."""
    (compiled,) = compiled_kernels(kernel).values()
    library = (compiled.last_run() if isinstance(compiled, TypedKernel) else compiled).library
    loaded = checked(
        driver.cuLibraryLoadData(bytes(library.get_cubin().code), [], [], 0, [], [], 0)
    )
    handle = checked(driver.cuLibraryGetKernel(loaded, entry_of(library).encode()))
    function, names = checked(driver.cuKernelGetFunction(handle)), driver.CUfunction_attribute
    static = checked(driver.cuFuncGetAttribute(names.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function))
    spare = cuda.get_current_device().MAX_SHARED_MEMORY_PER_BLOCK_OPTIN - static
    most_dynamic = names.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    checked(driver.cuFuncSetAttribute(function, most_dynamic, spare))
    return function, spare


@covering(most=5)
@pytest.mark.gpu
@pytest.mark.parametrize("jit", [cuda.jit, nas.jit], ids=["stock", "typed"])
@pytest.mark.parametrize("name", CASES)
def test_the_driver_agrees_on_the_corpus(name, jit):
    kernel = CASES[name]().check(jit)
    report, (function, spare) = nas.report(kernel), as_the_driver_loads(kernel)
    for launch in itertools.product(BLOCKS, (0, 1, 6273, 12_000, spare // 2, spare)):
        expected = checked(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, *launch))
        assert report.occupancy(*launch).blocks == expected, launch
