"""The checks and the report cost in proportion to the kernel."""

import numpy as np
import pytest
from numba import cuda, float32

import numba_addrspace as nas
from tests.tiers import full
from tests.work import assert_linear, lines_run


def compiled(lines, **options):
    names = {"nas": nas, "cuda": cuda, "float32": float32, "device": cuda.jit(device=True)}
    names["TABLE"] = np.arange(32, dtype=np.float32)
    exec("\n".join(lines), names)
    return nas.compile(names["kernel"], "void(float32[::1])", cc=(9, 0), **options)


# The body of each helper, where `below` is the next one down.
HELPERS = {
    "scratch": "if x[0]: below(x, p)\n    else: below(x[1:], p)",
    "at every level": "d = nas.shared.dynamic(4, float32, after=p)\n    below(x, d); below(x, d)",
}


@full
@pytest.mark.parametrize("body", HELPERS.values(), ids=HELPERS)
def test_dynamic_arrays_under_helpers_that_each_call_the_next_twice(body):
    def work_for(levels):
        lines = ["@device\ndef f0(x, p): nas.shared.dynamic(4, float32, after=p)[0] = x[0]"]
        for n in range(levels):
            lines.append(f"@device\ndef f{n + 1}(x, p):\n    " + body.replace("below", f"f{n}"))
        lines.append(f"def kernel(a): f{levels}(a, nas.shared.dynamic(4, float32))")
        return lines_run(lambda: compiled(lines), "analysis")

    assert_linear(work_for, 3)


def swaps(count, in_a_loop):
    lines = ["for _ in range(len(a)):" if in_a_loop else "if True:"]
    for n in range(count):
        lines += [f"    if a[{n}] > TABLE[t]:", "        s, a = a, s", "    s[t] += 1"]
    start = ["t = cuda.threadIdx.x", "s = cuda.shared.array(32, float32)"]
    return ["def kernel(a):", *(f"    {line}" for line in start + lines)]


@full
@pytest.mark.parametrize("in_a_loop", [False, True])
def test_the_checks_and_the_report_of_conditional_swaps(in_a_loop):
    def work_for(count):
        def report():
            assert (
                "GLOBAL and SHARED meet"
                in compiled(swaps(count, in_a_loop)).report().generic[-1].why
            )

        return lines_run(report, "analysis", "inspection")

    assert_linear(work_for, 6)
