"""A faulty kernel and its repaired twin come from one source, by the edit that the advice gives."""

import linecache
import math
import textwrap

import numpy as np
from numba import cuda, float32, float64, int32, uint32

import numba_addrspace as nas

NAMES = {"cuda": cuda, "math": math, "nas": nas, "np": np}
NAMES |= {"float32": float32, "float64": float64, "int32": int32, "uint32": uint32}


def define(source, edits=(), *, has_file=True):
    """Return the function `kernel` of `source`, after each `(old, new)` of `edits`."""
    source = textwrap.dedent(source)
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    file = f"kernel_{abs(hash((source, has_file)))}.py"
    if has_file:
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    names = NAMES | {"__name__": "kernels"}
    exec(compile(source, file, "exec"), names)
    return names["kernel"]


def marked(source):
    """Return the number of the line that ends in `# here`."""
    (line,) = (n for n, text in enumerate(source.split("\n"), 1) if text.endswith("# here"))
    return line


def check(advice, kind, source, message, fix):
    """Check that there is just one piece of advice, at the marked line, with these words."""
    (only,) = advice
    assert (only.kind, only.line) == (kind, marked(source)), only
    assert message in only.message
    assert fix in only.fix
