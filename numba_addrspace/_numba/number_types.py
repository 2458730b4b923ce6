"""numba-cuda's vector types, such as `cuda.float32x3`."""

from typing import Any

from numba_addrspace._numba.imports import find

VectorType = find("numba.cuda.vector_types:VectorType")
_BY_NAME = find("numba.cuda.vector_types:vector_types")


def vector_of(component: Any, length: int) -> Any:
    """Return the vector type of `length` components, or None if there is no such."""
    return _BY_NAME.get(f"{component}x{length}")


def vector_made_by(function: Any) -> Any:
    """Return the vector type that has the constructor `function`, if any has."""
    return next((each for each in _BY_NAME.values() if each.user_facing_object is function), None)
