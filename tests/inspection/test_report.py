import io
import json
import math
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from numba import cuda, float32, float64, int32, void
from rich.console import Console

import numba_addrspace as nas
from numba_addrspace.inspection import ptx
from numba_addrspace.inspection.instruction import MemoryInstruction
from numba_addrspace.inspection.twin import counterparts
from tests.support import BUILDS, launches, sass_of
from tests.tiers import covering, full

TABLE = np.arange(64, dtype=np.float64)
SIGNATURE = (float32[::1], int32[::1])


@cuda.jit(device=True)
def tally(bins, i):
    cuda.atomic.add(bins, i, 1)  # atomic


def every_space(a, out):
    tile, mine = cuda.shared.array(33, float32), cuda.local.array(400, float32)  # allocations
    t, k = cuda.threadIdx.x, out[0]  # global
    tile[t] = TABLE[k]  # constant, shared
    mine[k] = t  # local
    cuda.syncthreads()
    tally(out, t)
    a[t] = tile[k] + mine[t]  # </td><script>alert("&")</script> [bold red]x[/]


def line_of(mark):
    with open(__file__) as source:
        return next(n for n, text in enumerate(source, 1) if f"  # {mark}" in text)


def summary(accesses):
    return {(a.file, a.line, a.op, a.space, a.width) for a in accesses}


EXPECTED = {
    (__file__, line_of(mark), *rest)
    for mark, *rest in [
        ("global", "load", nas.GLOBAL, 4),
        ("constant", "load", nas.CONSTANT, 8),
        ("constant", "store", nas.SHARED, 4),
        ("local", "store", nas.LOCAL, 4),
        ("atomic", "atomic", nas.GLOBAL, 4),
        ("</td>", "load", nas.SHARED, 4),
        ("</td>", "load", nas.LOCAL, 4),
        ("</td>", "store", nas.GLOBAL, 4),
    ]
}


@covering
@pytest.mark.parametrize("options", [{}, {"lto": False}, {"lineinfo": True}], ids=str)
@pytest.mark.parametrize("cc", [(8, 0), (9, 0), (10, 0)], ids=str)
def test_each_access_has_its_line_space_and_width(cc, options):
    report = nas.compile(every_space, SIGNATURE, cc=cc, **options).report()
    for accesses in (report.accesses, report.ptx):
        zero_fill = {(line_of(mark), "store", nas.LOCAL) for mark in ("allocations", "local")}
        assert {access[1:4] for access in summary(accesses) - EXPECTED} <= zero_fill
        assert summary(accesses) >= EXPECTED
    assert (report.cc, report.typed, report.generic) == (cc, True, ())
    assert (report.shared_bytes, report.local_bytes, report.spill_store_bytes) == (132, 1600, 0)


def test_a_debug_build_has_lines_and_blames_its_stack():
    report = nas.compile(every_space, SIGNATURE, **BUILDS["debug"]).report()
    assert (__file__, line_of("constant"), "store", nas.SHARED, 4) in summary(report.accesses)
    assert {access.why.partition(",")[0] for access in report.generic if access.line} == {
        "a debug build keeps variables on the stack"
    }


def test_the_tables_of_a_library_function_belong_to_its_line():
    def kernel(a, out):
        x = a[0]
        y = math.cos(float64(x))  # cosine
        a[1] = y

    loads = [a for a in nas.compile(kernel, SIGNATURE).report().accesses if a.op == "load"]
    first, *rest = (access.line for access in loads)
    # The slow path is a function of libdevice's, which is not inlined.
    assert (first, set(rest)) == (line_of("cosine") - 1, {line_of("cosine"), None})


@full
def test_the_kernels_of_a_linked_library_are_left_out():
    def kernel(a, out):
        cuda.cg.this_grid().sync()
        a[0] = 1

    code = nas.compile(kernel, SIGNATURE)
    assert " STS" in sass_of(code)  # in the device runtime's own kernels
    assert " STS" not in code.sass
    assert nas.SHARED not in {access.space for access in code.report().accesses}


def hungry(a, out):
    x = cuda.local.array(48, float32)
    for i in range(48):
        x[i] = a[i * cuda.threadIdx.x]
    for _ in range(out[0]):
        for i in range(48):
            x[i] = x[i] * x[(i + 7) % 48] + 1
    for i in range(48):
        a[i] = x[i]


@full
def test_spills():
    free, capped = (nas.compile(hungry, SIGNATURE, max_registers=n).report() for n in (255, 24))
    assert free.registers > 48 > capped.registers
    assert (free.spill_store_bytes, free.spill_load_bytes) == (0, 0)
    stored = sum(a.width for a in capped.accesses if (a.op, a.space) == ("store", nas.LOCAL))
    assert capped.spill_store_bytes == stored > 0


@pytest.mark.gpu
@pytest.mark.parametrize("options", [*BUILDS.values(), {"max_registers": 24}], ids=str)
@pytest.mark.parametrize("function", [every_space, hungry])
def test_resources_are_what_the_driver_says(function, options):
    kernel = nas.jit(SIGNATURE, **options)(function)
    report = nas.report(kernel)
    assert report.registers == kernel.get_regs_per_thread(void(*SIGNATURE))
    assert report.shared_bytes == kernel.get_shared_mem_per_block(void(*SIGNATURE))
    assert report.local_bytes == kernel.get_local_mem_per_thread(void(*SIGNATURE))


