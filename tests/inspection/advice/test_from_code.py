"""Each kind of advice on the SASS: a faulty kernel, and its twin that follows the fix."""

import sys
from typing import NamedTuple

import numpy as np
import pytest
from numba import cuda

import numba_addrspace as nas
from numba_addrspace.inspection import resources
from tests.corpus import CASES
from tests.inspection.advice.support import check, define, marked
from tests.inspection.test_counts import KERNELS
from tests.support import BUILDS, build, launches
from tests.tiers import covering, full

SIGNATURE = "float32[::1], int64"


class Fault(NamedTuple):
    kind: str
    source: str
    message: str
    fix: str
    edits: tuple
    signature: str = SIGNATURE


FAULTS = {
    "literal": Fault(
        "float64",
        """
        def kernel(a, n):
            i = cuda.grid(1)
            a[i] = 0.1 * math.sqrt(a[i] + 1.3)  # here
        """,
        "the literals `0.1` and `1.3` make",
        "write `float32(0.1)` and so on, or compile with @nas.jit(float32=True)",
        (("0.1", "float32(0.1)"), ("1.3", "float32(1.3)")),
    ),
    "accumulator": Fault(
        "float64",
        """
        def kernel(a, n):
            total = 0.0  # here
            for i in range(n):
                total += a[i]
            a[0] = total
        """,
        "the literal `0.0` in `total` makes",
        "`float32(0.0)`",
        (("0.0", "float32(0.0)"),),
    ),
    "integer_accumulator": Fault(
        "float64",
        """
        def kernel(a, n):
            total = 0  # here
            for i in range(n):
                total += a[i]
            a[0] = total
        """,
        "the integer `0` in `total`",
        "`float32(0)`",
        (("= 0", "= float32(0)"),),
    ),
    "integer": Fault(
        "float64",
        """
        def kernel(a, n):
            a[1] = a[0] / (n + 1)  # here
        """,
        "the integer `n + 1`",
        "`float32(n + 1)`",
        (("(n + 1)", "float32(n + 1)"),),
    ),
    "true_division": Fault(
        "float64",
        """
        def kernel(a, n):
            i = cuda.grid(1)
            x = i / n  # here
            a[i] *= math.exp(x)
        """,
        "the true division `i / n`",
        "`float32(i)` and `float32(n)`",
        (("i / n", "float32(i) / float32(n)"),),
    ),
    "argument": Fault(
        "float64",
        """
        def kernel(a, dt):
            i = cuda.grid(1)
            a[i] += dt * a[i + 1]  # here
        """,
        "the argument `dt`",
        "`float32(dt)`",
        (("dt *", "float32(dt) *"),),
        "float32[::1], float64",
    ),
    "global_through_a_device_function": Fault(
        "float64",
        """
        DT = 0.01
        @cuda.jit
        def step(x, by):
            return x + x * by
        def kernel(a, n):
            a[n] = step(a[n], DT)  # here
        """,
        "the constant `DT`",
        "`float32(DT)`",
        ((", DT)", ", float32(DT))"),),
    ),
    "in_an_inlined_helper": Fault(
        "float64",
        """
        @cuda.jit(inline="always")
        def blend(x, y):
            weight = 0.3  # here
            return x * weight + y
        def kernel(a, n):
            a[n] = blend(a[0], a[1])
        """,
        "the literal `0.3` in `weight`",
        "`float32(0.3)`",
        (("0.3", "float32(0.3)"),),
    ),
    "default": Fault(
        "float64",
        """
        @cuda.jit
        def damp(x, by=0.3):
            return x * by  # here
        def kernel(a, n):
            a[n] = damp(a[0])
        """,
        "the default value `by`",
        "`float32(by)`",
        (("* by", "* float32(by)"),),
    ),
    "complex_literal": Fault(
        "float64",
        """
        def kernel(a, n):
            a[n] *= 0.3 + 0.1j  # here
        """,
        "the literal `0.3+0.1j`",
        "`np.complex64(0.3+0.1j)`",
        (("0.3 + 0.1j", "np.complex64(0.3 + 0.1j)"),),
        "complex64[::1], int64",
    ),
    "numbas_own": Fault(
        "float64",
        """
        def kernel(a, n):
            a[0] = a[1:n].mean()  # here
        """,
        "the expression `a[1:n].mean()`",
        "write it out in float32",
        (("mean()", "sum() / float32(n - 1)"),),
    ),
    "table": Fault(
        "float64",
        """
        TAPS = np.linspace(0.1, 1, 8)
        def kernel(a, n):
            a[n] = a[0] * TAPS[n] + a[1]  # here
        """,
        "the array `TAPS`",
        "make `TAPS` float32",
        (("8)", "8, dtype=np.float32)"),),
    ),
    "image": Fault(
        "float64",
        """
        def kernel(a, n):
            a[n] = a[n] * 0.299  # here
        """,
        "the literal `0.299`",
        "`float32(0.299)`",
        (("0.299", "float32(0.299)"),),
        "uint8[::1], int64",
    ),
    "quotient_and_remainder": Fault(
        "division",
        """
        def kernel(a, n):
            i = cuda.grid(1)
            row = i // n  # here
            column = i % n % len(a)
            a[row] = a[column]
        """,
        "`i // n`",
        "`uint32(i) // uint32(n)`",
        (("i // n", "uint32(i) // uint32(n)"), ("i % n % len(a)", "uint32(i) % uint32(n)")),
    ),
    "remainder_by_a_length": Fault(
        "division",
        """
        @cuda.jit
        def following(a, i):
            return a[(i + 1) % len(a)]  # here
        def kernel(a, n):
            a[0] = following(a, n)
        """,
        "`(i + 1) % len(a)` calls",
        "`uint32(i + 1) % uint32(len(a))`",
        (("(i + 1) % len(a)", "uint32(i + 1) % uint32(len(a))"),),
    ),
    "hoisted_division": Fault(
        "division",
        """
        def kernel(a, n):
            i = cuda.grid(1)
            a[i] = 1
            for j in range(n):
                a[j] += a[i // n]  # here
        """,
        "`i // n`",
        "divide by a constant",
        (("// n", "// 48"),),
    ),
    "stepped_slice": Fault(
        "division",
        """
        def kernel(a, n):
            a[0] = a[::n].size  # here
        """,
        "the slice with step `n`",
        "work out the indices yourself",
        (("a[::n].size", "a[n]"),),
    ),
    "index_from_data": Fault(
        "local",
        """
        def kernel(a, n):
            counts = cuda.local.array(16, float32)
            for j in range(16):
                counts[j] = 0
            for i in range(n):
                k = int32(a[i])
                counts[k] += a[i]  # here
            for j in range(16):
                a[j] = counts[j]
        """,
        "`counts` of line 3 is in memory, not registers, because the index `k` is known only",
        "`for each in nas.unroll(range(16))`, and pick one with `cuda.selp(each == index, ...)`",
        (
            (
                "counts[k] += a[i]",
                "for j in nas.unroll(range(16)): "
                "counts[j] = cuda.selp(j == k, counts[j] + a[i], counts[j])",
            ),
        ),
    ),
    "open_loop": Fault(
        "local",
        """
        def kernel(a, n):
            window = cuda.local.array(64, float32)
            for j in range(n, 64):
                window[j] = math.exp(a[j])  # here
            for j in nas.unroll(range(64)):
                a[j] *= window[63 - j]
        """,
        "the index `j` comes from a loop whose length",
        "skip the spare steps with an `if`",
        (("range(n, 64)", "nas.unroll(range(64))"), ("window[j] =", "if j >= n: window[j] =")),
    ),
    "rolled_loop": Fault(
        "local",
        """
        def kernel(a, n):
            row = cuda.local.array(24, float32)
            for j in nas.unroll(range(24), 1):
                row[j] = a[j * n]  # here
            a[0] = row[0] * row[23] + row[3]
        """,
        "the index `j` comes from a loop that is not unrolled",
        "nas.unroll",
        (("24), 1)", "24))"),),
    ),
    "large_array_in_a_helper": Fault(
        "local",
        """
        @cuda.jit
        def bump(bins, k):
            bins[k] += float32(1)  # here
        def kernel(a, n):
            mine = cuda.local.array(64, float32)
            for i in range(n):
                bump(mine, int32(a[i]))
            a[0] = mine[5]
        """,
        "`mine` of line 6",
        "for 64 elements, give each thread a column of a shared array",
        (
            ("local.array(64,", "shared.array((64, 32),"),
            ("[k]", "[k, cuda.threadIdx.x]"),
            ("[5]", "[5, cuda.threadIdx.x]"),
        ),
    ),
    "choice_of_spaces": Fault(
        "generic",
        """
        def kernel(a, n):
            tile = cuda.shared.array(32, float32)
            tile[cuda.threadIdx.x] = 1
            cuda.syncthreads()
            source = tile if n else a
            a[32] = source[cuda.threadIdx.x]  # here
        """,
        "`source` is generic because",
        "give each space its own variable",
        (
            (
                "source[cuda.threadIdx.x]",
                "tile[cuda.threadIdx.x] if n else a[cuda.threadIdx.x] + a[0]",
            ),
        ),
    ),
}
EVERYDAY = "accumulator", "remainder_by_a_length", "index_from_data"  # for `make test`


