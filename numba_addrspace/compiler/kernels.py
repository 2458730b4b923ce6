"""Typed kernels. Arguments become GLOBAL inside the compile, so a launch does no typing of ours."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
from numba import types

from numba_addrspace._numba import Kernel, normalize_signature, seams
from numba_addrspace._numba.dispatcher import can_compile, compiled_kernels, is_cached, save_again
from numba_addrspace._numba.kernel import with_library
from numba_addrspace._numba.library import compiled_for, has_modules
from numba_addrspace._version import source_digest
from numba_addrspace.analysis.dynamic import Arrangement
from numba_addrspace.analysis.program import Program
from numba_addrspace.compiler import target
from numba_addrspace.compiler.checks import check_totals
from numba_addrspace.compiler.constants.constexpr import constexpr, with_constants
from numba_addrspace.compiler.dispatch.typed_kernel import Needs, TypedKernel
from numba_addrspace.compiler.dispatch.variants import Variants
from numba_addrspace.compiler.linked_code import check_linked_code
from numba_addrspace.compiler.mode import OPTION, STOCK, Mode, compile_in_mode, mode_of
from numba_addrspace.compiler.ptxas_remarks import has_budgets, watch
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.specialisations import links_typed_code
from numba_addrspace.lowering.link.optimising import lowered_of
from numba_addrspace.lowering.link.relocation import relocate, relocation_of
from numba_addrspace.types import AddressSpace, Location, Misuse, Operation, erase, misuse, place
from numba_addrspace.types.array import Facts
from numba_addrspace.types.hardware import FIRST_WITH_CLUSTERS
from numba_addrspace.types.structure import typed_parts
from numba_addrspace.types.tensor.map_types import MAPS_SINCE, has_map

# What `CUDADispatcher.compile` has settled on, for the cache and the kernel that it goes on to use.
_mode: ContextVar[Mode] = ContextVar("kernel_mode", default=STOCK)
_parent: ContextVar[Any] = ContextVar("specialising", default=None)

_REBUILD, _SAVE = "_addrspace_rebuild", "_addrspace_save"


def with_modules(kernel: Any) -> Any:
    """Return `kernel`, built afresh if it came from the disk cache, which keeps only text."""
    if has_modules(kernel.library):
        return kernel
    fresh = rebuilt(kernel)
    if premises := getattr(kernel, "premises", None):
        fresh = with_library(
            fresh, fresh.needs.variants.lowered.specialised(fresh.library, premises)
        )
    return fresh


def rebuilt(kernel: Any) -> Any:
    """Compile a kernel again, for the current target."""
    build = _origin(kernel)
    return rebuildable(build.args[0], build.args[1], build.keywords)


def rebuildable(py_func: Any, argtypes: Sequence[types.Type], options: dict[str, Any]) -> Any:
    """Compile a kernel that belongs to no dispatcher, and note how."""
    build = functools.partial(Kernel, py_func, tuple(argtypes), **options)
    vars(kernel := build())[_REBUILD] = build
    return kernel


def _origin(kernel: Any) -> functools.partial[Any]:
    if _REBUILD not in vars(kernel):
        raise TypeError("the kernel was compiled before numba_addrspace was imported")
    return vars(kernel)[_REBUILD]


def function_of(kernel: Any) -> Any:
    """Return the Python of a kernel, which one from the disk cache does not have by itself."""
    return getattr(kernel, "py_func", None) or _origin(kernel).args[0]


def architecture_of(kernel: Any) -> tuple[int, int]:
    """Return the compute capability that a kernel was compiled for."""
    return compiled_for((getattr(kernel, "general", None) or kernel).library)


def max_threads_of(kernel: Any) -> int | None:
    """Return the largest block that a kernel's `launch_bounds` allow."""
    options = vars(kernel) if hasattr(kernel, "py_func") else _origin(kernel).keywords
    return int(np.ravel(options.get("launch_bounds") or 0)[0]) or None


