"""Linked code beside static arrays that have moved to the start of dynamic shared memory."""

import re
from typing import Any

from numba_addrspace._numba.library import linked_code
from numba_addrspace._numba.pipeline import SHARED_SYMBOL
from numba_addrspace.compiler.cubin import has_dynamic_shared
from numba_addrspace.lowering.link.relocation import relocation_of
from numba_addrspace.types import Misuse

_NOT_OURS = re.compile(rb"\.extern\s+\.shared\b(?![^;]*%b)" % SHARED_SYMBOL.encode())
_OVERLAP = Misuse(
    "before sm_90 or with CUDA 12, static shared arrays past 48 KiB move to the start of dynamic "
    "shared memory, where linked code may have its `extern __shared__` array",
    "allocate the largest with `nas.shared.dynamic`, and pass linked code a pointer to its part",
)


def check_linked_code(library: Any) -> None:
    """Refuse a kernel whose linked code may take the moved arrays' memory for its own."""
    if relocation_of(library).nbytes and any(_may_be_dynamic(*c) for c in linked_code(library)):
        raise _OVERLAP.error()


def _may_be_dynamic(kind: str, code: bytes) -> bool:
    if kind == "cubin":
        return has_dynamic_shared(bytes(code))
    return kind != "ptx" or bool(_NOT_OURS.search(code))
