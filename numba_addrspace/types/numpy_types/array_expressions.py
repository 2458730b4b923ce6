"""What NumPy would compute into a new array, and how a kernel holds it with no heap.

A result of static shape is a local array, which ends up in registers. Any other stays an
`ArrayExpression`: its operands, from which whatever consumes it computes each element.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from numba import types

from numba_addrspace._numba import Signature
from numba_addrspace.types.array import AddressSpace, CUDAArray, Extents, extents_of
from numba_addrspace.types.structure import parts, unless_none

SMALL = 256  # the most elements that an expression is computed into at once
KEEP = (
    "store it in a cuda.local.array, or promise the arrays' shapes in a signature, as with "
    "nas.CUDAArray(float32, 2, 'C', shape=(None, 3))"
)


class ArrayExpression(types.Type):
    """`function` of `operands`. A reduction runs along `axis`, or with None along all."""

    def __init__(
        self,
        function: Any,
        operands: Sequence[types.Type],
        dtype: types.Type,
        extents: Extents,
        axis: int | None = None,
    ) -> None:
        self.function, self.operands, self.axis = function, tuple(operands), axis
        self.dtype, self.extents, self.ndim = dtype, tuple(extents), len(extents)
        listed = ", ".join(map(str, (*operands, dtype, self.extents, axis)))
        super().__init__(f"{function.__name__}({listed})")

    def arrays(self) -> Iterator[types.Array]:
        """Yield the arrays that it reads."""
        return _arrays_in(self.operands)


def _arrays_in(operands: Sequence[types.Type]) -> Iterator[types.Array]:
    for each in operands:
        if isinstance(each, ArrayExpression):
            yield from each.arrays()
        elif isinstance(each, types.BaseTuple):
            yield from _arrays_in(each)
        elif isinstance(each, types.Array):
            yield each


def expressions_in(held: types.Type) -> Iterator[ArrayExpression]:
    """Yield each expression that a type is or holds."""
    if isinstance(held, ArrayExpression):
        yield held
    for part in parts(held):
        yield from expressions_in(part)


class Default(NamedTuple):
    """The value of an operand that a call has left out."""

    value: Any


class ArrayCall(Signature):
    """A call or an operator that we lower.

    Each of `sources` says where an operand of the `expression` comes from: a position, a keyword or
    a `Default`. A method's array is at position 0. The result is stored in `out`, if there is one.
    """

    def __init__(
        self,
        result: types.Type,
        args: Sequence[types.Type],
        expression: ArrayExpression,
        sources: Sequence[int | str | Default],
        out: int | str | None = None,
    ) -> None:
        super().__init__(result, tuple(args), None)
        self.expression, self.sources, self.out = expression, sources, out


class ByValueCall(Signature):
    """A call whose result is `packed` by its callee. See `ByValue`."""

    def __init__(self, result: types.Type, packed: Signature) -> None:
        super().__init__(result, packed.args, packed.recvr, packed.pysig)
        self.packed = packed


def is_array_like(given: types.Type) -> bool:
    """Tell whether it is an array or an expression of arrays."""
    return isinstance(unless_none(given), types.Array | ArrayExpression)


def known_shape(given: types.Type) -> Extents:
    """Return what is known of the shape of an operand. A tuple has that of its first item."""
    if isinstance(given, types.BaseTuple):
        return (len(given), *(known_shape(given[0]) if len(given) else ()))
    if isinstance(given, types.NestedArray):
        return tuple(given.shape)
    return extents_of(given) if isinstance(given, types.Array) else getattr(given, "extents", ())


def is_small(extents: Extents) -> bool:
    """Tell whether a shape is static, and registers may hold that many elements."""
    return None not in extents and math.prod(n or 0 for n in extents) <= SMALL


def local_array(dtype: types.Type, extents: Extents) -> CUDAArray:
    """Return the type of a new array."""
    return CUDAArray(dtype, len(extents), "C", addrspace=AddressSpace.LOCAL, shape=extents)
