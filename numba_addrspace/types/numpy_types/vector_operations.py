"""The types of arithmetic on `cuda.float32x3` and its kin.

A vector is like a small NumPy array, and any scalar beside it is like one of Python's own numbers:
it takes the type of the components, unless it is a float and they are integers.
"""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types

from numba_addrspace._numba import as_dtype, from_dtype
from numba_addrspace._numba.number_types import VectorType, vector_made_by, vector_of
from numba_addrspace.types.errors import Misuse
from numba_addrspace.types.half_types import NUMBERS, widened

_ON_BITS = "and or xor lshift rshift"
_IN_PLACE = {
    getattr(operator, f"__i{name}__"): getattr(operator, f"__{name}__")
    for name in f"add sub mul truediv floordiv mod pow {_ON_BITS}".split()
}
_ON_INTEGERS = {operator.invert, *(getattr(operator, f"__{name}__") for name in _ON_BITS.split())}
_COMPONENTWISE = {*_IN_PLACE.values(), operator.neg, operator.pos, operator.invert, abs}
_OF_VECTORS = {np.dot: 2, operator.matmul: 2, np.cross: 2, np.linalg.norm: 1}  # and of how many
OPERATIONS = {*_IN_PLACE, *_COMPONENTWISE, *_OF_VECTORS}


class VectorOperation(NamedTuple):
    """What an operation returns, and what it computes in."""

    result: types.Type
    component: types.Number
    length: int


def plan_operation(
    function: Any, operands: Sequence[types.Type], quotient: types.Float
) -> VectorOperation | Misuse:
    """Type one of `OPERATIONS`. Integers divide into floats of the type `quotient`."""
    vectors = [given for given in operands if isinstance(given, VectorType)]
    scalars = [widened(given) for given in operands if not isinstance(given, VectorType)]
    first, plain = vectors[0], _IN_PLACE.get(function, function)
    named = " and ".join(str(types.unliteral(given)) for given in operands)
    problem = f"cannot apply `{plain.__name__.rstrip('_')}` to {named}"

    if function in _OF_VECTORS and (scalars or len(vectors) != _OF_VECTORS[function]):
        return Misuse(
            problem, f"give it {('one vector', 'two vectors')[_OF_VECTORS[function] - 1]}"
        )
    if not all(isinstance(t, NUMBERS) and not isinstance(t, types.Complex) for t in scalars):
        return Misuse(problem, "beside a vector, put another vector or a real number")
    if any(other.num_elements != first.num_elements for other in vectors):
        return Misuse(problem, "give both the same number of components")
    if function is np.cross and first.num_elements != 3:
        return Misuse(problem, "give each three components")

    component = from_dtype(np.result_type(*(as_dtype(each.base_type) for each in vectors)))
    if isinstance(component, types.Integer):
        if floats := [given for given in scalars if isinstance(given, types.Float)]:
            component = types.float32 if floats[0].bitwidth == 32 else types.float64
        elif plain in (operator.truediv, np.linalg.norm):
            component = quotient
    if plain in _ON_INTEGERS and not isinstance(component, types.Integer):
        return Misuse(problem, "give it integers")

    result = vector_of(component, first.num_elements)
    if function in _IN_PLACE and isinstance(operands[0], VectorType):
        if isinstance(first.base_type, types.Integer) and isinstance(component, types.Float):
            problem += f" in place, since that gives {result}"
            return Misuse(problem, "assign the result to a variable of its own")
        result = first
    is_scalar = function in _OF_VECTORS and function is not np.cross
    return VectorOperation(component if is_scalar else result, component, first.num_elements)


def as_dtype_argument(given: types.Type) -> types.Type:
    """Let a vector's constructor name a dtype, as a number's does."""
    vector = isinstance(given, types.Function) and vector_made_by(given.typing_key)
    return types.DType(vector) if vector else given
