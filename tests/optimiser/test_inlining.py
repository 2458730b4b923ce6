"""What goes through the optimiser, and what passes it by."""

import re

import numpy as np
from numba import cuda

import numba_addrspace as nas
from tests.device.test_pipelines import DATA, reverse_rows
from tests.optimiser.support import launched
from tests.support import build, launches
from tests.tiers import full


@launches
def test_a_kernel_that_the_optimiser_does_not_take_runs_as_lowered_and_says_so():
    @cuda.jit(device=True, debug=True, opt=False)
    def twice(x):
        return 2 * x

    def kernel(a):
        a[0] = twice(a[1])

    kernel, (a,) = launched(kernel, (1, 1), np.array([0, 4]))
    assert a[0] == 8
    assert "no facts, since the optimiser does not take a kernel with debug" in str(kernel.variants)


@full
def test_a_call_tree_that_doubles_is_not_inlined_whole():
    step = cuda.jit(lambda a, i: a[i] * a[i + 1], device=True)
    for _ in range(16):
        step = cuda.jit((lambda f: lambda a, i: f(a, i) + f(a, i + 2))(step), device=True)

    def kernel(a):
        a[0] = step(a, 0)

    with nas.emulate():
        lowered = nas.jit(kernel).compile((nas.GLOBAL(cuda.float32[::1]),)).needs.variants.lowered
    (text,) = lowered.general
    assert text.count("\ndefine ") > 1
    assert text.count("\n") < 20_000


def test_a_large_local_array_is_cleared_by_one_store():
    def kernel(a):
        table = cuda.local.array((64, 64), np.float32)
        table[a[0], 1] = 2
        a[1] = table[a[2], a[3]]

    (text,) = build(kernel, (np.zeros(4, int),))._kernel.needs.variants.lowered.general
    assert text.count(" store ") == 3


@launches
def test_a_string_is_only_text():
    def kernel(a):
        if a[0]:
            print("me@llvm.org passed byval", a[0])

    assert "no facts" not in str(launched(kernel, (1, 1), np.zeros(1))[0].variants)


def test_variables_are_promoted_though_a_call_comes_before_their_slots():
    code = build(reverse_rows("bulk"), (DATA, DATA[None]))
    assert "alloca" not in code._kernel.needs.variants.lowered.general[0]


def test_line_information_still_names_an_inlined_function():
    @cuda.jit(device=True, lineinfo=True)
    def fetch(a):
        return a[cuda.grid(1)]

    def kernel(a):
        a[0] = fetch(a)

    line = fetch.py_func.__code__.co_firstlineno + 2
    code = build(kernel, (np.zeros(1),), lineinfo=True).ptx
    assert re.search(rf"\.loc\s+\d+ {line} .*inlined_at \d+ {line + 3} ", code)
