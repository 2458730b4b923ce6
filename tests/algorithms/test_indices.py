"""The algorithms' own indices get no masks, so none may have the form that libNVVM gets wrong."""

import operator
import re

import llvmlite.binding as llvm
import pytest

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.emulator import jit
from numba_addrspace.runtime.stored import kernels_in
from tests.algorithms.test_select import is_negative
from tests.lowering.link.test_index_masks import in_shared
from tests.tiers import full

STEP = re.compile(
    r"(%[\w.]+) = (add|or|sub|mul|shl|sext|zext|trunc)(?: [a-z]+)* i\d+ ([^,\s]+)(?:, (\S+))?"
)


def optimised(kernel):
    module = jit.parse(*kernel.listing.modules)
    machine = llvm.Target.from_default_triple().create_target_machine()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return [str(function) for function in module.functions]


def factor(name, steps):
    """Return what one variable is multiplied by, where the rest of a value is constant."""
    operation, left, right = steps.get(name, (None, "", ""))
    if operation == "sub" and not left.startswith("%"):
        return -factor(right, steps)
    if operation is None or right.startswith("%"):
        return 1
    scale = int(right) if operation == "mul" else 1 << int(right) if operation == "shl" else 1
    return scale * factor(left, steps)


def faulty_indices(stored):
    for kernel in dict.fromkeys(kernels_in(stored)):
        for text in optimised(kernel):
            steps = {name: tuple(rest) for name, *rest in STEP.findall(text)}
            for address in re.findall(r"getelementptr .*", text):
                indices = re.findall(r"i\d+ (%[\w.]+)", address)
                yield from (address for index in indices if factor(index, steps) < -1)


def test_the_form_is_found():
    code = nas.compile(in_shared, "void(i4[:, ::1], i4[::1])", int32=True, wraparound=False)
    with nas.emulate():
        assert list(faulty_indices(nas.deserialize(nas.serialize(code))))


# Where other tests run the same plan, it comes from the disk cache.
PLANS = {
    "radix_sort": lambda: algorithms.make_radix_sort("f2", "i4", descending=True),
    "segmented_sort": lambda: algorithms.make_segmented_sort("f2", "i4"),
    "three_way_partition": lambda: algorithms.make_three_way_partition("i4", is_negative, abs),
    "unique_by_key": lambda: algorithms.make_unique_by_key("i4", "i4"),
    "scan": lambda: algorithms.make_inclusive_scan("i4"),
    "reduce": lambda: algorithms.make_reduce("u4"),
    "segmented_reduce": lambda: algorithms.make_segmented_reduce("u8", min),
    "histogram": lambda: algorithms.make_histogram_even("i4", 256, (0, 256)),
    "search": lambda: algorithms.make_lower_bound("i4"),
    "transform": lambda: algorithms.make_transform(operator.add, "i1", "i1"),
    "copy": lambda: algorithms.make_copy("f4"),
    "argmin": lambda: algorithms.make_argmin("f4", axis=0),
    "scan_along": lambda: algorithms.make_exclusive_scan("i4", axis=0),
    "reduce_by_key": lambda: algorithms.make_reduce_by_key("i4", "i4"),
    "run_length_encode": lambda: algorithms.make_run_length_encode("f4"),
    "argsort": lambda: algorithms.make_argsort("f2"),
    "top_k": lambda: algorithms.make_top_k("f4", 10),
    "matmul": lambda: algorithms.make_matmul("f4"),
}


@full
@pytest.mark.parametrize("name", PLANS)
def test_no_algorithm_has_it(name):
    with nas.emulate():
        assert not list(faulty_indices(PLANS[name]()))
