"""Shared memory past 48 KiB."""

import numpy as np
import pytest
from numba import cuda, float32, float64, uint8

import numba_addrspace as nas
from numba_addrspace.lowering.link import relocation
from numba_addrspace.types.hardware import limit
from tests.support import BUILDS, build, python, shared_bytes
from tests.tiers import covering, full

KIB_48 = 48 * 1024


@pytest.fixture
def most(backend):
    device = cuda.get_current_device()
    by_table = limit(nas.SHARED, device.compute_capability)
    assert backend == "emulator" or by_table == device.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
    return by_table


@cuda.jit(device=True)
def exercise(memory, out):
    nas.block.fill(memory, 1)
    if cuda.threadIdx.x == 0:
        out[0] = memory[len(memory) - 1] * len(memory)


def with_static(nbytes):
    def kernel(out):
        exercise(nas.shared.array(nbytes, uint8, 16), out)

    return kernel


def test_static_memory_up_to_the_limit(most):
    for nbytes in [KIB_48, KIB_48 + 1, most]:
        nas.jit(with_static(nbytes))[2, 128](out := np.zeros(1))
        assert out[0] == nbytes
    with pytest.raises(nas.AddressSpaceError, match=f"{most + 1} bytes, and the limit .* {most}"):
        nas.jit(with_static(most + 1))[2, 128](out)


@pytest.mark.parametrize("static", [0, 1024])
def test_dynamic_memory_up_to_the_limit(most, static):
    @nas.jit
    def kernel(out):
        if static:
            exercise(cuda.shared.array(max(static, 1), uint8), out)
        exercise(cuda.shared.array(0, uint8, 16), out)

    for nbytes in [KIB_48, KIB_48 + 1, most, 2048]:
        kernel[1, 128, 0, nbytes - static](out := np.zeros(1))
        assert out[0] == nbytes - static
    with pytest.raises(ValueError, match=f"wants {most + 1} bytes of shared .* is {most}"):
        kernel[2, 128, 0, most + 1 - static](out)


@cuda.jit(device=True)
def middling():
    return (cuda.shared.array(5000, float32),)


def three_sizes(out):
    small, large = cuda.shared.array(10, uint8), cuda.shared.array((100, 50), float64, 128)
    dynamic = cuda.shared.array(0, uint8)
    nas.block.fill(small, 1)
    nas.block.fill(middling()[0], 2)
    nas.block.fill(large, 3)
    nas.block.fill(dynamic, 4)
    out[0], out[1], out[2], out[3] = small.sum(), middling()[0].sum(), large.sum(), dynamic.sum()


@covering(most=1)
@pytest.mark.parametrize("options", BUILDS.values(), ids=BUILDS)
def test_before_sm_90_the_largest_static_arrays_become_dynamic(options):
    code = build(three_sizes, (np.zeros(4),), cc=(8, 0), **options)
    assert 20_010 <= shared_bytes(code) <= 20_096
    assert code._kernel.needs.moved_bytes == 40_064
    assert code.report().shared_bytes == shared_bytes(code) + 40_064


def test_padding_counts_towards_the_48_kib():
    def kernel(out):
        exercise(cuda.shared.array(16, uint8), out)
        exercise(cuda.shared.array(24_560, uint8, 1024), out)
        exercise(cuda.shared.array(24_568, uint8, 1024), out)

    assert build(kernel, (np.zeros(1),), cc=(8, 0)).cubin


@pytest.mark.parametrize("options", BUILDS.values(), ids=BUILDS)
def test_arrays_do_not_move_to_where_linked_code_has_its_own(options):
    def linking(declaration):
        text = (
            f'extern "C" __device__ int f(int *r, int i) {{ {declaration}; return *r = s[i], 0; }}'
        )
        linked = cuda.declare_device("f", "int32(int32)", link=cuda.CUSource(text))

        def kernel(out):
            exercise(cuda.shared.array(60_000, uint8), out)
            out[0] += linked(cuda.threadIdx.x)

        return build(kernel, (np.zeros(1),), cc=(8, 0), **options)

    assert linking("__shared__ int s[9]")._kernel.needs.moved_bytes
    with pytest.raises(nas.AddressSpaceError, match="where linked code may have its `extern"):
        linking("extern __shared__ int s[]")


@pytest.mark.gpu
@pytest.mark.parametrize("options", BUILDS.values(), ids=BUILDS)
def test_arrays_that_have_moved_stay_apart(options, monkeypatch):
    monkeypatch.setattr(relocation, "NATIVE_SINCE", (99, 0))
    kernel = nas.jit(three_sizes, **options)
    for dynamic in [0, 7]:
        kernel[3, 64, 0, dynamic](out := np.zeros(4))
        assert out.tolist() == [10, 10_000, 15_000, 4 * dynamic]
    assert kernel.overloads[kernel.signatures[0]].needs.moved_bytes == 40_064


CACHED = """
import contextlib, numpy as np, numba_addrspace as nas
from numba import cuda, float64

@nas.jit((nas.CUDAArray(float64, 1, "C", shape=(1,)),), cache=True)
def kernel(out):
    tile = nas.shared.dynamic(8000, float64)
    tile[7999] = 5
    out[0] = tile[7999]

with contextlib.nullcontext() if cuda.is_available() else nas.emulate():
    kernel[1, 1](out := np.zeros(1))
    print(out[0], sum(kernel.stats.cache_hits.values()))
    kernel[1, 1](np.zeros(2))
"""


@full
def test_a_kernel_from_the_disk_cache_knows_its_needs(tmp_path):
    (script := tmp_path / "cached.py").write_text(CACHED)
    for hits in range(2):
        result = python(script)
        assert result.stdout == f"5.0 {hits}\n", result.stderr
        assert "promises that `out` has the shape (1,)" in result.stderr
