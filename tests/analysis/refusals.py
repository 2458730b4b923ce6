"""How a refusal is tested. In a kernel's source, `# here` marks each line that it must name."""

import re
from pathlib import Path

import numpy as np
import pytest
from numba import float32

import numba_addrspace as nas

TWO_ARRAYS = (float32[::1], float32[::1])
OTHER_BUILDS = [{"debug": True, "opt": False}, {"lineinfo": True, "lto": False}]

TABLE = np.arange(8, dtype=np.float32)
GRID = TABLE.reshape(2, 4)
POINTS = np.zeros(2, [("x", "f4"), ("v", "f4", (2,))])


class Cases(dict):
    """Kernels, each with the pattern that the first line of its error must match."""

    def __call__(self, pattern, signature=TWO_ARRAYS):
        def register(kernel):
            self[kernel.__name__] = (kernel, pattern, signature)
            return kernel

        return register

    def each(self, check):
        """Return a test that gives `check` each case so far."""

        @pytest.mark.parametrize("name", self)
        def test(name):
            check(*self[name])

        return test


def assert_allowed(kernel, _pattern, signature):
    assert nas.compile(kernel, signature).cubin.startswith(b"\x7fELF")


def assert_refused(kernel, pattern, signature=TWO_ARRAYS, **options):
    with pytest.raises(nas.AddressSpaceError) as error:
        nas.compile(kernel, signature, **{"cc": (9, 0)} | options)
    headline, *rest, fix = str(error.value).splitlines()
    assert re.search(pattern, headline), error.value
    assert fix.startswith("Fix: ")
    assert 2 <= len(rest) <= 6, error.value

    places = [re.fullmatch(r'  \w.* "(.*)", line (\d+)', line).groups() for line in rest[::2]]
    for (file, line), shown in zip(places, rest[1::2]):
        assert Path(file).read_text().splitlines()[int(line) - 1].strip() == shown.strip()
        assert "# here" in shown, error.value
    code = getattr(kernel, "py_func", kernel).__code__
    assert int(places[-1][1]) in {line for _, _, line in code.co_lines()}, error.value
    return str(error.value)
