"""A dispatcher: what `cuda.jit` returns, and the code that it has compiled."""

import contextlib
from typing import Any

from numba_addrspace._numba import CUDADispatcher, Kernel
from numba_addrspace._numba.imports import find, require

require(
    "numba.cuda.dispatcher:CUDADispatcher",
    "_cache _can_compile _compiling_counter _launch_config_specializations",
)
_NullCache = find("numba.cuda.core.caching:NullCache")


def can_compile(function: Any) -> bool:
    """Tell whether a function takes new signatures, which one with explicit ones does not."""
    return getattr(function, "_can_compile", True)


def is_cached(dispatcher: Any) -> bool:
    """Tell whether it has `cache=True`."""
    return not isinstance(dispatcher._cache, _NullCache)


def with_options(dispatcher: Any, options: dict[str, Any]) -> Any:
    """Return another for the same function. To Numba, a call between the two is recursion."""
    other = CUDADispatcher(dispatcher.py_func, dispatcher.targetoptions | options)
    other._compiling_counter = dispatcher._compiling_counter
    return other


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


def forget_device_function(compiled: Any) -> None:
    """Take a device function's compile result out of the target's table of lowerings."""
    with contextlib.suppress(KeyError):  # two dispatchers may list one result
        compiled.target_context.remove_user_function(compiled.entry_point)
