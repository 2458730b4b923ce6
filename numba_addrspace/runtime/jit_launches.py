"""A launch of a dispatcher's, in Python: choosing its kernel, and making the call."""

import contextlib
import functools
import reprlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import cuda, types

from numba_addrspace._numba import PerformanceWarning, from_dtype, typeof, typeof_impl
from numba_addrspace._numba.dispatcher import can_compile, has_own_type, kernel_for, of_type
from numba_addrspace.compiler import target
from numba_addrspace.compiler.constants.constexpr import constant_parameters, typed_constant
from numba_addrspace.compiler.dispatch.launches import KernelLaunch, is_emulating
from numba_addrspace.compiler.mode import mode_of
from numba_addrspace.runtime.abi.jit_kernels import JitKernel
from numba_addrspace.runtime.abi.parameters import leaves
from numba_addrspace.runtime.abi.tensor_maps import TensorMap, map_around, unhinted
from numba_addrspace.runtime.arrays import adapter_of, is_array
from numba_addrspace.runtime.backend.gpu import NO_GPU
from numba_addrspace.runtime.launch.kernel_calls import KernelCall, named
from numba_addrspace.runtime.log import journal
from numba_addrspace.runtime.recording import note_launch
from numba_addrspace.runtime.stock_launches import (
    CORES_OWN,
    check_as_bound_by_stock,
    launch_as_stock,
)
from numba_addrspace.types.dtype_spellings import element_type
from numba_addrspace.types.half_types import NUMBERS
from numba_addrspace.types.tensor.map_types import TensorMapType, map_type
from numba_addrspace.types.weak import has_weak, weak_for

_IN_MEMORY = types.Array, types.Record, types.CPointer, TensorMapType
_PASSABLE = *_IN_MEMORY, *NUMBERS, types.EnumMember, types.NPDatetime, types.NPTimedelta


def require_a_device() -> None:
    """Raise the class that numba-cuda would, but name the emulator."""
    if not (is_emulating() or target.has_gpu()):
        raise cuda.CudaSupportError(NO_GPU)


def type_of(value: Any) -> types.Type:
    """Return the type that a typed kernel is compiled for."""
    return typeof(_typed_as("an argument", value))


def stand_ins(dispatcher: Any, args: tuple[Any, ...]) -> list[Any]:
    """Return values that numba-cuda types as a typed kernel takes these arguments."""
    function, found = dispatcher.py_func, []
    annotated, names = constant_parameters(function), function.__code__.co_varnames
    for position, value in enumerate(args):
        name = names[position] if position < len(names) else "an argument"
        if position in annotated or (can_only_be_constant(value) and not dispatcher.extensions):
            found.append(of_type(typed_constant(name, value)))
        else:
            found.append(_typed_as(name, value))
            if not (dispatcher.extensions or mode_of(dispatcher).tolerant):
                _check_passable(name, found[-1])
            if mode_of(dispatcher).float32 and _may_be_weak(dispatcher, position):
                found[-1] = _weakened(found[-1])
    return found


def _may_be_weak(dispatcher: Any, position: int) -> bool:
    """A `float64` in a signature is the user's own."""
    declared = (each for signature in dispatcher.overloads for each in signature[position:][:1])
    return can_compile(dispatcher) or has_weak(*declared)


def _weakened(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_weakened, value))
    return of_type(weak_for(typeof(value))) if type(value) in (float, complex) else value


def _check_passable(name: str, argument: Any) -> None:
    for part, value in leaves(name, argument):
        try:
            is_passable = isinstance(typeof(unhinted(value)), _PASSABLE)
        except ValueError:
            is_passable = False
        if not is_passable:
            raise TypeError(
                f"`{part}` is {reprlib.repr(value)}, of type {type(value).__name__}, which no "
                "kernel takes: pass arrays, numbers of up to 64 bits, and tuples of those"
            )


def can_only_be_constant(value: Any) -> bool:
    """Tell whether it is or holds a dtype, a function, a string or None, which have no bits."""
    if isinstance(value, tuple):
        return any(map(can_only_be_constant, value))
    is_symbol = value is None or type(value) is str or element_type(value) is not None
    is_function = isinstance(value, type) or hasattr(value, "py_func") or not has_own_type(value)
    return is_symbol or (callable(value) and is_function and not is_array(value))


def _typed_as(name: str, value: Any) -> Any:
    """Return an argument, or what stands in for it where numba-cuda would mistake its type."""
    if isinstance(value, tuple):
        items = [_typed_as(f"{name}[{n}]", item) for n, item in enumerate(value)]
        return getattr(value, "_make", tuple)(items)
    if type(value) is int and 2**63 <= value < 2**64:
        return np.uint64(value)
    if tensor_map := map_around(value):
        return of_type(_type_of_map(name, tensor_map))
    if has_own_type(array := unhinted(value)) or not is_array(array):
        return value
    view, is_writable = (adapter := adapter_of(name, array)).layout(name, array)
    layout = next((order for order in "CF" if view.is_packed(order)), "A")
    readonly = not (is_writable or adapter.is_immutable)  # only a write to that is refused
    return of_type(types.Array(from_dtype(view.dtype), len(view.shape), layout, readonly))


