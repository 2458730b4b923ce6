"""The LLVM that comes with llvmlite, which is far newer than libNVVM's."""

import functools
import weakref

import llvmlite.binding as llvm


@functools.cache
def target_machine() -> llvm.TargetMachine:
    """Return the host's. The emulator's services take most of its time, so it does not optimise."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_default_triple().create_target_machine(opt=0, reloc="pic", jit=True)


def link(*texts: str) -> llvm.ModuleRef:
    """Return one verified module for all these, or raise `RuntimeError`."""
    context = llvm.create_context()
    module, *others = (_parse_in(context, text) for text in texts)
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
    """Run these of LLVM's passes, and no others."""
    passes = llvm.create_new_module_pass_manager()
    for name in names:
        getattr(passes, f"add_{name}_pass")()
    options = llvm.create_pipeline_tuning_options(speed_level=0)
    passes.run(module, llvm.create_pass_builder(target_machine(), options))
