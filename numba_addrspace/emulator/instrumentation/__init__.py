"""Routing a kernel's every access, call and loop through the machine.

This runs once LLVM has turned variables into values, so that only real memory is left. llvmlite
cannot edit a module by then, so it works on the text that LLVM prints, an instruction to a line.
"""

from numba_addrspace.emulator.instrumentation.instrument import Instrumentation

__all__ = ["Instrumentation"]