@covering(most=3)
@pytest.mark.parametrize("typed", [True, False], ids=["typed", "stock"])
@pytest.mark.parametrize("name", [*EVERYDAY, *(name for name in FAULTS if name not in EVERYDAY)])
def test_a_fault_and_its_fix(name, typed):
    kind, source, message, fix, edits, signature = FAULTS[name]
    faulty, repaired = (
        nas.compile(define(source, each), signature, cc=(9, 0), typed=typed).report()
        for each in ((), edits)
    )
    check(faulty.advice, kind, source, message, fix)
    assert repaired.advice == ()


@covering(most=2)
@pytest.mark.parametrize(
    "options",
    [{"cc": (7, 5)}, {"cc": (10, 0)}, {"cc": (12, 0)}, {"lto": False}, {"lineinfo": True}],
    ids=str,
)
@pytest.mark.parametrize("name", EVERYDAY)
def test_other_builds_with_no_source_file(name, options):
    kind, source, message, fix, _, signature = FAULTS[name]
    code = nas.compile(define(source, has_file=False), signature, **options)
    check(code.report().advice, kind, source, message, fix)


@covering(most=1)
@pytest.mark.parametrize("name", ["accumulator", "remainder_by_a_length"])
def test_a_debug_build_is_not_blamed_for_its_stack(name):
    kind, source, message, fix, _, signature = FAULTS[name]
    code = nas.compile(define(source), signature, **BUILDS["debug"])
    check(code.report().advice, kind, source, message, fix)


