"""The type rules, hooked into Numba's type inference and the rewrites before it."""

from numba_addrspace.compiler.typing import (
    captures,
    extensions,
    field_stores,
    float32_rules,
    folding,
    half_rules,
    inference,
    integers,
    lifted_values,
    negative_indices,
    numpy_rules,
    partial_evaluation,
    plain_operators,
    record_typing,
    recursion,
    scalar_ufunc_rules,
    vector_rules,
)
