"""`.sass` and `.ptx`, which people read and programs search."""

import re
import subprocess

import numpy as np
import pytest
from numba import cuda, float32

import numba_addrspace as nas
from numba_addrspace.compiler import target
from numba_addrspace.inspection import ptx
from numba_addrspace.inspection.annotated import with_short_names
from numba_addrspace.inspection.attribution import ptx_of
from tests.inspection.advice.support import define
from tests.support import BUILDS, instructions, launches, tool
from tests.tiers import covering

SIGNATURE = "float32[::1], int64"


@cuda.jit
def third(x):
    return x / float32(3)


def add(a, n):
    tile = cuda.shared.array(32, float32)
    tile[cuda.threadIdx.x] = third(a[n])  # größer
    cuda.syncthreads()
    a[cuda.threadIdx.x] = tile[n]


def under_each_line(listing):
    _, *parts = re.split(r"^\s*// (\w+\.py:\d+.*|no line of Python)\n", listing, flags=re.M)
    found = {}
    for heading, code in zip(parts[::2], parts[1::2]):
        source = heading.partition("  ")[2]
        found[source] = found.get(source, "") + code
    return found


@covering(most=2)
@pytest.mark.parametrize("typed", [True, False], ids=["typed", "stock"])
@pytest.mark.parametrize("build", BUILDS)
def test_instructions_are_under_their_lines_with_short_names(build, typed):
    code = nas.compile(add, SIGNATURE, cc=(9, 0), typed=typed, **BUILDS[build])
    for listing, barrier in (code.sass, "BAR.SYNC"), (code.ptx, "bar"):
        assert barrier in under_each_line(listing)["cuda.syncthreads()"]
        assert "_ZN" not in listing
    assert code.sass.removeprefix(".target sm_90a\n").startswith("\nadd:\n")  # CUDA 12 names none
    assert not re.search(r"\.(byte|word|short|section)", code.sass)
    assert re.search(r"\.entry add\(\s+\.param .* add_param_0,", code.ptx)
    if build != "debug":
        assert "STS" in under_each_line(code.sass)["tile[cuda.threadIdx.x] = third(a[n])"]
        assert "div.rn.f32" in under_each_line(code.ptx)["return x / float32(3)"]


def test_they_are_the_kernels_own_instructions():
    code = nas.compile(add, SIGNATURE, cc=(9, 0))
    listed = re.findall(r"/\*[0-9a-f]{4}\*/\s+([A-Z@][^;`]*)", code.sass)
    assert [each.split() for each in listed] == [each.split() for each in instructions(code)]
    with target.targeting((9, 0)):
        ours, bare = code.ptx, ptx_of(code._library)
    assert [i.opcode for i in ptx.instructions(ours)] == [i.opcode for i in ptx.instructions(bare)]


@covering(most=1)
@pytest.mark.parametrize("build", BUILDS)
def test_ptxas_takes_the_ptx(build, tmp_path):
    ptxas = tool("ptxas")
    kernel = define("def kernel(größe, n):\n    größe[n] = math.sin(größe[0])  # é")
    for function in add, kernel:
        text = nas.compile(function, SIGNATURE, cc=(8, 0), **BUILDS[build]).ptx
        for module in re.split(r"\.version \S+", text)[1:]:  # this ptxas may be an older one
            (path := tmp_path / "k.ptx").write_text(f".version 8.0{module}")
            subprocess.run([ptxas, "-arch=sm_80", "-c", path, "-o", tmp_path / "k.o"], check=True)


def test_a_search_for_an_opcode_does_not_find_python():
    code = nas.compile(
        define("""
            LDS, DFMA, TILE, STEPS, f64 = 1, 2, 3, 4, 5
            def kernel(a, n):
                mine = cuda.local.array(1, float32)
                mine[0] = a[n + LDS + DFMA + TILE + STEPS + f64 + len(cuda.local.array(1, float32))]
                a[0] = mine[0]  # not STS or st.shared \x1b[2J
        """),
        SIGNATURE,
    )
    assert "a[n + lds + dfma + TILE + STEPS + f64 +" in code.sass
    assert not re.search("LDS|DFMA|STS|\x1b", code.sass)
    assert "STEPS + F64 + len(cuda.LOCAL.array(" in code.ptx
    assert not re.search(r"\.local|\.shared|f64", code.ptx)


def test_with_no_source_file_there_are_still_line_numbers():
    kernel = define("def kernel(a, n):\n    a[n] = 0", has_file=False)
    assert re.search(r"// kernel_\d+\.py:2\n", nas.compile(kernel, SIGNATURE).sass)


def test_short_names_stay_distinct():
    text = """.extern .func _ZN3lib4peekEv();
        .func _ZN1m1fB2v1Ef(.param .b32 _ZN1m1fB2v1Ef_param_0); .func _ZN1m1fB2v2Ed();
        .global _ZN1m1fB2v1Ef__errcode__; .reg .b32 t; .func _ZN1m12_3clambda_3e1tB2v3E();"""
    assert re.findall(r"[\w]+(?=[(;)])", with_short_names(text)) == [
        *("_ZN3lib4peekEv", "f", "f_param_0", "f_2", "f__errcode__", "t", "t_2")
    ]


@launches
def test_a_report_lists_the_variant_that_ran():
    (kernel := nas.jit(define("def kernel(a, n):\n    a[0] = a[n]")))[1, 1](np.ones(99, "f4"), 64)
    report = nas.report(kernel)
    assert "+0x100]" in under_each_line(report.listing())["a[0] = a[n]"]
    assert "+256]" in under_each_line(report.listing(ptx=True))["a[0] = a[n]"]