@full
@pytest.mark.parametrize(
    "name",
    [name for name, fault in FAULTS.items() if fault.kind == "float64" and name != "numbas_own"],
)
def test_the_option_mends_what_it_is_proposed_for(name):
    kernel, signature = define(FAULTS[name].source), FAULTS[name].signature
    (advice,), after = (
        nas.compile(kernel, signature, **options).report().advice
        for options in ({}, {"float32": True})
    )
    assert ("float32=True" in advice.fix) == (after == ())


@covering(most=1)
@pytest.mark.parametrize(
    ("kind", "message", "source"),
    [
        (
            "generic",
            "`kernel` is not typed",
            """
            def kernel(a, n):
                old, new = cuda.shared.array(32, float32), cuda.shared.array(32, float32)
                for i in range(n):
                    new[i] = old[i + 1] + a[i]  # here
                    old, new = new, old
                a[0] = old[0]
            """,
        ),
        (
            "division",
            "the range with step `cuda.gridsize(1)`",
            """
            def kernel(a, n):
                for i in range(cuda.grid(1), n, cuda.gridsize(1)):  # here
                    a[i] = 0
            """,
        ),
    ],
    ids=["swap", "grid_stride"],
)
def test_typing_mends_a_plain_kernel(kind, message, source):
    stock, typed = (
        nas.compile(define(source), SIGNATURE, cc=(9, 0), typed=typed).report()
        for typed in (False, True)
    )
    check(stock.advice, kind, source, message, "decorate `kernel` with @nas.jit")
    assert typed.advice == ()


@full
@launches
def test_a_variant_is_judged_by_its_own_code():
    source = FAULTS["quotient_and_remainder"].source.replace("a[column]", "a[column + 32] * 0.3")
    general = nas.compile(define(source), SIGNATURE).report()
    (kernel := nas.jit(define(source)))[1, 1](np.ones(64, np.float32), 5)
    assert {each.kind for each in general.advice} == {"division", "float64"}
    assert [(each.kind, each.line) for each in nas.report(kernel).advice] == [("float64", 6)]


