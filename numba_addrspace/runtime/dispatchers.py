"""How a dispatcher's launches reach the launcher. Those of a typed one do so with no hook."""

import functools
import warnings
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np
from numba import cuda, types

from numba_addrspace._numba import (
    ForAll,
    LaunchConfiguration,
    PerformanceWarning,
    Stream,
    from_dtype,
    normalize_dimensions,
    seams,
    typeof,
)
from numba_addrspace._numba.dispatcher import can_compile, has_own_type, kernel_for, of_type
from numba_addrspace.compiler import target
from numba_addrspace.compiler.dispatch.launches import KernelLaunch, is_emulating
from numba_addrspace.compiler.dispatch.streams import STOCKS_OWN, handle_of
from numba_addrspace.compiler.kernels import function_of
from numba_addrspace.compiler.mode import OPTION, STOCK, mode_of
from numba_addrspace.runtime.abi.jit_kernels import JitKernel
from numba_addrspace.runtime.abi.parameters import unhinted
from numba_addrspace.runtime.arrays import adapter_of, is_array
from numba_addrspace.runtime.backend.gpu import NO_GPU
from numba_addrspace.runtime.dynamo import opaque, untraced
from numba_addrspace.runtime.launch.kernel_binders import trace_kernel
from numba_addrspace.runtime.launch.kernel_calls import KernelCall, packed
from numba_addrspace.runtime.launch.launcher import Launcher
from numba_addrspace.runtime.log import journal
from numba_addrspace.runtime.recording import note_launch
from numba_addrspace.runtime.stock_launches import (
    CORES_OWN,
    check_as_bound_by_stock,
    launch_as_stock,
)
from numba_addrspace.runtime.stub.bytecode import Binder, UnboundError


@seams.new_dispatcher
def _adopt_if_typed(stock: Callable[..., None], dispatcher: Any, *args: Any, **kwargs: Any) -> None:
    stock(dispatcher, *args, **kwargs)
    if dispatcher.targetoptions.get(OPTION, STOCK).typed:
        _adopt(dispatcher)


@seams.compile_kernel
def _adopt_compiled(stock: Callable[..., Any], dispatcher: Any, sig: Any) -> Any:
    if mode_of(dispatcher).typed:
        _adopt(dispatcher)
    if launcher := vars(dispatcher).get("_addrspace_launcher"):
        launcher.forget()  # after `recompile`, or with a better signature, a binder would be stale
    return stock(dispatcher, sig)


@seams.configure
@opaque
def _adopt_configured(stock: Callable[..., Any], dispatcher: Any, *args: Any, **kws: Any) -> Any:
    if not mode_of(dispatcher).typed:
        return stock(dispatcher, *args, **kws)
    _adopt(dispatcher)
    return dispatcher.configure(*args, **kws)


@seams.for_all
@opaque
def _adopt_for_all(stock: Callable[..., Any], dispatcher: Any, *args: Any, **kws: Any) -> Any:
    if not mode_of(dispatcher).typed:
        return stock(dispatcher, *args, **kws)
    _adopt(dispatcher)
    return dispatcher.forall(*args, **kws)


@seams.call_kernel
def _call_plain(stock: Callable[..., None], dispatcher: Any, *args: Any) -> None:
    _launch(dispatcher, *args)


def _adopt(dispatcher: Any) -> None:
    """Give it attributes in front of its class's methods, since numba-cuda makes no subclass."""
    if "call" not in vars(dispatcher):
        methods = {"configure": _configure, "forall": _for_all, "specialize": _specialize}
        bound = {name: MethodType(method, dispatcher) for name, method in methods.items()}
        each = Launcher(lambda args, for_all: ForAll.__call__(for_all, *args), _trace_for_all)
        vars(dispatcher).update(bound, typeof_pyval=_type_of, _addrspace_for_all=each)
        vars(dispatcher)["call"] = MethodType(_first_call, dispatcher)


@opaque
def _configure(
    dispatcher: Any, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0
) -> Any:
    if type(stream) is int or isinstance(stream, STOCKS_OWN):
        return _configured(dispatcher, griddim, blockdim, stream, sharedmem)
    return _on_any_stream(dispatcher, griddim, blockdim, stream, sharedmem)


@opaque
def _first_call(dispatcher: Any, *args: Any) -> None:
    launcher = Launcher(functools.partial(_launch, dispatcher), trace_kernel)
    vars(dispatcher).update(call=untraced(launcher.go_native), _addrspace_launcher=launcher)
    launcher.run(*args)


@opaque
def _specialize(dispatcher: Any, *args: Any) -> Any:
    return untraced(type(dispatcher).specialize, dispatcher, *args)


opaque(LaunchConfiguration.__call__)


@opaque
def _for_all(
    dispatcher: Any, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0
) -> Any:
    return untraced(_ForAll, dispatcher, ntasks, tpb, stream, sharedmem)


