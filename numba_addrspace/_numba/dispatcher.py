"""A dispatcher: what `cuda.jit` returns, and the code that it has compiled."""

import contextlib
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from numba import types

from numba_addrspace._numba import CUDADispatcher, Kernel, typeof_impl
from numba_addrspace._numba.imports import find, require

require(
    "numba.cuda.dispatcher:CUDADispatcher",
    "_cache _can_compile _compiling_counter _cuda_call _launch_config_specializations "
    "_select_launch_config_dispatcher _update_launch_config_sensitivity",
)
require("numba.cuda.dispatcher:_LaunchConfiguration", "_pop_args _push_args")
require("numba.cuda.dispatcher:ForAll", "_compute_thread_per_block")
_CONFIGURATION = find("numba.cuda.dispatcher:_LAUNCH_CONFIG_KW")
_NullCache = find("numba.cuda.core.caching:NullCache")


def can_compile(function: Any) -> bool:
    """Tell whether a function takes new signatures, which one with explicit ones does not."""
    return getattr(function, "_can_compile", True)


def is_cached(dispatcher: Any) -> bool:
    """Tell whether it has `cache=True`."""
    return not isinstance(dispatcher._cache, _NullCache)


def save_again(dispatcher: Any, sig: Any, kernel: Any) -> None:
    """Write a kernel to the disk cache, if it has one, in place of what that holds of it."""
    dispatcher._cache.save_overload(sig, kernel)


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


def kernel_for(
    dispatcher: Any, args: tuple[Any, ...], typed_as: Iterable[Any], configuration: Any
) -> Any:
    """Do all that stock does before a launch, and return the kernel that it would launch."""
    outer = configuration._push_args(args)
    try:
        serving = dispatcher._select_launch_config_dispatcher(configuration)
        if serving.specialized:
            (kernel,) = serving.overloads.values()
        else:
            kernel = serving._cuda_call(*typed_as, **{_CONFIGURATION: configuration})
        serving._update_launch_config_sensitivity(kernel, configuration)
        for callback in configuration.pre_launch_callbacks:
            callback(kernel, configuration)
        return kernel
    finally:
        configuration._pop_args(outer)


def block_of(for_all: Any, args: tuple[Any, ...]) -> tuple[Any, int]:
    """Return the dispatcher that a `forall` launches with these arguments, and its threads."""
    dispatcher = for_all.dispatcher
    specialized = dispatcher if dispatcher.specialized else dispatcher.specialize(*args)
    return specialized, for_all._compute_thread_per_block(specialized)


def has_own_type(value: Any) -> bool:
    """Tell whether Numba has been told how to type it, and will not go by an array protocol."""
    is_registered = typeof_impl.dispatch(type(value)) is not typeof_impl.dispatch(object)
    return is_registered or isinstance(getattr(value, "_numba_type_", None), types.Type)


def of_type(numba_type: types.Type) -> Any:
    """Return a value that a dispatcher takes to be of this type."""
    return SimpleNamespace(_numba_type_=numba_type)


def forget_device_function(compiled: Any) -> None:
    """Take a device function's compile result out of the target's table of lowerings."""
    with contextlib.suppress(KeyError):  # two dispatchers may list one result
        compiled.target_context.remove_user_function(compiled.entry_point)
