"""A kernel's code at every stage, with no GPU."""

import functools
from typing import Any

from numba_addrspace.compiler import target
from numba_addrspace.compiler.offline import build
from numba_addrspace.inspection.annotated import annotated
from numba_addrspace.inspection.attribution import PTX, SASS, Attribution, Language
from numba_addrspace.inspection.report import Report, report_on


class Compiled:
    """What `compile` returns: one kernel, built for one compute capability."""

    def __init__(self, kernel: Any, cc: target.ComputeCapability) -> None:
        self._kernel, self._library, self._cc = kernel, kernel.library, cc
        with target.targeting(cc):
            self._cubin = bytes(self._library.get_cubin().code)

    @property
    def llvm(self) -> str:
        """The NVVM IR of the kernel and all that it calls, before optimisation."""
        return self._kernel.inspect_llvm()

    @functools.cached_property
    def ptx(self) -> str:
        """The PTX, after any link-time optimisation, under its lines of Python."""
        return self._annotated(PTX)

    @property
    def cubin(self) -> bytes:
        """The linked binary."""
        return self._cubin

    @functools.cached_property
    def sass(self) -> str:
        """The instructions of the kernel and all that it calls, under their lines of Python."""
        return self._annotated(SASS)

    @functools.cached_property
    def _attribution(self) -> Attribution:
        return Attribution(self._library, self._library)

    def _annotated(self, language: Language) -> str:
        with target.targeting(self._cc):
            return annotated(self._attribution, language)

    def report(self) -> Report:
        """Return the loads, stores and atomics of the binary by source line, and advice."""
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
