"""How a dispatcher's launches reach the launcher. Those of a typed one do so with no hook."""

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any

from numba_addrspace._numba import (
    CUDADispatcher,
    ForAll,
    LaunchConfiguration,
    Stream,
    normalize_dimensions,
    seams,
)
from numba_addrspace._numba.dispatcher import block_of, compiled_kernels
from numba_addrspace.compiler.constants.constexpr import constant_parameters, defaults_of, in_order
from numba_addrspace.compiler.dispatch.streams import STOCKS_OWN, handle_of
from numba_addrspace.compiler.dispatch.variants import KernelVariant
from numba_addrspace.compiler.kernels import specialising
from numba_addrspace.compiler.mode import OPTION, STOCK, mode_of
from numba_addrspace.runtime.dynamo import opaque, untraced
from numba_addrspace.runtime.jit_launches import launch, require_a_device, stand_ins, type_of
from numba_addrspace.runtime.launch.kernel_binders import trace_kernel
from numba_addrspace.runtime.launch.kernel_calls import KernelCall, packed
from numba_addrspace.runtime.launch.launch_facts import MOST_VARIANTS
from numba_addrspace.runtime.launch.launcher import Launcher
from numba_addrspace.runtime.stub.bytecode import Binder, UnboundError

_CODES = MOST_VARIANTS + 1  # with the general code


@seams.new_dispatcher
def _adopt_if_typed(stock: Callable[..., None], dispatcher: Any, *args: Any, **kwargs: Any) -> None:
    stock(dispatcher, *args, **kwargs)
    if dispatcher.targetoptions.get(OPTION, STOCK).typed:
        _adopt(dispatcher)


@seams.compile_kernel
def _adopt_compiled(stock: Callable[..., Any], dispatcher: Any, sig: Any) -> Any:
    if mode_of(dispatcher).typed:
        _adopt(dispatcher)
    _forget_binders(dispatcher)
    return stock(dispatcher, sig)


def _disable_compile(dispatcher: Any, val: bool = True) -> None:
    _forget_binders(dispatcher)
    type(dispatcher).disable_compile(dispatcher, val)


def _recompile(dispatcher: Any) -> None:
    """Those for `forall` have to go first, or it would take their kernels back."""
    dispatcher.specializations.clear()
    vars(dispatcher)["_addrspace_for_all"].forget()
    type(dispatcher).recompile(dispatcher)


def _forget_binders(dispatcher: Any) -> None:
    """Each stands for a choice among the kernels that the dispatcher had, and could compile."""
    if launcher := vars(dispatcher).get("_addrspace_launcher"):
        launcher.forget()


@seams.configure
@seams.for_all
@opaque
def _adopt_installed(stock: Callable[..., Any], dispatcher: Any, *args: Any, **kws: Any) -> Any:
    if not mode_of(dispatcher).typed:
        return stock(dispatcher, *args, **kws)
    _adopt(dispatcher)
    return getattr(dispatcher, stock.__name__)(*args, **kws)


@seams.call_kernel
def _call_plain(stock: Callable[..., None], dispatcher: Any, *args: Any) -> None:
    launch(dispatcher, *args)


def _variants(dispatcher: Any) -> list[KernelVariant]:
    """The variants that have been compiled so far, of every signature."""
    typed = (each for each in compiled_kernels(dispatcher).values() if hasattr(each, "needs"))
    return [variant for each in typed for variant in each.needs.variants.compiled]


CUDADispatcher.variants = property(_variants)


def _adopt(dispatcher: Any) -> None:
    """Give it attributes in front of its class's methods, since numba-cuda makes no subclass."""
    if "call" not in vars(dispatcher):
        methods = {"configure": _configure, "forall": _for_all, "specialize": _specialize}
        methods |= {"disable_compile": _disable_compile, "recompile": _recompile}
        bound = {name: MethodType(method, dispatcher) for name, method in methods.items()}
        each = Launcher(_call_for_all, _trace_for_all, _CODES)
        vars(dispatcher).update(bound, typeof_pyval=type_of, _addrspace_for_all=each)
        vars(dispatcher)["_addrspace_in_order"] = _ordering(dispatcher.py_func)
        vars(dispatcher)["call"] = MethodType(_first_call, dispatcher)


def _ordering(function: Any) -> Callable[..., tuple[Any, ...]] | None:
    if not constant_parameters(function):
        return None
    names = tuple(inspect.signature(function).parameters)
    return functools.partial(in_order, function.__qualname__, names, defaults_of(function))


