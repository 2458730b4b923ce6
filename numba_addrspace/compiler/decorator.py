"""The `jit` decorator."""

import contextlib
import inspect
import numbers
from contextvars import ContextVar
from typing import Any

from numba import cuda

from numba_addrspace._numba import CUDADispatcher, Kernel, is_signature, mlir_objects
from numba_addrspace._numba.dispatcher import can_compile, is_cached
from numba_addrspace.compiler import mlir, target
from numba_addrspace.compiler.constants.constexpr import with_constants
from numba_addrspace.compiler.mode import OPTION, TYPED
from numba_addrspace.lowering.core import unit
from numba_addrspace.types.hardware import MOST_CLUSTER_BLOCKS

_POSITIONAL = [
    name
    for name, parameter in inspect.signature(cuda.jit).parameters.items()
    if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and name != "func_or_sig"
]
_OURS = ("strict", "wraparound", "int32", "float32", "specialize")
_KERNELS = inspect.signature(Kernel.__init__).parameters.keys() - {"self", "py_func", "argtypes"}
_OPTIONS = {*_OURS, "cluster", *_POSITIONAL, *_KERNELS}
# cuda.jit has something of its own to say about these.
_LEGACY = {"argtypes", "bind", "boundscheck", "nopython", "restype"}

_lenient = ContextVar("lenient", default=False)


def jit(func_or_sig: Any = None, *args: Any, **options: Any) -> Any:
    """`numba.cuda.jit`, with every array typed by its address space.

    Given a dispatcher in place of a function, it returns a typed one with the same options and
    signatures, and leaves the original as it is. That may be numba-cuda-mlir's.

    `strict=True` makes any generic access to an array, here or in a callee, an `AddressSpaceError`.
    With `wraparound=False` no index may be negative, and with `int32=True` arithmetic on 32-bit
    integers stays 32-bit, as in C. With `float32=True` Python's floats are `float32` unless they
    meet a `float64`. `specialize=False` compiles no variants for what launches know.
    `cluster=n` groups the blocks by `n` along x, for `nas.cluster`.
    """
    if len(args) > len(_POSITIONAL) or any(name in options for name in _POSITIONAL[: len(args)]):
        raise TypeError(f"jit() takes {', '.join(_POSITIONAL)} by position, and each only once")
    options |= zip(_POSITIONAL, args, strict=False)
    check_options("jit", options)

    func_or_sig = mlir.signature(func_or_sig)
    if func_or_sig is None or is_signature(func_or_sig) or isinstance(func_or_sig, list):
        return lambda function: _decorate(function, func_or_sig, options)
    return _decorate(func_or_sig, None, options)


def check_options(caller: str, options: dict[str, Any]) -> None:
    """Refuse a keyword that `cuda.jit` would ignore, or trip over only at the first launch."""
    if unknown := sorted(options.keys() - _OPTIONS - _LEGACY):
        raise TypeError(
            f"{caller}() has no option {unknown[0]!r}; it takes {', '.join(sorted(_OPTIONS))}"
        )
    for name in _OURS:
        if options.get(name, False) not in (True, False):
            raise TypeError(f"{caller}() takes True or False for {name}, not {options[name]!r}")
    blocks = options.get("cluster", 1)
    if isinstance(blocks, bool) or not isinstance(blocks, numbers.Integral):
        raise TypeError(f"{caller}() takes a number of blocks along x for cluster, not {blocks!r}")
    if not 1 <= int(blocks) <= MOST_CLUSTER_BLOCKS:
        raise ValueError(
            f"{caller}() takes 1 to {MOST_CLUSTER_BLOCKS} blocks for cluster, not {blocks}"
        )


def unwrap(function: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the Python function of a dispatcher, and its options overridden by `options`."""
    if mlir_objects.is_dispatcher(function):
        return function.py_func, mlir_objects.options_of(function) | options
    if not isinstance(function, CUDADispatcher):
        function = getattr(function, "py_func", function)  # of `numba.njit`
        if not inspect.isfunction(function):
            raise TypeError(
                f"expected a Python function or a cuda.jit dispatcher, not {function!r}"
            )
        return function, options
    inherited = function.targetoptions | {"cache": is_cached(function)}
    if options.get("debug"):
        del inherited["lto"]  # its default depends on debug
    return function.py_func, inherited | options


def typed_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return `options` for `cuda.jit`, with ours turned into a mode."""
    given: dict[str, int] = {name: bool(options[name]) for name in _OURS if name in options}
    given |= {"cluster": int(options["cluster"])} if "cluster" in options else {}
    mode = options.get(OPTION, TYPED)._replace(typed=True, **given)
    if mode.cluster > 1:
        _check_cluster(mode.cluster, options)
    theirs = {name: value for name, value in options.items() if name not in given}
    return theirs | {OPTION: mode._replace(strict=False) if _lenient.get() else mode}


def _check_cluster(blocks: int, options: dict[str, Any]) -> None:
    if options.get("device"):
        raise TypeError(
            f"a device function cannot have cluster={blocks}: give it to the kernel that calls it"
        )
    if isinstance(bounds := options.get("launch_bounds"), tuple | list) and len(bounds) > 2:
        raise TypeError(
            f"cluster={blocks} fixes the cluster's size, so launch_bounds={bounds} cannot also "
            "limit it: leave out the third bound"
        )


def lenient() -> contextlib.AbstractContextManager[None]:
    """Within the block, `strict` is ignored. Such a kernel would fail just when a report is due."""
    return unit.setting(_lenient, True)


def _decorate(function: Any, signatures: Any, options: dict[str, Any]) -> Any:
    if signatures is None and isinstance(function, CUDADispatcher) and not can_compile(function):
        signatures = _signatures_of(function)
    elif signatures is None:
        signatures = mlir.explicit_signatures(function)
    function, options = unwrap(function, options)
    options = typed_options(options)

    if signatures is None:
        return cuda.jit(function, **options)
    signatures = with_constants(function, signatures)
    if not target.has_usable_gpu():  # it can still be inspected, called from a kernel, or emulated
        with target.targeting(target.usable()):
            return cuda.jit(signatures, **options)(function)
    return cuda.jit(signatures, **options)(function)


def _signatures_of(dispatcher: Any) -> Any:
    is_device = dispatcher.targetoptions.get("device")
    signatures = dispatcher.nopython_signatures if is_device else dispatcher.signatures
    return signatures[0] if dispatcher.specialized else signatures
