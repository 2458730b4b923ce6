"""Linked code beside static arrays that have moved to the start of dynamic shared memory."""

import re
from typing import Any

from numba_addrspace._numba import StockLinker
from numba_addrspace.inspection.cubin import has_dynamic_shared
from numba_addrspace.lowering.relocation import relocation_of
from numba_addrspace.types import Misuse

_NOT_OURS = re.compile(rb"\.extern\s+\.shared\b(?![^;]*_cudapy_smem)")
_OVERLAP = Misuse(
    "before sm_90, static shared arrays past 48 KiB move to the start of dynamic shared memory, "
    "where linked code may have its `extern __shared__` array",
    "allocate the largest with `nas.shared.dynamic`, and pass linked code a pointer to its part",
)


def check_linked_code(library: Any) -> None:
    """Refuse a kernel whose linked code may take the moved arrays' memory for its own."""
    if not relocation_of(library).nbytes:
        return
    linker = StockLinker(cc=library._ensure_cc(None), lto=library._lto)
    for file in library._linking_files:
        linker.add_file_guess_ext(file)
    codes = linker._object_codes
    found = [(code.code_type, code.code) for code in codes if code.code_type != "ltoir"]
    if len(found) < len(codes):
        found.append(("ptx", _as_ptx(linker, library)) if library._lto else ("ltoir", b""))
    if any(_may_be_dynamic(*each) for each in found):
        raise _OVERLAP.error()


def _as_ptx(linker: Any, library: Any) -> bytes:
    linker._object_codes = [code for code in linker._object_codes if code.code_type == "ltoir"]
    linker.add_ltoir(library.get_ltoir())  # or all the rest would be dead
    return linker.get_linked_ptx()


def _may_be_dynamic(kind: str, code: bytes) -> bool:
    if kind == "cubin":
        return has_dynamic_shared(bytes(code))
    return kind != "ptx" or bool(_NOT_OURS.search(code))
