"""Code that was compiled for an operator goes when the operator does."""

import gc

import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.algorithms._plan import operators, plans
from numba_addrspace.runtime.cache import disk, recipes
from numba_addrspace.runtime.cache.recent import Recent
from tests.support import build, instructions
from tests.tiers import full

X = np.arange(100)
CALLS = {"reduce": algorithms.reduce, "scan": algorithms.inclusive_scan}


def compiled_functions():
    """Count those that are left once all that is dead has been swept and collected."""
    for _ in range(2):
        while gc.collect():
            pass
        nas.compile(lambda: None, (), cc=(9, 0))
    while gc.collect():
        pass
    return sum(type(each).__name__ == "CUDACompileResult" for each in gc.get_objects())


@full
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_an_evicted_kernel_leaves_no_code_behind(call, monkeypatch, tmp_path):
    monkeypatch.setenv(disk.VARIABLE, str(tmp_path))
    monkeypatch.setattr(recipes, "_kernels", Recent(0))
    monkeypatch.setattr(plans, "_plans", Recent(0))
    counts = []
    for n in range(100, 103):
        with nas.emulate():
            call(X, eval(f"lambda a, b: a + b + {n}"))  # one that is captured would be passed
        for recent in operators._compiled, operators._applying, operators._taking_elements:
            recent.cache_clear()
        counts.append(compiled_functions())
    assert counts[2] <= counts[1]


def test_code_for_an_operator_that_lives_is_kept():
    apply = cuda.jit(lambda op, x: op(x), device=True)
    double = cuda.jit(lambda x: 2 * x, device=True)

    def code_with(op):
        def kernel(a):
            a[0] = apply(op, a[0])

        return instructions(build(kernel, (np.ones(1),)))

    before = code_with(double)
    code_with(cuda.jit(lambda x: x + 1, device=True))
    compiled_functions()
    assert [op.dispatcher for op, _ in apply.overloads] == [double]
    assert code_with(double) == before
