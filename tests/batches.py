"""Checks on many kernels in one run of nvdisasm, which takes a quarter of a second to start."""

import re
import subprocess
import tempfile
from collections import defaultdict

from numba_addrspace.compiler.cubin import sections
from numba_addrspace.inspection.sass import disassembler, memory_instructions
from tests.support import architecture_of, cubin_of

INSTRUCTION_BYTES = 16


def spaces_of_each(cubins, cc):
    """Disassemble their code end to end as raw bytes, and return the spaces that each accesses."""
    texts = [
        b"".join(cubin[at:][:size] for name, (at, size) in sections(cubin).items() if is_code(name))
        for cubin in cubins
    ]
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"".join(texts))
        file.flush()
        command = [disassembler(), "--no-dataflow", "-b", f"SM{cc[0]}{cc[1]}", file.name]
        lines = re.findall(r".*/\*[0-9a-f]{4,}\*/.*", subprocess.check_output(command, text=True))
    found = []
    for count in (len(text) // INSTRUCTION_BYTES for text in texts):
        assert len(lines) >= count > 0
        own, lines = lines[:count], lines[count:]
        found.append({access.space for access in memory_instructions("\n".join(own))})
    assert not lines
    return found


def is_code(section):
    return section.startswith(".text.")


class Batch:
    """Expectations that are checked together. A failure names the tests that they came from."""

    def __init__(self):
        self._by_architecture = defaultdict(list)

    def expect(self, test, code, has=(), lacks=()):
        cubin = cubin_of(code)
        self._by_architecture[architecture_of(cubin)].append((test, cubin, {*has}, {*lacks}))

    def check(self):
        wrong = {}
        for cc, expected in self._by_architecture.items():
            each = spaces_of_each([cubin for _, cubin, _, _ in expected], cc)
            for (test, _, has, lacks), found in zip(expected, each):
                if has - found or lacks & found:
                    wrong[test] = sorted(space.name for space in found)
        assert not wrong, f"these tests' kernels access the wrong spaces: {wrong}"
