"""From LLVM text to code in this process."""

import ctypes
import itertools
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

import llvmlite.binding as llvm

from numba_addrspace.compiler.concurrency import once

_library_numbers = itertools.count()


@once
def _target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # The services take most of a kernel's time, so optimising the rest would not repay itself.
    return llvm.Target.from_default_triple().create_target_machine(opt=0, reloc="pic", jit=True)


@once
def _engine() -> llvm.LLJIT:
    """Not MCJIT, which aborts the process over a symbol that it cannot find."""
    ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)  # LLVM calls it to divide 128-bit integers
    return llvm.create_lljit_compiler(_target_machine(), suppress_errors=True)


def c_function(name: str) -> int:
    """Return the address of a function of the C library."""
    return ctypes.cast(ctypes.CDLL(None)[name], ctypes.c_void_p).value or 0


def parse(*texts: str) -> llvm.ModuleRef:
    """Link `texts` into a module for the host, whose types are laid out as NVVM's are."""
    context, layout = llvm.create_context(), _target_machine().target_data
    header = f'target triple = "{_target_machine().triple}"\ntarget datalayout = "{layout}"\n'
    module, *others = (_parse_in(context, header + text) for text in texts)
    for other in others:
        module.link_in(other)
    module.verify()
    return module


def _parse_in(context: llvm.ContextRef, text: str) -> llvm.ModuleRef:
    """A context frees its modules, and in a cycle, such as a traceback's, it could go first.

    So it is held from outside, for as long as the module lives.
    """
    module = llvm.parse_assembly(text, context)
    weakref.finalize(module, lambda: context)
    return module


def run_passes(module: llvm.ModuleRef, *names: str) -> None:
    passes = llvm.create_new_module_pass_manager()
    for name in names:
        getattr(passes, f"add_{name}_pass")()
    options = llvm.create_pipeline_tuning_options(speed_level=0)
    passes.run(module, llvm.create_pass_builder(_target_machine(), options))


def load(module: llvm.ModuleRef, exports: Iterable[str], imports: Mapping[str, int] = {}) -> Any:
    """Return a mapping from `exports` to their addresses, which stay valid while it lives."""
    library = llvm.JITLibraryBuilder().add_object_img(_target_machine().emit_object(module))
    for name, address in imports.items():
        library.import_symbol(name, address)
    for name in exports:
        library.export_symbol(name)
    return library.add_current_process().link(_engine(), f"emulated_{next(_library_numbers)}")
