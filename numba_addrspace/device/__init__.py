"""What kernels call. All of it also works inside a plain `@cuda.jit`."""

from numba_addrspace.device import (
    atomic,
    block,
    block_copies,
    collectives,
    const,
    dynamic,
    local,
    optionals,
    shared,
    warp,
)
from numba_addrspace.device.access import load, load_async, prefetch, store
from numba_addrspace.device.aligning import aligned
from numba_addrspace.device.copying import copy, fill
from numba_addrspace.device.functional import from_words, map, partial, to_words
from numba_addrspace.device.narrowing import cast, is_in
from numba_addrspace.device.ordering import fence
from numba_addrspace.device.sync import cluster, pipelines, roles, warpgroup
from numba_addrspace.device.tensor import fragment, tma
from numba_addrspace.device.tensor.products import mma
from numba_addrspace.device.unrolling import unroll

__all__ = [
    "aligned",
    "atomic",
    "block",
    "cast",
    "cluster",
    "const",
    "copy",
    "fence",
    "fill",
    "fragment",
    "from_words",
    "is_in",
    "load",
    "load_async",
    "local",
    "map",
    "mma",
    "partial",
    "prefetch",
    "shared",
    "store",
    "tma",
    "to_words",
    "unroll",
    "warp",
    "warpgroup",
]
