"""Typed kernels. Arguments become GLOBAL inside the compile, so a launch runs none of our code."""

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from numba import types

from numba_addrspace import _numba
from numba_addrspace._numba import Kernel, normalize_signature
from numba_addrspace._version import __version__
from numba_addrspace.compiler.checks import check_totals
from numba_addrspace.compiler.mode import OPTION, STOCK, Mode, compile_in_mode
from numba_addrspace.lowering import unit
from numba_addrspace.types import AddressSpace, Location, Misuse, Operation, erase, misuse, place
from numba_addrspace.types.array import Facts
from numba_addrspace.types.structure import typed_parts

# What `CUDADispatcher.compile` has settled on, for the cache and the kernel that it goes on to use.
_mode: ContextVar[Mode] = ContextVar("kernel_mode", default=STOCK)

_REBUILD = "_addrspace_rebuild"


def with_modules(kernel: Any) -> Any:
    """Return `kernel`, built afresh if it came from the disk cache, which keeps only text."""
    return kernel if kernel.library._module is not None else vars(kernel)[_REBUILD]()


@_numba.compile_kernel
def _compile(stock: Callable[..., Any], dispatcher: Any, sig: Any) -> Any:
    def attempt(mode: Mode) -> Any:
        with unit.setting(_mode, mode):
            kernel = stock(dispatcher, sig)
        options = dispatcher.targetoptions | {OPTION: mode}
        rebuild = functools.partial(Kernel, dispatcher.py_func, argtypes, **options)
        vars(kernel).setdefault(_REBUILD, rebuild)
        return kernel

    argtypes = normalize_signature(sig)[0]
    _check_parameters(dispatcher.py_func, argtypes, _unchecked_promise)
    return compile_in_mode(dispatcher, attempt)


@_numba.build_kernel
def _build(
    stock: Callable[..., None],
    kernel: Any,
    py_func: Any,
    argtypes: Sequence[types.Type],
    *args: Any,
    **options: Any,
) -> None:
    _check_parameters(py_func, argtypes, functools.partial(misuse, Operation.ARGUMENT))
    function = options.pop(OPTION, _mode.get()).unit(is_kernel=True)
    inside = tuple(place(t, AddressSpace.GLOBAL) for t in argtypes) if function.typed else argtypes
    with unit.request(function):
        stock(kernel, py_func, inside, *args, **options)
    check_totals(kernel)
    # Launches, their extensions and the disk cache go on seeing stock types.
    kernel.argtypes = tuple(map(erase, argtypes))
    kernel.signature = kernel.signature.replace(args=tuple(map(erase, kernel.signature.args)))


@_numba.add_overload
def _add_overload(
    stock: Callable[..., None], dispatcher: Any, kernel: Any, argtypes: tuple[types.Type, ...]
) -> None:
    """Match launches by stock types, and list the kernel under the signature that was given."""
    plain = tuple(map(erase, argtypes))
    stock(dispatcher, kernel, plain)
    dispatcher.overloads[argtypes] = dispatcher.overloads.pop(plain)


@_numba.cache_key
def _cache_key(stock: Callable[..., tuple[Any, ...]], cache: Any, sig: Any, codegen: Any) -> Any:
    key = stock(cache, sig, codegen)
    # Strings only: a process without this package may have to read the same index.
    mode = _mode.get()
    return (*key, ("numba_addrspace", __version__, str(mode))) if mode.typed else key


def _check_parameters(
    py_func: Any, argtypes: Sequence[types.Type], check: Callable[[types.Type], Misuse | None]
) -> None:
    code = py_func.__code__
    for name, argtype in zip(code.co_varnames, argtypes, strict=False):
        for found in filter(None, map(check, typed_parts(argtype))):
            raise found.named(name).at(Location(code.co_filename, code.co_firstlineno)).error()


def _unchecked_promise(argument: types.Type) -> Misuse | None:
    facts = Facts.of(argument)
    if facts.shape is None and facts.alignment is None:
        return None
    problem = (
        f"cannot launch a kernel with {Misuse.ARRAY} as {argument}: "
        "a launch does not check an argument's static shape or alignment"
    )
    return Misuse(problem, "leave them out of the signature")
