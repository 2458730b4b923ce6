"""What takes the place of stock's lowering, in typed functions and for our types."""

from numba_addrspace.lowering.overrides import (
    array_methods,
    atomics,
    cache_hints,
    casts,
    elements,
    float32_arithmetic,
    half_arithmetic,
    indexing,
    int32_arithmetic,
    numpy_arithmetic,
    powers,
    records,
    registers,
    scalar_ufuncs,
    vector_arithmetic,
)
