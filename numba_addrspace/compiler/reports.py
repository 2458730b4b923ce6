"""The report on a kernel that a dispatcher has compiled."""

import functools
from typing import Any

from numba_addrspace._numba import CUDADispatcher, Kernel, normalize_signature
from numba_addrspace.compiler import target
from numba_addrspace.compiler.kernels import architecture_of, with_modules
from numba_addrspace.inspection.report import Report
from numba_addrspace.types import erase


def report(kernel: Any, sig: Any = None) -> Report:
    """Report on the very code that a launch of `kernel` runs, which stays as it is.

    `sig` chooses one of several signatures.
    """
    if not isinstance(kernel, CUDADispatcher):
        raise TypeError(f"report() takes a jit kernel, not {kernel!r}; see also compile().report()")
    name, built = kernel.py_func.__name__, compiled_kernels(kernel)
    if kernel.targetoptions.get("device"):
        raise TypeError(f"{name} is a device function: report on a kernel that calls it")
    if not built:
        raise ValueError(
            f"{name} is not compiled yet: launch it, or use compile({name}, sig).report()"
        )

    listed = " and ".join(f"({', '.join(map(str, argtypes))})" for argtypes in built)
    if sig is None and len(built) > 1:
        raise ValueError(f"{name} is compiled for {listed}: choose one with sig=")
    argtypes = next(iter(built)) if sig is None else tuple(map(erase, normalize_signature(sig)[0]))
    if argtypes not in built:
        raise ValueError(f"{name} is not compiled for {sig}, only for {listed}")
    return report_on(built[argtypes])


def report_on(kernel: Any) -> Report:
    """Report on one compiled kernel, for the GPU that it was compiled for."""
    targeting = functools.partial(target.targeting, architecture_of(kernel))
    with targeting():
        return Report(kernel, with_modules(kernel), targeting)


def compiled_kernels(dispatcher: Any) -> dict[tuple[Any, ...], Any]:
    """Return a dispatcher's kernels by argument types, with those that `forall` has made."""
    variants = [
        *dispatcher.specializations.values(),
        *dispatcher._launch_config_specializations.values(),
    ]
    return {
        kernel.signature.args: kernel
        for source in (*variants, dispatcher)
        for kernel in source.overloads.values()
        if isinstance(kernel, Kernel)
    }
