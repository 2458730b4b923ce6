"""From a generic array to a typed one: the test, and the cast."""

from collections.abc import Callable
from typing import Any, NoReturn

from llvmlite import ir
from numba import types

from numba_addrspace._numba import (
    CallableTemplate,
    cgutils,
    impl_ret_borrowed,
    lowering_registry,
    typing_registry,
)
from numba_addrspace._numba.pipeline import value_of
from numba_addrspace.device.host import kernel_only
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.ptx.space_tests import hide_origin, points_into, trap_unless
from numba_addrspace.types import AddressSpace, Misuse, space_of
from numba_addrspace.types.array import Facts, refine


def is_in(a: Any, space: AddressSpace) -> bool:
    """Tell whether the array `a` lives in `space`. Any is in GENERIC, a SHARED one in CLUSTER."""
    kernel_only("is_in")


def cast(a: Any, space: AddressSpace, checked: bool = True) -> Any:
    """Return the array `a`, typed as living in `space`.

    If it does not, the kernel traps; with `checked=False`, the result is undefined.
    """
    kernel_only("cast")


@typing_registry.register_global(is_in)
class _IsIn(CallableTemplate):
    def generic(self) -> Callable[..., types.Type | None]:
        def typer(a: types.Type, space: types.Type) -> types.Type | None:
            return None if _wanted("is_in", a, space) is None else types.boolean

        return typer


@typing_registry.register_global(cast)
class _Cast(CallableTemplate):
    def generic(self) -> Callable[..., types.Type | None]:
        def typer(a: types.Type, space: types.Type, checked: Any = None) -> types.Type | None:
            if (wanted := _wanted("cast", a, space)) is None:
                return None
            if checked is not None and not isinstance(checked, types.Boolean):
                _refuse(f"cast: checked must be True or False, not {checked}")
            readonly = wanted is AddressSpace.CONSTANT or not a.mutable
            plain = types.Array(a.dtype, a.ndim, a.layout, readonly, aligned=a.aligned)
            return refine(plain, Facts.of(a)._replace(addrspace=wanted))

        return typer


def _wanted(name: str, array_type: types.Type, space: types.Type) -> AddressSpace | None:
    if isinstance(array_type, types.Optional):
        return None  # the template tries again with the array inside
    if not isinstance(array_type, types.Array):
        _refuse(f"{name} takes an array, not {array_type}")
    if not isinstance(space, types.IntegerLiteral):
        # Numba asks first with literals stripped, and then with them.
        _refuse(f"{name}: the space must be a constant such as SHARED, not {space}")
    if space.literal_value not in list(AddressSpace):
        _refuse(f"{name}: {space.literal_value} is not an address space")
    return AddressSpace(space.literal_value)


def _refuse(problem: str) -> NoReturn:
    unit.refuse(Misuse(problem, "give it an array and a space, such as `tile, nas.SHARED`"))


@lowering_registry.lower(is_in, types.Array, types.IntegerLiteral)
def _lower_is_in(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
    known, wanted = space_of(sig.args[0]), AddressSpace(sig.args[1].literal_value)
    if wanted.contains(known):
        return cgutils.true_bit
    if not known.contains(wanted):
        return cgutils.false_bit
    array = context.make_array(sig.args[0])(context, builder, args[0])
    return points_into(builder, array.data, wanted)


@lowering_registry.lower(cast, types.Array, types.IntegerLiteral)
@lowering_registry.lower(cast, types.Array, types.IntegerLiteral, types.Boolean)
def _lower_cast(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
    source, wanted = sig.args[0], space_of(sig.return_type)
    array = context.make_array(source)(context, builder, args[0])

    if not wanted.overlaps(space_of(source)):
        trap_unless(builder, cgutils.false_bit)  # under a guard, or else it is refused later
        return context.get_constant_null(sig.return_type)

    unchecked = builder.not_(args[2]) if len(args) > 2 else cgutils.false_bit
    empty = cgutils.is_null(builder, array.nitems)  # its pointer may be anything
    inside = _lower_is_in(context, builder, sig, args)
    trap_unless(builder, builder.or_(builder.or_(unchecked, empty), inside))
    if not wanted.contains(space_of(source)):
        array.data = hide_origin(builder, array.data)
    return impl_ret_borrowed(context, builder, sig.return_type, value_of(array))
