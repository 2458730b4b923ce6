"""The type rules, hooked into Numba's type inference and the rewrites before it."""

from numba_addrspace.compiler.typing import (
    captures,
    extensions,
    folding,
    half_rules,
    inference,
    integers,
    negative_indices,
    numpy_rules,
    partial_evaluation,
    plain_operators,
    record_typing,
    recursion,
    vector_rules,
    scalar_ufunc_rules,
)
