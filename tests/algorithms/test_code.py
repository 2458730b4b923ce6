"""The machine code of the algorithms, which are all compiled with `strict=True`."""

import itertools
import operator
import re

import numpy as np
import pytest

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._matmul.matmul import _design
from numba_addrspace.compiler import target
from numba_addrspace.inspection import disassemble, memory_instructions
from numba_addrspace.runtime.backend import gpu
from numba_addrspace.runtime.stored import kernels_in
from numba_addrspace.types.hardware import limit
from tests.algorithms.support import DTYPES
from tests.algorithms.test_select import is_negative
from tests.device.tensor.support import mnemonics
from tests.support import accesses, architecture_of, sass_of
from tests.tiers import covering, full

MAKERS = {
    "reduce": algorithms.make_reduce,
    "inclusive_scan": algorithms.make_inclusive_scan,
    "exclusive_scan": algorithms.make_exclusive_scan,
    "segmented_reduce": algorithms.make_segmented_reduce,
    "transform": lambda d, cc: algorithms.make_transform(operator.mul, d, d, cc=cc),
    "histogram": lambda d, cc: algorithms.make_histogram_even(d, 256, (0, 256), cc=cc),
    "select": lambda d, cc: algorithms.make_select(d, is_negative, cc=cc),
    "partition": lambda d, cc: algorithms.make_three_way_partition(d, is_negative, abs, cc=cc),
    "unique": lambda d, cc: algorithms.make_unique_by_key(d, d, cc=cc),
    "copy": algorithms.make_copy,
    "upper_bound": algorithms.make_upper_bound,
    "argmin": algorithms.make_argmin,
    "argmax_along": lambda d, cc: algorithms.make_argmax(d, axis=0, cc=cc),
    "scan_along": lambda d, cc: algorithms.make_inclusive_scan(d, axis=0, cc=cc),
    "reduce_by_key": lambda d, cc: algorithms.make_reduce_by_key("i4", d, cc=cc),
    "run_length_encode": algorithms.make_run_length_encode,
    "dot": lambda d, cc: algorithms.make_reduce(algorithms.mapped(operator.mul, d, d), cc=cc),
    "masked": lambda d, cc: algorithms.make_select((d, "i8", "f4"), cc=cc),
    "argsort": algorithms.make_argsort,
    "top_k": lambda d, cc: algorithms.make_top_k(d, 10, cc=cc),
}
ARCHITECTURES = [(7, 5), (8, 0), (10, 0)]


def kernels_of(plan):
    return list(dict.fromkeys(kernels_in(plan)))


def opcodes_of(kernel):
    return [access.opcode for access in memory_instructions(disassemble(kernel.binary.cubin))]


@covering(most=1)
@pytest.mark.parametrize("name", ["reduce", "exclusive_scan", "transform", "dot", "argmin"])
def test_whole_tiles_move_in_vectors_and_stay_in_registers(name):
    code = kernels_of(MAKERS[name]("f4", cc=(9, 0)))[0].binary
    assert "LDG.128" in accesses(code)
    assert not {"LDL", "STL", "LD", "ST"} & {access.partition(".")[0] for access in accesses(code)}
    assert "BRA.DIV" not in sass_of(code)  # which is a shuffle that lanes may reach apart


@full
@pytest.mark.parametrize(
    ("name", "dtypes"),
    [("radix_sort", ["f4", "u2"]), ("merge_sort", ["u4"]), ("segmented_sort", ["u1", "u1"])],
)
def test_a_sort_has_no_generic_access_and_no_spill(name, dtypes):
    kernels = kernels_of(getattr(algorithms, f"make_{name}")(*dtypes, cc=(9, 0)))
    found = {opcode.partition(".")[0] for kernel in kernels for opcode in opcodes_of(kernel)}
    assert {"LDS", "STS", "STG"} <= found
    assert not {"LDL", "STL", "LD", "ST", "ATOM"} & found


@full
def test_a_product_copies_asynchronously_and_reads_only_vectors():
    plan = algorithms.make_matmul("f4", cc=(9, 0))
    large, *others = (set(opcodes_of(each.kernel)) for each in plan._by_fma)
    assert "LDL" not in large  # a small tile may spill a register, with some toolkits
    assert {"LDG.E.128", "STG.E.128"} <= set(opcodes_of(plan._partial_sums.kernel))
    for found in large, *others:
        assert {"LDGSTS.E.BYPASS.128", "LDGSTS.E", "STG.E.128"} <= found
        assert {opcode for opcode in found if re.match(r"LD[SG]?\b", opcode)} == {"LDS.128"}


@covering(most=1)
@pytest.mark.parametrize(
    ("cc", "dtype", "wanted"),
    [
        ((8, 6), "bfloat16", "HMMA LDSM LDGSTS"),
        ((8, 0), "f8", "DMMA LDGSTS"),
        ((9, 0), "f2", "HGMMA UTMALDG UTMASTG STSM"),
        ((9, 0), "f8", "DMMA UTMALDG"),
        ((12, 0), "f2", "HMMA LDSM LDGSTS"),
    ],
)
def test_a_product_is_on_the_tensor_cores_and_spills_nothing(cc, dtype, wanted):
    if cc not in target.architectures():
        pytest.skip("the toolkit is too old")
    for n, tiled in enumerate(_design(cc, np.dtype(dtype))._tiled):
        found = mnemonics(tiled.kernels[n].binary).keys()
        assert found >= {*wanted.split()}
        assert found.isdisjoint({"DFMA", "LDL", "LD", "ST"})


@pytest.mark.parametrize("cc", [(7, 5), (8, 0), (8, 6), (9, 0), (12, 0)])
def test_tiles_fit_in_shared_memory(cc):
    room = limit(nas.SHARED, cc)
    for key, value in itertools.product(DTYPES, repeat=2):
        tile = tuning.radix_sort(cc, key, value)
        assert tile.per_block * max(key.itemsize, value.itemsize) + (tile.warps + 4) * 1024 <= room
        shape = tuning.merging(cc, [key, value], False, True)
        assert shape.per_run * (key.itemsize + value.itemsize + 1) + 8 * shape.run_threads <= room
        assert min(shape) >= 1
    for dtype in DTYPES[-2:]:
        for shape, _ in tuning.products(cc, dtype):
            assert shape.stages * shape.depth * (sum(shape.tile) * dtype.itemsize + 32) <= room


@full
def test_before_sm_90_a_launch_makes_room_for_a_large_tile():
    kernel = kernels_of(algorithms.make_radix_sort("u2", "u8", cc=(8, 0)))[-1]
    shared_bytes, *_ = gpu._rest_of_configuration(kernel, 0, 0)
    tile = tuning.radix_sort((8, 0), np.dtype("u2"), np.dtype("u8"))
    assert shared_bytes == 8 * tile.per_block > 48 << 10


# Each algorithm takes another dtype and architecture. All pairs would take an hour.
@covering(most=1)
@pytest.mark.parametrize(("n", "name"), list(enumerate(MAKERS)))
def test_a_plan_is_made_for_another_gpu(n, name):
    cc = ARCHITECTURES[n % len(ARCHITECTURES)]
    kernels = kernels_of(MAKERS[name](DTYPES[(5 * n + 9) % len(DTYPES)], cc=cc))
    assert {(kernel.cc, architecture_of(kernel.binary.cubin)) for kernel in kernels} == {(cc, cc)}
