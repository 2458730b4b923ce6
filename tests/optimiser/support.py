"""Launching a kernel, and looking at the variant that ran."""

import re

import numpy as np
from numba import cuda

import numba_addrspace as nas


def launched(function, shape, *args, **options):
    """Return a new dispatcher, and the arrays after one launch on copies of them."""
    kernel = nas.jit(function, **options)
    return kernel, run(kernel, shape, *args)


def run(kernel, shape, *args):
    on_device = [cuda.to_device(x) if isinstance(x, np.ndarray) else x for x in args]
    kernel[shape](*on_device)
    return [x.copy_to_host() for x in on_device if hasattr(x, "copy_to_host")]


def ptx(kernel):
    """Return the instructions that last ran."""
    (text,) = kernel.inspect_asm().values()
    return "\n".join(re.findall(r"^\s+(?:@!?%p\d+ )?([a-z].*;)", text, re.MULTILINE))


def sass(kernel):
    (text,) = kernel.inspect_sass().values()
    return text


def count(kernel, pattern):
    return len(re.findall(pattern, ptx(kernel), re.MULTILINE))
