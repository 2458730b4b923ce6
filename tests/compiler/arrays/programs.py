"""Runs the same source as a kernel of one thread and as NumPy code."""

import math
import textwrap

import numpy as np
from numba import cuda, float32

import numba_addrspace as nas
from numba_addrspace._numba import typeof


def function_of(body, names, device=lambda f: f, helpers=""):
    scope = {"np": np, "math": math, "cuda": cuda, "nas": nas, "float32": float32, "device": device}
    lines = textwrap.indent(textwrap.dedent(body), "    ")
    source = f"{textwrap.dedent(helpers)}\ndef kernel({', '.join(names)}):\n{lines}"
    exec(compile(source, "program.py", "exec"), scope)
    return scope["kernel"]


def kernel_of(body, arguments, is_static, helpers="", **options):
    """With `is_static`, a signature promises every shape."""
    function = function_of(body, arguments, cuda.jit(device=True), helpers)
    if not is_static:
        return nas.jit(function, **options)
    signature = tuple(
        nas.CUDAArray.of(typeof(x), shape=x.shape) if isinstance(x, np.ndarray) else typeof(x)
        for x in arguments.values()
    )
    return nas.jit(signature, **options)(function)


def check(body, is_static=True, helpers="", options=None, **arguments):
    """Compare every array afterwards, and return the kernel."""
    ours, theirs = (
        [x.copy(order="K") if isinstance(x, np.ndarray) else x for x in arguments.values()]
        for _ in range(2)
    )
    with np.errstate(all="ignore"):
        function_of(body, arguments, helpers=helpers)(*theirs)
    kernel = kernel_of(body, arguments, is_static, helpers, **options or {})
    kernel[1, 1](*ours)
    for name, found, wanted in zip(arguments, ours, theirs):
        if isinstance(found, np.ndarray):
            narrowest = min(
                np.finfo(x.dtype).precision for x in (*ours, found * 1j) if _is_float(x)
            )
            np.testing.assert_allclose(found, wanted, 10.0 ** (1 - narrowest), err_msg=name)
    return kernel


def _is_float(x):
    return isinstance(x, np.ndarray) and x.dtype.kind in "fc"


def numbers(*shape, dtype=np.float32, seed=0):
    return (np.random.default_rng([seed, *shape]).integers(1, 40, shape) / 4).astype(dtype)


def local_bytes(kernel):
    compiled = nas.compile(kernel, kernel.signatures[0], cc=(9, 0))
    return compiled.ptx.count(".local")
