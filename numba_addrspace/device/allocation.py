"""The types of allocations. Their lowering is stock's, since the struct is."""

from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import types

from numba_addrspace._numba import (
    AllocatorTemplate,
    CallableTemplate,
    impl_ret_borrowed,
    lowering_registry,
    seams,
    typing_registry,
)
from numba_addrspace.lowering.core import unit
from numba_addrspace.types import AddressSpace, CUDAArray
from numba_addrspace.types.numpy_types.vector_operations import as_dtype_argument
from numba_addrspace.types.structure import as_items

Function = TypeVar("Function", bound=Callable[..., Any])

_OURS: dict[Any, AddressSpace] = {}
_ALL: dict[Any, AddressSpace] = {}  # stock's too


def space_allocated_by(function: object, *, typed_only: bool = True) -> AddressSpace | None:
    """Return the space in which `function` allocates arrays, if it does.

    With `typed_only`, that is just where this compile gives those arrays their space.
    """
    allocators = _OURS if typed_only and not unit.current().typed else _ALL
    return next((space for key, space in allocators.items() if key is function), None)


def allocator(stock: Any, space: AddressSpace) -> Callable[[Function], Function]:
    """Declare the decorated function to be the `stock` allocator, always typed.

    An `@overload` would not do: all its call sites would share one buffer.
    """

    def lower(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
        return context.get_function(stock, sig)(builder, args)

    def declare(function: Function) -> Function:
        _OURS[function] = _ALL[function] = _ALL[stock] = space
        template = type("Allocator", (AllocatorTemplate,), {"key": function})
        typing_registry.register_global(function, types.Function(template))
        lowering_registry.lower(function, types.VarArg(types.Any))(lower)
        return function

    return declare


def identity(function: Function) -> Function:
    """Declare the decorated function to return the array that it is given."""

    class Identity(CallableTemplate):
        key = function

        def generic(self) -> Callable[..., types.Array | None]:
            return lambda ndarray: ndarray if isinstance(ndarray, types.Array) else None

    @lowering_registry.lower(function, types.Array)
    def lower(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
        return impl_ret_borrowed(context, builder, sig.return_type, args[0])

    typing_registry.register_global(function, types.Function(Identity))
    return function


@seams.type_allocation
def _type_allocation(stock: Callable[..., Any], template: Any, args: Any, kws: Any) -> Any:
    if (space := space_allocated_by(type(template).key)) is None:
        return stock(template, args, kws)
    named = {name: as_dtype_argument(given) for name, given in kws.items()}
    if (signature := stock(template, tuple(map(as_dtype_argument, args)), named)) is None:
        return None

    shape, _, *alignment = signature.args
    extents = [e.literal_value for e in as_items(shape)]
    # Stock's lowering takes an empty shape for dynamic memory, and refuses a bad alignment.
    static = len(extents) == signature.return_type.ndim and min(extents, default=1) > 0
    nbytes = getattr(alignment[0], "literal_value", 0) if alignment else 0
    typed = CUDAArray.of(
        signature.return_type,
        addrspace=space,
        shape=extents if static else None,
        alignment=nbytes if nbytes > 0 and nbytes.bit_count() == 1 else None,
    )
    return signature.replace(return_type=typed)
