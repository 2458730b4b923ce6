"""Ways to look at compiled code."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from numba import cuda

import numba_addrspace as nas
from numba_addrspace._numba import typeof
from numba_addrspace.inspection import disassemble, memory_instructions

ROOT = Path(__file__).parent.parent
BUILDS = {"lto": {}, "no-lto": {"lto": False}, "debug": {"debug": True, "opt": False}}

# For a test that launches kernels: it runs in the emulator, and again on the GPU if there is one.
launches = pytest.mark.usefixtures("backend")


def build(kernel, args, **options):
    """Compile `kernel` for the types of `args`, for sm_90 unless told otherwise."""
    return nas.compile(kernel, tuple(map(typeof, args)), **{"cc": (9, 0)} | options)


def cubin_of(code):
    """Return the cubin of a `Compiled` or a `Binary`, or of the one kernel of a dispatcher."""
    if hasattr(code, "cubin"):
        return code.cubin
    (kernel,) = code.overloads.values()
    return bytes(kernel.library.get_cubin().code)


def architecture_of(cubin):
    """Read it from the ELF header's flags, where version 8 of CUDA's ABI moved it up a byte."""
    assert cubin[:4] == b"\x7fELF"
    abi_version, flags = cubin[8], cubin[48:52]
    return divmod(flags[abi_version >= 8], 10)


def sass_of(code):
    """Return the bare instructions, which is quicker than `code.sass` with its lines of Python."""
    return disassemble(cubin_of(code))


def spaces(code):
    return {access.space for access in memory_instructions(sass_of(code))}


def opcodes(code):
    return {access.opcode.partition(".")[0] for access in memory_instructions(sass_of(code))}


def accesses(code):
    """Return the opcodes, each with its bits unless they are 32: `LDS`, `LDG.128`, `STG.8`."""
    return {
        access.opcode.partition(".")[0] + (f".{8 * access.width}" if is_sized(access) else "")
        for access in memory_instructions(sass_of(code))
    }


def is_sized(access):
    return access.width != 4 and not access.opcode.startswith("UBLKCP")


def instructions(code):
    """Return every instruction, without the symbol names that differ between compiles."""
    return re.findall(r"/\*[0-9a-f]{4}\*/\s+([A-Z@][^;`]*)", sass_of(code))


def fp64(code):
    """Return the instructions that compute in double precision, or convert to or from it."""
    return [i for i in instructions(code) if re.search(r"\bD(ADD|MUL|FMA|SETP)|F64|64H", i)]


def section_bytes(code, prefix):
    from numba_addrspace.compiler.cubin import sections  # which the simulator's tests cannot import

    by_name = sections(cubin_of(code))
    return sum(section.size for name, section in by_name.items() if name.startswith(prefix))


def shared_bytes(code):
    return section_bytes(code, ".nv.shared.")


def tool(name):
    """Return the path of one of the CUDA toolkit's programs, or skip the test."""
    return shutil.which(name) or pytest.skip(f"needs {name} on the PATH")


def python(*args, cwd=ROOT, timeout=200, under=(), **environment):
    """Run a new interpreter that imports the package under test, perhaps `under` a tool."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return subprocess.run(
        [*under, sys.executable, *map(str, args)],
        env=os.environ | {"PYTHONPATH": path} | environment,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )


def assert_traps(launch, message, backend):
    """Check that `launch()` traps with `message`. On a GPU, in a process of its own."""
    if backend == "emulator":
        with pytest.raises(nas.EmulationError, match=re.escape(message)) as error:
            launch()
        assert error.value.kind == "trap"
        return
    result = python("-c", f"import {launch.__module__} as tests; tests.{launch.__name__}()")
    assert "CUDA_ERROR_ASSERT" in result.stderr
    assert re.search(rf"\.py:\d+: .*{re.escape(message)}", result.stderr + result.stdout)


def skip_if_older(cc):
    if cuda.is_available() and cuda.get_current_device().compute_capability < cc:
        pytest.skip("needs a newer GPU")
