"""From LLVM text to code in this process."""

import ctypes
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import llvmlite.binding as llvm

from numba_addrspace.compiler.concurrency import once
from numba_addrspace.optimiser.ir.host_llvm import link, target_machine

_library_numbers = itertools.count()


@once
def _engine() -> llvm.LLJIT:
    """Not MCJIT, which aborts the process over a symbol that it cannot find."""
    ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)  # LLVM calls it to divide 128-bit integers
    return llvm.create_lljit_compiler(target_machine(), suppress_errors=True)


def c_function(name: str) -> int:
    """Return the address of a function of the C library."""
    return ctypes.cast(ctypes.CDLL(None)[name], ctypes.c_void_p).value or 0


def parse(*texts: str) -> llvm.ModuleRef:
    """Link `texts` into a module for the host, whose types are laid out as NVVM's are."""
    machine = target_machine()
    header = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    return link(*(header + text for text in texts))


def load(module: llvm.ModuleRef, exports: Iterable[str], imports: Mapping[str, int] = {}) -> Any:
    """Return a mapping from `exports` to their addresses, which stay valid while it lives."""
    library = llvm.JITLibraryBuilder().add_object_img(target_machine().emit_object(module))
    for name, address in imports.items():
        library.import_symbol(name, address)
    for name in exports:
        library.export_symbol(name)
    return library.add_current_process().link(_engine(), f"emulated_{next(_library_numbers)}")