@full
def test_asking_changes_nothing(dispatch):
    kernel = nas.jit(SIGNATURE)(every_space)
    library = kernel.overloads[SIGNATURE].library

    def state():
        return [*map(str, library.modules), library.get_llvm_str(), bytes(library.get_cubin().code)]

    before = state()
    assert nas.report(kernel).ptx
    assert state() == before
    assert "//## File" not in sass_of(kernel)


@covering(most=1)
@launches
@pytest.mark.parametrize(("jit", "typed"), [(cuda.jit, False), (nas.jit, True)])
def test_a_launched_kernel(jit, typed):
    kernel = jit(every_space)
    with pytest.raises(ValueError, match="every_space is not compiled yet"):
        nas.report(kernel)
    kernel[1, 1](np.zeros(32, np.float32), np.zeros(32, np.int32))
    (built,) = kernel.overloads.values()
    report = nas.report(kernel)
    assert (report.kernel, report.typed) == ("every_space", typed)
    assert line_of("atomic") in {a.line for a in report.accesses if a.op == "atomic"}
    assert list(kernel.overloads.values()) == [built]


def test_one_of_several_signatures(dispatch):
    kernel = nas.jit([SIGNATURE, (float64[::1], int32[::1])])(every_space)
    with pytest.raises(ValueError, match=r"float32.* and .*float64.*: choose one with sig="):
        nas.report(kernel)
    with pytest.raises(ValueError, match="not compiled for"):
        nas.report(kernel, (int32[::1], int32[::1]))
    report = nas.report(kernel, "float64[::1], int32[::1]")
    assert (__file__, line_of("</td>"), "store", nas.GLOBAL, 8) in summary(report.accesses)


@launches
def test_a_kernel_launched_by_forall():
    @nas.jit
    def clear(a):
        i = cuda.grid(1)
        if i < len(a):
            a[i] = 0

    clear.forall(4)(np.ones(4))
    assert [(a.op, a.width) for a in nas.report(clear).accesses] == [("store", 8)]


def test_a_kernel_from_the_disk_cache(dispatch, tmp_path, monkeypatch):
    monkeypatch.setattr("numba.cuda.core.config.CACHE_DIR", str(tmp_path))
    for _ in range(2):
        (kernel := nas.jit(every_space, cache=True)).compile(SIGNATURE)
    assert sum(kernel.stats.cache_hits.values()) == 1
    assert summary(nas.report(kernel).accesses) >= EXPECTED


def test_linked_code_has_no_line():
    source = 'extern "C" __device__ int peek(float *r, float *p) { *r = *p; return 0; }'
    peek = cuda.declare_device("peek", "float32(CPointer(float32))", link=cuda.CUSource(source))

    def kernel(p, out):
        out[0] = peek(p)

    report = nas.compile(kernel, "CPointer(float32), float32[::1]", lto=False).report()
    assert {a.line for a in report.accesses} >= {None, kernel.__code__.co_firstlineno + 1}
    assert "linked code" in str(report)


@pytest.mark.parametrize("wrong", [every_space, tally, None])
def test_what_is_no_kernel(wrong):
    with pytest.raises(TypeError, match=r"takes a jit kernel|device function"):
        nas.report(wrong)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


def test_source_stays_text_in_every_view():
    report = nas.compile(every_space, SIGNATURE).report()
    comment = '</td><script>alert("&")</script> [bold red]x[/]'
    for page in map(Page, (report.to_html(), report._repr_html_())):
        assert comment in page.text
        assert "cuda.syncthreads()" in page.text
        assert not {"script", "link", "img"} & page.tags
        assert not {"src", "href"} & page.attributes
        assert "url(" not in page.text
    assert comment in str(report)

    data = json.loads(report.to_json())
    assert (data["registers"], data["generic"]) == (report.registers, [])
    assert [a["space"] for a in data["ptx"]] == [a.space.name for a in report.ptx]


def test_a_narrow_terminal_gets_a_line_for_each_group():
    console = Console(width=60, record=True, file=io.StringIO())
    console.print(nas.compile(every_space, SIGNATURE, cc=(9, 0)).report())
    assert re.search(r"1 x LDS *$", console.export_text(), re.M)


def test_instructions_that_moved_are_still_paired():
    def listing(*pairs):
        return [MemoryInstruction(op, at, "load", nas.SHARED, 4, ()) for op, at in pairs]

    ours = listing(("LDS", "R1, [R2+0x4]"), ("LDS", "R1, [R2]"), ("STS", "[R3+0x8]"), ("LDL", ""))
    twins = listing(("LDS", "R7, [R8]"), ("STS", "[R9]"), ("LDS", "R7, [R8+0x4]"))
    assert counterparts(ours, twins) == [twins[2], twins[0], twins[1], None]


def test_ptx():
    found = ptx.memory_instructions("""
        ld.param.u64 %rd1, [k_param_0];
        ld.volatile.shared.v4.f32 {%f1, %f2, %f3, %f4}, [%r1];  // st.global.u8 [%rd1], 0;
        @!%p1 st.u16 [%rd1], %rs1;
        { .reg .b32 t; atom.shared::cta.add.f16x2 t, [%r1], t; red.global.add.f64 [%rd1], %fd1; }
    """)
    assert [(i.op, i.space, i.width) for i in found] == [
        ("load", nas.SHARED, 16),
        ("store", nas.GENERIC, 2),
        ("atomic", nas.SHARED, 4),
        ("atomic", nas.GLOBAL, 8),
    ]