HUNGRY = """
def kernel(a, n):  # here
    x = cuda.local.array(48, float32)
    for i in nas.unroll(range(48)):
        x[i] = a[i * cuda.threadIdx.x]
    for _ in range(n):
        for i in nas.unroll(range(48)):
            x[i] = x[i] * x[(i + 7) % 48] + float32(1)
    for i in nas.unroll(range(48)):
        a[i] = x[i]
"""


@full
@pytest.mark.parametrize(
    ("size", "faulty", "message", "fix", "repaired"),
    [
        (48, {"max_registers": 32}, "max_registers is 32", "to 255", {"max_registers": 255}),
        (
            48,
            {"launch_bounds": (1024, 2)},
            "leaves each thread 32",
            "fewer blocks",
            {"launch_bounds": 256},
        ),
        (300, {}, "no more than 255", "shorten local arrays", {}),
    ],
)
def test_spills(size, faulty, message, fix, repaired):
    kernel = define(HUNGRY, [("48", str(size))])
    report = nas.compile(kernel, SIGNATURE, cc=(9, 0), **faulty).report()
    (advice,) = report.advice
    assert (advice.kind, advice.line) == ("spill", 8)
    assert f"{report.spill_store_bytes} bytes of stores" in advice.message
    assert (message in advice.message, fix in advice.fix) == (True, True)
    assert nas.compile(define(HUNGRY), SIGNATURE, cc=(9, 0), **repaired).report().advice == ()


@full
def test_a_signature_that_widens(dispatch):
    source = """
    @cuda.jit("float64(float64)", device=True)  # here
    def grow(x):
        return math.exp(x)
    def kernel(a, n):
        a[n] = grow(a[0])
    """
    wide, narrow = (define(source, edits) for edits in ((), [("float64", "float32")]))
    advice = nas.compile(wide, SIGNATURE).report().advice
    check(advice, "float64", source, "the parameter `x` of `grow`", "say float32 in it")
    assert nas.compile(narrow, SIGNATURE).report().advice == ()


@covering(most=1)
@pytest.mark.parametrize(
    ("faulty", "message", "fix", "repaired"),
    [
        ({"max_registers": 300}, "will be ignored", "no more than 255", {"max_registers": 255}),
        ({"max_registers": 8}, "register count of 8", "max_registers", {"max_registers": 32}),
        (
            {"launch_bounds": (1024, 8)},
            "for entry kernel",
            "launch_bounds",
            {"launch_bounds": (1024, 2)},
        ),
    ],
)
def test_what_ptxas_warns_of(faulty, message, fix, repaired):
    source = "def kernel(a, n):  # here\n    a[n] = 0"
    before, after = (
        nas.compile(define(source), SIGNATURE, cc=(9, 0), **o) for o in (faulty, repaired)
    )
    check(before.report().advice, "ptxas", source, message, fix)
    assert after.report().advice == ()


@cuda.jit(device=True)
def paths(n):
    if n < 2:
        return n
    return paths(n - 1) * paths(n - 2) + 1


def test_a_recursion_is_not_blamed_for_saving_registers():
    def kernel(a):
        a[0] = paths(a[1])

    advice = nas.compile(kernel, "int64[::1],").report().advice
    # Only the newer toolkits warn of it.
    assert {(each.kind, each.fix) for each in advice} <= {
        ("ptxas", "write the recursion as a loop")
    }


def test_a_numbered_remark_of_ptxas_counts_as_a_warning(monkeypatch):
    remark = "(C7599) Potential Performance Loss: of a kind that we have no words for"
    link = resources.link_with_log

    def remarking(library):
        cubin, log = link(library)
        return cubin, f"ptxas info    : {remark}\n{log}"

    monkeypatch.setattr(resources, "link_with_log", remarking)
    (advice,) = nas.compile(lambda a, n: None, SIGNATURE).report().advice
    assert (advice.kind, advice.message) == ("ptxas", f"ptxas warns: {remark}")


STAGED = """
def kernel(a):  # here
    tile = cuda.shared.array(12000, float32)
    tile[cuda.threadIdx.x] = a[cuda.threadIdx.x]
    cuda.syncthreads()
    a[cuda.threadIdx.x] = tile[cuda.threadIdx.x ^ 1]
"""


