"""What the functions for tiles, mbarriers and the tensor cores ask of a kernel and a call."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import cuda, types

from numba_addrspace._numba import cgutils
from numba_addrspace.device.builtins import refuse
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.compute_capability import architecture

AMPERE, HOPPER = (8, 0), (9, 0)


def require_typed(name: str) -> None:
    """Refuse a plain kernel, whose link sees to none of what these need."""
    if not unit.current().typed:
        refuse(f"{name} needs a typed kernel", "decorate it with `@nas.jit`")


def require_architecture(name: str, oldest: tuple[int, int], instead: str) -> tuple[int, int]:
    """Return the one that is being compiled for, or refuse it."""
    require_typed(name)
    if (cc := architecture()) < oldest:
        needed, found = (f"sm_{major}{minor}" for major, minor in (oldest, cc))
        refuse(f"{name} needs {needed} or later, and the kernel is compiled for {found}", instead)
    return cc


def require_count(name: str, parameter: str, value: Any, allowed: range) -> None:
    """Refuse a constant that is not in a range."""
    if type(value) is not int or value not in allowed:
        steps = f"a multiple of {allowed.step}" if allowed.step > 1 else "an integer"
        fix = f"give {steps} from {allowed[0]} to {allowed[-1]}"
        refuse(f"{name} cannot take {parameter}={value!r}", fix)


def integer(name: str, parameter: str, given: types.Type) -> Callable[..., ir.Value]:
    """Refuse anything but an integer, and return an emitter of its low 32 bits."""
    if not isinstance(given, types.Integer):
        refuse(f"{name} cannot take {given} for {parameter}", "give an integer")
    return lambda context, builder, value: context.cast(builder, value, given, types.int32)


def allocate_shared(context: Any, builder: ir.IRBuilder, nbytes: int, alignment: int) -> ir.Value:
    """Return the generic address of new memory, as one call of `cuda.shared.array` would."""
    array = types.Array(types.uint32, 1, "C")
    given = types.literal(nbytes // 4), types.DType(array.dtype), types.literal(alignment)
    made = context.get_function(cuda.shared.array, array(*given))(builder, [None] * len(given))
    return builder.bitcast(
        context.make_array(array)(context, builder, made).data, cgutils.voidptr_t
    )