@opaque
def _configure(
    dispatcher: Any, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0
) -> Any:
    if type(stream) is int or isinstance(stream, STOCKS_OWN):
        return _configured(dispatcher, griddim, blockdim, stream, sharedmem)
    return _on_any_stream(dispatcher, griddim, blockdim, stream, sharedmem)


@opaque
def _first_call(dispatcher: Any, *args: Any) -> None:
    launcher = Launcher(functools.partial(launch, dispatcher), trace_kernel, _CODES)
    vars(dispatcher).update(call=untraced(launcher.go_native), _addrspace_launcher=launcher)
    launcher.run(*args)


@opaque
def _specialize(dispatcher: Any, *args: Any) -> Any:
    with specialising(dispatcher):
        return untraced(
            type(dispatcher).specialize, dispatcher, *untraced(stand_ins, dispatcher, args)
        )


opaque(LaunchConfiguration.__call__)


class _Bracketed(LaunchConfiguration):
    """Binders read its `brackets`, so it loses those if a program edits it."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("griddim", "blockdim", "stream", "sharedmem"):
            super().__setattr__("brackets", None)
        super().__setattr__(name, value)


class _WithKeywords(_Bracketed):
    """A kernel that has constants takes its arguments by name too, and has defaults."""

    @opaque
    def __call__(self, *args: Any, **keywords: Any) -> None:
        dispatcher = self.dispatcher
        code = dispatcher.__code__
        if keywords or len(args) < code.co_argcount + code.co_kwonlyargcount:
            args = dispatcher._addrspace_in_order(args, keywords)
        return dispatcher.call(args, self)


@opaque
def _for_all(
    dispatcher: Any, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0
) -> Any:
    return untraced(_ForAll, dispatcher, ntasks, tpb, stream, sharedmem)


class _ForAll(ForAll):
    """Stock's types the arguments and asks for a block's size at each call."""

    @opaque
    def __call__(self, *args: Any, **keywords: Any) -> None:
        if ordered := self.dispatcher._addrspace_in_order:
            args = ordered(args, keywords)
        elif keywords:
            raise TypeError("a kernel with no constexpr takes no arguments by name")
        self.dispatcher._addrspace_for_all.run(args, self)


def _call_for_all(args: tuple[Any, ...], each: Any) -> None:
    require_a_device()
    if each.ntasks:
        specialized, threads = block_of(each, args)
        specialized[_blocks_for(each, threads), threads, each.stream, each.sharedmem](*args)


def _blocks_for(each: Any, threads: int) -> int:
    """Return enough for its tasks, in whole clusters."""
    cluster = mode_of(each.dispatcher).cluster
    return ((each.ntasks - 1) // threads // cluster + 1) * cluster if each.ntasks else 0


def _trace_for_all(call: Any, given: tuple[Any, ...], result: None) -> Binder:
    if not isinstance(call, KernelCall):
        raise UnboundError
    traced, threads = given[1], call.shape[3]
    dispatcher, asked = traced.dispatcher, (traced.thread_per_block, traced.sharedmem)

    def configure(each: Any) -> Any:
        if (each.thread_per_block, each.sharedmem) != asked:
            return None
        blocks = _blocks_for(each, threads)
        return _configure(dispatcher, blocks, threads, each.stream, each.sharedmem)

    return trace_kernel(call, given, result, configure)


@functools.lru_cache(maxsize=256)
def _configured(dispatcher: Any, grid: Any, block: Any, stream: Any, shared_bytes: int) -> Any:
    grid, block = normalize_dimensions(grid, block)
    kind = _WithKeywords if dispatcher._addrspace_in_order else _Bracketed
    configuration = kind(dispatcher, grid, block, stream, shared_bytes)
    configuration.brackets = packed(grid, block, shared_bytes, configuration.stream)
    return configuration


def _on_any_stream(dispatcher: Any, grid: Any, block: Any, stream: Any, shared_bytes: int) -> Any:
    if not hasattr(stream, "__cuda_stream__"):  # numba-cuda knows it, or refuses it
        return _configured(dispatcher, grid, block, stream, shared_bytes)
    cached = _configured(dispatcher, grid, block, _borrow(handle_of(stream)), shared_bytes)
    # A copy holds on to the stream, which may be a temporary. The cache would for too long.
    configuration: Any = object.__new__(type(cached))
    vars(configuration).update(vars(cached), _addrspace_owner=stream)
    return configuration


@functools.lru_cache(maxsize=128)
def _borrow(handle: int) -> Any:
    return Stream(handle, external=True)