@full
def test_shared_memory_that_starves_the_block_of_the_last_launch():
    def advice(threads, *edits):
        with nas.emulate():
            (kernel := nas.jit(define(STAGED, edits)))[1, threads](np.zeros(1024, np.float32))
        return nas.report(kernel).advice

    (found,) = advice(32)
    check([found], "occupancy", STAGED, "blocks of 32 threads", "")
    assert "each block takes 48000 bytes of shared memory" in found.message
    nbytes, threads = (int(word) for word in found.fix.split() if word.isdigit())
    assert advice(threads) == advice(32, ("12000", str(nbytes // 4))) == ()
    assert advice(threads // 2) != () != advice(32, ("12000", str(nbytes // 4 + 1)))


@full
def test_occupancy_is_by_launch_bounds_or_else_by_the_best_block():
    def advice(**options):
        return nas.compile(define(STAGED), "float32[::1],", cc=(9, 0), **options).report().advice

    check(advice(launch_bounds=64), "occupancy", STAGED, "8 of its 64 warps", "among 128 threads")
    assert advice() == ()


@full
def test_registers_that_leave_few_warps():
    def advice(size, **options):
        kernel = define(HUNGRY, [("48", str(size))])
        return nas.compile(kernel, SIGNATURE, cc=(9, 0), **options).report().advice

    check(advice(190), "occupancy", HUNGRY, "any size, a multiprocessor holds 8 of", "aim for 128")
    assert advice(96) == advice(190, launch_bounds=128) == ()


def test_the_worst_comes_first_and_the_list_stays_short():
    lines = "".join(f"    a[{n}] *= 0.{n}1\n" for n in range(1, 10))
    source = f"def kernel(a, n):\n{lines}    for i in range(n):\n        a[i] *= 1.7  # here\n"
    advice = nas.compile(define(source), SIGNATURE).report().advice
    assert [each.line for each in advice] == [marked(source), 2, 3, 4]
    assert advice[-1].message.endswith("more of this kind on lines 5, 6, 7, 8, 9 and 10")


SOUND = {
    "slow_path_of_sin": ("a[n] = math.sin(a[0]) * 2.0", SIGNATURE),
    "sin_of_a_local_array": (
        "t = cuda.local.array(4, float32)\n    for j in range(4): t[j] = a[j]\n"
        "    for j in range(4): a[j + n] = math.cos(t[3 - j])",
        SIGNATURE,
    ),
    "float64_arrays": ("a[n] = 0.3 * math.sin(a[0]) + n / 3", "float64[::1], int64"),
    "a_float64_result": ("n[0] += 0.3 * a[0]", "float32[::1], float64[::1]"),
    "wide_integers": ("a[n] = math.sqrt(a[0]) * 0.3", "int64[::1], int64"),
    "a_narrowed_argument": ("a[0] *= float32(n) * float32(1 / 3)", "float32[::1], float64"),
    "division_by_constants": ("a[n // 48] = a[n % 7]", SIGNATURE),
    "numbas_random_numbers": (
        "a[0] = random.xoroshiro128p_uniform_float32(n, 0)",
        "float32[::1], random.xoroshiro128p_type[::1]",
    ),
}


@full
@pytest.mark.parametrize("typed", [True, False], ids=["typed", "stock"])
@pytest.mark.parametrize("name", SOUND)
def test_what_only_looks_like_a_fault(name, typed):
    body, signature = SOUND[name]
    kernel = define(f"from numba.cuda import random\ndef kernel(a, n):\n    {body}")
    argtypes = eval(
        signature, vars(sys.modules["numba"]) | {"random": kernel.__globals__["random"]}
    )
    assert nas.compile(kernel, argtypes, cc=(9, 0), typed=typed).report().advice == ()


# The corpus is as people write, and these do have the faults.
FAULTY = {
    "edit_distance": "local",
    "viterbi": "local",
    "median_transposed": "local",
    "k_means_step": "local",
    "shuffle_moments": "local",
    "category_counts": "generic",
    "n_body": "float64",
    "heat_ping_pong": "float64",
    "debugging.py": "float64",
}


@full
@pytest.mark.parametrize("name", KERNELS)
def test_our_own_kernels_get_no_other_advice(name, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    monkeypatch.setattr("sys.argv", [])
    make, *arguments = KERNELS[name]
    if name in CASES:
        with nas.emulate():
            report = nas.report(CASES[name]().check(nas.jit))
    else:
        report = build(*make(*arguments)).report()
    assert [each.kind for each in report.advice] in ([], [FAULTY.get(name)])
