import re

import numpy as np
import pytest
from numba import cuda, float32

import numba_addrspace as nas
from tests.corpus import Case
from tests.support import BUILDS, build, launches

DEBUG = BUILDS["debug"]


def swaps_two_shapes(out, n):
    x, y = cuda.shared.array(4, float32), cuda.shared.array(8, float32)
    x[0], y[0] = 1, 2
    for i in range(n):
        x, y = y, x
        out[i] = 10 * x[0] + y[0]


CASE = Case(swaps_two_shapes, (1, 1), (np.zeros(3), 3), {0: np.array([21, 12, 21])})


def test_versions_of_a_variable_do_not_share_a_union():
    assert "DW_TAG_union_type" not in (llvm := build(CASE.kernel, CASE.args, **DEBUG).llvm)
    assert "DW_TAG_variant_part" not in llvm
    assert 'name: "x"' in llvm


@launches
def test_a_swap_of_two_shapes_matches():
    CASE.check(nas.jit(**DEBUG))


def used_before_defined(ptx):
    defined, early = set(), set()
    for result, operands in re.findall(r"^\s*[a-z][\w.]*\s+(%\w+),([^;]*);", ptx, re.MULTILINE):
        early |= set(re.findall(r"%[a-z]+\d+", operands)) - defined
        defined.add(result)
    return early


def test_each_register_is_defined_above_its_uses():
    """Or else the ptxas of CUDA 13.0 may give its place to another."""

    def kernel(a, n):
        for i in range(n):
            a[i] = a[n // (i + 1)]

    args = np.zeros(4), 3
    assert used_before_defined(build(kernel, args, typed=False, **DEBUG).ptx)
    assert not used_before_defined(build(kernel, args, **DEBUG).ptx)


@pytest.mark.parametrize("options", [{"lineinfo": True}, DEBUG], ids=str)
def test_float16_links_with_line_information(options):
    def kernel(a):
        a[0] = a[1] / a[2]  # which is in CUDA C++

    assert build(kernel, [np.zeros(3, np.float16)], **options).cubin
