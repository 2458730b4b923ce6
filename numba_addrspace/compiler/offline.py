"""A kernel's code at every stage, with no GPU."""

import functools
import inspect
from typing import Any

from numba import cuda, types

from numba_addrspace._numba import normalize_signature
from numba_addrspace.compiler import target
from numba_addrspace.compiler.decorator import check_options, typed_options, unwrap
from numba_addrspace.compiler.kernels import rebuildable
from numba_addrspace.compiler.mode import OPTION, STOCK
from numba_addrspace.compiler.reports import report_on
from numba_addrspace.inspection import disassemble
from numba_addrspace.inspection.listing import ptx_of
from numba_addrspace.inspection.report import Report


class Compiled:
    """What `compile` returns: one kernel, built for one compute capability."""

    def __init__(self, kernel: Any, cc: target.ComputeCapability) -> None:
        self._kernel, self._library, self._cc = kernel, kernel.library, cc
        with target.targeting(cc):
            self._cubin = bytes(self._library.get_cubin().code)

    @property
    def llvm(self) -> str:
        """The NVVM IR of the kernel and all that it calls, before optimisation."""
        return self._library.get_llvm_str()

    @functools.cached_property
    def ptx(self) -> str:
        """The PTX, after link-time optimisation if there was any."""
        with target.targeting(self._cc):
            return ptx_of(self._library)

    @property
    def cubin(self) -> bytes:
        """The linked binary."""
        return self._cubin

    @functools.cached_property
    def sass(self) -> str:
        """The disassembly of the binary."""
        return disassemble(self._cubin)

    def report(self) -> Report:
        """Return the loads, stores and atomics of the binary, by source line."""
        return report_on(self._kernel)


def compile(
    fn: Any,
    sig: Any,
    *,
    cc: target.ComputeCapability | None = None,
    typed: bool = True,
    **jit_options: Any,
) -> Compiled:
    """Build a kernel by the route that a launch takes, without loading it.

    `fn` is a function or a dispatcher; `sig` is a tuple of types, a signature or a string.
    `cc` defaults to the current GPU's, else (9, 0). `typed=False` gives what `cuda.jit` does.
    """
    cc = target.choose(cc)
    return Compiled(build(fn, sig, cc, jit_options, typed), cc)


def build(
    fn: Any, sig: Any, cc: target.ComputeCapability, jit_options: dict[str, Any], typed: bool = True
) -> Any:
    """Return numba-cuda's kernel for `compile`. It is not linked yet."""
    check_options("compile", jit_options)
    function, options = unwrap(fn, jit_options)
    argtypes, return_type = normalize_signature(sig)
    if return_type not in (None, types.void):
        raise TypeError(f"a kernel returns void, not {return_type}")
    if len(argtypes) != (count := len(inspect.signature(function).parameters)):
        raise TypeError(
            f"{function.__name__} takes {count} arguments, but the signature has {len(argtypes)}"
        )
    if jit_options.get("strict") and not typed:
        raise TypeError("strict=True needs typed=True: stock has no spaces to be strict about")
    if not typed and (jit_options.get("int32") or not jit_options.get("wraparound", True)):
        raise TypeError("wraparound=False and int32=True need typed=True: stock has neither")
    options = typed_options(options) | {"cache": False} | ({} if typed else {OPTION: STOCK})
    options = cuda.jit(function, **options).targetoptions
    with target.targeting(cc):
        return rebuildable(function, argtypes, options)
