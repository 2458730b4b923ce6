"""Compiling a kernel by the route that a launch takes, with no GPU and no dispatcher."""

import inspect
from typing import Any

from numba import cuda, types

from numba_addrspace._numba import mlir_objects, normalize_signature
from numba_addrspace.compiler import mlir, target
from numba_addrspace.compiler.constants.constexpr import with_constants
from numba_addrspace.compiler.decorator import check_options, typed_options, unwrap
from numba_addrspace.compiler.kernels import rebuildable
from numba_addrspace.compiler.mode import OPTION, STOCK, Mode


def build(
    fn: Any,
    sig: Any,
    cc: target.ComputeCapability,
    jit_options: dict[str, Any],
    typed: bool = True,
    mode: Mode | None = None,
) -> Any:
    """Return numba-cuda's kernel, which is not linked yet. A `mode` overrules the options."""
    check_options("compile", jit_options)
    function, options = unwrap(fn, jit_options)
    argtypes, return_type = normalize_signature(with_constants(function, mlir.signature(sig)))
    if return_type not in (None, types.void):
        raise TypeError(f"a kernel returns void, not {return_type}")
    if len(argtypes) != (count := len(inspect.signature(function).parameters)):
        raise TypeError(
            f"{function.__name__} takes {count} arguments, but the signature has {len(argtypes)}"
        )
    if jit_options.get("strict") and not typed:
        raise TypeError("strict=True needs typed=True: stock has no spaces to be strict about")
    is_narrow = jit_options.get("int32") or jit_options.get("float32")
    if not typed and (is_narrow or not jit_options.get("wraparound", True)):
        raise TypeError("wraparound=False, int32=True and float32=True need typed=True")
    if not typed and jit_options.get("cluster", 1) != 1:
        raise TypeError("cluster= needs typed=True: stock has no clusters")
    if not typed and mlir_objects.is_dispatcher(fn):
        raise TypeError("a kernel of numba-cuda-mlir's needs typed=True: stock cannot compile it")
    mode = mode if typed else STOCK
    options = typed_options(options) | {"cache": False} | ({OPTION: mode} if mode else {})
    options = cuda.jit(function, **options).targetoptions
    with target.targeting(cc):
        return rebuildable(function, argtypes, options)