def save_variants(kernel: Any) -> None:
    """With `cache=True`, write a kernel to the disk again, since it has gained a variant."""
    if _SAVE in vars(kernel):
        dispatcher, sig, mode = vars(kernel)[_SAVE]
        with unit.setting(_mode, mode), target.targeting(architecture_of(kernel)):
            try:
                save_again(dispatcher, sig, kernel)
            except OSError as error:  # in the middle of a program that has all that it needs
                message = f"a variant of {kernel.needs.name} is not cached: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)


def specialising(dispatcher: Any) -> contextlib.AbstractContextManager[None]:
    """Within the block, the dispatcher that is compiled is one that this is making for `forall`."""
    return unit.setting(_parent, dispatcher)


def _of_a_relative(dispatcher: Any, argtypes: Sequence[types.Type], mode: Mode) -> Any:
    """Stock compiles a kernel again for `forall`, which would give it a second set of variants."""
    if dispatcher.specialized or argtypes in dispatcher.overloads or not can_compile(dispatcher):
        return None
    parent = _parent.get()
    family = parent if parent and parent.targetoptions is dispatcher.targetoptions else dispatcher
    kernel = compiled_kernels(family).get(tuple(argtypes))
    if not isinstance(kernel, TypedKernel) or kernel.launch_config_sensitive:
        return None
    is_same = (kernel.needs.mode, kernel.needs.parameters) == (mode, tuple(argtypes))
    return kernel if is_same and mode.typed else None


@seams.compile_kernel
def _compile(stock: Callable[..., Any], dispatcher: Any, sig: Any) -> Any:
    def attempt(mode: Mode) -> Any:
        if kernel := _of_a_relative(dispatcher, argtypes, mode):
            dispatcher.add_overload(kernel, argtypes)
            return kernel
        with unit.setting(_mode, mode):
            kernel = stock(dispatcher, sig)
        options = dispatcher.targetoptions | {OPTION: mode}
        rebuild = functools.partial(Kernel, dispatcher.py_func, argtypes, **options)
        vars(kernel).setdefault(_REBUILD, rebuild)
        if is_cached(dispatcher) and not kernel.launch_config_sensitive:
            vars(kernel).setdefault(_SAVE, (dispatcher, sig, mode))
        return kernel

    if mode_of(dispatcher).typed:
        sig = with_constants(dispatcher.py_func, sig)
    argtypes = normalize_signature(sig)[0]
    _check_distinct(dispatcher, argtypes)
    if any(isinstance(t, constexpr) or has_map(t) for t in argtypes):  # stock could not launch it
        return attempt(mode_of(dispatcher))
    return compile_in_mode(dispatcher, attempt)


@seams.build_kernel
def _build_typed(
    stock: Callable[..., None],
    kernel: Any,
    py_func: Any,
    argtypes: Sequence[types.Type],
    *args: Any,
    **options: Any,
) -> None:
    mode = options.pop(OPTION, _mode.get())
    _check_parameters(py_func, argtypes, mode)
    bounds = np.ravel(options.get("launch_bounds") or ()).tolist()
    function = mode.unit(is_kernel=True, launch_bounds=tuple(bounds))
    if function.typed:
        _check_cluster(py_func, mode.cluster, target.current())  # which refuses a GPU too old
    inside = tuple(place(t, AddressSpace.GLOBAL) for t in argtypes) if function.typed else argtypes
    with unit.request(function):
        stock(kernel, py_func, inside, *args, **options)
    # Launches, their extensions and the disk cache go on seeing stock types.
    kernel.argtypes = tuple(map(erase, argtypes))
    kernel.signature = kernel.signature.replace(args=tuple(map(erase, kernel.signature.args)))
    if links_typed_code(kernel.library):
        check_totals(kernel.library)
        relocate(kernel.library)
        check_linked_code(kernel.library)
        watch(kernel.library, py_func, bounds)
        TypedKernel.adopt(kernel, _needs(kernel, mode, function.program, argtypes))


