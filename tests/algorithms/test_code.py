"""The machine code of the algorithms, which are all compiled with `strict=True`."""

import dataclasses
import operator
import re

import pytest

from numba_addrspace import algorithms
from numba_addrspace.runtime.kernels import Kernel
from tests.algorithms.support import DTYPES
from tests.algorithms.test_compaction import is_negative
from tests.support import ROOT, accesses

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
}
ARCHITECTURES = [(7, 5), (8, 0), (10, 0)]


def kernels_of(plan):
    values = (getattr(plan, field.name) for field in dataclasses.fields(plan))
    return list(dict.fromkeys(value for value in values if isinstance(value, Kernel)))


@pytest.mark.parametrize("name", ["reduce", "exclusive_scan", "transform"])
def test_whole_tiles_move_in_vectors_and_stay_in_registers(name):
    code = kernels_of(MAKERS[name]("f4", cc=(9, 0)))[0].compile()
    assert "LDG.128" in accesses(code)
    assert not {"LDL", "STL", "LD", "ST"} & {access.partition(".")[0] for access in accesses(code)}
    assert "BRA.DIV" not in code.sass  # which is a shuffle that lanes may reach apart


# Each algorithm takes another dtype and architecture. All pairs would take an hour.
@pytest.mark.parametrize(("n", "name"), list(enumerate(MAKERS)))
def test_a_plan_is_made_for_another_gpu(n, name):
    cc = ARCHITECTURES[n % len(ARCHITECTURES)]
    kernels = kernels_of(MAKERS[name](DTYPES[(5 * n + 9) % len(DTYPES)], cc=cc))
    assert {(kernel.binary.cc, kernel.binary.cubin[:4]) for kernel in kernels} == {(cc, b"\x7fELF")}


def test_the_algorithms_use_only_the_public_api_in_kernels():
    for path in (ROOT / "numba_addrspace" / "algorithms").glob("*.py"):
        assert not re.search(r"llvmlite|intrinsic|\.lowering|addrspace\.device", path.read_text())
