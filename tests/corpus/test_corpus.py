"""Kernels as people write them, unchanged."""

import pytest
from numba import cuda

import numba_addrspace as nas
from tests.corpus import CASES
from tests.support import build, launches, shared_bytes
from tests.tiers import covering

every_case = pytest.mark.parametrize("name", CASES)


def generic_if_it_mixes(case):
    return {"has" if case.mixes_spaces else "lacks": [nas.GENERIC]}


@covering("corpus")
@launches
@every_case
def test_matches_numpy_with_no_more_shared_memory_or_generic_accesses(name, expect_spaces):
    case = CASES[name]()
    stock = case.check(cuda.jit)
    typed = case.check(nas.jit(strict=not case.mixes_spaces))
    expect_spaces(typed, **generic_if_it_mixes(case))
    assert shared_bytes(typed) <= shared_bytes(stock)


@covering(most=3)
@pytest.mark.parametrize("cc", [(7, 5), (8, 0), (10, 0)], ids=str)
@pytest.mark.parametrize("name", ["stockham_fft", "viterbi", "n_body", "band_extremes", "half_fir"])
def test_other_architectures(name, cc, expect_spaces):
    case = CASES[name]()
    expect_spaces(build(case.kernel, case.args, cc=cc), lacks=[nas.GENERIC])


@covering("corpus")
@every_case
def test_without_lto_too_it_is_generic_only_where_spaces_mix(name, monkeypatch, expect_spaces):
    monkeypatch.delattr("numba.cuda.cudadrv.driver._Linker.add_ltoir")
    case = CASES[name]()
    expect_spaces(build(case.kernel, case.args, lto=False), **generic_if_it_mixes(case))


@covering(most=5)
@pytest.mark.gpu  # the emulator runs the IR from before the link, which `lto` does not change
@every_case
def test_matches_numpy_without_lto(name):
    CASES[name]().check(nas.jit(lto=False))


@covering("corpus")
@launches
@every_case
def test_a_debug_build_matches_numpy(name):
    CASES[name]().check(nas.jit(debug=True, opt=False))
