"""What ptxas does to products and to budgets of registers is a warning, and advice."""

import re
import warnings

import pytest
from numba import cuda, float32, int32

import numba_addrspace as nas
from numba_addrspace.compiler import ptxas_remarks
from tests.support import BUILDS
from tests.tiers import covering

SIGNATURE, BOUNDS = (float32[:, ::1], int32), {"launch_bounds": (384, 1)}


def printing(out, n):
    tile = nas.shared.tile((64, 64), nas.bfloat16)
    acc = nas.mma(tile, tile)
    print(n)
    nas.fragment.store(out, nas.mma(tile, tile, acc).wait())


def waiting_too_little(out, n):
    tile = nas.shared.tile((64, 64), nas.bfloat16)
    nas.fragment.store(out, nas.mma(tile, tile).wait(1))


def with_budgets(out, n):
    if nas.warpgroup.index() == 0:
        nas.warpgroup.registers(40)
    else:
        nas.warpgroup.registers(200, groups=2)
        out[n, cuda.threadIdx.x] = 1


@covering(most=2)
@pytest.mark.parametrize(
    ("kernel", "options", "problem", "fix"),
    [
        (printing, {}, "wait for the one before it, since the kernel has a call", "remove any"),
        (with_budgets, BOUNDS | {"lto": False}, "linked without LTO", "leave out `lto=False`"),
        (waiting_too_little, {}, "may be running", "call `acc.wait()` first"),
    ],
)
def test_a_remark_is_said_once_with_its_line_and_is_advice(kernel, options, problem, fix):
    with pytest.warns(nas.AddressSpaceWarning) as caught:
        advice = nas.compile(kernel, SIGNATURE, cc=(9, 0), **options).report().advice
    messages = [str(each.message) for each in caught]
    assert len(set(messages)) == len(messages)
    (warning,) = (each for each in caught if problem in str(each.message))
    assert re.match(rf"in {kernel.__name__}, ptxas .*\(C75\d\d\)\. Fix: ", str(warning.message))
    assert fix in str(warning.message)
    assert (warning.filename, warning.lineno) == (__file__, kernel.__code__.co_firstlineno)
    assert any(problem in each.message and fix in each.fix for each in advice)


@covering(most=1)
@pytest.mark.parametrize(
    ("kernel", "options"), [(waiting_too_little, BUILDS["debug"]), (with_budgets, BOUNDS)]
)
def test_nothing_is_said_of_a_debug_build_or_of_a_sound_kernel(kernel, options):
    with warnings.catch_warnings():
        warnings.simplefilter("error", nas.AddressSpaceWarning)
        advice = nas.compile(kernel, SIGNATURE, cc=(9, 0), **options).report().advice
    assert "ptxas" not in {each.kind for each in advice}


def test_budgets_that_ptxas_has_not_left_room_for_are_refused(monkeypatch):
    monkeypatch.setattr(ptxas_remarks, "registers", lambda *_: 64)
    with pytest.raises(nas.AddressSpaceError, match=r"(?s)with 64 registers.*count on 168.*Fix"):
        nas.compile(with_budgets, SIGNATURE, cc=(9, 0), **BOUNDS)


def test_other_kernels_are_linked_as_ever(monkeypatch):
    monkeypatch.delattr(ptxas_remarks, "link_log_of")
    nas.compile(lambda out, n: None, SIGNATURE, cc=(9, 0))