@seams.build_kernel
def _in_one_chunk(stock: Callable[..., None], *args: Any, **options: Any) -> None:
    """CPython keeps frames in chunks of 16 KiB, and unmaps a chunk as soon as it is empty.

    A hot call that falls on a boundary then costs two system calls, and a compile takes up to twice
    as long, by the luck of its caller's depth (python/cpython#142183). A frame of just over 128 KiB
    gets a chunk of 256 KiB, whose other half holds the compiler's. Delete this when every Python
    that we support keeps a spare chunk.
    """
    stock(*args, **options)


_in_one_chunk.__code__ = _in_one_chunk.__code__.replace(co_stacksize=2**14)


def _needs(kernel: Any, mode: Mode, program: Program, argtypes: Sequence[types.Type]) -> Needs:
    return Needs(
        name=kernel.py_func.__qualname__,
        mode=mode,
        dynamic_bytes=Arrangement(program).known_bytes(),
        moved_bytes=relocation_of(kernel.library).nbytes,
        parameters=tuple(argtypes),
        variants=Variants(lowered_of(kernel.library)),
        exact_threads=max_threads_of(kernel) if has_budgets(kernel.library) else None,
    )


@seams.add_overload
def _add_overload(
    stock: Callable[..., None], dispatcher: Any, kernel: Any, argtypes: tuple[types.Type, ...]
) -> None:
    """Match launches by stock types, and list the kernel under the signature that was given."""
    plain = tuple(map(erase, argtypes))
    stock(dispatcher, kernel, plain)
    dispatcher.overloads[argtypes] = dispatcher.overloads.pop(plain)


@seams.cache_key
def _cache_key(stock: Callable[..., tuple[Any, ...]], cache: Any, sig: Any, codegen: Any) -> Any:
    key = stock(cache, sig, codegen)
    # Strings only: a process without this package may have to read the same index.
    mode = _mode.get()
    return (*key, ("numba_addrspace", source_digest(), str(mode))) if mode.typed else key


def _check_parameters(py_func: Any, argtypes: Sequence[types.Type], mode: Mode) -> None:
    code = py_func.__code__
    definition = Location(code.co_filename, code.co_firstlineno)
    for name, argtype in zip(code.co_varnames, argtypes, strict=False):
        for part in typed_parts(argtype):
            if found := misuse(Operation.ARGUMENT, part):
                raise found.named(name).at(definition).error()
        if has_map(argtype) and (found := _misuse_of_map(mode)):
            raise found.named(name).at(definition).error()


def _misuse_of_map(mode: Mode) -> Misuse | None:
    if not mode.typed:
        problem = f"{Misuse.ARRAY} is a tensor map, which a plain `cuda.jit` kernel cannot take"
        return Misuse(problem, "decorate the kernel with `nas.jit`")
    if (cc := target.current()) < MAPS_SINCE:
        return Misuse(
            f"{Misuse.ARRAY} is a tensor map, and TMA needs sm_90 or later, not sm_{cc[0]}{cc[1]}",
            "on this GPU, pass the array itself, and move its tiles with `nas.copy`",
        )
    return None


def _check_cluster(py_func: Any, blocks: int, cc: tuple[int, int]) -> None:
    if blocks > 1 and cc < FIRST_WITH_CLUSTERS:
        problem = f"cluster={blocks} needs sm_90 or later, and the target is sm_{cc[0]}{cc[1]}"
        found, code = Misuse(problem, "compile for a GPU that has clusters"), py_func.__code__
        raise found.at(Location(code.co_filename, code.co_firstlineno)).error()


def _makes_promises(parameter: types.Type) -> bool:
    """Tell whether the type of a parameter says more than a dispatcher can match."""
    return any(f.extents or f.alignment for f in map(Facts.of, typed_parts(parameter)))


def _check_distinct(dispatcher: Any, argtypes: Sequence[types.Type]) -> None:
    plain = tuple(map(erase, argtypes))
    for other in dispatcher.overloads:
        is_rival = other != tuple(argtypes) and tuple(map(erase, other)) == plain
        if is_rival and any(map(_makes_promises, (*other, *argtypes))):
            raise TypeError(
                f"two signatures of {dispatcher.py_func.__name__} differ only in shape or "
                "alignment, which a launch checks but does not choose by: make two kernels"
            )