def _type_of_map(name: str, tensor_map: TensorMap) -> TensorMapType:
    view, _ = adapter_of(name, array := unhinted(tensor_map)).layout(name, array)
    try:
        declared = map_type(view.dtype, tensor_map.box, tensor_map.swizzle)
    except (TypeError, ValueError) as refusal:
        raise type(refusal)(f"for `{name}`, {refusal}") from None
    if declared.ndim != len(view.shape):
        problem = f"`{name}` has the shape {view.shape} and the box {declared.box}"
        raise ValueError(f"{problem}: give the box an extent for each axis, which may be 1")
    return declared


typeof_impl.register(TensorMap)(lambda tensor_map, _: _type_of_map("array", tensor_map))


def launch(dispatcher: Any, args: tuple[Any, ...], configuration: Any) -> None:
    """Do what the dispatcher's `call` does, on the current backend."""
    compiled = _kernel_for(dispatcher, args, configuration)
    sizes = configuration.griddim, configuration.blockdim
    asked = KernelLaunch(compiled, args, *sizes, configuration.stream, configuration.sharedmem)
    if not (kernel := JitKernel.of(compiled)):
        return launch_as_stock(asked)
    if not is_emulating():
        target.load_if_put_off(compiled)
    if not kernel.is_bindable or any(isinstance(x, CORES_OWN) for x in args):
        if kernel.has_maps:
            raise TypeError(
                f"{compiled.needs.name} takes a tensor map, which numba-cuda cannot pass, and a "
                "pointer, a buffer or `extensions`, which only it can: pass arrays in their place"
            )
        check_as_bound_by_stock(kernel, asked)
        return launch_as_stock(asked)

    with _call_of(kernel, args, asked.stream) as call:
        scalars = call.fit(kernel)
        try:
            call.check_size(kernel, *sizes, asked.shared_bytes)
        except ValueError as refusal:
            if kernel.is_tolerant and not kernel.has_maps:
                _fail_as_stock(asked, refusal)
            raise
        call.take(scalars)
        _warn_of_copies(call)
        call.specialise(kernel)
        ran = call.choice.kernel.compiled if call.choice else compiled
        note = functools.partial(
            note_launch, asked._replace(kernel=ran, stream=call.given_stream or 0)
        )
        with journal.noting(call.scope, note):
            return call.run()


@contextlib.contextmanager
def ready_call(
    dispatcher: Any, args: tuple[Any, ...], configuration: Any
) -> Iterator[tuple[Any, KernelCall]]:
    """Do all of a typed kernel's launch but run it. Yield the kernel, and the call."""
    compiled = _kernel_for(dispatcher, args, configuration)
    if not ((kernel := JitKernel.of(compiled)) and kernel.is_bindable):
        problem = f"{dispatcher.py_func.__qualname__} has arguments that only numba-cuda can pass"
        raise TypeError(f"{problem}, such as pointers, so nobody can tell what it writes")
    if not is_emulating():
        target.load_if_put_off(compiled)
    with _call_of(kernel, args, configuration.stream) as call:
        scalars = call.fit(kernel)
        call.check_size(
            kernel, configuration.griddim, configuration.blockdim, configuration.sharedmem
        )
        call.take(scalars)
        if call.staging:
            call.staging.outputs.clear()
        call.specialise(kernel)
        yield compiled, call


def _call_of(kernel: JitKernel, args: tuple[Any, ...], stream: Any) -> KernelCall:
    name = kernel.compiled.needs.name
    return KernelCall(name, stream, named(name, kernel.names, args), as_stock=True)


def _kernel_for(dispatcher: Any, args: tuple[Any, ...], configuration: Any) -> Any:
    if "call" not in vars(dispatcher):
        return kernel_for(dispatcher, args, args, configuration)
    require_a_device()
    typed_as = stand_ins(dispatcher, args)
    try:
        return kernel_for(dispatcher, args, typed_as, configuration)
    except TypeError as error:
        if can_compile(dispatcher) or not str(error).startswith("No matching definition"):
            raise
        reasons = [_why_not(compiled, args) for compiled in dispatcher.overloads.values()]
        raise TypeError("\n  ".join([str(error), *filter(None, reasons)])) from None


def _why_not(compiled: Any, args: tuple[Any, ...]) -> str | None:
    try:
        if (kernel := JitKernel.of(compiled)) and kernel.is_bindable:
            _call_of(kernel, args, 0).fit(kernel)
    except (TypeError, ValueError) as refusal:
        return f"for {compiled.argument_types}, {refusal}"
    return None


def _fail_as_stock(launch: KernelLaunch, refusal: Exception) -> None:
    """Under `install`, a program may be waiting to catch the driver's error."""
    try:
        launch_as_stock(launch)
    except Exception as error:
        error.add_note(str(refusal))
        raise error from None


def _warn_of_copies(call: KernelCall) -> None:
    """As numba-cuda does, under the same settings."""
    is_wanted = (
        cuda.config.CUDA_WARN_ON_IMPLICIT_COPY and not cuda.config.DISABLE_PERFORMANCE_WARNINGS
    )
    if is_wanted and call.on_host and not is_emulating():
        message = "Host array used in CUDA kernel will incur copy overhead to/from device."
        warnings.warn(PerformanceWarning(message), stacklevel=1)