class _ForAll(ForAll):
    """Stock's types the arguments and asks for a block's size at each call."""

    @opaque
    def __call__(self, *args: Any) -> None:
        self.dispatcher._addrspace_for_all.run(args, self)


def _trace_for_all(call: Any, given: tuple[Any, ...], result: None) -> Binder:
    if not isinstance(call, KernelCall):
        raise UnboundError
    traced, threads = given[1], call.shape[3]
    dispatcher, asked = traced.dispatcher, (traced.thread_per_block, traced.sharedmem)

    def configure(each: Any) -> Any:
        if (each.thread_per_block, each.sharedmem) != asked:
            return None
        blocks = -(-each.ntasks // threads)
        return _configure(dispatcher, blocks, threads, each.stream, each.sharedmem)

    return trace_kernel(call, given, result, configure)


@functools.lru_cache(maxsize=256)
def _configured(dispatcher: Any, grid: Any, block: Any, stream: Any, shared_bytes: int) -> Any:
    grid, block = normalize_dimensions(grid, block)
    configuration = LaunchConfiguration(dispatcher, grid, block, stream, shared_bytes)
    configuration.brackets = packed(grid, block, shared_bytes, configuration.stream)
    return configuration


def _on_any_stream(dispatcher: Any, grid: Any, block: Any, stream: Any, shared_bytes: int) -> Any:
    if not hasattr(stream, "__cuda_stream__"):  # numba-cuda knows it, or refuses it
        return _configured(dispatcher, grid, block, stream, shared_bytes)
    cached = _configured(dispatcher, grid, block, _borrow(handle_of(stream)), shared_bytes)
    # A copy holds on to the stream, which may be a temporary. The cache would for too long.
    configuration = object.__new__(LaunchConfiguration)
    vars(configuration).update(vars(cached), _addrspace_owner=stream)
    return configuration


@functools.lru_cache(maxsize=128)
def _borrow(handle: int) -> Any:
    return Stream(handle, external=True)


def _type_of(value: Any) -> types.Type:
    return typeof(_typed_as("an argument", value))


def _typed_as(name: str, value: Any) -> Any:
    """Return an argument, or what stands in for it where numba-cuda would mistake its type."""
    if isinstance(value, tuple):
        items = [_typed_as(f"{name}[{n}]", item) for n, item in enumerate(value)]
        return getattr(value, "_make", tuple)(items)
    if type(value) is int and 2**63 <= value < 2**64:
        return np.uint64(value)
    if has_own_type(array := unhinted(value)) or not is_array(array):
        return value
    view, is_writable = (adapter := adapter_of(name, array)).layout(name, array)
    layout = next((order for order in "CF" if view.is_packed(order)), "A")
    readonly = not (is_writable or adapter.is_immutable)  # only a write to that is refused
    return of_type(types.Array(from_dtype(view.dtype), len(view.shape), layout, readonly))


def _launch(dispatcher: Any, args: tuple[Any, ...], configuration: Any) -> None:
    compiled = _kernel_for(dispatcher, args, configuration)
    sizes = configuration.griddim, configuration.blockdim
    launch = KernelLaunch(compiled, args, *sizes, configuration.stream, configuration.sharedmem)
    if not (kernel := JitKernel.of(compiled)):
        return launch_as_stock(launch)
    if not is_emulating():
        target.load_if_put_off(compiled)
    if not kernel.is_bindable or any(isinstance(x, CORES_OWN) for x in args):
        check_as_bound_by_stock(kernel, launch)
        return launch_as_stock(launch)

    with _call_of(compiled, args, launch.stream) as call:
        scalars = call.fit(kernel)
        try:
            call.check_size(kernel, *sizes, launch.shared_bytes)
        except ValueError as refusal:
            if kernel.is_tolerant:
                _fail_as_stock(launch, refusal)
            raise
        call.take(scalars)
        _warn_of_copies(call)
        note = functools.partial(note_launch, launch._replace(stream=call.given_stream or 0))
        with journal.noting(call.scope, note):
            return call.run()


def _names_of(function: Any, count: int) -> list[str]:
    names = list(function.__code__.co_varnames[: function.__code__.co_argcount])
    return names[:count] + [f"argument {n + 1}" for n in range(len(names), count)]


def _call_of(compiled: Any, args: tuple[Any, ...], stream: Any) -> KernelCall:
    given = dict(zip(_names_of(function_of(compiled), len(args)), args, strict=True))
    return KernelCall(compiled.needs.name, stream, given, as_stock=True)


def _kernel_for(dispatcher: Any, args: tuple[Any, ...], configuration: Any) -> Any:
    if "call" not in vars(dispatcher):
        return kernel_for(dispatcher, args, args, configuration)
    if not (is_emulating() or target.has_gpu()):
        raise cuda.CudaSupportError(NO_GPU)
    typed_as = map(_typed_as, _names_of(dispatcher.py_func, len(args)), args)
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
            _call_of(compiled, args, 0).fit(kernel)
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
