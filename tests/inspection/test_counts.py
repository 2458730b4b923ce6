"""The report against nvdisasm's JSON, which shares no parser with it, for every kernel we have."""

import ast
import json
import linecache
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import numba_addrspace as nas
from benchmarks.overhead import many_spaces
from benchmarks.workloads import WORKLOADS
from numba_addrspace.cli.demo_command import diffuse
from numba_addrspace.cli.loading import load
from numba_addrspace.compiler.cubin import variables
from numba_addrspace.inspection.sass import disassembler
from numba_addrspace.lowering.ptx.raises import SITE
from tests.corpus import CASES
from tests.support import ROOT, build
from tests.test_benchmarks import SIZES
from tests.tiers import covering

KINDS = {
    "LD": ("load", "GENERIC"),
    "ST": ("store", "GENERIC"),
    "ATOM": ("atomic", "GENERIC"),
    "LDG": ("load", "GLOBAL"),
    "STG": ("store", "GLOBAL"),
    "LDGSTS": ("load", "GLOBAL"),
    "ATOMG": ("atomic", "GLOBAL"),
    "RED": ("atomic", "GLOBAL"),
    "REDG": ("atomic", "GLOBAL"),
    "LDS": ("load", "SHARED"),
    "STS": ("store", "SHARED"),
    "ATOMS": ("atomic", "SHARED"),
    "LDL": ("load", "LOCAL"),
    "STL": ("store", "LOCAL"),
}
SIZES_BY_SUFFIX = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "S64": 8, "F64": 8, "128": 16}


def of_case(name):
    case = CASES[name]()
    return case.kernel, case.args


def of_workload(make):
    work = make(np.random.default_rng(0), SIZES[make.__name__])
    return work.kernel, (*work.inputs, work.expected.astype(work.inputs[0].dtype), *work.scalars)


def of_example(spec, *args):
    return load(f"{ROOT}/examples/{spec}")[1], args


INTS, FLOATS = np.zeros((2, 2), np.int32), np.zeros((2, 2), np.float32)
KERNELS = {
    **{name: (of_case, name) for name in CASES},
    **{make.__name__: (of_workload, make) for make in WORKLOADS},
    "demo": (lambda: (diffuse, (FLOATS, FLOATS, np.int32(1))),),
    "many_spaces": (lambda: (many_spaces(1)[0], (FLOATS, FLOATS[0])),),
    "histogram.py": (of_example, "histogram.py:histogram", INTS[0], INTS[0]),
    "matmul.py": (of_example, "matmul.py:pipelined", FLOATS, FLOATS, FLOATS),
    "prefix_sum.py": (of_example, "prefix_sum.py:prefix_sums", INTS),
    "transpose.py": (of_example, "transpose.py:transpose", FLOATS, FLOATS),
    "vector_copy.py": (of_example, "vector_copy.py:copy", FLOATS[0], FLOATS[0]),
    "debugging.py": (of_example, "debugging.py:blend_columns", FLOATS[0], FLOATS[0]),
}


def count(cubin, tmp_path):
    (path := tmp_path / "kernel.cubin").write_bytes(cubin)
    command = [disassembler(), "-json", "--no-dataflow", path]
    _, functions = json.loads(subprocess.check_output(command))
    counts = Counter()
    instructions = (i for function in functions for i in function["sass-instructions"])
    for instruction in (i for i in instructions if i.get("predicate") != "@!PT"):
        base, *suffixes = instruction["opcode"].split(".")
        width = max((SIZES_BY_SUFFIX[s] for s in suffixes if s in SIZES_BY_SUFFIX), default=4)
        if base in KINDS:
            counts[*KINDS[base], width] += 1
        elif "LDC" in base and "c[0x3]" in instruction["operands"]:
            counts["load", "CONSTANT", width] += 1
        elif base != "LDGDEPBAR":  # an opcode that neither count knows must not pass unseen
            assert "LDC" in base or base[:2] not in ("LD", "ST", "AT"), instruction
    return counts


def stores_on(file, line):
    """Tell whether the Python of a line could store to an array."""
    tree = ast.parse("".join(linecache.getlines(file)))
    nodes = (n for n in ast.walk(tree) if isinstance(n, ast.Subscript | ast.Attribute))
    return re.search(r"\.(fill|copy)\(", linecache.getline(file, line)) or any(
        isinstance(n.ctx, ast.Store) and n.lineno <= line <= n.end_lineno for n in nodes
    )


TYPED = [(name, cc, True) for name in KERNELS for cc in [(8, 0), (9, 0), (10, 0)]]
STOCK = [(name, (9, 0), False) for name in [*SIZES, "demo", "radix_sort", "half_fir", "n_body"]]


@covering(most=2)
@pytest.mark.parametrize(("name", "cc", "typed"), TYPED + STOCK, ids=str)
def test_counts_and_lines(name, cc, typed, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    monkeypatch.setattr("sys.argv", [])
    make, *arguments = KERNELS[name]
    code = build(*make(*arguments), cc=cc, typed=typed)
    report = code.report()
    found = Counter((access.op, access.space.name, access.width) for access in report.accesses)
    assert found == count(code.cubin, tmp_path)
    assert found.total() > 0

    if name != "debugging.py":  # whose stack is generic
        assert [a for a in report.accesses if not a.file.startswith(str(ROOT))] == []
        assert [a for a in report.generic if not (a.variable and a.why and a.fix)] == []
        stores = {a for a in report.accesses if a.op == "store" and a.space is not nas.LOCAL}
        posts = {a for a in stores if a.instruction == "STG.E.U8.STRONG.SYS"}  # of an exception
        assert [a for a in stores - posts if not stores_on(a.file, a.line)] == []
        assert bool(posts) == bool(variables(code.cubin, SITE))
